"""`verify` holds a converted file to the run's statement of how each column was read."""

import json

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from msgspec import convert
from support import check, forge_hashes

import dcc
from dcc.audit import write as writing
from dcc.audit.conversion import Conversion, target_of
from dcc.model.values import lossless
from dcc.model.values.casts import Cast

DATA = "id;day;price;n;version\nA;25/03/2024;1.234,50;NA;1.2.10\nB;01/02/2024;2,5;30;1.3.11\n"
RULES = {"id_var": "id", "checks": [check("required", variable="id")]}
DAY = {"column": "day", "type": "date", "date_format": "%d/%m/%Y"}
PRICE = {"column": "price", "type": "number", "decimal": ","}
N = {"column": "n", "type": "integer", "emptied": ["NA"]}


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def forged(write, tmp_path, monkeypatch):
    """A run whose cells follow from some casts, and whose log and manifest state others."""

    def make(written, stated, out_format="parquet", rules=RULES, data=DATA):
        def conversion(table, out_format, runtime):
            target = target_of(table.source.options, out_format)
            return Conversion.of(table, target, convert(written, list[Cast]))

        monkeypatch.setattr(writing, "conversion", conversion)
        monkeypatch.setattr(writing, "_casts", lambda _: convert(stated, tuple[Cast, ...]))
        return dcc.run(write(data), rules, tmp_path / "run", out_format=out_format).folder

    return make


def test_the_statement_is_in_the_log_and_the_manifest(write, tmp_path, monkeypatch):
    folder = dcc.run(write(DATA), RULES, tmp_path / "run", out_format="parquet").folder
    log = pq.read_table(folder / "audit.parquet").filter(pc.field("action") == "convert")
    stated = [
        {"column": row["variable"], "type": row["new_value"], **json.loads(row["old_value"])}
        for row in log.to_pylist()
    ]
    assert stated == json.loads((folder / "manifest.json").read_text())["casts"] == [DAY, PRICE, N]
    monkeypatch.delattr(lossless, "survey")
    assert dcc.verify(folder).problems == ()


@pytest.mark.parametrize("out_format", ["parquet", "jsonl", "xlsx", "sav"])
@pytest.mark.parametrize("computed", [False, True])
@pytest.mark.parametrize(
    "stated",
    [
        [DAY | {"date_format": "%m/%d/%Y"}, PRICE, N],
        [DAY, PRICE | {"decimal": "."}, N],
        [DAY, PRICE, N | {"emptied": []}],
        [DAY, PRICE, N, {"column": "version", "type": "date", "date_format": "%d.%m.%y"}],
        [DAY, PRICE, N, N | {"column": "none"}],
        [DAY | {"date_format": "%q"}, PRICE, N],
        [DAY, N],
    ],
)
def test_a_statement_that_the_cells_do_not_follow_from(stated, computed, out_format, forged):
    rules = {"id_var": "id", "steps": [{"derive": {"name": "id"}}]} if computed else RULES
    assert not dcc.verify(forged([DAY, PRICE, N], stated, out_format, rules))


@pytest.mark.parametrize("out_format", ["parquet", "jsonl", "xlsx", "sav"])
def test_a_type_that_is_not_stated_beside_a_computed_column(out_format, forged):
    rules, cast = {"steps": [{"derive": {"name": "id"}}]}, {"column": "n", "type": "integer"}
    assert not dcc.verify(forged([cast], [], out_format, rules, "id,n\nA,1\n"))


def test_a_statement_cannot_empty_a_value(forged):
    casts = [N | {"emptied": ["30", "NA"]}]
    assert "no missing code" in str(dcc.verify(forged(casts, casts)))


def test_a_statement_cannot_overrule_the_read_options(forged):
    casts, rules = [DAY], {**RULES, "read": {"date_format": "%m/%d/%Y"}}
    proof = dcc.verify(forged(casts, casts, rules=rules, data="id,day\nA,01/02/2024\n"))
    assert "another date format" in str(proof)


def test_the_log_and_the_manifest_must_agree(write, tmp_path):
    folder = dcc.run(write(DATA), RULES, tmp_path / "run", out_format="parquet").folder
    edit_manifest(folder, casts=[DAY, PRICE, N | {"decimal": ","}])
    assert "disagree on how columns were converted" in str(dcc.verify(folder))


def test_a_cell_that_does_not_follow_is_named(write, tmp_path):
    folder = dcc.run(write(DATA), RULES, tmp_path / "run", out_format="parquet").folder
    table = pq.read_table(path := folder / "cleaned.parquet")
    pq.write_table(table.set_column(2, "price", pa.array([1.2345, 2.5])), path)
    forge_hashes(folder)
    assert [(p.row, p.variable) for p in dcc.verify(folder).problems] == [(1, "price")]


@pytest.mark.parametrize("out_format", ["parquet", "jsonl", "xlsx", "sav"])
@pytest.mark.parametrize("wrongly", [False, True])
def test_a_run_that_stated_nothing_is_held_to_its_files_types(wrongly, out_format, forged):
    version = {"column": "version", "type": "date", "date_format": "%d.%m.%y"}
    folder = forged([DAY, PRICE, N, *[version] * wrongly], [], out_format)
    assert not dcc.verify(folder)
    edit_manifest(folder, format_version=2, dictionary=[])
    proof = dcc.verify(folder)
    assert proof.ok is not wrongly
    if wrongly:
        assert f"dcc {dcc.__version__}, which wrote it, converted 'version' wrongly" in str(proof)
        assert [p.row for p in proof.problems if p.row] == [1, 2]


@pytest.mark.parametrize("out_format", ["parquet", "xlsx", "dta"])
@pytest.mark.parametrize(
    ("cells", "cast"),
    [
        (["25.03.24", "26.11.24"], {"type": "date", "date_format": "%d.%m.%y"}),
        (["25-3-99", "26-3-98"], {"type": "date", "date_format": "%d-%m-%y"}),
        (["1 234", "950"], {"type": "integer", "decimal": "."}),
    ],
)
def test_a_likely_reading_that_was_not_stated_holds_with_a_note(cells, cast, out_format, forged):
    data = "id,x\nA,{}\nB,{}\n".format(*cells)
    folder = forged([{"column": "x", **cast}], [], out_format, data=data)
    edit_manifest(folder, format_version=2, dictionary=[])
    proof = dcc.verify(folder)
    assert proof.ok and "'x'" in " ".join(proof.notes)


@pytest.mark.parametrize("out_format", ["parquet", "jsonl", "xlsx", "sav", "dta"])
def test_a_stated_number_that_is_stored_as_text(out_format, forged):
    stated = [{"column": "n", "type": "integer"}]
    assert not dcc.verify(forged([], stated, out_format, data="id,n\nA,1\nB,20\n"))
