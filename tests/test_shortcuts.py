"""Reading each distinct value once, or only a digit, gives what reading every cell gives."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import check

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
        patch.setattr("dcc.formats.delimited.columns._WORTH_CODING", 2 * len(records))
        assert outcome(path, encoding) == plain
