from datetime import UTC, date, datetime

import polars as pl
import pyarrow.parquet as pq
import pyreadstat
import pytest
from support import check, rows

import dcc
from dcc.formats.stat import writer

RANGE = {"checks": [check("range", variable="q", min=1, max=5, action="set_na")]}
LABELS = {-9: "refused", 1: "never", 7: "other"}


@pytest.fixture
def sav(tmp_path):
    pyreadstat.write_sav(
        pl.DataFrame({"q": [1.0, -9, -20.5, None, 7], "t": ["a", "Z", "", "b", "c"]}),
        path := tmp_path / "data.sav",
        column_labels={"q": "How often?"},
        variable_value_labels={"q": LABELS},
        missing_ranges={"q": [-9, {"lo": float("-inf"), "hi": -10}], "t": ["Z"]},
    )
    return path


def test_labels_and_codes_survive_and_show(sav, tmp_path):
    folder = dcc.run(sav, RANGE, tmp_path / "run").folder
    (evidence,) = rows(pq.read_table(folder / "findings.parquet"), "evidence")
    assert evidence.startswith("value 7 (other) ")
    data, meta = pyreadstat.read_sav(
        folder / "cleaned.sav", user_missing=True, output_format="dict"
    )
    assert data["q"] == [1, -9, -20.5, None, None]
    assert (meta.column_labels[0], meta.variable_value_labels) == ("How often?", {"q": LABELS})
    assert meta.missing_ranges == pyreadstat.read_sav(sav, user_missing=True)[1].missing_ranges


def test_parquet_keeps_the_labels(sav, tmp_path):
    folder = dcc.run(sav, RANGE, tmp_path / "run", out_format="parquet").folder
    was, now = (dcc.read(path).schema["q"] for path in (sav, folder / "cleaned.parquet"))
    assert now == was and now.code_range and now.codes == {"-9": "refused"}


@pytest.mark.parametrize("name", ["sav", "dta"])
def test_the_file_bears_the_time_of_the_run(name, sav, tmp_path):
    when = datetime(2020, 3, 4, 5, 6, tzinfo=UTC)
    folder = dcc.run(sav, RANGE, tmp_path / "run", out_format=name, timestamp=when).folder
    meta = getattr(pyreadstat, f"read_{name}")(folder / f"cleaned.{name}")[1]
    assert meta.creation_time == when.replace(tzinfo=None)
    assert set(meta.variable_value_labels["q"].values()) >= set(LABELS.values())


@pytest.mark.parametrize("gone", [[], [".a"], [".a", ".b"]])
def test_statas_lettered_codes(gone, tmp_path):
    frame = pl.DataFrame(
        [
            pl.Series("id", ["x", ".a", ".b", "y"]),
            pl.Series("q", [1.5, "a", "b", 9.0], pl.Object),
            pl.Series("d", [0.0, "a", None, 366.0], pl.Object),
        ]
    )
    pyreadstat.write_dta(
        frame,
        path := tmp_path / "data.dta",
        missing_user_values={"q": ["a", "b"], "d": ["a"]},
        variable_value_labels={"q": {"a": "refused", 9: "nine"}},
        variable_format={"d": "%td"},
    )
    kept = [one for one in frame["id"] if one not in gone]
    checks = [check("set", "S", variable="id", values=kept, action="exclude"), *RANGE["checks"]]
    folder = dcc.run(path, {"checks": checks}, tmp_path / "run").folder
    data, meta = pyreadstat.read_dta(
        folder / "cleaned.dta", user_missing=True, output_format="dict"
    )
    assert data["q"] == [1.5, *["a", "b"][len(gone) :], None]
    assert data["d"][-1] == date(1961, 1, 1)
    assert meta.variable_value_labels == {"q": {"a": "refused", 9: "nine"}}
    assert dcc.verify(folder).problems == ()


def test_a_new_value_that_spss_would_change(sav, tmp_path):
    rules = {
        "checks": [
            check("set", variable="t", values=["a", "b"], action={"recode": {"c": "x" * 40_000}})
        ]
    }
    with pytest.raises(dcc.PlanError, match="32,767"):
        dcc.run(sav, rules, tmp_path / "run")


def test_names_that_the_program_refuses(write, tmp_path):
    with pytest.raises(dcc.PlanError) as caught:
        dcc.run(write("q,my name,to,A,a\n1,2,3,4,5\n"), RANGE, tmp_path / "run", out_format="sav")
    assert caught.value.problems == tuple(f"column '{n}'" for n in ("my name", "to", "A", "a"))


def test_without_the_extra(sav, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "find_spec", lambda name: None)
    with pytest.raises(dcc.InputError, match=r"dcc-clean\[stat\]"):
        dcc.run(sav, RANGE, tmp_path / "run")
    assert dcc.verify(dcc.run(sav, RANGE, tmp_path / "run", out_format="csv").folder).ok


@pytest.mark.parametrize(("name", "lost"), [("csv", 2), ("dta", 2), ("parquet", 0)])
def test_what_a_conversion_loses_is_logged(name, lost, sav, tmp_path):
    folder = dcc.run(sav, RANGE, tmp_path / "run", out_format=name).folder
    assert rows(pq.read_table(folder / "audit.parquet"), "action").count("lose") == lost
    assert dcc.verify(folder).ok and dcc.rerun(folder).reproduced
