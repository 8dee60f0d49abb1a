import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import check, forge_hashes, rows

import dcc


def edit(path, old, new):
    data = path.read_bytes()
    assert old in data
    path.write_bytes(data.replace(old, new, 1))


@pytest.mark.parametrize("forged", [False, True])
def test_verify_names_an_edited_cell(run, forged):
    line = next(
        line
        for line in (run / "cleaned.csv").read_bytes().splitlines()
        if line.startswith(b"S012,")
    )
    edit(run / "cleaned.csv", line, line.replace(b",,", b",44,", 1))
    if forged:
        forge_hashes(run)
    proof = dcc.verify(run)
    assert not proof.ok
    assert [(p.record_id, p.variable) for p in proof.problems if p.row] == [("S012", "age")]
    assert not dcc.rerun(run).reproduced


def test_a_moved_project_still_proves(run, tmp_path):
    moved = shutil.move(run.parent, tmp_path / "elsewhere" / "deeper") / "run"
    assert dcc.rerun(moved).byte_for_byte
    assert dcc.rerun(moved).reproduced
    raw = (moved.parent / "responses.csv").rename(tmp_path / "renamed.txt")
    with pytest.raises(dcc.ReplayError, match="--input"):
        dcc.verify(moved)
    assert dcc.verify(moved, data=raw).ok
    assert dcc.rerun(moved, data=raw).reproduced


@pytest.mark.parametrize(
    ("name", "old", "new", "subject"),
    [
        ("../responses.csv", b"S001", b"S00X", "input"),
        ("rules.yaml", b"max: 99", b"max: 98", "rules"),
        ("report.html", b"200", b"201", "output"),
    ],
)
def test_both_proofs_name_what_differs(run, name, old, new, subject):
    edit(run / name, old, new)
    for proof in (dcc.verify(run), dcc.rerun(run)):
        assert {problem.subject for problem in proof.problems} == {subject}


def test_a_dropped_audit_row_is_an_unlogged_change(run):
    audit = pq.read_table(run / "audit.parquet")
    place = rows(audit, "action").index("set_na")
    pq.write_table(pa.concat_tables([audit[:place], audit[place + 1 :]]), run / "audit.parquet")
    forge_hashes(run)
    assert ("S012", "age") in [(p.record_id, p.variable) for p in dcc.verify(run).problems]


def test_a_record_emptied_by_cleaning_is_still_a_record(write, tmp_path):
    rules = {"checks": [check("range", variables=["a", "b"], max=5, action="set_na")]}
    run = dcc.run(write("a,b\n1,2\n9,9\n3,4\n"), rules, tmp_path / "run").folder
    assert dcc.verify(run).ok
    edit(run / "cleaned.csv", b"3,4", b"3,5")
    assert [(p.row, p.variable) for p in dcc.verify(run).problems if p.row] == [(3, "b")]


def test_parquet_keeps_its_schema_and_names_an_edited_cell(tmp_path):
    level = pa.DictionaryArray.from_arrays(
        pa.array([1, 0], pa.int8()), ["low", "high"], ordered=True
    )
    table = pa.table(
        {"id": [1, 2], "x": pa.array([9, 1], pa.uint16()), "level": level, "tags": [[1], None]},
        metadata={"wave": "3"},
    )
    pq.write_table(table, tmp_path / "raw.parquet")
    rules = {"id_var": "id", "checks": [check("range", variable="x", max=5, action="set_na")]}
    run = dcc.run(tmp_path / "raw.parquet", rules, tmp_path / "run").folder
    cleaned = pq.read_table(run / "cleaned.parquet")
    assert cleaned.schema.equals(pq.read_schema(tmp_path / "raw.parquet"), check_metadata=True)
    assert cleaned["level"].chunk(0).dictionary.to_pylist() == ["low", "high"]
    assert dcc.verify(run).ok
    pq.write_table(
        cleaned.set_column(1, "x", pa.array([None, 2], pa.uint16())), run / "cleaned.parquet"
    )
    forge_hashes(run)
    assert [(p.record_id, p.variable) for p in dcc.verify(run).problems] == [("2", "x")]


def test_a_table_in_memory_is_proved_with_that_table(tmp_path):
    table = pa.table({"x": [1, 9]})
    run = dcc.run(
        table, {"checks": [check("range", variable="x", max=5, action="exclude")]}, tmp_path / "run"
    )
    assert dcc.verify(run, data=table).ok
    assert dcc.rerun(run.folder, data=table).reproduced
    with pytest.raises(dcc.ReplayError, match="data="):
        dcc.rerun(run.folder)
