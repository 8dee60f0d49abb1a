"""Writes the stored runs and the history that every later release must still read.

    python tests/trust/make_fixtures.py [FOLDER]

Run it when a format gets a new version, into a new folder. Released fixtures are never rewritten.
"""

import sys
from contextlib import chdir
from pathlib import Path

TESTS = Path(__file__).absolute().parents[1]
sys.path[:1] = [str(TESTS.parent), str(TESTS)]

from trust.project import MONITOR, make_project, write_files  # noqa: E402

from dcc import monitor  # noqa: E402
from dcc.audit.manifests import FORMAT_VERSION  # noqa: E402


def make_fixtures(folder):
    folder.mkdir(parents=True)
    make_project(folder / "project")
    write_files(folder / "monitor", MONITOR)
    with chdir(folder / "monitor"):
        monitor.run_check("visits", report=False)
        write_files(".", {"visits.csv": MONITOR["visits.csv"] + "3,west,\n"})
        monitor.run_check("visits", report=False)


if __name__ == "__main__":
    default = TESTS / "fixtures" / f"format-{FORMAT_VERSION}"
    make_fixtures(Path(sys.argv[1]).absolute() if sys.argv[1:] else default)
