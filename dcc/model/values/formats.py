"""Infers the format of a column's numbers and dates.

Most columns are plain, so cells are read as plain until one looks otherwise. That cell raises
`FormatUnknown`; the engine then counts votes over the whole column, infers its format, and starts
again. The outcome therefore never depends on where the data is cut.
"""

from __future__ import annotations

from collections import Counter
from typing import Literal, TypeAlias

import pyarrow as pa

from dcc.errors import InputError
from dcc.model.arrays import Ints, only
from dcc.model.dictionary import Column
from dcc.model.values import numbers
from dcc.model.values.dates import ISO, parse_dates
from dcc.model.values.numbers import BY_MARK, candidates, matching

Aspect: TypeAlias = Literal["decimal", "date_format"]
PLAIN = "plain"
AMBIGUOUS = "ambiguous"

_EITHER_ORDER = {
    f"%d{mark}%m{mark}{year}": f"%m{mark}%d{mark}{year}" for year in ("%Y", "%y") for mark in "/-"
}
DATE_FORMATS = (
    *_EITHER_ORDER,
    *_EITHER_ORDER.values(),
    *("%d.%m.%Y", "%d.%m.%y", "%d. %m. %Y", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%Y%m%d"),
    *("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %y", "%d%b%Y", "%b %d, %Y", "%b %d %Y"),
)
# How a date in any of those formats starts. It spares columns of ids the trial of each.
DATE_SHAPE = r"(?i)^(\d{1,4}([-/年]|\. *)\d\d?[-/.月]|\d{8}($|[T, ])|\d\d?[- ]*[a-z]{3,9}[- ]*\d|[a-z]{3,9} +\d)"
# A column that contradicts its own format more often than this has none.
_STRAY_SHARE = 0.1


class FormatUnknown(Exception):
    """A cell cannot be read until the format of its column has been inferred."""

    def __init__(self, aspect: Aspect, key: int) -> None:
        super().__init__(aspect, key)
        self.aspect, self.key = aspect, key


def ambiguity(aspect: Aspect, column: Column, example: str) -> InputError:
    if aspect == "decimal":
        return InputError(
            f"column '{column.name}': the mark in numbers like {example} could be a decimal mark "
            'or a thousands separator. Set the read option `decimal` to "." or ",".',
            "NUMBER_AMBIGUOUS",
        )
    return InputError(
        f"column '{column.name}': dates like {example} could be day-first or month-first, or "
        "leave their century open. "
        'Set the read option `date_format`, such as "%d/%m/%Y" or "%m/%d/%Y".',
        "DATE_AMBIGUOUS",
    )


def may_have_commas(column: Column) -> bool:
    return column.decimal == "," or column.locale not in ("comma_separated", "point")


def writes_comma(column: Column) -> bool:
    """Whether a new number in this column takes a decimal comma."""
    return column.decimal == "," or (column.decimal != "." and column.locale == "comma")


def votes(aspect: Aspect, distinct: pa.Array, weights: Ints) -> Counter[str]:
    """What some values say, each as often as its weight. Votes of several stretches add up."""
    if aspect == "decimal":
        distinct = candidates(distinct)
        point, comma = (matching(distinct, BY_MARK[mark]) for mark in ".,")
        has_point, has_comma = matching(distinct, r"\."), matching(distinct, ",")
        ballots = {
            "not plain": (point | comma) & ~matching(distinct, numbers.PLAIN),
            ".": point & ~comma,
            ",": comma & ~point,
            "grouped by points": comma & ~point & has_point,
            "open point": point & comma & has_point,
            "open comma": point & comma & has_comma,
        }
    else:
        distinct = only(distinct, matching(distinct, DATE_SHAPE))
        ballots = {each: parse_dates(distinct, each)[1] for each in DATE_FORMATS}
        # A birth in '65 is 1965 and an expiry in '35 is 2035; between the two, nobody can tell.
        ballots["open century"] = matching(
            distinct, r"^\d\d?\D+(\d\d?\D+)?(3[6-9]|[45]\d|6[0-8])($|[T, ])"
        )
        for day_first, month_first in _EITHER_ORDER.items():
            ballots[f"open {day_first}"] = ballots[day_first] & ballots[month_first]
    return Counter({name: int(weights[mask].sum()) for name, mask in ballots.items()})


def infer(aspect: Aspect, column: Column, tally: Counter[str]) -> Column:
    if aspect == "decimal":
        mark = _decimal_mark(column, tally)
        return column.but(decimal=PLAIN if mark == "." and not tally["not plain"] else mark)
    return column.but(date_format=_date_format(tally))


def _decimal_mark(column: Column, tally: Counter[str]) -> str:
    contradicted = tally[","] > _STRAY_SHARE * (tally["."] + tally["open comma"])
    by_points = AMBIGUOUS if contradicted and tally["open comma"] else "."
    if column.locale == "comma_separated":
        return by_points
    if tally[","] > tally["."]:
        return AMBIGUOUS if tally["open point"] and not tally["grouped by points"] else ","
    if tally["."]:
        return by_points
    if tally["open comma"]:
        by_locale = {"comma": ",", "point": "."}.get(column.locale, AMBIGUOUS)
        return AMBIGUOUS if tally["open point"] else by_locale
    return AMBIGUOUS if tally["open point"] and column.locale in ("comma", "unsure") else "."


def _date_format(tally: Counter[str]) -> str:
    best = max(DATE_FORMATS, key=tally.__getitem__)
    if tally[best] and "%y" in best and tally["open century"]:
        return AMBIGUOUS
    for day_first, month_first in _EITHER_ORDER.items():
        if tally[best] and best in (day_first, month_first):
            shared = tally[f"open {day_first}"]
            against, in_favour = sorted(tally[order] - shared for order in (day_first, month_first))
            if not in_favour or against > _STRAY_SHARE * in_favour:
                return AMBIGUOUS
    return best if tally[best] else ISO
