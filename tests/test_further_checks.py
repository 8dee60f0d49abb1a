"""The checks beyond the core ones, on tiny tables with literal answers."""

import math
import statistics
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import check, rows

import dcc
from dcc.checks import duplicates
from dcc.runtime import store, summaries

SKIP = check("skip_logic", "SKIP", when={"variable": "g", "equals": "no"}, then_not_required=["x"])


@pytest.fixture
def found(write):
    def detect(text, *checks, columns=("row",), **top):
        path = write(text)
        whole, single = (
            dcc.detect(path, {"checks": list(checks), **top}, chunk_size=size).table
            for size in (None, 1)
        )
        assert whole.equals(single)
        return rows(whole, *columns)

    return detect


@pytest.fixture
def clean(write):
    def execute(text, *checks, **top):
        path = write(text)
        return dcc.execute(path, dcc.detect(path, {"checks": list(checks), **top}))

    return execute


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(summaries, "BUCKET_BYTES", 2_000)
    monkeypatch.setattr(store, "MEMORY_BUDGET", 0)


def test_required_spares_what_was_not_asked(found):
    text = "g,x\nyes,1\nyes,\nno,\nyes, \nyes,NA\n"
    assert found(text, check("required", variable="x"), SKIP) == [2, 4, 5]


def test_required_does_not_exclude_namibia_on_a_guess(clean):
    text, rule = "id,x\na,NA\nb,\n", check("required", variable="x", action="exclude")
    with pytest.raises(dcc.PlanError, match="token such as NA"):
        clean(text, rule)
    assert rows(clean(text, rule, read={"missing": []}).cleaned.table, "id") == ["a"]


def test_pattern_takes_the_whole_text(found):
    text = 'id,x\na,ab\nb,abx\nc,xcd\nd,\ne, cd \nf,"ab\ncd"\ng,NA\n'
    assert found(text, check("pattern", variable="x", regex="ab|cd")) == [2, 3, 6, 7]


@pytest.mark.parametrize(
    ("keys", "good", "bad"),
    [
        ({"as": "integer"}, ["3", "-3.0", "NA", ""], ["3.5", "x", "0x1"]),
        ({"as": "number"}, ["3.5", "1e3", "N/A"], ["inf", "1.2.3"]),
        ({"as": "boolean"}, ["TRUE", "no", "1", "0.0"], ["2", "maybe"]),
        ({"as": "date"}, ["2024-02-29"], ["2023-02-29", "2024-01-01 10:30"]),
        ({"as": "datetime"}, ["2024-02-29", "2024-01-01T10:30"], ["2024-01-01 25:00"]),
        ({"as": "date", "format": "%d/%m/%Y"}, ["03/04/2024"], ["2024-04-03", "04/13/2024"]),
    ],
)
def test_type(keys, good, bad, found):
    text = "id,x\n" + "".join(f"r,{value}\n" for value in good + bad)
    assert found(text, check("type", variable="x", **keys), columns=("value",)) == bad


@pytest.mark.parametrize(
    ("keep", "expected"),
    [
        ("first", [(3, "same x as row 1"), (6, "same x as row 1")]),
        ("last", [(1, "same x as row 6"), (3, "same x as row 6")]),
        ("none", [(1, "same x as row 6"), (3, "same x as row 1"), (6, "same x as row 1")]),
    ],
)
def test_unique_keeps_one_or_none(keep, expected, found):
    text = "id,x\na,3\nb,\nc,3.0\nd,\ne,03\nf, 3\n"
    rule = check("unique", variable="x", keep=keep)
    assert found(text, rule, columns=("row", "evidence")) == expected


def test_unique_on_whole_records_and_some_of_them(found):
    text = "a,b\nx|,y\nx,|y\nx,\nx,\nz,1\nz,1\n"
    assert found(text, check("unique")) == [4, 6]
    assert found(text, check("unique", when="a == 'z'")) == [6]


def test_unique_settles_repeated_ids_which_are_text(clean):
    rule = check("unique", variables=["id"], action="exclude")
    result = clean("id,x\n1.1,a\n1.10,b\n1.1,c\n", rule, id_var="id")
    assert rows(result.cleaned.table, "x") == ["a", "b"]


