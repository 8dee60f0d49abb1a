"""An immutable table: a source, and the steps that have been applied to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import pyarrow as pa

from dcc.engine.pieces import Opened, Piece
from dcc.errors import InputError, RuleError, plural
from dcc.formats.base import Partition, Source
from dcc.model.dictionary import Dictionary
from dcc.model.display import printable
from dcc.model.lazy import lazy
from dcc.model.options import VALUE_OPTIONS, ReadOptions
from dcc.model.provenance import Diagnostic, Provenance
from dcc.model.values.dates import date_pattern
from dcc.runtime.store import Store, Stored
from dcc.runtime.workers import Runtime

if TYPE_CHECKING:
    from dcc.engine.plan import Outcome

R = TypeVar("R")
_MOST_KEPT = 256


@dataclass
class Scan:
    """The partitions of a source. The first pass over it fills them in, whatever else it does."""

    chunk_size: int | None = None
    pieces: Sequence[Piece] | None = None
    blank_rows: int = 0
    # Whether a cluster's worker opened the source, and so can cut it too.
    on_workers: bool = False
    # Holds what the pieces refer to.
    stores: tuple[Store, ...] = ()


def _cut(source: Source, chunk_size: int | None, store: Store) -> tuple[list[Partition], Source]:
    partitions = list(source.partitions(chunk_size, store))
    source.provenance()
    return partitions, source


def _partitions(source: Source, scan: Scan, runtime: Runtime) -> Iterable[Partition]:
    if not (runtime.remote and scan.on_workers):
        return source.partitions(scan.chunk_size, runtime.store)
    partitions, scanned = runtime.call(_cut, source, scan.chunk_size, runtime.store)
    # The worker's copy has hashed the input.
    vars(source).update(vars(scanned))
    return partitions


def _visit(task: Callable[..., R], dictionary: Dictionary, item: tuple[Any, ...]) -> R:
    piece, *extras = item
    opened = Opened(piece, dictionary)
    try:
        return task(opened, *extras)
    finally:
        opened.release()


def _scanning(task: Callable[..., R], store: Store | None, opened: Opened) -> tuple[Piece, int, R]:
    """The piece as it is now known, its blank rows, and the task's result."""
    result, block = task(opened), opened.block
    partition = opened.piece.partition.knowing(block, store) if store else opened.piece.partition
    return Piece(partition, size=block.size), block.blank_rows, result


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table with its provenance. It is never changed: cleaning gives a new one.

    Any library that takes an Arrow stream takes a Dataset.
    """

    source: Source
    dictionary: Dictionary
    # The read options that the user or a rule file gave.
    options: ReadOptions
    scan: Scan = field(default_factory=Scan)
    history: tuple[Outcome, ...] = ()
    # Where the source was downloaded from, without credentials.
    uri: str | None = None

    @classmethod
    def of(cls, source: Source, options: ReadOptions) -> Dataset:
        return cls(source, _described(source.dictionary, options), options)

    def with_options(self, defaults: ReadOptions | None) -> Dataset:
        """This dataset with a rule file's read options, wherever it has none of its own."""
        new: dict[str, Any] = {
            k: v
            for k, v in (defaults or ReadOptions()).given().items()
            if getattr(self.options, k) is None
        }
        moves_cells = any(
            k not in VALUE_OPTIONS and getattr(self.source.options, k) != v for k, v in new.items()
        )
        if not new:
            return self
        options = msgspec.structs.replace(self.options, **new)
        # A table in memory, or one already cleaned, has been read: only its values can be re-read.
        if (
            moves_cells
            and not self.history
            and (source := self.source.reopen(options)) is not self.source
        ):
            dictionary, scan = (
                _described(source.dictionary, options),
                replace(self.scan, pieces=None),
            )
            reopened = replace(
                self, source=source, dictionary=dictionary, options=options, scan=scan
            )
            return reopened.with_ids(self.dictionary.id_names)
        return replace(
            self, dictionary=_described(self.dictionary, ReadOptions(**new)), options=options
        )

    def with_ids(self, names: Sequence[str] | None) -> Dataset:
        if not names:
            return self
        try:
            keys = tuple(self.dictionary[self.dictionary.resolve(name)].key for name in names)
        except RuleError as error:
            raise RuleError(f"id_var: {error.message}", error.code) from None
        return replace(self, dictionary=replace(self.dictionary, id_keys=keys))

    def chunked(self, chunk_size: int | None) -> Dataset:
        """This dataset cut into partitions of that many records, unless it has been cleaned."""
        if chunk_size in (None, self.scan.chunk_size) or self.history:
            return self
        return replace(self, scan=replace(self.scan, chunk_size=chunk_size, pieces=None))

    def map(
        self, runtime: Runtime, stage: str, task: Callable[..., R], *extras: Sequence[Any]
    ) -> Iterator[R]:
        """`task(opened, *extras[i])` for each partition, in order. `task` must be picklable."""
        scan = self.scan
        if scan.pieces is not None:
            items = list(zip(scan.pieces, *extras, strict=True))
            yield from runtime.map(stage, partial(_visit, task, self.dictionary), items)
            return
        store = runtime.store if runtime.will_write else None
        visit = partial(_visit, partial(_scanning, task, store), self.dictionary)
        unscanned = ((Piece(part),) for part in _partitions(self.source, scan, runtime))
        pieces, first_row, blank_rows = [], 1, 0
        for piece, blanks, result in runtime.map(stage, visit, unscanned):
            pieces.append(replace(piece, first_row=first_row))
            first_row, blank_rows = first_row + (piece.size or 0), blank_rows + blanks
            yield result
        scan.pieces, scan.blank_rows, scan.stores = (
            pieces,
            blank_rows,
            (*scan.stores, runtime.store),
        )

    @contextmanager
    def hashing(self, runtime: Runtime) -> Iterator[None]:
        """Hashes the input on another thread meanwhile, for a job that will need its provenance."""
        hashed = None if runtime.remote else runtime.submit(self.source.provenance)
        yield
        if hashed is not None:
            hashed.result()

    def pieces(self, runtime: Runtime | None = None) -> Sequence[Piece]:
        if self.scan.pieces is None:
            for _ in self.map(runtime or Runtime(), "Reading", _outline):
                pass
        return self.scan.pieces or ()

    def with_pieces(self, pieces: Sequence[Piece], store: Store) -> Dataset:
        return replace(
            self, scan=replace(self.scan, pieces=pieces, stores=(*self.scan.stores, store))
        )

    def worth_keeping(self, keys: Iterable[int]) -> tuple[int, ...]:
        """These columns' keys, if caching them for a later pass is cheaper than reading again."""
        distinct = tuple(dict.fromkeys(keys))
        return distinct if self.source.slow_to_load and len(distinct) <= _MOST_KEPT else ()

    def with_caches(self, caches: Sequence[Stored | None], store: Store) -> Dataset:
        pairs = zip(self.pieces(), caches, strict=True)
        return self.with_pieces([replace(piece, cache=cache) for piece, cache in pairs], store)

    @property
    def source_rows(self) -> int:
        """The number of records before any was excluded."""
        return sum(piece.size or 0 for piece in self.pieces())

    @property
    def n_rows(self) -> int:
        return self.source_rows - sum(outcome.excluded for outcome in self.history)

    @property
    def schema(self) -> Dictionary:
        """What each column means: its type, labels and missing codes."""
        return self.dictionary

    @property
    def columns(self) -> list[str]:
        return self.dictionary.names

    @property
    def labels(self) -> dict[str, str]:
        """The label of each column that has one, such as a question's text."""
        return {column.name: column.label for column in self.dictionary if column.label}

    @lazy
    def table(self) -> pa.Table:
        """All the data, in memory. A text file's column has the type that fits all its values."""
        from dcc.engine.typed import typed_table

        return typed_table(self, Runtime())

    @property
    def provenance(self) -> Provenance:
        """The input's identity, and read options under which it reads the same without a guess."""
        found = self.source.provenance()
        found = msgspec.structs.replace(found, path=self.uri or found.path)
        given = (self.history[0].detection.dataset if self.history else self).options
        values = {name: value for name, value in given.given().items() if name in VALUE_OPTIONS}
        return msgspec.structs.replace(
            found, options=msgspec.structs.replace(found.options, **values)
        )

    @property
    def layout_diagnostics(self) -> tuple[Diagnostic, ...]:
        """The diagnostics that need no pass of their own."""
        found = list(self.source.diagnostics)
        if not self.source_rows:
            found.append(Diagnostic("NO_ROWS", "The table has no records.", "warn"))
        if blank := self.scan.blank_rows:
            found.append(Diagnostic("EMPTY_ROWS", f"Passed over {plural(blank, 'empty row')}."))
        return tuple(found)

    @lazy
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """What the reader decided, and what is odd about the table's structure."""
        empty = set(self.dictionary.names) if self.n_rows else set()
        # Tasks see the set shrink, so that a column is read only until its first value.
        for filled in self.map(Runtime(), "Reading", partial(_filled_columns, empty)):
            empty.difference_update(filled)
            if not empty:
                break
        notes = (
            Diagnostic("EMPTY_COLUMN", f"Column '{name}' is empty.", "warn", name)
            for name in self.columns
            if name in empty
        )
        return (*self.layout_diagnostics, *notes)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def __len__(self) -> int:
        return self.n_rows

    def __repr__(self) -> str:
        names = ", ".join(self.columns[:12]) + (", ..." if len(self.dictionary) > 12 else "")
        cleaned = f", after {plural(len(self.history), 'step')}" if self.history else ""
        heading = f"Dataset of {plural(self.n_rows, 'record')} and {plural(len(self.dictionary), 'column')}"
        lines = [f"{heading}, from {self.source.name}{cleaned}", f"  {names}"]
        return printable("\n".join(lines + [f"  {note}" for note in self.layout_diagnostics[:10]]))


