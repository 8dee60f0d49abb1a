import pyarrow as pa
from support import check, rows

import dcc


def test_typed_columns_agree_with_text():
    table = pa.table(
        {
            "x": [1.0, float("nan"), None, 150.0, float("inf")],
            "n": pa.array([1, 2, 3, 4, 127], pa.int8()),
        }
    )
    found = dcc.detect(
        table, {"checks": [check("range", variables=["x", "n"], min=-1000, max=100)]}
    ).table
    assert rows(found, "row", "value") == [(4, "150"), (5, "inf"), (5, "127")]


def test_finding_ids_are_unique_and_outlive_row_order(found):
    rule = check("range", "A:B", variable="x", max=1)
    assert found("id,x\nk,5\nm:,5\nk,5\n", rule, id_var="id", columns=("finding_id",)) == [
        "A\\:B:k:x",
        "A\\:B:m\\::x",
        "A\\:B:k:x:2",
    ]
