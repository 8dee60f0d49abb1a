"""The commands that help to write a rule file."""

from __future__ import annotations

import shlex
from typing import Any, Literal

import click

import dcc
from dcc.cli.options import json_option, read_options, runtime_options
from dcc.cli.terminal import finish, showing_progress


@click.command()
@click.argument("data")
@click.option(
    "--out", default="rules.yaml", metavar="FILE", help="The rule file to create (rules.yaml)."
)
@runtime_options
@read_options
@json_option
def init(data: str, out: str, **options: Any) -> None:
    """Profile DATA, and write a commented rule file that only flags."""
    with showing_progress() as progress:
        starter = dcc.init(data, out, progress=progress, **options)
    found = ("records", "id_var", "duration", "batteries", "sensitive", "warnings")
    finish(
        f"{starter} Read it, "
        f"then:\n  {shlex.join(['dcc', 'run', data, '--rules', out, '--out', 'run'])}",
        {
            "ok": True,
            "out": out,
            **{name: getattr(starter, name) for name in found},
            "checks": [{"id": check.id, "type": check.type} for check in starter.rules.checks],
        },
    )


@click.command()
@click.argument("kind", type=click.Choice(["rules", "manifest"]), default="rules")
@click.option("--out", metavar="FILE", help="Write it to this new file.")
@json_option
def schema(kind: Literal["rules", "manifest"], out: str | None) -> None:
    """Print the JSON Schema of the rule file or of the manifest."""
    import json

    from dcc.runtime.output import staged

    document = dcc.json_schema(kind)
    text = json.dumps(document, indent=2)
    if out is None:
        finish(text, document)
    with staged(out) as draft:
        draft.write_text(text + "\n", encoding="utf-8")
    finish(f"Written to {out}.", {"ok": True, "out": out})
