"""Small files that other readers get wrong, and public files with their expected values."""

import csv
import gzip
import json
from datetime import date

import pyarrow as pa
import pyreadstat
import pytest
from support import CASES, check, public_data, rows

import dcc

FOLDER = CASES / "reading"


def untouched(path, folder, **how):
    rules = {"steps": [{"checks": [check("expr", expr="1 == 1")]}]}
    run = dcc.run(path, rules, folder / "run", **how)
    assert dcc.verify(run.folder).problems == ()
    return next(run.folder.glob("cleaned.*"))


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("leading-zeros.csv", "zip", ["00501", "02134"]),
        ("float-like-id.csv", "plate", ["12E3", "4E999"]),
        ("float-like-id.csv", "code", ["0x1F", "0x20"]),
        ("namibia.csv", "iso2", ["NA", "NO"]),
        ("leading-quote.csv", 1, ['"Best" shop in town', '5" nail']),
        ("day-month.csv", 1, [date(2024, 4, 3), date(2024, 4, 25)]),
    ],
)
def test_values(name, column, expected):
    assert rows(dcc.read(FOLDER / name).table, column) == expected


def test_structure():
    ids = rows(dcc.read(FOLDER / "big-id.csv").table, 1)
    assert len(set(ids)) == 3 and [len(one) for one in ids if one] == [20, 20]
    single = rows(dcc.read(FOLDER / "single-column-null.csv").table, 0)
    assert [value is None for value in single] == [False, True, False]
    assert dcc.read(FOLDER / "bom.csv").columns[0] == "id"
    with pytest.raises(dcc.InputError, match="line 3"):
        dcc.read(FOLDER / "unclosed-quote.csv")


@pytest.mark.parametrize("name", ["float-write.csv", "float-like-id.csv", "bom.csv"])
def test_written_back_as_it_was(name, tmp_path):
    assert untouched(FOLDER / name, tmp_path).read_bytes() == (FOLDER / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "text"), [("late-type.csv", "see note"), ("late-text.xlsx", "refused")]
)
@pytest.mark.parametrize("chunk_size", [500, None])
def test_late_text(name, text, chunk_size):
    assert text in rows(dcc.read(FOLDER / name).chunked(chunk_size).table, 1)


def test_a_quoted_line_break_on_a_block_edge():
    path = FOLDER / "crlf-at-1MiB.csv.gz"
    with gzip.open(path, "rt", newline="") as file:
        expected = [row[-1] for row in csv.reader(file)][1:]
    found = rows(dcc.read(path).table, -1)
    assert found == expected and any("\r\n" in text for text in found)


def test_user_missing_codes_stay_apart(tmp_path):
    path = FOLDER / "user-missing.sav"
    (before, old), (after, new) = (
        pyreadstat.read_sav(file, user_missing=True, output_format="dict")
        for file in (path, untouched(path, tmp_path))
    )
    assert after == before == dcc.read(path).table.to_pydict()
    assert any({-9, -8, None} <= set(column) for column in after.values())
    assert new.missing_ranges == old.missing_ranges != {}


def test_csv_spectrum():
    paths = sorted(public_data("csv-spectrum").glob("*.csv"))
    assert paths
    for path in paths:
        expected = json.loads(path.with_suffix(".json").read_text("utf-8"))
        expected = [{key: value or None for key, value in row.items()} for row in expected]
        assert dcc.read(path, types={"*": "text"}).table.to_pylist() == expected


@pytest.mark.parametrize("suffix", ["sav", "zsav", "por", "dta", "sas7bdat", "xpt"])
def test_the_sample_of_each_statistics_program(suffix):
    expected = dcc.read(public_data("stat-pyreadstat/sample.csv")).table
    found = dcc.read(public_data(f"stat-pyreadstat/sample.{suffix}")).table
    assert rows(found, *range(6)) == rows(expected, *range(6))
    assert (
        rows(found.select([6]).cast(pa.schema([(found.column_names[6], "time32[s]")])), 0)[
            0
        ].isoformat()
        == "10:10:10"
    )


def test_public_files_with_labels_come_back_whole(tmp_path):
    kept = "column_names_to_labels variable_value_labels missing_ranges missing_user_values notes variable_measure"
    folder = public_data("stat-pyreadstat")
    for path in (*folder.glob("*.sav"), *folder.glob("*.dta")):
        read = getattr(pyreadstat, f"read_{path.suffix[1:]}")
        (before, old), (after, new) = (
            read(file, user_missing=True, output_format="dict")
            for file in (path, untouched(path, tmp_path / path.name))
        )
        assert after == before, path
        for name in kept.split():
            assert getattr(new, name) == getattr(old, name), (path, name)


@pytest.mark.parametrize("name", ["missing_test.sas7bdat", "sample.xpt", "sample.por"])
def test_formats_that_are_only_read(name, tmp_path):
    path = public_data(f"stat-pyreadstat/{name}")
    before, after = dcc.read(path), dcc.read(untouched(path, tmp_path))
    assert (after.table.to_pydict(), after.labels) == (before.table.to_pydict(), before.labels)
