"""What the partitions say to a cross-record check's `fit`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dcc.model import arrays
from dcc.model.keys import hash_texts
from dcc.model.statistics import Stream
from dcc.runtime.store import Store, Stored

BUCKET_BYTES = 32 << 20


@dataclass(frozen=True)
class Summaries:
    """One table per partition, in order, each with the source row at which the partition starts.

    A summary's column `position` comes back as `row`, the record's row in the source.
    """

    parts: Sequence[tuple[Stored, int]]
    store: Store

    def __iter__(self) -> Iterator[pa.Table]:
        for stored, first_row in self.parts:
            table = stored.get()
            if "position" in table.column_names:
                rows = arrays.to_numpy(table["position"]).astype(np.int64) + first_row
                table = table.drop_columns("position").append_column("row", arrays.from_numpy(rows))
            yield table

    def whole(self) -> pa.Table:
        return pa.concat_tables(self)

    def stream(self, column: str = "value") -> Stream:
        """Exact statistics of a float64 column without nulls or NaN, in bounded memory."""
        return Stream(lambda: (arrays.to_numpy(stored.get()[column]) for stored, _ in self.parts))

    def buckets(self, key: str) -> Iterator[pa.Table]:
        """All rows, in tables that fit in memory. Equal keys share a table, in their source order.

        `key` names a column of text, plain or dictionary-encoded, or of 64-bit hashes.
        """
        count = 1 + sum(stored.nbytes for stored, _ in self.parts) // BUCKET_BYTES
        if count == 1:
            yield self.whole()
            return
        dealt = []
        for table in self:
            bucket = (_hashes(arrays.single(table[key])) >> np.uint64(32)) % np.uint64(count)
            order = np.argsort(bucket.astype(np.min_scalar_type(count)), kind="stable")
            edges = np.searchsorted(bucket[order], np.arange(count + 1, dtype=np.uint64))
            dealt.append((self.store.put(table.take(arrays.from_numpy(order))), edges))
        for number in range(count):
            yield pa.concat_tables(
                stored.rows(edges[number], edges[number + 1] - edges[number])
                for stored, edges in dealt
            )


def _hashes(keys: pa.Array) -> arrays.Ints:
    if pa.types.is_dictionary(keys.type):
        return hash_texts(keys.dictionary)[arrays.to_numpy(keys.indices)]
    return arrays.to_numpy(keys) if keys.type == pa.uint64() else hash_texts(keys)
