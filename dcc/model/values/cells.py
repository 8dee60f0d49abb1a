"""One column of one batch, and every way in which a check may read it.

What is missing, a number, a date or a boolean is decided here: once, and cell by cell.
"""

from __future__ import annotations

import operator
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial, wraps
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.model import arrays
from dcc.model.arrays import Bytes, Ints, Mask, Numbers, only, present, to_mask, to_numpy
from dcc.model.dictionary import Column
from dcc.model.lazy import lazy
from dcc.model.masking import quoted_value
from dcc.model.values import formats, typed_text
from dcc.model.values.coded import EMPTY, OTHER, Coded, digit_texts
from dcc.model.values.dates import ISO, parse_dates
from dcc.model.values.numbers import (
    BY_MARK,
    EXACT_FLOATS,
    Reading,
    matching,
    narrowed,
    parse_numbers,
    plain_format,
    stored_numbers,
    typed_number,
)

Value: TypeAlias = str | int | float
Fetch: TypeAlias = Callable[[Ints | None], pa.Array]
Comparison: TypeAlias = Callable[[Any, Any], Any]
T = TypeVar("T")

TOKENS = ("NA", "N/A", "NULL", "NaN", "#N/A")
# Spreadsheets in Nordic locales write negative numbers with this.
_MINUS_SIGN = "\u2212"
_WITH_POINT = r"^[+-]?[\d.]*\.\d*$"
_DECIMAL_OR_THOUSANDS = r"^[+-]?\d+[.,]\d{3}$"
_YEAR_LAST = r"^\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d\d"
_TRUE, _FALSE = ["true", "t", "yes", "y", "1"], ["false", "f", "no", "n", "0"]


def normalise(text: str) -> str:
    """Text from a rule, as checks would see it in a cell."""
    return unicodedata.normalize("NFC", text.strip())


def _by_value(view: Callable[[Cells], T]) -> lazy[T]:
    """A view that, for a coded column, is worked out once per distinct value."""

    @wraps(view)
    def compute(cells: Cells) -> Any:
        if cells.coded is None:
            return view(cells)
        return _spread(getattr(cells.distinct, view.__name__), cells.coded.codes)

    return lazy(compute)


def _spread(view: Any, codes: Ints) -> Any:
    if isinstance(view, Reading):
        valid = np.ones(len(codes), bool) if view.valid.all() else view.valid.take(codes)
        invalid = None if view.invalid is None else view.invalid.take(codes)
        return Reading(view.values.take(codes), valid, invalid)
    return view.take(codes) if isinstance(view, np.ndarray) else arrays.take(view, codes)


