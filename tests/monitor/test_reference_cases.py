import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from support import CASES, read_csv, rows

from dcc.monitor import compare_snapshots, run_check

STATUSES = {row["case"]: row["overall_status"] for row in read_csv(CASES / "monitor/cases.csv")}
# The results that dcc gives and dqcheckr does not, and the other way round.
ADDED = {
    "boundaries": [("QC-12", "k", "FAIL"), ("QC-11", "eighty_five", "FAIL")],
    "drift": [("CP-04", "zero", "WARN")],
}
REMOVED = {"boundaries": [("QC-12", "k", "PASS")]}


def copy(case):
    shutil.copytree(CASES / "monitor" / case, ".", dirs_exist_ok=True)


def typed(value):
    if value in ("TRUE", "FALSE"):
        return value == "TRUE"
    try:
        return pytest.approx(float(value), abs=1e-12)
    except (TypeError, ValueError):
        return value or ""


@pytest.mark.parametrize("chunk_size", [None, 7])
@pytest.mark.parametrize("case", STATUSES)
def test_results(case, chunk_size):
    copy(case)
    found = run_check(case, chunk_size=chunk_size)
    expected = Counter(tuple(row.values()) for row in read_csv("expected.csv"))
    expected += Counter(ADDED.get(case))
    expected -= Counter(REMOVED.get(case))
    assert Counter(rows(found.results, "check_id", "column", "status")) == expected
    assert found.status == STATUSES[case]
    assert found.report_path.is_file()


@pytest.mark.parametrize("case", ["drift", "fixed_width"])
def test_drift_and_stored_statistics(case):
    copy(case)
    config = Path(f"config/{case}.yml")
    text = config.read_text()
    config.write_text(text.replace("current_file", "#").replace("previous_file", "current_file"))
    run_check(case, report=False)
    config.write_text(text)
    run_check(case, report=False)
    tables = {name: table.to_pylist() for name, table in compare_snapshots(case).tables.items()}
    with closing(sqlite3.connect("data/snapshots.sqlite")) as database:
        database.row_factory = sqlite3.Row
        query = "SELECT snapshot_id, column_name, dq_check, value FROM column_snapshots"
        tables["column_stats"] = list(map(dict, database.execute(query)))
    for path in Path("drift").iterdir():
        expected = [{key: typed(value) for key, value in row.items()} for row in read_csv(path)]
        if (case, path.stem) == ("drift", "table_drift"):
            expected[3] |= {"Current": 7, "Change": 7}
        assert tables[path.stem] == expected, path.stem
