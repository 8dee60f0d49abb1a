"""Collects what is wrong with a plan, partition by partition, and tells each kind of fault once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcc.errors import plural
from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.display import clipped
from dcc.model.values.cells import MASKED

_EXAMPLES = 3


class PlanFault(NamedTuple):
    """Some findings of one check that cannot be acted on."""

    check: int
    problem: str
    advice: str
    findings: int
    examples: tuple[str, ...]


@dataclass
class Faults:
    """The faults among one partition's findings. `first_row` is None for those without a row."""

    found: pa.Table
    first_row: int | None
    # The checks whose values must not be shown.
    sensitive: frozenset[int]
    noted: list[PlanFault] = field(default_factory=list)

    def note(self, where: Ints, problem: str, advice: str, shown: pa.Array | None = None) -> None:
        """`shown` holds the value to quote for each of `where`, if not the cell's."""
        if not len(where):
            return
        shown = arrays.take(arrays.single(self.found["value"]), where) if shown is None else shown
        checks = arrays.to_numpy(self.found["check"])[where]
        for check in map(int, np.unique(checks)):
            own = np.flatnonzero(checks == check)
            codes = arrays.encode(arrays.take(shown, own))[0]
            firsts = own[np.unique(codes, return_index=True)[1][:_EXAMPLES]]
            examples = tuple(self._example(check, int(where[i]), shown[i].as_py()) for i in firsts)
            self.noted.append(PlanFault(check, problem, advice, len(own), examples))

    def _example(self, check: int, index: int, value: str | None) -> str:
        finding, masked = self.found.slice(index, 1).to_pylist()[0], check in self.sensitive
        if self.first_row is None:
            return MASKED if masked else clipped(finding["evidence"], 80)
        at = f"row {self.first_row + finding['position']}"
        at += f", {finding['variable']}" if finding["variable"] else ""
        return at if value is None else f"{MASKED if masked else repr(clipped(value, 60))} ({at})"


def merged(faults: Sequence[PlanFault]) -> list[tuple[int, str]]:
    """A check and a message for each kind of fault, however many partitions have it."""
    kinds: dict[tuple[int, str, str], list[PlanFault]] = {}
    for fault in faults:
        kinds.setdefault(fault[:3], []).append(fault)
    messages = []
    for (check, problem, advice), parts in kinds.items():
        distinct: dict[str, str] = {}
        for example in (example for part in parts for example in part.examples):
            distinct.setdefault(example.rpartition(" (row")[0] or example, example)
        examples = "; ".join(list(distinct.values())[: 2 * _EXAMPLES])
        count = plural(sum(part.findings for part in parts), "finding")
        messages.append((check, f"{problem} ({count}), such as {examples}. {advice}"))
    return messages
