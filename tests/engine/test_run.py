"""The smallest whole job, and the reference answers of the R package DCC."""

import pytest
from support import CASES, check, public_data, read_csv, rows

import dcc

DATA = "sid,score,q1,q2,q3\nS1,90,1,2,3\nS2,150,2,2,2\nS3,70,1,,3\n"
RULES = """\
checks:
  - {id: R001, type: range, variable: score, min: 0, max: 100, severity: fail}
  - {id: D001, type: missing_items, items: [q1, q2, q3], max_prop: 0.3}
"""


def test_detect_execute_trace_and_rerun(write, tmp_path):
    path, rules = write(DATA), dcc.rules(write(RULES, "rules.yaml"))
    data = dcc.read(path)
    found = dcc.detect(data, rules, id_var="sid")
    assert rows(found.table, "check_id", "record_id", "variable") == [
        ("R001", "S2", "score"),
        ("D001", "S3", None),
    ]
    assert rows(found.table, "evidence")[0] == "value 150 outside range [0, 100]"
    chunked = dcc.detect_chunked(path, rules, chunk_size=2, id_var="sid")
    assert chunked.table.equals(found.table)
    assert (chunked.n_rows, chunked.n_chunks, chunked.backend) == (3, 2, "csv")

    result = dcc.execute(data, chunked, actions={"R001": "set_na", "D001": "flag"})
    assert rows(result.audit, "action", "old_value", "new_value") == [
        ("set_na", "150", None),
        ("flag", None, None),
    ]
    assert rows(result.cleaned.table, "score") == [90, None, 70]
    assert rows(data.table, "score") == [90, 150, 70]
    assert rows(dcc.trace(result, "S2", "score").changes, "old_value", "new_value") == [
        ("150", None)
    ]
    assert "150 -> (missing)" in repr(dcc.trace(result, "S2", "score"))
    assert dcc.rerun(dcc.manifest(result)).reproduced
    dcc.manifest(result, tmp_path / "records" / "manifest.json")
    assert dcc.rerun(tmp_path / "records" / "manifest.json").reproduced
    assert "R001" in dcc.report(result, tmp_path / "report.html").read_text()


@pytest.mark.parametrize("chunk_size", [1, 7, None])
@pytest.mark.parametrize("case", ["cells", "detectors", "expressions", "order"])
def test_reference_case(case, chunk_size):
    folder, path = CASES / "rules" / case, CASES / "rules" / "responses.csv"
    result = dcc.execute(path, dcc.detect(path, folder / "rules.yaml", chunk_size=chunk_size))
    for table, name in ((result.dispositions, "findings.csv"), (result.audit, "audit.csv")):
        expected = read_csv(folder / name)
        found = table.select(list(expected[0])).to_pylist()
        for row in found:
            # R logs the parsed number, 59, where dcc logs the source's text, 59.0.
            if row.get("old_value"):
                row["old_value"] = row["old_value"].removesuffix(".0")
        assert found == expected
    assert len(set(rows(result.dispositions, "finding_id"))) == result.dispositions.num_rows


def test_real_qualtrics_export(tmp_path):
    path = public_data("qualtrics/mummolo_nall_replication.csv")
    trap = check("trap_items", traps={"Q3.1": "Assemble"}, na_fails=False, action="exclude")
    run = dcc.run(path, {"id_var": "ResponseId", "checks": [trap]}, tmp_path / "run")
    assert (run.summary.records, run.summary.excluded) == (518, 63)
    raw, cleaned = path.read_bytes(), (tmp_path / "run" / "cleaned.csv").read_bytes()
    header = raw[: raw.index(b"\n", raw.rindex(b"ImportId"))]
    assert cleaned.startswith(header)
    assert any(
        code.startswith("0")
        for code in rows(dcc.read(tmp_path / "run" / "cleaned.csv").table, "zip")
        if code
    )
    assert dcc.verify(run).ok
    assert dcc.rerun(run).reproduced


@pytest.mark.parametrize(
    ("name", "rule", "kept"),
    [
        (
            "bfi/bfi.csv",
            check("straightlining", items=["A1:O5"], max_run=25, action="exclude"),
            2796,
        ),
        ("penguins/penguins.csv", check("missing_items", items=["bill*"], action="exclude"), 342),
    ],
)
def test_other_real_files(name, rule, kept, tmp_path):
    run = dcc.run(public_data(name), {"checks": [rule]}, tmp_path / "run")
    assert run.summary.kept == kept
    assert dcc.verify(run).ok
    assert dcc.rerun(run).reproduced
