"""Reads all of a file's columns of one-digit answers at once, as `Cells` takes them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dcc.formats.delimited.grid import Grid, Lines
from dcc.model.arrays import Bytes, Ints, Mask
from dcc.model.digits import EMPTY, OTHER

_SAMPLED_ROWS = 32
# The work goes by the byte, so it pays only with a narrow field in every so many bytes.
_MOST_BYTES_PER_FIELD = 24


class Narrow(NamedTuple):
    """The columns in which most cells are one digit. A wrong guess only costs time."""

    columns: Ints
    # Whether the file writes even its digits in quotes.
    quoted: bool

    @classmethod
    def of(cls, grid: Grid) -> Narrow:
        lines, sample = grid.lines, slice(None, None, max(1, len(grid.ends) // _SAMPLED_ROWS))
        ends = grid.ends[sample]
        widths = np.diff(ends, prepend=grid.starts[sample, None] - 1) - 1

        def digit_before(distance: int, width: int) -> Mask:
            found = lines.data.take(ends - distance, mode="clip") - np.uint8(ord("0"))
            matches: Mask = (widths == width) & (found < 10)
            return matches

        digits, empty, quoted = digit_before(1, 1), 0, False
        if lines.quotes is not None:
            in_quotes = digit_before(2, 3) & (lines.data[ends - 1] == lines.dialect.quote)
            if quoted := bool(in_quotes.sum() > digits.sum()):
                digits, empty = in_quotes, 2
        columns = np.flatnonzero(2 * digits.sum(0) > (widths > empty).sum(0))
        pays = len(columns) * len(grid.ends) * _MOST_BYTES_PER_FIELD >= lines.size
        return cls(columns if pays else columns[:0], quoted)

    def digits(self, grid: Grid) -> Bytes:
        """A row for each of the columns."""
        if not len(self.columns):
            return np.empty((0, len(grid.ends)), np.uint8)
        return self._codes(grid.lines).take(grid.ends, mode="wrap").T[self.columns]

    def _codes(self, lines: Lines) -> Bytes:
        """For each byte, the code of a field that would end there."""
        data, is_separator = lines.data, lines.separators
        codes = np.empty(len(data) + 1, np.uint8)
        codes[0], last, empty = EMPTY, codes[1:], is_separator
        if self.quoted:
            last[0] = OTHER
            np.subtract(data[:-1], ord("0"), out=last[1:])
            is_quote = data == lines.dialect.quote
            opens = is_quote.copy()
            opens[1:] &= is_separator[:-1]
            alone, empty = (last < 10) & is_quote, empty.copy()
            alone[2:] &= opens[:-2]
            alone[:2] = False
            empty[1:] |= opens[:-1] & is_quote[1:]
        else:
            np.subtract(data, ord("0"), out=last)
            alone = last < 10
            alone[1:] &= is_separator[:-1]
        flags = alone.view(np.uint8)
        flags -= 1
        last |= flags
        last ^= np.multiply(empty.view(np.uint8), OTHER ^ EMPTY, out=flags)
        return codes
