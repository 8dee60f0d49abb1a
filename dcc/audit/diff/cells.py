"""A run's cleaned and raw cells, without its input: the raw ones are the log, undone."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.actions import Exclude, Flag
from dcc.audit.run import Run
from dcc.errors import ReplayError
from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.batch import Batch, Overlay
from dcc.model.dictionary import Column, Dictionary
from dcc.model.findings import Log, concatenated
from dcc.model.lazy import lazy
from dcc.model.values import formats
from dcc.model.values.cells import Cells
from dcc.runtime.store import Store, Stored
from dcc.runtime.workers import Runtime
from dcc.table import OpenChunk

# Stands where a column's key would, in a log row about a whole record.
RECORD = -1


def read_log(run: Run, log: Log, columns: list[str]) -> pa.Table:
    return concatenated(run.log(log, columns), pa.schema(map(log.schema.field, columns)))


def _text(cells: Cells) -> pa.Array:
    if cells.column.readable:
        return cells.raw
    return arrays.texts([None if v is None else str(v) for v in cells.stored.to_pylist()])


def _as_text(store: Store, opened: OpenChunk) -> tuple[Stored, Ints | None, int]:
    """The partition's cells, the lines that its records stand on, and its number of lines."""
    block, dictionary = opened.block, opened.dictionary
    texts = pa.table([_text(opened.batch[name]) for name in dictionary.names], dictionary.names)
    lines = getattr(block, "records", None if block.blank_rows else np.arange(block.size))
    return store.put(texts), lines, block.size + block.blank_rows


def _read(run: Run, table: str, names: list[str], runtime: Runtime) -> pa.Table:
    """The cleaned or the excluded file as text, with one row for each record that was written."""
    manifest = run.manifest
    recorded = manifest.tables[table]
    if not recorded.rows:
        return pa.table([arrays.texts([])] * len(names), names)
    dataset = run.delivered(table).chunked(runtime.chunk_size)
    task = partial(_as_text, runtime.store)
    parts, lines, spans = zip(*dataset.map(runtime, "Reading", task), strict=True)
    cells = pa.concat_tables(part.get() for part in parts).rename_columns(names)
    if cells.num_rows == recorded.rows:
        return cells
    # A record emptied by cleaning reads back as an empty row.
    if sum(spans) != recorded.rows or any(some is None for some in lines):
        raise ReplayError(
            f"in {manifest.path(recorded.file)}, records emptied by cleaning cannot be told from "
            "empty rows. Exclude such records, or give the run an id column.",
            "RUNS_NOT_COMPARABLE",
        )
    starts = np.cumsum([0, *spans[:-1]])
    filled = np.concatenate([some + start for some, start in zip(lines, starts, strict=True)])
    return cells.take(arrays.from_numpy(*arrays.locate(filled, np.arange(recorded.rows))))


