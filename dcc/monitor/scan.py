"""The one pass over a delivery, and the types, statistics and repeated rows that follow from it.

Each partition leaves, per column, its distinct texts with their counts and a code for each cell.
Checks judge the distinct texts, and the codes lead back from a text to its rows. Both go to the
runtime's store, which moves to disk past its budget.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.engine import Dataset
from dcc.model import arrays
from dcc.model.arrays import Ints, Mask, regroup
from dcc.model.dictionary import Column, Dictionary
from dcc.model.keys import hash_texts, join_keys
from dcc.model.lazy import lazy
from dcc.model.values import formats
from dcc.model.values.cells import Cells
from dcc.model.values.coded import EMPTY, digit_texts
from dcc.model.values.dates import parse_dates
from dcc.model.values.numbers import Reading, candidates, matching, parse_numbers
from dcc.monitor.config import Config
from dcc.monitor.statistics import (
    ColumnStats,
    ColumnType,
    Levels,
    NumberCounts,
    exact,
    share,
    without_sensitive,
)
from dcc.runtime.store import Store, Stored
from dcc.runtime.summaries import Summaries
from dcc.runtime.workers import Runtime
from dcc.table import OpenChunk

DATE_SHAPES = {
    "%Y-%m-%d": r"^\d{4}-\d\d-\d\d$",
    "%d/%m/%Y": r"^\d\d/\d\d/\d{4}$",
    "%m/%d/%Y": r"^\d\d/\d\d/\d{4}$",
    "%Y%m%d": r"^\d{8}$",
    "%d-%m-%Y": r"^\d\d-\d\d-\d{4}$",
}
_INFINITE = [sign + word for sign in ("", "+", "-") for word in ("Inf", "inf", "INF", "Infinity")]
_UNREAD = (".", formats.AMBIGUOUS)
_VALUES_AT_ONCE = 1 << 17
# A text column with more distinct values than this is not categorical.
_MOST_CATEGORIES = 10_000
_FEWEST_FOR_OUTLIERS = 4
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class ValueCounts(Cells):
    """Texts of a column, each standing for `counts` cells. Hexadecimal and `Inf` are numbers."""

    def __init__(self, column: Column, text: pa.Array, counts: Ints) -> None:
        def fetch(positions: Ints | None) -> pa.Array:
            return text if positions is None else arrays.take(text, positions)

        super().__init__(column, len(text), fetch)
        self.counts = counts

    @lazy
    def cells(self) -> Cells:
        """The same texts as the engine reads them."""
        return Cells.of(self.stored, self.column)

    def count(self, where: Mask) -> int:
        return int(self.counts.sum(where=where))

    @lazy
    def filled(self) -> pa.Array:
        """The trimmed text; null for a missing value."""
        return arrays.only(self.text, ~self.missing)

    @lazy
    def numbers(self) -> Reading:
        # With a point, `1,000` is no number here; and where the mark is open, nothing is.
        mark = self.column.decimal
        numbers, valid, *_ = parse_numbers(self.filled) if mark in _UNREAD else super().numbers
        valid = valid & (mark != formats.AMBIGUOUS)
        invalid = ~(valid | self.missing)
        if not invalid.any():
            return Reading(numbers, valid)
        rest = arrays.only(self.filled, invalid)
        infinite = arrays.to_mask(pc.is_in(rest, arrays.texts(_INFINITE)))
        hexadecimal = matching(candidates(rest), "^0[xX][0-9a-fA-F]{1,16}$")
        for where, kind in ((infinite, pa.float64()), (hexadecimal, pa.uint64())):
            if where.any():
                read = arrays.to_numpy(arrays.only(rest, where).cast(kind))
                numbers, valid = np.where(where, read, numbers), valid | where
        return Reading(numbers, valid, invalid & ~valid)

    def is_date(self, date_format: str) -> Mask:
        shaped = matching(self.filled, DATE_SHAPES[date_format])
        if not shaped.any():
            return shaped
        return parse_dates(arrays.only(self.filled, shaped), date_format, any_time=False)[1]


def not_numbers(values: ValueCounts) -> Mask:
    return ~(values.numbers.valid | values.missing)


@dataclass
class TypeCounts:
    """How many cells of a column hold a value, a number, and a date in each format."""

    # Without this, a format is given up at the first value that it does not fit.
    counts_all_dates: bool = False
    filled: int = 0
    numbers: int = 0
    dates: Counter[str] = field(default_factory=Counter)

    def add(self, values: ValueCounts) -> None:
        for date_format in self._open_formats(values):
            self.dates[date_format] += values.count(values.is_date(date_format))
        self.filled += values.count(~values.missing)
        self.numbers += values.count(values.numbers.valid)

    def _open_formats(self, values: ValueCounts) -> Iterable[str]:
        if self.counts_all_dates or values.missing.all():
            return DATE_SHAPES
        first = values.filled.slice(int(values.missing.argmin()), 1)
        if len(first[0].as_py()) not in (8, 10):
            return ()
        return [
            date_format
            for date_format, shape in DATE_SHAPES.items()
            if self.dates[date_format] == self.filled and matching(first, shape)[0]
        ]

    @property
    def date_format(self) -> str:
        """The format that fits most values."""
        return max(DATE_SHAPES, key=self.dates.__getitem__)

    def inferred(self, threshold: float) -> ColumnType:
        if not self.filled:
            return "unknown"
        if self.dates[self.date_format] == self.filled:
            return "date"
        return "numeric" if share(self.numbers, self.filled) >= exact(threshold) else "character"


@dataclass(frozen=True)
class ScannedPart:
    """One partition. The texts of the column with key k are `texts[edges[k]:edges[k + 1]]`."""

    first_row: int
    size: int
    texts: Stored
    edges: Ints
    coded: Stored

    def counted(self, column: Column) -> pa.Table:
        return self.texts.get()[self.edges[column.key] : self.edges[column.key + 1]]

    def values(self, column: Column) -> ValueCounts:
        return _values(column, self.counted(column))

    def codes(self, column: Column) -> Ints:
        """For each row, the place of its text in `values`."""
        return arrays.to_numpy(self.coded.get().column(column.key))


def _values(column: Column, counted: pa.Table) -> ValueCounts:
    return ValueCounts(column, arrays.single(counted["text"]), arrays.to_numpy(counted["count"]))


@dataclass(frozen=True)
class DeliveryScan:
    dataset: Dataset
    parts: Sequence[ScannedPart]
    runtime: Runtime

    def values(self, name: str) -> Iterator[ValueCounts]:
        """A column's texts in batches of bounded size. A text may come more than once."""
        column = self.dataset.dictionary[name]
        for table in regroup((part.counted(column) for part in self.parts), _VALUES_AT_ONCE):
            used = arrays.to_numpy(table["count"]) > 0
            yield _values(column, table if used.all() else table.filter(arrays.from_numpy(used)))


