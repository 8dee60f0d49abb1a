"""The checks beyond the core ones, on tiny tables with literal answers."""

import math
import runpy
import statistics
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, check, public_data, rows

import dcc
from dcc.checks import groups
from dcc.runtime import store, summaries

SKIP = check("skip_logic", "SKIP", when={"variable": "g", "equals": "no"}, then_not_required=["x"])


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


def test_unique_sees_one_key_in_digits_and_in_text(found):
    text = "a,b,c\n1,,2\n1,2,\n1.0,9,2\n1,2, \n12,,\n"
    assert found(text, check("unique"), read={"missing": [9]}) == [3, 4]


def test_unique_settles_repeated_ids_which_are_text(clean):
    rule = check("unique", variables=["id"], action="exclude")
    result = clean("id,x\n1.1,a\n1.10,b\n1.1,c\n", rule, id_var="id")
    assert rows(result.cleaned.table, "x") == ["a", "b"]


def test_unique_does_not_exclude_for_a_shared_token(clean):
    with pytest.raises(dcc.PlanError, match="`missing`"):
        clean("id,mail\na,NA\nb,NA\n", check("unique", variable="mail", action="exclude"))


def test_unique_trusts_no_hash(found, monkeypatch):
    monkeypatch.setattr(groups, "hash_texts", lambda keys: np.zeros(len(keys), np.uint64))
    assert found("x\na\nb\na\nc\n", check("unique")) == [3]


def test_unique_in_many_buckets(little_memory):
    keys = np.random.default_rng(1).integers(0, 400, 900).tolist()
    table = dcc.detect(pa.table({"x": keys}), {"checks": [check("unique")]}, chunk_size=250).table
    assert rows(table, "row") == [n + 1 for n, key in enumerate(keys) if key in keys[:n]]


@pytest.fixture
def towns(write):
    text = "zip,town,tax\n01067,Dresden,7.50\n1.1,Ulm,19\n1.10,Hof,\n5,Kiel,2\n"
    return str(write(text, "towns.csv"))


def test_lookup_of_the_cell_itself(found, towns):
    rule = check("lookup", variable="x", table=towns, key="ZIP")
    assert found("id,x\na,01067\nb,1067\nc,\nd,5.0\ne,1.100\n", rule) == [2, 5]


def test_lookup_repairs_by_another_column(clean, towns):
    text = "zip,city\n01067,Dresen\n1.10,Ulm\n999,Bonn\n5,\n,Jena\n"
    result = clean(
        text,
        check("lookup", variable="city", table=towns, key="zip", column="town", action="repair"),
    )
    assert rows(result.cleaned.table, "city") == ["Dresden", "Hof", "Bonn", None, "Jena"]
    assert rows(result.dispositions, "code", "status")[2] == ("NOT_IN_TABLE", "unhandled")
    assert result.summary.checks[0].evaluated == 4


def test_lookup_maps_a_cell_where_the_data_has_no_key_column(clean, towns):
    rule = check("lookup", variable="x", table=towns, key="zip", column="town", action="repair")
    assert rows(clean("x\n5\n", rule).cleaned.table, "x") == ["Kiel"]


def test_lookup_compares_and_writes_numbers_in_the_spelling_of_the_data(clean, towns):
    rule = check(
        "lookup", variable="vat", table=towns, key="zip", by="plz", column="tax", action="repair"
    )
    result = clean("plz;vat\n01067;7,5\n01067;8,25\n01067;NA\n1.10;3\n", rule)
    assert rows(result.audit, "row", "new_value") == [(2, "7,50")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("k,v\na,1\nb,2\na,3\n", "t.csv, row 3, column v: an earlier row"),
        ("k,v\na,1\n,2\n", "t.csv, row 2, column k: the key is empty"),
        ("k,w\na,1\n", "t.csv: it has no column 'v'"),
        ("k,v\n", "no records"),
    ],
)
def test_a_bad_table_is_refused_when_the_rules_load(table, message, write):
    rule = check("lookup", variable="x", table=write(table, "t.csv"), key="k", column="v")
    with pytest.raises(dcc.RuleError, match=message) as caught:
        dcc.rules({"checks": [rule]})
    assert caught.value.code == "SIDE_FILE"