def test_unique_does_not_exclude_for_a_shared_token(clean):
    with pytest.raises(dcc.PlanError, match="`missing`"):
        clean("id,mail\na,NA\nb,NA\n", check("unique", variable="mail", action="exclude"))


def test_unique_trusts_no_hash(found, monkeypatch):
    monkeypatch.setattr(duplicates, "hash_texts", lambda keys: np.zeros(len(keys), np.uint64))
    assert found("x\na\nb\na\nc\n", check("unique")) == [3]


def test_unique_in_many_buckets(little_memory):
    keys = np.random.default_rng(1).integers(0, 400, 900).tolist()
    table = dcc.detect(pa.table({"x": keys}), {"checks": [check("unique")]}, chunk_size=250).table
    assert rows(table, "row") == [n + 1 for n, key in enumerate(keys) if key in keys[:n]]


def metric(data, of, chunk_size=None, others=(), **keys):
    rules = {"checks": [check("metric", of=of, min=0.001, **keys), *others]}
    return dcc.detect(data, rules, chunk_size=chunk_size).detections[0].fitted[0].value


@pytest.mark.parametrize(
    ("of", "keys", "expected"),
    [
        ("row_count", {}, 5),
        ("row_count", {"when": "g == 'no'"}, 1),
        ("completeness", {}, 8 / 9),
        ("missing_rate", {"variable": "x"}, 1 / 4),
        ("distinct_count", {"variable": "x"}, 2),
        ("smallest_group_share", {"variable": "g"}, 1 / 5),
        ("mean", {"variable": "x"}, 2),
        ("sd", {"variable": "x"}, math.sqrt(3)),
        ("min", {"variable": "x"}, 1),
        ("max", {"variable": "x"}, 4),
        ("max", {"variable": "x", "when": "g == 'no'"}, None),
        ("mean", {"variable": "x", "when": "g == 'never'"}, None),
        ("distinct_count", {"variable": "x", "when": "g == 'never'"}, 0),
    ],
)
def test_metric_figures(of, keys, expected, write):
    path = write("g,x\nyes,1\nyes,1.0\nno,\nyes,\nyes,4\n")
    assert [metric(path, of, size, [SKIP], **keys) for size in (None, 1)] == [expected] * 2


def test_metric_findings(found):
    rules = [
        check("metric", "A", of="mean", variables=["x", "y", "z"], max=2),
        check("metric", "B", of="row_count", min=2),
    ]
    assert found("x,y,z\n1,2,\n5,many,\n", *rules, columns=("row", "variable", "code")) == [
        (2, "y", "INVALID_NUMERIC"),
        (None, "x", "METRIC_OUT_OF_BOUNDS"),
        (None, "z", "METRIC_UNDEFINED"),
    ]
    assert found("x\n", rules[1], columns=("evidence",)) == ["row count 0 is below 2"]


@given(st.lists(st.floats(-1e100, 1e100), min_size=2, max_size=12), st.integers(1, 5))
def test_mean_is_exact_in_any_chunks(values, size):
    assert metric(pa.table({"x": values}), "mean", size, variable="x") == statistics.mean(values)


def test_groups_in_many_buckets(little_memory):
    keys = np.random.default_rng(2).integers(0, 200, 900).tolist()
    table, sizes = pa.table({"x": keys}), Counter(keys)
    assert metric(table, "distinct_count", 250, variable="x") == len(sizes)
    assert metric(table, "smallest_group_share", 250, variable="x") == min(sizes.values()) / 900


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (check("pattern", variable="x", regex="a)|(b"), "regex: .*RE2"),
        (check("type", variable="x"), "`as` is needed"),
        (check("type", variable="x", format="%Y", **{"as": "number"}), "format: only dates"),
        (check("type", variable="x", format="dd/mm", **{"as": "date"}), "format: .*no date format"),
        (check("metric", of="mean", min=1), "variable: say which"),
        (check("metric", of="row_count"), "min: give `min`"),
        (check("metric", of="completeness", min=95), "min: .*from 0 to 1, so this would always"),
        (check("metric", of="missing_rate", max=5), "max: .*never fire"),
    ],
)
def test_refused_when_the_rules_load(rule, message):
    with pytest.raises(dcc.RuleError, match=message):
        dcc.rules({"checks": [rule]})
