"""A fit's verdicts on single records, kept in the store so that the fit itself stays small."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.batch import Batch
from dcc.runtime.store import Store, Stored


@dataclass(frozen=True)
class ByRow:
    """Tables with an ascending column `row`, one for each bucket of the summaries."""

    parts: Sequence[Stored]

    @classmethod
    def of(cls, tables: Iterable[pa.Table], store: Store) -> ByRow:
        return cls([store.put(table.combine_chunks()) for table in tables])

    def within(self, batch: Batch) -> tuple[Ints, pa.Table]:
        """The places of the batch's records that have a verdict, ascending, and their verdicts."""
        ends, slices = [batch.first_row, batch.first_row + batch.span], []
        for part in self.parts:
            table = part.get()
            start, stop = np.searchsorted(arrays.to_numpy(table["row"]), ends)
            slices.append(table[start:stop])
        table = pa.concat_tables(slices)
        rows = arrays.to_numpy(table["row"])
        order = np.argsort(rows, kind="stable")
        return batch.places_of(rows[order] - batch.first_row), table.take(arrays.from_numpy(order))


def positions(batch: Batch, places: Ints) -> pa.Array:
    """The column `position` of a summary of these records."""
    return arrays.from_numpy(batch.positions_of(places).astype(np.int32))
