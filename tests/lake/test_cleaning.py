import pandas as pd
import pytest
from lake_support import add_cyl_check, counts, fetch
from support import check, rows

import dcc
from dcc.steps.base import Compiled, Reshape, Step

RULES = {
    "id_var": "model",
    "checks": [
        check("lake_view", "cyl_known", variable="cyl", action={"recode": {5: 6}}),
        check("range", "LOW", variable="mpg", min=20, action="exclude"),
        check("range", "HIGH", variable="mpg", max=30, action="flag"),
    ],
}


@pytest.mark.parametrize("catalog", ["file", "sqlite", "postgres", "plain"], indirect=True)
def test_a_plan_and_its_audit_rows_are_one_commit(lake):
    add_cyl_check(lake)
    before = lake.snapshot
    commit = lake.clean("cars", RULES)
    assert commit.ok and commit.snapshot == lake.snapshot == (before and before + 1)
    assert fetch(lake, "SELECT model, cyl FROM cars ORDER BY 1") == [
        ("Audi", 6),
        ("Fiat", 4),
        ("Tesla", None),
    ]
    logged = (
        "SELECT lake_snapshot, lake_rowid, record_id, old_value, new_value, action FROM dcc.audit"
    )
    assert fetch(lake, f"{logged} ORDER BY 2") == [
        (commit.snapshot, 0, "Fiat", None, None, "flag"),
        (commit.snapshot, 1, "Audi", "5", "6", "recode"),
        (commit.snapshot, 2, "Ford", None, None, "exclude"),
    ]


def test_the_table_becomes_exactly_the_cleaned_data(lake):
    lake.connection.execute("""
        CREATE TABLE t AS SELECT range AS id, range % 7 AS a, (range % 11 / 4)::DECIMAL(9, 2) AS b,
            DATE '2026-01-01' + (range % 5)::INT AS d, [range] AS l, uuid() AS u,
            to_days((range % 3)::INT) AS i, '' AS blank FROM range(3000);
        DELETE FROM t WHERE id % 13 = 0; UPDATE t SET a = 6 WHERE id % 17 = 0;
        INSERT INTO t (id, a) VALUES (-1, 6), (-2, 0), (-3, 3)
    """)
    first = [
        check("range", "A", variable="a", max=5, action="set_na"),
        check("range", "B", variable="b", max=2, action={"set": "1.25"}),
        check("set", "D", variable="d", values=["2026-01-01"], action={"set": "'2027-02-03'"}),
        check("set", "I", variable="i", values=["1 day"], action={"set": "'9 days'"}),
    ]
    last = [check("range", "Z", variable="a", min=1, action="exclude")]
    data = lake.table("t")
    found = dcc.detect(data, {"steps": [{"checks": first}, {"checks": last}]}, chunk_size=700)
    result = dcc.execute(data, found)
    assert all(c.findings for c in result.summary.checks)
    lake.apply(result)
    assert lake.table("t").table.sort_by("id") == result.cleaned.table.sort_by("id")


@pytest.mark.parametrize("catalog", ["file", "plain"], indirect=True)
@pytest.mark.parametrize(
    "change",
    [
        "UPDATE cars SET mpg = 1 WHERE cyl = 4",
        "CREATE OR REPLACE TABLE cars AS FROM cars ORDER BY model",
        "ALTER TABLE cars ADD hp INT",
    ],
)
def test_a_table_that_changed_since_detection_is_refused(lake, change):
    add_cyl_check(lake)
    data = lake.table("cars")
    result = dcc.execute(data, dcc.detect(data, RULES))
    lake.connection.execute(change)
    with pytest.raises(dcc.InputError, match="has changed"):
        lake.apply(result)
    assert counts(lake)["cyl_known"] == 1


def test_a_commit_to_another_table_is_no_obstacle(lake):
    add_cyl_check(lake)
    data = lake.table("cars")
    result = dcc.execute(data, dcc.detect(data, RULES))
    lake.connection.execute("CREATE TABLE other AS SELECT 1")
    assert lake.apply(result).committed
    assert not lake.clean("cars", actions={"cyl_known": "set_na"}).committed


def test_a_blocked_cleaning_leaves_neither_changes_nor_a_log(lake):
    add_cyl_check(lake)
    before, rules = lake.snapshot, {"checks": RULES["checks"][1:]}
    with pytest.raises(dcc.lake.ChecksFailed):
        lake.clean("cars", rules, gate="block")
    assert lake.snapshot == before
    assert not lake.clean("cars", rules).ok
    assert lake.snapshot == before + 1


class Trade(Step, frozen=True):
    kind = "trade"

    def compile(self, schema, number):
        return Compiled((), Reshape(rename={"model": "make", "cyl": "model"}, drop=("note",)))


