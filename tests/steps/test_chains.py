"""Several kinds of step in one run."""

import datetime

import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from support import check, rows

import dcc

MAP = "form,source,master,is_anchor\nA,x1,m1,true\nA,x2,m2,false\nB,x2,m1,true\nB,x1,m3,false\n"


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


@pytest.mark.parametrize("chained", [False, True])
def test_a_record_taken_for_the_header_is_not_listed(chained, write):
    data = write("a,secret\nb,other\n")
    data = dcc.derive(data, {"one": "1"}).cleaned if chained else data
    with pytest.raises(dcc.RuleError, match="Check the header") as raised:
        dcc.detect(data, {"sensitive": ["mail"], "checks": []})
    assert "secret" not in str(raised.value)
