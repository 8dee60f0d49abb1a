"""The careless-responding checks that learn from the sample how the items go together."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Annotated, ClassVar

import numpy as np
import pyarrow as pa
from msgspec import Meta
from msgspec.structs import replace

from dcc.checks import indices
from dcc.checks.base import Context, figure, listing
from dcc.checks.careless import BoundedIndex, Formula, IndexCheck
from dcc.checks.fits import Fit, Pair
from dcc.checks.limits import Limits
from dcc.checks.reading import finite
from dcc.errors import RuleError, plural
from dcc.model.arrays import Numbers
from dcc.model.batch import Batch
from dcc.model.options import doc
from dcc.model.statistics import Moments, pairwise_summary
from dcc.runtime.summaries import Summaries

_LEAST_PAIRS = 3


def _summary(check: IndexCheck, batch: Batch, context: Context) -> pa.Table:
    sums = pairwise_summary([finite(batch[name]) for name in check.items])
    return sums.replace_schema_metadata(IndexCheck.summarise(check, batch, context).schema.metadata)


def _unfit(check: IndexCheck, message: str) -> RuleError:
    return RuleError(f"check {check.id}: {message}", "FIT_FAILED")


class Synonyms(BoundedIndex, frozen=True, kw_only=True, tag="synonyms"):
    """Finds records that answer strongly correlated items differently. Low means careless."""

    critval: Annotated[
        float, Meta(gt=-1, lt=1), doc("Two items are a pair if they correlate more strongly.")
    ] = 0.6

    index_name: ClassVar[str] = "synonym correlation"
    code: ClassVar[str] = "SYNONYMS"
    least_items: ClassVar[int] = 3
    direction: ClassVar[int] = 1

    @property
    def cross_record(self) -> bool:
        return self.saved is None

    def summarise(self, batch: Batch, context: Context) -> pa.Table:
        return _summary(self, batch, context)

    def fit(self, summaries: Summaries) -> Fit:
        signs = np.array([-1 if name in self.reversed_items else 1 for name in self.items])
        r = Moments.of_pairs(summaries, len(self.items)).correlation * np.outer(signs, signs)
        later, earlier = np.tril_indices(len(self.items), -1)
        strength = self.direction * r[later, earlier]
        chosen = strength > abs(self.critval)
        pairs = tuple(
            Pair(self.items[i], self.items[j], float(r[i, j]))
            for i, j in zip(later[chosen], earlier[chosen], strict=True)
        )
        if len(pairs) < _LEAST_PAIRS:
            strongest = -np.sort(-strength[strength > 0])[:_LEAST_PAIRS]
            advice = (
                f"The strongest are {listing(f'{self.direction * one:.5g}' for one in strongest)}. "
                "Lower `critval`, or name an earlier wave's `fit`."
                if len(strongest) == _LEAST_PAIRS
                else "See that the items hold numbers and that `reverse` is right."
            )
            raise _unfit(
                self,
                f"critval: {plural(len(pairs), 'pair')} of items with a correlation beyond "
                f"{figure(self.direction * abs(self.critval))}, and {_LEAST_PAIRS} are needed. {advice}",
            )
        return replace(super().fit(summaries), pairs=pairs)

    def formula(self, fit: Fit) -> Formula:
        return lambda answers: indices.correlation(
            [answers[pair.later] for pair in fit.pairs],
            [answers[pair.earlier] for pair in fit.pairs],
            _LEAST_PAIRS,
        )


class Antonyms(Synonyms, frozen=True, kw_only=True, tag="antonyms"):
    """Finds records that answer opposed items alike. High, near or above 0, means careless."""

    index_name: ClassVar[str] = "antonym correlation"
    code: ClassVar[str] = "ANTONYMS"
    direction: ClassVar[int] = -1


_quantile = cache(indices.chi_square_quantile)


class Mahalanobis(IndexCheck, frozen=True, kw_only=True, tag="mahalanobis"):
    """Finds records whose pattern of answers is far from the sample's."""

    confidence: Annotated[
        float, Meta(gt=0, lt=1), doc("The chi-square quantile above which a distance is a finding.")
    ] = 0.99

    index_name: ClassVar[str] = "squared Mahalanobis distance"
    code: ClassVar[str] = "MAHALANOBIS"

    @property
    def cross_record(self) -> bool:
        return self.saved is None

    @property
    def reversed_items(self) -> tuple[str, ...]:
        return ()  # Reversing an item changes no distance.

    @property
    def limits(self) -> Limits:
        return Limits(None, _quantile(self.confidence, len(self.items)))

    def summarise(self, batch: Batch, context: Context) -> pa.Table:
        return _summary(self, batch, context)

    def fit(self, summaries: Summaries) -> Fit:
        sums = Moments.of_pairs(summaries, len(self.items))
        covariance = sums.covariance
        if flat := [n for n, v in zip(self.items, covariance.diagonal(), strict=True) if not v > 0]:
            raise _unfit(
                self, f"items: the answers to {listing(flat)} do not vary, or there are too few."
            )
        if np.isnan(covariance).any():
            one, other = (self.items[place] for place in np.argwhere(np.isnan(covariance))[0])
            raise _unfit(
                self,
                f"items: under two records answer both {one} and {other}. "
                "Check each form on its own, with `when`.",
            )
        fit = replace(
            super().fit(summaries),
            means=tuple(sums.mean.diagonal().tolist()),
            covariance=tuple(map(tuple, covariance.tolist())),
        )
        self._precision(fit)
        return fit

    def _precision(self, fit: Fit) -> Numbers:
        precision = _inverse(fit.covariance)
        if precision is None:
            raise _unfit(
                self,
                "items: the covariance matrix is singular. There are too few records, or an item "
                "is a copy or a total of others: leave that out.",
            )
        return precision

    def formula(self, fit: Fit) -> Formula:
        precision = self._precision(fit)
        return lambda answers: indices.distance(
            [answers[name] for name in fit.items], fit.means, precision
        )


@lru_cache(maxsize=8)
def _inverse(covariance: tuple[tuple[float, ...], ...]) -> Numbers | None:
    matrix = np.array(covariance)
    # As correlations, so that an item's unit has no say in whether the matrix counts as singular.
    units = np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    if not (units > 0).all() or np.linalg.matrix_rank(matrix / units, 1e-10) < len(matrix):
        return None
    return np.asarray(np.linalg.inv(matrix / units) / units)
