"""The formats that cleaned data can be converted to, whatever it was read from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import InputError, PlanError
from dcc.formats.base import Writer
from dcc.formats.delimited.lines import as_lines
from dcc.formats.delimited.quotes import Dialect
from dcc.formats.labels import labelled
from dcc.formats.records.source import JsonWriter
from dcc.formats.records.splice import key_of, typed_as_json
from dcc.formats.stat.storage import keeps_labels, unfit
from dcc.formats.stat.writer import StatWriter
from dcc.formats.text import TextWriter
from dcc.formats.workbook import cells
from dcc.formats.workbook.writer import LONG_TEXT, SheetWriter, too_long
from dcc.model import arrays
from dcc.model.arrays import Ints, Mask
from dcc.model.dictionary import Column
from dcc.model.options import ReadOptions
from dcc.model.values import typed_text
from dcc.model.values.numbers import matching
from dcc.runtime.output import Sink

_COMMAS = Dialect(ord(","), ord('"'))


class Target(ABC):
    """A format to write. `encode` works on any stretch of rows, so partitions do it in parallel."""

    libraries: tuple[str, ...] = ()

    def __init__(self, name: str) -> None:
        self.name, self.suffix = name, f".{name}"

    @property
    def read_options(self) -> ReadOptions:
        """Options that read the written file back without a guess."""
        return ReadOptions(format=self.name)

    def writer(
        self, sink: Sink, schema: pa.Schema, columns: Sequence[Column], timestamp: datetime
    ) -> Writer:
        """A writer that takes tables of plain values."""
        columns = [c.but(name=f.name, stored_as=f) for c, f in zip(columns, schema, strict=True)]
        return _CheckingWriter(self, columns, self.open(sink, columns, timestamp))

    @abstractmethod
    def open(self, sink: Sink, columns: Sequence[Column], timestamp: datetime) -> Writer:
        """A writer for the parts that `encode` gives. Every column has its `stored_as`."""

    def encode(self, table: pa.Table, columns: Sequence[Column], rows: Ints) -> Any:
        """Raises a PlanError for a value that cannot be held. `rows` are for its message."""
        plain = [typed_text.plain(arrays.single(column)) for column in table.columns]
        faults = []
        for stored, column in zip(plain, columns, strict=True):
            if (limit := self._unfit(stored, column)) and limit[0].any():
                faults.append(f"row {rows[limit[0].argmax()]}, column '{column.name}': {limit[1]}")
        if faults:
            message = (
                f"the data cannot be written as {self.name}. Clean these or choose another format:"
            )
            raise PlanError(message, "VALUE_UNFIT", faults)
        return self._encode(plain, columns)

    def as_read(self, stored: pa.Array, column: Column) -> pa.Array:
        """The values, or their text, as reading the written file gives them."""
        return stored

    def keeps_labels(self, column: Column) -> bool:
        return not (column.label or column.value_labels)

    def keeps_codes(self, column: Column) -> bool:
        """Whether the file will still say which of the column's values mean missing."""
        return not (column.codes or column.code_range)

    def _unfit(self, stored: pa.Array, column: Column) -> tuple[Mask, str] | None:
        if column.readable:
            return None
        return np.ones(len(stored), bool), f"the format has no {column.storage}"

    def _encode(self, plain: list[pa.Array], columns: Sequence[Column]) -> Any:
        return pa.table(plain, [column.name for column in columns])


class _CheckingWriter:
    def __init__(self, target: Target, columns: Sequence[Column], writer: Writer) -> None:
        self._target, self._columns, self._writer, self._rows = target, columns, writer, 0

    def write(self, part: pa.Table) -> None:
        rows = np.arange(1, part.num_rows + 1) + self._rows
        self._writer.write(self._target.encode(part, self._columns, rows))
        self._rows += part.num_rows

    def close(self) -> str:
        return self._writer.close()


def _schema(columns: Sequence[Column]) -> pa.Schema:
    return pa.schema([labelled(column.stored_as, column) for column in columns])


class _Csv(Target):
    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(
            format="csv", encoding="utf-8", delimiter=",", quote='"', skip=0, header_rows=1
        )

    def open(self, sink: Sink, columns: Sequence[Column], timestamp: datetime) -> Writer:
        sink.write(as_lines([arrays.texts([column.name]) for column in columns], _COMMAS))
        return TextWriter(sink)

    def _encode(self, plain: list[pa.Array], columns: Sequence[Column]) -> Any:
        return as_lines(list(map(typed_text.to_text, plain)), _COMMAS)


class _Arrow(Target):
    def keeps_labels(self, column: Column) -> bool:
        return True

    def keeps_codes(self, column: Column) -> bool:
        return True

    def _unfit(self, stored: pa.Array, column: Column) -> tuple[Mask, str] | None:
        return None

    def _kind(self, kind: pa.DataType) -> pa.DataType:
        """Parquet has no seconds, and gives them back as milliseconds."""
        if self.name == "parquet" and pa.types.is_timestamp(kind) and kind.unit == "s":
            return pa.timestamp("ms", kind.tz)
        nearest = {pa.time32("s"): pa.time32("ms"), pa.date64(): pa.date32()}
        return nearest.get(kind, kind) if self.name == "parquet" else kind

    def open(self, sink: Sink, columns: Sequence[Column], timestamp: datetime) -> Writer:
        from dcc.formats.feather import FeatherWriter
        from dcc.formats.parquet import ParquetWriter

        schema = pa.schema([f.with_type(self._kind(f.type)) for f in _schema(columns)])
        return (ParquetWriter if self.name == "parquet" else FeatherWriter)(sink, schema, columns)

    def _encode(self, plain: list[pa.Array], columns: Sequence[Column]) -> Any:
        return super()._encode([one.cast(self._kind(one.type)) for one in plain], columns)


