"""A Run in memory and its folder give every reader the same answers."""

import datetime
import json
import re
from typing import NamedTuple

import pandas as pd
import polars as pl
import pytest
from support import check, read_csv

import dcc

NOON = datetime.datetime(2026, 5, 1, 12, tzinfo=datetime.UTC)
DATA = """\
id,mail,age,day,x
a,secret1,34,2024-01-05,1.5
b,secret2,-99,2024-01-06,2.5
c,secret3,130,2031-01-07,3.5
d,secret4,51,2024-01-08,9.5
e,secret5,17,2024-01-09,
"""


def rules(oldest=99):
    checks = [
        check("expr", "MINOR", expr="years < 18", action="exclude"),
        check("range", "AGE", variable="years", max=oldest, action="set_na"),
        check("range", "DAY", variable="day", max=datetime.date(2030, 1, 1), action="flag"),
        check("set", "MAIL", variable="mail", values=["secret1"], action="flag"),
        check("expr", "FAR", expr="twice > 10 and years > 50", action="flag"),
    ]
    codebook = {"age": {"rename": "years", "missing": {-99: "refused", -100: "not asked"}}}
    steps = [{"codebook": codebook}, {"derive": {"twice": "x * 2"}}, {"checks": checks}]
    return {"id_var": "id", "sensitive": ["mail"], "read": {"missing": ["NA"]}, "steps": steps}


class Twins(NamedTuple):
    memory: dcc.Run
    written: dcc.Run
    # The raw data, where a manifest cannot say where it is.
    data: object


@pytest.fixture(params=["csv", "pandas", "polars", "converted"])
def twins(request, write, tmp_path):
    """Makes the same run twice: in memory, and into a folder."""
    path, kind = write(DATA), request.param
    frame = {"pandas": pd.read_csv, "polars": pl.read_csv}.get(kind, lambda _: None)(path)
    data = path if frame is None else frame

    def make(name="run", **changes):
        out_format = "parquet" if kind == "converted" else None
        ruleset = dcc.rules(rules(**changes))
        written = dcc.run(data, ruleset, tmp_path / name, timestamp=NOON, out_format=out_format)
        return Twins(dcc.execute(data, dcc.detect(data, ruleset), timestamp=NOON), written, frame)

    return make


def test_report(twins, tmp_path):
    memory, written, data = twins()
    pages = [
        dcc.report(run, tmp_path / f"{number}.html", data=data).read_text()
        for number, run in enumerate([memory, written, written.folder])
    ]
    assert pages[1] == pages[2]
    assert "secret" not in "".join(pages)
    # The last section lists the run's files, of which a run in memory has none.
    own = (written.folder / "report.html").read_text()
    assert len({re.split('id="provenance"', page)[0] for page in [*pages, own]}) == 1


def test_export(twins, tmp_path):
    memory, written, _ = twins()
    exports = [
        read_csv(dcc.export(run, tmp_path / f"{number}.csv"))
        for number, run in enumerate([memory, written, written.folder])
    ]
    assert exports[1] == exports[2]
    assert "secret" not in str(exports)

    def of_cleaning(export):
        """Less the rows on files, and on converting one."""
        return [
            row
            for row in export
            if not re.match("manifest_hash|sha256|log_rows", row["name"] or "")
            and row["action"] not in ("lose", "convert")
        ]

    assert of_cleaning(exports[0]) == of_cleaning(exports[2])


@pytest.mark.parametrize(
    "cell", [("b", "age"), ("c", "years"), ("c", None), ("d", "twice"), ("e", "mail"), ("z", None)]
)
def test_trace(twins, cell):
    memory, written, _ = twins()
    traces = [dcc.trace(run, *cell) for run in (memory, written, written.folder)]
    assert traces[0].to_json() == traces[1].to_json() == traces[2].to_json()
    assert len(set(map(repr, traces))) == 1
    assert "secret" not in repr(traces)


def test_diff(twins):
    before, after = twins("before"), twins("after", oldest=40)
    expected = dcc.diff(before.written.folder, after.written.folder).to_json()
    assert [(cell["record_id"], cell["cause"]) for cell in expected["cells"]] == [("d", "rules")]
    assert "secret" not in str(expected)
    assert dcc.diff(before.memory, after.memory).to_json() == expected
    assert dcc.diff(before.written, after.written.folder).to_json() == expected
    assert dcc.diff(before.memory, before.written.folder).same
    assert dcc.diff(before.written, before.written.folder).differing == []


def test_review(twins):
    memory, written, data = twins()
    sheet = dcc.review(written.folder, data=data).table
    assert sheet["fingerprint"].null_count < sheet.num_rows
    assert dcc.review(memory).table == dcc.review(written).table == sheet


def test_proofs(twins, tmp_path):
    memory, written, data = twins()
    for run in (written, written.folder, written.manifest, written.folder / "manifest.json"):
        assert dcc.verify(run, data).ok
        proof = dcc.rerun(run, data)
        assert (proof.problems, proof.byte_for_byte) == ((), True)
    for run in (memory, dcc.manifest(memory, path := tmp_path / "lone.json"), path):
        proof = dcc.rerun(run, data)
        assert (proof.problems, proof.byte_for_byte) == ((), False)
        with pytest.raises(dcc.ReplayError, match="never written"):
            dcc.verify(run, data)


def test_a_proof_of_a_run_judges_its_folder(write, tmp_path):
    run = dcc.run(write(DATA), rules(), tmp_path / "run")
    (run.folder / "cleaned.csv").write_text("id\n")
    assert not dcc.verify(run)
    assert not dcc.rerun(run)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("responses.csv", "S001,South", "S001,North", "is not the input of this run"),
        ("run/rules.yaml", "99", "98", "rules.yaml has changed since the run"),
    ],
)
def test_no_report_from_changed_data_or_rules(run, file, old, new, message, tmp_path):
    path = run.parent / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(dcc.ReplayError, match=message):
        dcc.report(run, tmp_path / "again.html")
    assert not (tmp_path / "again.html").exists()


@pytest.mark.parametrize("part", ["summary", "steps"])
def test_no_report_from_a_manifest_that_the_replay_contradicts(part, write, tmp_path):
    path = dcc.run(write(DATA), rules(), tmp_path / "run").folder / "manifest.json"
    manifest = json.loads(path.read_text())
    if part == "summary":
        manifest["summary"]["failing"] += 1
    else:
        manifest["steps"][-1]["sensitive"] = {}
    path.write_text(json.dumps(manifest))
    with pytest.raises(dcc.ReplayError, match="no longer give the run"):
        dcc.report(path.parent, tmp_path / "again.html")
