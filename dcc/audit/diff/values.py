"""Whether two runs' cells hold the same values, each run's being read in its own format."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.model import arrays
from dcc.model.arrays import Ints, Mask, Numbers, only
from dcc.model.dictionary import Column
from dcc.model.values.cells import TOKENS, Cells, as_plain_text, booleans
from dcc.model.values.dates import ISO
from dcc.model.values.doubles import DIGITS
from dcc.model.values.formats import AMBIGUOUS
from dcc.model.values.numbers import matching, parse_numbers, plain_format

# Such as `007`, whose zeros are part of it.
_CODE = r"^\s*[+-]?0\d"


def kind_of(column: Column) -> str | None:
    """`number`, `date`, `boolean` or `text`; None for text that is not known to be any of them."""
    if not column.holds_text:
        kind, types = column.storage, pa.types
        if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind):
            return "number"
        is_date = types.is_timestamp(kind) or types.is_date(kind)
        return "date" if is_date else "boolean" if kind == pa.bool_() else "text"
    if column.declared_date_format or column.proved_type == "date":
        return "text" if column.declared_type == "text" else "date"
    if column.is_declared_text:
        return "text"
    known = {"integer": "number", "datetime": "date"}.get(column.declared_type or "")
    found = known or column.declared_type or column.proved_type
    return None if found == "text" else found


def same_values(old: pa.Array, new: pa.Array, columns: tuple[Column, Column]) -> Mask:
    """`1,50` can be `1.5`, and `1.200` another number than `1.200`. Other text must be the same."""
    same, (first, second) = arrays.same_text(old, new).copy(), map(_format, columns)
    places = np.flatnonzero(~same | (first != second))
    same[places] = _by_value(arrays.take(old, places), arrays.take(new, places), columns)
    return same


def _format(column: Column) -> tuple[object, ...]:
    return column.decimal, column.date_format, column.year_cutoff


def _by_value(old: pa.Array, new: pa.Array, columns: tuple[Column, Column]) -> Mask:
    same, kinds = arrays.same_text(old, new), set(map(kind_of, columns))
    sides = [_cells(text, column) for text, column in zip((old, new), columns, strict=True)]
    marks = {"," if side.column.decimal == "," else "." for side in sides}
    if "text" in kinds:
        return same
    if "date" in kinds:
        first, second = (side.datetimes for side in sides)
        read = first.valid & second.valid
        equal = (first.values == second.values) & (first.local == second.local)
        # A date is read to the microsecond, so finer ones go by their text.
        read &= ~(matching(old, r"\.\d{7}") | matching(new, r"\.\d{7}"))
    elif "boolean" in kinds:
        truths = [booleans(side) for side in sides]
        read, equal = truths[0].valid & truths[1].valid, truths[0].values == truths[1].values
    elif "number" in kinds or len(marks) > 1:
        read, equal = _numbers(sides, as_codes="number" not in kinds)
    else:
        return same
    if AMBIGUOUS in {part for c in columns for part in (c.decimal, c.date_format)}:
        read &= ~same
    for column, own, other in ((columns[0], old, new), (columns[1], new, old)):
        if not column.holds_text:  # A typed column has no way to write `NA`.
            same |= ~arrays.present(own) & arrays.to_mask(pc.is_in(other, arrays.texts(TOKENS)))
    return np.where(read, equal, same)


def long_fractions(text: pa.Array) -> tuple[Numbers, Ints]:
    """The fractions of ten digits or more, and how many they have; no digits for other text."""
    text = only(text, matching(text, r"^-?\d+[.,]\d+(e[+-]?\d+)?$"))
    values, valid = parse_numbers(pc.replace_substring(text, ",", "."))
    digits = pc.binary_length(pc.replace_substring_regex(text, r"^[-0.,]+|[.,]|e.*", ""))
    count = arrays.to_numpy(digits) * valid
    return np.where(count >= 10, values, 0), count * (count >= 10)


def is_shortened(old: pa.Array, new: pa.Array) -> Mask:
    """Where a float that was written with all its digits is now written with the 15 that count.

    `0.30000000000000004` for `0.3` is more than that: there an exact result was missed.
    """
    (before, digits), (after, left) = long_fractions(old), long_fractions(new)
    is_near = np.abs(before - after) <= 1e-14 * np.abs(before)
    return np.asarray(is_near & (digits > DIGITS) & (left > 0) & (left <= DIGITS))


def _cells(text: pa.Array, column: Column) -> Cells:
    """A missing code is a value here, and a format that is open reads only what is plain."""
    column = column if column.holds_text else as_plain_text(column)
    written = ISO if column.date_format in (None, AMBIGUOUS) else column.date_format
    return Cells.of(text, column.but(date_format=written, missing=(), codes={}, code_range=None))


def _numbers(sides: list[Cells], as_codes: bool) -> tuple[Mask, Mask]:
    """Where both cells are numbers, and where they are equal. `as_codes` counts the last zeros."""
    old, new = (plain_format(side.text, side.column.decimal) for side in sides)
    (first, read), (second, valid) = parse_numbers(old), parse_numbers(new)
    read = read & valid & ~matching(old, _CODE) & ~matching(new, _CODE)
    if as_codes:
        return read, arrays.same_text(old, new)
    # Long numbers can share a float, so their digits must agree too.
    digits = (pc.replace_substring_regex(text, r"[eE].*|\D", "") for text in (old, new))
    return read, (first == second) & arrays.same_text(*(pc.utf8_trim(d, "0") for d in digits))
