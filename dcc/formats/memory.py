"""Tables in memory: anything that exports an Arrow stream. They are written as Parquet."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import pyarrow as pa

from dcc.errors import InputError
from dcc.formats.base import Partition, Writer
from dcc.formats.tables import ColumnarSource
from dcc.model.hashing import content_hash
from dcc.model.lazy import lazy
from dcc.model.options import ReadOptions
from dcc.model.provenance import Provenance
from dcc.model.schema import Schema
from dcc.runtime.output import Sink
from dcc.runtime.store import Store


class MemorySource(ColumnarSource):
    name, suffix = "the table", ".parquet"
    slow_to_load = False

    def __init__(self, data: Any, options: ReadOptions) -> None:
        self.table, self.options = _as_table(data), ReadOptions()
        self.describe(self.table.schema, self.table)

    def partitions(self, chunk_size: int | None, store: Store) -> Iterator[Partition]:
        return self.sliced(self.table, chunk_size)

    @lazy
    def _content_hash(self) -> str:
        return content_hash(self.table)

    def provenance(self) -> Provenance:
        return Provenance(kind="memory", format="arrow", content_hash=self._content_hash)

    def writer(self, sink: Sink, schema: Schema, timestamp: datetime) -> Writer:
        from dcc.formats.parquet import ParquetWriter

        return ParquetWriter(sink, self.output_schema(schema), schema.columns)


def _as_table(data: Any) -> pa.Table:
    if isinstance(data, pa.Table):
        return data
    if type(data).__name__ in ("LazyFrame", "Series"):
        method = "collect" if type(data).__name__ == "LazyFrame" else "to_frame"
        raise InputError(
            f"cannot read a {type(data).__name__}. Call its .{method}() first.", "INPUT_TYPE"
        )
    if not hasattr(data, "__arrow_c_stream__"):
        raise InputError(
            f"cannot read a {type(data).__name__}. Pass a path, or a table of pyarrow, pandas, "
            "Polars or DuckDB.",
            "INPUT_TYPE",
        )
    if type(data).__module__.startswith("pandas"):
        data = data.copy()  # Arrow would share the frame's memory, which its owner may overwrite.
        if data.index.names == [None] and data.index.dtype.kind == "i":
            data = data.reset_index(
                drop=True
            )  # What filtering left of the row numbers is no column.
    try:
        return pa.RecordBatchReader.from_stream(data).read_all()
    except (pa.ArrowException, ValueError, TypeError) as error:
        # Arrow's first argument quotes the value, which may be sensitive; the last names the
        # column.
        message = f"the table does not convert to Arrow: {error.args[-1]}. Give each column one type and its own name."
        raise InputError(message, "INPUT_TYPE") from error
