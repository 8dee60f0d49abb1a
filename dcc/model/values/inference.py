"""Column types for `Dataset.table`. Checks never use these: they judge cells."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import InputError
from dcc.model import arrays
from dcc.model.arrays import Ints, Mask, Numbers, from_numpy, only, present
from dcc.model.options import TypeName
from dcc.model.values.cells import Cells
from dcc.model.values.coded import EMPTY
from dcc.model.values.dates import DAY, ISO
from dcc.model.values.formats import AMBIGUOUS, DATE_SHAPE
from dcc.model.values.numbers import EXACT_FLOATS, matching, plain_format

# `tokens` holds nothing but the likes of `NA`; a `long` integer would not survive as a float.
Kind: TypeAlias = TypeName | Literal["empty", "tokens", "long"]

ARROW_TYPES: dict[Kind, pa.DataType] = {
    "integer": pa.int64(),
    "long": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
    "datetime": pa.timestamp("us"),
}
_WIDER: dict[frozenset[Kind], Kind] = {
    frozenset(["integer", "number"]): "number",
    frozenset(["integer", "long"]): "long",
    frozenset(["date", "datetime"]): "datetime",
}
_DECIMAL = r"^-?((0|[1-9]\d{0,14})?\.\d+|0|[1-9]\d{0,14})([eE][+-]\d{1,3})?$"
_DIGITS_OF_A_FLOAT = 17
_UNDECIDED = (None, ISO, AMBIGUOUS)


def with_digits(cells: Cells) -> Cells:
    """The cells with the shortcut for one-digit answers, where the reader offered none."""
    if (
        cells.digits is not None
        or cells.coded is not None
        or (text := cells.stored).type != arrays.TEXT
    ):
        return cells
    offsets, _ = arrays.layout(text)
    if not 0 < offsets[-1] - offsets[0] <= cells.size:
        return cells
    found, filled = arrays.content(text) - np.uint8(ord("0")), present(text)
    if found.max() > 9 or (np.diff(offsets) != filled).any():
        return cells
    digits = np.full(cells.size, EMPTY, np.uint8)
    digits[filled] = found

    def fetch(positions: Ints | None) -> pa.Array:
        return text if positions is None else arrays.take(text, positions)

    return Cells(cells.column, cells.size, fetch, digits, cells.sensitive)


def infer(cells: Cells) -> Kind:
    """The narrowest kind that holds every one of these cells without loss."""
    if cells.column.declared_type:
        return cells.column.declared_type
    if cells.coded is not None:
        return infer(cells.distinct)
    if cells.only_digits and cells.column.held_as != "string" and cells.numbers.valid.any():
        return "integer"
    filled = ~cells.missing
    if not filled.any():
        return "tokens" if cells.tokens.any() else "empty"
    # The first value rules out most kinds, which saves parsing text columns as numbers and dates.
    first = cells.take(np.array([filled.argmax()])).text[0].as_py()
    may_be_bare = cells.column.held_as != "string"
    try:
        if may_be_bare and first.lower() in ("true", "false"):
            return "boolean" if _booleans(cells)[1].sum() == filled.sum() else "text"
        if may_be_bare and first[0] in "0123456789-.," and cells.numbers.invalid is None:
            return _number_kind(cells)
        looks_like_date = cells.column.date_format not in _UNDECIDED or re.match(DATE_SHAPE, first)
        if looks_like_date and not first.isdigit() and cells.dates.invalid is None:
            if matching(cells.text, r"^\d+$|[.,]\d{6}0*[1-9]").any():
                return "text"
            return "datetime" if matching(cells.text, ":").any() else "date"
    except InputError:
        pass  # A column with an ambiguous format stays text.
    return "text"


def _number_kind(cells: Cells) -> Kind:
    numbers = cells.numbers
    if cells.digits is not None:  # Only the cells that are more than a digit need a look.
        cells = cells.take(np.flatnonzero(cells.digits > EMPTY))
        numbers = cells.numbers
    text = plain_format(only(cells.text, numbers.valid), cells.column.decimal)
    offsets, data = arrays.layout(text)
    if not len(data):
        return "integer"
    starts = offsets[:-1] + (data.take(offsets[:-1], mode="clip") == ord("-"))
    first, second = (data.take(starts + step, mode="clip") for step in (0, 1))
    lengths = offsets[1:] - starts
    is_code = (first == ord("+")) | ((first == ord("0")) & (lengths > 1) & (second != ord(".")))
    if (is_code & numbers.valid).any():
        return "text"
    text = text.drop_null()
    long = (lengths > 15) & numbers.valid
    if not arrays.holds_any(text, ".eE"):
        if not long.any():
            return "integer"
        try:
            integers = arrays.to_numpy(text.cast(pa.int64()))
        except pa.ArrowInvalid:
            return "text"
        return "long" if ((integers >= 10**15) | (integers <= -(10**15))).any() else "integer"
    if long.any() or arrays.holds_any(text, "eE"):
        digits = pc.replace_substring_regex(text, r"^[-0.]+|\.|0*[eE].*|0+$", "")
        too_fine = arrays.to_numpy(pc.binary_length(digits)) > _DIGITS_OF_A_FLOAT
        vanished = (numbers.values[numbers.valid] == 0) & matching(digits, "[1-9]")
        if not matching(text, _DECIMAL).all() or too_fine.any() or vanished.any():
            return "text"
    return "number"


def _booleans(cells: Cells) -> tuple[Numbers, Mask]:
    # Arrow's `ascii_lower` garbles text whose first offset is not 0.
    lowered = pc.utf8_lower(cells.text)
    true = arrays.to_mask(pc.equal(lowered, "true"))
    return true, true | arrays.to_mask(pc.equal(lowered, "false"))


def common(kinds: Iterable[Kind]) -> Kind:
    """The kind of a column whose stretches have these kinds."""
    found = frozenset(kinds) - {"empty", "tokens"}
    return next(iter(found)) if len(found) == 1 else _WIDER.get(found, "text")


def convert(cells: Cells, kind: Kind) -> pa.Array:
    """The cells as an array of that kind. Raises if a declared type would lose a value."""
    if cells.coded is not None and not cells.column.declared_type:
        return arrays.take(convert(cells.distinct, kind), cells.coded.codes)
    if kind not in ARROW_TYPES:
        declared = cells.column.missing or cells.column.codes
        return (
            only(cells.raw, present(cells.text) | ~present(cells.trimmed))
            if declared
            else cells.raw
        )
    if kind == "integer" and cells.only_digits:
        return from_numpy(cells.numbers.values.astype(np.int64), cells.numbers.valid)
    if kind == "boolean":
        converted, valid = _booleans(cells)
    elif kind in ("date", "datetime"):
        moments, valid, _ = cells.dates
        converted = (moments // DAY).astype(np.int32) if kind == "date" else moments
        valid = valid & (moments % DAY == 0) if kind == "date" else valid
    else:
        numbers, valid, _ = cells.numbers
        numbers = np.where(valid, numbers, 0)
        if kind == "number":
            converted = numbers.astype(np.float64)
        elif numbers.dtype.kind == "f" and np.abs(numbers).max(initial=0) >= EXACT_FLOATS:
            text = plain_format(only(cells.text, valid), cells.column.decimal)
            valid = valid & matching(text, r"^-?\d+$") & (np.abs(numbers) <= 2**63)
            converted = arrays.to_numpy(only(text, valid).cast(pa.int64()))
        else:
            converted = numbers.astype(np.int64)
            valid = valid & (converted == numbers)
    if cells.column.declared_type and (lost := ~valid & ~cells.missing).any():
        raise InputError(
            f"column '{cells.column.name}' is declared as {kind}, but {cells.example(lost)} is none. "
            "List that value under `missing`, clean it first, or leave the column as text.",
            "TYPE_MISMATCH",
        )
    return from_numpy(converted, valid).view(ARROW_TYPES[kind])