def _encode(cells: Cells) -> tuple[Ints, pa.Array]:
    digits = cells.digits
    if digits is None:
        return arrays.encode(cells.raw)
    if cells.only_digits:
        return digits, digit_texts()
    others = np.flatnonzero(digits > EMPTY)
    more, texts = arrays.encode(cells.raw_at(others))
    codes = digits.astype(np.min_scalar_type(EMPTY + len(texts)))
    codes[others] = more + (EMPTY + 1)
    return codes, pa.concat_arrays([digit_texts(), texts])


def _summarise(store: Store, with_rows: bool, opened: OpenChunk) -> tuple[Stored, Ints, Stored]:
    coded, texts, counts = [], [], []
    for column in opened.dictionary:
        codes, distinct = _encode(opened.block.cells(column))
        texts.append(distinct)
        counts.append(np.bincount(codes, minlength=len(distinct)))
        if with_rows:
            narrow = codes.astype(np.min_scalar_type(len(distinct)), copy=False)
            coded.append(arrays.from_numpy(narrow))
    every_count = arrays.from_numpy(np.concatenate(counts).astype(np.int32))
    return (
        store.put(pa.table({"text": pa.concat_arrays(texts), "count": every_count})),
        np.cumsum([0, *map(len, texts)]),
        store.put(pa.table(coded, [""] * len(coded))),
    )


