"""The check of cells against a reference table."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, ClassVar, NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.actions import Exclude, SetNa
from dcc.checks.base import CellCheck, Context, Fault, Names, listing
from dcc.checks.common import filled
from dcc.checks.results import Hits, Needed, Unjudged, Yield
from dcc.errors import InputError, RuleError
from dcc.expr.syntax import Kind
from dcc.formats.side_table import SideTable
from dcc.model import arrays
from dcc.model.arrays import Ints, Mask, present, take
from dcc.model.batch import Batch
from dcc.model.dictionary import Dictionary, fold
from dcc.model.keys import join_keys
from dcc.model.options import ReadOptions, doc
from dcc.model.provenance import SideFile
from dcc.model.values.cells import DOTTED_CODE, Cells
from dcc.model.values.dates import ISO
from dcc.model.values.formats import AMBIGUOUS, writes_comma
from dcc.model.values.numbers import matching, plain_format, without_exponent


class _Reference(NamedTuple):
    name: str
    parts: tuple[Cells, ...]
    keys: pa.Array
    loose_keys: pa.Array
    values: Cells | None
    # Whether the values are amounts, and not codes such as 01067.
    numeric: bool

    def find(self, parts: Sequence[Cells]) -> tuple[Ints, Mask]:
        """Each record's row in the table, and whether it has one. The text as typed comes first."""
        found = pc.index_in(join_keys([part.text for part in parts]), self.keys)
        for one, other in zip(parts, self.parts, strict=True):
            if _has_other_date_format(one, other):
                found = pc.if_else(arrays.from_numpy(one.datetimes.valid), None, found)
        if found.null_count:
            ours, theirs = zip(*map(self.comparable, parts, self.parts), strict=True)
            known = self.loose_keys if theirs == self.parts else _loose_keys(theirs)
            loose = join_keys([*map(_key_beside, ours, theirs)])
            found = pc.coalesce(found, pc.index_in(loose, known, skip_nulls=True))
        return arrays.to_numpy(found.fill_null(0)), present(found)

    def comparable(self, ours: Cells, theirs: Cells) -> tuple[Cells, Cells]:
        """Both columns, once it is sure that an open format on one side decides nothing."""
        _ = ours.key
        if theirs.holds_dates:
            _ = ours.column.date_format or ours.datetimes
        elif _is_written_as_dates(theirs):
            ours.require_type(matching(ours.text, r"^\d+[-./]\d+[-./]\d"))
        ours, theirs = _dates_beside(ours, theirs), _dates_beside(theirs, ours)
        is_dated = ours.holds_dates | theirs.holds_dates
        with _reading(self.name):
            if theirs.column.decimal == AMBIGUOUS:
                theirs.require_mark(_spellings(ours))
            if is_dated and ours.column.rivals != theirs.column.rivals:
                _ = theirs.datetimes
        if ours.column.decimal == AMBIGUOUS:
            ours.require_mark(_spellings(theirs))
        if is_dated and ours.column.rivals != theirs.column.rivals:
            _ = ours.datetimes
        return ours, theirs


def _spellings(cells: Cells) -> pa.Array:
    return pa.concat_arrays([cells.key, cells.text])


def _is_written_as_dates(cells: Cells) -> bool:
    return cells.column.date_format not in (None, ISO)


def _has_other_date_format(ours: Cells, theirs: Cells) -> bool:
    """Whether the same text may be another date in the data than in the table."""
    unsaid = (None, ISO, AMBIGUOUS)
    if not theirs.holds_dates or theirs.column.date_format in unsaid:
        return False
    ours.require_type(filled(ours))
    return ours.holds_dates and ours.column.date_format not in (*unsaid, theirs.column.date_format)


def _are_dates(ours: Cells, theirs: Cells) -> bool:
    """Whether the table's column holds dates, and both columns can be read as such."""
    is_open = AMBIGUOUS in (ours.column.date_format, theirs.column.date_format)
    return theirs.holds_dates and not is_open and ours.column.declared_type != "text"


def _key(cells: Cells) -> pa.Array:
    return _exactly(cells) if cells.is_typed_number and cells.column.holds_doubles else cells.key


def _key_beside(ours: Cells, theirs: Cells) -> pa.Array:
    """A table's bare date stands for its whole day, and its codes match only as typed."""
    if _are_dates(ours, theirs) and not (theirs.datetimes.timed & theirs.datetimes.valid).any():
        return pc.coalesce(ours.datetimes.without_time().text(), ours.key)
    if theirs.column.proved_type == "text" and matching(theirs.text, DOTTED_CODE).any():
        return ours.text
    return _key(ours)


def _separators(cells: Cells) -> set[str]:
    column = cells.column
    return set(column.rivals[0][0] if column.rivals else str(column.date_format)) & set("-./")