VOTES = "g,x,src\na,1.50,\na,1.5,\na,2,own\na,,own\nb,1,\nb,2,\nb,,\n,1,\n,1,\n,2,\nc,,\n"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [(3, "1.50"), (4, "1.50")]),
        ({"min_share": 0}, [(3, "1.50"), (4, "1.50")]),
        ({"min_share": 0.7}, []),
        ({"fill_only": True}, [(4, "1.50")]),
        ({"prefer": "src == 'own'"}, [(1, "2"), (2, "2"), (4, "2")]),
        ({"when": "g == 'none'"}, []),
    ],
)
def test_dependency_repairs(keys, expected, clean, found):
    rule = check("dependency", variables=["x"], by=["g"], action="repair", **keys)
    assert rows(clean(VOTES, rule).audit, "row", "new_value") == expected
    assert found(VOTES, rule) == [row for row, _ in expected]


def test_dependency_tells_the_votes_and_counts_a_tie_as_not_evaluated(clean):
    result = clean(VOTES, check("dependency", variable="x", by="g"))
    assert rows(result.dispositions, "evidence")[0] == "value 2, but 1.50 has 2 of 3 votes for g a"
    assert result.summary.checks[0].evaluated == 4


def test_dependency_takes_an_id_as_text(found):
    text = "id,wave,x\n1.1,1,a\n1.1,2,a\n1.10,1,b\n"
    assert found(text, check("dependency", variable="x", by="id"), id_var=["id", "wave"]) == []


def test_dependency_fills_nothing_that_was_not_asked(found):
    text = "k,g,x\na,yes,1\na,no,\na,yes,\n"
    assert found(text, SKIP, check("dependency", variable="x", by="k")) == [3]


def test_dependency_does_not_outvote_namibia(clean):
    rule = check("dependency", variable="x", by="g", action="repair")
    with pytest.raises(dcc.PlanError, match="token such as NA"):
        clean("g,x\na,NA\na,NA\na,ZA\n", rule)
    assert rows(clean("g,x\na,NA\na,ZA\na,ZA\n", rule).audit, "new_value") == ["ZA"]


def test_dependency_in_many_buckets(little_memory):
    rng = np.random.default_rng(3)
    groups, values = rng.integers(0, 150, 900).tolist(), rng.choice(4, 900, p=[0.55] + [0.15] * 3)
    ballots = Counter(zip(groups, values.tolist(), strict=True))
    winners = {g: value for (g, value), n in ballots.items() if 2 * n > groups.count(g)}
    rules = {"checks": [check("dependency", variable="x", by="g")]}
    table = dcc.detect(pa.table({"g": groups, "x": values}), rules, chunk_size=250).table
    assert rows(table, "row") == [
        n + 1 for n, g in enumerate(groups) if winners.get(g, values[n]) != values[n]
    ]


def test_combined_counts_checks_and_not_findings(found):
    rules = [
        check("range", "A", variables=["x", "y"], max=5),
        check("unique", "B", variable="z"),
        check("expr", "E", expr="y > 8"),
        check("combined", checks=["A", "B", "E"], at_least=2),
    ]
    every = found(
        "x,y,z\n6,6,a\n6,1,a\n1,9,a\n1,many,b\n", *rules, columns=("code", "row", "evidence")
    )
    assert [rest for code, *rest in every if code == "COMBINED"] == [
        [2, "found by 2 of 3 checks; A; B"],
        [3, "found by 3 of 3 checks; A; B; E"],
    ]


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
        (check("combined", checks=["A", "B"], at_least=3), "at_least"),
        (check("dependency", variable="x", by="g", min_share=1), "min_share: must be below 1"),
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


@pytest.mark.parametrize(("name", "least"), [("beers", 1), ("hospital", 0.97), ("flights", 0.94)])
def test_rules_repair_the_raha_data(name, least, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    score = runpy.run_path(str(ROOT / "benchmarks" / "raha.py"))["score"]
    *_, f1 = score(public_data(f"raha-{name}"), ROOT / "benchmarks" / "raha" / f"{name}.yaml")
    assert float(f1) >= least
