"""Reads a run folder's findings and audit log."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from dcc.audit.manifests import Manifest
from dcc.errors import ReplayError
from dcc.model.findings import (
    AUDIT_SCHEMA,
    DISPOSITIONS_SCHEMA,
)

SCHEMAS = {"findings": DISPOSITIONS_SCHEMA, "audit": AUDIT_SCHEMA}


@contextmanager
def open_log(manifest: Manifest, table: str) -> Iterator[pq.ParquetFile]:
    """The file of `findings` or `audit`. Whatever is wrong with it becomes a ReplayError."""
    name = manifest.tables[table].file
    if not manifest.files:
        raise ReplayError(
            "this manifest is of a result that was never written, so it has no log.",
            "RUN_NOT_FOUND",
        )
    if not manifest.path(name).is_file():
        raise ReplayError(f"{name} is missing from the run folder.", "RUN_DAMAGED")
    try:
        with pa.OSFile(os.fsencode(manifest.path(name))) as file:
            opened = pq.ParquetFile(file)
            if not opened.schema_arrow.equals(SCHEMAS[table]):
                raise ReplayError(
                    f"{name} does not have the columns that dcc writes.", "RUN_DAMAGED"
                )
            yield opened
    except (pa.ArrowException, OSError) as error:
        raise ReplayError(f"{name} cannot be read: {error}", "RUN_DAMAGED") from error


def log_blocks(
    manifest: Manifest, table: str, columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    """The rows in order, a bounded number at a time."""
    with open_log(manifest, table) as file:
        for batch in file.iter_batches(columns=columns, use_threads=False):
            yield pa.Table.from_batches([batch])
