"""Where each record and each field of a block lies.

Knowing that, a column becomes text only when asked for, exactly as it was typed, and the writer
can replace one cell's bytes and leave the rest alone.
"""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import plural
from dcc.formats.delimited.quotes import CR, Dialect, find_quotes
from dcc.model import arrays
from dcc.model.arrays import Bytes, Ints, Mask
from dcc.model.bits import counts_up_to, packed
from dcc.model.coded import code_integers
from dcc.model.digits import EMPTY, OTHER
from dcc.model.lazy import lazy

# In fewer rows than this, reading each distinct value once saves nothing.
_WORTH_CODING = 512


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


class Lines:
    """A block cut at the line ends that are outside quotes."""

    def __init__(self, data: Bytes, dialect: Dialect) -> None:
        self.size = len(data)
        if len(data) and data[-1] != dialect.newline:
            data = np.append(data, np.uint8(dialect.newline))
        self.data, self.dialect = data, dialect
        self.quotes = find_quotes(data, dialect)
        self.breaks = np.flatnonzero(self._unquoted(data == dialect.newline))
        self.starts = np.append(0, self.breaks + 1)[:-1]

    def _unquoted(self, mask: Mask) -> Mask:
        if self.quotes is not None:
            mask &= self.quotes.outside
        return mask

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
        blank = void[self.data[self.starts]] & void[self.data.take(self.starts + 1, mode="clip")]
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
        mask[self.breaks] = True
        return mask

    def joined(self, chosen: Ints) -> Bytes:
        """The bytes of some lines, as the file has them."""
        stops = np.minimum(self.breaks[chosen] + 1, self.size)
        return arrays.content(arrays.spans(self.data, self.starts[chosen], stops))

    def text(self, starts: Ints, stops: Ints) -> pa.Array:
        """The values of the fields at these bytes, without their quotes; null where empty."""
        if self.quotes is None or self.dialect.quote is None:
            return arrays.spans(self.data, starts, stops, stops > starts)
        quoted = self.is_quoted(starts)
        starts, stops = starts + quoted, stops - quoted
        text = arrays.spans(self.data, starts, stops, stops > starts)
        quote = chr(self.dialect.quote)
        if not arrays.holds_any(text, quote):
            return text
        # Only the few cells with a quote inside are rewritten.
        offsets, data = arrays.layout(text)
        inner = np.flatnonzero(data[: offsets[-1]] == self.dialect.quote)
        cells = np.searchsorted(offsets, inner, "right") - 1
        cells = cells[arrays.run_starts(cells) & quoted[cells]]
        return arrays.replace(
            text, cells, pc.replace_substring(arrays.take(text, cells), 2 * quote, quote)
        )

    def is_quoted(self, starts: Ints) -> Mask:
        quoted: Mask = self.data[starts] == self.dialect.quote
        if self.quotes is not None and len(self.quotes.literal):
            quoted &= ~arrays.locate(self.quotes.literal, starts)[1]
        return quoted

    def before_return(self, starts: Ints, stops: Ints) -> Ints:
        """The ends of last fields, without the CR of a CRLF."""
        return stops - ((stops > starts) & (self.data[stops - 1] == CR))  # type: ignore[no-any-return]


