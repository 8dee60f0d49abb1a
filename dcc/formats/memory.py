"""Tables in memory: anything that exports an Arrow stream. They are written as Parquet."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import pyarrow as pa

from dcc.errors import InputError
from dcc.formats.base import Partition, Writer
from dcc.formats.tables import ColumnarSource, TablePartition, slices
from dcc.model.arrays import BLOCK_ROWS
from dcc.model.dictionary import Dictionary
from dcc.model.lazy import lazy
from dcc.model.options import ReadOptions
from dcc.model.provenance import Provenance, content_hash
from dcc.runtime.output import Sink
from dcc.runtime.store import Store
from dcc.runtime.workers import even_share, may_use_threads

_LONGEST_ROWS, _LONGEST_BYTES = 4 * BLOCK_ROWS, 128 << 20


class MemorySource(ColumnarSource):
    name, suffix = "the table", ".parquet"
    slow_to_load = False

    def __init__(self, data: Any, options: ReadOptions) -> None:
        self._frame = _own_frame(data) if _is_pandas(data) else None
        self.table = _as_table(data if self._frame is None else self._frame)
        self.options = ReadOptions()
        self.describe(self.table.schema, self.table)

    def partitions(self, chunk_size: int | None, store: Store) -> Iterator[Partition]:
        # Slices cost no memory, and long ones keep the threads out of each other's way.
        rows, size = self.table.num_rows, max(1, self.table.get_total_buffer_size())
        longest = min(max(rows * _LONGEST_BYTES // size, BLOCK_ROWS), _LONGEST_ROWS)
        for table in slices(self.table, chunk_size or even_share(rows, BLOCK_ROWS, longest)):
            yield TablePartition(table, self.columns)

    @lazy
    def _content_hash(self) -> str:
        return content_hash(self.table)

    def provenance(self) -> Provenance:
        return Provenance(kind="memory", format="arrow", content_hash=self._content_hash)

    def writer(self, sink: Sink, dictionary: Dictionary, timestamp: datetime) -> Writer:
        from dcc.formats.parquet import ParquetWriter

        return ParquetWriter(sink, self.output_schema(dictionary), dictionary.columns)


def _is_pandas(data: Any) -> bool:
    return type(data).__module__.startswith("pandas") and hasattr(data, "index")


def _own_frame(frame: Any) -> Any:
    """A pandas frame that its owner cannot overwrite, since Arrow will share its memory."""
    # From version 3 pandas copies on writing, for as long as a shallow copy is alive.
    frame = frame.copy(deep=int(sys.modules["pandas"].__version__.partition(".")[0]) < 3)
    if hasattr(frame, "columns") and frame.index.names == [None] and frame.index.dtype.kind == "i":
        return frame.reset_index(drop=True)  # What filtering left of the row numbers is no column.
    return frame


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
    try:
        if _is_pandas(data) and hasattr(data, "columns") and not may_use_threads():
            return pa.Table.from_pandas(data, nthreads=1)
        return pa.RecordBatchReader.from_stream(data).read_all()
    except (pa.ArrowException, ValueError, TypeError) as error:
        # Arrow's first argument quotes the value, which may be sensitive; the last names the
        # column.
        message = f"the table does not convert to Arrow: {error.args[-1]}. Give each column one type and its own name."
        raise InputError(message, "INPUT_TYPE") from error
