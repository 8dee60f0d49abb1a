import json
import pickle
from pathlib import Path

import pyarrow as pa
import pytest
from lake_support import add_cyl_check, fetch
from support import check, rows

import dcc


def view(lake, name, query):
    lake.connection.execute(f"CREATE OR REPLACE VIEW checks.{name} AS {query}")


def detect(lake, id_var="model", table="cars", **how):
    return dcc.detect(lake.table(table), lake.ruleset(table), id_var, **how)


@pytest.mark.parametrize("catalog", ["file", "sqlite", "postgres", "plain"], indirect=True)
def test_a_views_rows_are_findings_that_take_actions_and_replay(lake, catalog):
    add_cyl_check(lake)
    data, rules = lake.table("main.cars"), lake.ruleset("main.cars")
    found = dcc.detect(data, rules, id_var="model")
    assert rows(found.table, "check_id", "row", "record_id", "variable", "value", "severity") == [
        ("cyl_known", 2, "Audi", "cyl", "5", "fail")
    ]
    result = dcc.execute(data, found, {"cyl_known": "set_na"})
    assert rows(result.cleaned.table, "cyl") == [4, None, 8, None]
    assert dcc.rerun(dcc.manifest(result), data=lake).reproduced
    lake.close()
    assert dcc.detect(data, rules, "model", chunk_size=1).table == found.table
    assert dcc.rerun(dcc.manifest(result), data=catalog).reproduced


def test_a_view_without_the_id_gives_findings_on_the_table(lake):
    view(lake, "sizes", "SELECT cyl, count(*) AS n FROM main.cars WHERE cyl > 4 GROUP BY cyl")
    assert rows(detect(lake).table, "row", "record_id", "evidence") == [
        (None, None, "listed by the view checks.sizes: cyl = 5, n = 1"),
        (None, None, "listed by the view checks.sizes: cyl = 8, n = 1"),
    ]


def test_a_listed_id_that_the_table_lacks_is_not_lost(lake):
    view(lake, "v", "SELECT model FROM main.cars WHERE cyl = 8 UNION ALL SELECT 'Saab'")
    assert rows(detect(lake).table, "record_id") == ["Ford", None]


def test_records_are_found_by_rowid_or_by_all_columns_without_an_id(lake):
    lake.connection.execute("DELETE FROM cars WHERE model = 'Fiat'")
    add_cyl_check(lake)
    view(lake, "hidden", "SELECT rowid FROM main.cars WHERE cyl = 8")
    assert rows(detect(lake, None).table, "check_id", "row") == [("cyl_known", 1), ("hidden", 2)]


SHARED_IDS = [
    ("FROM main.cars WHERE cyl = 6", [(5, "excluded")]),
    ("SELECT model, cyl FROM main.cars WHERE cyl = 6", [(5, "excluded")]),
    ("SELECT model FROM main.cars WHERE cyl = 6", [(2, "unhandled"), (5, "unhandled")]),
    ("SELECT model FROM main.cars WHERE mpg = 24", [(2, "excluded"), (5, "excluded")]),
    ("SELECT DISTINCT * FROM main.cars WHERE cyl = 4", [(6, "excluded")]),
]


def test_a_good_record_is_not_excluded_for_sharing_an_id(lake):
    lake.connection.execute("INSERT INTO cars VALUES ('Audi', 6, 24), ('Fiat', 4, 32.4)")
    for query, expected in SHARED_IDS:
        view(lake, "v", query)
        rest = check("expr", "REST", expr="cyl < 7", action="exclude")
        rules = {
            "steps": [{"checks": [check("lake_view", "v", action="exclude")]}, {"checks": [rest]}]
        }
        data = lake.table("cars")
        planned = dcc.plan(data, dcc.detect(data, rules, "model")).dispositions
        assert [
            r[1:] for r in rows(planned, "check_id", "row", "status") if r[0] == "v"
        ] == expected


def test_another_tables_ids_are_not_taken_for_ours(lake):
    lake.connection.execute("CREATE TABLE sales AS SELECT 'Ford' AS model, 3 AS cyl")
    view(lake, "stray", "WITH c AS (FROM main.cars) FROM main.sales ANTI JOIN c USING (cyl)")
    assert rows(detect(lake, table="sales").table, "check_id", "row") == [("stray", 1)]
    assert rows(detect(lake).table, "check_id", "row") == [("stray", None)]
    assert [c.id for c in lake.ruleset("sales").checks] == ["stray"]


