"""Inexact numbers: floats, of which only 15 significant digits mean anything."""

from __future__ import annotations

import math
from decimal import Context, Decimal
from functools import lru_cache

import numpy as np

from dcc.model.arrays import Ints, Mask, Numbers

DIGITS = 15
# The powers of ten that a float holds exactly.
TENS = np.array([float(10**n) for n in range(23)])


def _decimals(values: Numbers, digits: int) -> Ints:
    """How many decimals leave each finite value with so many significant digits."""
    size = np.where(values == 0, 1, np.abs(values))
    decimals = digits - 1 - np.floor(np.log10(size)).astype(np.int64)
    # The logarithm of a value just under a power of ten may round up to it.
    return np.asarray(decimals + (size * TENS.take(decimals, mode="clip") < TENS[digits - 1]))


def _product_error(left: Numbers, right: Numbers) -> Numbers:
    """What rounding takes from `left * right`, by Dekker's method."""
    a, b = (side * (2.0**27 + 1) - (side * (2.0**27 + 1) - side) for side in (left, right))
    rest = a * b - left * right + a * (right - b) + (left - a) * b
    return np.asarray(rest + (left - a) * (right - b))


def significant(values: Numbers) -> tuple[Ints, Ints]:
    """Finite floats rounded to 15 digits: those as an integer, and how many are decimals."""
    decimals = _decimals(values, DIGITS)
    is_extreme = (decimals < 0) | (decimals >= len(TENS))
    factor = TENS.take(decimals, mode="clip")
    scaled = np.where(is_extreme, 0, values) * factor
    digits = np.rint(scaled)
    ties = np.flatnonzero(np.abs(scaled - digits) == 0.5)
    digits[ties] = np.rint(scaled[ties] + np.sign(_product_error(values[ties], factor[ties])) / 4)
    if is_extreme.any():
        distinct, codes = np.unique(values[is_extreme], return_inverse=True)
        parts = np.array([f"{one:.14e}".replace(".", "").split("e") for one in distinct], np.int64)
        digits[is_extreme], decimals[is_extreme] = parts[codes, 0], DIGITS - 1 - parts[codes, 1]
    return digits.astype(np.int64), decimals


def rounded(values: Numbers) -> Numbers:
    """The floats nearest to these, once rounded to 15 significant digits."""
    finite = np.isfinite(values)
    digits, decimals = significant(np.where(finite, values, 0))
    result = np.where(finite, digits / TENS.take(decimals, mode="clip"), values)
    if len(extreme := np.flatnonzero((decimals < 0) | (decimals >= len(TENS)))):
        distinct, codes = np.unique(values[extreme], return_inverse=True)
        result[extreme] = np.array([float(f"{one:.14e}") for one in distinct])[codes]
    return result


@lru_cache(maxsize=1024)
def span(number: str) -> tuple[float, float] | None:
    """The least and the greatest float that round to this number; None if it has more digits."""
    context, exact = Context(DIGITS), Decimal(number)
    if not (exact.is_finite() and abs(exact) < 10**DIGITS and context.plus(exact) == exact):
        return None
    ends = []
    for neighbour in (context.next_minus(exact), context.next_plus(exact)):
        end = float(Context(2 * DIGITS).add(exact, neighbour)) / 2
        end = math.nextafter(end, math.copysign(math.inf, neighbour.compare(exact)))
        while end != float(exact) and context.create_decimal(repr(end)) != exact:
            end = math.nextafter(end, float(exact))
        ends.append(end)
    return ends[0], ends[1]


def add(left: Numbers, right: Numbers) -> Numbers:
    """The sum. Two short decimals add up as decimals, or 100.1 - 100 would not be 0.1."""
    total, larger = left + right, np.maximum(np.abs(left), np.abs(right))
    # Only where leading digits cancel can the error reach the 15 that count.
    if len(at := np.flatnonzero((np.abs(total) < larger) & (total != 0))):
        factor = TENS.take(_decimals(larger[at], DIGITS - 2), mode="clip")
        units, are_short = 0, True
        for side in (left[at] * factor, right[at] * factor):
            whole = np.rint(side)
            units, are_short = units + whole, are_short & (abs(side - whole) <= 5e-16 * abs(side))
        total[at] = np.where(are_short, units / factor, total[at])
    return np.asarray(total)


def outside(values: Numbers, low: Numbers | float, high: Numbers | float) -> Mask:
    """Where a value is below `low` or above `high`, once each has its 15 digits. NaN is not."""
    found: Mask = (values < low) | (values > high)
    at = np.flatnonzero(found)
    sides = np.array([np.broadcast_to(one, found.shape)[at] for one in (values, low, high)], float)
    if np.isclose(sides[0], sides[1:], rtol=1e-13, atol=0).any():
        some, lows, highs = map(rounded, sides)
        found[at] = (some < lows) | (some > highs)
    return found


def floor_divide(left: Numbers, right: Numbers) -> Numbers:
    return np.where(np.isinf(right), left // right, np.floor(rounded(left / right)))


def remainder(left: Numbers, right: Numbers) -> Numbers:
    quotient = rounded(left / right)
    rest = np.where(quotient % 1 == 0, 0, add(left, -np.floor(quotient) * right))
    return np.where(np.isinf(right) | ~(np.abs(quotient) < TENS[DIGITS - 1]), left % right, rest)
