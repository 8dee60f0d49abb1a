"""Writes SPSS and Stata files with their labels. pyreadstat takes the whole table at once."""

from __future__ import annotations

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import InputError, PlanError
from dcc.formats.stat.clocks import CLOCKS, DATE, MOMENT, TIME, as_shown, clock_for
from dcc.formats.tables import TextHash
from dcc.model import arrays, values
from dcc.model.arrays import TEXT, Mask
from dcc.model.numbers import matching, parse_numbers
from dcc.model.schema import Column
from dcc.runtime.output import Sink
from dcc.runtime.store import Store

# Keys of a field's metadata. TAGGED marks a numeric column that is text for its `.a` to `.z`.
DISPLAY = {"sav": b"spss.format", "dta": b"stata.format", "sas": b"sas.format"}
MEASURE, WIDTH, TAGGED = b"spss.measure", b"spss.display_width", b"dcc.tagged"

_PROGRAMS = {"sav": "SPSS", "dta": "Stata"}
_NAMES = {
    "sav": (r"[^\W\d_][\w.@#$]*", 64, "ALL AND BY EQ GE GT LE LT NE NOT OR TO WITH"),
    "dta": (r"(?!str\d+$)[^\W\d]\w{0,31}", 128, "_all _b _coef _cons _n _N _pi _pred _rc _skip "
            "byte double float if in int long strL using with"),
}  # fmt: skip
# The bytes in a variable's label and in a value's.
_LABEL_BYTES = {"sav": (255, 120), "dta": (320, 32_000)}
_LONGEST_SPSS_TEXT = 32_767
_LARGEST_STATA = {"long": 2_147_483_620, "double": 8.988e307}
_TAG = r"^\.[a-z]$"
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()  # noqa: SIM905


def stored_kind(kind: pa.DataType) -> pa.DataType:
    """The nearest type that these programs have; text where there is none."""
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return pa.int64() if pa.types.is_integer(kind) and kind != pa.uint64() else kind
    if pa.types.is_timestamp(kind) and kind.tz is None:
        return MOMENT
    return DATE if pa.types.is_date(kind) else TIME if pa.types.is_time(kind) else TEXT


def _metadata(column: Column, key: bytes) -> str:
    found: bytes = ((column.stored_as and column.stored_as.metadata) or {}).get(key, b"")
    return found.decode()


def _is_tagged(column: Column, family: str) -> bool:
    return _metadata(column, TAGGED) == family


def _untagged(text: pa.Array, column: Column, family: str) -> pa.Array:
    """The numbers of a tagged column; null for a tag, and for text that is no such value."""
    display = _metadata(column, DISPLAY[family])
    numbers, valid = parse_numbers(text)
    for clock in CLOCKS[family]:
        if re.fullmatch(clock.pattern, display):
            with suppress(pa.ArrowInvalid):
                typed = values.from_text(
                    arrays.only(text, ~valid & ~matching(text, _TAG)), clock.kind
                )
                numbers = np.where(valid, numbers, clock.numbers(typed))
                return arrays.from_numpy(numbers, valid | arrays.present(typed))
    return arrays.from_numpy(numbers, valid)


def _as_stored(plain: pa.Array, column: Column, family: str) -> pa.Array:
    """Values as the file holds them: floats, or text."""
    kind = stored_kind(plain.type)
    if kind == TEXT:
        return values.to_text(plain)
    if clock := clock_for(kind, family):
        return arrays.from_numpy(clock.numbers(plain.cast(kind, safe=False)), arrays.present(plain))
    if kind == pa.float32():  # 1.1 stays 1.1.
        plain = values.to_text(plain)
    floats = plain.cast(pa.float64(), safe=False)
    numbers = arrays.to_numpy(floats)
    return arrays.from_numpy(numbers + 0.0, arrays.present(floats) & ~np.isnan(numbers))


def unfit(plain: pa.Array, column: Column, family: str) -> tuple[Mask, str] | None:
    """Which values the program's file would not give back, and why."""
    program, stored = _PROGRAMS[family], _as_stored(plain, column, family)
    valid, limits = arrays.present(stored), []
    if _is_tagged(column, family):
        numbers = _untagged(stored, column, family)
        shown = values.to_text(as_shown(numbers, _metadata(column, DISPLAY[family]), family))
        odd = valid & ~arrays.same_text(shown, stored) & ~matching(stored, _TAG)
        limits.append((odd, "it holds plainly written values and the codes .a to .z"))
    elif stored.type == TEXT:
        limits.append((matching(stored, r" $|\x00"), f"{program} drops closing spaces and NUL"))
        if family == "sav":
            long = arrays.to_mask(pc.greater(pc.binary_length(stored), _LONGEST_SPSS_TEXT))
            limits.append((long, f"SPSS holds at most {_LONGEST_SPSS_TEXT:,} bytes of text"))
    elif clock := clock_for(stored_kind(plain.type), family):
        back = clock.read(stored)
        odd = valid if back is None else ~arrays.same_text(*_comparable(back, plain))
        limits.append((odd, f"{program} does not hold times that exactly"))
    else:
        size = np.abs(arrays.to_numpy(stored))
        if pa.types.is_integer(plain.type) and (size[valid] >= 2**53).any():
            odd = ~arrays.same_text(values.to_text(stored), values.to_text(plain))
            limits.append((odd, f"{program} would round an integer this long"))
        if family == "dta":
            limits.append((valid & (size > _LARGEST_STATA["double"]), "Stata has no such number"))
    return next(((mask, why) for mask, why in limits if mask.any()), None)


