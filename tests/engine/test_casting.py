"""Which type a column of text gets, in `Dataset.table` and in a converted file alike."""

import csv
import json
import random
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import check, rows

import dcc

RULES = {"checks": [check("required", variable="k")]}
BERLIN = timezone(timedelta(hours=1))


def column_file(folder, cells):
    with open(path := folder / "data.tsv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter="\t").writerows(
            [("k", "v"), *((f"r{n}", c) for n, c in enumerate(cells))]
        )
    return path


def converted(folder, cells, chunk_size=None, rules=RULES, **read):
    path, out = column_file(folder, cells), folder / f"run{chunk_size}"
    run = dcc.run(path, {**rules, "read": read}, out, out_format="parquet", chunk_size=chunk_size)
    assert dcc.verify(out).problems == ()
    return pq.read_table(run.folder / "cleaned.parquet")["v"], run


STAY_TEXT = [
    ["250.00", "7.5", "250.0"],
    ["1.10", "1.2", "1.1"],
    ["1", "2", "1.0"],
    ["0", "-0"],
    ["0.5", ".5"],
    ["1e+2", "100"],
    ["1,234.5", "2.25", "1234.5"],
    ["12", " 12"],
    ["TRUE", "false", "true"],
    ["1/2/2024", "25/03/2024", "01/02/2024"],
    ["25/03/2024", "2024-03-25"],
    ["2024-03-25", "2024-03-25 00:00"],
    ["2024-03-25T10:00", "2024-03-25 10:00"],
    ["01/02/2024", "03/04/2024"],
    ["1 234", "555 123"],
    ["1.2.10", "1.13.11"],
    ["12-10-15", "25-03-11"],
    ["2024.1.15", "2024.10.20"],
    ["192.168.100.200", "172.116.200.101"],
    ["0.1", "0.12345678901234567"],
    ["9007199254740993", "0.5"],
    ["1e-400", "2"],
    ["12345678901234500000", "1"],
    ["2024-03-25 10:00:00.1234567"],
    ["2024-01-01T00:30+01:00", "2024-07-01T00:30+02:00"],
    ["00501", "80331"],
    ["+49", "7"],
]
TYPED = [
    (["10.50", "7", "7.25"], {}, [10.5, 7.0, 7.25]),
    (["0.30000000000000004", "1.5e+3"], {}, [0.30000000000000004, 1500.0]),
    (["9223372036854775807", "-9223372036854775808"], {}, [2**63 - 1, -(2**63)]),
    (["TRUE", "false", "NA"], {}, [True, False, None]),
    (["1/2/2024", "25/03/2024"], {}, [date(2024, 2, 1), date(2024, 3, 25)]),
    (["2024-03-25", "2024-03-25 10:00"], {}, [datetime(2024, 3, 25), datetime(2024, 3, 25, 10)]),
    (["20240131", "20240201"], {}, [20240131, 20240201]),
    (["20240131"], {"date_format": "%Y%m%d"}, [date(2024, 1, 31)]),
    (["20240131", "5"], {"date_format": "%Y%m%d"}, [20240131, 5]),
    (["12-10-15"], {"date_format": "%d-%m-%y"}, [date(2015, 10, 12)]),
    (["1 234,5", "2"], {"decimal": ","}, [1234.5, 2.0]),
    (["1 234", "2"], {"decimal": ","}, ["1 234", "2"]),
    (["1 234", "2"], {"decimal": {"v": ","}}, [1234, 2]),
    (["250.00", "250.0"], {"types": {"v": "number"}}, [250.0, 250.0]),
    (["007", "3.0"], {"types": {"v": "integer"}}, [7, 3]),
    (["1", "2"], {"types": {"v": "text"}}, ["1", "2"]),
    (["yes", "0"], {"types": {"v": "boolean"}}, [True, False]),
    (["", "NA"], {"types": {"v": "date"}}, [None, None]),
    (["1", "9223372036854775808"], {"types": {"v": "integer"}}, [Decimal(1), Decimal(2**63)]),
    (
        ["1e-20", "-0.12345678901234567", "100"],
        {"types": {"v": "number"}},
        [Decimal("1e-20"), Decimal("-0.12345678901234567"), Decimal(100)],
    ),
    (
        ["2024-01-01T00:30+01:00"],
        {"types": {"v": "datetime"}},
        [datetime(2024, 1, 1, 0, 30, tzinfo=BERLIN)],
    ),
]


@pytest.mark.parametrize(("cells", "read", "values"), [*((c, {}, c) for c in STAY_TEXT), *TYPED])
def test_a_column_is_typed_only_where_declared_or_nothing_is_lost(cells, read, values, tmp_path):
    found = [converted(tmp_path, cells, size, **read)[0] for size in (None, 1)]
    data = dcc.read(tmp_path / "data.tsv", **read)
    for column in (*found, data.table["v"], data.chunked(1).table["v"]):
        assert column.to_pylist() == values
        assert list(map(type, column.to_pylist())) == list(map(type, values))
        assert column.type == found[0].type


def test_random_spellings_are_never_merged_or_rounded(tmp_path):
    chance = random.Random(3)
    spellings = ["{}", "{}.0", "{}.5", "{}.50", "-{}", "{}e+0", "{}.000000000000000001", "1{}"]
    for _ in range(60):
        styles = chance.sample(spellings, 2)
        cells = [chance.choice(styles).format(chance.randrange(4)) for _ in range(4)]
        data = dcc.read(column_file(tmp_path, cells)).chunked(chance.choice([1, 2, 9]))
        values = data.table["v"].to_pylist()
        is_exact = all(Decimal(repr(float(cell))) == Decimal(cell) for cell in cells)
        if is_exact and len(set(map(Decimal, cells))) == len(set(cells)):
            assert values == list(map(float, cells))
        else:
            assert values == cells