def _dates_beside(cells: Cells, other: Cells) -> Cells:
    """`13-04-24` may be a code, but beside a column of dates, or of `13/04/24`, it is a date."""
    if cells.holds_dates or not _is_written_as_dates(cells):
        return cells
    is_unlike = _is_written_as_dates(other) and _separators(cells) != _separators(other)
    if not (other.holds_dates or is_unlike):
        return cells
    dated = Cells.of(cells.stored, cells.column.but(proved_type="date"))
    dated.sensitive = cells.sensitive
    return dated


def _loose_keys(parts: Sequence[Cells]) -> pa.Array:
    """The keys as values, with `3.0` as `3`; null where that would make two of them one."""
    keys, loose = join_keys([part.text for part in parts]), join_keys([*map(_key, parts)])
    first, loose_first = (arrays.to_numpy(pc.index_in(some, some)) for some in (keys, loose))
    return arrays.only(loose, ~np.isin(loose_first, loose_first[loose_first != first]))


@lru_cache(maxsize=8)
def _reference(file: SideFile, key: tuple[str, ...], column: str | None, read: bytes) -> _Reference:
    """Cached, so that a process reads the table once however many partitions it checks."""
    table = SideTable(file, msgspec.json.decode(read, type=ReadOptions | None))
    parts, values = tuple(map(table.values, key)), table.values(column) if column else None
    if not table.size:
        table.problems.append(f"{file.name} has no records")
    for part in parts:
        table.fault(~present(part.text), part.column.name, "the key is empty")
    keys = join_keys([part.text for part in parts])
    first = arrays.to_numpy(pc.index_in(keys, keys))
    if values is not None:
        differs = ~arrays.same_text(values.key, take(values.key, first))
        table.fault(differs, values.column.name, "an earlier row gives this key another value")
    table.finish()
    with _reading(file.name):
        numeric = values is not None and _holds_amounts(values)
    return _Reference(file.name, parts, keys, _loose_keys(parts), values, numeric)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Says that it is the table whose format is open, and where its options go."""
    try:
        yield
    except InputError as error:
        message = f"{name}: {error.message} Its read options go under `read` in this check."
        raise RuleError(message, error.code) from None


def _holds_amounts(values: Cells) -> bool:
    if values.column.declared_type == "text" or values.column.proved_type == "date":
        return False
    if values.holds_dates and values.datetimes.valid.any():
        return False
    _, valid, words = values.numbers
    # A few words such as `on request` leave the others amounts, but `V45.1` makes them codes.
    if words is not None and (
        words.sum() > valid.sum() or (words & matching(values.text, r"\d")).any()
    ):
        return False
    return not matching(values.text, r"^(\+[\d ]+$|0\d)").any()


class Lookup(CellCheck, frozen=True, kw_only=True, tag="lookup"):
    """Finds keys that a table lacks, and cells that differ from the table's, which it suggests."""

    table: Annotated[SideFile, doc("The file of the reference table.")]
    key: Annotated[Names, doc("The table's column, or columns, to look a record up in.")]
    column: Annotated[
        str | None,
        doc("The table's column with the cell's right value; by default the cell is the key."),
    ] = None
    by: Annotated[
        Names | None,
        doc("The data's columns that hold the key; by default those of its name, else the cell."),
    ] = None
    read: Annotated[ReadOptions | None, doc("How to read the table, such as its `decimal`.")] = None

    default_dimension: ClassVar[str] = "accuracy"
    column_keys: ClassVar[tuple[str, ...]] = ("variable", "by")
    suggests: ClassVar[bool] = True

    @property
    def _compares(self) -> bool:
        return self.column is not None and [fold(self.column)] != [*map(fold, self.key)]

    @property
    def _table(self) -> _Reference:
        column = self.column if self._compares else None
        return _reference(self.table, self.key, column, msgspec.json.encode(self.read))

    def faults(self) -> Iterator[Fault]:
        yield from super().faults()
        _ = self._table  # A bad table is refused as the rules load.

    def bound_faults(self) -> Iterator[Fault]:
        if len(self.by or ()) != len(self.key):
            yield "by", f"name one column of the data for each of {listing(self.key)}"

    def bind(self, dictionary: Dictionary) -> list[Self]:
        by_name = len(self.key) > 1 or (self._compares and dictionary.matches(self.key[0]))
        by = self.by or (self.key if by_name else None)
        units = CellCheck.bind(self.but(by=by), dictionary)
        return [unit.but(by=unit.by or (unit.variable,)) for unit in units]

    def describe(self) -> str:
        absent = f"{listing(self.by or ())} not in {self.table.name}"
        return f"{absent}, or not its {self.column}" if self._compares else absent

    def evaluate(self, batch: Batch, context: Context) -> Iterator[Yield]:
        cells, parts = batch[str(self.variable)], [batch[name] for name in self.by or ()]
        keyed = np.logical_and.reduce([filled(part) for part in parts])
        entry, known = self._table.find(parts)

        def keys_at(places: Ints) -> pa.Array:
            return join_keys([part.raw_at(places) for part in parts])

        places, erases = np.flatnonzero(keyed & ~known), isinstance(self.action, SetNa | Exclude)
        for ours, theirs in zip(parts, self._table.parts, strict=True):
            if erases and len(places) and theirs.column.proved_type == "date":
                yield Needed(ours.column.name, Kind.DATE, len(places))
        yield Hits(
            places=places,
            code="NOT_IN_TABLE",
            evidence=arrays.concat(
                f"{listing(self.by or ())} ", keys_at(places), f" is not in {self.table.name}"
            ),
            variable=self.variable,
            values=cells.raw_at(places),
        )
        if (values := self._table.values) is None:
            return
        if _is_written_as_dates(values) and not values.holds_dates:
            cells.require_type(keyed)
            values = _dates_beside(values, cells)
        is_text = not (self._table.numeric or values.holds_dates)
        comparable = keyed & known & (present(values.text) if is_text else ~values.missing)[entry]
        yield Unjudged(batch.size - len(places) - int(np.count_nonzero(comparable)))
        places = np.flatnonzero(comparable & self._differs(cells, values, entry))
        if erases and len(places) and not is_text and cells.column.declared_type != "text":
            kind = Kind.NUMBER if self._are_amounts(values) else Kind.DATE
            yield Needed(cells.column.name, kind, len(places))
        found, right = cells.raw_at(places), take(self._as_written(values, cells), entry[places])
        yield Hits(
            places=places,
            code="LOOKUP_MISMATCH",
            evidence=arrays.concat(
                "value ", found, f", but {self.table.name} has ", right, " for ", keys_at(places)
            ),
            variable=self.variable,
            values=found,
            suggestions=right,
        )

    def _are_amounts(self, values: Cells) -> bool:
        """`20240131` is none beside a column of dates."""
        return self._table.numeric and values.column.proved_type != "date"

    def _as_written(self, values: Cells, cells: Cells) -> pa.Array:
        """The table's values in the format of the data's column."""
        if self._are_amounts(values):
            plain = _digits(values)
            plain = pc.replace_substring(plain, ".", ",") if writes_comma(cells.column) else plain
            return pc.coalesce(plain, values.text)
        if values.holds_dates and not (
            cells.column.rivals and cells.column.rivals == values.column.rivals
        ):
            _ = cells.datetimes  # The column's format is needed, even where its cells are empty.
            with _reading(self.table.name):
                dates = values.datetimes
            return pc.coalesce(dates.written_as(cells.column.date_format), values.text)
        return values.text

    def _differs(self, cells: Cells, values: Cells, entry: Ints) -> Mask:
        if not self._are_amounts(values) or cells.column.declared_type == "text":
            cells, values = self._table.comparable(cells, values)
            same = arrays.same_text(cells.key, take(values.key, entry))
            if cells.column.declared_type == "text":
                same &= ~matching(cells.text, r"\.")
            same |= arrays.same_text(cells.text, take(values.text, entry))
            if not _are_dates(cells, values):
                return filled(cells) & ~same
            one, other = cells.datetimes, values.datetimes.take(entry)
            same = np.where(one.valid & other.valid, one.compare(operator.eq, other), same)
            return ~cells.missing & ~same
        ours, theirs = cells.numbers.floats(), values.numbers.floats()[entry]
        same = ours == theirs
        # Floats decide, but for numbers of more digits than they hold.
        close = np.flatnonzero(np.abs(ours - theirs) <= 1e-14 * np.abs(theirs))
        if len(close) and not (cells.floats_decide and values.floats_decide):
            same[close] = arrays.same_text(
                _exactly(cells.take(close)), take(_exactly(values), entry[close])
            )
        if len(places := np.flatnonzero(same & (theirs % 1 != 0))):
            # In a column of text, `3.1` and `3.10` are two codes.
            alike = arrays.same_text(cells.take(places).text, take(values.text, entry[places]))
            cells.require_type(~alike)
            column = cells.column
            if column.is_declared_text or (column.proved_type and not column.mostly_numbers):
                same[places] = alike
        if values.numbers.invalid is not None:
            same |= np.isnan(theirs) & arrays.same_text(cells.text, take(values.text, entry))
        return np.asarray(~same & ~cells.missing)


def _digits(cells: Cells) -> pa.Array:
    """Each number with a decimal point and no thousands marks. A double has its 15 digits."""
    numbers, valid, _ = cells.numbers
    if cells.column.holds_doubles and not cells.floats_decide:
        codes, distinct = arrays.encode(arrays.from_numpy(numbers, valid))
        texts = [n if n is None else f"{Decimal(f'{n:.15g}'):f}" for n in distinct.to_pylist()]
        return take(arrays.texts(texts), codes)
    plain = plain_format(arrays.only(cells.text, valid), cells.column.decimal)
    return pc.replace_substring(plain, ",", ".")


def _exactly(cells: Cells) -> pa.Array:
    return Cells.of(without_exponent(_digits(cells))).key
