"""Findings and logs as files for people and other tools."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import InputError
from dcc.model import arrays
from dcc.model.dictionary import Column
from dcc.model.values.numbers import PLAIN, matching
from dcc.runtime.output import Sink, staged


class Part(NamedTuple):
    """One of a file's tables, as a stream."""

    name: str
    schema: pa.Schema
    blocks: Iterable[pa.Table]

    @classmethod
    def of(cls, name: str, table: pa.Table) -> Part:
        blocks = (table.slice(start, 1 << 16) for start in range(0, table.num_rows, 1 << 16))
        return cls(name, table.schema, blocks)


Writer = Callable[[Path, Sequence[Part]], None]


def defused(text: pa.Array) -> pa.Array:
    """With an apostrophe before whatever a spreadsheet would run as a formula. -99 stays."""
    risky = matching(text, r"^\s*[=+\-@\t\r＝＋－＠]") & ~matching(text, PLAIN)
    return (
        pc.if_else(arrays.from_numpy(risky), arrays.concat("'", text), text)
        if risky.any()
        else text
    )


def _united(parts: Sequence[Part]) -> Part:
    """Several tables as one with all their columns. The first, `table`, names a row's own."""
    if len(parts) == 1:
        return parts[0]
    schema = pa.unify_schemas([pa.schema({"table": arrays.TEXT}), *(part.schema for part in parts)])

    def widened(block: pa.Table) -> pa.Table:
        own = dict(zip(block.column_names, block.columns, strict=True))
        return pa.table(
            [own.get(f.name, pa.nulls(len(block), f.type)) for f in schema], schema=schema
        )

    return Part("", schema, map(widened, _labelled(parts)))


def _labelled(parts: Sequence[Part]) -> Iterator[pa.Table]:
    for part in parts:
        for block in part.blocks:
            name = pa.repeat(arrays.literal(part.name), len(block))
            yield block.add_column(0, "table", name) if len(parts) > 1 else block


def _parquet(path: Path, parts: Sequence[Part]) -> None:
    from dcc.audit.outputs import log_writer

    _, schema, blocks = _united(parts)
    with Sink(path) as sink:
        writer = log_writer(sink, schema)
        for block in blocks:
            writer.write(block)
        writer.close()


def _csv(path: Path, parts: Sequence[Part]) -> None:
    from pyarrow import csv

    _, schema, blocks = _united(parts)
    with csv.CSVWriter(str(path), schema) as writer:
        for block in blocks:
            columns = [
                defused(arrays.single(c)) if c.type == arrays.TEXT else c for c in block.columns
            ]
            writer.write_table(pa.table(columns, schema=schema))


def _json_lines(path: Path, parts: Sequence[Part]) -> None:
    from dcc.formats.targets import target_for

    target = target_for("jsonl")
    with path.open("xb") as file:
        for block in _labelled(parts):
            columns = [Column(key=-1, name=field.name, stored_as=field) for field in block.schema]
            file.write(target.encode(block, columns, np.arange(len(block))))


def _workbook(path: Path, parts: Sequence[Part]) -> None:
    from dcc.reports.workbooks import write_workbook

    write_workbook(path, parts)


WRITERS: Mapping[str, Writer] = {
    ".parquet": _parquet,
    ".csv": _csv,
    ".jsonl": _json_lines,
    ".xlsx": _workbook,
}


def suffix_of(path: str | os.PathLike[str], known: Iterable[str] = WRITERS) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in known:
        raise InputError(
            f"cannot tell the format of {path}. End the name in one of {', '.join(known)}.",
            "OPTION",
        )
    return suffix


@contextmanager
def tables_file(path: str | os.PathLike[str]) -> Iterator[Callable[[Sequence[Part]], None]]:
    """Refuses a bad path before the work starts, and gives the function that writes to it."""
    write = WRITERS[suffix_of(path)]
    with staged(path) as draft:
        yield lambda parts: write(draft, parts)


def writer_for(
    path: str | os.PathLike[str],
) -> Callable[[Path, pa.Schema, Iterable[pa.Table]], None]:
    """What writes one stream of findings to a draft of `path`, in the format of its extension."""
    write = WRITERS[suffix_of(path)]
    return lambda draft, schema, blocks: write(draft, [Part("findings", schema, blocks)])
