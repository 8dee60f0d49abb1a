import pytest
from support import check, command, rows

import dcc


def test_a_mistyped_id_is_not_a_clean_record(write, tmp_path):
    run = dcc.run(write("id,x\nS1,1\n"), {"id_var": "id", "checks": []}, tmp_path / "run")
    assert [dcc.trace(run, record).exists for record in ("S1", "s1")] == [True, False]
    assert [command("trace", run.folder, record).returncode for record in ("S1", "s1")] == [0, 2]


def test_a_record_is_traced_by_the_id_that_it_was_given(write):
    result = dcc.codebook(write("id,x\nold,1\n"), {"id": {"recode": {"old": "new"}}}, id_var="id")
    assert rows(dcc.trace(result, "new").changes, "old_value") == ["old"]


def test_an_id_of_several_columns_may_be_partly_blank(write, tmp_path):
    data = write("record,form,n,x\n7,,,200\n7,a,1,300\n7,,1,1\n,7,,400\n")
    checks = {"checks": [check("range", variable="x", max=99, action="flag")]}
    rules = {"id_var": ["record", "form", "n"], "steps": [checks]}
    first = dcc.run(data, rules, tmp_path / "first").folder
    assert rows(dcc.review(first).table, "record_id") == ["7||", "7|a|1", "|7|"]
    for id_ in ("7||", [7, None, None], (7.0, "", float("nan"))):
        assert rows(dcc.trace(first, id_).findings, "value") == ["200"]
    sheet = write("record_id,variable,old_value,decision,new_value\n|7|,x,400,correct,4\n", "s.csv")
    later = write("record,form,n,x\n,7,,400\n7,,,200\n7,a,1,300\n7,,1,1\n", "later.csv")
    rules["steps"] = [{"corrections": str(sheet)}, checks]
    found = dcc.diff(first, dcc.run(later, rules, tmp_path / "second"))
    assert rows(found.cells, "record_id", "after") == [("|7|", "4")]
    assert not found.records.num_rows


def test_an_id_that_is_wholly_blank_is_refused_with_the_rule_that_mends_it(write, tmp_path):
    data, rules = write("a,b,x\n7,,1\n,,2\n"), "id_var: [a, b]\nchecks:\n"
    with pytest.raises(dcc.PlanError, match="missing in 1 kept record") as refusal:
        dcc.run(data, write(rules + "  []", "first.yaml"), tmp_path / "run")
    mended = write(rules + str(refusal.value).splitlines()[-1], "second.yaml")
    assert rows(dcc.run(data, mended, tmp_path / "run").cleaned.table, "x") == [1]
