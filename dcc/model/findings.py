"""The public tables: findings, dispositions and the audit log."""

from __future__ import annotations

from enum import IntEnum
from typing import Literal, TypeAlias

import pyarrow as pa

Severity: TypeAlias = Literal["info", "warn", "fail"]
SEVERITIES: tuple[Severity, ...] = ("info", "warn", "fail")


class Status(IntEnum):
    """What became of a finding."""

    changed = 0
    excluded = 1
    flagged = 2
    skipped = 3
    unhandled = 4


def _text(*names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, pa.string()) for name in names]


_ADDRESS = [
    *_text("finding_id"),
    ("step", pa.int64()),
    ("row", pa.int64()),
    *_text("record_id", "variable"),
]
FINDINGS_SCHEMA = pa.schema(
    [*_ADDRESS, *_text("check_id", "value", "evidence", "severity", "dimension", "code")]
)
DISPOSITIONS_SCHEMA = pa.schema([*FINDINGS_SCHEMA, *_text("action", "status", "reason")])
AUDIT_SCHEMA = pa.schema(
    [
        *_ADDRESS,
        *_text("old_value", "new_value", "action", "check_id", "method"),
        ("timestamp", pa.timestamp("us", "UTC")),
        *_text("dcc_version", "ruleset_hash", "keyfile_hash"),
    ]
)
# These differ between two runs that did the same work, so content hashes leave them out.
VOLATILE = ("timestamp", "dcc_version")

# Audit rows without a `row` that record a change of columns.
RENAME, DROP, ADD = "rename", "drop", "add"
# An audit row for what the cleaned file's format does not keep, and the diagnostic behind it.
LOSE, FORMAT_LOSS = "lose", "FORMAT_LOSS"
