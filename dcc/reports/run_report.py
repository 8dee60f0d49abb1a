"""The HTML report of a run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from markupsafe import Markup

from dcc.audit import recording
from dcc.audit.manifests import Manifest
from dcc.engine.results import Result
from dcc.model.dictionary import Column
from dcc.reports import html, model
from dcc.reports.change_log import change_log
from dcc.reports.exclusions import exclusions
from dcc.reports.figures import figures
from dcc.reports.language import Language, language
from dcc.reports.methods import methods
from dcc.reports.verdict import tiles, verdict
from dcc.runtime.output import staged
from dcc.runtime.workers import Runtime

# The lines of the change log. The other lists get a share of it, and all shrink together
# until the sections fit. What follows them is bounded by the rest of the 2 MB.
MOST_LINES = 1000
_MOST_BYTES = 1_700_000
_QUIET_CHECKS_SHOWN = 12
_CHECKS_WITHOUT_SEARCH = 25
_COLUMNS_LISTED = 48
_LINES_OF_PROVENANCE = 50
HEADINGS = {
    "dropped": "columns dropped",
    "renamed": "columns renamed",
    "added": "columns added",
    "labelled": "columns labelled",
}


@dataclass(frozen=True)
class Prepared:
    """All of a report that needs no hash."""

    lang: str
    sections: Markup
    # The id and heading of each section that is there.
    links: Sequence[tuple[str, str]]
    idle_checks: int


def _check_tables(
    checks: Sequence[model.CheckRow], several_steps: bool, most: int, say: Language
) -> dict[str, object]:
    """Checks that found nothing are folded away if many, and a step's own are not listed."""
    quiet = [row for row in checks if row.written and not (row.figures.findings or row.idle)]
    folded = quiet if len(quiet) > _QUIET_CHECKS_SHOWN else []
    apart = set(folded)
    wanted = [row for row in checks if (row.written or row.figures.findings) and row not in apart]
    shown = model.foremost(wanted, most)
    steps = [list(rows) for _, rows in groupby(shown, lambda row: row.figures.step)]
    headed = several_steps or any(row.stage.step.label for row in shown)
    return {
        "steps": [(model.step_name(r[0].stage, say) if headed else "", r) for r in steps],
        "checks_left_out": len(wanted) - len(shown),
        "many_checks": len(shown) > _CHECKS_WITHOUT_SEARCH,
        "folded": folded,
    }


def _column_lists(
    changed: Sequence[tuple[Column, int]],
    reshaped: Sequence[model.ColumnChange],
    most: int,
    say: Language,
) -> list[tuple[str, Sequence[tuple[str, str]], int]]:
    """A heading, the first columns under it with a detail each, and how many more there are."""
    counted = [
        (column.name, f"{cells:,} · {label}" if (label := model.label_of(column)) else f"{cells:,}")
        for column, cells in changed
    ]
    lists = [(say("Cells changed, by column"), counted)] if changed else []
    lists += [(f"{step} · {say(HEADINGS[verb])}", list(cs)) for step, verb, cs in reshaped]
    each = max(1, min(_COLUMNS_LISTED, most // max(1, len(lists))))
    return [(heading, items[:each], len(items[each:])) for heading, items in lists[: most // 2]]


def prepare(result: Result, lang: str = "en") -> Prepared:
    """Nearly all the work of a report, which can be a task beside the writing of the tables."""
    say, runtime, summary = language(lang), Runtime(threads=1), result.summary
    checks = model.check_rows(result, say)
    changed, reshaped = model.changed_columns(result), model.column_changes(result, say)
    drawn = figures(result, checks, changed, say, runtime)
    sections = (
        ("exclusions", "Exclusions", summary.excluded),
        ("checks", "Checks", True),
        ("changes", "Changes", changed or reshaped),
        ("detectors", "Detectors", drawn.detectors or drawn.detectors_left_out),
        ("log", "Change log", summary.findings),
        ("methods", "Methods", True),
        ("provenance", "Provenance", True),
    )
    links = [(name, say(heading)) for name, heading, is_there in sections if is_there]
    values = {
        "say": say,
        "summary": summary,
        "headings": dict(links),
        "flow": exclusions(result, checks, say, runtime),
        "figures": drawn,
        "methods": methods(summary, checks, reshaped, say),
    }
    most = MOST_LINES
    while True:
        lists = {
            "log": change_log(result, most, say),
            "column_lists": _column_lists(changed, reshaped, most, say),
            **_check_tables(checks, len(result.outcomes) > 1, most // 2, say),
        }
        page = html.render("run_sections.html", most=most, **values, **lists)
        if len(page) <= _MOST_BYTES or most == 1:
            break
        most //= 2
    html.load("run.html")
    return Prepared(lang, Markup(page.decode()), links, sum(row.idle for row in checks))


def render_report(result: Result, manifest: Manifest, prepared: Prepared | None = None) -> bytes:
    prepared = prepared or prepare(result, manifest.language)
    say = language(prepared.lang)
    return html.render(
        "run.html",
        say=say,
        lang=say.tag,
        name=html.clip(manifest.input_name) or say("Table in memory"),
        manifest=manifest,
        tiles=tiles(manifest.summary, say),
        notes=sorted(manifest.diagnostics, key=lambda note: note.severity != "warn"),
        most=_LINES_OF_PROVENANCE,
        verdict=verdict(manifest.summary, prepared.idle_checks, say),
        files=_fingerprints(manifest, say),
        prepared=prepared,
    )


def _fingerprints(manifest: Manifest, say: Language) -> list[tuple[str, str, str]]:
    """What went in and what came out: its name, a remark and its hash."""
    summary, found = manifest.summary, manifest.input
    shape = say(
        "{rows:record}, {columns:column}", rows=summary.records, columns=len(manifest.columns)
    )
    rows = [(say("Input"), shape, found.digest)]
    for job in manifest.jobs:
        rows.append((say("Rules"), say("of their meaning, not their layout"), job.ruleset_hash))
        # A side file may be named by its absolute path.
        rows += [
            (Path(file.name).name, say("used by the rules"), file.sha256) for file in job.side_files
        ]
    outputs = [(t.file, say("{n:row}", n=t.rows), t.content_hash) for t in manifest.tables.values()]
    return rows + outputs


def report(result: Result, path: str | os.PathLike[str] = "report.html", lang: str = "en") -> Path:
    """Write a self-contained HTML report of a result, in English (`en`) or Chinese (`zh`).

    An existing file is never replaced.
    """
    with staged(path) as draft:
        prepared = prepare(recording.as_result(result), lang)
        draft.write_bytes(render_report(result, recording.manifest(result), prepared))
    return Path(path)
