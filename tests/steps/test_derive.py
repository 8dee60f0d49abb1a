import datetime

import pyarrow as pa
import pyarrow.csv
import pytest
from support import rows

import dcc


def test_a_derived_column_may_use_those_above(write):
    columns = {"ratio": "a / b", "centred": "Ratio - mean(ratio)", "known": "!is_missing(ratio)"}
    result = dcc.derive(write("a,b\n2,1\n8,2\n1,0\n"), columns)
    assert rows(result.cleaned.table, *columns) == [
        (2, -1, True),
        (4, 1, True),
        (None, None, False),
    ]
    assert dcc.trace(result, 1, "centred").lineage == ["Step 1: centred computed from a, b."]
    with pytest.raises(dcc.RuleError, match="no column 'later'"):
        dcc.derive(pa.table({"a": [1]}), {"early": "later", "later": "a"})
    doubling = {"c0": "a", **{f"c{n + 1}": f"c{n} + c{n}" for n in range(40)}}
    with pytest.raises(dcc.RuleError, match="new derive step"):
        dcc.derive(pa.table({"a": [1]}), doubling)


def test_derived_dates(write):
    columns = {"due": "date(seen) + 30", "days": "due - born", "same": "coalesce(seen, born)"}
    seen, born = datetime.date(2024, 1, 31), datetime.date(2024, 1, 1)
    expected = [(datetime.date(2024, 3, 1), 60, seen)]
    for data in (
        write("seen,born\n31/01/2024,2024-01-01\n"),
        pa.table({"seen": [seen], "born": [born]}),
    ):
        assert rows(dcc.derive(data, columns).cleaned.table, *columns) == expected
