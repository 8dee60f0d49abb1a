"""What the engine gives back: Findings after detection, and a Plan after planning."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.checks.base import Check, listing
from dcc.engine.audit_log import Page, cast_rows, column_changes, pages
from dcc.engine.bind import BoundStep
from dcc.engine.dataset import Dataset
from dcc.engine.decide import ChunkPlan
from dcc.engine.detect import Detection
from dcc.engine.findings import severity_codes
from dcc.engine.plan import Outcome
from dcc.engine.sensitivity import sensitive_after, step_masks
from dcc.model import arrays
from dcc.model.findings import (
    DISPOSITIONS_SCHEMA,
    FAIL,
    FINDINGS_SCHEMA,
    CheckSummary,
    Log,
    Reason,
    Status,
    Summary,
    concatenated,
)
from dcc.model.lazy import lazy
from dcc.model.masking import StepMask, masked
from dcc.model.provenance import Diagnostic
from dcc.model.values.casts import Cast
from dcc.ruleset.model import Ruleset
from dcc.runtime.workers import current_runtime
from dcc.table import Chunk, overlay_of

# The metrics that give values away, where the others only count cells.
_TELLING = ("mean", "sd", "min", "max")


@dataclass(frozen=True)
class Prepared:
    """A dataset under a ruleset's read options and ids, with the steps bound to its columns."""

    dataset: Dataset
    steps: Sequence[BoundStep]


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """Every fault that the rules found. Nothing has been changed."""

    # The data as it was handed to `detect`.
    given: Dataset
    ruleset: Ruleset
    id_var: tuple[str, ...]
    prepared: Prepared
    detections: Sequence[Detection]

    def tables(self) -> Iterator[pa.Table]:
        """The findings in order, in tables of bounded size."""
        return (page.findings for detection in self.detections for page in pages(detection))

    def shown(self, most_per_check: int | None = None) -> Iterator[pa.Table]:
        """`tables` with sensitive values masked; or only each check's first few findings."""
        found = (page for each in self.detections for page in pages(each, most_per_check))
        return (masked(page.findings, self.masks) for page in found)

    @lazy
    def table(self) -> pa.Table:
        """One row per finding, in order of step, check and row."""
        return concatenated(self.tables(), FINDINGS_SCHEMA)

    @property
    def n_rows(self) -> int:
        return Dataset.of(self.detections[0].table, self.given.history).n_rows

    @property
    def n_chunks(self) -> int:
        return len(self.detections[0].table.chunks())

    @property
    def backend(self) -> str:
        return "csv" if self.given.source.spliced else "arrow"

    @lazy
    def masks(self) -> dict[int, StepMask]:
        last = self.detections[-1]
        keys = sensitive_after(last.step, last.table.dictionary.sensitive)
        return step_masks((detection.step for detection in self.detections), keys)

    @lazy
    def summary(self) -> Summary:
        """The counts of records and findings, in all and for each check."""
        checks = [row for each in self.detections for row in _check_summaries(each, self.masks)]
        failing = sum(int(detection.severities[:, FAIL].sum()) for detection in self.detections)
        return Summary.of(checks, self.n_rows, failing)

    @property
    def ok(self) -> bool:
        """Whether no finding has the severity `fail`."""
        return not self.summary.failing

    @property
    def metrics(self) -> dict[str, float]:
        """Each `metric` check's figure by its id, unless it is undefined or sensitive."""
        return _metrics(self.detections, self.masks)

    def __len__(self) -> int:
        return self.summary.findings

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return str(self.summary)


