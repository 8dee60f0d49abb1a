"""Files and rules as people write them, where a literal reading would give a wrong result."""

from datetime import timedelta

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import check, command, rows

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
        ("name,city,,\nAl,Rome,,check this\nBo,Oslo,,\n", ["name", "city", "col_3", "col_4"], 2),
        ("name,type,n\n,Response,x\nb,Request,y\n", ["name", "type", "n"], 2),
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


def test_codes_declared_as_text_are_not_numbers(write):
    rules = {"read": {"types": {"k": "text"}}, "checks": [check("unique", variables=["k"])]}
    assert len(dcc.detect(write("k\n1.1\n1.10\n"), rules)) == 0


def test_a_code_with_a_leading_zero_in_an_expression():
    found = dcc.detect(
        pa.table({"z": ["01000", "1000"]}), {"checks": [check("expr", expr="z in [01000]")]}
    )
    assert rows(found.table, "row") == [1]


def test_a_century_that_cannot_be_told(write):
    rules = {"checks": [check("range", variable="t", max="2010-01-01")]}
    assert rows(dcc.detect(write("t\n31/01/24\n15/06/70\n"), rules).table, "row") == [1]
    with pytest.raises(dcc.InputError, match="century"):
        dcc.detect(write("t\n31/01/65\n15/06/70\n"), rules)


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"x": [1, 200], "c": pl.Series(["a", "b"], dtype=pl.Categorical)}),
        pl.DataFrame({"x": [1, 200], "c": [["a"], ["b"]], "s": [{"t": "a"}, {"t": "b"}]}),
        pd.DataFrame({"x": [1, 200], "c": pd.cut([1, 2], 2)}),
    ],
)
def test_columns_that_no_rule_names_pass_through(frame, tmp_path):
    run = dcc.run(
        frame,
        {"checks": [check("range", variable="x", max=100, action="exclude")]},
        tmp_path / "run",
    )
    assert rows(run.cleaned.table, "c") == rows(pa.table(frame), "c")[:1]
    assert dcc.verify(run, data=frame).ok


def test_a_filtered_frames_index_is_no_column():
    frame = pd.DataFrame({"x": [1, 1, 3, 1]}).iloc[[0, 1, 3]]
    assert len(dcc.detect(frame, {"checks": [check("unique")]})) == 2


def test_corrections(write):
    data, header = (
        write("id;x\na;200,5\nb;1,5\n"),
        "record_id,variable,old_value,decision,new_value\n",
    )
    result = dcc.corrections(
        data, write(header + 'a,x,"200,5",correct,20.5\n', "sheet.csv"), id_var="id"
    )
    assert rows(result.audit, "new_value") == ["20,5"]
    with pytest.raises(dcc.RuleError, match="new value but no decision"):
        dcc.corrections(data, write(header + 'a,x,"200,5",,20\n', "sheet.csv"), id_var="id")


def test_a_mistyped_id_is_not_a_clean_record(write, tmp_path):
    run = dcc.run(write("id,x\nS1,1\n"), {"id_var": "id", "checks": []}, tmp_path / "run")
    assert [dcc.trace(run, record).exists for record in ("S1", "s1")] == [True, False]
    assert [command("trace", run.folder, record).returncode for record in ("S1", "s1")] == [0, 2]


def test_a_record_taken_for_the_header_is_not_shown(write):
    with pytest.raises(dcc.RuleError) as caught:
        dcc.detect(write("ann@x,777701\nbo@x,7777\n"), {"sensitive": ["pay"], "checks": []})
    assert "777701" not in str(caught.value)


def test_set_does_not_write_a_number_that_lost_digits(write, tmp_path):
    rule = check("range", variable="x", max=0, action={"set": "value + 2"})
    assert (
        cleaned(write("id,x\na,1\nb,9007199254740993\n"), rule, tmp_path)
        == "id,x\na,3\nb,9007199254740993\n"
    )
