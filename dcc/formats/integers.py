"""A typed column of integers. Checks read it narrow, and from then on it is held only so."""

from __future__ import annotations

import pyarrow as pa

from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.cells import Cells
from dcc.model.dictionary import Column
from dcc.model.values.parse import narrowed


class Integers:
    def __init__(self, kind: pa.DataType, held: pa.Array | pa.ChunkedArray) -> None:
        """`held` has the values of a column of the type `kind`, perhaps in a narrower one."""
        self._kind, self.held = kind, held

    @property
    def is_narrow(self) -> bool:
        return bool(self.held.type != self._kind)

    def _narrowed(self) -> pa.Array:
        if not self.is_narrow:
            self.held = narrowed(self.held)
        return self.held

    def _fetch(self, positions: Ints | None) -> pa.Array:
        held = self.held = arrays.single(self.held)
        if positions is None and not self.is_narrow:
            return held
        numbers, valid = arrays.to_numpy(held), arrays.present(held)
        if positions is not None:
            numbers, valid = numbers.take(positions), valid.take(positions)
        return arrays.from_numpy(numbers.astype(arrays.dtype_of(self._kind), copy=False), valid)

    def cells(self, column: Column) -> Cells:
        return Cells(column, len(self.held), self._fetch, narrow=self._narrowed)
