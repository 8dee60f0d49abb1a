"""What expressions make of numbers, dates, cut text, labels and values that they cannot read."""

import csv
import datetime as dt
import json
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support import check, rows

import dcc
from dcc.model.values.regexes import with_all_spaces


@pytest.fixture
def cleaned(write, tmp_path):
    """The cleaned file's columns as text, and the run."""

    def run(data, rules, **options):
        out = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        result = dcc.run(write(data), rules, out=out, **options)
        lines = (out / "cleaned.csv").read_text(encoding="utf-8").splitlines()
        header, *records = csv.reader(lines, delimiter=";" if ";" in lines[0] else ",")
        return dict(zip(header, map(list, zip(*records, strict=True)), strict=True)), result

    return run


@pytest.fixture
def derived(cleaned):
    def run(data, expression, **read):
        rules = {"read": read, "steps": [{"derive": {"out": expression}}]}
        whole, cut = (cleaned(data, rules, chunk_size=size)[0]["out"] for size in (None, 1))
        assert whole == cut
        return whole

    return run


NUMBERS = "a,b\n0.7,0.1\n9007199254740993,2\n"
TIMES = "s,e\n2024-03-31T23:30:00-02:00,2024-04-01T01:47:00Z\n2024-02-28,2024-02-28 18:00\n"


@pytest.mark.parametrize(
    ("data", "expression", "expected"),
    [
        (NUMBERS, "a + b", ["0.8", "9007199254740995"]),
        (NUMBERS, "a % b", ["0", "1"]),
        (NUMBERS, "a // b", ["7", "4503599627370496"]),
        (NUMBERS, "a % 10^3", ["0.7", "993"]),
        (NUMBERS, "b / 3", ["0.0333333333333333", "0.666666666666667"]),
        (NUMBERS, "b / 1e7", ["0.00000001", "0.0000002"]),
        (NUMBERS, "b * 1e22", ["1" + "0" * 21, "2" + "0" * 22]),
        (NUMBERS, "b + -0.1000000000000000000000001", [f"-0.{'0' * 24}1", f"1.8{'9' * 24}"]),
        (NUMBERS, "round_half_up(b * 2.5, 1)", ["0.3", "5"]),
        (NUMBERS, "pmax(a, 9007199254740992)", ["9007199254740992", "9007199254740993"]),
        (NUMBERS, "a + b in [0.8]", ["true", "false"]),
        (NUMBERS, "sum(a)", ["9007199254740993.7"] * 2),
        (NUMBERS, "max(a) - min(a)", ["9007199254740992.3"] * 2),
        (NUMBERS, "median(a)", ["4503599627370496.85"] * 2),
        ("a\n9007199254740993\n9007199254740992\n", "a == max(a)", ["true", "false"]),
        ("a\n0.1\n0.2\n-0.3\n", "mean(a)", ["0"] * 3),
        ("a;b\n1,5;x\n", "paste(a * 1.5, b)", ["2,25 x"]),
        ("a;b\n1,5;x\n", "a * 10^20 + 0.5", ["150000000000000000000,5"]),
        (TIMES, "(e - s) * 1440", ["17", "1080"]),
        (TIMES, "date(s) + 1", ["2024-04-01 23:30:00-02:00", "2024-02-29"]),
        (TIMES, "as.Date(s)", ["2024-03-31", "2024-02-28"]),
        (TIMES, "s < e", ["true", "false"]),
        (TIMES, "s == e", ["false", "true"]),
        (TIMES, "s <= '2024-03-31'", ["true", "true"]),
        (TIMES, "max(s)", ["2024-03-31 23:30:00-02:00"] * 2),
        (TIMES, "pmax(s, e)", ["2024-04-01 01:47:00+00:00", "2024-02-28"]),
        (TIMES, "pmin(date(s), '2024-03-01')", ["2024-03-01", "2024-02-28"]),
        ("a,b\n2024-01-02,\n3,2\n", "pmin(a, b, na.rm = TRUE)", ["2024-01-02", "2"]),
        (TIMES, "s == min(s)", ["false", "true"]),
        ("a,b\n13.01.2024,01/13/2024\n01.02.2024,01/02/2024\n", "a == b", ["true", "false"]),
        ("a,b\n13/01/2024,\n,02/14/2024\n", "coalesce(a, b)", ["13/01/2024", "14/02/2024"]),
        ("a,b\n3.1,3.10\nrc1,rc1\n", "a == b", ["false", "true"]),
        ("a,b\n3.1,3.10\n7,007\n", "a == b", ["true", "true"]),
        (
            "p;n\n1.250 kg;1\n19,9 kg;2\n0,5 kg;3\n",
            "number(replace(p, ' kg', ''))",
            ["1250", "19,9", "0,5"],
        ),
        (
            "d\non 02/03/2024\non 25/03/2024\n",
            "date(substr(d, 4, 13))",
            ["2024-03-02", "2024-03-25"],
        ),
        ("c,n\nNA,1\nde,2\n", "upper(c)", ["NA", "DE"]),
        ("c,n\nNA,1\n2,2\n", "c * n", ["", "4"]),
        ("c,n\nNA,1\nde,2\n", "c == 'NA'", ["true", "false"]),
    ],
)
def test_value(derived, data, expression, expected):
    assert derived(data, expression) == expected


