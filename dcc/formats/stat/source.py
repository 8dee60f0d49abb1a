"""An SPSS, Stata or SAS file as a source. It is read whole: ReadStat cannot resume a file."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyreadstat

from dcc.errors import InputError
from dcc.formats.base import Partition, Writer, check_width, format_loss
from dcc.formats.blob import Blob
from dcc.formats.registry import format_of, written_format
from dcc.formats.stat.storage import DISPLAY, MEASURE, PROGRAMS, TAGGED, WIDTH, Variable, as_shown
from dcc.formats.stat.writer import StatWriter
from dcc.formats.tables import ColumnarFile, TablePartition, labelled, slices
from dcc.model import arrays
from dcc.model.arrays import Mask
from dcc.model.dictionary import Column, Dictionary
from dcc.model.options import ReadOptions
from dcc.model.values import typed_text
from dcc.runtime.output import Sink
from dcc.runtime.store import Store

_FAMILIES = {"sav": "sav", "por": "sav", "dta": "dta", "sas7bdat": "sas", "xpt": "sas"}
_NO_REASON = "user-missing"


@dataclass(frozen=True)
class StatPartition(TablePartition):
    family: str

    def unfit(self, column: Column, text: pa.Array) -> tuple[Mask, str] | None:
        if self.family == "sas":
            return None
        if column.storage is not None:
            if typed_text.unfit(text, column.stored_as, column.storage).any():
                return None  # The planner reports what the type cannot hold.
            text = typed_text.from_text(text, column.storage)
        return Variable(column, self.family).unfit(text)


class StatSource(ColumnarFile):
    slow_to_load = False
    libraries = ("pyreadstat",)

    def __init__(self, blob: Blob, options: ReadOptions) -> None:
        self.format = format_of(blob.name, options)
        self._family = _FAMILIES[self.format]
        super().__init__(
            blob, options, PROGRAMS[self._family], *["encoding"] * (self.format != "por")
        )
        self.suffix = f".{written_format(self.options)}"
        data, self._meta = self._read(options.encoding)
        check_width(len(data), self.name)
        fields, columns = [], []
        for name in list(data):
            columns.append(self._values(name, data.pop(name)))
            fields.append(self._field(name, columns[-1].type))
        self._table = pa.Table.from_arrays(columns, schema=pa.schema(fields))
        self.describe(self._table.schema)
        lost = {
            "multiple-response sets": self._meta.mr_sets,
            "notes": self._family != "sav" and self._meta.notes,
        }
        self.diagnostics += tuple(
            format_loss(f"The file's {what} are left out.") for what, held in lost.items() if held
        )

    def _read(self, encoding: str | None) -> tuple[dict[str, list[Any]], Any]:
        reader = getattr(
            pyreadstat, "read_xport" if self.format == "xpt" else f"read_{self.format}"
        )
        keywords: dict[str, Any] = {"encoding": encoding} if encoding else {}
        if self.format not in ("por", "xpt"):
            keywords["user_missing"] = True
        file = io.BytesIO(bytes(self.blob.read(0, self.blob.size)))
        try:
            data, meta = reader(
                file, output_format="dict", disable_datetime_conversion=True, **keywords
            )
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError) as error:
            raise InputError(
                f"{self.name} cannot be read as a file of {PROGRAMS[self._family]}: {error}. If "
                "the file is whole, set the read option `format` or `encoding`.",
                "INPUT_MALFORMED",
            ) from error
        return data, meta

    def _values(self, name: str, cells: list[Any]) -> pa.Array:
        stored, display = self._meta.readstat_variable_types[name], self._display(name)
        if stored == "string":
            return typed_text.to_text(arrays.texts(cells))
        if not self._meta.missing_user_values.get(name):
            kind = pa.int64() if stored.startswith("int") else pa.float64()
            return as_shown(pa.array(cells, kind), display, self._family)
        # `.a` to `.z` are no numbers, so such a column is text whose cells are judged one by one.
        held = np.array(cells, object)
        tagged = np.flatnonzero(np.fromiter(map(type, cells), object, len(cells)) == str)  # noqa: E721
        tags = arrays.concat(".", arrays.texts(held[tagged].tolist()))
        held[tagged] = None
        text = typed_text.to_text(as_shown(pa.array(held, pa.float64()), display, self._family))
        return arrays.replace(text, tagged, tags)

    def _display(self, name: str) -> str:
        return self._meta.original_variable_types.get(name) or ""

    def _field(self, name: str, kind: pa.DataType) -> pa.Field:
        meta = self._meta
        is_number = meta.readstat_variable_types[name] != "string"

        def spelled(value: Any) -> str:
            if isinstance(value, str):
                return f".{value}" if is_number else value
            shown = as_shown(pa.array([value], pa.float64()), self._display(name), self._family)
            return str(
                typed_text.to_text(shown if pa.types.is_temporal(kind) else pa.array([value]))[0]
            )

        labels = {spelled(v): text for v, text in meta.variable_value_labels.get(name, {}).items()}
        bounds = [(ends["lo"], ends["hi"]) for ends in meta.missing_ranges.get(name, ())]
        codes = [low for low, high in bounds if low == high]
        codes += meta.missing_user_values.get(name, [])
        column = Column(
            key=0,
            name=name,
            label=meta.column_names_to_labels.get(name) or None,
            value_labels=labels,
            codes={code: labels.get(code, _NO_REASON) for code in map(spelled, codes)},
            code_range=next((ends for ends in bounds if ends[0] != ends[1]), None),
        )
        extras = {
            DISPLAY[self._family]: self._display(name),
            MEASURE: meta.variable_measure.get(name),
            WIDTH: meta.variable_display_width.get(name),
            TAGGED: is_number and kind == arrays.TEXT and self._family,
        }
        metadata = {key: str(value) for key, value in extras.items() if value}
        return labelled(pa.field(name, kind, metadata=metadata), column)

    def partitions(self, chunk_size: int | None, store: Store) -> Iterator[Partition]:
        for table in slices(self._table, chunk_size):
            yield StatPartition(table, self.columns, self._family)

    def writer(self, sink: Sink, dictionary: Dictionary, timestamp: datetime) -> Writer:
        target = self.output_schema(dictionary)
        if self._family == "sas":
            from dcc.formats.parquet import ParquetWriter

            return ParquetWriter(sink, target, dictionary.columns)
        about = {"file_label": self._meta.file_label or ""}
        if self._family == "sav":
            about["note"] = self._meta.notes
        columns = [c.but(name=f.name, stored_as=f) for c, f in zip(dictionary, target, strict=True)]
        return StatWriter(sink, columns, timestamp, self._family, **about)
