"""Dates and times, which these programs hold as numbers with a display format."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcc.model import arrays
from dcc.model.arrays import Numbers
from dcc.model.values.dates import DAY, SECOND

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


def clock_for(kind: pa.DataType, family: str) -> Clock | None:
    return next((clock for clock in CLOCKS[family] if clock.kind == kind), None)
