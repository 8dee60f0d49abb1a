"""The commands that look into a run folder."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

import click

import dcc
from dcc.cli.options import cluster_options, json_option
from dcc.cli.terminal import finish, showing_progress

if TYPE_CHECKING:
    from dcc.audit.proofs import Proof

_folder = click.argument("folder", metavar="DIR")
_input = click.option("--input", "data", metavar="PATH", help="The raw data, where it has moved.")
_expect = click.option("--expect", metavar="HASH", help="The manifest's hash, as `run` printed it.")


def _conclude(proof: Proof, **more: Any) -> NoReturn:
    import msgspec

    finish(repr(proof), {"ok": proof.ok, **more, **msgspec.structs.asdict(proof)}, proof.ok)


@click.command()
@_folder
@click.argument("record")
@click.argument("variable", required=False)
@json_option
def trace(folder: str, record: str, variable: str | None) -> None:
    """Show what was found and done in one record, or in one cell of it."""
    history = dcc.trace(folder, record, variable)
    if not history.exists:
        raise dcc.InputError(repr(history), "RECORD_UNKNOWN")
    finish(history, history.to_json)


@click.command()
@_folder
@_input
@_expect
@cluster_options
@json_option
def verify(folder: str, **options: Any) -> None:
    """Prove that the cleaned data is the raw data plus the audit log."""
    with showing_progress() as progress:
        proof = dcc.verify(folder, progress=progress, **options)
    _conclude(proof)


@click.command()
@_folder
@_input
@_expect
@cluster_options
@click.option(
    "--allow-plugin",
    "allow_plugins",
    multiple=True,
    metavar="NAME",
    help="Import the custom checks of this distribution; repeatable.",
)
@json_option
def rerun(folder: str, **options: Any) -> None:
    """Prove that the rules give exactly the files in the run folder."""
    with showing_progress() as progress:
        proof = dcc.rerun(folder, progress=progress, **options)
    _conclude(proof, reproduced=proof.reproduced)
