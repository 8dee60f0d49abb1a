"""Numbers and dates, in Python's `decimal` and `datetime`."""

import re
import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import ROUND_FLOOR, Context, Decimal

# Wide enough that nothing is rounded unasked. Without traps, 1 / 0 is infinite.
EXACT = Context(prec=400, traps=[])
_FIFTEEN_DIGITS = Context(prec=15)
_SECONDS_IN_DAY = 86400


class Inexact(Decimal):
    """A result of division and the like, of which 15 digits count."""


class Computed(str):
    """The text of a new cell, with the value that it stands for."""

    value = None


def number(text):
    """The number that a text writes with a decimal point, or None."""
    if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text, re.ASCII):
        return None
    return Decimal(text) if abs(Decimal(text)) <= sys.float_info.max else None


def moment(text):
    """The date or time that a text writes in ISO form, or None."""
    if not re.match(r"\d{4}-\d\d-\d\d", text):
        return None
    try:
        return date.fromisoformat(text) if len(text) == 10 else datetime.fromisoformat(text)
    except ValueError:
        return None


def constant(value):
    """A value of a rule file, in which 0.1 is one tenth."""
    if isinstance(value, list):
        return [constant(item) for item in value]
    return Decimal(repr(value)) if type(value) in (int, float) else value


def settled(value):
    """A value as it is compared, cut to a whole number or written."""
    return _FIFTEEN_DIGITS.plus(value) if isinstance(value, Inexact) else value


def floor_divide(left, right):
    return (left / right).to_integral_value(ROUND_FLOOR)


def day_of(value):
    return value.date() if isinstance(value, datetime) else value


def as_time(value):
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def instant(value):
    value = as_time(value)
    return value if value.tzinfo else value.replace(tzinfo=UTC)


def comparable(left, right):
    """Two values as a comparison sees them. Beside a bare date, a time is its own local day."""
    if not isinstance(left, date) and not isinstance(right, date):
        if isinstance(left, Inexact) or isinstance(right, Inexact):
            return _FIFTEEN_DIGITS.plus(left), _FIFTEEN_DIGITS.plus(right)
        return left, right
    left, right = (moment(side) if isinstance(side, str) else side for side in (left, right))
    view = instant if isinstance(left, datetime) and isinstance(right, datetime) else day_of
    return view(left), view(right)


def days_between(later, earlier):
    seconds = (instant(later) - instant(earlier)) // timedelta(seconds=1)
    days = Decimal(seconds) / _SECONDS_IN_DAY
    return days if type(later) is type(earlier) is date else Inexact(days)


def days_later(start, days):
    shift = timedelta(seconds=round(days * _SECONDS_IN_DAY))
    return (as_time(start) if days % 1 else start) + shift


def written(value):
    """A computed value as the text of a cell, or None where it leaves the cell empty."""
    if value is None or value == "" or (isinstance(value, Decimal) and not value.is_finite()):
        return None
    if isinstance(value, Decimal):
        text = Computed(f"{EXACT.plus(settled(value)).normalize(EXACT):f}")
    else:
        text = Computed(str(value).lower() if isinstance(value, bool) else value)
    text.value = value
    return text