class Cells:
    """Views of a column's cells, each worked out on first use.

    `fetch` gives the stored values, all or at ascending positions. A reader may offer three
    shortcuts: `digits` for one-digit answers, `code` for a column of few distinct values, and
    `narrow` for stored integers in the narrowest type that holds them.
    """

    def __init__(
        self,
        column: Column,
        size: int,
        fetch: Fetch,
        digits: Bytes | None = None,
        sensitive: bool = False,
        code: Callable[[], Coded | None] | None = None,
        narrow: Callable[[], pa.Array] | None = None,
    ) -> None:
        self.column, self.size, self.sensitive = column, size, sensitive
        self._fetch, self._digits, self._code, self._narrow = fetch, digits, code, narrow

    @classmethod
    def of(cls, stored: pa.Array, column: Column | None = None) -> Cells:
        """Cells over an array. Without a column, text is read in the plain format."""
        column = column or Column(key=-1, name="value", decimal=formats.PLAIN, date_format=ISO)

        def fetch(positions: Ints | None) -> pa.Array:
            if positions is None:
                return typed_text.plain(stored)
            if typed_text.has_views(stored.type):
                return arrays.take(typed_text.plain(stored), positions)
            return typed_text.plain(arrays.take(stored, positions))

        is_coded = pa.types.is_dictionary(stored.type) and column.holds_text
        return cls(column, len(stored), fetch, code=partial(Coded.of, stored) if is_coded else None)

    def packed(self) -> pa.Array:
        """The cells in their smallest form, to be kept for a later pass."""
        if self._digits is not None and self.only_digits and self.column.stored_as is None:
            return arrays.from_numpy(self._digits)
        return self.stored if self.coded is None else self.coded.to_arrow()

    @classmethod
    def unpacked(cls, packed: pa.Array, column: Column) -> Cells:
        if packed.type != pa.uint8() or column.stored_as is not None:
            return cls.of(packed, column)
        digits = to_numpy(packed)

        def fetch(positions: Ints | None) -> pa.Array:
            return arrays.take(digit_texts(), digits if positions is None else digits[positions])

        return cls(column, len(digits), fetch, digits)

    @lazy
    def _codes(self) -> Coded | None:
        return None if self._code is None or self._digits is not None else self._code()

    @lazy
    def coded(self) -> Coded | None:
        """The cells as distinct values, each of which is some cell's."""
        return self._codes and self._codes.pruned()

    @lazy
    def distinct(self) -> Cells:
        """The distinct values of a coded column."""
        assert self.coded is not None
        distinct = Cells.of(self.coded.distinct, self.column)
        distinct.sensitive = self.sensitive
        return distinct

    def grouped(self) -> tuple[Ints, pa.Array]:
        """A code per cell, and the `key` of each code. Missing is the empty key."""
        if self.coded is None:
            return arrays.encode(self.key.fill_null(""))
        codes, keys = self.distinct.grouped()
        return codes.take(self.coded.codes), keys

    @property
    def digits(self) -> Bytes | None:
        """The reader's shortcut for a column of one-digit answers, if it offered one."""
        return self._digits

    def take(self, positions: Ints) -> Cells:
        """The cells at ascending positions."""
        digits = None if self._digits is None else self._digits[positions]

        def fetch(inner: Ints | None) -> pa.Array:
            return self._stored_at(positions if inner is None else positions[inner])

        def code() -> Coded | None:
            # Coding the whole column pays only if a good part of it is wanted.
            coded = self._codes if 8 * len(positions) > self.size else None
            return coded and coded.take(positions)

        return Cells(self.column, len(positions), fetch, digits, self.sensitive, code)

    def patched(self, positions: Ints, text: pa.Array) -> Cells:
        """These cells with new text at some positions."""
        digits = None if self._digits is None else self._digits.copy()
        if digits is not None:
            digits[positions] = np.where(present(text), OTHER, EMPTY)

        def fetch(wanted: Ints | None) -> pa.Array:
            base = self._stored_at(wanted)
            new = typed_text.from_text(text, base.type)
            if wanted is None:
                return arrays.replace(base, positions, new)
            index, hit = arrays.locate(wanted, positions)
            return arrays.replace(base, index[hit], arrays.take(new, np.flatnonzero(hit)))

        def code() -> Coded | None:
            return self._codes and self._codes.patched(positions, text)

        return Cells(self.column, self.size, fetch, digits, self.sensitive, code)

    def _stored_at(self, positions: Ints | None) -> pa.Array:
        if positions is None:
            return self.stored
        if "stored" in self.__dict__:
            return arrays.take(self.stored, positions)
        return self._fetch(positions)

    def raw_at(self, positions: Ints) -> pa.Array:
        """The exact text of a few cells, without reading the others."""
        if self._digits is not None:
            digits = self._digits[positions]
            if not len(digits) or digits.max() <= EMPTY:
                return arrays.take(digit_texts(), digits)
        if coded := self.__dict__.get("coded"):
            return arrays.take(self.distinct.raw, coded.codes.take(positions))
        return typed_text.to_text(self._stored_at(positions))

    @lazy
    def stored(self) -> pa.Array:
        """The values as the source has them: text, or the values of a typed column."""
        return self._fetch(None)

    @lazy
    def raw(self) -> pa.Array:
        """The exact text; null for an empty cell."""
        return typed_text.to_text(self.stored)

    @_by_value
    def trimmed(self) -> pa.Array:
        """The text without surrounding spaces and in one Unicode form; null if nothing is left."""
        text = self.raw
        data = arrays.content(text)
        if not len(data) or (data.min() > ord(" ") and data.max() < 128):
            return text
        text = pc.utf8_trim_whitespace(text)
        # Nothing below U+0300 combines, so most Latin text needs no normalising.
        if data.max() >= 0xCC:
            text = pc.utf8_normalize(text, "NFC")
        if arrays.holds_byte(data, _MINUS_SIGN.encode()[1]):
            text = pc.replace_substring_regex(text, rf"^{_MINUS_SIGN}(\d)", r"-\1")
        return typed_text.to_text(text)

    @_by_value
    def text(self) -> pa.Array:
        """What a check that compares text sees: trimmed, and null for a declared missing value."""
        declared = self._declared
        if self.column.code_range and self.is_typed_number:
            return only(self.trimmed, self.numbers.valid)
        if not declared:
            return self.trimmed
        return only(self.trimmed, ~self.written_as(declared))

    @property
    def _declared(self) -> tuple[str, ...]:
        # A stored NaN is no token that a user could mean otherwise.
        storage = self.column.storage
        nan = ("NaN",) if storage is not None and pa.types.is_floating(storage) else ()
        return (*(self.column.missing or ()), *self.column.codes, *nan)

    @property
    def _mark(self) -> str:
        return "," if self.column.decimal == "," else "."

    def written_as(self, codes: Sequence[str]) -> Mask:
        """Where the trimmed text is one of `codes`; `-99` also stands for `-99.0`."""
        mark = self._mark
        written = [normalise(code) for code in codes]
        for code in written[:]:
            if (number := typed_number(code)) is not None:
                whole, _, fraction = f"{Decimal(str(number)):f}".partition(".")
                fraction = fraction.rstrip("0")
                written += [f"{whole}{mark}{fraction}{'0' * n}".rstrip(mark) for n in range(9)]
        return to_mask(pc.is_in(self.trimmed, arrays.texts(written)))

    @_by_value
    def tokens(self) -> Mask:
        """Cells such as `NA`, whose meaning the user has not declared."""
        if self.column.missing is not None or self.is_typed_number or self.only_digits:
            return np.zeros(self.size, bool)
        return to_mask(pc.is_in(self.text, arrays.texts(TOKENS)))

    @_by_value
    def missing(self) -> Mask:
        """Cells without a value, undeclared tokens included."""
        if self.only_digits or self.is_typed_number:
            return self.numbers.missing
        return ~present(self.text) | self.tokens

    @_by_value
    def key(self) -> pa.Array:
        """Text for grouping, in which `3.0` is `3` unless the column is declared as text."""
        text = self.text
        mark = self._mark
        if self.column.declared_type == "text" or not arrays.holds_any(text, mark):
            return text
        zeros = rf"^(-?\d+)(?:[{mark}]0*|([{mark}]\d*[1-9])0+)$"
        return pc.replace_substring_regex(text, zeros, r"\1\2")

    @property
    def is_typed_number(self) -> bool:
        storage = self.column.storage
        return storage is not None and (pa.types.is_integer(storage) or storage == pa.float64())

    @lazy
    def only_digits(self) -> bool:
        return self._digits is not None and self._digits.max(initial=0) <= EMPTY

    @_by_value
    def numbers(self) -> Reading:
        """The cells as numbers, in the narrowest type that came to hand."""
        if self._digits is not None:
            return self._numbers_from_digits(self._digits)
        if not self.is_typed_number:
            return _numbers_from_text(self)
        numbers, valid = stored_numbers(self._narrow() if self._narrow else narrowed(self.stored))
        return Reading(numbers, self._undeclared(numbers, valid))

    def _numbers_from_digits(self, digits: Bytes) -> Reading:
        numbers: Numbers = digits.view(np.int8)
        valid = self._undeclared(numbers, digits < EMPTY)
        if self.only_digits:
            return Reading(numbers, valid)
        others = np.flatnonzero(digits > EMPTY)
        rest = Cells(self.column, self.size, self._stored_at, None, self.sensitive).take(others)
        found = np.where(rest.numbers.valid, rest.numbers.values, 0)
        if np.abs(found).max() > 127 or (found % 1).any():
            numbers = numbers.astype(np.float64)
        numbers = numbers.copy()
        numbers[others], valid[others] = found, rest.numbers.valid
        if rest.numbers.invalid is None:
            return Reading(numbers, valid)
        invalid = np.zeros(self.size, bool)
        invalid[others] = rest.numbers.invalid
        return Reading(numbers, valid, invalid)

    def _undeclared(self, numbers: Numbers, valid: Mask) -> Mask:
        for code in self._declared:
            if (number := typed_number(normalise(code))) is not None:
                valid = valid & (numbers != number)
        if bounds := self.column.code_range:
            valid = valid & ((numbers < bounds[0]) | (numbers > bounds[1]))
        return valid

    def example(self, where: Mask) -> str:
        """The first of these cells, fit to be shown in a message."""
        return quoted_value(self.text[int(where.argmax())].as_py(), self.sensitive)

    @_by_value
    def dates(self) -> Reading:
        """The cells as microseconds since 1970. ISO dates count in a column of any format."""
        storage = self.column.storage
        if storage is not None and (pa.types.is_timestamp(storage) or pa.types.is_date(storage)):
            moments = self.stored.cast(pa.timestamp("us", getattr(storage, "tz", None)), safe=False)
            return Reading(to_numpy(moments.view(pa.int64())), present(moments))
        return _dates_from_text(self)

    def compare(self, comparison: Comparison, number: int | float) -> Mask:
        """Where the cell is a number that stands in this relation to `number`, judged exactly."""
        reading = self.numbers
        result: Mask = comparison(reading.values, number)
        result &= reading.valid
        if abs(number) >= EXACT_FLOATS and reading.values.dtype.kind == "f":
            # Long integers that round to the same float differ in their digits.
            close = np.flatnonzero(reading.valid & (reading.values == float(number)))
            close_text = plain_format(arrays.take(self.text, close), self.column.decimal)
            codes, distinct = arrays.encode(close_text)
            exact = [comparison(Decimal(d.as_py()), Decimal(str(number))) for d in distinct]
            result[close] = np.array(exact, bool)[codes]
        return result

    def relation(self, comparison: Comparison, number: int | float) -> pa.Array:
        """`compare` as booleans, null where the cell is no number. Rules often ask the same twice."""
        # An integer is compared exactly, and the float that equals it is not.
        if (asked := (comparison, number, type(number))) not in self._relations:
            found = self.compare(comparison, number)
            self._relations[asked] = arrays.from_numpy(found, self.numbers.valid)
        return self._relations[asked]

    @lazy
    def _relations(self) -> dict[tuple[object, ...], pa.Array]:
        return {}

    def among(self, listed: Sequence[Value]) -> Mask:
        """Where the cell is one of `listed`: numbers compare as numbers, text as text."""
        if self.coded is not None:
            return self.distinct.among(listed).take(self.coded.codes)
        words = [normalise(value) for value in listed if isinstance(value, str)]
        numbers = [value for value in listed if not isinstance(value, str)]
        found = np.zeros(self.size, bool)
        if words and self.column.storage == pa.bool_():
            words = [word.lower() for word in words]
        if words:
            found |= to_mask(pc.is_in(self.text, arrays.texts(words)))
        if len(numbers) > 8:
            short = [number for number in numbers if abs(number) < EXACT_FLOATS]
            found |= np.isin(self.numbers.values, short) & self.numbers.valid
            numbers = [number for number in numbers if abs(number) >= EXACT_FLOATS]
        for number in numbers:
            found |= self.compare(operator.eq, number)
        return found


