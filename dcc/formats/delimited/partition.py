"""A byte range of a delimited file, cut at record boundaries."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dcc.errors import InputError
from dcc.formats.base import Partition, Rendered
from dcc.formats.blob import Blob, Span
from dcc.formats.delimited.columns import Columns, Records
from dcc.formats.delimited.grid import Malformed
from dcc.formats.delimited.quotes import Dialect
from dcc.formats.delimited.splice import Spliced, needs_quotes
from dcc.formats.encoding import (
    UTF8,
    is_single_bytes,
    single_bytes_to_utf8,
    to_utf8,
    undecodable,
    unencodable,
)
from dcc.model import arrays
from dcc.model.arrays import Bytes, Ints, Mask
from dcc.model.batch import Block, Overlay
from dcc.model.cells import Cells
from dcc.model.coded import Coded
from dcc.model.dictionary import Column, Dictionary
from dcc.runtime.store import Store, Stored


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


class TextBlock:
    def __init__(self, found: Records, encoding: str) -> None:
        self.found, self.records = found, found.records
        self.size, self.blank_rows = found.size, found.blank_rows
        # The encoding of the bytes that were indexed: UTF-8, or one with a byte per character.
        self.encoding = encoding

    def cells(self, column: Column) -> Cells:
        columns, key, encoding = self.found, column.key, self.encoding
        assert isinstance(columns, Columns)

        def text(rows: Ints | None) -> pa.Array:
            return single_bytes_to_utf8(columns.text(key, rows), encoding)

        def code() -> Coded | None:
            found = columns.codes(key)
            return found and Coded(found[0], text(found[1]), is_pruned=True)

        return Cells(column, self.size, text, columns.digits(key), code=code)


@dataclass(frozen=True)
class TextPartition(Partition):
    span: Span
    layout: Layout
    # Where each record stops, if a pass has found that and they follow each other without a gap.
    stops: Stored | None = None

    def _block(self, kind: type[Records]) -> TextBlock:
        blob, offset, layout = self.span.blob, self.span.offset, self.layout
        data, encoding = self.span.read(), layout.encoding
        # Where a byte is a character, only the cells that are read need decoding.
        if not is_single_bytes(data, encoding):
            data, encoding = layout.decoded(self.span, data), UTF8
        with locating(blob, offset, data, layout.dialect):
            return TextBlock(kind(data, layout.dialect, layout.width), encoding)

    def load(self) -> Block:
        return self._block(Columns)

    def outline(self) -> Block:
        return self._block(Records)

    def knowing(self, block: Block, store: Store) -> Partition:
        assert isinstance(block, TextBlock)
        if block.blank_rows or block.encoding != self.layout.encoding:
            return self
        stops = arrays.from_numpy(block.found.stops.astype(np.int32))
        return replace(self, stops=store.put(pa.table({"stop": stops})))

    def _records(self, data: Bytes) -> tuple[Ints, Ints]:
        if self.stops is None:
            found = Records(data, self.layout.dialect, self.layout.width)
            return found.starts, found.stops
        stops = arrays.to_numpy(self.stops.get()["stop"])
        return np.append(np.int32(0), stops)[:-1], stops

    def render(self, dictionary: Dictionary, overlay: Overlay) -> Rendered:
        data, layout = self.span.read(), self.layout
        excluded = data[:0]
        if (
            len(overlay.excluded)
            or overlay.changed
            or overlay.added
            or len(dictionary) != layout.width
        ):
            records = Spliced(data, *self._records(data), layout.dialect, layout.width)
            excluded = records.joined(overlay.excluded)
            data = records.splice(dictionary, overlay, layout.encoding)
        return Rendered(layout.as_in_file(data), layout.as_in_file(excluded))

    def unfit(self, column: Column, text: pa.Array) -> tuple[Mask, str] | None:
        return self.layout.unfit(text)