class Grid:
    """The fields of some lines, each of which has `width` of them."""

    def __init__(self, lines: Lines, chosen: Ints, width: int) -> None:
        whole = len(chosen) == len(lines.starts)
        self.lines = lines if whole else Lines(lines.joined(chosen), lines.dialect)
        # Added to a position here, it gives the position in the block that the lines came from.
        self.shift = lines.starts[chosen] - self.lines.starts
        self.size, self.width = len(chosen), width
        self._columns: dict[int, Ints] = {}

    @lazy
    def _ends(self) -> Ints:
        return np.flatnonzero(self.lines.separators).reshape(self.size, self.width)

    def _ends_of(self, column: int, rows: Ints | None) -> Ints:
        if rows is not None:
            return np.asarray(self._ends[rows, column])
        # One field's end is the next one's start, and a strided read is slow enough to share.
        if column not in self._columns:
            self._columns[column] = np.ascontiguousarray(self._ends[:, column])
        return self._columns[column]

    def bounds(self, column: int, rows: Ints | None = None) -> tuple[Ints, Ints]:
        """Where a column's fields start and stop, quotes included."""
        chosen = slice(None) if rows is None else rows
        starts = self._ends_of(column - 1, rows) + 1 if column else self.lines.starts[chosen]
        if column == self.width - 1:
            return starts, self.lines.before_return(starts, self.lines.breaks[chosen])
        return starts, self._ends_of(column, rows)

    def cell_bounds(self, rows: Ints, columns: Ints) -> tuple[Ints, Ints]:
        """Where single cells of any columns start and stop."""
        ends, cells = self._ends.ravel(), rows * self.width + columns
        starts, stops = np.where(cells > 0, ends[cells - 1] + 1, 0), ends[cells]
        last = columns == self.width - 1
        return starts, np.where(last, self.lines.before_return(starts, stops), stops)

    def text(self, column: int, rows: Ints | None = None) -> pa.Array:
        return self.lines.text(*self.bounds(column, rows))

    def codes(self, column: int) -> tuple[Ints, Ints] | None:
        """For a column of short fields that repeat: a code per row, and a row for each code."""
        data = self.lines.data
        if self.size < _WORTH_CODING or len(data) < 8 or self._widths[:, column].max() > 9:
            return None
        starts, stops = self.bounds(column)
        lengths = stops - starts
        if lengths.max() > 8:
            return None
        # A field of up to eight bytes is one integer, and integers are quick to tell apart.
        words = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))[np.maximum(stops - 8, 0)]
        early = np.searchsorted(stops, 8)
        words[:early] <<= (64 - 8 * stops[:early]).view(np.uint64)
        words >>= (64 - 8 * lengths).view(np.uint64)
        # Only a field that ends in a NUL shares its integer with a shorter one.
        return None if self._holds_nul else code_integers(words)

    @lazy
    def _holds_nul(self) -> bool:
        return bool(self.lines.data.min() == 0)

    def digits(self, column: int) -> Bytes | None:
        """The column as `Cells` takes one-digit answers, if most of its cells are that short."""
        return self._digits[column] if self._is_narrow[column] else None

    @property
    def _sample(self) -> slice:
        return slice(None, None, max(1, self.size // 32))

    @lazy
    def _widths(self) -> Ints:
        """The widths of the fields of a few rows."""
        return (
            np.diff(self._ends[self._sample], prepend=self.lines.starts[self._sample, None] - 1) - 1
        )

    def _digit_before(self, distance: int, width: int) -> Mask:
        """Which sampled fields are that wide, with a digit that far before their end."""
        found = self.lines.data[self._ends[self._sample] - distance] - np.uint8(ord("0"))
        matches: Mask = (self._widths == width) & (found < 10)
        return matches

    @lazy
    def _quotes_digits(self) -> bool:
        """Whether the file writes even its digits in quotes."""
        if self.lines.quotes is None:
            return False
        quoted = self.lines.data[self._ends[self._sample] - 1] == self.lines.dialect.quote
        return bool((self._digit_before(2, 3) & quoted).sum() > self._digit_before(1, 1).sum())

    @lazy
    def _is_narrow(self) -> Mask:
        shape, empty = ((2, 3), 2) if self._quotes_digits else ((1, 1), 0)
        narrow: Mask = 2 * self._digit_before(*shape).sum(0) > (self._widths > empty).sum(0)
        return narrow

    @lazy
    def _digits(self) -> Bytes:
        # Each byte is coded as if it were a field's last. One gather then reads all columns at
        # once.
        data, is_separator = self.lines.data, self.lines.separators
        codes = np.empty(len(data) + 1, np.uint8)
        codes[0], last, empty = EMPTY, codes[1:], is_separator
        if self._quotes_digits:
            last[0] = OTHER
            np.subtract(data[:-1], ord("0"), out=last[1:])
            is_quote = data == self.lines.dialect.quote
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
        return np.ascontiguousarray(codes.take(self._ends, mode="wrap").T)
