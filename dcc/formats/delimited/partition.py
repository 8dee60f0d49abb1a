"""A byte range of a delimited file, cut at record boundaries."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from dcc.errors import InputError
from dcc.formats.base import Partition, Rendered
from dcc.formats.blob import Blob, Span
from dcc.formats.delimited.grid import Grid, Lines, Malformed
from dcc.formats.delimited.quotes import Dialect
from dcc.formats.delimited.splice import needs_quotes, splice
from dcc.formats.encoding import (
    UTF8,
    is_single_bytes,
    single_bytes_to_utf8,
    to_utf8,
    undecodable,
    unencodable,
)
from dcc.model.arrays import Bytes, Ints, Mask
from dcc.model.batch import Block, Overlay
from dcc.model.cells import Cells
from dcc.model.coded import Coded
from dcc.model.schema import Column, Schema


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    width: int
    # The encoding of the bytes that are cut and spliced, and of the file. They differ for a file
    # that is worked on as a copy in UTF-8.
    encoding: str
    file_encoding: str

    def decoded(self, span: Span, data: Bytes | None = None) -> Bytes:
        """The span's bytes in UTF-8."""
        try:
            return to_utf8(span.read() if data is None else data, self.encoding)
        except UnicodeDecodeError as error:
            line = span.blob.line_at(span.offset + error.start, self.dialect.newline)
            raise undecodable(span.blob.name, line, self.encoding) from None

    def unfit(self, text: pa.Array) -> tuple[Mask, str] | None:
        dialect, encoding = self.dialect, self.file_encoding
        if (lacking := unencodable(text, encoding)).any():
            return lacking, f"the file's encoding, {encoding}, lacks one of its characters"
        if dialect.quote is None and (bare := needs_quotes(text, dialect)).any():
            return bare, "it would need quotes, which the read option `quote` turns off"
        return None

    def as_in_file(self, data: Bytes) -> Bytes | bytes:
        if self.encoding == self.file_encoding:
            return data
        return codecs.decode(data.data).encode(self.file_encoding)


@contextmanager
def locating(blob: Blob, offset: int, data: Bytes, dialect: Dialect) -> Iterator[None]:
    """Gives a fault in `data`, whose first line is at `offset` of the file, its line number."""
    try:
        yield
    except Malformed as fault:
        line = (
            blob.line_at(offset, dialect.newline) + (data[: fault.offset] == dialect.newline).sum()
        )
        raise InputError(f"{blob.name}, line {line}: {fault.message}", fault.code) from None


@dataclass(frozen=True)
class GridBlock:
    grid: Grid
    size: int
    blank_rows: int
    # Which of the block's lines are records.
    records: Ints

    # The encoding of the grid's bytes: UTF-8, or one with a byte per character.
    encoding: str

    def _text(self, key: int, rows: Ints | None) -> pa.Array:
        return single_bytes_to_utf8(self.grid.text(key, rows), self.encoding)

    def _code(self, key: int) -> Coded | None:
        found = self.grid.codes(key)
        return found and Coded(found[0], self._text(key, found[1]))

    def cells(self, column: Column) -> Cells:
        key = column.key
        return Cells(
            column,
            self.size,
            partial(self._text, key),
            self.grid.digits(key),
            code=partial(self._code, key),
        )


@dataclass(frozen=True)
class TextPartition(Partition):
    span: Span
    layout: Layout

    def load(self) -> Block:
        blob, offset, layout = self.span.blob, self.span.offset, self.layout
        data, encoding = self.span.read(), layout.encoding
        # Where a byte is a character, only the cells that are read need decoding.
        if not is_single_bytes(data, encoding):
            data, encoding = layout.decoded(self.span, data), UTF8
        with locating(blob, offset, data, layout.dialect):
            lines = Lines(data, layout.dialect)
            lines.check_quotes()
            records = lines.records(layout.width)
            lines.check_widths(records, layout.width)
        grid = Grid(lines, records, layout.width)
        return GridBlock(grid, len(records), len(lines.starts) - len(records), records, encoding)

    def render(self, schema: Schema, overlay: Overlay) -> Rendered:
        data, layout = self.span.read(), self.layout
        excluded = data[:0]
        if len(overlay.excluded) or overlay.changed or overlay.added or len(schema) != layout.width:
            lines = Lines(data, layout.dialect)
            records = lines.records(layout.width)
            excluded = lines.joined(records[overlay.excluded])
            data = splice(lines, records, layout.width, schema, overlay, layout.encoding)
        return Rendered(layout.as_in_file(data), layout.as_in_file(excluded))

    def unfit(self, column: Column, text: pa.Array) -> tuple[Mask, str] | None:
        return self.layout.unfit(text)
