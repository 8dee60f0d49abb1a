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
from dcc.formats.stat.storage import (
    DISPLAY,
    LABEL_BYTES,
    LARGEST_LONG,
    MEASURE,
    PROGRAMS,
    TAG,
    WIDTH,
    as_stored,
    check_names,
    clipped,
    clock_for,
    is_tagged,
    keeps_labels,
    metadata,
    stored_code,
    stored_kind,
    unfit,
    untagged,
)
from dcc.formats.tables import labelled_schema, text_hasher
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
        self,
        sink: Sink,
        target: pa.Schema,
        columns: Sequence[Column],
        timestamp: datetime,
        family: str,
        **about: Any,
    ) -> None:
        if sink.path and not find_spec("polars"):
            raise InputError(
                f"writing {PROGRAMS[family]} files needs the extra `stat`: install "
                '"dcc-clean[stat]", or choose another format with --format.',
                "MISSING_EXTRA",
            )
        self._columns = [
            c.but(name=f.name, stored_as=f) for c, f in zip(columns, target, strict=True)
        ]
        check_names(target.names, family)
        self._sink, self._time, self._family, self._about = sink, timestamp, family, about
        self._hash = text_hasher(target.names)
        self._parts: list[list[pa.Array]] = []
        self.write(pa.table([typed_text.plain(pa.nulls(0, f.type)) for f in target], target.names))

    def write(self, part: pa.Table) -> None:
        stored = [
            as_stored(arrays.single(plain), column, self._family)
            for plain, column in zip(part.columns, self._columns, strict=True)
        ]
        self._hash.write(
            pa.table(list(map(self._hashed, stored, self._columns)), part.column_names)
        )
        if self._sink.path:
            self._parts.append(stored)

    def _hashed(self, stored: pa.Array, column: Column) -> pa.Array:
        if not is_tagged(column, self._family):
            return typed_text.to_text(stored)
        numbers = typed_text.to_text(untagged(stored, column, self._family))
        return pc.coalesce(numbers, stored)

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
        for column, parts in zip(self._columns, zip(*self._parts, strict=True), strict=True):
            stored, settings = pa.concat_arrays(parts), self._settings(column)
            if is_tagged(column, family):
                cells = np.array(untagged(stored, column, family).to_pylist(), object)
                tags = pc.utf8_ltrim(
                    stored.filter(arrays.from_numpy(tagged := matching(stored, TAG))), "."
                )
                cells[tagged] = tags.to_pylist()
                declared = [
                    key for key in settings["variable_value_labels"] if isinstance(key, str)
                ]
                settings["missing_user_values"] = sorted(
                    {"a", *tags.unique().to_pylist(), *declared}
                )
                series.append(polars.Series(column.name, cells.tolist(), polars.Object))
            else:
                series.append(polars.Series(column.name, self._narrowed(stored, column)))
            for keyword, value in settings.items():
                if value:
                    keywords[keyword][column.name] = value
        save = getattr(pyreadstat, f"write_{family}")
        extra = {"row_compress": True} if family == "sav" else {"version": 14}
        try:
            save(polars.DataFrame(series), path, **keywords, **self._about, **extra)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
            message = f"the data cannot be written for {PROGRAMS[family]}: {error}"
            raise PlanError(message, "VALUE_UNFIT") from error

    def _narrowed(self, stored: pa.Array, column: Column) -> pa.Array:
        if stored.type == TEXT:
            return stored.fill_null("")
        is_whole = self._family == "dta" and pa.types.is_integer(column.storage)
        fits = is_whole and (pc.max(pc.abs(stored)).as_py() or 0) <= LARGEST_LONG
        return stored.cast(pa.int32()) if fits else stored

    def _settings(self, column: Column) -> dict[str, Any]:
        family, kind = self._family, stored_kind(column.storage)
        for_variable, for_value = LABEL_BYTES[family]
        labels = {
            code: clipped(label, for_value)
            for text, label in column.value_labels.items()
            if (code := stored_code(text, column, self._family)) is not None
        }
        clock, display = clock_for(kind, family), metadata(column, DISPLAY[family])
        whole = "F12.0" if family == "sav" and kind == pa.int64() else None
        settings: dict[str, Any] = {
            "column_labels": clipped(column.label or "", for_variable),
            "variable_value_labels": labels,
            "variable_format": display or (clock.usual if clock else whole),
        }
        if kind == TEXT and not is_tagged(column, family):
            del settings["variable_format"]  # It holds the old width, which new text may pass.
        if family == "sav":
            settings["variable_measure"] = metadata(column, MEASURE)
            settings["variable_display_width"] = int(metadata(column, WIDTH) or 0)
            settings["missing_ranges"] = self._missing(column)
        return settings

    def _missing(self, column: Column) -> list[Any]:
        codes = [
            code
            for text in column.codes
            if (code := stored_code(text, column, self._family)) is not None
        ]
        if bounds := column.code_range:
            codes = [code for code in codes if not bounds[0] <= code <= bounds[1]]
        if len(codes) > (1 if bounds else 3) or any(
            len(str(c).encode()) > 8 for c in codes if isinstance(c, str)
        ):
            raise PlanError(
                f"column '{column.name}' has more or longer missing codes than SPSS can declare: "
                "three, or a range and one. Recode some, or choose another format.",
                "VALUE_UNFIT",
            )
        return [*codes, *([{"lo": bounds[0], "hi": bounds[1]}] if bounds else [])]


class StatTarget(Target):
    libraries = ("pyreadstat",)

    def keeps_labels(self, column: Column) -> bool:
        typed = column.but(stored_as=column.stored_as or pa.field("", arrays.TEXT))
        return keeps_labels(typed, self.name)

    def keeps_codes(self, column: Column) -> bool:
        return self.name == "sav" or super().keeps_codes(column)

    def open(self, sink: Sink, columns: Sequence[Column], timestamp: datetime) -> Writer:
        return StatWriter(sink, labelled_schema(columns), columns, timestamp, self.name)

    def _unfit(self, stored: pa.Array, column: Column) -> tuple[Mask, str] | None:
        return super()._unfit(stored, column) or unfit(stored, column, self.name)
