"""Streams, groups and covariances agree to the last bit, with each other and with fractions."""

import math
import statistics
from fractions import Fraction

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcc.model.statistics import Grouped, Moments, Stream, pairwise_summary
from dcc.model.values.numbers import Reading

SAMPLES = {
    "ratings": lambda rng, size: rng.integers(1, 6, size).astype(float),
    "prices": lambda rng, size: rng.normal(60, 15, size).round(2),
    "far from zero": lambda rng, size: 1e9 + rng.normal(0, 1e-3, size),
    "any size": lambda rng, size: rng.normal(size=size) * 10.0 ** rng.integers(-60, 60, size),
    "subnormal": lambda rng, size: rng.integers(-99, 99, size) * 5e-324,
    "constant": lambda rng, size: np.full(size, 0.1),
}


def pairwise(rng, *columns):
    parts = np.array_split(np.array(columns), rng.integers(1, 5), axis=1)
    readings = ([Reading(one, np.ones(len(one), bool)) for one in part] for part in parts)
    return Moments.of_pairs(map(pairwise_summary, readings), len(columns))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("sample", SAMPLES)
def test_every_way_to_a_statistic_gives_the_same_bits(sample, seed, monkeypatch):
    monkeypatch.setattr("dcc.model.statistics._BLOCK", 16)
    monkeypatch.setattr("dcc.model.statistics.CANDIDATES", 20)
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(3), rng.integers(2, 50, 3)))
    everything = SAMPLES[sample](rng, len(codes))
    groups = Grouped.of(pa.chunked_array([everything]), codes)
    by_group = groups.moments()
    for code in range(3):
        values = everything[codes == code]
        chunks = np.array_split(rng.permutation(values), rng.integers(1, 9))
        stream, pairs = Stream(chunks.copy), pairwise(rng, values)
        exact = list(map(Fraction, values))
        assert stream.figure("sum") == by_group.sum[code] == pairs.sum[0, 0] == math.fsum(values)
        assert (
            stream.mean == by_group.mean[code] == pairs.mean[0, 0] == float(statistics.mean(exact))
        )
        variance = float(statistics.variance(exact))
        assert pairs.covariance[0, 0] == variance
        assert stream.sd == by_group.sd[code] == pairs.sd[0, 0] == math.sqrt(variance)
        quartiles = statistics.quantiles(exact, method="inclusive")
        for share, quartile in zip((0.25, 0.5, 0.75), quartiles, strict=True):
            assert stream.quantile(share) == groups.quantile(share)[code]
            assert stream.quantile(share) == pytest.approx(float(quartile), rel=1e-14, abs=1e-323)
    whole, pooled = Stream(lambda: [everything]), Moments.pooled([by_group])
    assert (pooled.mean[0], pooled.sd[0]) == (whole.mean, whole.sd)


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_covariance_is_rounded_once(sample):
    rng = np.random.default_rng(0)
    columns = SAMPLES[sample](rng, 40), SAMPLES["prices"](rng, 40)
    xs, ys = (list(map(Fraction, column)) for column in columns)
    products = sum(x * y for x, y in zip(xs, ys, strict=True))
    exact = (products - sum(xs) * sum(ys) / 40) / 39
    assert pairwise(rng, *columns).covariance[0, 1] == float(exact)


@pytest.mark.parametrize(
    ("values", "total", "mean", "sd"),
    [
        ([], 0, math.nan, math.nan),
        ([2.5], 2.5, 2.5, math.nan),
        ([1, math.inf], math.inf, math.inf, math.nan),
        ([1, -math.inf], -math.inf, -math.inf, math.nan),
        ([math.inf, -math.inf], math.nan, math.nan, math.nan),
        ([1.5e308, 1.5e308], math.inf, 1.5e308, 0),
        ([-1e200, 1e200], 0, 0, math.inf),
    ],
)
def test_too_few_values_and_too_large_ones(values, total, mean, sd):
    stream = Stream(lambda: [np.array(values, float)])
    np.testing.assert_equal([stream.figure("sum"), stream.mean, stream.sd], [total, mean, sd])


@given(
    st.lists(st.floats(-1e100, 1e100) | st.sampled_from([1.0, 2.0, 0.1]), min_size=2, max_size=40),
    st.integers(1, 9),
)
def test_streamed_statistics_are_exact(numbers, parts):
    stream = Stream(lambda: np.array_split(np.array(numbers), parts))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dcc.model.statistics.CANDIDATES", 3)
        assert stream.figure("median") == pytest.approx(
            statistics.median(numbers), rel=1e-15, abs=1e-300
        )
    assert stream.figure("sum") == math.fsum(numbers)
    assert stream.mean == float(sum(map(Fraction, numbers)) / len(numbers))
    assert (stream.figure("min"), stream.figure("max")) == (min(numbers), max(numbers))
