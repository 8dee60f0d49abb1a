"""The statement of how a column's text becomes typed values, and the values that follow from it."""

from __future__ import annotations

from typing import Annotated, Literal, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.model import arrays
from dcc.model.arrays import Ints, Mask, from_numpy, only, present
from dcc.model.dictionary import Column
from dcc.model.options import TypeName, Year
from dcc.model.values.cells import Cells, booleans
from dcc.model.values.dates import DAY, ISO, SECOND, TOO_FINE
from dcc.model.values.formats import PLAIN
from dcc.model.values.numbers import EXACT_FLOATS, matching, plain_format

# A `number` is a double, and a `decimal` has all its digits.
CastType: TypeAlias = TypeName | Literal["decimal"]
MOST_DIGITS = 38
UTC = "UTC"
_ARROW_TYPES = {
    "text": arrays.TEXT,
    "integer": pa.int64(),
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
}
_ZONE = r"^(UTC|[+-]([01]\d|2[0-3]):[0-5]\d)$"
_PARTS = r"^\+?(?P<s>-?)0*(?P<w>\d*)\.?(?P<f>\d*?)0*(?:[eE]\+?(?P<e>-?\d{1,4}))?$"


class Cast(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How the text of one column was read. The audit log and the manifest both state it."""

    column: str
    type: CastType
    # Under either mark, the other one, a space or an apostrophe may group thousands.
    decimal: Literal[".", ","] | None = None
    # An ISO date counts under any format, and a time of day may follow.
    date_format: str | None = None
    year_cutoff: Year | None = None
    # The decimal places of a `decimal`.
    scale: Annotated[int, msgspec.Meta(ge=0, le=MOST_DIGITS)] | None = None
    # The offset that all times share; UTC also where they have several.
    zone: Annotated[str, msgspec.Meta(pattern=_ZONE)] | None = None
    # The missing codes, and tokens such as `NA`, whose cells become empty.
    emptied: tuple[str, ...] = ()

    @property
    def arrow_type(self) -> pa.DataType:
        if self.type == "decimal":
            return pa.decimal128(MOST_DIGITS, self.scale or 0)
        return _ARROW_TYPES.get(self.type) or pa.timestamp("us", self.zone)

    def _parts(self) -> dict[str, object]:
        parts = msgspec.to_builtins(self)
        return {name: part for name, part in parts.items() if name not in ("column", "type")}

    def to_json(self) -> str:
        """All but the column and the type, which an audit row has fields for."""
        return msgspec.json.encode(self._parts()).decode()

    def describe(self) -> str:
        parts = (
            f"{name} {', '.join(map(repr, part)) if isinstance(part, tuple) else repr(part)}"
            for name, part in self._parts().items()
        )
        return "; ".join([f"read as {self.type}", *parts])

    def reading(self, column: Column) -> Column:
        """The column with nothing left to infer, and no meaning but this statement's."""
        return column.but(
            declared_type="text" if self.type == "text" else None,
            decimal=self.decimal or PLAIN,
            date_format=self.date_format or ISO,
            year_cutoff=self.year_cutoff,
            missing=self.emptied,
            codes={},
            code_range=None,
        )


def zone_of(offset: int) -> str:
    """The name of the zone that lies so many microseconds east of UTC."""
    hours, minutes = divmod(abs(offset) // (60 * SECOND), 60)
    return f"{'-+'[offset > 0]}{hours:02}:{minutes:02}" if offset else UTC


def cast_values(cells: Cells, cast: Cast) -> pa.Array:
    """The cells in the cast's type. One that the type would refuse or round is null."""
    if cast.type == "text":
        if not (cells.column.missing or cells.column.codes):
            return cells.raw
        return only(cells.raw, present(cells.text) | ~present(cells.trimmed))
    if cells.coded is not None:
        return arrays.take(cast_values(cells.distinct, cast), cells.coded.codes)
    if cast.type == "boolean":
        return from_numpy(*booleans(cells)[:2])
    if cast.type in ("date", "datetime"):
        return _moments(cells, cast)
    if cast.type == "decimal":
        return _decimals(cells, cast.scale or 0)
    if cast.type == "integer":
        return _integers(cells)
    return from_numpy(cells.numbers.values.astype(np.float64, copy=False), _fit_doubles(cells))


def misfits(cells: Cells, values: pa.Array) -> Mask:
    """The cells that hold something, and for which `cast_values` has no value."""
    return ~present(values) & ~cells.missing


def plain_numbers(cells: Cells) -> pa.Array:
    """The text of each number, with a point and no thousands marks."""
    return plain_format(only(cells.text, cells.numbers.valid), cells.column.decimal)


def _significant(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, r"^[-+0.]+|[0.]*(?:[eE].*)?$|\.", "")


def _fit_doubles(cells: Cells) -> Mask:
    """The numbers whose double gives all their digits back."""
    numbers, valid, _ = cells.numbers
    if numbers.dtype.itemsize < 8:
        return valid
    # Up to 15 digits always come back, unless the number is too small for a double.
    doubtful = np.diff(arrays.layout(cells.text)[0]) > 15
    if arrays.holds_any(cells.text, "eE"):
        doubtful |= np.abs(numbers) < 1e-300
    if not len(places := np.flatnonzero(doubtful & valid)):
        return valid
    written = plain_format(arrays.take(cells.text, places), cells.column.decimal)
    back = from_numpy(numbers[places].astype(np.float64)).cast(arrays.TEXT)
    other = np.flatnonzero(~arrays.same_text(written, back))
    valid = valid.copy()
    valid[places[other]] = arrays.same_text(
        *(_significant(arrays.take(text, other)) for text in (written, back))
    )
    if len(longer := places[~valid[places]]):
        valid[longer] = _are_printed_doubles(cells.take(longer))
    return valid


def _are_printed_doubles(cells: Cells) -> Mask:
    """The fractions that are a double to more digits than it needs, as 0.10000000000000001 is."""
    text, before, after = _digits(cells)
    found, in_reach = np.zeros(cells.size, bool), (after > 0) & (after < 50) & (before < 17)
    for scale in np.unique(after[in_reach]).tolist():
        at, kind = np.flatnonzero(in_reach & (after == scale)), pa.decimal256(76, scale)
        double = from_numpy(cells.numbers.values[at]).cast(kind)
        found[at] = arrays.to_mask(pc.equal(double, arrays.take(text, at).cast(kind)))
    return found


def _integers(cells: Cells) -> pa.Array:
    numbers, valid, _ = cells.numbers
    if numbers.dtype.kind == "i":
        return from_numpy(numbers.astype(np.int64), valid)
    numbers = np.where(valid, numbers, 0)
    if np.abs(numbers).max(initial=0) < EXACT_FLOATS:
        whole = numbers.astype(np.int64)
        return from_numpy(whole, _fit_doubles(cells) & (whole == numbers))
    exact = _decimals(cells, 0)
    low, high = np.frombuffer(exact.buffers()[1], np.int64, 2 * len(exact)).reshape(-1, 2).T
    return from_numpy(low, present(exact) & (high == low >> 63))


def _digits(cells: Cells) -> tuple[pa.Array, Ints, Ints]:
    """Each number without padding, and how many digits it needs before and after the point."""
    sign, whole, fraction, power = pc.extract_regex(plain_numbers(cells), _PARTS).flatten()
    power = pc.if_else(pc.equal(power, ""), "0", power)
    shift = arrays.to_numpy(power.cast(pa.int64()).fill_null(0))
    before, after = (arrays.to_numpy(pc.binary_length(p).fill_null(0)) for p in (whole, fraction))
    text = pc.binary_join_element_wise(sign, "0", whole, ".", fraction, "e", power, "")
    return text, before + shift, after - shift


def decimal_places(cells: Cells) -> int:
    return int(_digits(cells)[2].max(initial=0))


def _decimals(cells: Cells, scale: int) -> pa.Array:
    text, before, after = _digits(cells)
    fits = (after <= scale) & (np.maximum(before, 0) + scale <= MOST_DIGITS)
    return only(text, fits).cast(pa.decimal128(MOST_DIGITS, scale))


def _moments(cells: Cells, cast: Cast) -> pa.Array:
    dates = cells.datetimes
    valid = dates.valid
    if dates.timed.any() and arrays.holds_any(cells.text, ".,"):
        valid = valid & ~matching(cells.text, TOO_FINE)
    if cast.type == "date":
        days = from_numpy(dates.days.astype(np.int32), valid & (dates.local % DAY == 0))
        return days.view(cast.arrow_type)
    valid = valid & ((False if dates.zoned is None else dates.zoned) == (cast.zone is not None))
    if cast.zone not in (None, UTC) and dates.offsets is not None:
        own = [one for one in np.unique(dates.offsets[valid]).tolist() if zone_of(one) == cast.zone]
        valid &= np.isin(dates.offsets, own)
    return from_numpy(dates.values, valid).view(cast.arrow_type)
