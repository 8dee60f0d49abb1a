"""Writes a result's four tables, or only hashes them."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from dcc.audit.manifests import AUDIT, FINDINGS, TableRecord
from dcc.engine import ledger
from dcc.engine.dataset import Dataset
from dcc.engine.pieces import render
from dcc.engine.results import Result
from dcc.formats.base import Rendered, Source
from dcc.formats.parquet import ParquetWriter
from dcc.model import tables
from dcc.model.schema import Column, Schema
from dcc.runtime.output import Sink
from dcc.runtime.workers import Runtime

# Ids and evidence seldom repeat, so a dictionary of them would be built only to be thrown away.
_DISTINCT = {"finding_id", "row", "record_id", "evidence"}


class Written(NamedTuple):
    content_hash: str
    sha256: str


def _sink(folder: Path | None, name: str) -> Sink:
    return Sink(folder / name if folder else None)


def write_parts(
    source: Source,
    schema: Schema,
    timestamp: datetime,
    folder: Path | None,
    parts: Iterable[Rendered],
) -> tuple[Written, Written]:
    """Joins the partitions' parts into the cleaned and the excluded file."""
    with (
        _sink(folder, f"cleaned{source.suffix}") as kept,
        _sink(folder, f"excluded{source.suffix}") as gone,
    ):
        cleaned, excluded = (
            source.writer(kept, schema, timestamp),
            source.writer(gone, source.schema, timestamp),
        )
        for part in parts:
            cleaned.write(part.cleaned)
            excluded.write(part.excluded)
        return Written(cleaned.close(), kept.sha256), Written(excluded.close(), gone.sha256)


def write_data(
    dataset: Dataset, timestamp: datetime, folder: Path | None, runtime: Runtime
) -> tuple[Written, Written]:
    join = partial(write_parts, dataset.source, dataset.schema, timestamp, folder)
    return runtime.gather("Writing", partial(render, dataset.schema), dataset.pieces(runtime), join)


def log_writer(sink: Sink, schema: pa.Schema) -> ParquetWriter:
    """A writer for findings or audit rows."""
    return ParquetWriter(
        sink,
        schema,
        [Column(key=key, name=name) for key, name in enumerate(schema.names)],
        unhashed=tables.VOLATILE,
        use_dictionary=[name for name in schema.names if name not in _DISTINCT],
        write_statistics=["step", "row"],
    )


def _write_logs(result: Result, folder: Path | None) -> tuple[Written, Written, int]:
    with _sink(folder, FINDINGS) as findings_file, _sink(folder, AUDIT) as audit_file:
        findings, audit = (
            log_writer(findings_file, tables.DISPOSITIONS),
            log_writer(audit_file, tables.AUDIT),
        )
        logged = 0
        for outcome in result.outcomes:
            for page in ledger.pages(outcome):
                findings.write(page.dispositions)
                audit.write(page.audit)
                logged += page.audit.num_rows
            audit.write(changes := ledger.column_changes(outcome))
            logged += changes.num_rows
        return (
            Written(findings.close(), findings_file.sha256),
            Written(audit.close(), audit_file.sha256),
            logged,
        )


def write_tables(
    result: Result, folder: Path | None, runtime: Runtime, out_format: str | None = None
) -> tuple[dict[str, TableRecord], dict[str, str]]:
    """Each table's record, and the SHA-256 of its file. The logs are written beside the data."""
    dataset = result.cleaned
    logs = runtime.submit(_write_logs, result, folder)
    try:
        cleaned, excluded = write_data(dataset, result.outcomes[-1].job.timestamp, folder, runtime)
    finally:
        logs.exception()  # It must have stopped writing before a failed folder is removed.
    findings, audit, logged = logs.result()
    summary, suffix = result.summary, dataset.source.suffix
    written = {
        "cleaned": (f"cleaned{suffix}", summary.kept, cleaned),
        "excluded": (f"excluded{suffix}", summary.excluded, excluded),
        "findings": (FINDINGS, summary.findings, findings),
        "audit": (AUDIT, logged, audit),
    }
    records = {
        name: TableRecord(file=file, rows=rows, content_hash=w.content_hash)
        for name, (file, rows, w) in written.items()
    }
    return records, {file: w.sha256 for file, _, w in written.values()} if folder else {}
