"""The monitor's types: which text is a number or a date, and what that makes a column."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.model import arrays
from dcc.model.arrays import Ints, Mask
from dcc.model.cells import Cells
from dcc.model.dictionary import Column
from dcc.model.lazy import lazy
from dcc.model.values import spelling
from dcc.model.values.dates import parse_dates
from dcc.model.values.numbers import candidates, matching, parse_numbers
from dcc.model.values.parse import Reading

ColumnType: TypeAlias = Literal["character", "numeric", "date", "unknown"]
DATE_SHAPES = {
    "%Y-%m-%d": r"^\d{4}-\d\d-\d\d$",
    "%d/%m/%Y": r"^\d\d/\d\d/\d{4}$",
    "%m/%d/%Y": r"^\d\d/\d\d/\d{4}$",
    "%Y%m%d": r"^\d{8}$",
    "%d-%m-%Y": r"^\d\d-\d\d-\d{4}$",
}
_INFINITE = [sign + word for sign in ("", "+", "-") for word in ("Inf", "inf", "INF", "Infinity")]


class Values(Cells):
    """Texts of a column, each standing for `counts` cells. Hexadecimal and `Inf` are numbers."""

    def __init__(self, column: Column, text: pa.Array, counts: Ints) -> None:
        def fetch(positions: Ints | None) -> pa.Array:
            return text if positions is None else arrays.take(text, positions)

        super().__init__(column.but(decimal=spelling.PLAIN), len(text), fetch)
        self.counts = counts

    def count(self, where: Mask) -> int:
        return int(self.counts.sum(where=where))

    @lazy
    def filled(self) -> pa.Array:
        """The trimmed text; null for a missing value."""
        return arrays.only(self.text, ~self.missing)

    @lazy
    def numbers(self) -> Reading:
        numbers, valid = parse_numbers(self.filled)
        invalid = ~(valid | self.missing)
        if not invalid.any():
            return Reading(numbers, valid)
        rest = arrays.only(self.filled, invalid)
        infinite = arrays.to_mask(pc.is_in(rest, arrays.texts(_INFINITE)))
        hexadecimal = matching(candidates(rest), "^0[xX][0-9a-fA-F]{1,16}$")
        for where, kind in ((infinite, pa.float64()), (hexadecimal, pa.uint64())):
            if where.any():
                read = arrays.to_numpy(arrays.only(rest, where).cast(kind))
                numbers, valid = np.where(where, read, numbers), valid | where
        return Reading(numbers, valid, invalid & ~valid)

    def is_date(self, date_format: str) -> Mask:
        shaped = matching(self.filled, DATE_SHAPES[date_format])
        if not shaped.any():
            return shaped
        return parse_dates(arrays.only(self.filled, shaped), date_format, any_time=False)[1]


def not_numbers(values: Values) -> Mask:
    return ~(values.numbers.valid | values.missing)


def exact(number: float) -> Fraction | float:
    """A limit as it was typed, so that 7% less 5% is not more than 2%."""
    return Fraction(str(number)) if np.isfinite(number) else number


def share(part: int, whole: int) -> Fraction:
    return Fraction(part, whole or 1)


@dataclass
class Census:
    """How many cells of a column hold a value, a number, and a date in each format."""

    # Without this, a format is given up at the first value that it does not fit.
    counts_all_dates: bool = False
    filled: int = 0
    numbers: int = 0
    dates: Counter[str] = field(default_factory=Counter)

    def add(self, values: Values) -> None:
        for date_format in self._open_formats(values):
            self.dates[date_format] += values.count(values.is_date(date_format))
        self.filled += values.count(~values.missing)
        self.numbers += values.count(values.numbers.valid)

    def _open_formats(self, values: Values) -> Iterable[str]:
        if self.counts_all_dates or values.missing.all():
            return DATE_SHAPES
        first = values.filled.slice(int(values.missing.argmin()), 1)
        if len(first[0].as_py()) not in (8, 10):
            return ()
        return [
            date_format
            for date_format, shape in DATE_SHAPES.items()
            if self.dates[date_format] == self.filled and matching(first, shape)[0]
        ]

    @property
    def date_format(self) -> str:
        """The format that fits most values."""
        return max(DATE_SHAPES, key=self.dates.__getitem__)

    def inferred(self, threshold: float) -> ColumnType:
        if not self.filled:
            return "unknown"
        if self.dates[self.date_format] == self.filled:
            return "date"
        return "numeric" if share(self.numbers, self.filled) >= exact(threshold) else "character"