class _Json(Target):
    def open(self, sink: Sink, columns: Sequence[Column], timestamp: datetime) -> Writer:
        return JsonWriter(sink, *((b"[\n", b"\n]\n") if self.name == "json" else (b"", b"")))

    def as_read(self, stored: pa.Array, column: Column) -> pa.Array:
        if column.readable:
            return stored
        listed = stored.to_pylist()
        return arrays.texts(
            [None if v is None else msgspec.json.encode(v).decode() for v in listed]
        )

    def _unfit(self, stored: pa.Array, column: Column) -> tuple[Mask, str] | None:
        if pa.types.is_floating(stored.type):
            return arrays.to_mask(pc.invert(pc.is_finite(stored))), "JSON has only finite numbers"
        is_nested = stored.type.num_fields and "binary" not in str(stored.type)
        return None if is_nested else super()._unfit(stored, column)

    def _tokens(self, stored: pa.Array, column: Column) -> pa.Array:
        if not column.readable:
            return self.as_read(stored, column).fill_null("null")
        tokens = typed_as_json(stored)
        if column.held_as != "json" or stored.type != arrays.TEXT:
            return tokens
        places = np.flatnonzero(matching(stored, r"^[\[{]"))
        nested = list(map(_on_one_line, arrays.take(stored, places).to_pylist()))
        return pc.coalesce(arrays.scatter(arrays.texts(nested), places, len(stored)), tokens)

    def _encode(self, plain: list[pa.Array], columns: Sequence[Column]) -> Any:
        parts: list[str | pa.Array] = []
        for stored, column in zip(plain, columns, strict=True):
            parts += [
                f"{',' if parts else '{'}{key_of(column.name)}:",
                self._tokens(stored, column),
            ]
        return arrays.content(arrays.concat(*parts, "},\n" if self.name == "json" else "}\n"))


def _on_one_line(text: str) -> str | None:
    """A list or an object that was read from JSON; None for text that only starts like one."""
    try:
        return msgspec.json.format(text, indent=-1) if "\n" in text else _valid(text)
    except msgspec.DecodeError:
        return None


def _valid(text: str) -> str:
    msgspec.json.decode(text, type=msgspec.Raw)
    return text


class _Xlsx(Target):
    libraries = ("python-calamine",)

    @property
    def read_options(self) -> ReadOptions:
        return ReadOptions(format="xlsx", skip=0, header_rows=1)

    def open(self, sink: Sink, columns: Sequence[Column], timestamp: datetime) -> Writer:
        names = [column.name for column in columns]
        header = cells.as_table([cells.strings([name]) for name in names])
        return SheetWriter(sink, names, [header], "data", timestamp)

    def as_read(self, stored: pa.Array, column: Column) -> pa.Array:
        return cells.from_typed(stored).text

    def _unfit(self, stored: pa.Array, column: Column) -> tuple[Mask, str] | None:
        if stored.type == arrays.TEXT:
            return too_long(stored), LONG_TEXT
        return super()._unfit(stored, column)

    def _encode(self, plain: list[pa.Array], columns: Sequence[Column]) -> Any:
        return cells.as_table(list(map(cells.from_typed, plain)))


class _Stat(Target):
    libraries = ("pyreadstat",)

    def keeps_labels(self, column: Column) -> bool:
        typed = column.but(stored_as=column.stored_as or pa.field("", arrays.TEXT))
        return keeps_labels(typed, self.name)

    def keeps_codes(self, column: Column) -> bool:
        return self.name == "sav" or super().keeps_codes(column)

    def open(self, sink: Sink, columns: Sequence[Column], timestamp: datetime) -> Writer:
        return StatWriter(sink, _schema(columns), columns, timestamp, self.name)

    def _unfit(self, stored: pa.Array, column: Column) -> tuple[Mask, str] | None:
        return super()._unfit(stored, column) or unfit(stored, column, self.name)


TARGETS: dict[str, type[Target]] = {
    "csv": _Csv,
    "parquet": _Arrow,
    "feather": _Arrow,
    "jsonl": _Json,
    "json": _Json,
    "xlsx": _Xlsx,
    "sav": _Stat,
    "dta": _Stat,
}


def target_for(name: str) -> Target:
    wanted = name.lower().removeprefix(".")
    wanted = {"spss": "sav", "stata": "dta", "excel": "xlsx", "ndjson": "jsonl"}.get(wanted, wanted)
    if wanted not in TARGETS:
        raise InputError(
            f"dcc does not write '{name}'. The formats are: {', '.join(TARGETS)}.", "OPTION"
        )
    return TARGETS[wanted](wanted)
