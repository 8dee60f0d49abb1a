"""Findings and plans for people: as a file, and as a few examples for the terminal."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from dcc.engine import ledger
from dcc.engine.results import Findings, Plan
from dcc.model.display import text_table
from dcc.model.findings import (
    FINDINGS_SCHEMA,
)
from dcc.model.masking import masked
from dcc.reports.exports import WRITERS, suffix_of, writer_for
from dcc.runtime.output import staged

_MOST_EXAMPLES = 20


@contextmanager
def findings_file(path: str | os.PathLike[str] | None) -> Iterator[Callable[[Findings], None]]:
    """Refuses a bad path before the work starts, and gives the function that writes to it."""
    if path is None:
        yield lambda found: None
        return
    as_junit = suffix_of(path, [*WRITERS, ".xml"]) == ".xml"

    def write(found: Findings) -> None:
        if as_junit:
            from dcc.reports.junit import junit_report

            draft.write_bytes(junit_report(found))
        else:
            blocks = (masked(table, found.masks) for table in found.tables())
            writer_for(path)(draft, FINDINGS_SCHEMA, blocks)

    with staged(path) as draft:
        yield write


def plan_examples(plan: Plan) -> tuple[str, list[dict[str, Any]]]:
    """The first changes and exclusions of each check, as text and as rows."""
    pages = (page for outcome in plan.outcomes for page in ledger.pages(outcome, 3))
    rows = [row for page in pages for row in masked(page.with_new_values, plan.masks).to_pylist()]
    rows = [row for row in rows if row["status"] in ("changed", "excluded")][:_MOST_EXAMPLES]
    lines = [
        [
            row["check_id"],
            row["record_id"],
            row["variable"],
            f"{row['value'] or '(missing)'} -> {row['new_value'] or '(missing)'}"
            if row["status"] == "changed"
            else f"exclude: {row['evidence']}",
        ]
        for row in rows
    ]
    return (
        f"\n\nFor example:\n{text_table(['check', 'record', 'column', 'change'], lines)}"
        if rows
        else "",
        rows,
    )
