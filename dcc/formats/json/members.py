"""Where each record and each member of a block of valid JSON lies.

A parser would turn `1.10` and long integers into floats. Here a value is the text that was typed.
"""

from __future__ import annotations

from collections.abc import Mapping

import msgspec
import numpy as np
import pyarrow as pa

from dcc.formats.text.grid import odd_so_far, packed, unpacked
from dcc.model import arrays
from dcc.model.arrays import Bytes, Ints, Mask
from dcc.model.dictionary import Column
from dcc.model.lazy import lazy
from dcc.model.values.cells import Cells
from dcc.model.values.coded import EMPTY, OTHER
from dcc.model.values.numbers import matching

QUOTE, COMMA, COLON, BACKSLASH = b'",:\\'
# With this bit set, square brackets look like braces.
_BRACE_BIT, _OPEN, _CLOSE = 32, ord("{"), ord("}")


def column_name(key: str) -> str:
    return key or "_"


def outside_strings(data: Bytes) -> Mask:
    quotes = data == QUOTE
    if len(slashes := np.flatnonzero(data == BACKSLASH)):
        firsts = np.flatnonzero(np.diff(slashes, prepend=-2) > 1)
        lengths = np.diff(firsts, append=len(slashes))
        escaped = (slashes[firsts] + lengths)[lengths % 2 == 1]
        quotes[escaped[escaped < len(data)]] = False
    return unpacked(~odd_so_far(packed(quotes)), len(data))


def record_ends(data: Bytes) -> Ints:
    """The byte after each whole record of `data`, which starts outside any."""
    folded = data | _BRACE_BIT
    at = np.flatnonzero(((folded == _OPEN) | (folded == _CLOSE)) & outside_strings(data))
    opens = folded[at] == _OPEN
    ends: Ints = at[(np.cumsum(np.where(opens, 1, -1)) == 0) & ~opens] + 1
    return ends


def skip_spaces(data: Bytes, at: Ints, step: int) -> Ints:
    blank = data.take(at) <= ord(" ")
    if not blank.any():
        return at
    at = np.where(blank, at + step, at)
    moving = np.flatnonzero(data[at] <= ord(" "))
    while len(moving):
        at[moving] += step
        moving = moving[data[at[moving]] <= ord(" ")]
    return at


class Members:
    """A member runs from `leads`, past its key and colon, to `stops`. `keys` are its columns."""

    def __init__(self, data: Bytes, columns: Mapping[str, int]) -> None:
        self.data, self._columns = data, columns
        folded = data | _BRACE_BIT
        marks = (folded == _OPEN) | (folded == _CLOSE) | (data == COLON) | (data == COMMA)
        at = np.flatnonzero(marks & outside_strings(data))
        found = folded.take(at)
        opens, closes = found == _OPEN, found == _CLOSE
        brackets = opens[opens | closes]
        if not brackets[::2].all() or brackets[1::2].any():  # Some values are lists or objects.
            depth = np.cumsum(opens.view(np.int8) - closes.view(np.int8), dtype=np.int32)
            own = depth + closes == 1
            at, found, opens, closes = at[own], found[own], opens[own], closes[own]
        self.opens, self.closes = at[opens], at[closes]
        self.size = len(self.opens)
        colons = np.flatnonzero(found == COLON)
        self.leads, self.colons, self.stops = (
            at.take(colons - 1) + 1,
            at.take(colons),
            at[1:].take(colons),
        )

    @lazy
    def records(self) -> Ints:
        counts = np.diff(np.searchsorted(self.colons, self.closes), prepend=0)
        return np.repeat(np.arange(self.size, dtype=np.int32), counts)

    @lazy
    def key_codes(self) -> tuple[Ints, list[str]]:
        """A code for each member, and the column that each code names."""
        keys, width = (
            arrays.spans(self.data, self.leads, self.colons),
            len(self.colons) // max(self.size, 1),
        )
        # Most files spell the same keys in every record, which one comparison shows.
        if width and len(keys) == width * self.size and keys[width:].equals(keys[:-width]):
            codes, spelled = np.tile(np.arange(width), self.size), keys[:width]
        else:
            codes, spelled = arrays.encode(keys)
        return codes, [column_name(key) for key in _decoded(spelled)]

    @lazy
    def keys(self) -> Ints:
        codes, names = self.key_codes
        return np.array([self._columns[name] for name in names], np.uint16).take(codes)

    @lazy
    def _is_regular(self) -> bool:
        """Whether every record has every key, in the order of the columns."""
        width = len(self._columns)
        return (
            len(self.colons) == self.size * width
            and bool((self.leads[::width] == self.opens + 1).all())
            and bool((self.keys.reshape(-1, width) == np.arange(width, dtype=np.uint16)).all())
        )

    @lazy
    def _by_key(self) -> tuple[Ints, Ints]:
        counts = np.bincount(self.keys, minlength=len(self._columns))
        return np.argsort(self.keys, kind="stable"), np.append(0, np.cumsum(counts))

    def of(self, key: int) -> Ints:
        """The members of one column, in the order of their records."""
        if self._is_regular:
            return np.arange(key, len(self.colons), len(self._columns))
        order, edges = self._by_key
        return order[edges[key] : edges[key + 1]]

    def repeated(self) -> int | None:
        """A member whose key its record has twice."""
        if self._is_regular:
            return None
        order = self._by_key[0]
        twice = (np.diff(self.records[order]) == 0) & (np.diff(self.keys[order]) == 0)
        return int(order[twice.argmax() + 1]) if twice.any() else None

    def bounds(self, members: Ints) -> tuple[Ints, Ints]:
        """Where their values start and stop."""
        return (
            skip_spaces(self.data, self.colons[members] + 1, 1),
            skip_spaces(self.data, self.stops[members] - 1, -1) + 1,
        )

    def cells(self, column: Column) -> Cells:
        members = self.of(column.key)
        starts, stops = self.bounds(members)
        records = np.arange(self.size) if self._is_regular else self.records[members]
        first, digits = self.data[starts], None
        short = stops - starts == 1
        if (short | (first == ord("n"))).sum() > 0.9 * len(short):
            digits = np.full(self.size, EMPTY, np.uint8)
            digits[records] = np.where(
                short, first - ord("0"), np.where(first == ord("n"), EMPTY, OTHER)
            )

        def fetch(positions: Ints | None) -> pa.Array:
            text = self._text(starts, stops)
            text = text if len(text) == self.size else arrays.scatter(text, records, self.size)
            return text if positions is None else arrays.take(text, positions)

        return Cells(column, self.size, fetch, digits)

    def _text(self, starts: Ints, stops: Ints) -> pa.Array:
        first = self.data[starts]
        quoted = first == QUOTE
        filled = (first != ord("n")) & (stops - starts > 2 * quoted)
        text = arrays.spans(self.data, starts + quoted, stops - quoted, filled)
        if not arrays.holds_any(text, "\\"):
            return text
        escaped = np.flatnonzero(quoted & matching(text, r"\\"))
        whole = arrays.spans(self.data, starts[escaped], stops[escaped])
        return arrays.replace(text, escaped, arrays.texts(_decoded(whole)))


def _decoded(strings: pa.Array) -> list[str]:
    listed = bytes(arrays.content(arrays.concat(strings, ",")))
    return msgspec.json.decode(b"[%s]" % listed[:-1], type=list[str])
