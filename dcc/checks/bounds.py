"""Checks of a cell against the values that it may hold."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from dcc.checks.base import CellCheck, Context, Fault, figure, listing
from dcc.checks.reading import filled
from dcc.checks.results import Yield, on_cells, unreadable
from dcc.expr.nodes import Kind
from dcc.model.batch import Batch
from dcc.model.cells import Value
from dcc.model.options import doc
from dcc.model.values.dates import DAY, typed_date
from dcc.model.values.numbers import typed_number


class Range(CellCheck, frozen=True, kw_only=True, tag="range"):
    """Finds numbers or dates outside inclusive bounds, and cells that are no number or date."""

    min: Annotated[
        Value | None, doc("The lowest valid number, or the first date as 2024-01-31.")
    ] = None
    max: Annotated[Value | None, doc("The highest valid number, or the last date.")] = None

    def _limit(self, key: str) -> int | float | None:
        bound = getattr(self, key)
        if not isinstance(bound, str):
            return bound  # type: ignore[no-any-return]
        if (moment := typed_date(bound)) is None:
            return typed_number(bound)
        # A last date includes its whole day.
        return moment + (DAY - 1 if key == "max" and ":" not in bound else 0)

    def _is_date(self, key: str) -> bool:
        return isinstance(bound := getattr(self, key), str) and typed_date(bound) is not None

    def faults(self) -> Iterator[Fault]:
        yield from super().faults()
        given = [key for key in ("min", "max") if getattr(self, key) is not None]
        limits = [self._limit(key) for key in given]
        if not given:
            yield "min", "a range needs `min`, `max` or both"
        for key, limit in zip(given, limits, strict=True):
            if limit is None or (isinstance(limit, float) and math.isnan(limit)):
                yield key, f"'{getattr(self, key)}' is neither a number nor a date like 2024-01-31"
                return
        if len(given) == 2 and self._is_date("min") != self._is_date("max"):
            yield "max", "`min` and `max` must both be numbers or both be dates"
        elif len(given) == 2 and limits[0] > limits[1]:  # type: ignore[operator]
            yield "min", f"`min` ({self.min}) is above `max` ({self.max})"

    def _interval(self) -> str:
        low, high = (
            open_end if bound is None else bound if isinstance(bound, str) else figure(bound)
            for bound, open_end in ((self.min, "-Inf"), (self.max, "Inf"))
        )
        return f"[{low}, {high}]"

    def describe(self) -> str:
        if self.min is not None and self.max is not None:
            return f"outside {self._interval()}"
        key, words = (
            ("max", ("above", "after")) if self.min is None else ("min", ("below", "before"))
        )
        bound = getattr(self, key)
        return f"{words[self._is_date(key)]} {bound if isinstance(bound, str) else figure(bound)}"

    def evaluate(self, batch: Batch, context: Context) -> Iterator[Yield]:
        cells = batch[str(self.variable)]
        of_dates = self._is_date("min") or self._is_date("max")
        reading = cells.dates if of_dates else cells.numbers
        outside = None
        for key, beyond in (("min", operator.lt), ("max", operator.gt)):
            if (limit := self._limit(key)) is not None:
                found = (
                    beyond(reading.values, limit) & reading.valid
                    if of_dates
                    else cells.compare(beyond, limit)
                )
                outside = found if outside is None else outside | found
        assert outside is not None
        yield from on_cells(cells, outside, "OUT_OF_RANGE", f" outside range {self._interval()}")
        yield from unreadable(
            cells, reading.invalid, Kind.DATE if of_dates else Kind.NUMBER, actionable=True
        )


class Set(CellCheck, frozen=True, kw_only=True, tag="set"):
    """Finds values that are not in a list. Numbers compare as numbers and text as text."""

    values: Annotated[tuple[Value, ...], Meta(min_length=1), doc("The valid values.")]

    def describe(self) -> str:
        return f"not one of {listing(self.values)}"

    def evaluate(self, batch: Batch, context: Context) -> Iterator[Yield]:
        cells = batch[str(self.variable)]
        only_text = all(isinstance(value, str) for value in self.values)
        given = filled(cells) if only_text else ~cells.missing
        yield from on_cells(
            cells, given & ~cells.among(self.values), "NOT_IN_SET", f" is {self.describe()}"
        )
