"""The command that starts a review."""

from __future__ import annotations

import click

import dcc
from dcc.cli.options import json_option
from dcc.cli.terminal import finish


@click.command()
@click.argument("folder", metavar="DIR")
@click.option(
    "--out",
    default="review.xlsx",
    show_default=True,
    metavar="FILE",
    help="The sheet to write, as .xlsx or .csv.",
)
@click.option("--input", "data", metavar="PATH", help="The raw data, where it has moved.")
@json_option
def review(folder: str, out: str, data: str | None) -> None:
    """Write a run's flagged and unhandled findings as a sheet to decide on."""
    sheet = dcc.review(folder, out, data=data)
    finish(sheet, sheet.to_json)
