"""Works out what a config should say about a delivery."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from dcc.errors import InputError
from dcc.formats.base import MAX_RECORD, check_width
from dcc.formats.blob import Blob, spelled
from dcc.formats.delimited.sniff import sniff
from dcc.formats.encoding import UTF8, resolve_encoding
from dcc.formats.header import find_header
from dcc.formats.registry import format_of
from dcc.formats.rows import usual_width
from dcc.model import arrays
from dcc.model.dictionary import Column, distinct_names
from dcc.model.options import ReadOptions
from dcc.model.values.numbers import matching
from dcc.monitor.deliveries import plain_bytes
from dcc.monitor.keys import TableRules
from dcc.monitor.values import Census, ColumnType, Values

_LINES = 1000
_SHORTEST_PACKED = 16
Rows = list[list[str]]


class Sniffed(msgspec.Struct, frozen=True, kw_only=True):
    """A delivery's layout and columns, by its first 1,000 lines."""

    path: str
    encoding: str
    format: Literal["csv", "fwf"] = "csv"
    delimiter: str | None = None
    quote_char: str | None = None
    fwf_widths: tuple[int, ...] | None = None
    # Whether it is fixed-width without gutters, so that its widths cannot be told.
    packed: bool = False
    # The lines above the header, and those of the header.
    title_lines: int = 0
    header_lines: int = 0
    col_names: tuple[str, ...] = ()
    # What the header says instead, for each name that had to be changed.
    renamed: dict[str, str] = {}
    column_types: dict[str, ColumnType] = {}
    key_candidates: tuple[str, ...] = ()
    # The first lines of a fixed-width file.
    sample: tuple[str, ...] = ()


def _values(cells: Sequence[str]) -> Values:
    return Values(Column(key=0, name=""), arrays.texts(cells), np.ones(len(cells), np.int64))


def _first_lines(blob: Blob, encoding: str) -> list[str]:
    data = io.BytesIO(blob.read(0, MAX_RECORD).data)
    with io.TextIOWrapper(data, encoding, errors="replace") as text:
        lines = [line.rstrip("\n") for line in islice(text, _LINES)]
    if any("\0" in line for line in lines):
        raise InputError(f"{blob.name} is not text. The monitor reads csv and fixed-width files.")
    return [line.removeprefix("\ufeff") for line in lines]


def _split(lines: list[str], quote: str) -> tuple[float, str, Rows]:
    """The share of rows that have the usual number of fields, the delimiter, and the rows."""
    text = "\n".join(lines) + "\n"
    dialect = sniff(Blob.of(text.encode(), "sample"), ReadOptions(quote=quote), UTF8).dialect
    delimiter = chr(dialect.delimiter)
    try:
        rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, quotechar=quote))
    except csv.Error:  # A quote left open, or a field past the module's limit.
        rows = [line.split(delimiter) for line in lines]
    width, count = usual_width(rows)
    return count / sum(map(any, rows)) if width > 1 else 0, delimiter, rows


def _widths(lines: Sequence[str]) -> tuple[int, ...]:
    """Fields end with their gutter: the positions that are blank in every line."""
    blank = [all(mark == " " for mark in marks) for marks in zip(*lines, strict=True)]
    starts = [at for at in range(blank.index(False) + 1, len(blank)) if blank[at - 1] > blank[at]]
    return tuple(stop - start for start, stop in pairwise([0, *starts, len(blank)]))


def _column_type(values: Values) -> ColumnType:
    census = Census()
    census.add(values)
    kind = census.inferred(TableRules().type_inference_threshold)
    # A leading zero marks a code.
    return "character" if kind == "numeric" and matching(values.filled, r"^0\d").any() else kind


def _with_columns(found: Sniffed, rows: Rows) -> Sniffed:
    header = find_header(rows, ReadOptions(), found.path, "unknown")
    skip, height = header.skip, header.rows
    if _values(rows[skip]).numbers.valid.any():
        skip, height = next(at for at, row in enumerate(rows) if any(row)), 0
    width = len(header.columns)
    check_width(width, found.path)
    written = [cell.strip() for cell in rows[skip]] if height else [""] * width
    names = [column.name for column in header.columns] if height else distinct_names(written)
    records = [row for row in rows[skip + height :] if len(row) == width and any(row)]
    columns = {name: _values([row[at] for row in records]) for at, name in enumerate(names)}
    return msgspec.structs.replace(
        found,
        title_lines=skip,
        header_lines=height,
        col_names=tuple(names),
        renamed={n: was for n, was in zip(names, written, strict=True) if height and n != was},
        column_types={name: _column_type(values) for name, values in columns.items()},
        key_candidates=tuple(
            name
            for name, values in columns.items()
            if records and len(values.filled.drop_null().unique()) == len(records)
        ),
    )


def _refuse_other_formats(name: str) -> None:
    if (kind := format_of(name, ReadOptions())) not in ("csv", "fixed"):
        raise InputError(f"{name} is {kind}. The monitor reads csv and fixed-width files.")


def sniff_dataset(path: str | os.PathLike[str]) -> Sniffed:
    """The encoding of a whole file, and the layout, names and types of its first 1,000 lines."""
    _refuse_other_formats(spelled(path))
    with plain_bytes(Path(path)) as blob:
        _refuse_other_formats(blob.name)
        encoding = resolve_encoding(blob, None)[0]
        lines = _first_lines(blob, encoding)
    filled = [line for line in lines if line.strip()]
    if not filled:
        raise InputError(f"{blob.name} has no header and no data.", "INPUT_EMPTY")
    name = encoding.upper() if encoding.startswith("utf") else encoding.replace("cp1", "windows-1")
    found = Sniffed(path=Path(path).as_posix(), encoding=name)
    splits = {quote: _split(lines, quote) for quote in "\"'"}
    wrapped = filled[0].startswith("'") and filled[0].endswith("'")
    quote = max(splits, key=lambda mark: (splits[mark][0], (mark == "'") == wrapped))
    fit, delimiter, rows = splits[quote]
    if fit < 0.5 and len(filled) > 1 and len(set(map(len, filled))) == 1:
        widths = _widths(filled)
        fixed = msgspec.structs.replace(found, format="fwf", sample=tuple(filled[:3]))
        if len(widths) > 1:
            edges = list(pairwise(np.cumsum([0, *widths])))
            fields = [[line[start:stop].strip() for start, stop in edges] for line in lines]
            return _with_columns(msgspec.structs.replace(fixed, fwf_widths=widths), fields)
        if widths[0] >= _SHORTEST_PACKED:
            return msgspec.structs.replace(fixed, packed=True)
    found = msgspec.structs.replace(found, delimiter=delimiter, quote_char=quote)
    return _with_columns(found, [row or [""] for row in rows])
