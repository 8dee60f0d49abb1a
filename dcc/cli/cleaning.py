"""The commands that apply rules to data."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Any

import click

import dcc
from dcc.cli.options import cluster_options, json_option, read_options, rule_options
from dcc.cli.terminal import finish, say, showing_progress

if TYPE_CHECKING:
    from dcc.engine.results import Findings, Plan
    from dcc.jobs.cleaning import Run

_EXAMPLES = 10


def _document(result: Findings | Plan, **more: Any) -> dict[str, Any]:
    import msgspec

    summary = result.summary
    kept = {"kept": summary.kept, "excluded": summary.excluded} if summary.statuses else {}
    return {"ok": result.ok, **more, **kept, **msgspec.structs.asdict(summary)}


def _run_document(finished: Run) -> dict[str, Any]:
    manifest = finished.manifest
    return _document(
        finished,
        folder=str(finished.folder),
        manifest_hash=finished.manifest_hash,
        diagnostics=manifest.diagnostics,
    )


def _warn(dataset: dcc.Dataset) -> None:
    warnings = [
        note
        for note in dataset.layout_diagnostics
        if note.severity == "warn" or note.code == "TITLE_ROWS"
    ]
    for note in warnings[:_EXAMPLES]:
        say(f"{'Warning' if note.severity == 'warn' else 'Note'}: {note}")
    if len(warnings) > _EXAMPLES:
        say(f"Warning: and {len(warnings) - _EXAMPLES} more about the file's structure.")


@click.command()
@click.argument("folder", metavar="DIR")
@json_option
def demo(folder: str) -> None:
    """Clean a small example survey in DIR."""
    finished = dcc.demo(folder)
    where = shlex.quote(str(finished.folder))
    next_steps = "".join(
        f"\n  dcc {command}"
        for command in (f"trace {where} S012 age", f"verify {where}", f"rerun {where}")
    )
    finish(f"{finished}\n\nTry next:{next_steps}", _run_document(finished), finished.ok)


@click.command()
@rule_options
@click.option("--out", required=True, metavar="DIR", help="The run folder to create.")
@click.option(
    "--format", "out_format", metavar="NAME", help="Write the cleaned data in this format."
)
@click.option(
    "--lang", type=click.Choice(["en", "zh"]), default="en", help="The report's language."
)
@cluster_options
@read_options
@json_option
def run(data: str, rules: str, out: str, **options: Any) -> None:
    """Clean DATA by the rules, into a new run folder."""
    with showing_progress() as progress:
        finished = dcc.run(data, rules, out, progress=progress, **options)
    _warn(finished.cleaned)
    finish(finished, _run_document(finished), finished.ok)


@click.command()
@rule_options
@click.option(
    "--out", metavar="FILE", help="Write the findings here, in the format that the extension names."
)
@cluster_options
@read_options
@json_option
def detect(data: str, rules: str, out: str | None, **options: Any) -> None:
    """Find the faults in DATA, and change nothing."""
    from dcc.reports.findings import findings_file

    with findings_file(out) as write, showing_progress() as progress:
        found = dcc.detect(data, rules, progress=progress, **options)
        write(found)
    _warn(found.detections[0].dataset)
    finish(f"{found}\n\nWritten to {out}." if out else found, _document(found, out=out), found.ok)


@click.command()
@rule_options
@cluster_options
@read_options
@json_option
def plan(data: str, rules: str, **options: Any) -> None:
    """Show what `run` would change, and every fault of the plan. Writes nothing."""
    from dcc.reports.findings import plan_examples

    with showing_progress() as progress:
        found = dcc.detect(data, rules, progress=progress, **options)
        planned = dcc.plan(found.given, found)
    _warn(planned.output)
    text, examples = plan_examples(planned)
    finish(f"{planned}{text}", _document(planned, examples=examples))
