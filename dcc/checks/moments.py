"""Means, covariances and correlations from exact sums, which no cut of the data can change.

Each value is split into digits of 15 bits. Sums of products of digits are whole numbers that a
float holds exactly, so a matrix product may add them in any order. Small whole numbers, such as
the answers on a rating scale, have one digit.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from dcc.model.arrays import Numbers, from_numpy, to_numpy
from dcc.model.values.parse import Reading
from dcc.runtime.summaries import Summaries

_BITS = 15
# Rows at a time: few enough to stay in cache, and for a 32-bit float to add small products exactly.
_BLOCK = 4096
_SMALL = 64
_COUNTS, _SUMS, _PRODUCTS, _SQUARES = range(4)


def _digits(values: Numbers) -> list[tuple[int, Numbers]]:
    """Pairs of a power and digits, such that `values` is the sum of digits * 2 ** (15 * power)."""
    if values.dtype == np.int8:
        return [(0, values)]
    digits, rest = [], values.astype(np.float64)
    while largest := float(np.abs(rest).max()):
        power = (math.frexp(largest)[1] - 1) // _BITS
        digit = np.trunc(np.ldexp(rest, -_BITS * power))
        rest -= np.ldexp(digit, _BITS * power)
        digits.append((power, digit))
    return digits


def _terms(values: Numbers, valid: Numbers) -> Iterator[tuple[int, int, Numbers]]:
    """Each sum of one block, with its power. Cell (i, j) is over the records that have both."""
    digits = _digits(values)
    small = all(digit.min() >= -_SMALL and digit.max() <= _SMALL for _, digit in digits)
    kind: Any = np.float32 if small else np.float64
    given, digits = valid.astype(kind), [(power, digit.astype(kind)) for power, digit in digits]
    yield _COUNTS, 0, given @ given.T
    for power, digit in digits:
        yield _SUMS, power, digit @ given.T
        for other_power, other in digits:
            yield _PRODUCTS, power + other_power, digit @ other.T
            yield _SQUARES, power + other_power, (digit * other) @ given.T


def summary(columns: Sequence[Reading]) -> pa.Table:
    """What `Moments.of` needs of one batch of finite numbers."""
    valid = np.array([column.valid for column in columns])
    values = np.array([np.where(column.valid, column.values, 0) for column in columns])
    totals: dict[str, Any] = {}
    for start in range(0, values.shape[1], _BLOCK):
        block = slice(start, start + _BLOCK)
        for term, power, sums in _terms(values[:, block], valid[:, block]):
            name = f"{term} {power}"
            totals[name] = totals.get(name, 0) + sums.astype(np.int64).ravel()
    return pa.table({name: from_numpy(sums) for name, sums in totals.items()})


@dataclass(frozen=True)
class Moments:
    """Matrices of Python integers. Sums count in units of 1 / `scale`, products in its square."""

    counts: Numbers
    sums: Numbers
    products: Numbers
    squares: Numbers
    scale: int

    @classmethod
    def of(cls, summaries: Summaries, width: int) -> Moments:
        totals: dict[tuple[int, int], Any] = {}
        for table in summaries:
            for name, sums in zip(table.column_names, table.columns, strict=True):
                term, power = map(int, name.split())
                totals[term, power] = totals.get((term, power), 0) + to_numpy(sums)
        lowest = min([0, *(power for term, power in totals if term == _SUMS)])
        matrices = np.zeros((4, width, width), object)
        for (term, power), sums in totals.items():
            shift = _BITS * (power - lowest * min(term, 2))
            matrices[term] += sums.reshape(width, width).astype(object) << shift
        counts, sums, products, squares = matrices
        return cls(counts, sums, products, squares, 1 << -_BITS * lowest)

    @property
    def means(self) -> Numbers:
        return _ratio(self.sums.diagonal(), self.counts.diagonal() * self.scale)

    @property
    def _spread(self) -> Numbers:
        return np.asarray(self.counts * self.products - self.sums * self.sums.T)

    @property
    def covariance(self) -> Numbers:
        """Sample covariances, each over the records that have both values; NaN under two."""
        return _ratio(self._spread, self.counts * (self.counts - 1) * self.scale**2)

    @property
    def correlation(self) -> Numbers:
        """Pearson correlations, each over the records that have both values; NaN for a constant."""
        spread, own = self._spread, self.counts * self.squares - self.sums**2
        return np.where(spread < 0, -1, 1) * np.sqrt(_ratio(spread**2, own * own.T))


def _ratio(above: Numbers, below: Numbers) -> Numbers:
    """Quotients of Python integers, each rounded once; NaN for a division by zero."""
    defined = below != 0
    return np.where(defined, (above / np.where(defined, below, 1)).astype(np.float64), np.nan)
