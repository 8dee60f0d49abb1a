"""Missing codes, and what else a file of SPSS, Stata or SAS declares about its values."""

import shutil
import subprocess
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pyreadstat
import pytest
from support import check, public_data, read_csv, rows

import dcc
from dcc.formats.stat.source import _before_cutting


@pytest.fixture
def clean(tmp_path):
    """Runs the rules, proves the run, and gives the cleaned file and what the log says is lost."""

    def run(data, to=None, missing=None, steps=({"derive": {"one": "1"}},), **how):
        rules = {"steps": list(steps), "read": {"missing": missing} if missing else {}}
        folder = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        dcc.run(data, rules, folder, out_format=to, chunk_size=2, **how)
        assert dcc.verify(folder).problems == () and dcc.rerun(folder).reproduced
        log = rows(pq.read_table(folder / "audit.parquet"), "action", "method")
        return next(folder.glob("cleaned.*")), " ".join(why for act, why in log if act == "lose")

    return run


def answers(path, name="q"):
    """Each value, or for a missing cell its label or code, or None."""
    read = getattr(pyreadstat, f"read_{path.suffix[1:]}")
    plain, _ = read(path, output_format="dict")
    coded, meta = read(path, output_format="dict", user_missing=True)
    labels = meta.variable_value_labels.get(name, {})
    return [
        value if value is not None else labels.get(code, code and f"code {code}")
        for value, code in zip(plain[name], coded[name], strict=True)
    ]


