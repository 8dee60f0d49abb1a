"""Which types hold a column's cells without loss, when they are read as its Dictionary entry says.

Checks never ask this: they judge cells.
"""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import InputError
from dcc.model import arrays
from dcc.model.arrays import Ints, only, present
from dcc.model.dictionary import Column
from dcc.model.values.casts import Cast, CastType, cast_values, misfits, plain_numbers, zone_of
from dcc.model.values.cells import Cells
from dcc.model.values.coded import EMPTY
from dcc.model.values.formats import AMBIGUOUS, DATE_SHAPE
from dcc.model.values.numbers import matching

T = TypeVar("T")
# The type of a column is the first of these that holds it.
_PREFERRED: tuple[CastType, ...] = ("boolean", "date", "datetime", "integer", "number", "decimal")
# Without a sign, `4E9` is more likely a code.
_DECIMAL = r"^-?((0|[1-9]\d{0,14})?\.\d+|0|[1-9]\d{0,14})([eE][+-]\d{1,3})?$"
# Four groups that each fit a byte are more likely an IP address than some hundred billions.
_ADDRESS = r"^([01]\d\d|2[0-4]\d|25[0-5])(\.([01]\d\d|2[0-4]\d|25[0-5])){3}$"
_SHORTEST, _WHOLE = "no closing zeros", "0 decimal places"


def _shared(ours: set[T] | None, theirs: set[T] | None) -> set[T] | None:
    return theirs if ours is None else ours if theirs is None else ours & theirs


@dataclass
class Survey:
    """What some cells of a column allow. That of several chunks adds up."""

    # The types that hold every value; None if there is no value.
    types: set[CastType] | None = None
    # The ways of writing that all values share. In any one of them a value has just one text.
    styles: set[str] | None = None
    has_decimal_mark: bool = False
    has_spaces: bool = False
    # The zones of its times; None stands for those without one.
    zones: set[str | None] = field(default_factory=set)
    # Missing codes and tokens such as `NA`, by their text.
    missing: Counter[str] = field(default_factory=Counter)
    # Fit to be shown: a value that the declared type cannot hold, and a number like `00501`.
    misfit: str | None = None
    code: str | None = None

    def add(self, other: Survey) -> None:
        self.types = _shared(self.types, other.types)
        self.styles = _shared(self.styles, other.styles)
        self.has_decimal_mark |= other.has_decimal_mark
        self.has_spaces |= other.has_spaces
        self.zones |= other.zones
        self.missing += other.missing
        self.misfit, self.code = self.misfit or other.misfit, self.code or other.code

    @property
    def best(self) -> CastType:
        return next((kind for kind in _PREFERRED if kind in (self.types or ())), "text")

    @property
    def zone(self) -> str | None:
        return "UTC" if len(self.zones) > 1 else next(iter(self.zones), None)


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


def date_format_of(column: Column) -> tuple[str | None, int | None]:
    """With its year cutoff. Rival formats get this far only if they agree on every cell."""
    rivalled = column.date_format == AMBIGUOUS
    return column.rivals[0] if rivalled else (column.date_format, column.year_cutoff)


def survey(cells: Cells) -> Survey:
    found, values = Survey(), cells if cells.coded is None else cells.distinct
    column = cells.column
    if column.declared_type == "text":
        found.types = set()
    elif not values.missing.all():
        found.types, found.styles = set(), set()
        (_as_declared if column.declared_type else _as_proved)(values, found)
    could_be_emptied = found.types != set() and not cells.only_digits
    if (could_be_emptied or column.missing or column.codes) and values.missing.any():
        tally = pc.value_counts(cells.raw_at(np.flatnonzero(cells.missing)).drop_null())
        texts, counts = Cells.of(tally.field("values")).trimmed, tally.field("counts")
        for text, count in zip(texts.to_pylist(), counts.to_pylist(), strict=True):
            found.missing.update({text: count} if text else {})
    return found


