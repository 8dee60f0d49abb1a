"""Cell references such as `B3:F90`."""

from __future__ import annotations

import re
from functools import reduce

from dcc.errors import InputError

_RANGE = re.compile(r"([A-Z]{1,3})([1-9]\d{0,6})?(?::([A-Z]{1,3})([1-9]\d{0,6})?)?")


def letters(place: int) -> str:
    """The name of the column at this place, counted from 0."""
    return (letters(place // 26 - 1) if place >= 26 else "") + chr(ord("A") + place % 26)


def column_number(name: str) -> int:
    """The number of a column, counted from 1."""
    return reduce(lambda number, letter: 26 * number + ord(letter) - ord("A") + 1, name, 0)


def parse_range(given: str) -> tuple[slice, slice]:
    """The rows and columns. A single cell is the top left corner; `A:F` has every row."""
    if match := _RANGE.fullmatch(given.replace("$", "").replace(" ", "").upper()):
        left, top, right, bottom = match.groups()
        rows = slice(int(top or 1) - 1, int(bottom) if bottom else None)
        columns = slice(column_number(left) - 1, column_number(right) if right else None)
        if all(part.stop is None or part.start < part.stop for part in (rows, columns)):
            return rows, columns
    raise InputError(f"the read option `range` must be like B3:F90, not '{given}'.", "OPTION")
