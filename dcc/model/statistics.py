"""Statistics of grouped values. Sums run over sorted values, so their order is always the same."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dcc.model import arrays
from dcc.model.arrays import Ints, Numbers
from dcc.model.lazy import lazy


@dataclass(frozen=True)
class Sorted:
    """Numbers in ascending order within each group. No group is empty."""

    values: Numbers
    counts: Ints

    @classmethod
    def of(cls, values: pa.ChunkedArray, groups: Ints) -> Sorted:
        """`groups` holds a code per value, from 0 and without gaps."""
        # One sort of integers that hold group and rank is far quicker than a sort by two keys.
        codes, distinct = arrays.encode(values)
        numbers = arrays.to_numpy(distinct)
        order = np.argsort(numbers)
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order))
        keys = groups.astype(np.int64) << 32
        keys |= ranks.take(codes)
        keys.sort()
        keys &= 0xFFFFFFFF
        return cls(numbers[order].take(keys), np.bincount(groups))

    @lazy
    def starts(self) -> Ints:
        return np.asarray(np.cumsum(self.counts) - self.counts)

    def quantile(self, share: float) -> Numbers:
        """Linear quantiles: R's type 7."""
        place = (self.counts - 1) * share
        below = np.floor(place).astype(np.int64)
        low = self.values[self.starts + below]
        high = self.values[self.starts + np.ceil(place).astype(np.int64)]
        weight = place - below
        return np.asarray(np.where(low == high, low, (1 - weight) * low + weight * high))

    @lazy
    def sum(self) -> Numbers:
        return self._add(self.values)

    @lazy
    def mean(self) -> Numbers:
        rough = self.sum / self.counts
        # The second term takes out the rounding of the first, so equal values have themselves as
        # mean.
        exact = rough + self._add(self.values - np.repeat(rough, self.counts)) / self.counts
        return np.where(np.isfinite(rough), exact, rough)

    @lazy
    def squares(self) -> Numbers:
        """The sum of squared distances from the group's mean."""
        return self._add((self.values - np.repeat(self.mean, self.counts)) ** 2)

    @lazy
    def sd(self) -> Numbers:
        """Sample standard deviations; NaN for a group of one."""
        return np.sqrt(self.squares / np.where(self.counts > 1, self.counts - 1, np.nan))

    def _add(self, terms: Numbers) -> Numbers:
        return np.add.reduceat(terms, self.starts) if len(terms) else terms
