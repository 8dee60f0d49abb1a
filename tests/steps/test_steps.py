import datetime

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from support import check, public_data, read_csv, rows

import dcc

KEY = "item,key,type,points,partial\nq1,B,single,,\nq2,AC,multiple,2,yes\nq3,3,single,0.5,\n"
MAP = "form,source,master,is_anchor\nA,x1,m1,true\nA,x2,m2,false\nB,x2,m1,true\nB,x1,m3,false\n"
FORMS = "id,form,x1,x2\na,A,1,2\nb,b,3,-9\nc,A,,4\n"


def column(result, name):
    return rows(result.cleaned.table, name)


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


def test_a_derived_column_may_use_those_above(write):
    columns = {"ratio": "a / b", "centred": "Ratio - mean(ratio)", "known": "!is_missing(ratio)"}
    result = dcc.derive(write("a,b\n2,1\n8,2\n1,0\n"), columns)
    assert rows(result.cleaned.table, *columns) == [
        (2, -1, True),
        (4, 1, True),
        (None, None, False),
    ]
    assert dcc.trace(result, 1, "centred").lineage == ["Step 1: centred computed from a, b."]
    with pytest.raises(dcc.RuleError, match="no column 'later'"):
        dcc.derive(pa.table({"a": [1]}), {"early": "later", "later": "a"})
    doubling = {"c0": "a", **{f"c{n + 1}": f"c{n} + c{n}" for n in range(40)}}
    with pytest.raises(dcc.RuleError, match="new derive step"):
        dcc.derive(pa.table({"a": [1]}), doubling)


def test_derived_dates(write):
    columns = {"due": "date(seen) + 30", "days": "due - born", "same": "coalesce(seen, born)"}
    seen, born = datetime.date(2024, 1, 31), datetime.date(2024, 1, 1)
    expected = [(datetime.date(2024, 3, 1), 60, seen)]
    for data in (
        write("seen,born\n31/01/2024,2024-01-01\n"),
        pa.table({"seen": [seen], "born": [born]}),
    ):
        assert rows(dcc.derive(data, columns).cleaned.table, *columns) == expected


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


def test_form_mapping_keeps_the_reasons_and_scores_only_what_was_asked(write):
    coded = dcc.codebook(write(FORMS), {"x*": {"missing": {-9: "ran out of time"}}}, id_var="id")
    mapped = dcc.map_forms(coded.cleaned, write(MAP, "map.csv"), "form")
    assert mapped.cleaned.columns == ["id", "form", "m1", "m2", "m3"]
    assert rows(mapped.cleaned.table, "m1", "m2", "m3") == [
        (1, 2, None),
        (None, None, 3),
        (None, 4, None),
    ]
    assert rows(mapped.missing, "variable", "reason", "cells") == [
        ("m1", "declared: ran out of time", 1),
        ("m1", "omitted", 1),
        ("m2", "not administered", 1),
        ("m3", "not administered", 2),
    ]
    scored = dcc.score(mapped.cleaned, write("item,key\nm1,1\nm3,3\n", "key.csv"))
    assert rows(scored.cleaned.table, "m1_score", "m3_score") == [(1, None), (0, 1), (0, None)]
    assert dcc.trace(scored, "a", "m3_score").missing == "not administered"
    assert dcc.rerun(dcc.manifest(scored)).reproduced


def test_what_a_map_cannot_place_is_found(write):
    data = write("id,form,x1,x2\na,A,1,2\nb,Z,3,4\nc,B,5,6\n")
    result = dcc.map_forms(
        data, write("form,source,master\nA,x1,x2\nA,x2,x1\nB,x1,x1\nB,x7,x2\n", "m.csv"), "form"
    )
    assert rows(result.unhandled, "row", "code", "severity") == [
        (2, "UNKNOWN_FORM", "fail"),
        (3, "UNMAPPED_ANSWER", "warn"),
        (None, "SOURCE_ABSENT", "fail"),
    ]
    assert rows(result.cleaned.table, "x1", "x2") == [(2, 1), (None, None), (5, None)]
    with pytest.raises(dcc.RuleError, match=r"m\.csv, row 2, column master"):
        dcc.map_forms(data, write("form,source,master\nA,x1,m\na,x2,M\n", "m.csv"), "form")


def test_the_latest_cause_of_a_missing_cell_stands(write, tmp_path):
    def setting(id_, record, action):
        return {"checks": [check("expr", id_, variable="x", expr=f"id in {record}", action=action)]}

    steps = [
        {"codebook": {"x": {"missing": {-9: "refused"}}}},
        setting("FILL", ["b"], {"set": "1"}),
        setting("CLEAR", ["b", "c"], "set_na"),
        {
            "checks": [
                check("skip_logic", when={"variable": "id", "equals": "d"}, then_not_required=["x"])
            ]
        },
        {"missing_reasons": ["x"]},
    ]
    data = write("id,x\na,-9\nb,-9\nc,2\nd,\ne,NA\nf,-1\ng,3\n")
    run = dcc.run(data, {"steps": steps, "read": {"missing": [-1, "NA"]}}, tmp_path / "run")
    assert [row["x_missing"] for row in read_csv(run.folder / "cleaned.csv")] == [
        "declared: refused",
        "cleared",
        "cleared",
        "not administered",
        "declared: NA",
        "declared: -1",
        None,
    ]


