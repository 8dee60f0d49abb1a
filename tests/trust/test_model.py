"""Holds the engine to the model in `oracle`, over generated tables, rules, dialects and chunk sizes."""

import csv
import math
import tempfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pytest
from hypothesis import event, given, note
from hypothesis import strategies as st
from support import rows
from trust import strategies as some
from trust.oracle.cells import StoredFloat
from trust.oracle.cleaning import Refused, Unreadable, clean

import dcc
from dcc.formats.text import columns

PLACE = ("step", "check_id", "row", "variable")
MISSING = st.sampled_from([None, None, [], ["NA", "-99"]])


def agreed(data, table, steps, missing=None, as_r=False, **options):
    """The engine's result and the model's, once they agree; Nones where both refuse the plan."""
    rules = {"id_var": "id", "steps": [{"checks": some.as_rules(step, as_r)} for step in steps]}
    note(rules)
    out = options.pop("out", None)
    if missing is None and any(check["type"] == "dependency" for step in steps for check in step):
        missing = ["NA"]  # The model does not say when a token puts a vote in doubt.

    def engine():
        if out:
            return dcc.run(data, rules, out, missing=missing, **options)
        found = dcc.detect(data, rules, missing=missing, **options)
        return dcc.execute(found.given, found)

    try:
        expected = clean(table, steps, missing, text_columns(data))
    except Refused:
        event("refused")
        with pytest.raises(dcc.PlanError):
            engine()
        return None, None
    except Unreadable as column:
        event("unreadable")
        with pytest.raises(dcc.InputError, match=f"no value of column '{column}'"):
            engine()
        return None, None
    result = engine()
    event("acted" if expected.audit else "nothing to do")
    dispositions = rows(result.dispositions, *PLACE, "value", "status")
    assert Counter(dispositions) == Counter(expected.dispositions)
    assert [found[:3] for found in dispositions] == [found[:3] for found in expected.dispositions]
    assert Counter(rows(result.audit, *PLACE, "old_value", "new_value")) == Counter(expected.audit)
    assert len(set(rows(result.dispositions, "finding_id"))) == len(dispositions)
    return result, expected


def text_columns(data):
    """The columns that a typed table declares as text."""
    fields = data.schema if isinstance(data, pa.Table) else ()
    return [field.name for field in fields if "string" in str(field.type)]


def as_texts(table):
    return pa.Table.from_pylist(table, pa.schema(dict.fromkeys(some.NAMES, pa.string())))


@some.examples(150)
@given(some.tables(), some.steps(some.any_checks()), MISSING, st.booleans(), some.chunk_sizes)
def test_checks_and_actions(table, steps, missing, as_r, chunk_size):
    agreed(as_texts(table), table, steps, missing, as_r, chunk_size=chunk_size)


@some.examples(150)
@given(some.tables(), some.expression_checks(3), st.booleans(), some.chunk_sizes)
def test_expressions(table, check, as_r, chunk_size):
    agreed(as_texts(table), table, [[{"id": "E"} | check]], [], as_r, chunk_size=chunk_size)


def line_of(values, dialect):
    def field(text):
        if dialect["quote_all"] or set(text) & set('"\r\n' + dialect["delimiter"]):
            return '"' + text.replace('"', '""') + '"'
        return text

    return dialect["delimiter"].join(field(value or "") for value in values) + dialect["ending"]


