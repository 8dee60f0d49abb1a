"""Tables as a workbook: a sheet for each, and further sheets for the rows that one cannot hold."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import pyarrow as pa

from dcc.errors import InputError
from dcc.formats.workbook import cells, writer
from dcc.formats.workbook.writer import SheetRows
from dcc.model import arrays
from dcc.runtime.output import Sink
from dcc.runtime.store import Store

# The earliest time that a zip file can hold, so that equal tables give equal bytes.
_NO_TIME = datetime(1980, 1, 1)


def write_workbook(path: Path, parts: Iterable[tuple[str, pa.Schema, Iterable[pa.Table]]]) -> None:
    store = Store(str(path.parent))
    sheets = [sheet for part in parts for sheet in _sheets(*part, store)]
    with Sink(path) as sink:
        writer.write_book(sink, sheets, _NO_TIME)


def _sheets(
    name: str, schema: pa.Schema, blocks: Iterable[pa.Table], store: Store
) -> Iterator[SheetRows]:
    def begin(title: str) -> SheetRows:
        sheet = SheetRows(title, len(schema), store.new_file(), frozen=True)
        sheet.append(cells.as_table([cells.strings([column]) for column in schema.names]))
        return sheet

    sheet, number, written = begin(name), 1, 0
    for block in blocks:
        columns = [cells.from_typed(arrays.single(column)) for column in block.columns]
        for heading, column in zip(schema.names, columns, strict=True):
            if (long := writer.too_long(column.text)).any():
                raise InputError(
                    f"row {written + long.argmax() + 1:,} of the {name} has too long a "
                    f"`{heading}`: "
                    f"{writer.LONG_TEXT}. Write a .csv or .jsonl file instead.",
                    "VALUE_UNFIT",
                )
        rows, written = cells.as_table(columns), written + len(block)
        while len(rows) > (room := writer.MOST_ROWS - sheet.rows):
            sheet.append(rows[:room])
            yield sheet
            rows, number = rows[room:], number + 1
            sheet = begin(f"{name[:24]} {number}")
        sheet.append(rows)
    yield sheet
