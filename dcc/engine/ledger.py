"""Turns the partitions' findings into the public tables, in order of step, check and row."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc._version import __version__
from dcc.checks.base import Check
from dcc.engine.decisions import reasons
from dcc.engine.detect import Detection
from dcc.engine.found import ACTION_NAMES, NONE
from dcc.engine.plan import Outcome
from dcc.model import arrays
from dcc.model.arrays import BLOCK_ROWS, TEXT, Ints, from_numpy, regroup
from dcc.model.findings import (
    ADD,
    AUDIT_SCHEMA,
    DISPOSITIONS_SCHEMA,
    DROP,
    FINDINGS_SCHEMA,
    FORMAT_LOSS,
    LOSE,
    RENAME,
    Status,
)
from dcc.model.lazy import lazy
from dcc.model.provenance import Diagnostic

_ESCAPED = "\\:"


@dataclass(frozen=True)
class Page:
    """Some consecutive findings of one step, from which each public table takes its columns."""

    detection: Detection
    outcome: Outcome | None
    raw: pa.Table

    def _numbers(self, name: str) -> Ints:
        return arrays.to_numpy(self.raw[name])

    def _text(self, name: str) -> pa.Array:
        return arrays.single(self.raw[name]).cast(TEXT)

    def _per_check(self, values: Sequence[str | None], checks: Ints | None = None) -> pa.Array:
        return arrays.take(
            arrays.texts(values), self._numbers("check") if checks is None else checks
        )

    @lazy
    def findings(self) -> pa.Table:
        stage, rows = self.detection.stage, self._numbers("row")
        row = from_numpy(rows, self._numbers("position") != NONE)
        record_id, variable = self._text("record_id"), self._text("variable")
        if not self.detection.dataset.dictionary.id_keys:
            record_id = pc.coalesce(row.cast(TEXT), record_id)
        columns = {
            name: self._text(name)
            for name in ("value", "evidence", "severity", "dimension", "code")
        }
        columns |= {
            "finding_id": self._finding_ids(row, record_id, variable),
            "step": from_numpy(np.full(len(rows), stage.number)),
            "row": row,
            "record_id": record_id,
            "variable": variable,
            "check_id": self._per_check([check.id for check in stage.checks]),
        }
        return pa.table([columns[name] for name in FINDINGS_SCHEMA.names], schema=FINDINGS_SCHEMA)

    def _finding_ids(self, row: pa.Array, record_id: pa.Array, variable: pa.Array) -> pa.Array:
        stage, faults = self.detection.stage, self.detection.id_faults
        # Passing a result on in Python may bring the same check twice.
        used = {
            check.id
            for outcome in self.detection.dataset.history
            for check in outcome.detection.stage.checks
        }
        names = arrays.escape(arrays.texts([check.id for check in stage.checks]), _ESCAPED + "@")
        steps = arrays.texts(
            [f"@{stage.number}" if check.id in used else None for check in stage.checks]
        )
        check = arrays.take(arrays.concat(names, steps), self._numbers("check"))
        parts = [
            check,
            ":",
            arrays.escape(record_id, _ESCAPED),
            ":",
            arrays.escape(variable, _ESCAPED),
        ]
        suffixes = [self._text("suffix")]
        if len(faults.rows):
            index, found = arrays.locate(faults.rows, arrays.to_numpy(row))
            earlier = faults.earlier[index] * (found & arrays.present(row))
            suffixes.insert(0, arrays.only(arrays.number_text(earlier + 1), earlier > 0))
        for suffix in suffixes:
            if suffix.null_count < len(suffix):
                parts.append(arrays.only(arrays.concat(":", suffix), arrays.present(suffix)))
        return arrays.concat(*parts)

    @lazy
    def dispositions(self) -> pa.Table:
        lookups = {
            "action": arrays.texts(ACTION_NAMES),
            "status": arrays.texts([status.name for status in Status]),
            "reason": reasons(self.detection.stage),
        }
        added = [
            arrays.take(texts, self._numbers(name), self._numbers(name) != NONE)
            for name, texts in lookups.items()
        ]
        return pa.table([*self.findings.columns, *added], schema=DISPOSITIONS_SCHEMA)

    @lazy
    def audit(self) -> pa.Table:
        assert self.outcome is not None
        status, checks = self._numbers("status"), self.detection.stage.checks
        logged = np.flatnonzero(status <= Status.flagged)
        names = ["finding_id", "step", "row", "record_id", "variable", "check_id", "action"]
        kept = self.dispositions.select(names)
        kept = kept if len(logged) == len(status) else kept.take(from_numpy(logged))
        columns = {name: arrays.single(kept[name]) for name in names}
        check = self._numbers("check")[logged]
        methods = [
            f"{known.type}: {action.describe()}" if action else known.type
            for known, action in zip(checks, self.outcome.actions, strict=True)
        ]
        method = self._per_check(methods, check)
        if self.raw["method"].null_count < len(status):
            method = pc.coalesce(arrays.take(self._text("method"), logged), method)
        columns |= {
            "old_value": arrays.take(self._text("value"), logged, status[logged] == Status.changed),
            "new_value": arrays.take(self._text("new_value"), logged),
            "method": method,
            "keyfile_hash": self._per_check([_keyfile_hash(known) for known in checks], check),
        }
        return _stamped(columns, self.outcome)

    @property
    def with_new_values(self) -> pa.Table:
        """The dispositions with what each changed cell became."""
        return self.dispositions.append_column("new_value", self._text("new_value"))


def _keyfile_hash(check: Check) -> str | None:
    return next((file.sha256 for file in check.side_files()), None)


def _stamped(columns: dict[str, pa.Array], outcome: Outcome) -> pa.Table:
    size = len(columns["step"])
    moment = np.full(size, round(outcome.job.timestamp.timestamp() * 1e6))
    columns |= {
        "timestamp": from_numpy(moment).view(AUDIT_SCHEMA.field("timestamp").type),
        "dcc_version": arrays.repeat(__version__, size),
        "ruleset_hash": arrays.repeat(outcome.job.ruleset.hash, size),
    }
    return pa.table(
        [columns.get(f.name, pa.nulls(size, f.type)) for f in AUDIT_SCHEMA], schema=AUDIT_SCHEMA
    )


def column_changes(outcome: Outcome, losses: Sequence[Diagnostic] = ()) -> pa.Table:
    """The audit rows for a step's changes of columns, and for what the format loses."""
    stage = outcome.detection.stage
    reshape, kind = stage.reshape, stage.step.kind
    hashes = {check.id: _keyfile_hash(check) for check in stage.checks}
    notes = (*outcome.detection.dataset.source.diagnostics, *losses) if stage.number == 1 else ()
    rows: list[tuple[str | None, ...]] = [
        (LOSE, note.column, None, None, None, note.message, None)
        for note in notes
        if note.code == FORMAT_LOSS
    ]
    # Only a form map both adds and drops columns, and the one causes the other.
    cause = hashes.get(reshape.add[0].check_id) if reshape.add else None
    rows += [(DROP, name, name, None, None, kind, cause) for name in reshape.drop]
    rows += [(RENAME, old, old, new, None, kind, None) for old, new in reshape.rename.items()]
    rows += [
        (
            ADD,
            new.column.name,
            None,
            new.column.name,
            new.check_id,
            f"{kind}: {new.method}",
            hashes.get(new.check_id),
        )
        for new in reshape.add
    ]
    names = ["action", "variable", "old_value", "new_value", "check_id", "method", "keyfile_hash"]
    columns = {name: arrays.texts([row[place] for row in rows]) for place, name in enumerate(names)}
    return _stamped(columns | {"step": from_numpy(np.full(len(rows), stage.number))}, outcome)


