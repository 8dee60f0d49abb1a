"""A run's summary, findings and log in one file, for someone who may not see the data."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from dcc.audit.intact import refuse_if_altered
from dcc.audit.logs import SCHEMAS, log_blocks
from dcc.audit.manifests import Manifest, load_manifest
from dcc.errors import InputError, suggest
from dcc.formats.base import NamedTable
from dcc.formats.registry import export_file
from dcc.model import arrays
from dcc.model.findings import Status
from dcc.model.masking import masked

FORMAT_VERSION = 1
TABLES = ("summary", "checks", "findings", "log")
_TIME = "%Y-%m-%dT%H:%M:%SZ"


def export(run: Any, out: str | os.PathLike[str], tables: str | Sequence[str] = TABLES) -> Path:
    """Write a run folder's `summary`, `checks`, `findings` and `log`, with sensitive values masked.

    The extension of `out` names the format: `.xlsx` has a sheet for each table; `.csv`, `.jsonl`
    and `.parquet` say in a `table` column which one a row is from. An existing file is never
    replaced.
    """
    names = list(dict.fromkeys([tables] if isinstance(tables, str) else tables or TABLES))
    if unknown := next((name for name in names if name not in TABLES), None):
        raise InputError(
            f"there is no table '{unknown}'. {suggest(unknown, TABLES, 'tables')}", "OPTION"
        )
    manifest = load_manifest(run)
    with export_file(out) as write:
        refuse_if_altered(manifest, SCHEMAS)
        parts = {
            "summary": NamedTable.of("summary", _summary(manifest)),
            "checks": NamedTable.of("checks", _checks(manifest)),
            "findings": _log_part("findings", manifest, "findings"),
            "log": _log_part("log", manifest, "audit"),
        }
        write([parts[name] for name in names])
    return Path(out)


def _summary(manifest: Manifest) -> pa.Table:
    summary = manifest.summary
    facts = {
        "export_version": FORMAT_VERSION,
        "records": summary.records,
        "records_kept": summary.kept,
        "findings": summary.findings,
        "failing_findings_left": summary.failing,
        **{f"findings_{status}": count for status, count in summary.statuses.items()},
        "log_rows": manifest.tables["audit"].rows,
        "masked_columns": ", ".join(
            dict.fromkeys(name for mask in manifest.masks.values() for name in mask.variables)
        ),
        "timestamp": manifest.jobs[-1].timestamp.strftime(_TIME),
        "dcc_version": manifest.versions.get("dcc"),
        "input": manifest.input_name,
        "input_hash": manifest.input.digest,
        "ruleset_hash": ", ".join(job.ruleset_hash for job in manifest.jobs),
        "manifest_hash": manifest.sha256,
        **{f"sha256 of {name}": digest for name, digest in manifest.files.items()},
    }
    values = [None if value in (None, "") else str(value) for value in facts.values()]
    return pa.table({"name": list(facts), "value": arrays.texts(values)})


def _checks(manifest: Manifest) -> pa.Table:
    checks = manifest.summary.checks

    def numbers(values: Iterator[int]) -> pa.Array:
        return pa.array(list(values), pa.int64())

    texts = ("type", "label", "variables", "description", "severity", "action")
    return pa.table(
        {
            "step": numbers(check.step for check in checks),
            "check_id": arrays.texts([check.id for check in checks]),
            **{name: arrays.texts([getattr(c, name) or None for c in checks]) for name in texts},
            "evaluated": numbers(check.evaluated for check in checks),
            "findings": numbers(check.findings for check in checks),
            **{s.name: numbers(c.statuses.get(s.name, 0) for c in checks) for s in Status},
        }
    )


def _log_part(name: str, manifest: Manifest, table: str) -> NamedTable:
    def shown(block: pa.Table) -> pa.Table:
        if "timestamp" in block.column_names:
            codes, moments = arrays.encode(arrays.single(block["timestamp"]))
            text = arrays.take(
                arrays.texts(
                    [f"{moment:{_TIME}}" for moment in moments.cast(pa.timestamp("us")).to_pylist()]
                ),
                codes,
            )
            block = block.set_column(block.column_names.index("timestamp"), "timestamp", text)
        return masked(block, manifest.masks)

    return NamedTable(
        name, shown(SCHEMAS[table].empty_table()).schema, map(shown, log_blocks(manifest, table))
    )
