"""What a report shows. Its figures are the manifest's, so the two cannot differ."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from dcc.audit.manifests import Manifest
from dcc.engine import ledger
from dcc.engine.results import Result
from dcc.model.masks import masked

MOST_ROWS = 1000
_SHOWN = [
    "step",
    "row",
    "record_id",
    "check_id",
    "variable",
    "evidence",
    "value",
    "new_value",
    "status",
    "reason",
]


@dataclass(frozen=True)
class Report:
    manifest: Manifest
    # The first findings of each check, with sensitive values masked.
    findings: Sequence[Mapping[str, Any]]
    per_check: int | None

    @property
    def input_name(self) -> str:
        path = self.manifest.input.path
        return PurePosixPath(path).name if path else "a table in memory"


def build_report(result: Result, manifest: Manifest) -> Report:
    summary = manifest.summary
    finders = sum(check.findings > 0 for check in summary.checks)
    per_check = None if summary.findings <= MOST_ROWS else max(1, MOST_ROWS // finders)
    pages = (page for outcome in result.outcomes for page in ledger.pages(outcome, per_check))
    rows = [
        row
        for page in pages
        for row in masked(page.with_new_values, manifest.masks).select(_SHOWN).to_pylist()
    ]
    return Report(manifest, rows, per_check)