def scan(dataset: Dataset, runtime: Runtime, with_rows: bool = True) -> DeliveryScan:
    """Reads the delivery. Without `with_rows`, values can be counted but not traced to rows."""
    dataset = dataset.chunked(runtime.chunk_size)
    found = list(dataset.map(runtime, "Reading", partial(_summarise, runtime.store, with_rows)))
    parts = [
        ScannedPart(piece.first_row, piece.size or 0, *stored)
        for piece, stored in zip(dataset.chunks(), found, strict=True)
    ]
    return DeliveryScan(dataset, parts, runtime)


@dataclass(frozen=True)
class ScannedColumn:
    stats: ColumnStats
    counts: TypeCounts
    # The hashes of the values, some of them more than once.
    hashes: Sequence[Stored]
    # None where there are too few numbers to call any an outlier.
    quartiles: tuple[float, float] | None = None


@dataclass(frozen=True)
class Delivery:
    """A file that has been read, and the config with its column names."""

    scan: DeliveryScan
    config: Config
    columns: Mapping[str, ScannedColumn]
    hidden: frozenset[str]
    rows: int

    @property
    def stats(self) -> dict[str, ColumnStats]:
        return {name: column.stats for name, column in self.columns.items()}

    @property
    def public_stats(self) -> dict[str, ColumnStats]:
        return without_sensitive(self.stats, self.hidden)


def hash_buckets(tables: Sequence[Stored], store: Store) -> Iterator[pa.Table]:
    """Tables with a column `hash`, split into buckets that fit in memory."""
    if tables:
        yield from Summaries([(stored, 0) for stored in tables], store).buckets("hash")


def distinct(hashes: Ints) -> Ints:
    ordered = np.sort(hashes)
    return ordered[arrays.run_starts(ordered)]


def _levels(scan: DeliveryScan, name: str) -> Levels:
    counts = Counter[str]()
    for values in scan.values(name):
        codes, texts = arrays.encode(values.filled)
        sums = np.bincount(codes, values.counts).astype(np.int64)
        counts.update(dict(zip(texts.to_pylist(), sums.tolist(), strict=True)))
    return Levels.of({text: count for text, count in counts.items() if text is not None})


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def _needs_numbers(config: Config, name: str) -> bool:
    rules = config.rules_for(name)
    is_ruled = (rules.min_value, rules.max_value, rules.allowed_values) != (None, None, None)
    return is_ruled or config.keys.column_types.get(name) == "numeric"


def _profile(scan: DeliveryScan, config: Config, rows: int, name: str) -> ScannedColumn:
    pin, store = config.keys.column_types.get(name), scan.runtime.store
    counts, hashes, numbers, weights = TypeCounts(counts_all_dates=pin == "date"), [], [], []
    for values in scan.values(name):
        if values.column.decimal == formats.AMBIGUOUS and _needs_numbers(config, name):
            values.cells.sensitive = name in config.hidden(scan.dataset.dictionary)
            _ = values.cells.numbers  # Refuses, with both readings.
        counts.add(values)
        seen = hash_texts(values.filled)[~values.missing]
        hashes.append(store.put(pa.table({"hash": arrays.from_numpy(seen)})))
        if pin in (None, "numeric"):
            finite = values.numbers.valid & np.isfinite(values.numbers.values)
            numbers.append(values.numbers.values[finite])
            weights.append(values.counts[finite])
    stats = ColumnStats(
        type=pin or counts.inferred(config.rules.type_inference_threshold),
        rows=rows,
        missing=rows - counts.filled,
        distinct=sum(
            len(distinct(arrays.to_numpy(b["hash"]))) for b in hash_buckets(hashes, store)
        ),
    )
    if stats.type == "character" and stats.distinct < min(counts.filled, _MOST_CATEGORIES):
        stats = replace(stats, distribution=_levels(scan, name))
    if stats.type == "numeric":
        stats = replace(stats, non_numeric=counts.filled - counts.numbers)
    if stats.type != "numeric" or not any(map(len, numbers)):
        return ScannedColumn(stats, counts, hashes)
    counted = NumberCounts.of(np.concatenate(numbers), np.concatenate(weights))
    stats = replace(
        stats,
        mean=_finite(counted.mean),
        sd=_finite(counted.sd),
        min=float(counted.values[0]),
        max=float(counted.values[-1]),
        distribution=counted.summary(),
    )
    quartiles = counted.quantile(0.25), counted.quantile(0.75)
    return ScannedColumn(
        stats, counts, hashes, quartiles if counted.size >= _FEWEST_FOR_OUTLIERS else None
    )


