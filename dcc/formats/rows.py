"""What the first rows of a text file or a sheet look like, before their layout is known."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

Row: TypeAlias = Sequence[str]

_NUMERIC = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?%?|\d+[-/.]\d+[-/.]\d+([ T].*)?")


def filled_cells(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def is_filled(row: Row) -> bool:
    return any(map(str.strip, row))


def has_data(row: Row) -> bool:
    """Whether any cell looks like a number or a date, as a name seldom does."""
    return any(_NUMERIC.fullmatch(cell.strip()) for cell in row)


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it. A single field counts last."""
    widths = Counter(len(row) for row in rows if is_filled(row))
    return max(widths.items(), key=lambda item: (item[0] > 1, item[1], item[0]), default=(1, 0))
