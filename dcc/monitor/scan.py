"""The one pass over a delivery.

Each partition leaves, per column, its distinct texts with their counts and a code for each cell.
Checks judge the distinct texts, and the codes lead back from a text to its rows. Both go to the
runtime's store, which moves to disk past its budget.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from dcc.engine.dataset import Dataset
from dcc.engine.pieces import Opened
from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.cells import Cells
from dcc.model.dictionary import Column
from dcc.model.digits import EMPTY, digit_texts
from dcc.model.hashing import regroup
from dcc.monitor.values import Values
from dcc.runtime.store import Store, Stored
from dcc.runtime.workers import Runtime

_VALUES_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Part:
    """One partition. The texts of the column with key k are `texts[edges[k]:edges[k + 1]]`."""

    first_row: int
    size: int
    texts: Stored
    edges: Ints
    coded: Stored

    def counted(self, column: Column) -> pa.Table:
        return self.texts.get()[self.edges[column.key] : self.edges[column.key + 1]]

    def values(self, column: Column) -> Values:
        return _values(column, self.counted(column))

    def codes(self, column: Column) -> Ints:
        """For each row, the place of its text in `values`."""
        return arrays.to_numpy(self.coded.get().column(column.key))


def _values(column: Column, counted: pa.Table) -> Values:
    return Values(column, arrays.single(counted["text"]), arrays.to_numpy(counted["count"]))


@dataclass(frozen=True)
class Scan:
    dataset: Dataset
    parts: Sequence[Part]
    runtime: Runtime

    def values(self, name: str) -> Iterator[Values]:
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


def _summarise(store: Store, with_rows: bool, opened: Opened) -> tuple[Stored, Ints, Stored]:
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


def scan(dataset: Dataset, runtime: Runtime, with_rows: bool = True) -> Scan:
    """Reads the delivery. Without `with_rows`, values can be counted but not traced to rows."""
    dataset = dataset.chunked(runtime.chunk_size)
    found = list(dataset.map(runtime, "Reading", partial(_summarise, runtime.store, with_rows)))
    parts = [
        Part(piece.first_row, piece.size or 0, *stored)
        for piece, stored in zip(dataset.pieces(), found, strict=True)
    ]
    return Scan(dataset, parts, runtime)