@pytest.mark.parametrize(
    ("cells", "kind", "why"),
    [
        (["1", "1.5"], "integer", "'1.5' is not an integer"),
        (["1.0000000000000000001"], "integer", "not an integer"),
        (["1e60", "0.12345678901234567"], "number", "cannot be read as decimal"),
        (["2024-03-25 10:00"], "date", "not a date"),
        (["2024-03-25 10:00:00.1234567"], "datetime", "not a datetime"),
        (["2024-03-25 10:00Z", "2024-03-25 10:00"], "datetime", "only some .* offset"),
        (["01/02/2024"], "date", "date_format"),
    ],
)
@pytest.mark.parametrize("chunk_size", [None, 1])
def test_a_declared_type_never_bends_a_value(cells, kind, why, chunk_size, tmp_path):
    with pytest.raises(dcc.InputError, match=why):
        converted(tmp_path, cells, chunk_size, types={"v": kind})
    with pytest.raises(dcc.InputError, match=why):
        _ = dcc.read(tmp_path / "data.tsv", types={"v": kind}).table


def test_a_codebooks_type_wins_for_an_id_too(tmp_path):
    rules = {"id_var": "v", "steps": [{"codebook": {"v": {"type": "integer"}}}]}
    assert converted(tmp_path, ["1", "2"], rules=rules)[0].to_pylist() == [1, 2]
    assert converted(tmp_path, ["1", "2"], 1, {**RULES, "id_var": "v"})[0].to_pylist() == ["1", "2"]


def test_dates_that_a_codebook_rewrote_are_read_as_it_wrote_them(tmp_path):
    rules = {"steps": [{"codebook": {"v": {"type": "date"}}}]}
    column, _ = converted(tmp_path, ["2024-05-03"], rules=rules, date_format="%Y-%d-%m")
    assert column.to_pylist() == [date(2024, 3, 5)]


def test_a_declared_type_wins_over_a_stored_one(tmp_path):
    table = pa.table({"k": [1, 2], "zip": [501, 502], "n": ["1", "2"], "x": [1.0, float("nan")]})
    rules = {**RULES, "read": {"types": {"zip": "text", "n": "integer", "x": "integer"}}}
    run = dcc.run(table, rules, tmp_path / "run", out_format="jsonl")
    lines = (run.folder / "cleaned.jsonl").read_text().splitlines()
    assert lines == ['{"k":1,"zip":"501","n":1,"x":1}', '{"k":2,"zip":"502","n":2,"x":null}']
    assert dcc.verify(run.folder, table).problems == ()


def test_a_code_stays_if_the_type_holds_it_and_is_logged_if_not(tmp_path):
    missing = ["-99", "refused", "00", "-9.5"]
    column, run = converted(tmp_path, ["0", "-99", "refused", "00", "-9.5"], missing=missing)
    assert column.to_pylist() == [0, -99, None, None, -9.5]
    (_, lost, _, _), (action, _, how, kind) = rows(
        run.audit, "action", "method", "old_value", "new_value"
    )
    assert "2 cells of 'v'" in lost
    assert (action, kind, json.loads(how)["emptied"]) == ("convert", "number", ["00", "refused"])
    assert run.audit.equals(pq.read_table(run.folder / "audit.parquet"))


def test_times_keep_their_offsets(tmp_path):
    cells = ["2024-01-01T00:30+01:00", "2024-07-01T00:30+02:00"]
    one = dcc.read(column_file(tmp_path, cells[:1])).table["v"][0].as_py()
    assert one.isoformat() == "2024-01-01T00:30:00+01:00"
    column, run = converted(tmp_path, cells, types={"v": "datetime"})
    assert column.to_pylist() == list(map(datetime.fromisoformat, cells))
    assert "several offsets" in run.audit["method"][0].as_py()
    rules = {**RULES, "read": {"types": {"v": "datetime"}}}
    run = dcc.run(tmp_path / "data.tsv", rules, tmp_path / "json", out_format="json")
    assert [row["v"] for row in json.loads((run.folder / "cleaned.json").read_text())] == cells


def test_jsons_own_numbers_may_be_written_in_two_ways(write):
    table = dcc.read(write('{"a":1,"b":1.1}\n{"a":1.0,"b":"1.10"}\n', "data.jsonl")).table
    assert table.to_pydict() == {"a": [1.0, 1.0], "b": ["1.1", "1.10"]}


def test_doubles_printed_to_more_digits_than_they_need_are_numbers(tmp_path):
    rng = random.Random(1)
    numbers = [round(rng.uniform(-1, 1) * 10 ** rng.randint(-3, 9), 5) for _ in range(2000)]
    for style in ("%.17g", "%.18e", "%.20f"):
        path = column_file(tmp_path, [style % number for number in numbers])
        assert dcc.read(path).table["v"].to_pylist() == numbers
    no_double = dcc.read(column_file(tmp_path, ["0.5", "0.10000000000000002777"])).table
    assert no_double["v"].type == pa.string()


def test_a_number_that_a_rule_wrote_does_not_make_its_column_text(tmp_path):
    cap = check("range", variable="v", max=100, action={"set": "pmin(value, 100)"})
    path = column_file(tmp_path, ["100.00", "250.00", "3.50"])
    run = dcc.run(path, {"checks": [cap]}, tmp_path / "run", out_format="parquet")
    assert pq.read_table(run.folder / "cleaned.parquet")["v"].to_pylist() == [100, 100, 3.5]
    assert run.cleaned.table["v"].to_pylist() == [100, 100, 3.5]
    assert dcc.verify(run.folder).ok
