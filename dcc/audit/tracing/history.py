"""The history of one record or one cell."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.audit.lineage import Copied, Lineage
from dcc.audit.logs import SCHEMAS, open_log
from dcc.audit.manifests import Manifest, load_manifest
from dcc.audit.proofs import open_delivered
from dcc.audit.recording import step_record
from dcc.audit.tracing.records import Cell, cell_of
from dcc.engine.ledger import joined
from dcc.engine.results import Result
from dcc.model import arrays
from dcc.model.dictionary import fold
from dcc.model.display import printable, text_table
from dcc.model.keys import join_key
from dcc.model.masking import StepMask, masked
from dcc.model.missing import CLEARED, CODE_EMPTIED, NOT_ADMINISTERED
from dcc.model.values.cells import MASKED, normalise
from dcc.steps.forms import form_keys

# Gives the rows of a table, `findings` or `audit`, in which a column holds one of some values.
Lookup = Callable[[str, str, pa.Array], pa.Table]


@dataclass(frozen=True, repr=False)
class Trace:
    """`findings` holds the dispositions, skipped ones too, and `changes` the audit rows."""

    record_id: str
    variable: str | None
    findings: pa.Table
    changes: pa.Table
    # How the column was renamed, dropped or computed.
    lineage: Sequence[str]
    masks: Mapping[int, StepMask]
    # Why the cell is missing, where it is and that is known.
    missing: str | None = None
    # False for an id that the run does not have, which is not the same as a clean record.
    exists: bool = True

    def to_json(self) -> dict[str, Any]:
        """The trace for showing, with sensitive values masked."""
        return {
            "record_id": MASKED
            if any(mask.ids for mask in self.masks.values())
            else self.record_id,
            "variable": self.variable,
            "missing": self._shown_missing,
            "lineage": list(self.lineage),
            "findings": masked(self.findings, self.masks).to_pylist(),
            "changes": masked(self.changes.drop_columns("timestamp"), self.masks).to_pylist(),
        }

    @property
    def _shown_missing(self) -> str | None:
        """A missing code's reason is as telling as the code."""
        hidden = {fold(name) for mask in self.masks.values() for name in mask.variables}
        return MASKED if self.missing and fold(self.variable or "") in hidden else self.missing

    def __repr__(self) -> str:
        shown = self.to_json()
        subject = f"record {shown['record_id']}" + (
            f", column {self.variable}" if self.variable else ""
        )
        changes, rows = iter(shown["changes"]), []
        for finding in shown["findings"]:
            outcome = finding["status"] + (f": {finding['reason']}" if finding["reason"] else "")
            change = None if finding["status"] in ("skipped", "unhandled") else next(changes, None)
            if change and finding["status"] == "changed":
                outcome = " -> ".join(
                    "(missing)" if v is None else v
                    for v in (change["old_value"], change["new_value"])
                )
            evidence = finding["evidence"]
            if change and (change["method"] or "").startswith("review"):
                evidence = f"{evidence}; {change['method']}"
            rows.append(
                [
                    finding["step"],
                    finding["row"],
                    finding["check_id"],
                    finding["variable"],
                    finding["action"],
                    outcome,
                    evidence,
                ]
            )
        header = ["step", "row", "check", "column", "action", "outcome", "evidence"]
        lines = (
            [f"History of {subject}:", text_table(header, rows, 100)]
            if rows
            else [f"No finding or change names {subject}."]
            if self.exists
            else [
                f"The run has no record {shown['record_id']}. Ids must match exactly, "
                "letter case too."
            ]
        )
        missing = [f"The cell is missing: {shown['missing']}."] * bool(self.missing)
        return printable("\n".join([*lines, *self.lineage, *missing]))


def _in_folder(manifest: Manifest, table: str, column: str, values: pa.Array) -> pa.Table:
    """Reads one column, and the others only in the row groups that match."""
    with open_log(manifest, table) as file:
        parts = []
        for group in range(file.num_row_groups):
            matches = pc.is_in(
                file.read_row_group(group, [column], use_threads=False)[column], values
            )
            if pc.any(matches).as_py():
                parts.append(file.read_row_group(group).filter(matches))
    return joined(parts, SCHEMAS[table])


def _in_result(result: Result, table: str, column: str, values: pa.Array) -> pa.Table:
    rows = result.audit if table == "audit" else result.dispositions
    return rows.filter(pc.is_in(rows[column], values))