# A few rows are kept in the catalog, and more in files.
@pytest.mark.parametrize(
    ("catalog", "more"), [("file", 0), ("file", 100), ("plain", 0)], indirect=["catalog"]
)
def test_columns_are_renamed_dropped_and_added_in_the_same_commit(lake, more):
    lake.connection.execute(f"""ALTER TABLE cars ADD note VARCHAR;
        INSERT INTO cars SELECT range, range % 9, range, 'x' FROM range({more})""")
    steps = [
        {"checks": [check("range", variable="cyl", max=6, action="set_na"), RULES["checks"][1]]},
        {"derive": {"twice": "cyl * 2"}},
        Trade(),
    ]
    before, run = lake.snapshot, dcc.run(lake.table("cars"), lake.ruleset("cars"), "run")
    commit = lake.clean("cars", {"steps": steps})
    assert commit.snapshot == (before and before + 1)
    assert commit.result.cleaned.columns == ["make", "model", "mpg", "twice"]
    assert lake.table("cars").table == commit.result.cleaned.table
    if before:
        assert dcc.verify(run, lake).ok
        changes = story(lake.trace("cars", "Audi", id_var="make"))
        assert [change for change in changes if change[0] != "insert"] == [
            ("update", "twice", None, "10", None)
        ]


def test_only_a_plan_for_this_lakes_table_is_applied(lake):
    data = lake.table("cars").table
    with pytest.raises(dcc.PlanError, match="not made from a table of this lake"):
        lake.apply(dcc.execute(data, dcc.detect(data, {"checks": RULES["checks"][1:]})))


def story(history):
    return rows(history.changes, "change", "variable", "old_value", "new_value", "check_id")


@pytest.mark.parametrize(
    ("catalog", "flushed"),
    [("file", False), ("file", True), ("postgres", False)],
    indirect=["catalog"],
)
def test_trace_joins_the_change_feed_to_the_log(lake, flushed):
    add_cyl_check(lake)
    if flushed:
        fetch(lake, "CALL ducklake_flush_inlined_data('dcc_lake')")
    lake.clean("cars", RULES)
    with lake.transaction("Ann", "By hand"):
        lake.connection.execute("UPDATE cars SET cyl = 4, mpg = mpg WHERE model = 'Audi'")
    history = lake.trace("cars", "Audi", "CYL")
    assert story(history) == [
        ("insert", "cyl", None, "5", None),
        ("update", "cyl", "5", "6", "cyl_known"),
        ("update", "cyl", "6", "4", None),
    ]
    assert "Ann: By hand" in str(history)
    assert story(lake.trace("cars", "Ford", "cyl"))[1:] == [("delete", None, None, None, "LOW")]
    assert story(lake.trace("cars", "Fiat"))[3:] == [("flag", "mpg", None, None, "HIGH")]
    assert "No snapshot changes" in str(lake.trace("cars", "Saab"))


def test_trace_follows_renames_and_masks_what_a_cleaning_called_sensitive(lake):
    add_cyl_check(lake)
    lake.clean("cars", RULES | {"sensitive": ["cyl"]})
    lake.connection.execute(
        "ALTER TABLE cars RENAME cyl TO pots; UPDATE cars SET model = 'A' || model"
    )
    history = lake.trace("cars", "AAudi", "pots")
    assert story(history)[1] == ("update", "pots", "5", "6", "cyl_known")
    assert {change["new_value"] for change in history.to_json()["changes"]} == {"***"}


def test_trace_needs_an_id_and_says_where_history_has_expired(lake):
    with pytest.raises(dcc.InputError, match="--id"):
        lake.trace("cars", "Audi")
    lake.connection.execute("UPDATE cars SET cyl = 6 WHERE model = 'Audi'")
    lake.connection.execute("CALL ducklake_expire_snapshots('dcc_lake', versions => [0, 1, 2])")
    history = lake.trace("cars", "Audi|24", id_var=["model", "mpg"])
    assert story(history) == [("update", "cyl", "5", "6", None)]
    assert "before 3 have expired" in str(history)


def test_a_frame_with_a_partly_blank_id_is_loaded_and_traced(lake):
    frame = pd.DataFrame({"a": ["k", "k", "k"], "b": [None, 1, 2], "x": [200, 1, 300]}, [0, 2, 3])
    lake.load("visits", frame, create=True)
    assert [row[0] for row in fetch(lake, "DESCRIBE visits")] == ["a", "b", "x"]
    checks = [check("range", variable="x", max=99, action="set_na")]
    lake.clean("visits", {"id_var": ["a", "b"], "checks": checks})
    for id_ in ("k|", ["k", None]):
        assert rows(lake.trace("visits", id_, "x").changes, "old_value")[-1] == "200"