def csv_of(write, cells):
    return write("n,q\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells.split())))


def dta_of(tmp_path, cells, **keywords):
    letters = sorted({cell for cell in cells if isinstance(cell, str)})
    pyreadstat.write_dta(
        pl.DataFrame([pl.Series("q", cells, pl.Object)]),
        path := tmp_path / "data.dta",
        missing_user_values={"q": letters} if letters else None,
        **{key: {"q": value} for key, value in keywords.items()},
    )
    return path


def sav_of(tmp_path, cells, **keywords):
    given = {key: {"q": value} for key, value in keywords.items()}
    pyreadstat.write_sav(pl.DataFrame({"q": cells}), path := tmp_path / "data.sav", **given)
    return path


def test_a_text_files_codes_are_missing_in_both_programs(clean, write):
    data, missing = csv_of(write, "30 -99 DK n/a NA 40"), [-1, -2, -3, -99, "DK", "n/a", "NA"]
    assert answers(clean(data, "sav", missing)[0]) == [30, "code -99.0", "DK", "n/a", None, 40]
    path, logged = clean(data, "dta", missing)
    assert answers(path) == [30, "-99", "DK", "n/a", None, 40]
    assert "-99 as .d, DK as .e" in logged
    read = pd.read_stata(path, convert_missing=True, convert_categoricals=False)
    assert list(map(str, read["q"])) == ["30", ".d", ".e", ".f", ".", "40"]


@pytest.mark.skipif(not shutil.which("pspp"), reason="needs PSPP")
def test_pspp_takes_the_codes_as_missing(clean, write, tmp_path):
    data = write("q,t\n30,a\n-99,DK\nDK,b\n40,-99\n")
    path, _ = clean(data, "sav", [-99, "DK"])
    syntax = f"GET FILE='{path}'.\nCOUNT m = q (MISSING).\nLIST m.\nFREQUENCIES t.\n"
    command = ["pspp", "-O", "format=csv", write(syntax, "read.sps")]
    out = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stdout
    assert "m\n.00\n1.00\n1.00\n.00\n" in out and "warning" not in out
    assert "Missing,-99" in out and "\n,DK" in out.partition("Missing")[2]


def test_codes_without_a_slot_are_emptied_and_logged(clean, write):
    path, logged = clean(csv_of(write, "1 -9 -7 -5 -3"), "sav", [-9, -7, -5, -3])
    assert answers(path) == [1, "code -9.0", "code -7.0", "code -5.0", None]
    assert logged.endswith("leaves these empty: -3.")
    codes = list(range(-27, 0))
    path, logged = clean(csv_of(write, " ".join(map(str, [*codes, 1]))), "dta", codes)
    assert answers(path) == [*map(str, codes[:26]), None, 1] and "empty: -1." in logged


def test_consecutive_codes_share_a_range(clean, write):
    codes = [96, 97, 98, 99, -1]
    path, logged = clean(csv_of(write, "95 96 97 98 99 -1"), "sav", codes)
    assert answers(path) == [95, *(f"code {code}.0" for code in codes)] and "96 to 99" in logged


def test_a_text_column_keeps_the_codes_that_spss_can_declare(clean, write):
    data, missing = csv_of(write, "yes DK not-applicable"), ["DK", "not-applicable"]
    path, logged = clean(data, "sav", missing)
    assert answers(path) == ["yes", "code DK", ""] and "not-applicable" in logged
    path, logged = clean(data, "dta", missing)
    assert answers(path) == ["yes", "DK", "not-applicable"] and "does not declare" in logged


@pytest.mark.parametrize("to", ["sav", "dta"])
def test_codes_among_dates(to, clean, write):
    path, _ = clean(csv_of(write, "2024-03-05 -99 DK"), to, [-99, "DK"])
    read = getattr(pyreadstat, f"read_{to}")
    assert read(path, output_format="dict")[0]["q"] == [date(2024, 3, 5), None, None]


def test_spss_values_and_ranges_become_letters(clean, tmp_path):
    data = sav_of(
        tmp_path,
        [1.0, 9, -8, -7.5],
        missing_ranges=[9, {"lo": -9, "hi": -1}],
        variable_value_labels={1: "Yes", 9: "Not asked", -8: "Refused"},
    )
    expected = [1, "Not asked", "Refused", "-7.5"]
    assert answers(clean(data, "dta")[0]) == expected
    assert (
        answers(clean(clean(data, "parquet", steps=[{"derive": {"two": "2"}}])[0], "dta")[0])
        == expected
    )


def test_letters_never_make_text_of_numbers(clean, tmp_path):
    data = dta_of(tmp_path, [1.5, *"abcde", None], variable_value_labels={"b": "Refused"})
    assert answers(clean(data, "sav")[0]) == [1.5, ".a", "Refused", ".c", ".d", ".e", None]
    assert rows(dcc.read(data).table, "q") == [1.5, *[None] * 6]
    path, logged = clean(data, "parquet")
    assert rows(pq.read_table(path), "q") == [1.5, *[None] * 6] and "5 cells" in logged
    assert [row["q"] for row in read_csv(clean(data, "csv")[0])][:2] == ["1.5", ".a"]


def test_further_codes_join_a_files_own(clean, tmp_path):
    data = dta_of(tmp_path, [1, "a", -9], variable_value_labels={"a": "Refused", -9: "Lost"})
    assert answers(clean(data, missing=[-9])[0]) == [1, "Refused", "Lost"]
    data = sav_of(tmp_path, [1.0, 7, 8, 9], missing_ranges=[{"lo": 9, "hi": 10}])
    path, logged = clean(data, missing=[7, 8])
    assert answers(path) == [1, "code 7.0", None, "code 9.0"] and "empty: 8." in logged


def test_a_letter_can_be_recoded(clean, tmp_path):
    data = dta_of(tmp_path, [1, "a", "b", 9], variable_value_labels={"a": "Refused", 9: "Lost"})
    steps = [{"codebook": {"q": {"recode": {".a": ".r", ".b": 0, 9: ".z"}}}}]
    for to in (None, "sav"):
        assert answers(clean(data, to, steps=steps)[0]) == [1, "Refused", 0, "Lost"]


def test_the_letters_of_sas(clean):
    data = public_data("stat-pyreadstat/missing_test.sas7bdat")
    path, logged = clean(data)
    assert rows(pq.read_table(path), "var1") == [None] and "var1" in logged
    for to in ("sav", "dta"):
        assert answers(clean(data, to)[0], "var1") == [".A"]


@pytest.mark.parametrize("to", ["sav", "dta"])
def test_booleans_are_0_and_1(to, clean, write):
    assert answers(clean(csv_of(write, "true false"), to)[0]) == [1, 0]
    data = (sav_of if to == "sav" else dta_of)(tmp_path=write("").parent, cells=[1.0, 5.0])
    assert answers(clean(data, steps=[{"derive": {"big": "q > 2"}}])[0], "big") == [0, 1]


def test_a_float_is_its_shortest_decimal(clean, tmp_path):
    frame = pd.DataFrame({"q": np.array([0.7, 1.1, np.nan], np.float32)})
    frame.to_stata(data := tmp_path / "data.dta", write_index=False)
    assert rows(dcc.read(data).table, "q") == [0.7, 1.1, None]
    assert answers(clean(data)[0]) == answers(clean(data, "sav")[0]) == [0.7, 1.1, None]


@pytest.mark.parametrize("width", [4, 5, 6, 7])
def test_a_short_sas_number_is_its_shortest_decimal(width):
    typed = np.array([0.7, -19.99, 0.001, 123.4, 0, 8191, 0.5])
    cut = (typed.view(np.uint64) >> (64 - 8 * width) << (64 - 8 * width)).view(np.float64)
    assert _before_cutting(cut, width, False).tolist() == typed.tolist()


@pytest.mark.parametrize(
    ("display", "counts", "days"),
    [
        ("%tw", [-1, 3337], ["1959-12-24", "2024-03-04"]),
        ("%tmCCYY-NN", [-1, 770], ["1959-12-01", "2024-03-01"]),
        ("%tq", [-1, 257], ["1959-10-01", "2024-04-01"]),
        ("%th", [-1, 129], ["1959-07-01", "2024-07-01"]),
        ("%ty", [1959, 2024], ["1959-01-01", "2024-01-01"]),
    ],
)
@pytest.mark.parametrize("last", [None, "a"])
def test_a_period_is_its_first_day(display, counts, days, last, clean, tmp_path):
    data = dta_of(tmp_path, [*counts, last], variable_format=display)
    assert rows(dcc.read(data).table, "q") == [*map(date.fromisoformat, days), None]
    back, meta = pyreadstat.read_dta(clean(data)[0], output_format="dict", user_missing=True)
    assert (back["q"], meta.original_variable_types["q"]) == ([*counts, last], display)
    mid_period = check("range", variable="q", min="2000-01-01", action={"set": "'2024-03-07'"})
    with pytest.raises(dcc.PlanError, match="first day"):
        clean(data, steps=[{"checks": [mid_period]}])


@pytest.mark.parametrize("display", ["MOYR8", "QYR8", "WKYR10"])
def test_the_periods_of_spss_are_dates(display, clean, tmp_path):
    seconds = 86_400.0 * (date(2024, 1, 1) - date(1582, 10, 14)).days
    data = sav_of(tmp_path, [seconds], variable_format=display)
    assert rows(dcc.read(data).table, "q") == [date(2024, 1, 1)]
    assert answers(clean(data)[0]) == [seconds]


@pytest.mark.parametrize("display", ["MONYY7.", "YYQ6.", "YYMMN6."])
def test_the_periods_of_sas_are_dates(display, tmp_path):
    frame, path = pl.DataFrame({"q": [366.0]}), tmp_path / "data.xpt"
    pyreadstat.write_xport(frame, path, variable_format={"q": display})
    assert rows(dcc.read(path).table, "q") == [date(1961, 1, 1)]


def test_a_master_item_of_lettered_columns_is_numeric(clean, write, tmp_path):
    cells = {"form": [1, 1, 2, 2], "a": [1, "a", None, None], "b": [None, None, 2.5, "b"]}
    frame = pl.DataFrame([pl.Series(name, own, pl.Object) for name, own in cells.items()])
    letters = {"a": ["a"], "b": ["b"]}
    pyreadstat.write_dta(frame, data := tmp_path / "data.dta", missing_user_values=letters)
    forms = write("form,source,master\n1,a,q\n2,b,q\n", "map.csv")
    steps = [{"map_forms": str(forms), "form_var": "form"}]
    assert answers(clean(data, steps=steps)[0]) == [1, "code a", 2.5, "code b"]


@pytest.mark.parametrize("last", [None, "a"])
def test_a_column_of_0_and_1_can_be_declared_boolean(last, clean, tmp_path):
    steps = [{"codebook": {"q": {"type": "boolean"}}}]
    path, _ = clean(dta_of(tmp_path, [1, 0, last]), steps=steps)
    assert answers(path) == [1, 0, last and "code a"]


@pytest.mark.parametrize(("display", "next_day"), [("%td", 721), ("%tm", 21916)])
def test_a_copy_of_lettered_dates_holds_dates(display, next_day, clean, tmp_path):
    data = dta_of(tmp_path, [720, "a"], variable_format=display)
    path, _ = clean(data, steps=[{"derive": {"copy": "q", "later": "date(q) + 1"}}])
    cells, meta = pyreadstat.read_dta(
        path, output_format="dict", user_missing=True, disable_datetime_conversion=True
    )
    assert (cells["copy"], cells["later"]) == ([720, "a"], [next_day, None])
    assert list(meta.original_variable_types.values()) == [display, display, "%td"]