class _Subject:
    """One record of a run, which is a Result or a run folder."""

    def __init__(self, run: Any, record: str) -> None:
        self.record = record
        self.run: Result | Manifest = run if isinstance(run, Result) else load_manifest(run)
        self.lookup: Lookup
        if isinstance(self.run, Result):
            self.steps = [step_record(o, run.masks[o.detection.stage.number]) for o in run.outcomes]
            columns, self.lookup = run.cleaned.source.dictionary.names, partial(_in_result, run)
        else:
            self.steps, columns = list(self.run.steps), list(self.run.columns)
            self.lookup = partial(_in_folder, self.run)
        self.lineage = Lineage(columns, self.steps)
        last = self.steps[-1]
        self.id_names = [last.renamed.get(name, name) for name in last.id_columns]
        self.findings, self.changes = self._logged()
        self._forms: dict[tuple[int, int], Cell | None] = {}

    def _logged(self) -> tuple[pa.Table, pa.Table]:
        by = "record_id", arrays.texts([self.record])
        findings = self.lookup("findings", *by)
        rows = findings["row"]
        if not len(rows) and len(self.id_names) == 1 and self.run.summary.statuses["changed"]:
            # The record may have been given this id by its last change.
            given = self.lookup("audit", "new_value", by[1])
            is_id = self.lineage.keys_in(given) == self.lineage.final.get(self.id_names[0])
            rows = given["row"].filter(arrays.from_numpy(is_id)).drop_null()
        if len(rows) and not rows.null_count and (len(self.steps) > 1 or not findings.num_rows):
            by = "row", pc.unique(rows)  # A step may have changed the id.
            findings = self.lookup("findings", *by)
        changes = self.lookup("audit", *by) if findings.num_rows else SCHEMAS["audit"].empty_table()
        return findings, changes

    def exists(self) -> bool:
        if self.findings.num_rows:
            return True
        if not self.id_names:
            return self.record.isdecimal() and 0 < int(self.record[:20]) <= self.run.summary.records
        return self.cell(self.lineage.final[self.id_names[0]]) is not None

    def cell(self, key: int) -> Cell | None:
        """The record's cell in the cleaned data, if it can be found there."""
        name = next((name for name, known in self.lineage.final.items() if known == key), None)
        if name is None:
            return None
        if isinstance(self.run, Result):
            return cell_of(self.run.cleaned, self.record, name)
        if not self.id_names and self.run.summary.excluded:
            return None  # Its row in the source is not its row in the cleaned file.
        cleaned = open_delivered(self.run, "cleaned", list(self.lineage.final))
        return cell_of(cleaned.with_ids(self.id_names), self.record, name)

    def _writes(self, key: int) -> list[dict[str, Any]]:
        """The audit rows that changed one of the record's cells, in order."""
        own = self.changes.filter(arrays.from_numpy(self.lineage.keys_in(self.changes) == key))
        rows = own.drop_columns("timestamp").to_pylist()
        return [row for row in rows if row["old_value"] != row["new_value"]]

    def _form(self, copied: Copied) -> Cell | None:
        """The record's form at that step: what a later change replaced, or what is there now."""
        later = [row for row in self._writes(copied.form_key) if row["step"] > copied.step]
        return Cell(later[0]["old_value"], None) if later else self.cell(copied.form_key)

    def inputs_of(self, key: int) -> Sequence[int]:
        """What a column was computed from; for a mapped item, on this record's form alone."""
        if (copied := self.lineage.copied.get(key)) is not None:
            if copied[:2] not in self._forms:
                self._forms[copied[:2]] = self._form(copied)
            if (cell := self._forms[copied[:2]]) is not None:
                own, *forms = form_keys(arrays.texts([cell.text, *copied.sources])).to_pylist()
                pairs = zip(forms, copied.sources.values(), strict=True)
                return [copied.form_key, *(source for form, source in pairs if form == own)]
        return self.lineage.inputs.get(key, ())

    def why_missing(self, key: int) -> str | None:
        if isinstance(self.run, Result):
            cell = self.cell(key)
            return None if cell is None else cell.missing
        return self._logged_reason(key, len(self.steps))

    def _logged_reason(self, key: int, last_step: int) -> str | None:
        """What a run folder can tell: its logs say nothing of skip logic or of a plain omission."""
        if writes := [row for row in self._writes(key) if row["step"] <= last_step]:
            if writes[-1]["new_value"] is not None:
                return None
            method = writes[-1]["method"] or ""
            return method.removeprefix(CODE_EMPTIED) if method.startswith(CODE_EMPTIED) else CLEARED
        inputs = self.inputs_of(key)
        if (copied := self.lineage.copied.get(key)) and self._forms[copied[:2]] is not None:
            return self._logged_reason(inputs[1], copied.step) if inputs[1:] else NOT_ADMINISTERED
        for step in self.steps:
            if (
                step.kind == "score"
                and len(inputs) == 1
                and self.lineage.made_by.get(key) == step.number
            ):
                reason = self._logged_reason(inputs[0], step.number)
                return reason if reason == NOT_ADMINISTERED else None
        return None


def trace(
    run: Any, record_id: str | int | Sequence[str | int], variable: str | None = None
) -> Trace:
    """What was found and done in one record, or in one cell of it.

    `run` is a Result or a run folder. A cell is followed through renames and form mapping and back
    to the cells that it was computed from, and comes with the reasons for its record's exclusion.
    """
    subject = _Subject(run, _spelled(record_id))
    lineage, findings, changes = subject.lineage, subject.findings, subject.changes
    masks = {step.number: step.sensitive for step in subject.steps}
    key = None if variable is None else lineage.key_of(variable)
    if not (exists := subject.exists()) or key is None:
        return Trace(subject.record, variable, findings, changes, [], masks, exists=exists)
    keys = lineage.origins(key, subject.inputs_of)
    findings, changes = (_about(table, lineage, keys) for table in (findings, changes))
    events = sorted(event for known in keys for event in lineage.history.get(known, ()))
    notes = [f"Step {number}: {note}." for number, note in events]
    return Trace(
        subject.record, variable, findings, changes, notes, masks, subject.why_missing(key)
    )


def _spelled(record_id: str | int | Sequence[str | int]) -> str:
    parts = record_id if isinstance(record_id, list | tuple) else [record_id]
    return join_key([normalise(str(part)) for part in parts])


def _about(table: pa.Table, lineage: Lineage, keys: set[int]) -> pa.Table:
    wanted = arrays.to_mask(pc.equal(table["action"], "exclude"))
    wanted |= np.isin(lineage.keys_in(table), list(keys))
    return table.filter(arrays.from_numpy(wanted))