def test_declared_formats(derived):
    data = "a,n\n20240131,2\n"
    assert derived(data, "a + n", date_format="%Y%m%d") == ["2024-02-02"]
    assert derived(data, "a - n < '2024-01-30'", date_format="%Y%m%d") == ["true"]
    assert derived("a\n310131\n", "date(a, '%d%m%y')", year_cutoff=1930) == ["1931-01-31"]
    assert derived("a;b\n1,250;1\n", "number(replace(a, ',', '.'))", decimal=",") == ["1,25"]


@pytest.mark.parametrize(
    ("data", "expression", "option"),
    [
        ("p;n\n1.250 kg;1\n950 kg;2\n", "number(replace(p, ' kg', ''))", "decimal"),
        ("d\non 02/03/2024\n", "date(substr(d, 4, 13))", "date_format"),
        ("c,n\nNA,1\n", "is_missing(c)", "missing"),
        ("c,n\nNA,1\n", "paste(c, n)", "missing"),
        ("c,n\nNA,1\n", "if_else(c == 'DE', 1, 0)", "missing"),
    ],
)
def test_two_readings_are_refused(derived, data, expression, option):
    with pytest.raises(dcc.InputError, match=f"`{option}`"):
        derived(data, expression)


def test_a_long_result_keeps_its_digits_in_later_steps_and_typed_outputs(write, tmp_path):
    steps = [
        {"derive": {"big": "a + 1", "part": "a + 0.5", "small": "b * 3"}},
        {"derive": {"copy": "big", "back": "part - a", "square": "small * small"}},
    ]
    table = pa.table({"a": [1, 2**60], "b": [Decimal("0.10"), Decimal("1234567890.12")]})
    pq.write_table(table, path := tmp_path / "data.parquet")
    dcc.run(path, {"steps": steps}, out=tmp_path / "run", chunk_size=1)
    assert pq.read_table(tmp_path / "run/cleaned.parquet").drop(["a", "b"]).to_pydict() == {
        "big": [2, 2**60 + 1],
        "part": [Decimal("1.5"), 2**60 + Decimal("0.5")],
        "small": [0.3, 3703703670.36],
        "copy": [2, 2**60 + 1],
        "back": [0.5, 0.5],
        "square": [Decimal("0.09"), Decimal("3703703670.36") ** 2],
    }
    assert dcc.verify(tmp_path / "run").ok


def test_json_gets_numbers_without_an_exponent(tmp_path):
    (path := tmp_path / "data.jsonl").write_text('{"a":0.5}\n{"a":12345678901234567}\n')
    dcc.run(path, {"steps": [{"derive": {"x": "a * 1e-7"}}]}, out=tmp_path / "run")
    lines = (tmp_path / "run/cleaned.jsonl").read_text().splitlines()
    found = [json.loads(line, parse_float=str)["x"] for line in lines]
    assert found == ["0.00000005", "1234567890.1234567"]


def test_stored_floats_and_zones():
    moment = dt.datetime(2024, 1, 31, 23, 30, tzinfo=dt.timezone(dt.timedelta(hours=-5)))
    table = pa.table(
        {"f": pa.array([0.7], pa.float32()), "d": [100.1], "t": [moment], "day": [moment.date()]}
    )
    columns = {"x": "f * 10", "y": "d - 100", "on": "as.Date(t)", "then": "date(t) + 1"}
    columns |= {"next": "day + 1", "same": "t == day"}
    ((*found, then, following, same),) = rows(dcc.derive(table, columns).cleaned.table, *columns)
    assert found == [7, 0.1, moment.date()]
    assert then.isoformat() == "2024-02-01T23:30:00-05:00"
    assert (following, same) == (dt.date(2024, 2, 1), True)


