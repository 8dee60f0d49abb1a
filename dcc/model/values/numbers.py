"""Which text is a number, and which number it is."""

from __future__ import annotations

import re
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.model import arrays
from dcc.model.arrays import (
    Mask,
    Numbers,
    content,
    holds_any,
    layout,
    only,
    present,
    to_mask,
    to_numpy,
)

PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
# From here on, a float cannot tell neighbouring integers apart.
EXACT_FLOATS = 2**53
GAPS = " '\u2019\u00a0\u202f"
# A number by its decimal mark; the other mark, a space or an apostrophe may group its thousands.
BY_MARK = {
    mark: rf"^[+-]?(([1-9]\d{{0,2}}([{other}{GAPS}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][+-]?\d+)?$"
    for mark, other in (".,", ",.")
}
_OPENS_NUMBER = np.isin(np.arange(256), list(b"0123456789+-.,"))
_TYPED_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")


class Numeral(float):
    """A fraction that a rule's author typed, with the digits that a float does not keep."""

    text: str


def as_typed(number: int | float) -> str:
    return number.text if isinstance(number, Numeral) else str(number)


def typed_number(text: str) -> int | float | None:
    """The number that a rule's author typed. `01000` is a code, not a number."""
    if len(text) > 300 or not _TYPED_NUMBER.fullmatch(text):
        return None
    if text.lstrip("+-").isdigit():
        return int(text)
    number = Numeral(text)
    number.text = text
    return number if np.isfinite(number) else None


def matching(text: pa.Array, pattern: str) -> Mask:
    if 2 * text.null_count <= len(text):
        return to_mask(pc.match_substring_regex(text, pattern))
    # Arrow tries the pattern on nulls too.
    found = present(text).copy()
    found[found] = to_mask(pc.match_substring_regex(text.drop_null(), pattern))
    return found


def candidates(text: pa.Array) -> pa.Array:
    """`text`, null wherever the first character rules out a number."""
    offsets, data = layout(text)
    if not len(data):
        return text
    return only(text, _OPENS_NUMBER.take(data.take(offsets[:-1], mode="clip")))


def plain_format(text: pa.Array, mark: str | None) -> pa.Array:
    """Numbers written with the decimal mark `mark`, rewritten with a point and no grouping."""
    if mark not in BY_MARK:
        return text
    other = "." if mark == "," else ","
    if content(text).max(initial=0) < 128 and not holds_any(text, other + " '"):
        # Nothing is grouped, so the mark is the only difference from the plain format.
        return pc.replace_substring(text, ",", ".") if mark == "," else text
    text = only(text, matching(text, BY_MARK[mark]))
    text = pc.replace_substring_regex(text, f"[{other}{GAPS}]", "")
    return pc.replace_substring(text, ",", ".") if mark == "," else text


def without_exponent(text: pa.Array) -> pa.Array:
    """Numbers in the plain format, with `1e-7` written as `0.0000001`."""
    if not holds_any(text, "eE"):
        return text
    places = np.flatnonzero(matching(text, r"\d\.?[eE]"))
    codes, distinct = arrays.encode(arrays.take(text, places))
    in_full = arrays.texts([f"{Decimal(one):f}" for one in distinct.to_pylist()])
    return arrays.replace(text, places, arrays.take(in_full, codes))


def parse_numbers(text: pa.Array, mark: str | None = None) -> tuple[Numbers, Mask]:
    """The value of each text, and whether it is a finite number."""
    text = plain_format(candidates(text), mark)
    parsed = None
    with suppress(pa.ArrowInvalid):
        # A cast that fails is slow, so a few cells say first whether it is worth trying.
        text.slice(0, 64).cast(pa.float64())
        parsed = text.cast(pa.float64())
    if parsed is None:
        parsed = only(text, matching(text, PLAIN)).cast(pa.float64())
    values = to_numpy(parsed)
    return values, present(parsed) & np.isfinite(values)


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
