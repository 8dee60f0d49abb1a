"""The core checks, on tiny tables with literal answers."""

from datetime import date

import pyarrow as pa
import pytest
from support import check, rows

import dcc


def test_range_judges_each_cell(found):
    text = "id,x\na,5\nb,11\nc,\nd,NA\ne,many\nf,0x1\ng, 10.0 \nh,inf\ni,-1e1\n"
    assert found(
        text, check("range", variable="x", min=0, max=10), columns=("row", "code", "value")
    ) == [
        (2, "OUT_OF_RANGE", "11"),
        (5, "INVALID_NUMERIC", "many"),
        (6, "INVALID_NUMERIC", "0x1"),
        (8, "INVALID_NUMERIC", "inf"),
        (9, "OUT_OF_RANGE", "-1e1"),
    ]


def test_range_tells_long_integers_apart(found):
    text = "id,x\na,9223372036854775807\nb,9223372036854775806\nc,0.5\n"
    assert found(text, check("range", variable="x", max=2**63 - 2)) == [1]


def test_range_of_dates(found):
    rule = check("range", variable="d", min=date(2024, 4, 10), max="2024-04-25")
    assert found(
        "id,d\na,03/04/2024\nb,25/04/2024 18:30\nc,30/02/2024\n", rule, columns=("row", "code")
    ) == [
        (1, "OUT_OF_RANGE"),
        (3, "INVALID_DATE"),
    ]
    with pytest.raises(dcc.InputError, match="day-first or month-first"):
        found("id,d\na,03/04/2024\n", rule)
    assert found("id,d\na,04/12/2024\n", rule, read={"date_format": "%m/%d/%Y"}) == []


def test_decimal_commas_are_settled_by_the_whole_column(found):
    rule = check("range", variable="x", max=1000)
    assert found("id;x\na;1.200\nb;3,5\nc;1.000,5\n", rule) == [1, 3]
    assert found('id,x\na,"1,200"\nb,3.5\n', rule) == [1]
    assert found('id,x\na,"1,3"\n', rule, columns=("code",)) == ["INVALID_NUMERIC"]
    with pytest.raises(dcc.InputError, match="`decimal`"):
        found("id;x\na;1.200\nb;7\n", rule)


def test_set_reads_tokens_by_what_it_compares(found):
    text = "c,n\nNA,NA\nNO,3.0\n e\u0301 ,4\n"
    assert found(text, check("set", variable="c", values=["NO", "\u00e9"])) == [1]
    assert found(text, check("set", variable="n", values=[3])) == [3]
    assert (
        found(text, check("set", variable="c", values=["NO", "\u00e9"]), read={"missing": ["NA"]})
        == []
    )


def test_declared_missing_codes(found):
    rule = check("range", variable="x", min=1, max=5)
    assert found(
        "id,x\na,-99\nb,-99.0\nc,9\nd,NA\ne,3\n", rule, read={"missing": {"x": [-99, 9]}}
    ) == [4]


def test_column_lists_order_by_row_then_column(found):
    rule = check("range", variables=["Q3", "q1:q2"], max=5)
    assert found("q1,q2,q3\n9,1,9\n1,9,1\n", rule, columns=("row", "variable")) == [
        (1, "q3"),
        (1, "q1"),
        (2, "q2"),
    ]


def test_when_limits_the_check_and_its_median(found):
    text = "mode,secs\nweb,300\nweb,90\nweb,330\nphone,20\nphone,10\nphone,30\n"
    assert found(text, check("response_time", time_var="secs", when="mode == 'web'")) == [2]


def test_straightlining_on_words_and_gaps(found):
    text = "a,b,c,d\nAgree,Agree,Agree,No\n2,2.0,,2\n1,x,y,1\n,,,1\n"
    assert found(text, check("straightlining", items=["a:d"], max_run=3)) == [1]
    assert found(text, check("straightlining", items=["a:d"], max_run=3, na_breaks_run=False)) == [
        1,
        2,
    ]


def test_straightlining_tells_long_integers_apart(found):
    text = f"a,b\n{2**53},{2**53 + 1}\n{2**53 + 1},{2**53 + 1}\n"
    assert found(text, check("straightlining", items=["a", "b"], max_run=2)) == [2]


def test_an_unreadable_number_takes_no_action(write):
    path = write("id,secs\na,fast\nb,1\n")
    rules = {"checks": [check("response_time", time_var="secs", min_seconds=9, action="exclude")]}
    result = dcc.execute(path, dcc.detect(path, rules))
    assert rows(result.dispositions, "code", "status") == [
        ("INVALID_NUMERIC", "unhandled"),
        ("TOO_FAST", "excluded"),
    ]


def test_a_missing_group_is_a_group(found):
    text = "g,x\n" + ",1\n" * 5 + ",9\n" + "a,9\n" * 5
    assert found(text, check("score_anomaly", score_var="x", group_vars=["g"])) == [6]


def test_typed_columns_agree_with_text():
    table = pa.table(
        {
            "x": [1.0, float("nan"), None, 150.0, float("inf")],
            "n": pa.array([1, 2, 3, 4, 127], pa.int8()),
        }
    )
    found = dcc.detect(
        table, {"checks": [check("range", variables=["x", "n"], min=-1000, max=100)]}
    ).table
    assert rows(found, "row", "value") == [(4, "150"), (5, "inf"), (5, "127")]


def test_finding_ids_are_unique_and_outlive_row_order(found):
    rule = check("range", "A:B", variable="x", max=1)
    assert found("id,x\nk,5\nm:,5\nk,5\n", rule, id_var="id", columns=("finding_id",)) == [
        "A\\:B:k:x",
        "A\\:B:m\\::x",
        "A\\:B:k:x:2",
    ]
