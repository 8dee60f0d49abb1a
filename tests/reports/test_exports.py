import json
from xml.etree import ElementTree

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import check, command, read_csv, rows

import dcc

AWKWARD = ["=1+1", "007", "<r>x</r>", 'a"\\b\n', "]]>\x1b&", "é😀"]
RULES = {
    "id_var": "id",
    "sensitive": ["email"],
    "checks": [
        check("set", "NOTE", variable="note", values=["ok"], severity="fail", action="set_na"),
        check("set", "MAIL", variable="email", values=["none"], action="flag"),
        check("range", "CLEAN", variable="id", min=0),
    ],
}
DATA = pa.table({"id": range(6), "email": ["ann@example.org", *["none"] * 5], "note": AWKWARD})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return dcc.run(DATA, RULES, tmp_path_factory.mktemp("export") / "run")


def sheets(path):
    book = openpyxl.load_workbook(path)
    assert {cell.data_type for sheet in book for row in sheet for cell in row} <= {"s", "n"}
    found = {sheet.title: list(sheet.values) for sheet in book}
    return {
        name: [dict(zip(top, row, strict=True)) for row in rest]
        for name, (top, *rest) in found.items()
    }


def read_back(path):
    if path.suffix == ".xlsx":
        return [row | {"table": name} for name, some in sheets(path).items() for row in some]
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_bytes().splitlines()]
    return read_csv(path) if path.suffix == ".csv" else pq.read_table(path).to_pylist()


# A CSV file defuses the formula, and openpyxl leaves a workbook's escapes as they are stored.
AS_STORED = {
    ".csv": ["'=1+1", *AWKWARD[1:]],
    ".xlsx": [text.replace("\x1b", "_x001B_") for text in AWKWARD],
    ".jsonl": AWKWARD,
    ".parquet": AWKWARD,
}


@pytest.mark.parametrize("suffix", AS_STORED)
def test_an_export_is_whole_masked_and_keeps_text_as_text(suffix, run, tmp_path):
    written = read_back(dcc.export(run.folder, tmp_path / f"out{suffix}"))

    def column(table, name):
        return [row[name] for row in written if row["table"] == table]

    assert column("findings", "value") == [*AS_STORED[suffix], "***"]
    assert column("log", "old_value") == [*AS_STORED[suffix], None]
    assert column("log", "timestamp")[0] == f"{run.manifest.jobs[0].timestamp:%FT%TZ}"
    assert [int(count) for count in column("checks", "findings")] == [6, 1, 0]
    summary = dict(zip(column("summary", "name"), column("summary", "value"), strict=True))
    assert (summary["findings_changed"], summary["manifest_hash"]) == ("6", run.manifest_hash)
    assert "example.org" not in str(written)


def test_the_command_writes_one_table_and_replaces_nothing(run, tmp_path):
    arguments = "export", run.folder, "--out", tmp_path / "log.csv", "--table", "log"
    assert [command(*arguments).returncode for _ in range(2)] == [0, 2]
    assert list(read_csv(tmp_path / "log.csv")[0]) == run.audit.column_names


@pytest.mark.parametrize(("name", "tables"), [("out.pdf", "log"), ("out.csv", "logs")])
def test_a_bad_format_or_table_is_refused(name, tables, run, tmp_path):
    with pytest.raises(dcc.InputError):
        dcc.export(run, tmp_path / name, tables)
    assert not list(tmp_path.iterdir())


def test_an_altered_log_is_not_passed_on(tmp_path):
    altered = dcc.run(DATA, RULES, tmp_path / "run")
    pq.write_table(altered.audit[1:], tmp_path / "run" / "audit.parquet")
    with pytest.raises(dcc.ReplayError, match="altered"):
        dcc.export(altered, tmp_path / "out.csv")


def test_rows_past_a_sheets_limit_go_on_further_sheets(run, tmp_path, monkeypatch):
    monkeypatch.setattr("dcc.formats.workbook.writer.MOST_ROWS", 4)
    found = sheets(dcc.export(run, tmp_path / "out.xlsx", "findings"))
    assert list(found) == ["findings", "findings 2", "findings 3"]
    ids = [row["finding_id"] for some in found.values() for row in some]
    assert ids == rows(run.dispositions, "finding_id")


def test_text_past_a_cells_limit_is_refused(tmp_path):
    long = dcc.run(
        DATA.set_column(2, "note", [["ok", *["x" * 40_000] * 5]]), RULES, tmp_path / "run"
    )
    with pytest.raises(dcc.InputError, match=r"row 1 of the findings .* 32,767"):
        dcc.export(long, tmp_path / "out.xlsx")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def detect(out, tmp_path):
    pq.write_table(DATA, tmp_path / "data.parquet")
    (tmp_path / "rules.yaml").write_text(json.dumps(RULES))
    done = command("detect", "data.parquet", "--rules", "rules.yaml", "--out", out, cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    return tmp_path / out


@pytest.mark.parametrize("suffix", AS_STORED)
def test_detect_writes_its_findings(suffix, tmp_path):
    written = read_back(detect(f"found{suffix}", tmp_path))
    assert [row["value"] for row in written] == [*AS_STORED[suffix], "***"]


def test_junit_fails_a_case_only_for_findings_of_severity_fail(tmp_path):
    path = detect("found.xml", tmp_path)
    root = ElementTree.parse(path).getroot()
    assert (root.get("tests"), root.get("failures")) == ("3", "1")
    cases = {case.get("name"): [child.tag for child in case] for case in root.iter("testcase")}
    assert cases == {"NOTE": ["failure"], "MAIL": ["system-out"], "CLEAN": []}
    assert "<r>x</r>" in root.find(".//failure").text
    assert b"example.org" not in path.read_bytes()
