"""Finds item batteries: adjacent columns that were answered on one scale."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from dcc.profiling.columns import Profile
from dcc.profiling.values import answers

Point = str | float
_POINTS = range(2, 12)
# An answer rarer than this does not widen a scale, and nine in ten must be on it.
_RARE, _ON_SCALE = 0.005, 0.9
_FEWEST_ITEMS, _FEWEST_ANSWERS = 3, 5
# Without numbered names, only a longer scale that more columns share is evidence.
_FEWEST_UNNUMBERED = 4


@dataclass(frozen=True)
class Battery:
    items: tuple[Profile, ...]
    # Consecutive whole numbers, or labels.
    scale: frozenset[Point]
    counts: Counter[Point]

    @property
    def names(self) -> list[str]:
        return [item.name for item in self.items]

    @property
    def numeric(self) -> bool:
        return not isinstance(next(iter(self.scale)), str)

    def __add__(self, other: Battery) -> Battery:
        return Battery(
            self.items + other.items, self.scale | other.scale, self.counts + other.counts
        )


def _item(profile: Profile) -> Battery | None:
    """The column as a battery of one, if it looks like answers on a scale."""
    if profile.distinct is None or profile.distinct > 10 * _POINTS.stop:
        return None
    counts = answers(profile)
    common = [value for value, count in counts.items() if count >= _RARE * counts.total()]
    scale: list[Point] = [value for value in common if isinstance(value, str)]
    if profile.mostly_numbers:
        stretches: list[list[int]] = []
        for number in sorted(n for n in common if isinstance(n, int) and -5 <= n <= 11):
            if not stretches or number - stretches[-1][-1] > 2:
                stretches.append([])
            stretches[-1].append(number)
        main = max(stretches, key=lambda numbers: sum(counts[n] for n in numbers), default=None)
        scale = list(range(main[0], main[-1] + 1)) if main else []
    on_scale = sum(counts[point] for point in scale)
    repeats = profile.mostly_numbers or on_scale >= 2 * len(scale)
    if (
        len(scale) in _POINTS
        and repeats
        and on_scale >= max(_FEWEST_ANSWERS, _ON_SCALE * counts.total())
    ):
        return Battery((profile,), frozenset(scale), counts)
    return None


def _stem(battery: Battery) -> str | None:
    """What comes before an item's number, as `Q7_` does in `Q7_12r`; None if it has no number."""
    numbered = re.fullmatch(r"(.*?)\d+\D{0,4}", battery.items[0].name[-200:], re.DOTALL)
    return numbered[1].casefold() if numbered else None


def _same_scale(left: Battery, right: Battery) -> bool:
    return left.scale == right.scale


def _could_share_a_scale(left: Battery, right: Battery) -> bool:
    """Whether the points that one side lacks may just have gone unused."""
    narrow, wide = sorted((left, right), key=lambda battery: len(battery.scale))
    if not narrow.scale & wide.scale or len(left.scale | right.scale) not in _POINTS:
        return False
    share = sum(wide.counts[point] for point in wide.scale - narrow.scale) / wide.counts.total()
    by_chance = share * narrow.counts.total() < 10
    skewed = len(narrow.items) < _FEWEST_ITEMS and 2 * len(narrow.scale) > len(wide.scale)
    return by_chance or (skewed and narrow.scale < wide.scale)


def _subscales(left: Battery, right: Battery) -> bool:
    """Whether two differently named stretches belong to one instrument."""
    if _stem(left) is None and _stem(right) is None:
        return _same_scale(left, right) and len(left.scale) >= _FEWEST_UNNUMBERED
    numbered = all(_stem(side) is not None and len(side.items) > 1 for side in (left, right))
    return numbered and _same_scale(left, right)


def _joined(parts: Iterable[Battery], belong: Callable[[Battery, Battery], bool]) -> list[Battery]:
    joined: list[Battery] = []
    for part in parts:
        joined.append(joined.pop() + part if joined and belong(joined[-1], part) else part)
    return joined


def find_batteries(profiles: Sequence[Profile]) -> list[Battery]:
    found = []
    for _, adjacent in groupby(map(_item, profiles), bool):
        stretches: list[Battery] = []
        for stem, group in groupby(filter(None, adjacent), _stem):
            items = list(group)
            if stem is not None:
                items = _joined(_joined(items, _same_scale), _could_share_a_scale)
            stretches += items
        found += _joined(stretches, _subscales)
    return [
        battery
        for battery in found
        if len(battery.items) >= (_FEWEST_UNNUMBERED if _stem(battery) is None else _FEWEST_ITEMS)
    ]
