"""One table in every format, through the whole job."""

import gzip
import io
import json
import pickle
import zipfile
from datetime import UTC, date, datetime

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.csv as pacsv
import pyarrow.feather as feather
import pyarrow.parquet as pq
import pyreadstat
import pytest
from support import check, forge_hashes, rows

import dcc
from dcc.formats.registry import TARGETS

NOON = datetime(2024, 5, 6, 12, tzinfo=UTC)
TABLE = pa.table(
    {
        "id": ["007", "008", "009", "010"],
        "age": [31, 250, None, 45],
        "score": [0.1 + 0.2, 2.5, 99.0, -1.25],
        "town": ["Köln", 'a "b", c', "=1+1", "de"],
        "seen": [date(2024, 4, 3), date(2024, 4, 25), None, date(1999, 12, 31)],
    }
)
CHECKS = [
    check("range", "age", variable="age", max=120, action="set_na"),
    check("range", "score", variable="score", max=10, action="exclude"),
    check(
        "set",
        "town",
        variable="town",
        values=["Köln", 'a "b", c', "=1+1"],
        action={"recode": {"de": "Düren"}},
    ),
]
CLEANED = {
    "id": ["007", "008", "010"],
    "age": [31, None, 45],
    "score": [0.1 + 0.2, 2.5, -1.25],
    "town": ["Köln", 'a "b", c', "Düren"],
    "seen": [date(2024, 4, 3), date(2024, 4, 25), date(1999, 12, 31)],
}
RULES = {"id_var": "id", "checks": CHECKS}
RESHAPING = {
    "id_var": "id",
    "steps": [
        {"checks": CHECKS},
        {"derive": {"twice": "age * 2"}},
        {"codebook": {"town": {"rename": "place"}, "score": {"drop": True}}},
    ],
}
WIDTHS = [4, 4, 20, 10, 10]


def csv_bytes(table=TABLE):
    pacsv.write_csv(table, buffer := io.BytesIO())
    return buffer.getvalue()


def save(name, folder):
    """TABLE as another library saves it, and the read options that it needs."""
    path, records = folder / f"data.{name}", TABLE.to_pylist()
    if name == "csv":
        path.write_bytes(csv_bytes())
    elif name == "csv.gz":
        path.write_bytes(gzip.compress(csv_bytes()))
    elif name == "csv.zst":
        path.write_bytes(pa.compress(csv_bytes(), "zstd", asbytes=True))
    elif name == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("export/data.csv", csv_bytes())
    elif name == "fwf":
        lines = [TABLE.column_names, *(record.values() for record in records)]
        cells = (
            [f"{'' if v is None else v!s:<{w}}" for v, w in zip(line, WIDTHS, strict=True)]
            for line in lines
        )
        path.write_text(
            "".join("".join(line) + "\n" for line in cells).replace("99.0", "99  "), "utf-8"
        )
        return path, {"widths": WIDTHS}
    elif name == "json":
        path.write_text(json.dumps(records, default=str, indent=2))
    elif name == "jsonl":
        path.write_text("".join(json.dumps(record, default=str) + "\n" for record in records))
    elif name == "xlsx":
        book = openpyxl.Workbook()
        for line in [TABLE.column_names, *(list(record.values()) for record in records)]:
            book.active.append(line)
        book.active["D4"].data_type = "s"
        book.active["C2"], book.active["C2"].data_type = repr(0.1 + 0.2), "n"
        book.save(path)
    elif name in ("sav", "dta"):
        getattr(pyreadstat, f"write_{name}")(pl.from_arrow(TABLE), path)
    elif name.endswith("folder"):
        path.mkdir()
        for number, part in ((2, TABLE[:2]), (10, TABLE[2:])):
            if name == "csv-folder":
                (path / f"wave{number}.csv").write_bytes(csv_bytes(part).rstrip())
            else:
                pq.write_table(part, path / f"wave{number}.parquet")
    else:
        (pq.write_table if name == "parquet" else feather.write_feather)(TABLE, path)
    return path, {}


FORMATS = [*TARGETS, "csv.gz", "csv.zst", "zip", "fwf", "csv-folder", "parquet-folder"]


def run(name, folder, rules=RULES, out="run", **how):
    path, options = (
        save(name, folder)
        if not (folder / f"data.{name}").exists()
        else (folder / f"data.{name}", {})
    )
    read = {"widths": WIDTHS} if name == "fwf" else options
    return dcc.run(path, rules | {"read": read}, folder / out, timestamp=NOON, **how).folder


def cleaned(folder, **options):
    return dcc.read(next(folder.glob("cleaned.*")), **options).table


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_log_and_proves_it(name, tmp_path):
    folder = run(name, tmp_path)
    log = pq.read_table(folder / "audit.parquet")
    assert rows(log, "record_id", "variable", "action", "new_value") == [
        ("008", "age", "set_na", None),
        ("009", "score", "exclude", None),
        ("010", "town", "recode", "Düren"),
    ]
    options = {"widths": WIDTHS} if name == "fwf" else {}
    assert cleaned(folder, **options).to_pydict() == CLEANED
    assert rows(dcc.read(next(folder.glob("excluded.*")), **options).table, "town") == ["=1+1"]
    assert rows(dcc.trace(folder, "008", "age").changes, "old_value") == ["250"]
    assert dcc.verify(folder).problems == ()
    assert dcc.rerun(folder, chunk_size=1).problems == ()


