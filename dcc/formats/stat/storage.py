"""How SPSS and Stata files hold values, names and labels, and what they cannot hold.

Dates and times are numbers with a display format, which a `Clock` converts.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import PlanError
from dcc.model import arrays
from dcc.model.arrays import TEXT, Mask, Numbers
from dcc.model.dictionary import Column
from dcc.model.values import typed_text
from dcc.model.values.dates import DAY, SECOND
from dcc.model.values.numbers import EXACT_FLOATS, matching, parse_numbers

DATE, MOMENT, TIME = pa.date32(), pa.timestamp("us"), pa.time64("us")
_FROM_1582, _FROM_1960 = 141_428 * DAY, 3_653 * DAY
_YEARS_1_TO_9999 = (-719_162 * DAY, 2_932_897 * DAY)


class Clock(NamedTuple):
    kind: pa.DataType
    # The formats that mean it, and the one that a new column gets.
    pattern: str
    usual: str
    # Microseconds in one unit, and from the program's first day to 1970.
    unit: int
    origin: int = 0

    def read(self, numbers: pa.Array) -> pa.Array | None:
        """The numbers in this clock's type; None if it would not give one of them back."""
        valid = arrays.present(numbers)
        held = np.where(valid, arrays.to_numpy(numbers), 0).astype(np.float64)
        if not (np.abs(held) < 2.0**62 / self.unit).all():
            return None
        whole, fraction = np.divmod(held, 1)
        moments = whole.astype(np.int64) * self.unit - self.origin
        moments += np.round(fraction * self.unit).astype(np.int64)
        low, high = (0, DAY) if self.kind == TIME else _YEARS_1_TO_9999
        counts = (moments // DAY).astype(np.int32) if self.kind == DATE else moments
        typed = arrays.from_numpy(counts, valid).view(self.kind)
        exact = (self.numbers(typed) == held) & (moments >= low) & (moments < high)
        return typed if exact[valid].all() else None

    def numbers(self, typed: pa.Array) -> Numbers:
        counts = arrays.to_numpy(typed.view(pa.int32() if self.kind == DATE else pa.int64()))
        moments = counts.astype(np.int64) * (DAY if self.kind == DATE else 1)
        whole, rest = np.divmod(moments + self.origin, self.unit)
        return np.asarray(whole + rest / self.unit)


CLOCKS = {
    "sav": (
        Clock(DATE, r"[AEJS]?DATE\d*", "SDATE10", SECOND, _FROM_1582),
        Clock(MOMENT, r"([AEJS]?DATE|DATETIME|YMDHMS)[\d.]*", "DATETIME20", SECOND, _FROM_1582),
        Clock(TIME, r"TIME[\d.]*", "TIME8", SECOND),
    ),
    "dta": (
        Clock(DATE, r"%-?t?d.*", "%td", DAY, _FROM_1960),
        Clock(TIME, r"%-?tc[Hh][Hh]:MM(:SS)?", "%tcHH:MM:SS", 1000),
        Clock(MOMENT, r"%-?tc.*", "%tc", 1000, _FROM_1960),
    ),
    "sas": (
        Clock(
            DATE,
            r"(DATE|(WEEK|WORD)DAT[EX]|(DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(B|E|IS)8601DA)[\d.]*",
            "",
            DAY,
            _FROM_1960,
        ),
        Clock(
            MOMENT, r"(DATETIME|DATEAMPM|MDYAMPM|(B|E|IS)8601D[TN])[\d.]*", "", SECOND, _FROM_1960
        ),
        Clock(TIME, r"(TIME|TIMEAMPM|HHMM|TOD|(B|E|IS)8601TM)[\d.]*", "", SECOND),
    ),
}


def as_shown(numbers: pa.Array, display: str, family: str) -> pa.Array:
    """Numbers as the dates or times that their format shows, where that loses nothing."""
    clocks = (clock for clock in CLOCKS[family] if re.fullmatch(clock.pattern, display))
    return next((typed for c in clocks if (typed := c.read(numbers)) is not None), numbers)


# Keys of a field's metadata. TAGGED marks a numeric column that is text for its `.a` to `.z`.
DISPLAY = {"sav": b"spss.format", "dta": b"stata.format", "sas": b"sas.format"}
MEASURE, WIDTH, TAGGED = b"spss.measure", b"spss.display_width", b"dcc.tagged"

PROGRAMS = {"sav": "SPSS", "dta": "Stata", "sas": "SAS"}
_NAMES = {
    "sav": (r"[^\W\d_][\w.@#$]*", 64, "ALL AND BY EQ GE GT LE LT NE NOT OR TO WITH"),
    "dta": (r"(?!str\d+$)[^\W\d]\w{0,31}", 128, "_all _b _coef _cons _n _N _pi _pred _rc _skip "
            "byte double float if in int long strL using with"),
}  # fmt: skip
# The bytes in a variable's label and in a value's.
LABEL_BYTES = {"sav": (255, 120), "dta": (320, 32_000)}
_LONGEST_SPSS_TEXT = 32_767
# Larger numbers stand for missing values.
LARGEST_LONG, _LARGEST = 2_147_483_620, {"sav": 1.797e308, "dta": 8.988e307}
TAG = r"^\.[a-z]$"


def stored_kind(kind: pa.DataType) -> pa.DataType:
    """The nearest type that these programs have; text where there is none."""
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return pa.int64() if pa.types.is_integer(kind) and kind != pa.uint64() else kind
    if pa.types.is_timestamp(kind) and kind.tz is None:
        return MOMENT
    return DATE if pa.types.is_date(kind) else TIME if pa.types.is_time(kind) else TEXT


class Variable:
    """A column as a file of SPSS or Stata holds it. One without a type is text."""

    def __init__(self, column: Column, family: str) -> None:
        self.column, self.family = column, family
        self.kind = TEXT if column.storage is None else stored_kind(column.storage)
        self.display = self.metadata(DISPLAY[family])
        self.is_tagged = self.metadata(TAGGED) == family

    def metadata(self, key: bytes) -> str:
        field = self.column.stored_as
        found: bytes = ((field and field.metadata) or {}).get(key, b"")
        return found.decode()

    def clock(self, kind: pa.DataType) -> Clock | None:
        return next((clock for clock in CLOCKS[self.family] if clock.kind == kind), None)

    def untagged(self, text: pa.Array) -> pa.Array:
        """The numbers of a tagged column; null for a tag, and for text that is no such value."""
        numbers, valid = parse_numbers(text)
        for clock in CLOCKS[self.family]:
            if re.fullmatch(clock.pattern, self.display):
                with suppress(pa.ArrowInvalid):
                    others = arrays.only(text, ~valid & ~matching(text, TAG))
                    typed = typed_text.from_text(others, clock.kind)
                    numbers = np.where(valid, numbers, clock.numbers(typed))
                    return arrays.from_numpy(numbers, valid | arrays.present(typed))
        return arrays.from_numpy(numbers, valid)

    def stored(self, plain: pa.Array) -> pa.Array:
        """Values as the file holds them: floats, or text."""
        kind = stored_kind(plain.type)
        if kind == TEXT:
            return typed_text.to_text(plain)
        if clock := self.clock(kind):
            return arrays.from_numpy(
                clock.numbers(plain.cast(kind, safe=False)), arrays.present(plain)
            )
        if kind == pa.float32():  # 1.1 stays 1.1.
            plain = typed_text.to_text(plain)
        floats = plain.cast(pa.float64(), safe=False)
        numbers = arrays.to_numpy(floats)
        return arrays.from_numpy(numbers + 0.0, arrays.present(floats) & ~np.isnan(numbers))

    def unfit(self, plain: pa.Array) -> tuple[Mask, str] | None:
        """Which values the program's file would not give back, and why."""
        return next(((mask, why) for mask, why in self._limits(plain) if mask.any()), None)

    def _limits(self, plain: pa.Array) -> Iterator[tuple[Mask, str]]:
        program, stored = PROGRAMS[self.family], self.stored(plain)
        valid = arrays.present(stored)
        if self.is_tagged:
            shown = as_shown(self.untagged(stored), self.display, self.family)
            odd = valid & _differ(shown, stored) & ~matching(stored, TAG)
            yield odd, "it holds plainly written values and the codes .a to .z"
        elif stored.type == TEXT:
            yield matching(stored, r" $|\x00"), f"{program} drops closing spaces and NUL"
            if self.family == "sav":
                long = arrays.to_mask(pc.greater(pc.binary_length(stored), _LONGEST_SPSS_TEXT))
                yield long, f"SPSS holds at most {_LONGEST_SPSS_TEXT:,} bytes of text"
        elif clock := self.clock(stored_kind(plain.type)):
            back = clock.read(stored)
            odd = valid if back is None else _differ(back.cast(plain.type, safe=False), plain)
            yield odd, f"{program} does not hold times that exactly"
        else:
            size = np.abs(arrays.to_numpy(stored))
            if pa.types.is_integer(plain.type) and (size[valid] >= EXACT_FLOATS).any():
                yield _differ(stored, plain), f"{program} would round an integer this long"
            yield valid & (size > _LARGEST[self.family]), f"{program} has no such number"

    def code(self, text: str) -> Any:
        """A labelled or missing value as the file holds it; None if the column cannot have it."""
        one, is_text = arrays.texts([text]), self.kind == TEXT
        if self.is_tagged or (self.family == "dta" and not is_text):
            if re.match(TAG, text):
                return text[1] if is_text else None
            number = self.untagged(one)[0].as_py()
            is_long = number is not None and number % 1 == 0 and abs(number) <= LARGEST_LONG
            return int(number) if is_long else None
        if is_text:
            return text if self.family == "sav" else None
        for attempt in (self.kind, pa.float64()):
            with suppress(pa.ArrowInvalid):
                return self.stored(typed_text.from_text(one, attempt))[0].as_py()
        return None

    @property
    def keeps_labels(self) -> bool:
        """Whether the file holds all of the column's labels, uncut."""
        for_variable, for_value = LABEL_BYTES[self.family]
        return len((self.column.label or "").encode()) <= for_variable and all(
            len(label.encode()) <= for_value and self.code(text) is not None
            for text, label in self.column.value_labels.items()
        )


def _differ(left: pa.Array, right: pa.Array) -> Mask:
    return ~arrays.same_text(typed_text.to_text(left), typed_text.to_text(right))


def check_names(names: Sequence[str], family: str) -> None:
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
            f"{PROGRAMS[family]} takes only short names of letters, digits and `_` that start "
            "with a letter, differ from each other and are none of its own words. Rename these "
            "in a `codebook` step, or choose another format:",
            "VALUE_UNFIT",
            bad if len(bad) <= 20 else [*bad[:20], f"and {len(bad) - 20:,} more"],
        )
