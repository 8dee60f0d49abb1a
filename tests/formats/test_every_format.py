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


@pytest.mark.parametrize("name", FORMATS)
def test_a_source_can_be_sent_to_another_process(name, tmp_path):
    path, options = save(name, tmp_path)
    data = dcc.read(path, **options).chunked(3)
    copies = pickle.loads(pickle.dumps([piece.partition for piece in data.chunks()]))
    assert sum(copy.load().size for copy in copies) == 4
    assert pickle.loads(pickle.dumps(data.source)).dictionary.names == TABLE.column_names


@pytest.mark.parametrize("name", ["json", "xlsx", "sav", "dta", "csv.gz", "csv.zst", "zip"])
def test_a_file_cut_short(name, tmp_path):
    path, _ = save(name, tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(dcc.InputError, match=path.name):
        dcc.read(path)
