"""Frames and Arrow tables as input."""

from datetime import date, datetime, timedelta
from decimal import Decimal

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


INDEXES = {
    "default": pd.RangeIndex(5),
    "filtered": pd.Index([0, 2, 3, 7, 9]),
    "stepped": pd.RangeIndex(10, 0, -2),
    "named range": pd.RangeIndex(1, 6, name="n"),
    "named": pd.Index(list("abcde"), name="n"),
    "named like a column": pd.Index([5, 4, 9, 1, 0], name="x"),
    "text": pd.Index(list("abcde")),
    "repeated": pd.Index([4, 4, 4, 4, 4]),
    "dates": pd.date_range("2024-03-29", periods=5, tz="Europe/Berlin"),
    "levels": pd.MultiIndex.from_arrays([list("aabbc"), [1, 2, 1, 2, 1]], names=["n", None]),
}


@pytest.mark.parametrize(
    "more", [[], [{"codebook": {"y": {"rename": "z"}}}, {"derive": {"d": "x"}}]]
)
@pytest.mark.parametrize("kind", INDEXES)
def test_an_index_survives(kind, more, tmp_path):
    frame = pd.DataFrame({"x": [1, 200, 3, 4, 5], "y": list("vwxyz")}, INDEXES[kind])
    steps = [{"checks": [check("range", variable="x", max=100, action="exclude")]}, *more]
    run = dcc.run(frame, {"steps": steps}, tmp_path / "run", chunk_size=2)
    for found, wanted in [
        (run.cleaned.table.to_pandas(), frame[frame["x"] < 100]),
        (pd.read_parquet(run.folder / "cleaned.parquet"), frame[frame["x"] < 100]),
        (pd.read_parquet(run.folder / "excluded.parquet"), frame[frame["x"] > 100]),
    ]:
        assert (list(found.index), found.index.names) == (list(wanted.index), wanted.index.names)
        assert list(found["x"]) == list(wanted["x"])
    assert dcc.verify(run, frame).problems == dcc.rerun(run, frame).problems == ()
    assert dcc.diff(run.folder, run).same


@pytest.mark.parametrize("kind", ["filtered", "text", "dates"])
def test_an_index_without_a_name_is_no_data(kind):
    frame = pd.DataFrame({"x": [1, 1, 3, 1, 5]}, INDEXES[kind])
    checks = [check("unique", "U"), check("range", "R", variables=["*"], max=4)]
    found = dcc.detect(frame, {"checks": checks})
    assert rows(found.table, "check_id", "row") == [("U", 2), ("U", 4), ("R", 5)]


def test_a_named_range_can_be_the_id():
    frame = pd.DataFrame({"x": [1, 200]}, pd.RangeIndex(7, 9, name="n"))
    found = dcc.detect(frame, {"id_var": "n", "checks": [check("range", variable="x", max=9)]})
    assert rows(found.table, "record_id") == ["8"]


@pytest.mark.parametrize(
    ("values", "read"),
    [
        (
            [1, "twelve", 2.5, None, float("nan"), date(2024, 3, 1), Decimal("1.10"), pd.NA],
            ["1", "twelve", "2.5", None, None, "2024-03-01", "1.10", None],
        ),
        ([date(2024, 3, 1), datetime(2024, 3, 1, 9)], ["2024-03-01", "2024-03-01 09:00:00"]),
        ([datetime(2024, 3, 1, 9), 5, pd.NaT], ["2024-03-01 09:00:00", "5", None]),
        ([2**70, 1], [str(2**70), "1"]),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
        ([2.5, True], ["2.5", "True"]),
        ([1, 2.5, None], [1, 2.5, None]),
    ],
)
def test_mixed_objects_are_read_as_text(values, read):
    frame = pd.DataFrame({"x": pd.Series(values, dtype=object)})
    assert rows(dcc.read(frame).table, "x") == read
    assert frame["x"].iloc[0] is values[0]


@pytest.mark.parametrize("kind", ["stepped", "named range"])
def test_a_range_that_pandas_stored_survives(kind, tmp_path):
    frame = pd.DataFrame({"x": [1, 200, 3, 4, 5]}, INDEXES[kind])
    frame.to_parquet(path := tmp_path / "data.parquet")
    rules = {"checks": [check("range", variable="x", max=100, action="exclude")]}
    for name, data in (("file", path), ("table", pa.Table.from_pandas(frame))):
        run = dcc.run(data, rules, tmp_path / name)
        for found in (
            run.cleaned.table.to_pandas(),
            pd.read_parquet(run.folder / "cleaned.parquet"),
        ):
            pd.testing.assert_frame_equal(found, frame[frame["x"] < 100], check_index_type=False)
        assert dcc.verify(run, data).problems == dcc.rerun(run, data).problems == ()
        found.set_axis([7, 1, 1, 2]).to_parquet(run.folder / "cleaned.parquet")
        assert "index" in repr(dcc.verify(run, data))
