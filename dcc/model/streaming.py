"""Exact statistics of more numbers than fit in memory, whatever their order or chunks."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from fractions import Fraction

import numpy as np

from dcc.model.arrays import Ints, Numbers
from dcc.model.lazy import lazy

# A selection narrows down by histograms until this few candidates are left.
CANDIDATES = 4_000_000
_SIGN = np.uint64(1 << 63)
# Halves of a mantissa add up without rounding, as long as no more than this many are added at once.
_EXACT_TERMS = 1 << 25


def exact_sum(parts: Iterable[Numbers]) -> Fraction | float:
    """The sum without rounding; a float only if it is infinite or NaN."""
    total, special = Fraction(0), 0.0
    for part in parts:
        for values in np.split(part, range(_EXACT_TERMS, len(part), _EXACT_TERMS)):
            if not (finite := np.isfinite(values)).all():
                special += float(values[~finite].sum())
                values = values[finite]
            mantissas, exponents = np.frexp(values)
            low, high = np.modf(mantissas * 2.0**27)
            highs, lows = (np.bincount(exponents + 1100, half) for half in (high, low))
            for slot in np.flatnonzero((highs != 0) | (lows != 0)):
                total += (Fraction(highs[slot]) + Fraction(lows[slot])) * Fraction(2) ** int(
                    slot - 1127
                )
    return total if special == 0 else special


def _rounded(number: Fraction | float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def _ordered_bits(values: Numbers) -> Ints:
    """Unsigned integers that sort as the floats do."""
    bits = values.view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


class Stream:
    """Float64 values without NaN. `parts` is called once for each pass over them."""

    def __init__(self, parts: Callable[[], Iterable[Numbers]]) -> None:
        self._parts = parts

    @lazy
    def count(self) -> int:
        return sum(map(len, self._parts()))

    @lazy
    def _total(self) -> Fraction | float:
        return exact_sum(self._parts())

    @lazy
    def mean(self) -> float:
        return _rounded(self._total / self.count) if self.count else math.nan

    @lazy
    def squares(self) -> float:
        """The sum of squared distances from the mean."""
        return _rounded(exact_sum((part - self.mean) ** 2 for part in self._parts()))

    @lazy
    def sd(self) -> float:
        return math.sqrt(self.squares / (self.count - 1)) if self.count > 1 else math.nan

    def _at_ranks(self, low: int, high: int) -> tuple[float, float]:
        """The values that would stand at two equal or adjacent places if all were sorted."""
        prefix, shift, below, left = 0, 64, 0, self.count

        def candidates() -> Iterable[Numbers]:
            for part in self._parts():
                yield (
                    part if shift == 64 else part[_ordered_bits(part) >> np.uint64(shift) == prefix]
                )

        while left > CANDIDATES and shift:
            digits = (
                (_ordered_bits(part) >> np.uint64(shift - 16)).astype(np.uint16)
                for part in candidates()
            )
            counts = sum(
                (np.bincount(some, minlength=1 << 16) for some in digits), np.zeros(1 << 16, int)
            )
            digit, other = np.searchsorted(np.cumsum(counts), [low - below, high - below], "right")
            if digit != other:
                return self._at_ranks(low, low)[0], self._at_ranks(high, high)[0]
            prefix, shift = prefix << 16 | int(digit), shift - 16
            below, left = below + int(counts[:digit].sum()), int(counts[digit])
        if left > CANDIDATES:  # They are all one value.
            return (next(float(part[0]) for part in candidates() if len(part)),) * 2
        values = np.concatenate(list(candidates()))
        values.sort()
        return float(values[low - below]), float(values[high - below])

    def quantile(self, share: float) -> float:
        """A linear quantile: R's type 7."""
        if not self.count:
            return math.nan
        place = (self.count - 1) * share
        low, high = self._at_ranks(math.floor(place), math.ceil(place))
        return (low if low == high else (1 - place % 1) * low + place % 1 * high) + 0.0

    def figure(self, name: str) -> float:
        """A statistic by its name in the expression language."""
        if name in ("min", "max"):
            extremes = [getattr(part, name)() for part in self._parts() if len(part)]
            return float(getattr(np, name)(extremes)) + 0.0 if extremes else math.nan
        if name == "median":
            return self.quantile(0.5)
        return _rounded(self._total) if name == "sum" else float(getattr(self, name))
