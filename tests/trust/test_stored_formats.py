"""What earlier releases stored must still open, verify, rerun and trace."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from support import ROOT, rows
from trust.forging import editing_manifest

import dcc
from dcc import monitor
from dcc.audit.manifests import FORMAT_VERSION
from dcc.history import VERSION

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.fixture(params=sorted(path.name for path in FIXTURES.glob("format-*")))
def stored(request, tmp_path, monkeypatch):
    folder = shutil.copytree(FIXTURES / request.param, tmp_path / "stored")
    monkeypatch.chdir(folder / "monitor")
    return folder


def test_the_current_formats_have_fixtures():
    assert (FIXTURES / f"format-{max(FORMAT_VERSION, VERSION)}").is_dir()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_stored_run(stored, suffix):
    run = stored / "project" / f"run-{suffix}"
    assert dcc.verify(run).problems == ()
    # Work after a release keeps its number for a while, but owes it content and not bytes.
    with editing_manifest(run) as manifest:
        manifest["versions"]["dcc"] = "earlier"
    assert dcc.rerun(run).problems == ()
    changes = dcc.trace(run, "S05", "age").changes
    assert rows(changes, "old_value", "new_value") == [("29", "39")]
    assert rows(dcc.trace(run, "S04").changes, "check_id", "action") == [("FAST", "exclude")]


@pytest.mark.parametrize("name", ["converted", "one-column"])
def test_runs_that_only_format_1_writes_so(name):
    """One has no log row for its emptied tokens, and the other keeps an empty row."""
    run = FIXTURES / "format-1" / name / "run"
    assert dcc.verify(run).problems == dcc.rerun(run).problems == ()


def test_a_stored_history_is_read_and_added_to(stored):
    assert rows(monitor.list_runs("visits"), "id", "row_count") == [(2, 4), (1, 3)]
    assert monitor.compare_snapshots("visits").report_path.is_file()
    assert monitor.run_check("visits", report=False).status == "FAIL"
    assert rows(monitor.list_runs("visits"), "id") == [3, 2, 1]


def test_later_formats_are_refused(stored):
    with editing_manifest(run := stored / "project" / "run-csv") as manifest:
        manifest["format_version"] = FORMAT_VERSION + 1
    with pytest.raises(dcc.ReplayError, match="Upgrade dcc"):
        dcc.verify(run)
    with closing(sqlite3.connect("history.sqlite")) as connection:
        connection.execute(f"PRAGMA user_version = {VERSION + 1}")
    with pytest.raises(dcc.InputError, match="Upgrade dcc"):
        monitor.run_check("visits", report=False)
