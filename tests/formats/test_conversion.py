"""Writing the cleaned data in another format."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import check, rows

import dcc
from dcc.formats.registry import TARGETS


def test_conversion_changes_no_value(write, tmp_path):
    path = write(
        "id;zip;price;code;n;at;long\n"
        "1;00501;10,50;-99;NA;2024-01-01T10:00+02:00;9007199254740993\n"
        "2;12345;7;refused;3;2024-01-01T11:00+02:00;1\n"
    )
    rules = {
        "id_var": "id",
        "read": {"missing": ["-99", "refused", "NA"]},
        "checks": [check("required", variable="id")],
    }
    folder = dcc.run(path, rules, tmp_path / "run", out_format="parquet").folder
    assert pq.read_table(folder / "cleaned.parquet").to_pydict() == {
        "id": ["1", "2"],
        "zip": ["00501", "12345"],
        "price": [10.5, 7.0],
        "code": [-99, None],
        "n": [None, 3],
        "at": ["2024-01-01T10:00+02:00", "2024-01-01T11:00+02:00"],
        "long": [9007199254740993, 1],
    }
    assert dcc.verify(folder).ok


@pytest.mark.parametrize("chunk_size", [None, 1])
@pytest.mark.parametrize("read", [{}, {"missing": ["NA", "N/A"]}])
def test_conversion_logs_the_tokens_that_it_empties(read, chunk_size, write, tmp_path):
    path = write("id,n,land,full\na,NA,NA,1\nb,,DE,2\nc,N/A,FR,3\nd,40,NA,4\n")
    rules = {"id_var": "id", "read": read, "checks": [check("required", variable="id")]}
    run = dcc.run(path, rules, tmp_path / "run", out_format="parquet", chunk_size=chunk_size)
    (action, name, method), *casts = rows(
        pq.read_table(run.folder / "audit.parquet"), "action", "variable", "method"
    )
    assert (action, name) == ("lose", "n")
    assert "2 cells of 'n'" in method
    assert [cast[:2] for cast in casts] == [("convert", "n"), ("convert", "full")]
    assert dcc.verify(run).problems == dcc.rerun(run).problems == ()


@pytest.mark.parametrize(
    ("target", "cells", "why"),
    [
        ("sav", [1, 2**53 + 1], "round"),
        ("dta", ["a", "b "], "spaces"),
        ("xlsx", ["a", "x" * 40_000], "32,767"),
        ("jsonl", [1.0, float("inf")], "finite"),
        ("sav", pa.array([0, 1], pa.timestamp("ns")), "exactly"),
    ],
)
def test_a_value_that_the_target_cannot_hold(target, cells, why, tmp_path):
    table, rules = (
        pa.table({"k": [1, 2], "v": cells}),
        {"checks": [check("required", variable="k")]},
    )
    with pytest.raises(dcc.PlanError, match=f"row 2, column 'v'.*{why}"):
        dcc.run(table, rules, tmp_path / "run", out_format=target)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("target", TARGETS)
def test_typed_values_survive_every_target(target, tmp_path):
    table = pa.table(
        {
            "k": pa.array(["b", "a"]).dictionary_encode(),
            "yes": [True, None],
            "small": pa.array([1.1, None], pa.float32()),
            "at": pa.array([0, 1_700_000_000], pa.timestamp("s")),
            "zoned": pa.array([0, 1500], pa.timestamp("ms", "UTC")),
            "clock": pa.array([0, 3600], pa.time32("s")),
            "money": pa.array(["10.50", "7.00"]).cast(pa.decimal128(5, 2)),
            "none": pa.nulls(2),
        }
    )
    pq.write_table(table, path := tmp_path / "data.parquet")
    rules = {"checks": [check("required", variable="k")]}
    assert (
        dcc.verify(dcc.run(path, rules, tmp_path / "run", out_format=target).folder).problems == ()
    )