def _comparable(back: pa.Array, plain: pa.Array) -> tuple[pa.Array, pa.Array]:
    return values.to_text(back.cast(plain.type, safe=False)), values.to_text(plain)


def _check_names(names: Sequence[str], family: str) -> None:
    pattern, most_bytes, reserved = _NAMES[family]
    spelled = [name.upper() if family == "sav" else name for name in names]
    counts = Counter(spelled) + Counter(reserved.split())
    bad = [
        f"column '{name}'"
        for name, key in zip(names, spelled, strict=True)
        if not re.fullmatch(pattern, name) or len(name.encode()) > most_bytes or counts[key] > 1
    ]
    if bad:
        raise PlanError(
            f"{_PROGRAMS[family]} takes only short names of letters, digits and `_` that start "
            "with a letter, differ from each other and are none of its own words. Rename these "
            "in a `codebook` step, or choose another format:",
            "VALUE_UNFIT",
            bad if len(bad) <= 20 else [*bad[:20], f"and {len(bad) - 20:,} more"],
        )


def _clipped(label: str, most_bytes: int) -> str:
    data = label.encode()
    return (
        label if len(data) <= most_bytes else data[: most_bytes - 3].decode(errors="ignore") + "..."
    )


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
                f"writing {_PROGRAMS[family]} files needs the extra `stat`: install "
                '"dcc-clean[stat]", or choose another format with --format.',
                "MISSING_EXTRA",
            )
        self._columns = [
            c.but(name=f.name, stored_as=f) for c, f in zip(columns, target, strict=True)
        ]
        _check_names(target.names, family)
        self._sink, self._time, self._family, self._about = sink, timestamp, family, about
        self._hash = TextHash(target.names)
        self._parts: list[list[pa.Array]] = []
        self.write(pa.table([values.plain(pa.nulls(0, f.type)) for f in target], target.names))

    def write(self, part: pa.Table) -> None:
        stored = [
            _as_stored(arrays.single(plain), column, self._family)
            for plain, column in zip(part.columns, self._columns, strict=True)
        ]
        self._hash.write(
            pa.table(list(map(self._hashed, stored, self._columns)), part.column_names)
        )
        if self._sink.path:
            self._parts.append(stored)

    def _hashed(self, stored: pa.Array, column: Column) -> pa.Array:
        if not _is_tagged(column, self._family):
            return values.to_text(stored)
        numbers = values.to_text(_untagged(stored, column, self._family))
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
            if _is_tagged(column, family):
                cells = np.array(_untagged(stored, column, family).to_pylist(), object)
                tags = pc.utf8_ltrim(
                    stored.filter(arrays.from_numpy(tagged := matching(stored, _TAG))), "."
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
            message = f"the data cannot be written for {_PROGRAMS[family]}: {error}"
            raise PlanError(message, "VALUE_UNFIT") from error

    def _narrowed(self, stored: pa.Array, column: Column) -> pa.Array:
        if stored.type == TEXT:
            return stored.fill_null("")
        is_whole = self._family == "dta" and pa.types.is_integer(column.storage)
        fits = is_whole and (pc.max(pc.abs(stored)).as_py() or 0) <= _LARGEST_STATA["long"]
        return stored.cast(pa.int32()) if fits else stored

    def _code(self, text: str, column: Column) -> Any:
        """A labelled or missing value as the file holds it; None if the column cannot have it."""
        one, kind = arrays.texts([text]), stored_kind(column.storage)
        if _is_tagged(column, self._family) or (self._family == "dta" and kind != TEXT):
            if re.match(_TAG, text):
                return text[1] if kind == TEXT else None
            number = _untagged(one, column, "dta")[0].as_py()
            is_long = (
                number is not None and number % 1 == 0 and abs(number) <= _LARGEST_STATA["long"]
            )
            return int(number) if is_long else None
        if kind == TEXT:
            return text if self._family == "sav" else None
        for attempt in (kind, pa.float64()):
            with suppress(pa.ArrowInvalid):
                return _as_stored(values.from_text(one, attempt), column, "sav")[0].as_py()
        return None

    def _settings(self, column: Column) -> dict[str, Any]:
        family, kind = self._family, stored_kind(column.storage)
        for_variable, for_value = _LABEL_BYTES[family]
        labels = {
            code: _clipped(label, for_value)
            for text, label in column.value_labels.items()
            if (code := self._code(text, column)) is not None
        }
        clock, display = clock_for(kind, family), _metadata(column, DISPLAY[family])
        whole = "F12.0" if family == "sav" and kind == pa.int64() else None
        settings: dict[str, Any] = {
            "column_labels": _clipped(column.label or "", for_variable),
            "variable_value_labels": labels,
            "variable_format": display or (clock.usual if clock else whole),
        }
        if kind == TEXT and not _is_tagged(column, family):
            del settings["variable_format"]  # It holds the old width, which new text may pass.
        if family == "sav":
            settings["variable_measure"] = _metadata(column, MEASURE)
            settings["variable_display_width"] = int(_metadata(column, WIDTH) or 0)
            settings["missing_ranges"] = self._missing(column)
        return settings

    def _missing(self, column: Column) -> list[Any]:
        codes = [code for text in column.codes if (code := self._code(text, column)) is not None]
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