def _with_marks(scan: DeliveryScan, dictionary: Dictionary) -> DeliveryScan:
    columns = (column.but(decimal=column.decimal or formats.PLAIN) for column in dictionary)
    return replace(scan, dataset=scan.dataset.with_dictionary(dictionary.updated(columns)))


def _inferred(scan: DeliveryScan) -> Dictionary:
    found = {column.key: formats.Evidence() for column in scan.dataset.dictionary}
    for column in scan.dataset.dictionary:
        for values in scan.values(column.name):
            found[column.key].add(formats.evidence(values.filled, values.counts))
    return formats.infer(scan.dataset.dictionary, found)


def profile(scan: DeliveryScan, config: Config) -> Delivery:
    """Works out each column's type and statistics."""
    dictionary, rows = scan.dataset.dictionary, scan.dataset.source_rows
    config = config.bound(dictionary)
    try:
        task = partial(_profile, scan, config, rows)
        found = list(scan.runtime.map("Profiling", task, dictionary.names))
    except formats.FormatUnknown:
        return profile(_with_marks(scan, _inferred(scan)), config)
    columns = dict(zip(dictionary.names, found, strict=True))
    return Delivery(_with_marks(scan, dictionary), config, columns, config.hidden(dictionary), rows)


def _row_hashes(columns: Sequence[Column], store: Store, part: ScannedPart) -> Stored:
    hashes = np.zeros(part.size, np.uint64)
    for column in columns:
        hashes *= _HASH_MULTIPLIER
        hashes += hash_texts(part.values(column).filled)[part.codes(column)]
    return store.put(pa.table({"hash": arrays.from_numpy(hashes)}))


def _suspects(
    columns: Sequence[Column], suspect: Ints, store: Store, item: tuple[ScannedPart, Stored]
) -> Stored:
    part, hashes = item
    found = np.flatnonzero(arrays.locate(suspect, arrays.to_numpy(hashes.get()["hash"]))[1])
    texts = [
        arrays.take(part.values(column).filled, part.codes(column)[found])
        for column in (columns if len(found) else ())
    ]
    keys = join_keys(texts) if texts else arrays.texts([])
    return store.put(pa.table({"key": keys, "position": arrays.from_numpy(found)}))


def repeated_rows(delivery: Delivery, names: Sequence[str]) -> Ints:
    """The ascending rows that equal an earlier one in these columns. Missing is a value."""
    scan, none = delivery.scan, np.empty(0, np.int64)
    runtime, dictionary, store = scan.runtime, scan.dataset.dictionary, scan.runtime.store
    variety = {name: delivery.columns[name].stats.distinct for name in names}
    if delivery.rows in variety.values():
        return none
    # The most varied columns tell nearly all rows apart. Only the rest have their text compared.
    selective, combinations = [], 1
    for name in sorted(names, key=lambda name: -variety[name]):
        if combinations <= delivery.rows**2:
            selective.append(dictionary[name])
            combinations *= max(variety[name], 1)
    hashes = list(runtime.map("Comparing rows", partial(_row_hashes, selective, store), scan.parts))
    ordered = (np.sort(arrays.to_numpy(bucket["hash"])) for bucket in hash_buckets(hashes, store))
    suspect = np.sort(np.concatenate([some[~arrays.run_starts(some)] for some in ordered]))
    if not len(suspect):
        return none
    task = partial(_suspects, [dictionary[name] for name in names], suspect, store)
    keys = runtime.map("Comparing rows", task, list(zip(scan.parts, hashes, strict=True)))
    parts = [(stored, part.first_row) for stored, part in zip(keys, scan.parts, strict=True)]
    found = [
        arrays.to_numpy(bucket["row"])[arrays.occurrence(arrays.encode(bucket["key"])[0]) > 0]
        for bucket in Summaries(parts, store).buckets("key")
    ]
    return np.sort(np.concatenate(found))
