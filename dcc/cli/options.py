"""Options that several commands share."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import click

from dcc.cli.startup import load_arrow
from dcc.cli.terminal import WANTS_JSON
from dcc.errors import InputError
from dcc.runtime.workers import available_cores

F = TypeVar("F", bound=Callable[..., Any])


def _group(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _begin(context: click.Context, _: click.Parameter, as_json: bool) -> None:
    context.meta[WANTS_JSON] = as_json
    load_arrow()


def _connect(context: click.Context, _: click.Parameter, address: str | None) -> Any:
    if address is None:
        return None

    return context.with_resource(connected(address))


def _listed(context: click.Context, _: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else text.split(",")


def _repeated(
    context: click.Context, _: click.Parameter, values: tuple[str, ...]
) -> tuple[str, ...] | None:
    return values or None


def _pairs(
    context: click.Context, _: click.Parameter, values: tuple[str, ...]
) -> dict[str, str] | None:
    if any("=" not in value for value in values):
        raise click.BadParameter("write it as COLUMN=TYPE")
    return {column: kind for column, _, kind in (value.rpartition("=") for value in values)} or None


# Every command takes this; it also readies the process for the work.
json_option = click.option(
    "--json", is_flag=True, expose_value=False, callback=_begin, help="Print one JSON document."
)

runtime_options = _group(
    click.option(
        "--chunk-size", type=click.IntRange(1), metavar="ROWS", help="Records per partition."
    ),
    click.option(
        "--threads",
        type=click.IntRange(1),
        metavar="N",
        help="Worker threads (default: one per core).",
    ),
)

cluster_options = _group(
    runtime_options,
    click.option(
        "--cluster",
        "executor",
        callback=_connect,
        metavar="ADDRESS",
        help="A Dask scheduler (tcp://...), or 'local' to start one.",
    ),
    click.option(
        "--scratch",
        metavar="DIR",
        help="Where to keep what does not fit in memory; a cluster must share it.",
    ),
)

id_option = click.option(
    "--id",
    "id_var",
    multiple=True,
    metavar="COLUMN",
    help="The id column; repeat for a composite key.",
)
rule_options = _group(
    click.argument("data"),
    click.option("--rules", required=True, metavar="FILE", help="The YAML rule file."),
    id_option,
)

read_options = _group(
    click.option(
        "--input-format",
        "format",
        metavar="NAME",
        help="The input's format, where its name does not tell.",
    ),
    click.option("--encoding", metavar="NAME", help="The text encoding, such as cp1252."),
    click.option("--delimiter", metavar="CHAR", help="The character between fields, or 'tab'."),
    click.option("--quote", metavar="CHAR", help="The quote character; '' for none."),
    click.option("--decimal", metavar="CHAR", help="The decimal mark: '.' or ','."),
    click.option("--skip", type=int, metavar="LINES", help="Lines above the header."),
    click.option("--header-rows", type=int, metavar="N", help="Rows of the header."),
    click.option(
        "--names", callback=_listed, metavar="A,B,...", help="The column names, in order."
    ),
    click.option(
        "--missing",
        multiple=True,
        callback=_repeated,
        metavar="TEXT",
        help="A value that means missing; repeatable.",
    ),
    click.option(
        "--types",
        multiple=True,
        callback=_pairs,
        metavar="COLUMN=TYPE",
        help="A column's type; repeatable.",
    ),
    click.option(
        "--date-format", metavar="FORMAT", help="How dates are written, such as %d/%m/%Y."
    ),
    click.option("--sheet", metavar="NAME", help="The workbook's sheet."),
    click.option("--range", metavar="CELLS", help="The sheet's cells, such as B3:F90."),
    click.option(
        "--widths", callback=_listed, metavar="N,N,...", help="Field widths of a fixed-width file."
    ),
    click.option("--member", metavar="NAME", help="The file inside a zip archive."),
)


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`, or for `local` of new processes on this machine."""
    try:
        import distributed
    except ImportError:
        raise InputError(
            "a cluster needs Dask. Install dcc with the extra `dask`.", "MISSING_EXTRA"
        ) from None
    with ExitStack() as stack:
        scheduler: Any = address
        if address == "local":
            scheduler = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=available_cores(),
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = distributed.Client(scheduler, set_as_default=False, timeout=10)
        except (OSError, ValueError) as error:
            message = f"no Dask scheduler answers at {address}. Give its address as tcp://HOST:PORT, or `local`."
            raise InputError(message, "CLUSTER") from error
        yield stack.enter_context(client)