def _allow(cells: Cells, found: Survey, kind: CastType) -> bool:
    """Adds the type if it holds every value."""
    assert found.types is not None
    values = cast_values(cells, Cast(column="", type=kind, zone=found.zone))
    if fits := values.null_count == np.count_nonzero(cells.missing):
        found.types.add(kind)
    return bool(fits)


def _as_declared(cells: Cells, found: Survey) -> None:
    kind = cells.column.declared_type
    assert kind and found.types is not None
    if kind == "datetime":
        _note_zones(cells, found)
    if kind in ("integer", "number"):
        text = plain_numbers(cells)
        found.has_decimal_mark = arrays.holds_any(text, ".")
        # A decimal takes what has too many digits, which only the whole column can say.
        found.types.add("decimal")
        if (codes := codes_among(text, signed=kind == "number")).any():
            found.code = cells.example(codes)
        _allow(cells, found, kind)
        wrong = ~cells.numbers.valid & ~cells.missing
        if kind == "integer" and kind not in found.types:
            wrong = misfits(cells, cast_values(cells, Cast(column="", type="decimal")))
    elif _allow(cells, found, kind):
        return
    else:
        wrong = misfits(cells, cast_values(cells, Cast(column="", type=kind, zone=found.zone)))
        if None in found.zones and len(found.zones) > 1:
            wrong &= ~cells.datetimes.valid  # The zones of the whole column say that.
    found.misfit = cells.example(wrong) if wrong.any() else None


def _as_proved(cells: Cells, found: Survey) -> None:
    column = cells.column
    may_be_bare = column.held_as != "string"
    if cells.only_digits and may_be_bare:
        found.types, found.styles = {"integer", "number"}, {_SHORTEST, _WHOLE}
        return
    # The first value rules out most types, which saves parsing text columns as numbers and dates.
    first = cells.take(np.array([cells.missing.argmin()])).text[0].as_py()
    if may_be_bare and first.lower() in ("true", "false"):
        texts = pc.unique(only(cells.raw, ~cells.missing)).drop_null()
        if matching(texts, r"(?i)^\s*(true|false)\s*$").all():
            found.types = {"boolean"}
            cases = {"lower": "true|false", "upper": "TRUE|FALSE", "title": "True|False"}
            found.styles = {
                k for k, words in cases.items() if matching(texts, f"^({words})$").all()
            }
        return
    with suppress(InputError):  # A column with an ambiguous format stays text.
        if may_be_bare and first[0] in "0123456789-.," and column.decimal != AMBIGUOUS:
            _as_numbers(cells, found)
    with suppress(InputError):
        if column.declared_date_format or (re.match(DATE_SHAPE, first) and not first.isdigit()):
            _as_dates(cells, found)


def codes_among(text: pa.Array, signed: bool = False) -> arrays.Mask:
    """The numbers that start with a needless zero or, unless they may be `signed`, with a plus."""
    offsets, data = arrays.layout(text)
    if not len(data):
        return np.zeros(len(text), bool)
    opener = data.take(offsets[:-1], mode="clip")
    starts = offsets[:-1] + ((opener == ord("-")) | (opener == ord("+")))
    first, second = (data.take(starts + step, mode="clip") for step in (0, 1))
    padded = (first == ord("0")) & (offsets[1:] - starts > 1) & (second - np.uint8(ord("0")) < 10)
    return np.asarray((padded if signed else padded | (opener == ord("+"))) & present(text))


def _as_numbers(cells: Cells, found: Survey) -> None:
    if cells.numbers.invalid is not None:
        return
    styles = None
    if cells.digits is not None:  # Only the cells that are more than a digit need a look.
        styles = {_SHORTEST, _WHOLE} if cells.numbers.valid[cells.digits < EMPTY].any() else None
        cells = cells.take(np.flatnonzero(cells.digits > EMPTY))
    text, valid = plain_numbers(cells), cells.numbers.valid
    if codes_among(text).any():
        return
    lengths, written = (np.diff(arrays.layout(one)[0])[valid] for one in (text, cells.raw))
    text, is_long = text.drop_null(), lengths.max(initial=0) > 15
    found.has_decimal_mark = arrays.holds_any(text, ".")
    has_exponent, is_bare = arrays.holds_any(text, "eE"), bool((lengths == written).all())
    if not is_bare:
        if matching(cells.text, _ADDRESS).any():
            return
        found.has_spaces = bool(matching(only(cells.text, valid), "[ \u00a0\u202f]").any())
    kinds: list[CastType] = [] if found.has_decimal_mark or has_exponent else ["integer"]
    if not (is_long or has_exponent):
        found.types = {*kinds, "number"}
    else:
        for kind in [*kinds, "number"] if matching(text, _DECIMAL).all() else kinds:
            _allow(cells, found, kind)
    if is_bare and not has_exponent:
        own = _number_styles(text, cells.numbers.values[valid]) if len(text) else None
        found.styles = _shared(styles, own)


