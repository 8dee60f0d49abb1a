"""A column's statistics and distribution, and the measures of how far they have moved."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

import msgspec
import numpy as np

from dcc.model.arrays import Ints, Numbers, run_starts
from dcc.model.lazy import lazy

_KEPT = 200
_MOST_LEVELS = 20
_HISTOGRAM_BINS = 16
# The index has no value for an empty bin, so such a bin is given this share.
_LEAST_SHARE = 1e-4
ColumnType: TypeAlias = Literal["character", "numeric", "date", "unknown"]


@dataclass(frozen=True)
class NumberCounts:
    """Distinct finite numbers in ascending order, with how often each occurs. Never empty."""

    values: Numbers
    counts: Ints

    @classmethod
    def of(cls, values: Numbers, counts: Ints) -> NumberCounts:
        order = np.argsort(values)
        ordered = values[order]
        starts = np.flatnonzero(run_starts(ordered))
        return cls(ordered[starts], np.add.reduceat(counts[order], starts, dtype=np.int64))

    @lazy
    def up_to(self) -> Ints:
        return np.cumsum(self.counts)

    @property
    def size(self) -> int:
        return int(self.up_to[-1])

    @lazy
    def mean(self) -> float:
        rough = (self.values * self.counts).sum() / self.size
        # The second term takes out the rounding of the first.
        return float(rough + ((self.values - rough) * self.counts).sum() / self.size)

    @lazy
    def sd(self) -> float | None:
        squares = ((self.values - self.mean) ** 2 * self.counts).sum()
        return float(np.sqrt(squares / (self.size - 1))) if self.size > 1 else None

    def quantile(self, share: float) -> float:
        """Linear: R's type 7."""
        place = (self.size - 1) * share
        low, high = self.values[self.up_to.searchsorted([place // 1, -(-place // 1)], "right")]
        return float(low + (high - low) * (place % 1))

    def summary(self) -> Quantiles:
        kept = np.arange(len(self.values))
        if len(kept) > _KEPT:
            kept = np.unique(self.up_to.searchsorted(np.linspace(1, self.size, _KEPT + 1)))
        return Quantiles(*(part[kept].tolist() for part in (self.values, self.counts, self.up_to)))


class Quantiles(msgspec.Struct, frozen=True, tag="quantiles"):
    """Some of a column's numbers, each with the count of cells that equal it, and up to it."""

    values: list[float]
    counts: list[int]
    up_to: list[int]

    @property
    def complete(self) -> bool:
        return sum(self.counts) == self.up_to[-1]

    def shares(self, edges: Numbers) -> Numbers:
        """The share up to the first edge, up to each further one, and above the last."""
        values, up_to = np.array(self.values), np.array(self.up_to)
        # Cells between two kept numbers count as evenly spread there.
        at_kept = np.cumsum(self.counts)
        between = np.interp(edges, values, up_to - at_kept)
        reached = between + np.append(0, at_kept)[values.searchsorted(edges, "right")]
        return np.asarray(np.diff(reached, prepend=0, append=up_to[-1]) / up_to[-1])

    def deciles(self) -> Numbers:
        places = np.searchsorted(self.up_to, np.arange(1, 10) * self.up_to[-1] / 10)
        edges: Numbers = np.unique(np.array(self.values)[places])
        # Where the lowest value fills a bin, lower ones must not hide in that bin.
        return edges if places[0] else np.asarray([np.nextafter(edges[0], -np.inf), *edges])


class Levels(msgspec.Struct, frozen=True, tag="levels"):
    """A column's commonest values with their counts, commonest first."""

    counts: dict[str, int]
    total: int

    @classmethod
    def of(cls, counts: Mapping[str, int]) -> Levels:
        commonest = sorted(counts, key=lambda text: (-counts[text], text))[:_KEPT]
        return cls({text: counts[text] for text in commonest}, sum(counts.values()))

    def shares(self, levels: Sequence[str]) -> Numbers:
        """The share of each level, and of all others together."""
        counts = [self.counts.get(level, 0) for level in levels]
        return np.array([count / self.total for count in (*counts, self.total - sum(counts))])


Distribution: TypeAlias = Quantiles | Levels


class Shift(NamedTuple):
    """The population stability index, and both distributions in bins fit for a chart."""

    psi: float
    # A label for each share, or the edges around them.
    bins: list[str] | list[float]
    before: Numbers
    after: Numbers


def _index(before: Numbers, after: Numbers) -> float:
    before, after = np.maximum(before, _LEAST_SHARE), np.maximum(after, _LEAST_SHARE)
    return float(((after - before) * np.log(after / before)).sum())


def shift(old: Distribution | None, new: Distribution | None) -> Shift | None:
    """How far a column has moved; None unless both summaries are of one kind."""
    if isinstance(old, Levels) and isinstance(new, Levels):
        common = (list(side.counts)[:_MOST_LEVELS] for side in (old, new))
        levels = list(dict.fromkeys(level for side in common for level in side))
        before, after = old.shares(levels), new.shares(levels)
        shown = None if before[-1] or after[-1] else -1
        labels = [*levels, "(other)"][:shown]
        return Shift(_index(before, after), labels, before[:shown], after[:shown])
    if not (isinstance(old, Quantiles) and isinstance(new, Quantiles)):
        return None
    values = np.union1d(old.values, new.values)
    if old.complete and new.complete and len(values) <= _MOST_LEVELS:
        before, after = old.shares(values[:-1]), new.shares(values[:-1])
        return Shift(_index(before, after), [f"{value:.10g}" for value in values], before, after)
    psi = _index(old.shares(old.deciles()), new.shares(old.deciles()))
    steps = np.linspace(0, 1, _HISTOGRAM_BINS + 1)
    edges = values[0] * (1 - steps) + values[-1] * steps  # Their difference may overflow.
    return Shift(psi, edges.tolist(), old.shares(edges[1:-1]), new.shares(edges[1:-1]))


def exact(number: float) -> Fraction | float:
    """A limit as it was typed, so that 7% less 5% is not more than 2%."""
    return Fraction(str(number)) if np.isfinite(number) else number


def share(part: int, whole: int) -> Fraction:
    return Fraction(part, whole or 1)


@dataclass(frozen=True, kw_only=True)
class ColumnStats:
    """What a snapshot keeps of a column."""

    type: ColumnType
    rows: int
    missing: int
    distinct: int
    # These are for numeric columns; the last four are over finite numbers.
    non_numeric: int | None = None
    mean: float | None = None
    sd: float | None = None
    min: float | None = None
    max: float | None = None
    distribution: Distribution | None = None

    @property
    def missing_rate(self) -> Fraction:
        return share(self.missing, self.rows)

    @property
    def non_numeric_rate(self) -> Fraction:
        return share(self.non_numeric or 0, self.rows - self.missing)


def shifts(
    old: Mapping[str, ColumnStats], new: Mapping[str, ColumnStats]
) -> list[tuple[str, Shift]]:
    """How far each shared column has moved, the farthest first."""
    found = [
        (name, moved)
        for name, stats in new.items()
        if name in old and (moved := shift(old[name].distribution, stats.distribution))
    ]
    return sorted(found, key=lambda entry: -entry[1].psi)


def without_sensitive(
    columns: Mapping[str, ColumnStats], hidden: Collection[str]
) -> dict[str, ColumnStats]:
    """Without the statistics that reveal the values of a sensitive column."""
    return {
        name: replace(stats, mean=None, sd=None, min=None, max=None, distribution=None)
        if name in hidden
        else stats
        for name, stats in columns.items()
    }


def relative_change(old: float | None, new: float | None) -> float | None:
    """The change as a fraction of the old value; None if that is 0 or either is unknown."""
    return None if not old or new is None else (new - old) / abs(old)


def beyond(change: float | None, limit: float | None) -> bool:
    """Whether a relative change passes its limit, by more than the rounding of its terms."""
    return change is not None and limit is not None and round(abs(change), 12) > limit


def rises(old: Fraction, new: Fraction, limit_pp: float) -> bool:
    return 100 * (new - old) > exact(limit_pp)


def percent(rate: Fraction | float) -> str:
    return f"{100 * float(rate):.4g}%"
