"""Why records were excluded: by which check first, and how the reasons overlap."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dcc.actions import Exclude
from dcc.engine.found import ACTION_NAMES
from dcc.engine.pieces import Opened
from dcc.engine.results import Result
from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.reports.language import Language
from dcc.reports.model import CheckRow
from dcc.runtime.store import Stored
from dcc.runtime.workers import Runtime

# Further reasons count as one, which also bounds the number of combinations.
MOST_REASONS = 12
_MOST_COMBINATIONS = 10
_EXCLUDE = ACTION_NAMES.index(Exclude.name)


class Reason(NamedTuple):
    name: str
    # What the check finds, where it has no label to say so.
    criterion: str
    note: str
    # The records that met it, and that no earlier check took.
    removed: int


@dataclass(frozen=True)
class Exclusions:
    reasons: Sequence[Reason] = ()
    # The number of records that met several reasons.
    overlapping: int = 0
    # The commonest sets of reasons, with their records. An empty set stands for all the others.
    combinations: Sequence[tuple[Sequence[str], int]] = ()


def _combinations(
    bits: Sequence[Ints], opened: Opened, steps: Sequence[tuple[Stored, Stored]]
) -> dict[int, int]:
    """How many of a partition's records met each set of reasons, written as a sum of bits."""
    met = np.zeros(opened.size, np.int16)
    for bit_of_check, (found, decided) in zip(bits, steps, strict=True):
        excluding = np.flatnonzero(arrays.to_numpy(decided.get()["action"]) == _EXCLUDE)
        table = found.get()
        check, position = (arrays.to_numpy(table[n])[excluding] for n in ("check", "position"))
        np.bitwise_or.at(met, position, bit_of_check[check])
    counts = np.bincount(met[met != 0])
    return {int(code): int(counts[code]) for code in np.flatnonzero(counts)}


def _tally(result: Result, named: Sequence[CheckRow], runtime: Runtime) -> Counter[int]:
    """Records per set of reasons. Each of `named` has a bit, and other checks share the next."""
    outcomes = {o.detection.stage.number: o for o in result.outcomes if o.excluded}
    bits = {n: np.full(len(o.actions), 1 << len(named), np.int16) for n, o in outcomes.items()}
    for place, row in enumerate(named):
        bits[row.figures.step][row.index] = 1 << place
    stored = [
        [(o.detection.found[piece].stored, o.decided[piece].stored) for o in outcomes.values()]
        for piece in range(len(result.output.pieces()))
    ]
    total, task = Counter[int](), partial(_combinations, list(bits.values()))
    for counts in result.output.map(runtime, "Reporting", task, stored):
        total.update(counts)
    return total


def _named(checks: Sequence[CheckRow]) -> list[CheckRow]:
    """The checks that excluded most, or would have if another had not come first; in order."""
    steps = {row.figures.step for row in checks if row.count("excluded")}
    candidates = [
        row
        for row in checks
        if row.count("excluded")
        or (
            row.figures.step in steps
            and row.figures.action == Exclude.name
            and row.count("skipped")
        )
    ]
    largest = set(sorted(candidates, key=lambda row: -row.count("excluded"))[:MOST_REASONS])
    return [row for row in candidates if row in largest]


def _commonest(total: Counter[int], names: Sequence[str]) -> list[tuple[list[str], int]]:
    # Overlaps are what the flow cannot show, so they come first to a place.
    ranked = sorted(total, key=lambda code: (code.bit_count() == 1, -total[code], code))
    shown = sorted(ranked[:_MOST_COMBINATIONS], key=lambda code: (-total[code], code))
    rows = [([n for at, n in enumerate(names) if code >> at & 1], total[code]) for code in shown]
    rest = sum(total[code] for code in ranked[_MOST_COMBINATIONS:])
    return [*rows, ([], rest)] if rest else rows


def exclusions(
    result: Result, checks: Sequence[CheckRow], say: Language, runtime: Runtime
) -> Exclusions:
    if not (named := _named(checks)):
        return Exclusions()
    total, reasons, left = _tally(result, named, runtime), [], result.summary.records
    names = [*(row.name for row in named), say("Other checks")]
    several_steps = len({row.figures.step for row in named}) > 1
    for place, row in enumerate([*named, None]):
        met = sum(count for code, count in total.items() if code >> place & 1)
        removed = row.count("excluded") if row else left - result.summary.kept
        left -= removed
        notes = [
            say("step {n}", n=row.figures.step) if row and several_steps else "",
            say("{n} left", n=left),
            say("{n} more already excluded", n=met - removed) if met > removed else "",
        ]
        criterion = row.criterion if row and not (row.figures.label or row.masked) else ""
        if met:
            reasons.append(
                Reason(names[place], criterion, " · ".join(filter(None, notes)), removed)
            )
    overlapping = sum(count for code, count in total.items() if code.bit_count() > 1)
    return Exclusions(reasons, overlapping, _commonest(total, names))
