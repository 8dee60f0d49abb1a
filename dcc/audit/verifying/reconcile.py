"""Checks that the findings, the audit log and the manifest tell the same story."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.audit.logs import SCHEMAS, log_blocks
from dcc.audit.manifests import AUDIT, FINDINGS, Manifest
from dcc.audit.proofs import Problem
from dcc.formats.parquet import log_writer
from dcc.model import arrays
from dcc.model.arrays import regroup
from dcc.model.findings import (
    ADD,
    DROP,
    FORMAT_LOSS,
    LOSE,
    RENAME,
    VOLATILE,
    Status,
)
from dcc.runtime.output import Sink

_SHARED = ["finding_id", "step", "row", "record_id", "variable", "check_id", "action"]
_STATUSES = [status.name for status in Status]
# The columns of the audit log whose few values the manifest knows.
_STAMPS = (*VOLATILE, "ruleset_hash", "keyfile_hash")


def _places(column: pa.ChunkedArray, known: list[str]) -> arrays.Ints:
    return arrays.to_numpy(pc.index_in(column, arrays.texts(known)).fill_null(len(known)))


class _Reconciler:
    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest
        self.hashes = {table: log_writer(Sink(), schema) for table, schema in SCHEMAS.items()}
        self.rows = Counter[str]()
        self.ids = list(dict.fromkeys(check.id for check in manifest.summary.checks))
        # Findings by check and status. The last row and column are for those that are unknown.
        self.counts = np.zeros((len(self.ids) + 1, len(Status) + 1), np.int64)
        self.column_changes: list[pa.Table] = []
        self.stamps: set[tuple[object, ...]] = set()

    def _blocks(self, table: str) -> Iterator[pa.Table]:
        for block in log_blocks(self.manifest, table):
            self.hashes[table].write(block)
            self.rows[table] += block.num_rows
            yield block

    def owed(self) -> Iterator[pa.Table]:
        """The audit rows that the findings call for."""
        for block in self._blocks("findings"):
            status = _places(block["status"], _STATUSES)
            np.add.at(self.counts, (_places(block["check_id"], self.ids), status), 1)
            old = arrays.only(arrays.single(block["value"]), status == Status.changed)
            yield (
                block.select(_SHARED)
                .append_column("old_value", old)
                .filter(arrays.from_numpy(status <= Status.flagged))
            )

    def logged(self) -> Iterator[pa.Table]:
        for block in self._blocks("audit"):
            for name in _STAMPS:
                distinct = pc.unique(block[name])
                self.stamps |= {
                    (name, value.as_py())
                    for value in (distinct.view(pa.int64()) if name == "timestamp" else distinct)
                }
            of_findings = pc.is_valid(block["finding_id"])
            self.column_changes.append(block.filter(pc.invert(of_findings)))
            yield block.select([*_SHARED, "old_value"]).filter(of_findings)

    def counts_agree(self) -> bool:
        """Whether the manifest's figures, in all and for each check, are those of the findings."""
        summary, claimed = self.manifest.summary, Counter[tuple[str, str]]()
        for check in summary.checks:
            claimed.update({(check.id, name): count for name, count in check.statuses.items()})
        found = {
            (id_, name): count
            for id_, counts in zip(self.ids, self.counts.tolist(), strict=False)
            for name, count in zip(_STATUSES, counts, strict=False)
        }
        totals = dict(zip(_STATUSES, self.counts.sum(axis=0).tolist(), strict=False))
        records = [self.manifest.tables[name].rows for name in ("cleaned", "excluded")]
        return (
            claimed == Counter(found)
            and summary.findings == claimed.total() == self.rows["findings"]
            and all(check.findings == sum(check.statuses.values()) for check in summary.checks)
            and summary.statuses == totals
            and records == [summary.kept, summary.excluded]
        )


def reconcile(manifest: Manifest) -> list[Problem]:
    state, problems = _Reconciler(manifest), []
    pairs = zip_longest(regroup(state.owed()), regroup(state.logged()))
    if sum(owed is None or logged is None or not owed.equals(logged) for owed, logged in pairs):
        problems.append(
            Problem(
                "output",
                f"{AUDIT} does not hold one matching row for each finding that was acted on.",
                AUDIT,
            )
        )
    for table, writer in state.hashes.items():
        recorded = manifest.tables[table]
        if (writer.close(), state.rows[table]) != (recorded.content_hash, recorded.rows):
            problems.append(
                Problem(
                    "output",
                    f"the rows of {recorded.file} do not match their content hash.",
                    recorded.file,
                )
            )
    if not state.counts_agree():
        problems.append(
            Problem("manifest", f"the manifest's counts are not those of {FINDINGS}.", FINDINGS)
        )
    stamps = {
        ("dcc_version", manifest.versions.get("dcc")),
        *(("timestamp", round(job.timestamp.timestamp() * 1e6)) for job in manifest.jobs),
        *(("ruleset_hash", job.ruleset_hash) for job in manifest.jobs),
        *(("keyfile_hash", file.sha256) for job in manifest.jobs for file in job.side_files),
        ("keyfile_hash", None),
    }
    if not state.stamps <= stamps:
        problems.append(
            Problem(
                "output",
                f"{AUDIT} holds a time, version or hash that is not the manifest's.",
                AUDIT,
            )
        )
    logged = [
        (row["step"], row["action"], row["old_value"], row["new_value"], row["row"])
        for table in state.column_changes
        for row in table.select(["step", "action", "old_value", "new_value", "row"]).to_pylist()
    ]
    if logged != list(_column_changes(manifest)):
        problems.append(
            Problem(
                "output", f"{AUDIT} and the manifest disagree on the changes of columns.", AUDIT
            )
        )
    return problems


def _column_changes(manifest: Manifest) -> Iterator[tuple[int, str, str | None, str | None, None]]:
    losses = (note for note in manifest.diagnostics if note.code == FORMAT_LOSS)
    yield from ((1, LOSE, None, None, None) for _ in losses)
    for step in manifest.steps:
        yield from ((step.number, DROP, name, None, None) for name in step.dropped)
        yield from ((step.number, RENAME, old, new, None) for old, new in step.renamed.items())
        yield from ((step.number, ADD, None, name, None) for name in step.added)