def _numbers_from_text(cells: Cells) -> Reading:
    text, mark, locale = cells.text, cells.column.decimal, cells.column.locale
    if mark is None and locale in ("comma", "unsure") and arrays.holds_any(text, "."):
        _infer_if(cells, "decimal", matching(text, _WITH_POINT).any())
    reading = _reading(cells, *parse_numbers(text, mark))
    if mark is None and reading.invalid is not None:
        others = text.filter(arrays.from_numpy(reading.invalid))
        _infer_if(cells, "decimal", matching(others, "|".join(BY_MARK.values())).any())
    if mark == formats.AMBIGUOUS:
        _refuse(cells, "decimal", matching(text, _DECIMAL_OR_THOUSANDS))
        if locale != "comma_separated":
            by_comma, valid = parse_numbers(text, ",")
            return _reading(cells, np.where(valid, by_comma, reading.values), valid | reading.valid)
    return reading


def _dates_from_text(cells: Cells) -> Reading:
    text, written = cells.text, cells.column.date_format
    if written in (None, ISO, formats.AMBIGUOUS):
        reading = _reading(cells, *parse_dates(text))
        if written != ISO and reading.invalid is not None:
            # A word, or an impossible ISO date, says nothing about the column's date format.
            others = text.filter(arrays.from_numpy(reading.invalid))
            informative = matching(others, formats.DATE_SHAPE) & ~matching(others, r"^\d{4}-")
            _infer_if(cells, "date_format", written is None and informative.any())
            _refuse(cells, "date_format", reading.invalid & matching(text, _YEAR_LAST))
        return reading
    moments, valid = parse_dates(text, written)
    in_iso, is_iso = parse_dates(only(text, ~valid))
    return _reading(cells, np.where(valid, moments, in_iso), valid | is_iso)


def booleans(cells: Cells) -> Reading:
    """The cells as true or false, in any letter case and the usual words."""
    lowered = pc.utf8_lower(cells.key)
    true, false = (to_mask(pc.is_in(lowered, arrays.texts(words))) for words in (_TRUE, _FALSE))
    return Reading(true, true | false, ~(true | false | cells.missing))


def _reading(cells: Cells, parsed: Numbers, valid: Mask) -> Reading:
    if np.count_nonzero(valid) == cells.size - cells.text.null_count:
        return Reading(parsed, valid)
    invalid = present(cells.text) & ~valid & ~cells.tokens
    return Reading(parsed, valid, invalid if invalid.any() else None)


def _infer_if(cells: Cells, aspect: formats.Aspect, needed: Any) -> None:
    if needed:
        raise formats.FormatUnknown(aspect, cells.column.key)


def _refuse(cells: Cells, aspect: formats.Aspect, doubtful: Mask) -> None:
    if doubtful.any():
        raise formats.ambiguity(aspect, cells.column, cells.example(doubtful))
