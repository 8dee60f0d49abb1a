"""The findings of one partition, as a compact table sorted by check and then by record."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dcc.actions import ACTIONS
from dcc.checks.base import Check
from dcc.checks.results import Conclusions, Hits
from dcc.model import arrays
from dcc.model.arrays import TEXT, Ints, from_numpy
from dcc.model.batch import Batch
from dcc.model.dictionary import Dictionary
from dcc.model.findings import SEVERITIES
from dcc.runtime.store import Store, Stored

ACTION_NAMES = tuple(ACTIONS)
# Stands for no position, no column or no action.
NONE = -1


class Mode(IntEnum):
    ACTIONABLE = 0
    REPORT_ONLY = 1
    # It rests on taking a token such as `NA` as missing.
    DOUBTFUL = 2


FOUND = pa.schema(
    {
        **dict.fromkeys(["check", "position", "key"], pa.int32()),
        **dict.fromkeys(["mode", "own_action"], pa.int8()),
        # What all findings of one `Hits` share.
        **dict.fromkeys(
            ["variable", "code", "severity", "dimension"], pa.dictionary(pa.int32(), TEXT)
        ),
        **dict.fromkeys(["record_id", "value", "evidence", "suggestion", "method"], TEXT),
        # What sets the finding's id apart where check, record and variable do not.
        "suffix": TEXT,
    }
)


@dataclass(slots=True)
class Entry:
    """Findings of the check at `index`, at these positions of the partition."""

    index: int
    check: Check
    positions: Ints
    found: Hits | Conclusions


class Found(NamedTuple):
    stored: Stored
    # Findings per check and severity, and the records that each unit evaluated.
    counts: Ints
    evaluated: Ints


def _texts(entries: Sequence[Entry], part: Callable[[Any], Any]) -> pa.Array:
    parts = [part(entry.found) for entry in entries]
    if all(text is None for text in parts):
        return pa.nulls(sum(len(entry.positions) for entry in entries), TEXT)
    return pa.concat_arrays(
        [
            text
            if isinstance(text, pa.Array)
            else pa.repeat(arrays.literal(text), len(entry.positions))
            for entry, text in zip(entries, parts, strict=True)
        ]
    )


def _assemble(
    entries: Sequence[Entry], dictionary: Dictionary, record_ids: pa.Array, suffixes: pa.Array
) -> pa.Table:
    sizes = [len(entry.positions) for entry in entries]
    owner = np.repeat(np.arange(len(entries), dtype=np.int32), sizes)

    def numbers(dtype: Any, values: Sequence[int]) -> Ints:
        return np.array(values, dtype)[owner]

    def shared(values: Sequence[str | None]) -> pa.Array:
        return arrays.take(arrays.texts(values).dictionary_encode(), owner)

    found = [entry.found for entry in entries]
    modes = numbers(np.int8, [Mode.ACTIONABLE if f.actionable else Mode.REPORT_ONLY for f in found])
    for start, f in zip(np.cumsum(sizes) - sizes, found, strict=True):
        if isinstance(f, Hits) and f.doubtful is not None and f.actionable:
            modes[start + np.flatnonzero(f.doubtful)] = Mode.DOUBTFUL
    own = [
        ACTION_NAMES.index(f.action) if isinstance(f, Hits) and f.action else NONE for f in found
    ]
    columns = [
        from_numpy(numbers(np.int32, [entry.index for entry in entries])),
        from_numpy(np.concatenate([entry.positions for entry in entries]).astype(np.int32)),
        from_numpy(
            numbers(
                np.int32,
                [
                    dictionary[f.variable].key if f.variable and f.variable in dictionary else NONE
                    for f in found
                ],
            )
        ),
        from_numpy(modes),
        from_numpy(numbers(np.int8, own)),
        shared([f.variable for f in found]),
        shared([f.code for f in found]),
        shared([e.found.severity or e.check.severity for e in entries]),
        shared(
            [e.check.dimension or e.found.dimension or e.check.default_dimension for e in entries]
        ),
        record_ids,
        _texts(entries, lambda f: f.values),
        _texts(entries, lambda f: f.evidence),
        _texts(entries, lambda f: getattr(f, "suggestions", None)),
        _texts(entries, lambda f: getattr(f, "methods", None)),
        suffixes,
    ]
    return pa.Table.from_arrays(columns, schema=FOUND)


def _numbered(keys: Ints) -> pa.Array:
    """Null for the first of equal keys, then `again2`, `again3` and so on."""
    earlier = arrays.occurrence(keys)
    return arrays.only(arrays.concat("again", arrays.number_text(earlier + 1)), earlier > 0)


def on_records(entries: Sequence[Entry], batch: Batch) -> pa.Table:
    """The table of some `Hits`, in the order that they come."""
    if not entries:
        return FOUND.empty_table()
    positions = np.concatenate([entry.positions for entry in entries])
    # Without an id column the id is the row, which is known only once every partition is counted.
    record_ids = suffixes = pa.nulls(len(positions), TEXT)
    if batch.dictionary.id_keys:
        record_ids = batch.ids_at(batch.places_of(positions))
    cells: dict[tuple[int, str | None], int] = {}
    kinds = [cells.setdefault((entry.index, entry.found.variable), len(cells)) for entry in entries]
    if len(cells) < len(entries) or not all(np.diff(entry.positions).all() for entry in entries):
        suffixes = _numbered(
            (np.repeat(kinds, [len(entry.positions) for entry in entries]) << 32) + positions
        )
    return _assemble(entries, batch.dictionary, record_ids, suffixes)


def on_no_record(
    conclusions: Sequence[tuple[int, Check, Conclusions]], dictionary: Dictionary
) -> pa.Table:
    """The table of findings on groups, on absent records and on the whole."""
    entries, suffixes = [], []
    for index, check, found in conclusions:
        if found.groups is not None:
            suffix = arrays.concat("group=", arrays.escape(found.groups, "\\:"))
        elif found.record_ids is not None:
            suffix = pa.repeat(arrays.literal("absent"), len(found.record_ids))
        else:
            suffix = pa.repeat(
                arrays.literal("table"),
                1 if isinstance(found.evidence, str) else len(found.evidence),
            )
        entries.append(Entry(index, check, np.full(len(suffix), NONE), found))
        suffixes.append(suffix)
    if not sum(map(len, suffixes)):
        return FOUND.empty_table()
    record_ids, suffix = _texts(entries, lambda f: f.record_ids), pa.concat_arrays(suffixes)
    table = _assemble(entries, dictionary, record_ids, suffix)
    parts = [table[name].cast(TEXT) for name in ("check", "variable")]
    again = _numbered(
        arrays.encode(arrays.concat(parts[0], "\0", parts[1], "\0", record_ids, "\0", suffix))[0]
    )
    suffix = arrays.concat(suffix, arrays.only(arrays.concat(":", again), arrays.present(again)))
    return table.set_column(FOUND.get_field_index("suffix"), "suffix", suffix)


def keep(tables: Sequence[pa.Table], checks: int, evaluated: Ints, store: Store) -> Found:
    """Sorts and stores a partition's findings. Those on one record keep the order they come in."""
    table = pa.concat_tables(
        [table for table in tables if table.num_rows] or tables[:1]
    ).combine_chunks()
    check = arrays.to_numpy(table["check"])
    order = (check.astype(np.int64) << 32) + arrays.to_numpy(table["position"])
    counts = np.bincount(3 * check + severity_codes(table), minlength=3 * checks).reshape(checks, 3)
    if (order[1:] < order[:-1]).any():
        table = table.take(from_numpy(np.argsort(order, kind="stable")))
    return Found(store.put(table), counts, evaluated)


def severity_codes(table: pa.Table) -> Ints:
    """Each finding's place in SEVERITIES."""
    severity = arrays.single(table["severity"])
    codes = np.array([SEVERITIES.index(name.as_py()) for name in severity.dictionary], np.int32)
    return codes[arrays.to_numpy(severity.indices)]
