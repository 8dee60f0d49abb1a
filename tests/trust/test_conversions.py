"""Converts a table from each format to each other, and reads the result with other libraries."""

from datetime import UTC, datetime
from random import Random

import pyarrow as pa
import pyreadstat
import pytest
from lake_support import extension_environment
from support import rows
from trust.jobs import Job, true_options
from trust.layouts import CODE, DATES, FORMATS, FRAMES, NUMBERS, TEXT_FORMATS, Layout, records_in
from trust.oracle.expressions import literal
from trust.strategies import seeds
from trust.tables import column, orders, some_columns

import dcc

SOURCES = ["csv", "csv", "csv", *FORMATS, *FRAMES]
TARGETS = ["csv", "parquet", "feather", "jsonl", "json", "xlsx", "sav", "dta"]
HOLD_DATES = ("parquet", "feather", "xlsx", "sav", "dta")


def job_of(random, formats, folder):
    table, kinds = some_columns(random, orders(random))
    steps = [[{"id": "ID", "type": "set", "variable": "id", "values": ["R1"], "action": "flag"}]]
    if {"price", "day"} <= set(kinds) and random.random() < 0.5:
        due = ("+", ("date", column("day")), literal(30))
        tax = ("*", column("price"), literal(0.19))
        steps.append({"derive": {"tax": tax, "due": due, "dear": (">", tax, literal(1))}})
    return Job(table, kinds, steps, Layout.drawn(random, formats), folder)


@seeds(5 * len(TARGETS))
def test_every_value_survives(seed, tmp_path):
    """A column whose format is in doubt may stay text, but then as it was written."""
    job, target = job_of(Random(seed), SOURCES, tmp_path), TARGETS[seed % len(TARGETS)]
    run = job.run(out_format=target)
    job.check(run)
    assert dcc.verify(run, data=job.data).problems == ()
    if target in ("sav", "dta") and job.missing:
        frame, _ = getattr(pyreadstat, f"read_{target}")(run.folder / f"cleaned.{target}")
        assert frame["score"].isna().tolist() == [r["score"] in (None, CODE) for r in job.table]


@seeds(2 * len(TARGETS))
def test_text_in_a_declared_format_is_typed_and_logged(seed, tmp_path):
    job, target = job_of(Random(seed), TEXT_FORMATS, tmp_path), TARGETS[1:][seed % len(TARGETS[1:])]
    job.asked = true_options(job.layout, job.kinds)
    del job.asked["delimiter"]
    run = job.run(out_format=target)
    records, logged = job.check(run), rows(run.audit, "variable")
    for name, kind in job.kinds.items():
        is_text = any(isinstance(record[name], str) and record[name] != "a" for record in records)
        if kind in NUMBERS or (kind in DATES and kind != "zoned" and target in HOLD_DATES):
            assert not is_text, name
            as_written = all(job.layout.text(r[name], kind) == (r[name] or "") for r in job.table)
            assert as_written or name in logged


@pytest.fixture(scope="module")
def extensions(tmp_path_factory):
    return extension_environment(tmp_path_factory.mktemp("home"))


@seeds(4)
def test_every_value_survives_a_load_into_the_lake(seed, tmp_path, extensions, monkeypatch):
    for name, value in extensions.items():
        monkeypatch.setenv(name, value)
    job = job_of(Random(seed), SOURCES, tmp_path)
    with dcc.lake.attach(tmp_path / "orders.ducklake", create=True) as lake:
        job.attempt(lambda rules: lake.load("orders", job.data, rules, create=True, gate="off"))
        query = "SELECT * FROM orders ORDER BY length(id), id"
        loaded = pa.table(lake.connection.sql(query))
    # The lake holds a missing code as NULL, and a time with an offset as its instant.
    records = records_in(loaded)
    for record, cells in zip(records, job.expected.kept.values(), strict=True):
        if job.layout.format != "sav":  # The codes that an SPSS file declares stay.
            cells |= {name: None for name, cell in cells.items() if cell == CODE}
        if isinstance(record.get("sent"), datetime):
            cells["sent"] = datetime.fromisoformat(cells["sent"]).astimezone(UTC).isoformat()
    job.check_values(records)
