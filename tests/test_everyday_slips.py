"""Files and rules as people write them, where a literal reading would give a wrong result."""

from datetime import timedelta

import pyarrow as pa
import pytest
from support import check, rows

import dcc


def cleaned(path, rule, tmp_path):
    return (dcc.run(path, {"checks": [rule]}, tmp_path / "run").folder / "cleaned.csv").read_text()


@pytest.mark.parametrize("typed", ["2020-03-01", "007", "5.50"])
def test_set_writes_a_bare_value_as_typed(typed, write, tmp_path):
    rule = check("set", variable="x", values=["a"], action={"set": typed})
    assert cleaned(write("id,x\n1,b\n"), rule, tmp_path) == f"id,x\n1,{typed}\n"


def test_recode_keeps_a_columns_decimal_comma(write, tmp_path):
    rule = check("range", variable="x", max=100, action={"recode": {200.25: 20.5}})
    assert cleaned(write("id;x\n1;1,5\n2;200,25\n"), rule, tmp_path) == "id;x\n1;1,5\n2;20,5\n"


@pytest.mark.parametrize(
    ("text", "columns", "records"),
    [
        ("Weight, kg;Height, cm\n70,5;180,2\n60,1;170,3\n", ["Weight, kg", "Height, cm"], 2),
        ("GDP,,\ncountry,2019,2020\nDE,1,2\nFR,3,4\n", ["country", "2019", "2020"], 2),
        ("Exported,2024-01-01\nUser,bob\n\nid,a\n1,2\n2,3\n", ["id", "a"], 2),
        ("# a, b\n# made by x\nid,a\n1,2\n2,3\n", ["id", "a"], 2),
        ("id,a\nx,y\n\np,q\n1,2\n", ["id", "a"], 3),
    ],
)
def test_the_header_is_found(text, columns, records, write):
    data = dcc.read(write(text))
    assert (data.columns, data.n_rows) == (columns, records)


@pytest.mark.parametrize(
    ("text", "skip"),
    [
        ("name\nSmith, John\nDoe, Jane\n", 0),
        ("Survey, wave 2\nid,name\n1,2\n", 1),
        ("My survey\n\nname\n1\n", 2),
    ],
)
def test_a_misjudged_header_is_named_by_the_rules(text, skip, write):
    with pytest.raises(dcc.RuleError, match=f"`skip` to {skip}"):
        dcc.detect(write(text), {"checks": [check("required", variable="name")]})


def test_a_stray_comma_does_not_unread_the_thousands(write):
    rules = {"checks": [check("range", variable="x", max=2000)]}
    stray = 'id,x\n0,"1,3"\n'
    assert rows(dcc.detect(write(stray + '1,"1,234"\n' * 10), rules).table, "row") == [1]
    with pytest.raises(dcc.InputError, match="`decimal`"):
        dcc.detect(write(stray + '1,"1,234"\n'), rules)


def test_a_duration_is_its_seconds():
    table = pa.table({"x": [timedelta(seconds=10), timedelta(seconds=200.5), None]})
    found = dcc.detect(
        table, {"checks": [check("range", variable="x", max=100, action={"set": "100"})]}
    )
    assert rows(found.table, "value") == ["200.5"]
    assert rows(dcc.execute(table, found).cleaned.table, "x")[1] == timedelta(seconds=100)


@pytest.mark.parametrize("values", ["DE US", "DE, US"])
def test_a_list_without_brackets(values, write):
    with pytest.raises(dcc.RuleError, match="brackets"):
        dcc.rules(
            write(f"checks:\n- id: C\n  type: set\n  variable: t\n  values: {values}\n", "r.yaml")
        )


def test_quotes_after_a_space(write):
    path = write('id, name\n1, "Doe"\n2, "Roe"\n')
    with pytest.raises(dcc.InputError, match="a space between"):
        dcc.read(path)
    assert rows(dcc.read(path, quote='"').table, "name") == [' "Doe"', ' "Roe"']
