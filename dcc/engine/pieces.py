"""A partition together with what the steps so far did to it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcc.formats.base import Partition, Rendered
from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.batch import Batch, Block, Overlay
from dcc.model.dictionary import Column, Dictionary
from dcc.model.lazy import lazy
from dcc.model.values.cells import Cells
from dcc.runtime.store import Store, Stored, by_key, store_by_key

# In a patch, this stands where a column's key would, for a record that is excluded.
EXCLUDED = -1


class Edit(NamedTuple):
    """One step's effect on one partition."""

    # Rows of `position`, `key` and `text`.
    patch: Stored | None = None
    # These two have a column per key, as long as the partition.
    added: Stored | None = None
    not_administered: Stored | None = None
    # Rows like a patch's, whose text says why the cell is missing.
    explained: Stored | None = None


def patch_table(positions: Ints, keys: Ints, text: pa.Array) -> pa.Table:
    columns = [arrays.from_numpy(numbers.astype(np.int32)) for numbers in (positions, keys)]
    return pa.table([*columns, text], ["position", "key", "text"])


def overlay_of(edits: Iterable[Edit]) -> Overlay:
    """The sum of some edits. The last change of a cell stands."""
    added: dict[int, pa.Array] = {}
    skipped: dict[int, arrays.Mask] = {}
    causes = []
    for edit in edits:
        added |= by_key(edit.added)
        for key, marks in by_key(edit.not_administered).items():
            skipped[key] = arrays.to_mask(marks) | skipped.get(key, False)
        causes.append(
            (
                edit.patch.get() if edit.patch else None,
                edit.explained.get() if edit.explained else None,
            )
        )
    tables = [patch for patch, _ in causes if patch is not None]
    if not sum(map(len, tables)):
        return Overlay(added=added, not_administered=skipped, causes=causes)
    patch = pa.concat_tables(tables)
    positions, keys = arrays.to_numpy(patch["position"]), arrays.to_numpy(patch["key"])
    cells = (keys.astype(np.int64) << 32) + positions
    order = np.argsort(cells, kind="stable")
    order = order[np.append(np.diff(cells[order]) != 0, True)]
    positions, keys, text = (
        positions[order],
        keys[order],
        arrays.take(arrays.single(patch["text"]), order),
    )
    starts = np.flatnonzero(arrays.run_starts(keys))
    changed = {
        int(keys[start]): (positions[start:stop], text.slice(start, stop - start))
        for start, stop in zip(starts, [*starts[1:], len(keys)], strict=True)
    }
    excluded = changed.pop(EXCLUDED, (positions[:0],))[0]
    return Overlay(excluded, changed, added, skipped, causes)


@dataclass(frozen=True)
class Piece:
    """Small and picklable. `first_row` and `size` are known once the source has been scanned."""

    partition: Partition
    first_row: int = 1
    size: int | None = None
    edits: tuple[Edit, ...] = ()
    # Source columns that an earlier pass kept, so that this one need not parse again.
    cache: Stored | None = None

    def edited(self, edit: Edit) -> Piece:
        return replace(self, edits=(*self.edits, edit))


class Opened:
    """A piece in the hands of one task. It loads the partition only if a column is not cached."""

    def __init__(self, piece: Piece, dictionary: Dictionary) -> None:
        self.piece, self.dictionary = piece, dictionary
        self._read: dict[int, Cells] = {}

    @lazy
    def block(self) -> Block:
        return self.piece.partition.load()

    @lazy
    def size(self) -> int:
        return self.block.size if self.piece.size is None else self.piece.size

    @lazy
    def _cached(self) -> dict[int, pa.Array]:
        return by_key(self.piece.cache)

    def source_cells(self, column: Column) -> Cells:
        if column.key not in self._read:
            cached = self._cached.get(column.key)
            self._read[column.key] = (
                self.block.cells(column) if cached is None else Cells.unpacked(cached, column)
            )
        return self._read[column.key]

    @lazy
    def overlay(self) -> Overlay:
        return overlay_of(self.piece.edits)

    @lazy
    def batch(self) -> Batch:
        return Batch.over(
            self.source_cells, self.dictionary, self.overlay, self.piece.first_row, self.size
        )

    def keep(self, keys: Iterable[int], store: Store) -> Stored | None:
        """A cache of these source columns for a later pass."""
        known = self.dictionary.by_key
        columns = [known[key] for key in keys if key in known and key not in self.overlay.added]
        if all(column.key in self._cached for column in columns):
            return self.piece.cache
        return store_by_key(
            store, {column.key: self.source_cells(column).packed() for column in columns}
        )

    def release(self) -> None:
        """Drops the block now: its cached views form a cycle, which would await the collector."""
        self.__dict__.clear()


def render(dictionary: Dictionary, piece: Piece) -> Rendered:
    return piece.partition.render(dictionary, overlay_of(piece.edits))
