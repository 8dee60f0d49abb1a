import json
from pathlib import Path

import pytest
from lake_support import add_cyl_check

import dcc


def step_on(catalog):
    steps = [{"id": "lake", "lake": catalog}]
    Path("p.yaml").write_text(json.dumps({"name": "p", "steps": steps}))
    (step,) = dcc.pipelines.run("p.yaml").steps
    return step


def all_that_is_shown():
    dcc.pipelines.report("p.yaml")
    kept = (p for folder in ("data", "runs", "reports") for p in Path(folder).rglob("*"))
    return b"".join(path.read_bytes() for path in kept if path.is_file())


@pytest.mark.parametrize("catalog", ["file", "sqlite", "postgres", "plain"], indirect=True)
def test_the_step_passes_and_then_fails_with_the_lake(lake, catalog):
    lake.close()
    step = step_on(catalog)
    assert (step.status, step.outputs) == ("OK", {"findings_mpg_positive": 0, "findings": 0})
    with dcc.lake.attach(catalog) as again:
        add_cyl_check(again)
    step = step_on(catalog)
    assert (step.error, step.outputs["findings_cyl_known"]) == ("1 check failed", 1)
    assert b"s3cret" not in all_that_is_shown()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("DROP VIEW checks.mpg_positive", "has no checks"),
        ("ALTER TABLE main.cars RENAME mpg TO kpl", "mpg_positive"),
    ],
)
def test_a_lake_that_cannot_be_checked_does_not_pass(lake, catalog, change, cause):
    lake.connection.execute(change)
    lake.close()
    assert cause in step_on(catalog).error


@pytest.mark.parametrize("password", ["s3cret", "my$s3cret"])
def test_a_catalog_that_is_not_there_fails_without_its_password(tmp_path, password):
    assert step_on(f"postgres:host={tmp_path} password={password}").status == "FAILED"
    assert b"s3cret" not in all_that_is_shown()
