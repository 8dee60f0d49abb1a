"""The commands that compare runs and hand them on."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import click

import dcc
from dcc.cli.options import json_option, runtime_options
from dcc.cli.terminal import finish, showing_progress

_FORMATS = "as .xlsx, .csv, .jsonl or .parquet"


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--out", required=True, metavar="FILE", help=f"The file to create, {_FORMATS}.")
@click.option(
    "--table",
    "tables",
    multiple=True,
    metavar="NAME",
    help="Only this one of summary, checks, findings and log; repeatable.",
)
@json_option
def export(folder: str, out: str, tables: tuple[str, ...]) -> None:
    """Write a run's summary, findings and log to one file, with sensitive values masked."""
    dcc.export(folder, out, tables)
    finish(f"Written to {out}.", {"ok": True, "out": out})


@click.command()
@click.argument("before", metavar="DIR")
@click.argument("after", metavar="DIR")
@click.option("--out", metavar="FILE", help=f"Write every difference here, {_FORMATS}.")
@runtime_options
@json_option
def diff(before: str, after: str, out: str | None, **options: Any) -> None:
    """Show how the second run differs from the first, and what caused it."""
    from dcc.reports.exports import Part, tables_file

    with tables_file(out) if out else nullcontext() as write, showing_progress() as progress:
        found = dcc.diff(before, after, progress=progress, **options)
        if write:
            write([Part.of(name, table) for name, table in found.tables().items()])
    finish(
        f"{found}\n\nWritten to {out}." if out else found,
        lambda: {"ok": True, "out": out, **found.to_json()},
    )
