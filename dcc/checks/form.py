"""Checks of a cell's form: that it is there, and how it is written."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

import msgspec
import numpy as np
import pyarrow as pa

from dcc.checks.base import CellCheck, Context, Fault, fault_of
from dcc.checks.reading import filled
from dcc.checks.results import Hits, Unjudged, Yield, on_cells
from dcc.expr.functions import check_regex
from dcc.model.arrays import Mask
from dcc.model.batch import Batch
from dcc.model.cells import Cells
from dcc.model.options import doc
from dcc.model.values.dates import DAY, date_pattern, parse_dates
from dcc.model.values.numbers import matching
from dcc.model.values.parse import truths


class Required(CellCheck, frozen=True, kw_only=True, tag="required"):
    """Finds cells that are missing although they were administered."""

    default_dimension: ClassVar[str] = "completeness"

    def describe(self) -> str:
        return "missing"

    def evaluate(self, batch: Batch, context: Context) -> Iterator[Yield]:
        name = str(self.variable)
        cells, skipped = batch[name], batch.not_administered(name)
        places = np.flatnonzero(cells.missing if skipped is None else cells.missing & ~skipped)
        if skipped is not None:
            yield Unjudged(int(np.count_nonzero(skipped)))
        yield Hits(
            places=places,
            code="MISSING_REQUIRED",
            evidence="a value is required",
            variable=name,
            values=cells.raw_at(places),
            doubtful=cells.tokens[places],
        )


class Pattern(CellCheck, frozen=True, kw_only=True, tag="pattern"):
    """Finds text that does not match a regular expression from its start to its end."""

    regex: Annotated[str, doc("An RE2 regular expression for the whole text.")]

    def faults(self) -> Iterator[Fault]:
        yield from super().faults()
        # Each alone: `a)|(b` is no expression, yet becomes one inside brackets.
        faults = fault_of("regex", check_regex, self.regex)
        yield from faults or fault_of("regex", check_regex, self._whole)

    @property
    def _whole(self) -> str:
        return f"^(?:{self.regex})$"

    def describe(self) -> str:
        return f"does not match {self.regex}"

    def evaluate(self, batch: Batch, context: Context) -> Iterator[Yield]:
        cells = batch[str(self.variable)]
        wrong = filled(cells) & ~matching(cells.text, self._whole)
        yield from on_cells(cells, wrong, "PATTERN_MISMATCH", f" {self.describe()}")


_TYPES = {
    "integer": ("INVALID_INTEGER", "a whole number"),
    "number": ("INVALID_NUMERIC", "a number"),
    "date": ("INVALID_DATE", "a date"),
    "datetime": ("INVALID_DATE", "a date and time"),
    "boolean": ("INVALID_BOOLEAN", "true or false"),
}


class Type(CellCheck, frozen=True, kw_only=True, tag="type"):
    """Finds cells that are no value of a type."""

    as_: Annotated[
        Literal["integer", "number", "date", "datetime", "boolean"],
        doc("What each cell must be."),
    ] = msgspec.field(name="as")
    format: Annotated[
        str | None,
        doc("The one way to write a date, such as `%d/%m/%Y`; by default the column's own."),
    ] = None

    def faults(self) -> Iterator[Fault]:
        yield from super().faults()
        if self.format is not None and self.as_ not in ("date", "datetime"):
            yield "format", "only dates have a format. To fix a spelling, use a `pattern` check."
        elif self.format is not None:
            yield from fault_of("format", date_pattern, self.format)

    def describe(self) -> str:
        return f"not {_TYPES[self.as_][1]}" + (f" written as {self.format}" if self.format else "")

    def _fits(self, cells: Cells) -> Mask:
        if self.as_ == "boolean":
            return truths(cells).valid
        if self.as_ in ("integer", "number"):
            numbers, valid, _ = cells.numbers
            if numbers.dtype.kind != "f":
                return valid
            valid = valid & np.isfinite(numbers)
            return valid if self.as_ == "number" else valid & (np.floor(numbers) == numbers)
        storage = cells.column.storage
        if self.format and not (storage is not None and pa.types.is_temporal(storage)):
            return parse_dates(cells.text, self.format, any_time=self.as_ == "datetime")[1]
        moments, valid, _ = cells.dates
        return valid if self.as_ == "datetime" else valid & (moments % DAY == 0)

    def evaluate(self, batch: Batch, context: Context) -> Iterator[Yield]:
        cells = batch[str(self.variable)]
        wrong = ~(self._fits(cells) | cells.missing)
        yield from on_cells(cells, wrong, _TYPES[self.as_][0], f" is {self.describe()}")
