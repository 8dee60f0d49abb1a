"""The same bytes at any chunk size, thread count and memory budget."""

from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import CASES

import dcc
from dcc.runtime import store, summaries

NOON = datetime(2026, 5, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "feather"])
@pytest.mark.parametrize("case", ["detectors", "order"])
def test_same_bytes_however_the_work_is_cut(case, suffix, tmp_path, monkeypatch):
    path = CASES / "rules" / "responses.csv"
    if suffix != "csv":
        table = dcc.read(path).table
        table = table.set_column(5, "country", table["country"].dictionary_encode())
        path = tmp_path / f"responses.{suffix}"
        (pq.write_table if suffix == "parquet" else write_feather)(table, path)

    def manifest(name, **how):
        dcc.run(path, CASES / "rules" / case / "rules.yaml", tmp_path / name, timestamp=NOON, **how)
        return (tmp_path / name / "manifest.json").read_bytes()

    whole = manifest("whole")
    assert manifest("sevens", chunk_size=7, threads=1) == whole
    monkeypatch.setattr(store, "MEMORY_BUDGET", 0)
    monkeypatch.setattr(summaries, "BUCKET_BYTES", 1000)
    assert manifest("spilled", chunk_size=90, threads=3) == whole
    assert dcc.verify(tmp_path / "whole").ok


def write_feather(table, path):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)