@pytest.fixture
def every_step(write):
    lines = [
        f"r{n},{'AB'[n % 2]},{n % 4 or -9},{n % 3},{20 + 7 * n},p{n}@example.org" for n in range(14)
    ]
    write("\n".join(["id,form,x1,x2,age,mail", *lines, ""]))
    write(MAP, "map.csv")
    write("item,key\nm1,1\nm2,2\nm3,3\n", "key.csv")
    write(
        "record_id,variable,old_value,decision,new_value,reason,author,check_id\n"
        "r1,x1,1,correct,3,misread,AB,\nr2,,,exclude,,,,\nr13,years,111,keep,,,,OLD\nr12,age,5,correct,6,,,\n",
        "sheet.csv",
    )
    return write(
        """
id_var: id
sensitive: [mail]
steps:
  - corrections: sheet.csv
  - codebook: {"x*": {missing: {-9: skipped}}, age: {rename: years}, mail: {rename: contact}}
  - checks:
      - {id: OLD, type: range, variable: years, max: 100, severity: fail, action: flag}
      - {id: OUT, type: expr, expr: years == 55, action: exclude}
  - {map_forms: map.csv, form_var: form}
  - score: key.csv
  - derive: {share: total_score / 2, good: share > 0.5, user: "substr(contact, 1, 3)"}
  - checks: [{id: ZERO, type: range, variable: share, min: 0.1, action: set_na}]
  - missing_reasons: [m1, share]
""",
        "rules.yaml",
    )


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_run_with_every_kind_of_step_is_proven_at_any_chunk_size(every_step, tmp_path, suffix):
    data, manifests = tmp_path / f"data.{suffix}", set()
    if suffix == "parquet":
        pq.write_table(pyarrow.csv.read_csv(tmp_path / "data.csv"), data)
    for size in (None, 1, 5):
        when = datetime.datetime(2024, 1, 1)
        run = dcc.run(data, every_step, tmp_path / f"run{size}", chunk_size=size, timestamp=when)
        manifests.add(run.manifest_hash)
    assert len(manifests) == 1
    assert (run.summary.kept, run.summary.failing) == (12, 2)
    assert len(set(rows(run.dispositions, "finding_id"))) == run.summary.findings
    assert run.cleaned.table.to_pylist()[1].items() >= {"m1": 1, "m3": 3, "total_score": 2}.items()
    for size in (None, 3):
        assert dcc.verify(run.folder, chunk_size=size).ok
        assert dcc.rerun(run.folder, chunk_size=size).byte_for_byte
        assert dcc.rerun(run.folder, chunk_size=size).reproduced


def test_a_scored_cell_is_traced_to_its_source_on_the_records_own_form(every_step, tmp_path):
    run = dcc.run(tmp_path / "data.csv", every_step, tmp_path / "run")
    for subject in (run, run.folder):
        history = dcc.trace(subject, "r1", "m3_score")
        assert rows(history.changes, "variable", "old_value", "new_value") == [("x1", "1", "3")]
        assert "review by AB: misread" in repr(history)
        assert "m3 is x1 on form B" in repr(history)
        assert dcc.trace(subject, "r1", "m1").changes.num_rows == 0
        cells = [("r1", "m2"), ("r1", "m2_score"), ("r4", "m1"), ("r4", "share"), ("r1", "m3")]
        assert [dcc.trace(subject, *cell).missing for cell in cells] == [
            "not administered",
            "not administered",
            "declared: skipped",
            "cleared",
            None,
        ]


def test_a_record_is_traced_by_the_id_that_it_was_given(write):
    result = dcc.codebook(write("id,x\nold,1\n"), {"id": {"recode": {"old": "new"}}}, id_var="id")
    assert rows(dcc.trace(result, "new").changes, "old_value") == ["old"]


def test_sensitive_values_stay_masked_after_every_step(write, tmp_path):
    data = write("id,form,mail,x1,x2\na,A,secret1,secret2,secret3\n")
    write(MAP, "map.csv")
    write(
        "record_id,variable,old_value,decision,new_value\na,mail,secret4,correct,secret5\n", "s.csv"
    )
    rules = write(
        """
id_var: id
sensitive: [mail, m1, m2]
steps:
  - checks: [{id: EARLY, type: range, variable: x1, max: 1}]
  - codebook: {mail: {rename: contact, recode: {secret1: secret6}, type: integer}}
  - corrections: s.csv
  - {map_forms: map.csv, form_var: form}
  - derive: {copy: "paste0(contact, 'secret7')", again: upper(copy), sum: m1 + 1}
  - checks: [{id: LATE, type: set, variables: [again, m2], values: [x], action: flag}]
""",
        "rules.yaml",
    )
    run = dcc.run(data, rules, tmp_path / "run")
    shown = [repr(run), (run.folder / "report.html").read_text()]
    shown += [str(dcc.trace(run.folder, "a", name).to_json()) for name in (None, "again", "sum")]
    assert len(dcc.trace(run.folder, "a").findings) == 7
    assert "secret" not in "".join(shown).lower()
    late = {"checks": [check("set", variable="again", values=["x"], action={"recode": {"y": "z"}})]}
    with pytest.raises(dcc.PlanError, match=r"such as \*\*\*"):
        dcc.execute(run.cleaned, dcc.detect(run.cleaned, late))


def test_a_column_called_sensitive_later_hides_what_was_derived_from_it():
    first = dcc.derive(pa.table({"mail": ["secret"]}), {"copy": "upper(mail)"})
    second = dcc.codebook(first.cleaned, {"copy": {"type": "integer"}}, sensitive=["mail"])
    assert rows(dcc.trace(second, 1).findings, "value") == ["SECRET"]
    assert "SECRET" not in repr(dcc.trace(second, 1))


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
