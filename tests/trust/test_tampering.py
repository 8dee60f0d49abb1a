"""Edits of a run folder, by forgers who leave the manifest alone and by those who make it fit."""

from datetime import timedelta

import pytest
from support import forge_hashes
from trust.forging import (
    claim_other_versions,
    editing_manifest,
    editing_rows,
    forge_every_hash,
    put,
)
from trust.project import FILES, TIMESTAMP, write_files

import dcc
from dcc.runtime.output import file_sha256

RUNS = ["run-csv", "run-parquet"]
ROW_EDITS = {
    "add": lambda rows: rows.append(rows[-1]),
    "drop first": lambda rows: rows.pop(0),
    "drop last": lambda rows: rows.pop(),
    "drop all": lambda rows: rows.clear(),
    "reorder": lambda rows: rows.reverse(),
}


def edit_records(path, edit):
    if path.suffix == ".parquet":
        with editing_rows(path) as rows:
            edit(rows)
    else:
        header, *records = path.read_text("utf-8").removesuffix("\n").split("\nS")
        edit(records)
        path.write_bytes(("\nS".join([header, *records]) + "\n").encode())


def replace_in(path, old, new):
    assert old.encode() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode(), 1))


def assert_caught(run, by_verify=True):
    """Whatever the forger then does to the manifest. Some faults only `rerun` can see."""
    assert not dcc.verify(run).ok
    forge_every_hash(run)
    assert not by_verify or not dcc.verify(run).ok
    assert not dcc.rerun(run).ok
    claim_other_versions(run)
    assert not (dcc.rerun(run).ok and dcc.verify(run).ok)


@pytest.mark.parametrize("name", RUNS)
def test_the_forgers_tools_alone_break_nothing(project, name):
    with editing_rows(project / name / "audit.parquet"):
        pass
    forge_every_hash(project / name)
    claim_other_versions(project / name)
    assert dcc.verify(project / name).problems == dcc.rerun(project / name).problems == ()


@pytest.mark.parametrize("edit", ROW_EDITS)
@pytest.mark.parametrize(
    "file",
    [
        "run-csv/cleaned.csv",
        "run-csv/excluded.csv",
        "run-parquet/cleaned.parquet",
        "run-parquet/excluded.parquet",
        "run-csv/audit.parquet",
        "run-csv/findings.parquet",
    ],
)
def test_records_added_dropped_or_reordered(project, file, edit):
    edit_records(project / file, ROW_EDITS[edit])
    assert_caught((project / file).parent)


@pytest.mark.parametrize(
    ("file", "old", "new", "by_verify"),
    [
        ("cleaned.csv", "S01,A,34", "S01,A,35", True),
        ("cleaned.csv", "04050", "4050", True),
        ("cleaned.csv", "12.50", "12.5", True),
        ("cleaned.csv", "S02,B,,", "S02,B,340,", True),
        ("cleaned.csv", "sid,form", "form,sid", True),
        ("cleaned.csv", "\nS03", "\n,,,,,,,,,,,,,,\nS03", False),
        ("cleaned.csv", "S01,A", '"S01",A', False),
        ("cleaned.csv", "4.1666", "4.2666", False),
        ("excluded.csv", "S04,B,51", "S04,B,15", True),
        ("rules.yaml", "max: 99", "max: 999", False),
        ("rules.yaml", "      - {id: TWICE, type: unique, variables: [zip]}\n", "", False),
        ("rules.yaml", "  - score:", "  - derive: {one: 1}\n  - score:", False),
        ("rule-files/key.csv", "m1,A", "m1,B", False),
        ("rule-files/decisions.csv", "withdrew consent", "outlier", False),
    ],
)
def test_text_changed(project, file, old, new, by_verify):
    replace_in(project / "run-csv" / file, old, new)
    assert_caught(project / "run-csv", by_verify)


@pytest.mark.parametrize(("column", "value"), [("age", 35), ("age", None), ("zip", "4050")])
def test_a_typed_cell_changed(project, column, value):
    with editing_rows(project / "run-parquet" / "cleaned.parquet") as rows:
        rows[0][column] = value
    assert_caught(project / "run-parquet")


FIELDS = {
    "finding_id": "other",
    "step": 2,
    "row": 1,
    "record_id": "S01",
    "variable": "zip",
    "check_id": "FAST",
    "action": "flag",
}


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *FIELDS.items(),
        ("step", None),
        ("row", 2**62),
        ("old_value", "34"),
        ("new_value", "34"),
        ("method", "by hand"),
        ("timestamp", TIMESTAMP - timedelta(days=1)),
        ("dcc_version", "0.0"),
        ("ruleset_hash", "0" * 64),
        ("keyfile_hash", "0" * 64),
    ],
)
def test_an_audit_row_changed(project, column, value):
    with editing_rows(project / "run-csv" / "audit.parquet") as rows:
        next(row for row in rows if row["check_id"] == "AGE")[column] = value
    assert_caught(project / "run-csv", by_verify=column != "method")