@some.examples(80)
@given(
    st.tuples(some.tables(wide=True), some.steps(some.exact_checks()))
    | st.tuples(some.tables(), some.steps(some.any_checks())),
    MISSING,
    some.dialects,
    some.chunk_sizes,
    st.booleans(),
)
def test_delimited_files(job, missing, dialect, chunk_size, as_if_long):
    table, steps = job
    lines = [line_of(values, dialect) for values in [some.NAMES, *(r.values() for r in table)]]
    title = dialect["title"] and dialect["title"] + dialect["ending"]
    text = title + "".join(lines)
    text = text if dialect["last_ending"] else text.removesuffix(dialect["ending"])
    options = {"encoding": dialect["encoding"], "chunk_size": chunk_size}
    # Long blocks are read in slices and by a shortcut, which short ones can be made to take.
    shortcut = patch.multiple(columns, _WORTH_CODING=2, SLICE=24) if as_if_long else nullcontext()
    with tempfile.TemporaryDirectory() as folder, shortcut:
        (path := Path(folder, "raw.csv")).write_bytes(text.encode(dialect["encoding"]))
        note(repr(text))
        run, expected = agreed(path, table, steps, missing, out=Path(folder, "run"), **options)
        if run is None:
            assert list(Path(folder).iterdir()) == [path]
            return
        assert dcc.verify(run).problems == ()
        cleaned, excluded = (
            (run.folder / name).read_bytes().decode(dialect["encoding"]).removeprefix(title)
            for name in ("cleaned.csv", "excluded.csv")
        )
    records = csv.DictReader(cleaned.splitlines(True), delimiter=dialect["delimiter"])
    assert [{name: cell or None for name, cell in record.items()} for record in records] == list(
        expected.kept.values()
    )
    for row, record in enumerate(table, 1):
        if expected.kept.get(row, record) == record:
            untouched = lines[row].removesuffix(dialect["ending"])
            assert untouched in (cleaned if row in expected.kept else excluded)


STORED = [
    (pa.int8(), [-128, -1, 1, 3, 127]),
    (pa.uint8(), [0, 1, 128, 255]),
    (pa.int64(), [1, 3, 128, *some.WIDE_EDGES]),
    (pa.float32(), [1.0, 3.0, 0.5, -128.0, math.nan]),
    (pa.float64(), [1.0, 3.0, 0.5, 128.0, math.nan, math.inf, -math.inf]),
]
STORED_TEXT = [(kind, some.WORDS) for kind in (pa.string(), pa.large_string(), pa.string_view())]


@st.composite
def typed_tables(draw):
    """Columns that are slices of longer arrays, in two chunks, and some of them dictionaries."""
    size = draw(st.integers(0, 9))
    columns = {"id": pa.array([f"R{row}" for row in range(size)], pa.string())}
    for name in some.NAMES[1:]:
        kind, pool = draw(st.sampled_from(STORED if name in some.NUMERIC else STORED_TEXT))
        offset, cut = draw(st.integers(0, 3)), draw(st.integers(0, size))
        values = st.lists(st.sampled_from([None, *pool]), min_size=size + 3, max_size=size + 3)
        array = pa.array(draw(values), kind)
        if kind != pa.string_view() and draw(st.booleans()):
            array = array.dictionary_encode()
        array = array.slice(offset, size)
        columns[name] = pa.chunked_array([array[:cut], array[cut:]])
    return pa.table(columns)


def texts_of(data):
    def text(value):
        if isinstance(value, float):
            return StoredFloat("NaN" if math.isnan(value) else f"{value:g}")
        return None if value is None else str(value)

    return [{name: text(value) for name, value in record.items()} for record in data.to_pylist()]


def emptying(check):
    """A typed column cannot hold every text, so the other cell actions are left to text."""
    if check["action"] == "repair":
        return check | {"action": "flag", "variables": ["t"]}
    return check | {"action": "set_na"} if isinstance(check["action"], dict) else check


@some.examples(100)
@given(typed_tables(), some.steps(some.exact_checks().map(emptying)), some.chunk_sizes)
def test_typed_tables(data, steps, chunk_size):
    before = texts_of(data)
    result, expected = agreed(data, before, steps, [], chunk_size=chunk_size)
    assert texts_of(data) == before
    if result is not None:
        assert texts_of(result.cleaned.table) == list(expected.kept.values())


def test_a_condition_on_several_columns_reports_an_unreadable_cell_once():
    check = {"id": "C", "type": "required", "variables": ["t", "g"], "when": "a > 1"}
    found = dcc.detect(as_texts([dict.fromkeys(some.NAMES, "x")]), {"checks": [check]})
    assert rows(found.table, "variable", "code") == [("a", "INVALID_NUMERIC")]