def _outline(opened: Opened) -> None:
    opened.block = opened.piece.partition.outline()


def _filled_columns(candidates: set[str], opened: Opened) -> list[str]:
    batch = opened.batch
    return [name for name in candidates.copy() if batch[name].stored.null_count < batch.size]


def _described(dictionary: Dictionary, options: ReadOptions) -> Dictionary:
    """The schema with what the options say about the meaning of cells."""
    for option, attribute in (
        ("missing",) * 2,
        ("decimal",) * 2,
        ("date_format",) * 2,
        ("types", "declared_type"),
    ):
        given = getattr(options, option)
        if given is None:
            continue
        try:
            pairs = given.items() if isinstance(given, Mapping) else [(None, given)]
            settings = {
                name: value
                for key, value in pairs
                for name in (dictionary.names if key is None else dictionary.expand([key]))
            }
            if option == "date_format":
                for written in set(settings.values()):
                    date_pattern(written)
        except RuleError as error:
            raise InputError(f"read option `{option}`: {error.message}", error.code) from None
        # A typed column's numbers have no spelling.
        columns = (
            dictionary[name]
            for name in settings
            if option != "decimal"
            or (dictionary[name].holds_text and dictionary[name].locale != "machine")
        )
        dictionary = dictionary.updated(
            column.but(**{attribute: settings[column.name]}) for column in columns
        )
    return dictionary
