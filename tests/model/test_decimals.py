import decimal
import math
import operator
import random
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from dcc.model.values import doubles
from dcc.model.values.cells import Cells
from dcc.model.values.decimals import Decimals

WIDE = decimal.Context(300)
MODES = {
    "half_even": decimal.ROUND_HALF_EVEN,
    "half_up": decimal.ROUND_HALF_UP,
    "floor": decimal.ROUND_FLOOR,
    "ceiling": decimal.ROUND_CEILING,
    "down": decimal.ROUND_DOWN,
}


@pytest.fixture(autouse=True)
def _as_in_a_task():
    with np.errstate(all="ignore"), decimal.localcontext(WIDE):
        yield


def numerals(seed, digits):
    rng = random.Random(seed)
    units = (rng.randrange(-(10**n), 10**n) for n in rng.choices(range(digits + 1), k=300))
    return [Decimal(unit).scaleb(-rng.randrange(digits)) for unit in units]


def read(values):
    return Cells.of(pa.array([None if one is None else str(one) for one in values])).decimals


def plain(value):
    return f"{value.normalize() + 0:f}"


def floored(left, right):
    return (left / right).to_integral_value(decimal.ROUND_FLOOR)


@pytest.mark.parametrize("digits", [2, 7, 10, 15, 19, 25, 38])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        *((each, each) for each in (operator.add, operator.sub, operator.mul)),
        (operator.floordiv, floored),
        (operator.mod, lambda left, right: left - right * floored(left, right)),
    ],
)
def test_a_result_of_up_to_38_digits_is_exact(digits, ours, theirs):
    left, right = numerals(1, digits), [one or Decimal(1) for one in numerals(2, digits)]
    result = ours(read(left), read(right))
    for a, b, text, exact in zip(left, right, result.text().to_pylist(), result.exact, strict=True):
        wanted = plain(theirs(a, b))
        assert exact == (len(wanted.lstrip("-0").replace(".", "")) <= 38)
        assert text == wanted if exact else float(text) == pytest.approx(float(wanted), rel=1e-13)


@pytest.mark.parametrize("digits", [3, 15, 19, 38])
@pytest.mark.parametrize("mode", MODES)
def test_rounding(digits, mode):
    values = numerals(3, min(digits, 37))
    for places in (-2, 0, 2, 20):
        wanted = [plain(one.quantize(Decimal(1).scaleb(-places), MODES[mode])) for one in values]
        assert read(values).round(places, mode).text().to_pylist() == wanted


@pytest.mark.parametrize("digits", [2, 15, 30])
def test_comparisons_and_totals(digits):
    left = numerals(4, digits)
    right = [
        one + random.Random(n).choice([-1, 0, 1]) * Decimal("1e-8") for n, one in enumerate(left)
    ]
    found = read(left).compare(operator.lt, read(right))
    assert found.tolist() == [a < b for a, b in zip(left, right, strict=True)]
    assert read([*left, None]).total() == sum(left)


def test_a_value_does_not_depend_on_its_neighbours():
    values = ["0.1", "1e-30", "1e300", None, "123456789012345678901234567890.5", "+7", "1e-400"]
    together = (read(values) * read(values) + read(values)).text().to_pylist()
    alone = [(read([v]) * read([v]) + read([v])).text()[0].as_py() for v in values if v]
    assert [text for text in together if text] == alone
    assert together[0] == "0.11"


def test_floats_are_rounded_to_15_digits_as_python_does():
    rng = np.random.default_rng(5)
    values = rng.normal(size=20_000) * 10.0 ** rng.integers(-12, 20, 20_000)
    values = np.append(values, [0, 999.9999999999999, 999.9999999999991, 1e15, 1e-8, 5e-324])
    assert doubles.rounded(values).tolist() == [float(f"{one:.15g}") for one in values]


def test_short_decimals_in_doubles_cancel_as_decimals():
    def stored(*values):
        return Decimals.of_doubles(np.array(values))

    assert (stored(100.1, 1234567.89) - stored(100, 1234567.8)).text().to_pylist() == [
        "0.1",
        "0.09",
    ]
    assert (stored(0.3, 5.5, -0.7) % stored(0.1, 2, 0.2)).text().to_pylist() == ["0", "1.5", "0.1"]
    assert (stored(0.3, -0.7) // stored(0.1, 0.1)).text().to_pylist() == ["3", "-7"]
    assert stored(1.015, 2.675, 1e-30).round(2).text().to_pylist() == ["1.02", "2.68", "0"]


@pytest.mark.parametrize("number", ["0", "0.3", "1", "-1", "100", "0.001", "999999999999999"])
def test_a_span_holds_just_the_floats_that_round_to_its_number(number):
    low, high = doubles.span(number)
    floats = math.nextafter(low, -math.inf), low, high, math.nextafter(high, math.inf)
    rounds = [decimal.Context(15).create_decimal(repr(one)) == Decimal(number) for one in floats]
    assert rounds == [False, True, True, False]