@pytest.mark.parametrize("name", FORMATS)
def test_dropped_renamed_and_added_columns(name, tmp_path):
    folder = run(name, tmp_path, RESHAPING)
    table = cleaned(folder, **({"widths": [4, 4, 10, 10, 32]} if name == "fwf" else {}))
    assert table.column_names == ["id", "age", "place", "seen", "twice"]
    assert rows(table, "place", "twice") == [("Köln", 62), ('a "b", c', None), ("Düren", 90)]
    assert dcc.verify(folder).problems == ()
    assert dcc.rerun(folder, chunk_size=3).problems == ()


@pytest.mark.parametrize("name", ["json", "jsonl", "xlsx", "sav", "dta", "fwf"])
def test_every_record_excluded(name, tmp_path):
    rules = {"checks": [check("set", variable="id", values=["x"], action="exclude")]}
    assert dcc.verify(run(name, tmp_path, rules)).problems == ()


@pytest.mark.parametrize(
    ("name", "target"),
    [("csv.gz", target) for target in TARGETS]
    + [("sav", "csv"), ("sav", "dta"), ("xlsx", "parquet"), ("parquet", "xlsx"), ("json", "jsonl")],
)
def test_a_converted_run(name, target, tmp_path):
    folder = run(name, tmp_path, out_format=target)
    assert (folder / f"cleaned.{target}").exists()
    assert cleaned(folder).to_pydict() == CLEANED
    assert dcc.verify(folder).problems == ()
    assert dcc.rerun(folder, chunk_size=1).problems == ()
    assert dcc.verify(run(name, tmp_path, RESHAPING, "reshaped", out_format=target)).problems == ()


@pytest.mark.parametrize(
    ("name", "target"),
    [(name, None) for name in ("json", "xlsx", "sav", "dta", "fwf", "csv-folder")]
    + [("csv", target) for target in ("parquet", "jsonl", "xlsx", "sav")],
)
def test_verify_names_an_unlogged_change(name, target, tmp_path):
    folder = run(name, tmp_path, out_format=target)
    stricter = [check("range", "age", variable="age", max=40, action="set_na"), *CHECKS[1:]]
    other = run(name, tmp_path, RULES | {"checks": stricter}, "other", out_format=target)
    file = next(folder.glob("cleaned.*"))
    file.write_bytes((other / file.name).read_bytes())
    forge_hashes(folder)
    assert [(p.record_id, p.variable) for p in dcc.verify(folder).problems] == [("010", "age")]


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
        "code": ["-99", "refused"],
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
    ((action, name, method),) = rows(
        pq.read_table(run.folder / "audit.parquet"), "action", "variable", "method"
    )
    assert (action, name) == ("lose", "n")
    assert "2 cells of 'n'" in method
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


@pytest.mark.parametrize("name", FORMATS)
def test_a_source_can_be_sent_to_another_process(name, tmp_path):
    path, options = save(name, tmp_path)
    data = dcc.read(path, **options).chunked(3)
    copies = pickle.loads(pickle.dumps([piece.partition for piece in data.pieces()]))
    assert sum(copy.load().size for copy in copies) == 4
    assert pickle.loads(pickle.dumps(data.source)).dictionary.names == TABLE.column_names


@pytest.mark.parametrize("name", ["json", "xlsx", "sav", "dta", "csv.gz", "csv.zst", "zip"])
def test_a_file_cut_short(name, tmp_path):
    path, _ = save(name, tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(dcc.InputError, match=path.name):
        dcc.read(path)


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


@pytest.mark.parametrize("chunk_size", [None, 1])
def test_quoted_fields_before_a_doubled_return(chunk_size, tmp_path):
    (path := tmp_path / "data.csv").write_bytes(
        b'"id","t"\r\r\n1,"a"\r\r\n2,"b ""c"""\r\r\n3,"a"\rz\r\r\n4,""\r\r\n5,"a"\r\r\n'
    )
    cells = dcc.read(path).table["t"].to_pylist()
    assert cells == ["a", 'b "c"', '"a"\rz\r', None, "a"]
    rules = {"checks": [check("expr", variable="t", expr="t == 'a'", action={"set": "'x'"})]}
    run = dcc.run(path, rules, tmp_path / "run", chunk_size=chunk_size)
    expected = path.read_bytes().replace(b'"a"\r\r', b'"x"\r\r')
    assert (run.folder / "cleaned.csv").read_bytes() == expected


@pytest.mark.parametrize(
    ("text", "options"),
    [("a,b\n\n1,2\n,\n3,4\n\n", {}), ("ab\n\n12\n  \n34\n", {"widths": [1, 1]})],
)
def test_empty_rows_do_not_become_records_of_a_last_column(text, options, write, tmp_path):
    rules = {"steps": [{"codebook": {"b": {"drop": True}}}]}
    run = dcc.run(write(text), rules, tmp_path / "run", **options)
    assert next(run.folder.glob("cleaned.*")).read_text() == "a\n1\n3\n"
    assert dcc.verify(run).problems == dcc.rerun(run).problems == ()