@pytest.mark.parametrize("column", FIELDS)
def test_both_logs_changed_alike(project, column):
    for name in ("audit", "findings"):
        with editing_rows(project / "run-csv" / f"{name}.parquet") as rows:
            next(row for row in rows if row["check_id"] == "AGE")[column] = FIELDS[column]
    assert_caught(project / "run-csv", by_verify=column in ("row", "variable", "action"))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (("summary", "records"), 9),
        (("summary", "statuses", "excluded"), 0),
        (("summary", "findings"), 0),
        (("summary", "checks", 3, "findings"), 7),
        (("summary", "checks", 3, "id"), "OTHER"),
        (("tables", "cleaned", "rows"), 8),
        (("columns", 2), "years"),
        (("steps", 0, "renamed"), {}),
        (("steps", 2, "kind"), "derive"),
        (("summary", "failing"), 3),
        (("jobs", 0, "rules", "steps", 2, "checks", 1, "max"), 999),
        (("jobs", 0, "ruleset_hash"), "0" * 64),
        (("jobs", 0, "timestamp"), "2020-01-01T00:00:00Z"),
        (("jobs", 0, "actions", "AGE"), "flag"),
        (("input", "sha256"), "0" * 64),
        (("input", "size"), 1),
        (("jobs", 0, "timestamp"), "9999-12-31T23:59:59-23:00"),
        (("files", "x" * 300), "0" * 64),
    ],
)
@pytest.mark.parametrize("other_versions", [False, True])
def test_the_manifest_changed(project, path, value, other_versions):
    with editing_manifest(run := project / "run-csv") as manifest:
        put(manifest, path, value)
    if other_versions:
        claim_other_versions(run)
    try:
        assert not (dcc.verify(run).ok and dcc.rerun(run).ok)
    except dcc.ReplayError as error:
        assert error.code == "MANIFEST_INVALID"


@pytest.mark.parametrize("name", ["cleaned.csv", "audit.parquet", "report.html", "rules.yaml"])
def test_a_file_removed_with_its_hash(project, name):
    (project / "run-csv" / name).unlink()
    with editing_manifest(project / "run-csv") as manifest:
        del manifest["files"][name]
    assert name in repr(dcc.verify(project / "run-csv"))
    assert not dcc.rerun(project / "run-csv").ok


def test_a_folder_that_claims_never_to_have_been_written(project):
    replace_in((run := project / "run-csv") / "cleaned.csv", "S01,A,34", "S01,A,35")
    with editing_manifest(run) as manifest:
        manifest["files"] = {}
    with pytest.raises(dcc.ReplayError):
        dcc.verify(run)
    assert not dcc.rerun(run).ok
    assert "none was checked" in repr(dcc.rerun(run / "manifest.json"))


def with_decoy(run, table, name):
    """Shows the proofs the true file under another name, and leaves a false one in its place."""
    with editing_manifest(run) as manifest:
        usual, manifest["tables"][table]["file"] = manifest["tables"][table]["file"], name
        manifest["files"][name] = manifest["files"][usual]
    (run / usual).rename(run / name)
    (run / usual).write_text("forged")
    forge_hashes(run)
    claim_other_versions(run)


@pytest.mark.parametrize("proof", [dcc.verify, dcc.rerun])
def test_a_decoy_under_the_usual_name(project, proof):
    with_decoy(project / "run-parquet", "audit", "true.parquet")
    with pytest.raises(dcc.ReplayError, match="has no audit file"):
        proof(project / "run-parquet")
    assert "not checked" not in repr(proof(project / "run-csv"))
    with_decoy(project / "run-csv", "cleaned", "cleaned.tmp")
    assert "not checked: cleaned.csv" in repr(proof(project / "run-csv"))


def test_another_release_excuses_only_new_keys_and_wording(project):
    with editing_manifest(run := project / "run-csv") as manifest:
        manifest["versions"]["dcc"] = "0.0"
        manifest["summary"]["checks"][3]["description"] = "as it was put then"
        del manifest["jobs"][0]["rules"]["steps"][2]["checks"][1]["severity"]
    assert dcc.rerun(run).problems == ()
    with editing_manifest(run) as manifest:
        manifest["summary"]["failing"] = 3
        manifest["jobs"][0]["rules"]["steps"][2]["checks"][1]["max"] = 999
    assert len(dcc.rerun(run).problems) == 2


def test_a_consistent_forgery_is_caught_only_by_the_expected_hash(project):
    printed = file_sha256(project / "run-csv" / "manifest.json")
    assert dcc.verify(project / "run-csv", expect=printed).ok
    write_files(project, {"responses.csv": FILES["responses.csv"].replace("S01,A,34", "S01,A,35")})
    forged = dcc.run(project / "responses.csv", project / "rules.yaml", project / "forged").folder
    for proof in (dcc.verify, dcc.rerun):
        assert proof(forged).ok
        assert not proof(forged, expect=printed).ok
