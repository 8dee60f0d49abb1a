"""Which bytes of a block are inside quotes, found without a loop over them.

Only runs of consecutive quote characters matter. A run of even length changes nothing. An odd run
at the start of a field toggles between outside and inside. Any other odd run leaves us outside:
it either closes a field or is a stray quote, like the one in `5" nail`.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dcc.model.arrays import Bytes, Ints, Mask

LF, CR = 10, 13


class Dialect(NamedTuple):
    delimiter: int
    quote: int | None
    newline: int = LF


class Quotes(NamedTuple):
    """Byte positions. If there are more `opens` than `closes`, the last quote never closes."""

    opens: Ints
    closes: Ints
    # Where fields start that begin with a quote but go on after it closes: `"Best" shop`.
    literal: Ints
    # Whether the state at the end holds whatever the state was at the start.
    certain: bool


def _is_edge(data: Bytes, at: Ints, dialect: Dialect, *others: int) -> Mask:
    found = data.take(at, mode="clip")
    edge: Mask = (
        (found == dialect.delimiter) | (found == dialect.newline) | (at < 0) | (at >= len(data))
    )
    for other in others:
        edge |= found == other
    return edge


def find_quotes(data: Bytes, dialect: Dialect) -> Quotes | None:
    """The quoted stretches of `data`, which must start at a line's start. None if it has no quote."""
    if dialect.quote is None or not (is_quote := data == dialect.quote).any():
        return None
    at = np.flatnonzero(is_quote)
    gaps = np.diff(at) > 1
    firsts, lasts = at[np.append(True, gaps)], at[np.append(gaps, True)]
    odd = ((lasts - firsts) & 1) == 0
    at_start = _is_edge(data, firsts - 1, dialect)
    at_end = _is_edge(data, lasts + 1, dialect, CR)
    resets = odd & ~at_start
    toggles = np.cumsum(odd & at_start, dtype=np.int32)
    inside = ((toggles - np.maximum.accumulate(toggles * resets)) & 1).astype(bool)
    was_inside = np.append(False, inside[:-1])
    opening, closing = inside & ~was_inside, was_inside & ~inside
    opens, closes = firsts[opening], lasts[closing]
    literal = np.concatenate(
        [opens[: len(closes)][~at_end[closing]], firsts[~odd & ~was_inside & at_start & ~at_end]]
    )
    return Quotes(opens, closes, np.sort(literal), bool(resets.any()))


def outside(quotes: Quotes, positions: Ints) -> Mask:
    """Which of a few positions are outside quotes."""
    return np.searchsorted(quotes.opens, positions) == np.searchsorted(quotes.closes, positions)  # type: ignore[no-any-return]


def outside_mask(quotes: Quotes, size: int) -> Mask:
    """For every byte, whether it is outside quotes."""
    edges = np.full(2 * len(quotes.opens) + 2, size)
    edges[0], edges[1:-1:2] = 0, quotes.opens
    edges[2 : 2 * len(quotes.closes) + 1 : 2] = quotes.closes
    return np.repeat(np.resize([True, False], len(edges) - 1), np.diff(edges))


def last_boundary(data: Bytes, dialect: Dialect) -> int:
    """Where the last whole line of `data` ends; 0 if none does. `data` starts at a record."""
    for start in (len(data) - (1 << 16), 0):
        if start < 0:
            continue
        if start:
            start += int((data[start:] == dialect.newline).argmax()) + 1
        tail = data[start:]
        breaks = np.flatnonzero(tail == dialect.newline)
        if not len(breaks):
            continue
        # Stopping at a line's end keeps a run of quotes from being cut in two.
        quotes = find_quotes(tail[: breaks[-1]], dialect)
        if quotes is None:
            if start and dialect.quote is not None and (data[:start] == dialect.quote).any():
                continue
            return start + int(breaks[-1]) + 1
        breaks = breaks[outside(quotes, breaks)]
        if len(breaks) and (not start or _is_certain(tail[: breaks[-1]], dialect)):
            return start + int(breaks[-1]) + 1
    return 0


def _is_certain(data: Bytes, dialect: Dialect) -> bool:
    quotes = find_quotes(data, dialect)
    return quotes is not None and quotes.certain
