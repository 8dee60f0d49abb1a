"""The cleaned file is the raw file plus the audit log."""

import csv
import io
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import check, rows

import dcc


def cleaned(path, rule, tmp_path):
    return (dcc.run(path, {"checks": [rule]}, tmp_path / "run").folder / "cleaned.csv").read_text()


@pytest.mark.parametrize("typed", ["2020-03-01", "007", "5.50"])
def test_set_writes_a_bare_value_as_typed(typed, write, tmp_path):
    rule = check("set", variable="x", values=["a"], action={"set": typed})
    assert cleaned(write("id,x\n1,b\n"), rule, tmp_path) == f"id,x\n1,{typed}\n"


def test_recode_keeps_a_columns_decimal_comma(write, tmp_path):
    rule = check("range", variable="x", max=100, action={"recode": {200.25: 20.5}})
    assert cleaned(write("id;x\n1;1,5\n2;200,25\n"), rule, tmp_path) == "id;x\n1;1,5\n2;20,5\n"


def test_set_keeps_the_digits_of_a_long_number(write, tmp_path):
    rule = check("range", variable="x", max=0, action={"set": "value + 2"})
    assert (
        cleaned(write("id,x\na,1\nb,9007199254740993\n"), rule, tmp_path)
        == "id,x\na,3\nb,9007199254740995\n"
    )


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
