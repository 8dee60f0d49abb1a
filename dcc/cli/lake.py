"""The commands that check, load and clean the tables of a lake."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import click

import dcc
from dcc.cli.options import id_option, json_option, read_options, runtime_options
from dcc.cli.terminal import finish, showing_progress

if TYPE_CHECKING:
    from dcc.lake import Commit, Lake

_catalog = click.argument("catalog")
_table = click.argument("table")
_schema = click.option(
    "--schema", default="checks", metavar="NAME", help="The schema of the checks (default: checks)."
)
_author = click.option("--author", metavar="NAME", help="The commit's author.")
_message = click.option("--message", metavar="TEXT", help="The commit's message.")


def _gate(default: str | None, usually: str) -> Callable[[Any], Any]:
    return click.option(
        "--gate",
        type=click.Choice(["block", "flag", "off"]),
        default=default,
        help=f"On a failing check roll back, or commit with a note; or run none (default: {usually}).",
    )


def _attach(catalog: str, **options: Any) -> Lake:
    from dcc.lake import attach

    return attach(catalog, **options)


class _Lakes(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        typed = " ".join(ctx.args)
        servers = [word for word in ctx.args if word.startswith(("postgres", "ducklake:postgres"))]
        try:
            return super().invoke(ctx)
        except dcc.DccError as error:
            from dcc.lake.session import without_passwords

            # A catalog in the place of a file or a table is repeated as that.
            for server in servers:
                error.message = without_passwords(error.message, server)
            raise
        except click.UsageError as error:
            from dcc.lake.session import without_passwords

            # An unquoted connection string arrives as extra arguments, which click repeats.
            if (safe := without_passwords(error.message, typed)) != error.message:
                raise click.UsageError(f"{safe} Put the catalog in quotes.", error.ctx) from None
            raise


@click.group(cls=_Lakes)
def lake() -> None:
    """Check, load and clean the tables of a DuckLake.

    CATALOG is the lake's file, sqlite:PATH, postgres:SETTINGS, or a plain DuckDB file.
    """


@lake.command()
@_catalog
@_schema
@click.option(
    "--snapshot-version", type=click.IntRange(0), metavar="N", help="Check this snapshot."
)
@click.option("--snapshot-time", metavar="TIME", help="Check the snapshot of this time (UTC).")
@json_option
def check(catalog: str, schema: str, **pin: Any) -> None:
    """Count the offending rows of every check."""
    from dcc.lake.gate import failing, told

    with _attach(catalog, read_only=True, **pin) as opened, opened.session.atomic():
        checks, snapshot = opened.run_checks(schema), opened.snapshot
    ok = not failing(checks)
    finish(told(checks), {"ok": ok, "snapshot": snapshot, "checks": checks.to_pylist()}, ok)


@lake.command("create-check")
@_catalog
@click.argument("source")
@click.argument("name")
@click.argument("rule")
@click.option("--label", required=True, metavar="TEXT", help="What the rule means.")
@click.option("--listing", multiple=True, metavar="COLUMN", help="A column to list; repeatable.")
@click.option(
    "--replace/--no-replace", default=True, help="Whether to replace a check of this name."
)
@_schema
@json_option
def create_check(catalog: str, listing: tuple[str, ...], **check: Any) -> None:
    """Store the check NAME: RULE is SQL that holds for good rows of SOURCE, a table or query."""
    with _attach(catalog) as opened:
        opened.create_check(listing=listing or None, **check)
        snapshot = opened.snapshot
    name = check["name"]
    finish(f"Stored the check {name}.", {"ok": True, "check": name, "snapshot": snapshot})


def _commit(
    opened: Lake, work: Callable[..., Commit], options: dict[str, Any], *arguments: object
) -> NoReturn:
    from dcc.lake import ChecksFailed
    from dcc.lake.gate import told
    from dcc.runtime.workers import Runtime

    how = {key: options.pop(key) for key in ("chunk_size", "threads")}
    try:
        with opened, showing_progress() as progress:
            commit = work(*arguments, runtime=Runtime(progress=progress, **how), **options)
    except ChecksFailed as error:
        document = {"ok": False, "committed": False, "checks": error.checks.to_pylist()}
        finish(f"{told(error.checks)} Nothing was committed.", document, False)
    document = {
        "ok": commit.ok,
        "committed": commit.committed,
        "snapshot": commit.snapshot,
        "loaded": commit.loaded,
        "checks": commit.checks.to_pylist(),
        "cleaning": None if commit.result is None else commit.result.summary,
    }
    finish(commit, document, commit.ok)


@lake.command()
@_catalog
@_table
@click.argument("file")
@click.option("--rules", metavar="FILE", help="Clean FILE by these rules first.")
@id_option
@click.option("--create", is_flag=True, help="Make the lake and the table, where there is none.")
@click.option("--data-path", metavar="DIR", help="Where a new lake keeps its data files.")
@_gate("block", "block")
@_schema
@_author
@_message
@runtime_options
@read_options
@json_option
def load(catalog: str, table: str, file: str, data_path: str | None, **options: Any) -> None:
    """Append FILE to TABLE, and commit if the checks pass."""
    from dcc.engine.api import open_dataset
    from dcc.model.options import ReadOptions
    from dcc.ruleset import load as loader

    # The files are opened first, so that a mistyped one leaves no new lake behind.
    reading = {key: options.pop(key) for key in ReadOptions.__struct_fields__ if key in options}
    rules = options["rules"] = options["rules"] and dcc.rules(options["rules"])
    data = open_dataset(file, loader.read_options(reading), rules)
    opened = _attach(catalog, create=options["create"], data_path=data_path)
    _commit(opened, opened.load, options, table, data)


@lake.command()
@_catalog
@_table
@click.option("--rules", metavar="FILE", help="The YAML rule file (default: the table's checks).")
@id_option
@click.option(
    "--action",
    multiple=True,
    metavar="CHECK=ACTION",
    help="Such as cyl_known=set_na, in place of the rules' actions; repeatable.",
)
@_gate(None, "flag")
@_schema
@_author
@_message
@runtime_options
@json_option
def clean(catalog: str, table: str, action: tuple[str, ...], **options: Any) -> None:
    """Clean TABLE in place, as one commit that includes the audit rows."""
    if not (action or options["rules"]):
        raise dcc.InputError(
            "say what to do, with --rules FILE or --action CHECK=ACTION.", "OPTION"
        )
    actions = {check: name for check, _, name in (pair.partition("=") for pair in action)}
    opened = _attach(catalog)
    _commit(opened, opened.clean, options | {"actions": actions or None}, table)


@lake.command()
@_catalog
@_table
@click.argument("record_id", metavar="RECORD")
@click.argument("variable", required=False)
@id_option
@click.option("--sensitive", multiple=True, metavar="COLUMN", help="A column to mask; repeatable.")
@json_option
def trace(catalog: str, **options: Any) -> None:
    """Show every change of a record, or of one cell, across snapshots."""
    with _attach(catalog, read_only=True) as opened:
        history = opened.trace(**options)
    finish(history, history.to_json)
