"""Writes a result's four tables, or only hashes them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dcc.audit.manifests import AUDIT, FINDINGS, FORMAT_VERSION, TableRecord
from dcc.engine import ledger
from dcc.engine.dataset import Dataset
from dcc.engine.pieces import render
from dcc.engine.results import Result
from dcc.formats.base import Rendered, Writer
from dcc.formats.parquet import log_writer
from dcc.model.findings import (
    AUDIT_SCHEMA,
    DISPOSITIONS_SCHEMA,
)
from dcc.model.provenance import Diagnostic
from dcc.runtime.output import Sink
from dcc.runtime.workers import Runtime

if TYPE_CHECKING:
    from dcc.audit.conversion import Conversion


class Written(NamedTuple):
    file: str
    content_hash: str
    sha256: str


def _sink(folder: Path | None, name: str) -> Sink:
    return Sink(folder / name if folder else None)


def _join(
    files: Sequence[tuple[str, Callable[[Sink], Writer]]],
    folder: Path | None,
    parts: Iterable[Rendered],
) -> tuple[Written, Written]:
    """Joins the partitions' parts into the cleaned and the excluded file."""
    (kept_name, open_kept), (gone_name, open_gone) = files
    with _sink(folder, kept_name) as kept, _sink(folder, gone_name) as gone:
        cleaned, excluded = open_kept(kept), open_gone(gone)
        for part in parts:
            cleaned.write(part.cleaned)
            excluded.write(part.excluded)
        return (
            Written(kept_name, cleaned.close(), kept.sha256),
            Written(gone_name, excluded.close(), gone.sha256),
        )


def write_data(
    dataset: Dataset,
    timestamp: datetime,
    folder: Path | None,
    runtime: Runtime,
    converted: Conversion | None = None,
    format_version: int = FORMAT_VERSION,
) -> tuple[Written, Written]:
    source = dataset.source
    files: list[tuple[str, Callable[[Sink], Writer]]] = [
        (name + source.suffix, partial(source.writer, dictionary=dictionary, timestamp=timestamp))
        for name, dictionary in (("cleaned", dataset.dictionary), ("excluded", source.dictionary))
    ]
    if converted:
        files = converted.files(source, timestamp, files[1])
    dictionary = replace(dataset.dictionary, keeps_empty_rows=format_version == 1)
    task = converted.render if converted else partial(render, dictionary)
    return runtime.gather("Writing", task, dataset.pieces(runtime), partial(_join, files, folder))


def converted_to(
    out_format: str | None, dataset: Dataset, runtime: Runtime, format_version: int
) -> Conversion | None:
    if out_format is None:
        return None
    from dcc.audit.conversion import conversion, target_of

    target = target_of(dataset.source.options, out_format)
    return conversion(dataset, target, runtime, format_version) if target else None


def _write_logs(
    result: Result, folder: Path | None, losses: Sequence[Diagnostic]
) -> tuple[Written, Written, int]:
    with _sink(folder, FINDINGS) as findings_file, _sink(folder, AUDIT) as audit_file:
        findings, audit = (
            log_writer(findings_file, DISPOSITIONS_SCHEMA),
            log_writer(audit_file, AUDIT_SCHEMA),
        )
        logged = 0
        for outcome in result.outcomes:
            for page in ledger.pages(outcome):
                findings.write(page.dispositions)
                audit.write(page.audit)
                logged += page.audit.num_rows
            audit.write(changes := ledger.column_changes(outcome, losses))
            logged += changes.num_rows
        return (
            Written(FINDINGS, findings.close(), findings_file.sha256),
            Written(AUDIT, audit.close(), audit_file.sha256),
            logged,
        )


def write_tables(
    result: Result,
    folder: Path | None,
    runtime: Runtime,
    converted: Conversion | None = None,
    format_version: int = FORMAT_VERSION,
) -> tuple[dict[str, TableRecord], dict[str, str]]:
    """Each table's record, and the SHA-256 of its file. The logs are written beside the data."""
    dataset = result.cleaned
    logs = runtime.beside(_write_logs, result, folder, converted.losses if converted else ())
    try:
        timestamp = result.outcomes[-1].job.timestamp
        cleaned, excluded = write_data(
            dataset, timestamp, folder, runtime, converted, format_version
        )
    finally:
        logs.exception()  # It must have stopped writing before a failed folder is removed.
    findings, audit, logged = logs.result()
    summary = result.summary
    written = {
        "cleaned": (summary.kept, cleaned),
        "excluded": (summary.excluded, excluded),
        "findings": (summary.findings, findings),
        "audit": (logged, audit),
    }
    records = {
        name: TableRecord(file=w.file, rows=rows, content_hash=w.content_hash)
        for name, (rows, w) in written.items()
    }
    return records, {w.file: w.sha256 for _, w in written.values()} if folder else {}
