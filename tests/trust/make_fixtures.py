"""Writes a sample of each stored format, which every later release must still read.

    python tests/trust/make_fixtures.py [FOLDER]

Run it when a format gets a new version, into a new folder. Released fixtures are never rewritten.
"""

import os
import sqlite3
import sys
import tempfile
from contextlib import chdir, closing
from pathlib import Path

TESTS = Path(__file__).absolute().parents[1]
sys.path[:1] = [str(TESTS.parent), str(TESTS)]

from lake_support import add_cyl_check, extension_environment, fill  # noqa: E402
from trust.project import MONITOR, TIMESTAMP, make_project, write_files  # noqa: E402

import dcc  # noqa: E402
from dcc import monitor  # noqa: E402
from dcc.audit.manifest import FORMAT_VERSION  # noqa: E402

SMALL_RUNS = {
    "ages.csv": "id,age\na,31\nb,NA\nc,200\n",
    "converted.yaml": """\
id_var: id
checks:
  - {id: AGE, type: range, variable: age, max: 120, action: set_na}
""",
    "pairs.csv": "a,b\n1,2\n,\n3,4\n",
    "one-column.yaml": "steps:\n  - codebook: {b: {drop: true}}\n",
    "items.csv": "id,q1,q2\na,1,2\nb,2,1\nc,2,3\nd,3,3\ne,4,5\nf,5,4\n",
    "fit.yaml": "checks:\n  - {id: FAR, type: mahalanobis, items: [q1, q2]}\n",
    "labels.yaml": "checks:\n  - {id: Q, type: range, variable: q, max: 5, action: set_na}\n",
}


def make_small_runs():
    import polars as pl
    import pyreadstat

    write_files(".", SMALL_RUNS)
    pyreadstat.write_sav(
        pl.DataFrame({"q": [1.0, -9, -20, 7]}),
        "labelled.sav",
        column_labels={"q": "How often?"},
        variable_value_labels={"q": {-9: "refused", 1: "never"}},
        missing_ranges={"q": [-9, {"lo": -99, "hi": -10}]},
    )
    for name, data, rules, out_format in [
        ("converted", "ages.csv", "converted.yaml", "parquet"),
        ("one-column", "pairs.csv", "one-column.yaml", None),
        ("fit", "items.csv", "fit.yaml", None),
        ("labels-parquet", "labelled.sav", "labels.yaml", "parquet"),
        ("labels-feather", "labelled.sav", "labels.yaml", "feather"),
    ]:
        dcc.run(data, rules, name, out_format=out_format, timestamp=TIMESTAMP)
    dcc.export("converted", "export.csv")


def make_history():
    write_files(".", MONITOR)
    monitor.run_check("visits", report=False)
    write_files(".", {"visits.csv": MONITOR["visits.csv"] + "3,west,\n"})
    monitor.run_check("visits", report=False)


def make_lake():
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(extension_environment(home))
        with dcc.lake.attach("sqlite:cars.sqlite", create=True, data_path="files") as lake:
            fill(lake)
            add_cyl_check(lake)
            lake.clean("cars", id_var="model", actions={"cyl_known": "set_na"})
    # The catalog holds these few rows itself, and should name no folder of this machine.
    with closing(sqlite3.connect("cars.sqlite", isolation_level=None)) as catalog:
        catalog.execute("UPDATE ducklake_metadata SET value = 'files/' WHERE key = 'data_path'")
        catalog.execute("VACUUM")


def make_fixtures(folder):
    folder.mkdir(parents=True)
    make_project(folder / "project")
    for name, make in [
        ("small-runs", make_small_runs),
        ("monitor", make_history),
        ("lake", make_lake),
    ]:
        (folder / name).mkdir()
        with chdir(folder / name):
            make()


if __name__ == "__main__":
    default = TESTS / "fixtures" / f"format-{FORMAT_VERSION}"
    make_fixtures(Path(sys.argv[1]).absolute() if sys.argv[1:] else default)
