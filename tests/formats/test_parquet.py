import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import check

import dcc


@pytest.mark.parametrize("kind", ["int8", "uint8", "int16", "int64", "uint64"])
def test_small_integers_keep_their_type_and_take_larger_values(kind, tmp_path):
    large = 100 if kind == "int8" else 250
    table = pa.table({"id": list("abcd"), "n": pa.array([1, None, 9, 5], kind)})
    pq.write_table(table, path := tmp_path / "data.parquet", row_group_size=2)
    checks = [
        check("range", "HIGH", variable="n", max=8, action={"set": large}),
        check("expr", "GONE", expr="n == 5", action="exclude"),
    ]
    for name, data in (("file", path), ("chunks", pq.read_table(path))):
        run = dcc.run(data, {"id_var": "id", "checks": checks}, tmp_path / name)
        cleaned = pq.read_table(run.folder / "cleaned.parquet")
        assert cleaned.equals(pa.table({"id": list("abc"), "n": pa.array([1, None, large], kind)}))
        assert pq.read_table(run.folder / "excluded.parquet").equals(table[3:])
        assert dcc.verify(run, data).problems == ()
