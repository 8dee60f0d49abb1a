from support import command, rows

import dcc


def test_a_mistyped_id_is_not_a_clean_record(write, tmp_path):
    run = dcc.run(write("id,x\nS1,1\n"), {"id_var": "id", "checks": []}, tmp_path / "run")
    assert [dcc.trace(run, record).exists for record in ("S1", "s1")] == [True, False]
    assert [command("trace", run.folder, record).returncode for record in ("S1", "s1")] == [0, 2]


def test_a_record_is_traced_by_the_id_that_it_was_given(write):
    result = dcc.codebook(write("id,x\nold,1\n"), {"id": {"recode": {"old": "new"}}}, id_var="id")
    assert rows(dcc.trace(result, "new").changes, "old_value") == ["old"]
