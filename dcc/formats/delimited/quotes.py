"""Which bytes of a block are inside quotes, found without a loop over them.

A byte is inside if an odd number of quotes stand before it, which is counted 64 bytes at a time.
That holds as long as every quote opens a field, closes one or is doubled. Where one does not, as
in `5" nail`, the quotes that count are picked out first.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dcc.model.arrays import Bytes, Ints, Mask, holds_byte
from dcc.model.bits import odd_so_far, packed, unpacked

LF, CR = 10, 13
NO_POSITIONS = np.empty(0, np.int64)


class Dialect(NamedTuple):
    delimiter: int
    quote: int | None
    newline: int = LF


class Quotes(NamedTuple):
    outside: Mask
    # Where fields start that begin with a quote but go on after it closes: `"Best" shop`.
    literal: Ints = NO_POSITIONS
    # Where quotes open that never close, or only by running into a later line's opening quote.
    unclosed: Ints = NO_POSITIONS


def find_quotes(data: Bytes, dialect: Dialect) -> Quotes | None:
    """`data` must be whole lines, each with its line end. None if it holds no quote."""
    if dialect.quote is None or not holds_byte(data, dialect.quote):
        return None
    is_quote = data == dialect.quote
    quotes = packed(is_quote)
    inside = odd_so_far(quotes)
    newlines = packed(data == dialect.newline)
    edges = quotes | packed(data == dialect.delimiter) | newlines
    after_edge = edges << 1 | np.append(np.uint64(1), edges[:-1] >> 63)
    before_edge = _before(edges | (packed(data == CR) & _before(newlines)))
    if inside[-1] >> 63 or (quotes & ((inside & ~after_edge) | (~inside & ~before_edge))).any():
        return _with_strays(data, np.flatnonzero(is_quote), dialect)
    return Quotes(unpacked(~inside, len(data)))


def _before(marks: Ints) -> Ints:
    """A mark on the byte before each marked one."""
    moved: Ints = marks >> 1 | np.append(marks[1:] << 63, np.uint64(0))
    return moved


def without_return(data: Bytes, starts: Ints, stops: Ints, quote: int | None) -> Ints:
    """The ends of last fields, without the CR of a CRLF, nor a second one after a closing quote."""
    ends: Ints = stops - ((stops > starts) & (data.take(stops - 1) == CR))
    if quote is not None and (more := data.take(ends - 1) == CR).any():
        more &= (ends - starts > 2) & (data.take(starts) == quote)
        ends -= more & (data.take(ends - 2, mode="clip") == quote)
    return ends


class _Runs(NamedTuple):
    """Runs of consecutive quotes.

    One of even length changes nothing. An odd one at a field's start toggles between outside and
    inside. Any other odd one leaves us outside: it either closes a field or is a stray.
    """

    firsts: Ints
    lasts: Ints
    odd: Mask
    at_start: Mask

    @classmethod
    def of(cls, data: Bytes, at: Ints, dialect: Dialect) -> _Runs:
        gaps = np.diff(at) > 1
        firsts, lasts = at[np.append(True, gaps)], at[np.append(gaps, True)]
        before = data[firsts - 1]
        at_start = (firsts == 0) | (before == dialect.delimiter) | (before == dialect.newline)
        return cls(firsts, lasts, ((lasts - firsts) & 1) == 0, at_start)

    @property
    def resets(self) -> Mask:
        return self.odd & ~self.at_start


def _with_strays(data: Bytes, at: Ints, dialect: Dialect) -> Quotes:
    firsts, lasts, odd, at_start = runs = _Runs.of(data, at, dialect)
    first, second, third = (data.take(lasts + step, mode="clip") for step in (1, 2, 3))
    # A CRLF that is written as text on Windows becomes CR, CR, LF.
    returns = (first == CR) & ((second == LF) | ((second == CR) & (third == LF)))
    at_end = (first == dialect.delimiter) | (first == dialect.newline) | returns
    toggles = np.cumsum(odd & at_start, dtype=np.int32)
    inside = ((toggles - np.maximum.accumulate(toggles * runs.resets)) & 1).astype(bool)
    was_inside = np.append(False, inside[:-1])
    closing = was_inside & ~inside
    opens, closes = firsts[inside & ~was_inside], lasts[closing]
    marks = np.zeros(len(data), bool)
    marks[opens] = marks[closes] = True
    overrun = ~at_end[closing]
    literal = opens[: len(closes)][overrun]
    newlines = np.flatnonzero(data == dialect.newline)
    swallowing = np.searchsorted(newlines, literal) != np.searchsorted(newlines, closes[overrun])
    return Quotes(
        unpacked(~odd_so_far(packed(marks)), len(data)),
        np.sort(np.append(literal, firsts[~odd & ~was_inside & at_start & ~at_end])),
        np.append(literal[swallowing], opens[len(closes) :]),
    )


def last_boundary(data: Bytes, dialect: Dialect) -> int:
    """Where the last whole line of `data` ends; 0 if none does. `data` starts at a record."""
    for tail in (1 << 11, 1 << 16):
        if (start := len(data) - tail) > 0:
            start += int((data[start:] == dialect.newline).argmax()) + 1
            is_line = data[start - 1] == dialect.newline
            if is_line and (cut := _boundary_in_tail(data, start, dialect)):
                return cut
    return _last_break(data, dialect)


def _last_break(data: Bytes, dialect: Dialect) -> int:
    breaks = np.flatnonzero(data == dialect.newline)
    if len(breaks) and (quotes := find_quotes(data[: breaks[-1] + 1], dialect)):
        breaks = breaks[quotes.outside[breaks]]
    return int(breaks[-1]) + 1 if len(breaks) else 0


def _boundary_in_tail(data: Bytes, start: int, dialect: Dialect) -> int:
    """The last boundary, if the lines from `start` are enough to be sure of it; else 0."""
    cut = _last_break(data[start:], dialect)
    if not cut or dialect.quote is None:
        return cut and start + cut
    tail = data[start : start + cut]
    # After a run that leaves us outside in any case, it does not matter how the tail began.
    if len(at := np.flatnonzero(tail == dialect.quote)):
        certain = bool(_Runs.of(tail, at, dialect).resets.any())
    else:
        certain = not holds_byte(data[:start], dialect.quote)
    return start + cut if certain else 0