def pages(step: Detection | Outcome, most_per_check: int | None = None) -> Iterator[Page]:
    """A step's findings in order, a bounded number at a time; or each check's first few."""
    outcome = step if isinstance(step, Outcome) else None
    detection = step.detection if isinstance(step, Outcome) else step
    counts = np.array([found.counts.sum(axis=1) for found in detection.found])
    starts = np.cumsum(counts, axis=1) - counts
    if most_per_check is not None:
        counts = np.diff(np.minimum(np.cumsum(counts, axis=0), most_per_check), axis=0, prepend=0)
    first_rows = [*(piece.first_row for piece in detection.dataset.pieces()), 0]

    def part(number: int, checks: slice) -> pa.Table:
        sizes, firsts = counts[number, checks], starts[number, checks]
        stored = [detection.found[number].stored]
        stored += [outcome.decided[number].stored] if outcome else []
        if most_per_check is None:
            sides = [side.rows(firsts[0], sizes.sum()) for side in stored]
        else:
            chosen = np.arange(sizes.sum()) + np.repeat(firsts - np.cumsum(sizes) + sizes, sizes)
            sides = [side.take(chosen) for side in stored]
        table = pa.table({name: side[name] for side in sides for name in side.column_names})
        return table.append_column(
            "row", from_numpy(arrays.to_numpy(table["position"]) + np.int64(first_rows[number]))
        )

    def ordered() -> Iterator[pa.Table]:
        for checks in _batched(counts.sum(axis=0)):
            sizes = counts[:, checks].sum(axis=1)
            parts = (part(int(number), checks) for number in np.flatnonzero(sizes))
            if np.count_nonzero(counts[:, checks].sum(axis=0)) == 1:
                # Only a check that is alone in its batch can be too large to hold.
                yield from parts
            else:
                raw = pa.concat_tables(parts)
                yield raw.take(from_numpy(np.argsort(arrays.to_numpy(raw["check"]), kind="stable")))

    # Pages as long as the blocks of a file need no second copy when they are written.
    return (Page(detection, outcome, raw) for raw in regroup(ordered()))


def _batched(sizes: Ints) -> Iterator[slice]:
    """Consecutive entries that fit one page together, or single ones that do not; none is empty."""
    start = total = 0
    for place, size in enumerate(sizes):
        if total and size and total + size > 2 * BLOCK_ROWS:
            yield slice(start, place)
            start, total = place, 0
        total += size
    if total:
        yield slice(start, len(sizes))


def audit_pages(outcomes: Iterable[Outcome]) -> Iterator[pa.Table]:
    for outcome in outcomes:
        yield from (page.audit for page in pages(outcome))
        yield column_changes(outcome)


def joined(parts: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    return pa.concat_tables([part for part in parts if part.num_rows] or [schema.empty_table()])