class RunCells:
    """Records are addressed by their place in the source, from 0, and columns by their key."""

    def __init__(self, run: Run, runtime: Runtime) -> None:
        self.run, self.lineage, self.size = run, run.lineage, run.summary.records
        self.manifest = manifest = run.manifest
        run.refuse_if_altered(manifest.tables)
        self.names = {key: name for name, key in self.lineage.final.items()}
        self._kept = _read(run, "cleaned", list(self.lineage.final), runtime)
        self.gone = _read(run, "excluded", list(manifest.columns), runtime)
        self.log = self._read_log()
        self.kept = np.ones(self.size, bool)
        self.kept[arrays.to_numpy(self.acts_on(RECORD)["record"])] = False
        if np.count_nonzero(self.kept) != self._kept.num_rows:
            what = f"the log in {manifest.folder} does not fit its cleaned file. Run `dcc verify`."
            raise ReplayError(what, "RUN_DAMAGED")
        self._places = np.where(self.kept, np.cumsum(self.kept), np.cumsum(~self.kept)) - 1

    def _read_log(self) -> pa.Table:
        columns = ["step", "row", "variable", "check_id", "action", "old_value", "new_value"]
        log = read_log(self.run, Log.audit, columns).filter(pc.field("row").is_valid())
        keys = self.lineage.keys_in(log, RECORD)
        keys[arrays.to_mask(pc.equal(log["action"], Exclude.name))] = RECORD
        records = arrays.from_numpy(arrays.to_numpy(log["row"]) - 1)
        return log.append_column("key", arrays.from_numpy(keys)).append_column("record", records)

    @lazy
    def columns(self) -> dict[int, Column]:
        """The cleaned columns as the file has them, by key."""
        if not self._kept.num_rows:
            return {key: Column(key=key, name=name) for key, name in self.names.items()}
        pairs = zip(self.names.items(), self.run.delivered("cleaned").dictionary, strict=True)
        return {key: column.but(key=key, name=name) for (key, name), column in pairs}

    @lazy
    def _declared(self) -> Dictionary:
        """`columns` with the types and formats that the run read them by."""
        manifest = self.manifest
        source = tuple(Column(key=key, name=name) for key, name in enumerate(manifest.columns))
        given = Dictionary(source, len(source)).with_options(manifest.input.options).by_key
        records, columns = {record.name: record for record in manifest.dictionary}, []
        for key, column in self.columns.items():
            own, record = given.get(key, column), records.get(column.name)
            if column.holds_text and column.locale != "machine":
                parts = ("decimal", "date_format", "year_cutoff")
                column = column.but(**{part: getattr(record or own, part) for part in parts})
                column = column.but(inferred=record.proved if record else ())
            is_text = record and record.type == "text" and "type" not in record.proved
            declared_type = "text" if is_text else own.declared_type
            missing = tuple(record.missing) if record else own.missing
            columns.append(column.but(declared_type=declared_type, missing=missing or None))
        return Dictionary(tuple(columns), 0, this_year=self.run.timestamp.year)

    def _evidence(self, column: Column) -> formats.Evidence:
        coded = pc.dictionary_encode(arrays.single(self._kept[column.name]))
        return Cells.of(coded, column.but(stored_as=None)).evidence()

    @lazy
    def _marked(self) -> dict[int, formats.Evidence]:
        """The evidence of the columns that can show the file's decimal mark."""
        return {
            column.key: self._evidence(column)
            for column in self._declared
            if column.holds_text
            and any(arrays.holds_any(part, ".,") for part in self._kept[column.name].chunks)
        }

    def format_of(self, key: int) -> Column:
        """A cleaned column with its type and format: the run's own, or what the cells prove."""
        column, found = self._declared.by_key[key], self._marked
        if column.holds_text and key not in found:
            found = found | {key: self._evidence(column)}
        known = replace(
            self._declared, columns=tuple(self._declared.by_key[k] for k in {key, *found})
        )
        return formats.infer(known, found).by_key[key]

    @lazy
    def acts(self) -> pa.Table:
        """The log rows that changed the data."""
        acts = self.log.filter(pc.field("action") != Flag.name)
        return acts.sort_by([("key", "ascending"), ("record", "ascending")]).combine_chunks()

    def acts_on(self, key: int) -> pa.Table:
        """The changes of a column, or the exclusions, in order of record and then of time."""
        start, stop = np.searchsorted(arrays.to_numpy(self.acts["key"]), [key, key + 1])
        return self.acts[start:stop]

    def cleaned(self, key: int, records: Ints) -> pa.Array:
        """The cleaned cells; null for an excluded record."""
        column = arrays.single(self._kept[self.names[key]])
        return arrays.take(column, self._places[records], self.kept[records])

    def raw(self, key: int, records: Ints) -> pa.Array:
        """The cells of a source column as they were read."""
        acts, gone = self.acts_on(key), ~self.kept[records]
        first, changed = arrays.locate(arrays.to_numpy(acts["record"]), records)
        return pc.coalesce(
            arrays.take(arrays.single(self.gone.column(key)), self._places[records], gone),
            arrays.take(arrays.single(acts["old_value"]), first, changed & ~gone),
            arrays.only(self.cleaned(key, records), ~changed),
        )

    @lazy
    def id_keys(self) -> list[int]:
        step = self.manifest.steps[0]
        return [self.lineage.seen_by[step.number][name] for name in step.id_columns]

    def ids(self, records: Ints, cleaned: bool) -> pa.Array:
        """The ids, as findings spell them; without an id column, the rows."""
        if not self.id_keys:
            return arrays.number_text(records + 1)
        columns = tuple(Column(key=key, name=str(key)) for key in self.id_keys)
        dictionary = Dictionary(columns, 0, tuple(self.id_keys))

        def read(column: Column) -> Cells:
            return Cells.of((self.cleaned if cleaned else self.raw)(column.key, records))

        return Batch(dictionary, read, Overlay(), 1, len(records)).ids

    def first_name(self, key: int) -> str:
        return self.lineage.names_of([key])[0]