class Plan:
    """What the actions would do, validated as a whole."""

    def __init__(self, output: Dataset) -> None:
        self.output = output

    @property
    def outcomes(self) -> Sequence[Outcome]:
        return self.output.history

    def pages(self, most_per_check: int | None = None) -> Iterator[Page]:
        return (page for outcome in self.outcomes for page in pages(outcome, most_per_check))

    @property
    def diagnostics(self) -> Sequence[Diagnostic]:
        return self.output.layout_diagnostics

    @property
    def casts(self) -> Sequence[Cast]:
        return ()

    def log(self, name: Log, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The rows of the findings or of the audit log in order, a bounded number at a time."""
        blocks = self.logs([name], self.diagnostics, self.casts)
        return (block.select(columns) if columns else block for _, block in blocks)

    def logs(
        self, names: Sequence[Log], notes: Sequence[Diagnostic], casts: Sequence[Cast]
    ) -> Iterator[tuple[Log, pa.Table]]:
        # Both come from the same pages, which a writer of both need build only once.
        for outcome in self.outcomes:
            for page in pages(outcome):
                yield from ((n, page.audit if n is Log.audit else page.dispositions) for n in names)
            if Log.audit in names:
                yield Log.audit, column_changes(outcome, notes)
        if casts and Log.audit in names:
            yield Log.audit, cast_rows(casts, self.outcomes[-1])

    @lazy
    def dispositions(self) -> pa.Table:
        """Every finding with its `action`, `status` and `reason`."""
        return concatenated(self.log(Log.findings), DISPOSITIONS_SCHEMA)

    @lazy
    def table(self) -> pa.Table:
        """The dispositions with each changed cell's `new_value`."""
        schema = DISPOSITIONS_SCHEMA.append(pa.field("new_value", pa.string()))
        return concatenated((page.with_new_values for page in self.pages()), schema)

    @property
    def unhandled(self) -> pa.Table:
        """The findings that no action dealt with."""
        return self.dispositions.filter(pc.field("status") == Status.unhandled.name)

    @lazy
    def masks(self) -> dict[int, StepMask]:
        return step_masks((o.step for o in self.outcomes), self.output.dictionary.sensitive)

    @lazy
    def summary(self) -> Summary:
        """The counts of records and of findings by status, in all and for each check."""
        failing, reviewed = current_runtime().call(_open_counts, self.output)
        checks = [row for each in self.outcomes for row in _check_summaries(each, self.masks)]
        return Summary.of(checks, self.output.source_rows, failing, reviewed, planned=True)

    @property
    def ok(self) -> bool:
        """Whether no `fail` finding is left in the cleaned data. A flagged one is left."""
        return not self.summary.failing

    @property
    def metrics(self) -> dict[str, float]:
        """Each `metric` check's figure by its id, unless it is undefined or sensitive."""
        return _metrics(self.outcomes, self.masks)

    def __repr__(self) -> str:
        return f"Plan, not applied. {self.summary.text(applied=False)}"


def _check_summaries(found: Detection, masks: Mapping[int, StepMask]) -> Iterator[CheckSummary]:
    step = found.step
    for index, (rule, action) in enumerate(zip(step.rules, step.actions, strict=True)):
        units, variables, description = step.units_of[index], "", ""
        if units:
            variables = listing([unit.cell for unit in units if unit.cell] or units[0].columns(), 4)
        # A rule about a sensitive column may quote its values.
        if units and rule.id not in masks[step.number].checks:
            scoped = isinstance(rule, Check) and rule.scope
            description = units[0].describe() + (f", where {scoped}" if scoped else "")
        counts = found.statuses[index] if isinstance(found, Outcome) else ()
        yield CheckSummary(
            step=step.number,
            id=rule.id,
            type=rule.type,
            label=rule.label,
            variables=variables,
            description=description,
            severity=rule.severity,
            action=action.name if action else None,
            evaluated=int(found.evaluated[index]),
            findings=int(found.severities[index].sum()),
            statuses={s.name: int(count) for s, count in zip(Status, counts, strict=False)},
        )


def _metrics(detections: Sequence[Detection], masks: Mapping[int, StepMask]) -> dict[str, float]:
    """A check on several columns gives a figure for each, named `<id>_<column>`."""
    figures = {}
    for detection in detections:
        step = detection.step
        for number, unit in enumerate(step.units):
            check: Any = unit.rule
            if check.type != "metric" or (value := detection.fitted[number].value) is None:
                continue
            if check.id not in masks[step.number].checks or check.of not in _TELLING:
                several = len(step.units_of[unit.index]) > 1
                figures[f"{check.id}_{check.variable}" if several else check.id] = value
    return figures


def _open_counts(output: Dataset) -> tuple[int, int]:
    """The `fail` findings left in the cleaned data, and the flags that need no further look."""
    failing = 0
    for number, outcome in enumerate(output.history):
        if outcome.severities[:, FAIL].any():
            pairs = zip(output.chunks(), outcome.plans, strict=False)
            failing += sum(_failures_left(number, chunk, plan) for chunk, plan in pairs)
            failing += int(outcome.found[-1].counts[:, FAIL].sum())
    # A corrections step flags nothing but its `keep` decisions.
    reviews = [outcome for outcome in output.history if outcome.step.definition.reviews]
    reviewed = sum(int(outcome.statuses[:, Status.flagged].sum()) for outcome in reviews)
    for plan in (plan for outcome in output.history for plan in outcome.plans if reviewed):
        status, reason = _fates(plan)
        reviewed += int(np.count_nonzero((status == Status.flagged) & (reason == Reason.kept)))
    return failing, reviewed


def _fates(plan: ChunkPlan) -> tuple[arrays.Ints, arrays.Ints]:
    table = plan.fates.get()
    return arrays.to_numpy(table["status"]), arrays.to_numpy(table["reason"])


def _failures_left(step: int, chunk: Chunk, plan: ChunkPlan) -> int:
    """A step's `fail` findings that no review kept, no exclusion removed and no change settled."""
    table, (status, reason) = plan.found.stored.get(), _fates(plan)
    is_open = (status > Status.excluded) & (reason != Reason.kept)
    if not len(left := np.flatnonzero((severity_codes(table) == FAIL) & is_open)):
        return 0
    positions, keys = (arrays.to_numpy(table[name])[left] for name in ("position", "key"))
    later = overlay_of(chunk.patches[step:])
    settled = arrays.locate(later.excluded, positions)[1]
    for key, (changed, _) in later.changed.items():
        settled |= (keys == key) & arrays.locate(changed, positions)[1]
    return int(np.count_nonzero(~settled))