def test_a_view_needs_its_lake_and_unchanged_data(lake):
    with pytest.raises(dcc.RuleError, match="needs a lake's table"):
        dcc.detect(pa.table({"mpg": [1]}), lake.ruleset("cars"))
    first = check("range", variable="cyl", max=6, action="set_na")
    steps = [{"checks": [first]}, {"checks": [check("lake_view", "mpg_positive")]}]
    with pytest.raises(dcc.RuleError, match="first step"):
        dcc.detect(lake.table("cars"), {"steps": steps})


def test_sensitive_values_in_a_views_rows_and_errors_are_masked(lake):
    view(lake, "v", "SELECT upper(model) AS loud FROM main.cars WHERE cyl = 5")
    rules = {"sensitive": ["model"], "checks": [check("lake_view", "v")]}
    dcc.run(lake.table("cars"), rules, "run")
    assert "AUDI" not in Path("run/report.html").read_text()
    view(lake, "v", "FROM main.cars WHERE model::INT > 0")
    with pytest.raises(dcc.RuleError, match="Could not convert") as caught:
        dcc.detect(lake.table("cars"), rules)
    assert "Fiat" not in str(caught.value)


def test_tasks_travel_without_the_lake(lake):
    add_cyl_check(lake)
    detection = detect(lake).detections[0]
    stage, pieces = pickle.loads(pickle.dumps((detection.step, detection.table.chunks())))
    assert stage.before.origin is None and pieces[0].size == 4


def test_rerun_reproduces_after_the_lake_moved_on_until_the_snapshot_expires(lake, catalog):
    add_cyl_check(lake)
    snapshot = lake.snapshot
    dcc.run(lake.table("cars"), lake.ruleset("cars"), "run", actions={"cyl_known": "exclude"})
    recorded = json.loads(Path("run/manifest.json").read_text())["input"]
    assert recorded["locator"] == {"table": "main.cars", "snapshot": str(snapshot)}
    lake.connection.execute("""UPDATE cars SET cyl = 3; DROP VIEW checks.cyl_known;
        ALTER TABLE cars DROP mpg; ALTER TABLE cars RENAME TO autos""")
    assert dcc.rerun("run", lake).byte_for_byte and dcc.rerun("run", lake).ok
    assert dcc.verify("run", lake).ok
    with pytest.raises(dcc.ReplayError, match="Name its catalog"):
        dcc.rerun("run")
    lake.connection.execute(f"CALL ducklake_expire_snapshots('dcc_lake', versions => [{snapshot}])")
    with pytest.raises(dcc.ReplayError, match=f"snapshot {snapshot} .* has expired"):
        dcc.rerun("run", lake)


@pytest.mark.parametrize(
    "locator", [{"snapshot": "1); DROP TABLE cars; --"}, {"table": 'cars"; DROP TABLE cars; --'}]
)
def test_a_manifests_text_is_never_sql(lake, locator):
    dcc.run(lake.table("cars"), lake.ruleset("cars"), "run")
    manifest = json.loads(Path("run/manifest.json").read_text())
    manifest["input"]["locator"] |= locator
    Path("run/manifest.json").write_text(json.dumps(manifest))
    try:
        told = str(dcc.rerun("run", lake))
    except dcc.ReplayError as error:
        told = str(error)
    assert "is not a n" in told and len(fetch(lake, "FROM cars")) == 4


def test_an_empty_table_and_a_column_called_rowid_can_be_checked(lake):
    lake.connection.execute("CREATE TABLE t (rowid INT, x INT)")
    lake.create_check("t", "small", "x < 5", "small")
    assert len(detect(lake, "rowid", "t")) == 0
    lake.connection.execute("INSERT INTO t VALUES (20, 1), (10, 9)")
    assert rows(detect(lake, "rowid", "t").table, "row", "record_id") == [(2, "10")]
    with pytest.raises(dcc.PlanError, match="called rowid"):
        lake.clean("t", actions={"small": "exclude"})
