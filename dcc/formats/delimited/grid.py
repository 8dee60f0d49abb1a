"""Where each record and each field of some bytes lies.

Knowing that, a column becomes text only when asked for, exactly as it was typed, and the writer
can replace one cell's bytes and leave the rest alone.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import plural
from dcc.formats.delimited.quotes import NO_POSITIONS, Dialect, find_quotes, without_return
from dcc.model import arrays
from dcc.model.arrays import Bytes, Ints, Mask
from dcc.model.bits import counts_up_to, packed
from dcc.model.lazy import lazy


class Malformed(Exception):
    """A fault at a byte of the block. The partition knows which line of the file that is."""

    def __init__(self, offset: int, message: str, code: str) -> None:
        self.offset, self.message, self.code = offset, message, code


def _ragged(width: int, found: int) -> str:
    if width == 1:
        advice = "If this is one column whose values hold commas, set the read option `delimiter` to ';'."
    elif found == 1:
        advice = "If it is a footnote, delete it; if a value has a line break, put it in quotes."
    else:
        advice = (
            "Mend that line, or set the read option `delimiter`, `quote`, `skip` or `header_rows`."
        )
    if width > 1 and abs(found - width) == 1:
        advice += " If all records differ so from the header (a last separator, row names), set `skip: 1` and `names`."
    return f"expected {plural(width, 'field')}, found {found}. {advice}"


class Fields(NamedTuple):
    """Bytes in which the fields have been found."""

    data: Bytes
    # None if the bytes hold no quote.
    quote: int | None
    # See `Quotes.literal`.
    literal: Ints

    def text(self, starts: Ints, stops: Ints) -> pa.Array:
        """The values of the fields at these bytes, without their quotes; null where empty."""
        if self.quote is None:
            return arrays.spans(self.data, starts, stops, stops > starts)
        quoted = self.is_quoted(starts)
        starts, stops = starts + quoted, stops - quoted
        text = arrays.spans(self.data, starts, stops, stops > starts)
        offsets, data = arrays.layout(text)
        inner = np.flatnonzero(data[: offsets[-1]] == self.quote)
        # Inside quotes, every quote is doubled.
        doubled = inner[quoted[np.searchsorted(offsets, inner, "right") - 1]]
        return arrays.without_bytes(text, doubled[::2])

    def is_quoted(self, starts: Ints) -> Mask:
        if self.quote is None:
            return np.zeros(len(starts), bool)
        quoted: Mask = self.data.take(starts) == self.quote
        if len(self.literal):
            quoted &= ~arrays.locate(self.literal, starts)[1]
        return quoted


class Lines:
    """Bytes cut at the line ends that are outside quotes."""

    def __init__(self, data: Bytes, dialect: Dialect) -> None:
        self.size = len(data)
        self.data, self.dialect = terminated(data, dialect), dialect
        self.quotes = find_quotes(self.data, dialect)
        self._is_break = self._unquoted(self.data == dialect.newline)

    def _unquoted(self, mask: Mask) -> Mask:
        if self.quotes is not None:
            mask &= self.quotes.outside
        return mask

    @lazy
    def breaks(self) -> Ints:
        return np.flatnonzero(self._is_break)

    @lazy
    def starts(self) -> Ints:
        return np.append(0, self.breaks + 1)[:-1]

    @property
    def fields(self) -> Fields:
        if self.quotes is None:
            return Fields(self.data, None, NO_POSITIONS)
        return Fields(self.data, self.dialect.quote, self.quotes.literal)

    def check_quotes(self) -> None:
        """Refuse a quote that would swallow the records after it."""
        if self.quotes is not None and len(self.quotes.unclosed):
            raise Malformed(
                int(self.quotes.unclosed[0]),
                "a quote opens here and never closes. Close or double it, or set the read option "
                '`quote` to "" if the file does not quote its fields.',
                "UNCLOSED_QUOTE",
            )

    def records(self, width: int) -> Ints:
        """Which lines are records. In a table of one column, a blank line is a missing value."""
        if width == 1:
            return np.arange(len(self.starts))
        delimiter, quote, _ = self.dialect
        void = np.zeros(256, bool)
        void[[delimiter, *b" \t\r\n\x1a", *([] if quote is None else [quote])]] = True
        blank = void.take(self.data.take(self.starts))
        if blank.any():
            blank &= void.take(self.data.take(self.starts + 1, mode="clip"))
            blank |= self.starts == self.breaks
        if blank.any():
            empty_quotes = "" if quote is None else rf"|\x{quote:02x} *\x{quote:02x}"
            field = rf"([ \t\r\x1a]*{empty_quotes})"
            lines = arrays.spans(self.data, self.starts[blank], self.breaks[blank]).view(
                pa.binary()
            )
            pattern = rf"^{field}(\x{delimiter:02x}{field})*\r?$"
            blank[blank] = arrays.to_mask(pc.match_substring_regex(lines, pattern))
        return np.flatnonzero(~blank)

    def check_widths(self, records: Ints, width: int) -> None:
        counts = np.diff(counts_up_to(packed(self.separators), self.breaks), prepend=0)
        if len(ragged := records[counts.take(records) != width]):
            raise Malformed(
                int(self.starts[ragged[0]]),
                _ragged(width, int(counts[ragged[0]])),
                "RAGGED_ROW",
            )

    @lazy
    def separators(self) -> Mask:
        """The bytes that end a field."""
        mask = self._unquoted(self.data == self.dialect.delimiter)
        mask |= self._is_break
        return mask

    def bounds(self, chosen: Ints) -> tuple[Ints, Ints]:
        """Where some lines start and stop, with the line end that the file gives each."""
        return self.starts[chosen], np.minimum(self.breaks[chosen] + 1, self.size)

    def before_return(self, starts: Ints, stops: Ints) -> Ints:
        return without_return(self.data, starts, stops, self.fields.quote)

    def grid(self, width: int, skips_blanks: bool = True) -> Grid:
        """The fields of the records. Raises `Malformed` unless each has `width` of them."""
        ends = np.flatnonzero(self.separators)
        lasts = ends[width - 1 :: width].copy()
        # If every so many separators is a line end, and no other is, all lines are found and sound.
        is_regular = (
            len(ends) == width * np.count_nonzero(self._is_break)
            and self._is_break.take(lasts).all()
        )
        if is_regular:
            self.breaks = lasts
        records = self.records(width) if skips_blanks else np.arange(len(self.breaks))
        if not is_regular:
            self.check_widths(records, width)
        starts = self.starts
        if len(records) < len(starts):
            starts = starts[records]
            ends = ends[np.searchsorted(ends, starts)[:, None] + np.arange(width)]
        return Grid(self, records, starts, ends.reshape(len(records), width))


class Grid(NamedTuple):
    lines: Lines
    # Which of the lines are records, and where each starts.
    records: Ints
    starts: Ints
    # By record and column, the separator after the field.
    ends: Ints

    def bounds(self, column: int) -> tuple[Ints, Ints]:
        """Where a column's fields start and stop, quotes included."""
        starts, stops = (
            self.ends[:, column - 1] + 1 if column else self.starts,
            self.ends[:, column],
        )
        is_last = column == self.ends.shape[1] - 1
        return starts, self.lines.before_return(starts, stops) if is_last else stops

    def cell_bounds(self, rows: Ints, columns: Ints) -> tuple[Ints, Ints]:
        """Where single cells of any columns start and stop."""
        width = self.ends.shape[1]
        ends, cells = self.ends.ravel(), rows * width + columns
        starts, stops = np.where(columns > 0, ends[cells - 1] + 1, self.starts[rows]), ends[cells]
        return starts, np.where(
            columns == width - 1, self.lines.before_return(starts, stops), stops
        )


def terminated(data: Bytes, dialect: Dialect) -> Bytes:
    """The bytes with a line end after the last line too."""
    is_open = len(data) and data[-1] != dialect.newline
    return np.append(data, np.uint8(dialect.newline)) if is_open else data