def _number_styles(text: pa.Array, values: arrays.Numbers) -> set[str]:
    offsets, data = arrays.layout(text)
    is_negative = data[offsets[:-1]] == ord("-")
    if (is_negative & (values == 0)).any():
        return set()
    if not arrays.holds_any(text, "."):
        return {_SHORTEST, _WHOLE}
    point, last = arrays.to_numpy(pc.find_substring(text, ".")), data[offsets[1:] - 1]
    if ((point == is_negative) | (last == ord("."))).any():
        return set()
    places = np.where(point < 0, 0, np.diff(offsets) - point - 1)
    styles = set() if ((places > 0) & (last == ord("0"))).any() else {_SHORTEST}
    return styles | ({f"{places[0]} decimal places"} if (places == places[0]).all() else set())


def _note_zones(cells: Cells, found: Survey) -> None:
    _, valid, _, offsets, zoned = cells.datetimes
    if offsets is not None and zoned is not None:
        found.zones.update(map(zone_of, np.unique(offsets[valid & zoned]).tolist()))
    if (valid if zoned is None else valid & ~zoned).any():
        found.zones.add(None)


def _as_dates(cells: Cells, found: Survey) -> None:
    if cells.dates.invalid is not None:
        return
    column, text = cells.column, only(cells.raw, cells.dates.valid).drop_null()
    written = date_format_of(column)[0] or ""
    # Without a time, three short numbers may be a version, and eight digits a number.
    is_open = written == "%Y%m%d" or ("%y" in written and "%b" not in written)
    is_open = "%d" not in written if column.declared_date_format else is_open
    timed = "|:" * (not column.declared_date_format)
    if is_open and not matching(text, rf"^\s*\d{{4}}-\d\d?-\d{timed}").all():
        return
    if not column.declared_date_format and matching(text, r"^\d{4}\.(\d\.\d+|\d+\.\d)$").any():
        return  # A version such as 2024.1.15. Where dates are written so, they have their zeros.
    _note_zones(cells, found)
    if _allow(cells, found, "datetime") and not cells.datetimes.timed[cells.dates.valid].any():
        found.types = {"date", *(found.types or ())}
    offsets, data = arrays.layout(text)
    if (np.diff(offsets) == offsets[1] - offsets[0]).all():
        rows = data[offsets[0] : offsets[-1]].reshape(len(text), -1)
        shapes = np.where(rows - np.uint8(ord("0")) < 10, np.uint8(ord("0")), rows)
        shape = bytes(shapes[0]).decode()
        # Both 00:30 am and 12:30 am are half past midnight.
        if (shapes == shapes[0]).all() and "m" not in shape.lower():
            found.styles = {shape, *(found.styles or ())}


def spellings(cells: Cells, cast: Cast) -> tuple[pa.Array, pa.Array]:
    """The distinct texts that are values, after a text for each that is equal where they are."""
    texts = pc.unique(only(cells.raw, ~cells.missing)).drop_null()
    column = cast.reading(cells.column)
    values = cast_values(Cells.of(texts, column.but(stored_as=None)), cast)
    if cast.type == "number":
        values = pc.add(values, 0.0)  # Else -0 would be a value of its own.
    elif cast.type == "datetime":
        values = values.view(pa.int64())
    return values.cast(arrays.TEXT), texts
