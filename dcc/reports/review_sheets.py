"""A review sheet as a file that comes back from a spreadsheet with its text unchanged."""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from dcc.errors import InputError
from dcc.model import arrays
from dcc.runtime.output import Sink
from dcc.runtime.store import Store
from dcc.steps.sheet import DECISIONS, guarded

Write: TypeAlias = Callable[[Path, pa.Table, datetime], None]


def _csv(path: Path, sheet: pa.Table, timestamp: datetime) -> None:
    from pyarrow import csv

    columns = [guarded(arrays.single(column)) for column in sheet.columns]
    with path.open("xb") as file:
        # Without this mark, Excel reads UTF-8 in the machine's own code page.
        if any(arrays.content(text).max(initial=0) > 127 for text in columns):
            file.write(codecs.BOM_UTF8)
        csv.write_csv(pa.table(columns, sheet.column_names), file)


def _xlsx(path: Path, sheet: pa.Table, timestamp: datetime) -> None:
    from dcc.formats.workbook import cells
    from dcc.formats.workbook.writer import LONG_TEXT, MOST_ROWS, SheetRows, too_long, write_book

    texts = [guarded(arrays.single(column), stays_text=True) for column in sheet.columns]
    if sheet.num_rows >= MOST_ROWS or any(too_long(text).any() for text in texts):
        message = f"a sheet holds at most {MOST_ROWS:,} rows, and {LONG_TEXT}. Write a .csv file."
        raise InputError(message, "LIMIT_EXCEEDED")
    names, kinds = sheet.column_names, np.full(sheet.num_rows, cells.STRING, np.uint8)
    store = Store()
    page = SheetRows("review", len(names), store.new_file(), frozen=True)
    page.choices = {names.index("decision"): DECISIONS}
    page.append(cells.as_table([cells.strings([name]) for name in names]))
    page.append(cells.as_table([cells.SheetColumn(text, kinds) for text in texts]))
    with Sink(path) as sink:
        write_book(sink, [page], timestamp)


def sheet_writer(path: str | os.PathLike[str]) -> Write:
    """The writer for the format that the file's extension names."""
    if write := {".csv": _csv, ".xlsx": _xlsx}.get(Path(path).suffix.lower()):
        return write
    raise InputError(f"a review sheet is .xlsx or .csv, and {path} is neither.", "OPTION")
