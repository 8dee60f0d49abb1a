import pyarrow as pa
import pyarrow.csv
import pytest
from support import column, rows

import dcc

KEY = "item,key,type,points,partial\nq1,B,single,,\nq2,AC,multiple,2,yes\nq3,3,single,0.5,\n"


def test_scoring(write):
    data = write('q1,q2,q3\nB,AC,3.0\nb,"c, a",2\nA,A B,\n,A C D,3\nNA,,\n')
    key = write(KEY, "key.csv")
    names = "q1_score", "q2_score", "q3_score", "total_score"
    result = dcc.score(data, key)
    assert rows(result.cleaned.table, *names) == [
        (1, 2, 0.5, 3.5),
        (1, 2, 0, 3),
        (0, 0, 0, 0),
        (0, 1, 0.5, 1.5),
        (0, 0, 0, 0),
    ]
    assert set(rows(result.audit, "keyfile_hash")) == {
        dcc.manifest(result).jobs[0].side_files[0].sha256
    }
    data = dcc.read(data, missing=["NA"])
    assert rows(dcc.score(data, key, omit_policy="na").cleaned.table, *names)[3:] == [
        (None, 1, 0.5, 1.5),
        (None, None, None, None),
    ]


def test_options_of_several_characters_are_not_split(write):
    key = write('item,key,type\nq,"10,12",multiple\n', "key.csv")
    data = pa.table({"q": ["12 10", "1012", "10"]})
    assert column(dcc.score(data, key), "total_score") == [1, 0, 0]


def test_a_bad_key_is_refused_with_every_row(write):
    key = "item,key,type,points,partial\nq1,A,one,,\nq1,,single,x,\nq9,A,single,1,maybe\n"
    with pytest.raises(dcc.RuleError) as caught:
        dcc.score(pa.table({"q1": ["A"]}), write(key, "key.csv"))
    for row, name in [
        (1, "type"),
        (2, "item"),
        (2, "key"),
        (2, "points"),
        (3, "item"),
        (3, "partial"),
    ]:
        assert f"key.csv, row {row}, column {name}:" in str(caught.value)
    assert caught.value.code == "SIDE_FILE"


def test_scores_add_up_exactly(tmp_path):
    lines = ["item,key,type,points,partial", *(f"{item},ABC,multiple,1,true" for item in "abc")]
    (key := tmp_path / "key.csv").write_text("\n".join([*lines, "d,1,,1e-12,", "e,1,,0.1,"]))
    table = pa.table({**{item: ["A", ""] for item in "abc"}, "d": [0, 1], "e": [0, 1]})
    scored = dcc.score(table, key).cleaned.table
    assert scored["a_score"].to_pylist() == [0.333333333333333, 0]
    assert scored["total_score"].to_pylist() == [1, 0.100000000001]


def test_a_key_may_be_a_label_and_a_token_is_not_guessed(tmp_path):
    (key := tmp_path / "key.csv").write_text("item,key\nq,paris\n")
    steps = [{"codebook": {"q": {"value_labels": {1: "Rome", 2: "Paris"}}}}, {"score": str(key)}]
    table = pa.table({"q": [1, 2]})
    scored = dcc.execute(table, dcc.detect(table, {"steps": steps})).cleaned.table
    assert scored["total_score"].to_pylist() == [0, 1]
    with pytest.raises(dcc.InputError, match="`missing`"):
        dcc.score(pa.table({"q": ["NA"]}), key, omit_policy="na")