def test_a_difference_of_stored_dates_is_missing_where_one_is():
    day = dt.date(2024, 3, 1)
    table = pa.table({"start": [day, None, None], "end": [day] * 3, "n": [0] * 3})
    result = dcc.derive(table, {"hours": "(end - start) * 24", "fits": "end - start == n"})
    assert rows(result.cleaned.table, "hours", "fits") == [(0, True), (None, None), (None, None)]
    assert result.dispositions.num_rows == 0


def test_a_time_takes_no_zone_from_another_column():
    naive = dt.datetime(2024, 3, 1, 0, 30)
    zoned = naive.replace(tzinfo=dt.timezone(dt.timedelta(hours=-5)))
    columns = {"tested": "if_else(is_missing(z), NA, date(t))", "either": "coalesce(date(t), z)"}
    table = dcc.derive(pa.table({"t": [naive], "z": [zoned]}), columns).cleaned.table
    assert [str(table[name][0].as_py()) for name in columns] == [str(naive)] * 2


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("number(value)", "n.k."),
        ("integer(extract(value, '[0-9]+'))", "n.k."),
        ("extract(value, '[0-9]+')", "n.k."),
        ("paste(number(value), 'kg')", "n.k."),
        ("if_else(number(value) > 1, 1, 0)", "n.k."),
        ("date(value)", "n.k."),
        ("1 / zero", "n.k."),
        ("zero % zero", "n.k."),
        ("blank + 1", "n.k."),
        ("coalesce(number(value), 0)", "0"),
        ("coalesce(number(value), NA)", ""),
        ("if_else(is_missing(number(value)), NA, value)", ""),
        ("replace(value, '.', '')", ""),
        ("blank", ""),
    ],
)
def test_only_an_explicit_missing_value_empties_a_cell(cleaned, expression, expected):
    rule = check("pattern", variable="x", regex="[0-9]")
    columns, run = cleaned(
        "x,zero,blank\nn.k.,0,\n", {"checks": [rule | {"action": {"set": expression}}]}
    )
    assert columns["x"] == [expected]
    assert run.summary.statuses["unhandled"] == (expected == "n.k.")


def test_derive_reports_what_it_cannot_compute(write):
    columns = {"n": "number(extract(x, '[0-9]+'))", "r": "1 / y", "d": "coalesce(number(x), 0)"}
    found = dcc.detect(write("x,y\n5 kg,1\nheavy,1\n,0\n"), {"steps": [{"derive": columns}]})
    assert rows(found.table, "row", "variable", "code") == [
        (2, "x", "INVALID_NUMERIC"),
        (3, None, "NOT_COMPUTED"),
    ]


def test_a_copy_keeps_its_entry_and_options_reach_new_text(cleaned):
    steps = [
        {"derive": {"day": "d", "code": "q", "cut": "substr(t, 2, 11)"}},
        {"derive": {"a": "date(day)", "b": "is_missing(code)", "c": "date(cut)"}},
    ]
    read = {"date_format": "%m/%d/%Y", "missing": {"q": [-9]}}
    columns, _ = cleaned("d,q,t\n01/02/2024,-9,x03/04/2024\n", {"read": read, "steps": steps})
    assert [columns[name][0] for name in ("code", "a", "b", "c")] == [
        *("-9", "2024-01-02", "true", "2024-03-04")
    ]


