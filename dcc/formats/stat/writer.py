"""Writes SPSS and Stata files with their labels. pyreadstat takes the whole table at once."""

from __future__ import annotations

import shutil
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import InputError, PlanError
from dcc.formats.base import Target, Writer
from dcc.formats.stat import storage
from dcc.formats.stat.storage import PROGRAMS, Variable
from dcc.formats.tables import text_hasher
from dcc.model import arrays
from dcc.model.arrays import TEXT, Mask
from dcc.model.dictionary import Column
from dcc.model.values import typed_text
from dcc.model.values.numbers import matching
from dcc.runtime.output import Sink
from dcc.runtime.store import Store

_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905


class StatWriter:
    """The content hash is of the stored numbers, whatever type their format gives them."""

    def __init__(
        self, sink: Sink, columns: Sequence[Column], timestamp: datetime, family: str, **about: Any
    ) -> None:
        if sink.path and not find_spec("polars"):
            raise InputError(
                f"writing {PROGRAMS[family]} files needs the extra `stat`: install "
                '"dcc-clean[stat]", or choose another format with --format.',
                "MISSING_EXTRA",
            )
        names = [column.name for column in columns]
        storage.check_names(names, family)
        self._sink, self._time, self._family, self._about = sink, timestamp, family, about
        self._variables = [Variable(column, family) for column in columns]
        self._hash = text_hasher(names)
        self._parts: list[list[pa.Array]] = []
        self.write(
            pa.table([typed_text.plain(pa.nulls(0, c.stored_as.type)) for c in columns], names)
        )

    def write(self, part: pa.Table) -> None:
        stored = list(map(Variable.stored, self._variables, map(arrays.single, part.columns)))
        self._hash.write(pa.table(list(map(_hashed, self._variables, stored)), part.column_names))
        if self._sink.path:
            self._parts.append(stored)

    def close(self) -> str:
        if self._sink.path:
            store = Store()
            self._save(path := store.new_file())
            with open(path, "rb") as file:
                self._sink.write(self._stamped(file.read(1024)))
                shutil.copyfileobj(file, self._sink, 1 << 20)
            store.close()
        return self._hash.close()

    def _stamped(self, start: bytes) -> bytes:
        """ReadStat writes the clock's time into the header, and it must be the run's."""
        time, month = self._time, _MONTHS[self._time.month - 1]
        if self._family == "sav":
            return start[:92] + f"{time:%d} {month} {time:%y%H:%M:%S}".encode() + start[109:]
        at = start.index(b"</timestamp>")
        return start[: at - 17] + f"{time:%d} {month} {time:%Y %H:%M}".encode() + start[at:]

    def _save(self, path: str) -> None:
        import pyreadstat

        # pyreadstat writes from a data frame only. This is the one use of one, hence the extra.
        polars, family = import_module("polars"), self._family
        keywords: dict[str, dict[str, Any]] = defaultdict(dict)
        series = []
        for variable, parts in zip(self._variables, zip(*self._parts, strict=True), strict=True):
            name, stored, settings = (
                variable.column.name,
                pa.concat_arrays(parts),
                _settings(variable),
            )
            if variable.is_tagged:
                cells = np.array(variable.untagged(stored).to_pylist(), object)
                tagged = matching(stored, storage.TAG)
                cells[tagged] = pc.utf8_ltrim(
                    stored.filter(arrays.from_numpy(tagged)), "."
                ).to_pylist()
                declared = [
                    key for key in settings["variable_value_labels"] if isinstance(key, str)
                ]
                settings["missing_user_values"] = sorted({"a", *cells[tagged], *declared})
                series.append(polars.Series(name, cells.tolist(), polars.Object))
            else:
                series.append(polars.Series(name, _narrowed(variable, stored)))
            for keyword, value in settings.items():
                if value:
                    keywords[keyword][name] = value
        save = getattr(pyreadstat, f"write_{family}")
        extra = {"row_compress": True} if family == "sav" else {"version": 14}
        try:
            save(polars.DataFrame(series), path, **keywords, **self._about, **extra)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
            message = f"the data cannot be written for {PROGRAMS[family]}: {error}"
            raise PlanError(message, "VALUE_UNFIT") from error


def _hashed(variable: Variable, stored: pa.Array) -> pa.Array:
    if variable.is_tagged:
        return pc.coalesce(typed_text.to_text(variable.untagged(stored)), stored)
    return typed_text.to_text(stored)


def _narrowed(variable: Variable, stored: pa.Array) -> pa.Array:
    if stored.type == TEXT:
        return stored.fill_null("")
    is_whole = variable.family == "dta" and pa.types.is_integer(variable.column.storage)
    fits = is_whole and (pc.max(pc.abs(stored)).as_py() or 0) <= storage.LARGEST_LONG
    return stored.cast(pa.int32()) if fits else stored


def _settings(variable: Variable) -> dict[str, Any]:
    """The variable's share of each of pyreadstat's keywords."""
    column, family, kind = variable.column, variable.family, variable.kind
    for_variable, for_value = storage.LABEL_BYTES[family]
    settings: dict[str, Any] = {
        "column_labels": _clipped(column.label or "", for_variable),
        "variable_value_labels": {
            code: _clipped(label, for_value)
            for text, label in column.value_labels.items()
            if (code := variable.code(text)) is not None
        },
    }
    # The format of a text holds its old width, which new text may pass.
    if kind != TEXT or variable.is_tagged:
        clock, whole = variable.clock(kind), family == "sav" and kind == pa.int64()
        settings["variable_format"] = variable.display or (
            clock.usual if clock else "F12.0" * whole
        )
    if family == "sav":
        settings["variable_measure"] = variable.metadata(storage.MEASURE)
        settings["variable_display_width"] = int(variable.metadata(storage.WIDTH) or 0)
        settings["missing_ranges"] = _missing(variable)
    return settings


def _missing(variable: Variable) -> list[Any]:
    column = variable.column
    codes = [code for code in map(variable.code, column.codes) if code is not None]
    if bounds := column.code_range:
        codes = [code for code in codes if not bounds[0] <= code <= bounds[1]]
    too_long = any(isinstance(code, str) and len(code.encode()) > 8 for code in codes)
    if too_long or len(codes) > (1 if bounds else 3):
        raise PlanError(
            f"column '{column.name}' has more or longer missing codes than SPSS can declare: "
            "three, or a range and one. Recode some, or choose another format.",
            "VALUE_UNFIT",
        )
    return [*codes, *([{"lo": bounds[0], "hi": bounds[1]}] if bounds else [])]


def _clipped(label: str, most_bytes: int) -> str:
    data = label.encode()
    return (
        label if len(data) <= most_bytes else data[: most_bytes - 3].decode(errors="ignore") + "..."
    )


class StatTarget(Target):
    libraries = ("pyreadstat",)

    def keeps_labels(self, column: Column) -> bool:
        return Variable(column, self.name).keeps_labels

    def keeps_codes(self, column: Column) -> bool:
        return self.name == "sav" or super().keeps_codes(column)

    def open(self, sink: Sink, columns: Sequence[Column], timestamp: datetime) -> Writer:
        return StatWriter(sink, columns, timestamp, self.name)

    def _unfit(self, stored: pa.Array, column: Column) -> tuple[Mask, str] | None:
        return super()._unfit(stored, column) or Variable(column, self.name).unfit(stored)
