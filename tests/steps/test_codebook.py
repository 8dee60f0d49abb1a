import pytest
from support import column, public_data, rows

import dcc


def test_a_codebook_logs_one_change_for_each_cell(write):
    data = write("id,age,sex,seen,ip\na,-99.0,m,31/01/2024,x\nb,30.0,w,2024-02-01,y\nc,7,x,,z\n")
    book = {
        "AGE": {"missing": {-99: "refused"}, "type": "integer", "label": "Age in years"},
        "sex": {"recode": {"m": "male", "x": None}, "rename": "gender"},
        "seen": {"type": "date"},
        "ip": {"drop": True},
    }
    result = dcc.codebook(data, book, id_var="id")
    assert rows(result.audit, "record_id", "variable", "old_value", "new_value", "method") == [
        ("a", "age", "-99.0", None, "codebook: missing, declared: refused"),
        ("b", "age", "30.0", "30", "codebook: type"),
        ("a", "sex", "m", "male", "codebook: recode"),
        ("c", "sex", "x", None, "codebook: recode"),
        ("a", "seen", "31/01/2024", "2024-01-31", "codebook: type"),
        (None, "ip", "ip", None, "codebook"),
        (None, "sex", "sex", "gender", "codebook"),
    ]
    assert result.cleaned.columns == ["id", "age", "gender", "seen"]
    assert column(result, "age") == [None, 30, 7]
    assert result.cleaned.labels == {"age": "Age in years"}
    assert dcc.rerun(dcc.manifest(result)).reproduced


def test_entries_add_up_and_a_recode_does_not_cascade(write):
    book = {"q*": {"missing": [9]}, "q2": {"recode": {1: 2, 2: 1, 8: 9}}}
    result = dcc.codebook(write("q1,q2\n9,1\n1,2\n2,9\n3,8\n"), book)
    assert rows(result.cleaned.table, "q1", "q2") == [(None, 2), (1, 1), (2, None), (3, 9)]


def test_a_cell_of_another_type_stays_and_fails(write):
    result = dcc.codebook(
        write("n,t\n1.0,007\nmany,8\n"), {"n": {"type": "integer"}, "t": {"type": "text"}}
    )
    assert rows(result.unhandled, "code", "value") == [("TYPE_MISMATCH", "many")]
    assert not result.ok
    assert rows(result.cleaned.table, "n", "t") == [("1", "007"), ("many", "8")]


def test_columns_can_swap_names_and_the_id_can_be_renamed(write):
    book = {"a": {"rename": "b"}, "b": {"rename": "a"}, "id": {"rename": "sid"}}
    first = dcc.codebook(write("id,a,b\nr,1,2\n"), book, id_var="id")
    second = dcc.codebook(first.cleaned, {"a": {"missing": [2]}})
    assert second.cleaned.table.to_pylist() == [{"sid": "r", "b": 1, "a": None}]
    assert rows(dcc.trace(second, "r", "a").changes, "old_value") == ["2"]
    assert dcc.rerun(dcc.manifest(second)).reproduced


@pytest.mark.parametrize(
    ("book", "message"),
    [
        ({"agee": {"drop": True}}, "no column 'agee'"),
        ({"a*": {"rename": "x"}}, "several columns"),
        ({"age": {"rename": "ID"}}, "two columns called 'ID'"),
        ({"id": {"drop": True}}, "is the id"),
        ({"age": {"drop": True, "label": "x"}}, "no other key"),
        ({"age": {"missing": [1], "recode": {1: 2}}}, "also listed"),
    ],
)
def test_a_bad_codebook(write, book, message):
    with pytest.raises(dcc.RuleError, match=message):
        dcc.codebook(write("id,age,area\n1,2,3\n"), book, id_var="id")


def test_one_of_the_datas_own_columns_must_stay(write):
    first = dcc.derive(write("a,b\n1,2\n"), {"c": "a + b"})
    with pytest.raises(dcc.RuleError, match="own columns"):
        dcc.codebook(first.cleaned, {"a:b": {"drop": True}})


def test_a_file_declares_missing_codes_of_its_own():
    data = dcc.read(public_data("stat-pyreadstat/sample_missing.sav"))
    reasons = rows(dcc.derive(data, {"one": "1"}).missing, "variable", "reason")
    assert {why for name, why in reasons if name == "mynum"} == {
        "declared: user-missing",
        "declared: 2000 to 3000",
    }
