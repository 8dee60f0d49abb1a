"""Reading a block in slices, or dictionary-encoded, gives what the plain way gives."""

import csv
import io
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import check, rows

import dcc

CELLS = st.sampled_from(
    [
        "",
        "1",
        "7",
        "07",
        "NA",
        " 2 ",
        "1,5",
        "1.200",
        "é",
        '"3"',
        "12345678",
        "123456789",
        "a",
        "a\0",
        "1/2/24",
        "13/2/24",
    ]
)
STEPS = [
    {
        "checks": [
            check("range", "A", variable="a", max=5, when="b != '1'", action={"set": "'2'"}),
            check("set", "B", variable="b", values=[1, "é", "a", "NA"], action="flag"),
        ]
    },
    {
        "checks": [
            check("expr", "C", expr="a == b", action="exclude"),
            check("range", "D", variable="b", max="2024-02-05", when="a == '7'"),
        ]
    },
    {"checks": [check("score_anomaly", "E", score_var="a", group_vars=["b"], k=0, action="flag")]},
]


def outcome(path, encoding):
    try:
        data = dcc.read(path, encoding=encoding, delimiter=";", skip=0)
        result = dcc.execute(data, dcc.detect(data, {"steps": STEPS}))
        return result.table.to_pydict(), result.cleaned.table.to_pydict()
    except dcc.InputError as error:
        return error.code


@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=2, max_size=8), st.sampled_from(["utf-8", "cp1252"])
)
def test_coded_columns_read_like_plain_ones(records, encoding):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        path = Path(folder, "data.csv")
        text = "a;b\r\n" + "".join(f"{a};{b}\r\n" for a, b in records * 2)
        path.write_bytes(text.encode())
        plain = outcome(path, "utf-8")
        path.write_bytes(text.encode(encoding))
        patch.setattr("dcc.formats.text.columns._WORTH_CODING", 2 * len(records))
        assert outcome(path, encoding) == plain


FIELDS = st.sampled_from(
    [*"12345", "", "", "-9", '"3"', '"4"', '""', '"a,b"', '"a\nb"', '"say ""x"""', '5" nail', "é"]
)


@given(
    st.lists(st.none() | st.lists(FIELDS, min_size=3, max_size=3), min_size=1, max_size=12),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(4, 60),
)
def test_a_block_read_in_slices(records, ending, length):
    """None stands for an empty line. The run changes some cells of `b`, and keeps all other bytes."""

    def written(records):
        lines = ["" if r is None else f"r{n},{','.join(r)}" for n, r in enumerate(records)]
        return ending.join(["id,a,b,c", "first,1,1,1", *lines, "last,1,1,1"])

    def changed(record):
        new = {"-9": "0", '"a,b"': '"0"'}
        return record and [record[0], new.get(record[1], record[1]), record[2]]

    rules = {"checks": [check("expr", variable="b", expr="b in ['-9', 'a,b']", action={"set": 0})]}
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        (path := Path(folder, "data.csv")).write_bytes(written(records).encode())
        patch.setattr("dcc.formats.text.columns.SLICE", length)
        patch.setattr("dcc.formats.text.columns._WORTH_CODING", 4)
        _, *expected = filter(None, csv.reader(io.StringIO(written(records), newline="")))
        table = dcc.read(path, types={"*": "text"}).table
        assert [
            [cell or "" for cell in row] for row in rows(table, *["id", "a", "b", "c"])
        ] == expected
        run = dcc.run(path, rules, Path(folder, "run"))
        assert (run.folder / "cleaned.csv").read_bytes() == written(map(changed, records)).encode()


@pytest.mark.parametrize("bad", ["1,2", "1,2,3,4", "1,2\n1,2,3,4", '1,"2,3'])
def test_a_fault_in_a_later_slice_names_its_line(bad, write, monkeypatch):
    path = write("a,b,c\n" + "1,2,3\n" * 200 + f"{bad}\n" + "1,2,3\n" * 9)
    monkeypatch.setattr("dcc.formats.text.columns.SLICE", 100)
    with pytest.raises(dcc.InputError, match="line 202"):
        dcc.read(path)
    with pytest.raises(dcc.InputError, match="line 202"):
        dcc.detect(path, {"checks": [check("required", variable="a")]})
