import polars as pl
import pyarrow.feather as feather
import pytest
from support import check

import dcc


@pytest.mark.parametrize("size", [3, 0])
def test_a_feather_file_from_polars(size, tmp_path):
    frame = pl.DataFrame({"note": ["a long enough text", "a secret that must go", None]})
    frame = frame.with_columns(kind=pl.lit("x", pl.Categorical))[:size]
    frame.write_ipc(path := tmp_path / "data.feather")
    rules = {"checks": [check("pattern", variable="note", regex="a long.*", action="set_na")]}
    run = dcc.run(path, rules, tmp_path / "run")
    notes = feather.read_table(run.folder / "cleaned.feather")["note"]
    assert notes.to_pylist() == ["a long enough text", None, None][:size]
    assert not any(b"secret" in bytes(b or b"") for chunk in notes.chunks for b in chunk.buffers())
    assert dcc.verify(run).problems == dcc.rerun(run).problems == ()
