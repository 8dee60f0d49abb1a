"""Properties that hold for any table, dialect and chunk size."""

import csv
import io
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import CASES, check, rows

import dcc
from dcc.runtime import store, summaries

NOON = datetime(2026, 5, 1, 12, tzinfo=UTC)
NUMBERS = st.sampled_from(["", "1", "3", "7", "007", "10.50", "-99", " 4 ", "NA", "n/a", "2e1"])
TEXTS = st.text('ab ,;"\r\né', max_size=6)
RULES = [
    check("range", "LOW", variable="x", min=0, action="set_na"),
    check("expr", "GONE", expr="number(y) == 3", action="exclude"),
    check("range", "HIGH", variable="y", max=5, action={"set": "paste(note, '\"', value)"}),
    check(
        "expr", "NOTE", variable="note", expr="matches(value, 'a')", action={"set": "upper(value)"}
    ),
]


@st.composite
def files(draw):
    records = draw(st.lists(st.tuples(NUMBERS, TEXTS, NUMBERS), max_size=12))
    table = [["id", "x", "note", "y"], *([f"R{n}", *record] for n, record in enumerate(records))]
    dialect = {
        "delimiter": draw(st.sampled_from(",;\t")),
        "quoting": draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    }
    ending, lines = draw(st.sampled_from(["\n", "\r\n"])), []
    for record in table:
        line = io.StringIO()
        csv.writer(line, **dialect).writerow(record)
        lines += [
            line.getvalue()[:-2],
            *draw(st.lists(st.sampled_from(["", dialect["delimiter"] * 3]), max_size=1)),
        ]
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]))
    return (
        table,
        dialect["delimiter"],
        encoding,
        (ending.join(lines) + draw(st.sampled_from([ending, ""]))).encode(encoding),
    )


def parsed(path, delimiter, encoding):
    with open(path, newline="", encoding=encoding) as file:
        return [record for record in csv.reader(file, delimiter=delimiter) if any(record)]


@given(files(), st.sampled_from([1, 3, None]))
def test_raw_data_plus_the_log_is_the_cleaned_data(file, chunk_size):
    table, delimiter, encoding, data = file
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "raw.csv")).write_bytes(data)
        run = dcc.run(
            path,
            {"id_var": "id", "checks": RULES},
            Path(folder, "run"),
            encoding=encoding,
            chunk_size=chunk_size,
        )
        expected, gone = [list(record) for record in table], set()
        for row, action, variable, old, new in rows(
            run.audit, "row", "action", "variable", "old_value", "new_value"
        ):
            if action == "exclude":
                gone.add(row)
            else:
                place = table[0].index(variable)
                assert expected[row][place] == (old or "")
                expected[row][place] = new or ""
        assert parsed(run.folder / "cleaned.csv", delimiter, encoding) == [
            r for n, r in enumerate(expected) if n not in gone
        ]
        assert parsed(run.folder / "excluded.csv", delimiter, encoding) == [
            r for n, r in enumerate(table) if n in gone or not n
        ]
        assert dcc.verify(run).ok
        assert path.read_bytes() == data


@given(files(), st.sampled_from([1, None]))
def test_a_run_without_findings_writes_the_inputs_bytes(file, chunk_size):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "raw.csv")).write_bytes(file[3])
        rules = {"checks": [check("expr", expr="id == 'nobody'", action="exclude")]}
        run = dcc.run(path, rules, Path(folder, "run"), encoding=file[2], chunk_size=chunk_size)
        assert (run.folder / "cleaned.csv").read_bytes() == file[3]
        assert run.summary.records == len(file[0]) - 1


@pytest.mark.parametrize("suffix", ["csv", "parquet", "feather"])
@pytest.mark.parametrize("case", ["detectors", "order"])
def test_same_bytes_however_the_work_is_cut(case, suffix, tmp_path, monkeypatch):
    path = CASES / "rules" / "responses.csv"
    if suffix != "csv":
        table = dcc.read(path).table
        table = table.set_column(5, "country", table["country"].dictionary_encode())
        path = tmp_path / f"responses.{suffix}"
        (pq.write_table if suffix == "parquet" else write_feather)(table, path)

    def manifest(name, **how):
        dcc.run(path, CASES / "rules" / case / "rules.yaml", tmp_path / name, timestamp=NOON, **how)
        return (tmp_path / name / "manifest.json").read_bytes()

    whole = manifest("whole")
    assert manifest("sevens", chunk_size=7, threads=1) == whole
    monkeypatch.setattr(store, "MEMORY_BUDGET", 0)
    monkeypatch.setattr(summaries, "BUCKET_BYTES", 1000)
    assert manifest("spilled", chunk_size=90, threads=3) == whole
    assert dcc.verify(tmp_path / "whole").ok


def write_feather(table, path):
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


def test_quoted_line_breaks_survive_every_block_edge(write, monkeypatch):
    notes = [f'line {n}\r\n"more",' * (n % 4) + "end" for n in range(20_000)]
    text = io.StringIO()
    csv.writer(text).writerows([["id", "note"], *enumerate(notes)])
    path = write(text.getvalue())
    for size in np.random.default_rng(1).integers(20_000, 200_000, 4):
        monkeypatch.setattr("dcc.formats.text.source.BLOCK", int(size))
        assert rows(dcc.read(path).table, "note") == notes
