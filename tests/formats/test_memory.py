"""Frames and Arrow tables as input."""

from datetime import timedelta

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import check, rows

import dcc


def test_a_duration_is_its_seconds():
    table = pa.table({"x": [timedelta(seconds=10), timedelta(seconds=200.5), None]})
    found = dcc.detect(
        table, {"checks": [check("range", variable="x", max=100, action={"set": "100"})]}
    )
    assert rows(found.table, "value") == ["200.5"]
    assert rows(dcc.execute(table, found).cleaned.table, "x")[1] == timedelta(seconds=100)


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"x": [1, 200], "c": pl.Series(["a", "b"], dtype=pl.Categorical)}),
        pl.DataFrame({"x": [1, 200], "c": [["a"], ["b"]], "s": [{"t": "a"}, {"t": "b"}]}),
        pd.DataFrame({"x": [1, 200], "c": pd.cut([1, 2], 2)}),
    ],
)
def test_columns_that_no_rule_names_pass_through(frame, tmp_path):
    run = dcc.run(
        frame,
        {"checks": [check("range", variable="x", max=100, action="exclude")]},
        tmp_path / "run",
    )
    assert rows(run.cleaned.table, "c") == rows(pa.table(frame), "c")[:1]
    assert dcc.verify(run, data=frame).ok


def test_a_filtered_frames_index_is_no_column():
    frame = pd.DataFrame({"x": [1, 1, 3, 1]}).iloc[[0, 1, 3]]
    assert len(dcc.detect(frame, {"checks": [check("unique")]})) == 2
