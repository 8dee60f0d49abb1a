"""The history of one record or one cell."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.audit.lineage import Lineage
from dcc.audit.logs import SCHEMAS, open_log
from dcc.audit.manifests import Manifest, load_manifest
from dcc.audit.recording import step_record
from dcc.engine.ledger import joined
from dcc.engine.results import Result
from dcc.model import arrays
from dcc.model.cells import MASKED, normalise
from dcc.model.display import printable, text_table
from dcc.model.masks import StepMask, masked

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

    def to_json(self) -> dict[str, Any]:
        """The trace for showing, with sensitive values masked."""
        return {
            "record_id": MASKED
            if any(mask.ids for mask in self.masks.values())
            else self.record_id,
            "variable": self.variable,
            "lineage": list(self.lineage),
            "findings": masked(self.findings, self.masks).to_pylist(),
            "changes": masked(self.changes.drop_columns("timestamp"), self.masks).to_pylist(),
        }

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
            rows.append(
                [
                    finding["step"],
                    finding["row"],
                    finding["check_id"],
                    finding["variable"],
                    finding["action"],
                    outcome,
                    finding["evidence"],
                ]
            )
        header = ["step", "row", "check", "column", "action", "outcome", "evidence"]
        lines = (
            [f"History of {subject}:", text_table(header, rows, 100)]
            if rows
            else [f"No finding or change names {subject}."]
        )
        return printable("\n".join([*lines, *self.lineage]))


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


def trace(
    run: Any, record_id: str | int | Sequence[str | int], variable: str | None = None
) -> Trace:
    """What was found and done in one record, or in one cell of it.

    `run` is a Result or a run folder. A cell is followed through renames and back to the cells that
    it was computed from, and comes with the reasons for its record's exclusion.
    """
    lookup: Lookup
    if isinstance(run, Result):
        steps = [step_record(o, run.masks[o.detection.stage.number]) for o in run.outcomes]
        columns, lookup = run.cleaned.source.schema.names, partial(_in_result, run)
    else:
        manifest = load_manifest(run)
        steps, columns, lookup = (
            list(manifest.steps),
            list(manifest.columns),
            partial(_in_folder, manifest),
        )
    lineage = Lineage(columns, steps)
    keys = None if variable is None else lineage.origins(lineage.key_of(variable))
    record = _spelled(record_id)
    findings = lookup("findings", "record_id", arrays.texts([record]))
    by = "record_id", arrays.texts([record])
    if len(steps) > 1 and findings["row"].null_count == 0 and findings.num_rows:
        by = "row", pc.unique(findings["row"])  # A step may have changed the id.
        findings = lookup("findings", *by)
    changes = lookup("audit", *by) if findings.num_rows else SCHEMAS["audit"].empty_table()
    if keys is not None:
        findings, changes = (_about(table, lineage, keys) for table in (findings, changes))
    notes = sorted(note for key in keys or () for note in lineage.history.get(key, ()))
    return Trace(
        record, variable, findings, changes, notes, {step.number: step.sensitive for step in steps}
    )


def _spelled(record_id: str | int | Sequence[str | int]) -> str:
    if not isinstance(record_id, list | tuple):
        return normalise(str(record_id))
    parts = [normalise(str(part)) for part in record_id]
    return (
        parts[0]
        if len(parts) == 1
        else "|".join(p.replace("\\", "\\\\").replace("|", "\\|") for p in parts)
    )


def _about(table: pa.Table, lineage: Lineage, keys: set[int]) -> pa.Table:
    wanted = arrays.to_mask(pc.equal(table["action"], "exclude"))
    steps = arrays.to_numpy(table["step"])
    for step in np.unique(steps):
        names = [name for name, key in lineage.seen_by.get(int(step), {}).items() if key in keys]
        wanted |= (steps == step) & arrays.to_mask(pc.is_in(table["variable"], arrays.texts(names)))
    return table.filter(arrays.from_numpy(wanted))
