"""Reads cells as numbers, dates or truths, in the spelling of their column."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.model import arrays
from dcc.model.arrays import Mask, Numbers, only, present, to_mask, to_numpy
from dcc.model.values import spelling
from dcc.model.values.dates import ISO, parse_dates
from dcc.model.values.numbers import SPELLED, matching, parse_numbers

if TYPE_CHECKING:
    from dcc.model.cells import Cells

_WITH_POINT = r"^[+-]?[\d.]*\.\d*$"
_DECIMAL_OR_THOUSANDS = r"^[+-]?\d+[.,]\d{3}$"
_YEAR_LAST = r"^\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d\d"
_TRUE, _FALSE = ["true", "t", "yes", "y", "1"], ["false", "f", "no", "n", "0"]


class Reading(NamedTuple):
    """Cells read as numbers or dates. `values` is undefined where `valid` is false."""

    values: Numbers
    valid: Mask
    # Cells that hold something, but not what was asked for. None if there is no such cell.
    invalid: Mask | None = None

    @property
    def missing(self) -> Mask:
        return ~self.valid if self.invalid is None else ~(self.valid | self.invalid)

    def floats(self) -> Numbers:
        """The values, with NaN for every cell that has none."""
        return np.where(self.valid, self.values, np.float64("nan"))


def stored_numbers(stored: pa.Array) -> tuple[Numbers, Mask]:
    """The values of a typed column, and where it has one. Missing codes are still among them."""
    numbers, valid = to_numpy(stored), present(stored)
    return numbers, valid & ~np.isnan(numbers) if numbers.dtype.kind == "f" else valid


def narrowed(stored: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Small integers with a byte for each, so that kernels read an eighth as much; else as given."""
    if not pa.types.is_integer(stored.type):
        return arrays.single(stored)
    chunks = []
    for chunk in getattr(stored, "chunks", [stored]):
        numbers = to_numpy(chunk)
        is_large = numbers[:64].max(initial=0) > 127 or numbers.max(initial=0) > 127
        if is_large or numbers.min(initial=0) < -128:
            return arrays.single(stored)
        chunks.append(arrays.from_numpy(numbers.astype(np.int8), present(chunk)))
    return arrays.single(pa.chunked_array(chunks, pa.int8()))


def stored_dates(stored: pa.Array, zone: str | None) -> Reading:
    moments = stored.cast(pa.timestamp("us", zone), safe=False)
    return Reading(to_numpy(moments.view(pa.int64())), present(moments))


def numbers_from_text(cells: Cells) -> Reading:
    text, mark, locale = cells.text, cells.column.decimal, cells.column.locale
    if mark is None and locale in ("comma", "unsure") and arrays.holds_any(text, "."):
        _settle_if(cells, "decimal", matching(text, _WITH_POINT).any())
    reading = _reading(cells, *parse_numbers(text, mark))
    if mark is None and reading.invalid is not None:
        others = text.filter(arrays.from_numpy(reading.invalid))
        _settle_if(cells, "decimal", matching(others, "|".join(SPELLED.values())).any())
    if mark == spelling.AMBIGUOUS:
        _refuse(cells, "decimal", matching(text, _DECIMAL_OR_THOUSANDS))
        if locale != "comma_separated":
            by_comma, valid = parse_numbers(text, ",")
            return _reading(cells, np.where(valid, by_comma, reading.values), valid | reading.valid)
    return reading


def dates_from_text(cells: Cells) -> Reading:
    text, written = cells.text, cells.column.date_format
    if written in (None, ISO, spelling.AMBIGUOUS):
        reading = _reading(cells, *parse_dates(text))
        if written != ISO and reading.invalid is not None:
            # A word, or an impossible ISO date, says nothing about how the column spells dates.
            others = text.filter(arrays.from_numpy(reading.invalid))
            telling = matching(others, spelling.DATE_SHAPE) & ~matching(others, r"^\d{4}-")
            _settle_if(cells, "date_format", written is None and telling.any())
            _refuse(cells, "date_format", reading.invalid & matching(text, _YEAR_LAST))
        return reading
    moments, valid = parse_dates(text, written)
    in_iso, is_iso = parse_dates(only(text, ~valid))
    return _reading(cells, np.where(valid, moments, in_iso), valid | is_iso)


def truths(cells: Cells) -> Reading:
    """The cells as true or false, in any letter case and the usual spellings."""
    lowered = pc.utf8_lower(cells.key)
    true, false = (to_mask(pc.is_in(lowered, arrays.texts(words))) for words in (_TRUE, _FALSE))
    return Reading(true, true | false, ~(true | false | cells.missing))


def _reading(cells: Cells, parsed: Numbers, valid: Mask) -> Reading:
    if np.count_nonzero(valid) == cells.size - cells.text.null_count:
        return Reading(parsed, valid)
    invalid = present(cells.text) & ~valid & ~cells.tokens
    return Reading(parsed, valid, invalid if invalid.any() else None)


def _settle_if(cells: Cells, aspect: spelling.Aspect, needed: Any) -> None:
    if needed:
        raise spelling.Unsettled(aspect, cells.column.key)


def _refuse(cells: Cells, aspect: spelling.Aspect, doubtful: Mask) -> None:
    if doubtful.any():
        raise spelling.ambiguity(aspect, cells.column, cells.example(doubtful))
