"""Hashes of values, which do not depend on how the values are chunked or encoded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import xxhash

from dcc.model import arrays
from dcc.model.values import typed_text

BLOCK_ROWS = 65_536


def regroup(tables: Iterable[pa.Table], rows: int = BLOCK_ROWS) -> Iterator[pa.Table]:
    """The same rows in contiguous tables of a fixed length, however they arrived."""
    regrouper = Regrouper(rows)
    for table in tables:
        yield from regrouper.push(table)
    yield from regrouper.flush()


class Regrouper:
    """`regroup`, for a caller who is handed the tables one at a time."""

    def __init__(self, rows: int = BLOCK_ROWS) -> None:
        self._rows, self._held = rows, 0
        self._pending: list[pa.Table] = []

    def push(self, table: pa.Table) -> Iterator[pa.Table]:
        self._pending.append(table)
        self._held += table.num_rows
        while self._held >= self._rows:
            joined = pa.concat_tables([part for part in self._pending if part.num_rows])
            self._pending, self._held = [joined.slice(self._rows)], self._held - self._rows
            yield joined.slice(0, self._rows).combine_chunks()

    def flush(self) -> Iterator[pa.Table]:
        if self._held:
            yield pa.concat_tables(
                [part for part in self._pending if part.num_rows]
            ).combine_chunks()
        self._pending, self._held = [], 0


class ContentHash:
    """xxh3-128 over a table's names, types and values, fed in the blocks that `regroup` gives."""

    def __init__(self, schema: pa.Schema, leave_out: Iterable[str] = ()) -> None:
        left_out = set(leave_out)
        self._places = [place for place, name in enumerate(schema.names) if name not in left_out]
        self._hash = xxhash.xxh3_128()
        for place in self._places:
            kind = schema.field(place).type
            kind = kind.value_type if pa.types.is_dictionary(kind) else kind
            described = [
                schema.names[place],
                "string" if typed_text.is_text(kind) else _type_name(kind),
            ]
            self._hash.update("".join(f"{len(text)}:{text}" for text in described).encode())

    def update(self, block: pa.Table) -> None:
        for place in self._places:
            self._feed(arrays.single(block.column(place)))

    def _feed(self, column: pa.Array) -> None:
        column = typed_text.plain(column)
        if isinstance(column, pa.ExtensionArray):
            column = column.storage
        kind, valid = column.type, arrays.present(column)
        self._hash.update(len(column).to_bytes(8, "little"))
        self._hash.update(np.packbits(valid).data)
        if column.null_count and (pa.types.is_integer(kind) or kind == pa.float64()):
            # Zero in place of null is much quicker to make than the values without it.
            self._hash.update((arrays.to_numpy(column).view(f"u{kind.byte_width}") * valid).data)
            return
        column = column.drop_null() if column.null_count else column
        if not len(column):
            return
        if pa.types.is_struct(kind):
            for child in column.flatten():
                self._feed(child)
        elif pa.types.is_map(kind):
            entry = pa.struct([kind.key_field, kind.item_field])
            self._feed(column.cast(pa.list_(entry)))
        elif kind.num_fields:
            self._feed(column.value_lengths().cast(pa.int64()))
            self._feed(column.flatten())
        elif kind == pa.bool_():
            self._hash.update(np.packbits(arrays.to_mask(column)).data)
        elif kind in (arrays.TEXT, pa.binary(), pa.large_binary()):
            column = column.cast(pa.binary())
            self._hash.update(np.diff(arrays.layout(column)[0]).data)
            self._hash.update(arrays.content(column).data)
        else:
            width = kind.byte_width
            self._hash.update(column.buffers()[1].slice(column.offset * width, len(column) * width))

    def hexdigest(self) -> str:
        return self._hash.hexdigest()


def _type_name(kind: pa.DataType) -> str:
    # A list's field is called `item` in memory and `element` in Parquet, so names are left out.
    if pa.types.is_struct(kind):
        return f"struct<{','.join(f'{child.name}:{_type_name(child.type)}' for child in kind)}>"
    if kind.num_fields:
        return f"list<{_type_name(kind.field(0).type)}>"
    return str(kind)


def content_hash(table: pa.Table) -> str:
    digest = ContentHash(table.schema)
    for block in regroup([table]):
        digest.update(block)
    return digest.hexdigest()
