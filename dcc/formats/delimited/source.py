"""A delimited file as a source: its dialect and its header."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from dcc.formats.base import Partition, refuse_options
from dcc.formats.blob import Blob, Span
from dcc.formats.delimited.grid import Lines
from dcc.formats.delimited.partition import TextPartition, locating
from dcc.formats.delimited.sniff import Sample, sniff
from dcc.formats.delimited.splice import Spliced
from dcc.formats.encoding import UTF8, splices_in_place
from dcc.formats.header import find_header, reshaped_header
from dcc.formats.text import TextSource
from dcc.model import arrays
from dcc.model.arrays import Bytes
from dcc.model.batch import Overlay
from dcc.model.dictionary import Dictionary
from dcc.model.options import ReadOptions


class DelimitedSource(TextSource):
    def __init__(self, blob: Blob, options: ReadOptions) -> None:
        layout_options = ("encoding", "delimiter", "quote", "skip", "header_rows", "names")
        refuse_options(options, "delimited text", *layout_options)
        super().__init__(blob, options)
        sample = self._sniff(options, self._encoding)
        if len(sample.rows) <= (options.skip or 0) and sample.offsets[-1] < self._text.size:
            self._refuse_long_record(
                int(sample.offsets[-1]), sample.data[sample.offsets[-1] :], sample
            )
        header = find_header(sample.rows, options, blob.name, sample.locale)
        self._header_rows = sample.rows[header.skip : header.skip + header.rows]
        delimiter, quote, _ = sample.dialect
        found = ReadOptions(
            format="csv", delimiter=chr(delimiter), quote="" if quote is None else chr(quote)
        )
        self._settle(
            sample, header, found.over(options), f"with {found.delimiter!r} between fields"
        )

    def _sniff(self, options: ReadOptions, encoding: str) -> Sample:
        if splices_in_place(encoding, "|") or (
            splices_in_place(encoding) and not self._may_split_at_a_letter(options)
        ):
            return sniff(self._file, options, encoding)
        self._work_on_copy()
        return sniff(self._text, options, UTF8)

    def _may_split_at_a_letter(self, options: ReadOptions) -> bool:
        """Whether a separator may be a byte that double-byte encodings use inside characters."""
        if options.delimiter is not None:
            return len(options.delimiter) == 1 and options.delimiter >= "@"
        start = bytes(self._file.read(0, 1 << 16))
        return start.count(b"|") > max(start.count(mark) for mark in b",;\t") or b"sep=|" in start

    def _partition(self, span: Span) -> Partition:
        return TextPartition(span, self.layout)

    def _header_for(self, dictionary: Dictionary) -> Bytes:
        rows, width = self._header_rows, self.layout.width
        new = reshaped_header(rows, self.columns, dictionary)
        changed, added = {}, {}
        for column, cells in zip(dictionary, zip(*new, strict=True), strict=True):
            if column.key >= width:
                added[column.key] = arrays.texts(cells)
            elif cells[0] != rows[0][column.key]:
                changed[column.key] = np.zeros(1, np.int64), arrays.texts(cells[:1])
        for text in (*added.values(), *(text for _, text in changed.values())):
            self._refuse_unencodable(text)
        with locating(self._text, len(self._preamble), self._header, self.layout.dialect):
            lines = Lines(self._header, self.layout.dialect)
            lines.check_widths(np.arange(len(lines.starts)), self.layout.width)
            overlay = Overlay(changed=changed, added=added)
            starts, stops = lines.bounds(np.arange(len(rows)))
            records = Spliced(self._header, starts, stops, self.layout.dialect, width)
            return records.splice(
                replace(dictionary, keeps_empty_rows=True), overlay, self.layout.encoding
            )
