"""What `detect`, `plan` and `execute` give back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.engine import ledger
from dcc.engine.dataset import Dataset
from dcc.engine.decisions import KEPT
from dcc.engine.detect import Detection
from dcc.engine.found import Found, severity_codes
from dcc.engine.masking import sensitive_after, step_mask
from dcc.engine.missing import count_missing
from dcc.engine.pieces import Opened, overlay_of
from dcc.engine.plan import Outcome
from dcc.engine.sequence import Prepared
from dcc.engine.summary import Summary, summarise
from dcc.model import arrays
from dcc.model.findings import (
    AUDIT_SCHEMA,
    DISPOSITIONS_SCHEMA,
    FINDINGS_SCHEMA,
    SEVERITIES,
    Status,
)
from dcc.model.lazy import lazy
from dcc.model.masking import StepMask
from dcc.ruleset.model import Ruleset
from dcc.runtime.store import Stored
from dcc.runtime.workers import Runtime

_FAIL = SEVERITIES.index("fail")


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
        return (page.findings for detection in self.detections for page in ledger.pages(detection))

    @lazy
    def table(self) -> pa.Table:
        """One row per finding, in order of step, check and row."""
        return ledger.joined(self.tables(), FINDINGS_SCHEMA)

    @property
    def n_rows(self) -> int:
        return self.detections[0].dataset.n_rows

    @property
    def n_chunks(self) -> int:
        return len(self.detections[0].dataset.pieces())

    @property
    def backend(self) -> str:
        return "csv" if self.given.source.spliced else "arrow"

    @lazy
    def masks(self) -> dict[int, StepMask]:
        last = self.detections[-1]
        keys = sensitive_after(
            last.stage, [c.action for c in last.stage.checks], last.dataset.dictionary.sensitive
        )
        return {
            d.stage.number: step_mask(d.stage, [c.action for c in d.stage.checks], keys)
            for d in self.detections
        }

    @lazy
    def summary(self) -> Summary:
        failing = sum(int(detection.counts[:, _FAIL].sum()) for detection in self.detections)
        return summarise(self.detections, self.masks, self.n_rows, failing)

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


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What the actions would do, validated as a whole."""

    output: Dataset

    @property
    def outcomes(self) -> Sequence[Outcome]:
        return self.output.history

    @lazy
    def dispositions(self) -> pa.Table:
        """Every finding with its `action`, `status` and `reason`."""
        pages = (page for outcome in self.outcomes for page in ledger.pages(outcome))
        return ledger.joined((page.dispositions for page in pages), DISPOSITIONS_SCHEMA)

    @lazy
    def table(self) -> pa.Table:
        """The dispositions with each changed cell's `new_value`."""
        pages = (page for outcome in self.outcomes for page in ledger.pages(outcome))
        schema = DISPOSITIONS_SCHEMA.append(pa.field("new_value", pa.string()))
        return ledger.joined((page.with_new_values for page in pages), schema)

    @property
    def unhandled(self) -> pa.Table:
        """The findings that no action dealt with."""
        return self.dispositions.filter(
            pc.equal(self.dispositions["status"], Status.unhandled.name)
        )

    @lazy
    def masks(self) -> dict[int, StepMask]:
        keys = self.output.dictionary.sensitive
        return {
            o.detection.stage.number: step_mask(o.detection.stage, o.actions, keys)
            for o in self.outcomes
        }

    @lazy
    def summary(self) -> Summary:
        failing = 0
        for outcome in self.outcomes:
            if outcome.detection.counts[:, _FAIL].any():
                *found, rowless = outcome.detection.found
                decided = [choice.stored for choice in outcome.decided[:-1]]
                task = partial(_failures_left, outcome.detection.stage.number - 1)
                failing += sum(self.output.map(Runtime(), "Counting", task, found, decided)) + int(
                    rowless.counts[:, _FAIL].sum()
                )
        return summarise(
            self.outcomes, self.masks, self.output.source_rows, failing, _reviewed(self.outcomes)
        )

    @property
    def ok(self) -> bool:
        """Whether no `fail` finding is left in the cleaned data. A flagged one is left."""
        return not self.summary.failing

    def __repr__(self) -> str:
        return f"Plan, not applied. {self.summary}".replace("fail left in", "fail would be left in")


@dataclass(frozen=True, eq=False, repr=False)
class Result(Plan):
    """The cleaned data with its evidence. Passing `cleaned` on adds to the same audit log."""

    @property
    def cleaned(self) -> Dataset:
        return self.output

    @lazy
    def audit(self) -> pa.Table:
        """One row for each changed cell, excluded record, flag and change of columns."""
        return ledger.joined(ledger.audit_pages(self.outcomes), AUDIT_SCHEMA)

    @property
    def metrics(self) -> dict[str, float]:
        """Each `metric` check's figure by its id, unless it is undefined or sensitive."""
        return _metrics([outcome.detection for outcome in self.outcomes], self.masks)

    @lazy
    def missing(self) -> pa.Table:
        """The missing cells of the cleaned data, counted: `variable`, `reason` and `cells`."""
        return count_missing(self.output, Runtime())

    def __repr__(self) -> str:
        return str(self.summary)


def adopt_summary(result: Result, summary: Summary) -> None:
    """Spares `result` the counting, which a worker or its twin has done already."""
    object.__setattr__(result, "summary", summary)


def _metrics(detections: Sequence[Detection], masks: dict[int, StepMask]) -> dict[str, float]:
    """A check on several columns gives a figure for each, named `<id>_<column>`."""
    figures = {}
    for detection in detections:
        stage = detection.stage
        for number, unit in enumerate(stage.units):
            check: Any = unit.check
            if check.type != "metric" or (value := detection.fitted[number].value) is None:
                continue
            if check.id in masks[stage.number].checks and check.of in ("mean", "sd", "min", "max"):
                continue
            several = len(stage.units_of[unit.index]) > 1
            figures[f"{check.id}_{check.variable}" if several else check.id] = value
    return figures


def _reviewed(outcomes: Sequence[Outcome]) -> int:
    reviews = [outcome for outcome in outcomes if outcome.detection.stage.step.reviews]
    # A corrections step flags nothing but its `keep` decisions.
    count = sum(int(outcome.counts[:, Status.flagged].sum()) for outcome in reviews)
    for decided in (decided for outcome in outcomes for decided in outcome.decided if count):
        status, reason = _fates(decided.stored)
        count += int(np.count_nonzero((status == Status.flagged) & (reason == KEPT)))
    return count


def _fates(decided: Stored) -> tuple[arrays.Ints, arrays.Ints]:
    table = decided.get()
    return arrays.to_numpy(table["status"]), arrays.to_numpy(table["reason"])


def _failures_left(step: int, opened: Opened, found: Found, decided: Stored) -> int:
    """A step's `fail` findings that no review kept, no exclusion removed and no change settled."""
    table = found.stored.get()
    status, reason = _fates(decided)
    is_open = (status > Status.excluded) & (reason != KEPT)
    left = np.flatnonzero((severity_codes(table) == _FAIL) & is_open)
    positions, keys = (arrays.to_numpy(table[name])[left] for name in ("position", "key"))
    later = overlay_of(opened.piece.edits[step:])
    settled = arrays.locate(later.excluded, positions)[1]
    for key, (changed, _) in later.changed.items():
        settled |= (keys == key) & arrays.locate(changed, positions)[1]
    return int(np.count_nonzero(~settled))
