"""Findings and logs as files for people and other tools."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import InputError
from dcc.model import arrays
from dcc.model.numbers import PLAIN, matching
from dcc.runtime.output import Sink, staged

Tables = Iterable[pa.Table]


def defused(text: pa.Array) -> pa.Array:
    """With an apostrophe before whatever a spreadsheet would run as a formula. -99 stays."""
    risky = matching(text, r"^\s*[=+\-@\t\r＝＋－＠]") & ~matching(text, PLAIN)
    return (
        pc.if_else(arrays.from_numpy(risky), arrays.concat("'", text), text)
        if risky.any()
        else text
    )


def _parquet(path: Path, schema: pa.Schema, tables: Tables) -> None:
    from dcc.audit.outputs import log_writer

    with Sink(path) as sink:
        writer = log_writer(sink, schema)
        for table in tables:
            writer.write(table)
        writer.close()


def _csv(path: Path, schema: pa.Schema, tables: Tables) -> None:
    from pyarrow import csv

    with csv.CSVWriter(str(path), schema) as writer:
        for table in tables:
            columns = [
                defused(arrays.single(c)) if c.type == arrays.TEXT else c for c in table.columns
            ]
            writer.write_table(pa.table(columns, schema=schema))


WRITERS: dict[str, Callable[[Path, pa.Schema, Tables], None]] = {".parquet": _parquet, ".csv": _csv}


def writer_for(path: str | os.PathLike[str]) -> Callable[[Path, pa.Schema, Tables], None]:
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise InputError(
            f"cannot write '{suffix}' files. End the name in one of {', '.join(WRITERS)}.", "OPTION"
        )
    return WRITERS[suffix]


def write_table(path: str | os.PathLike[str], schema: pa.Schema, tables: Tables) -> None:
    """Writes a stream of tables in the format that the file's extension names."""
    write = writer_for(path)
    with staged(path) as draft:
        write(draft, schema, tables)