def test_white_space_is_what_trim_strips():
    characters = pa.array([chr(n) for n in range(sys.maxunicode // 16) if not 0xD800 <= n < 0xE000])
    stripped = pc.equal(pc.utf8_trim_whitespace(characters), "")
    for pattern, wanted in [(r"\s", True), (r"[^\S]", True), (r"[\s]", True), (r"\S", False)]:
        found = pc.match_substring_regex(characters, with_all_spaces(pattern))
        assert found.equals(stripped if wanted else pc.invert(stripped))
    assert with_all_spaces(r"\\s\Q\s\E") == r"\\s\Q\s\E"
    rules = {"checks": [check("pattern", variable="x", regex=r"\S+")]}
    assert rows(dcc.detect(pa.table({"x": ["a\u00a0b", "é"]}), rules).table, "row") == [1]


def labelled(expression):
    labels = {1: "Disagree", 2: "Neither", 3: "Agree", 7: "Other", 8: "Other", 9: "Not asked"}
    entry = {"value_labels": labels, "missing": [9]}
    steps = [{"codebook": {"q": entry}}, {"checks": [check("expr", expr=expression)]}]
    found = dcc.detect(pa.table({"q": [1, 2, 3, 9]}), {"steps": steps}).table
    return rows(found.filter(pc.equal(found["step"], 2)), "row")


def test_a_label_stands_for_its_code():
    assert labelled("q == 'Agree'") == [3]
    assert labelled("'Agree' != q") == [1, 2]
    assert labelled("q >= 'Neither'") == [2, 3]
    assert labelled("q in ['Disagree', 3]") == [1, 3]
    with pytest.raises(dcc.RuleError, match="Did you mean 'Agree'"):
        labelled("q == 'agree'")
    with pytest.raises(dcc.RuleError, match="stands for 7 and 8"):
        labelled("q in ['Other']")


def test_set_writes_copied_cells_in_its_columns_format(cleaned):
    rules = [check("required", name, variable=name, action={"set": f"{name}2"}) for name in "nd"]
    data = 'n,n2,d,d2\n1.5,"2,5",13/01/2024,01/13/2024\n,"1.200,25",,02/03/2024\n'
    columns, _ = cleaned(data, {"checks": rules})
    assert (columns["n"][1], columns["d"][1]) == ("1200.25", "03/02/2024")


@pytest.mark.parametrize(("kind", "value"), [("float64", 2**53 + 1), ("float32", 2**24 + 1)])
def test_set_does_not_round_into_a_column_of_floats(kind, value):
    table = pa.table({"x": pa.array([None], kind), "y": [value]})
    found = dcc.detect(
        table, {"checks": [check("required", variable="x", action={"set": "y + 0"})]}
    )
    with pytest.raises(dcc.PlanError, match="cannot take the new value"):
        dcc.execute(table, found)


@pytest.mark.parametrize(
    "step",
    [
        {"missing_reasons": ["c"]},
        {"checks": [check("required", variable="e", action={"set": "paste(c, n)"})]},
        {"checks": [check("dependency", variable="n", by="g", prefer="not is_missing(c)")]},
    ],
)
def test_no_step_guesses_what_a_token_means(cleaned, step):
    with pytest.raises(dcc.DccError, match="`missing`"):
        cleaned("g,c,n,e\nA,NA,1,\nA,DE,2,\n", {"steps": [step]})


def test_a_metric_is_exact():
    table = pa.table({"x": ["0.1", "0.2", "-0.3"], "y": [1, 2, 2**60 + 1]})
    rules = [check("metric", "X", of="mean", variable="x", max=0)]
    rules += [check("metric", "Y", of="max", variable="y", max=float(2**60))]
    assert rows(dcc.detect(table, {"checks": rules}).table, "check_id") == ["Y"]


def test_spss_does_not_round_a_long_result(write, tmp_path):
    pytest.importorskip("pyreadstat")
    dcc.run(
        write("a\n3\n"),
        {"checks": [check("required", variable="a")]},
        tmp_path / "sav",
        out_format="sav",
    )
    with pytest.raises(dcc.PlanError, match="SPSS would round"):
        dcc.derive(tmp_path / "sav/cleaned.sav", {"x": "a + 2^60"})


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_converted_file_gets_numbers_without_an_exponent(tmp_path, suffix):
    pq.write_table(pa.table({"a": [1]}), path := tmp_path / "data.parquet")
    dcc.run(path, {"steps": [{"derive": {"x": "a / 1e9"}}]}, tmp_path / "run", out_format=suffix)
    assert "0.000000001" in (tmp_path / f"run/cleaned.{suffix}").read_text()
    assert dcc.verify(tmp_path / "run").ok


@pytest.mark.parametrize("cells", ["25/03/2024 01/04/2024", "2024-03-25 2024-04-01"])
def test_a_rules_date_in_another_form_is_a_date(write, cells):
    data = write("d\n" + "\n".join(cells.split()))
    columns = {"a": "d > '26/03/2024'", "b": "d != '25/03/2024'", "c": "d not in ['25/03/2024']"}
    assert rows(dcc.derive(data, columns).cleaned.table, *columns) == [(False,) * 3, (True,) * 3]
    with pytest.raises(dcc.RuleError, match="could be 2024-04-01 or 2024-01-04"):
        dcc.derive(data, {"a": "d < '01/04/2024'"})
    columns = {"a": "d >= '01/04/2024'", "b": "d == '01/04/2024'"}
    result = dcc.derive(data, columns, date_format="%d/%m/%Y")
    assert rows(result.cleaned.table, *columns) == [(False, False), (True, True)]


def test_times_of_day_compare_as_times(write):
    columns = {"a": "t <= '8:30'", "b": "t == '08:30'", "c": "t in ['8:30']"}
    for data in (write("t\n8:30\n10:00\n"), pa.table({"t": [dt.time(8, 30), dt.time(10)]})):
        assert rows(dcc.derive(data, columns).cleaned.table, *columns) == [
            (True,) * 3,
            (False,) * 3,
        ]


def test_each_column_of_a_choice_has_its_own_labels(write):
    labels = {"q": {1: "No", 2: "Yes"}, "r": {1: "Yes", 2: "No"}}
    book = {name: {"value_labels": each} for name, each in labels.items()}
    data = dcc.codebook(write("id,q,r\nA,2,2\nB,,1\nC,,2\nD,,\n"), book).cleaned
    columns = {"a": "coalesce(q, r) == 'Yes'", "b": "coalesce(q, r) in ['Yes']"}
    found = rows(dcc.derive(data, columns).cleaned.table, *columns)
    assert found == [(True, True), (True, True), (False, False), (None, False)]


def test_a_copy_of_a_json_number_is_a_number(write, tmp_path):
    data = tmp_path / "a.jsonl"
    data.write_text('{"p":null,"q":1.5,"s":"7"}\n{"p":2,"q":1,"s":"8"}\n')
    run = dcc.run(data, {"steps": [{"derive": {"a": "coalesce(p, q)", "b": "s"}}]}, tmp_path / "r")
    first = json.loads((run.folder / "cleaned.jsonl").read_text().split()[0])
    assert (first["a"], first["b"]) == (1.5, "7")


def test_a_sheets_time_that_lands_on_midnight_stays_a_date_cell(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.Workbook()
    for cell in ("t", dt.datetime(2024, 1, 1, 12)):
        book.active.append([cell])
    book.save(tmp_path / "a.xlsx")
    later = check("expr", variable="t", expr="!is.na(t)", action={"set": "date(value) + 0.5"})
    run = dcc.run(tmp_path / "a.xlsx", {"checks": [later]}, tmp_path / "run")
    sheet = openpyxl.load_workbook(run.folder / "cleaned.xlsx").active
    assert sheet["A2"].value == dt.datetime(2024, 1, 2)


def test_text_cut_from_columns_of_two_formats_is_not_read_in_one(write):
    data = write("a,b\n25/03/2024,03/25/2024\n26/03/2024,\n,04/01/2024\n")
    with pytest.raises(dcc.InputError, match="'a' and 'b', which differ in `date_format`"):
        dcc.derive(data, {"d": "date(trim(coalesce(a, b)))"})
    result = dcc.derive(data, {"d": "coalesce(date(trim(a)), date(trim(b)))", "e": "date(b)"})
    assert rows(result.cleaned.table, "d")[2] == dt.date(2024, 4, 1)


def test_a_date_whose_parts_are_swapped_is_not_read_in_the_old_order(write):
    columns = {"a": "date(d)", "b": r"date(replace(d, '(\d+)/(\d+)', '\2/\1'))"}
    result = dcc.derive(write("d\n03/04/2024\n25/04/2024\n"), columns)
    assert rows(result.cleaned.table, "b") == [dt.date(2024, 4, 3), dt.date(2024, 4, 25)]


def test_a_figure_does_not_guess_what_a_token_means(write):
    data = write("c,n\nNA,NA\nDE,3\n")
    with pytest.raises(dcc.InputError, match="in column 'c' is missing"):
        dcc.derive(data, {"gaps": "sum(is_missing(c))"})
    assert rows(dcc.derive(data, {"mean": "mean(n)"}).cleaned.table, "mean") == [3, 3]


@pytest.mark.parametrize("zone", ["America/New_York", "+05:30", "UTC"])
def test_a_bare_date_stays_on_its_day_in_a_column_with_a_zone(zone):
    noon = pa.array([dt.datetime(2024, 3, 27, 12)], pa.timestamp("ms", zone))
    data = pa.table({"t": noon})
    day = check("expr", variable="t", expr="!is.na(t)", action={"set": "as.Date(value)"})
    [start] = rows(dcc.execute(data, dcc.detect(data, {"checks": [day]})).cleaned.table, "t")
    assert start.replace(tzinfo=None) == dt.datetime(2024, 3, 27)


def test_a_stored_number_of_eight_digits_can_be_read_as_a_date():
    data = pa.table({"n": [20240131, 2024111], "f": [20240131.0, 20240230.0]})
    result = dcc.derive(data, {"a": "date(n)", "b": "f <= '2024-01-31'"})
    assert rows(result.cleaned.table, "a", "b") == [(dt.date(2024, 1, 31), True), (None, None)]


def test_a_duration_is_not_ordered_as_text():
    with pytest.raises(dcc.RuleError, match="A duration is its seconds"):
        dcc.derive(pa.table({"w": [dt.timedelta(hours=3)]}), {"long": "w > '8:00'"})
