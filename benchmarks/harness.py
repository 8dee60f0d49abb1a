"""Timing, and writing results into the docs. Every benchmark uses these."""

import argparse
import compileall
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "performance.md"
DCC = [sys.executable, "-m", "dcc"]
# As an installation does, and as the peers have it.
compileall.compile_dir(ROOT / "dcc", quiet=1)


class Timing(NamedTuple):
    seconds: float
    megabytes: float = 0
    output: str = ""


def arguments(description, rows=1_000_000):
    """A parser with the options that all benchmarks take."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--rows", type=int, default=rows)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument(
        "--work",
        type=Path,
        default=Path(tempfile.gettempdir(), "dcc-benchmarks"),
        help="where generated data is kept",
    )
    parser.add_argument("--publish", action="store_true", help=f"write the table into {PAGE.name}")
    return parser


def process(*command, fresh=None):
    """A contestant that runs a whole process. `fresh` is an output path to remove beforehand."""

    def run():
        if fresh is not None:
            shutil.rmtree(fresh, ignore_errors=True)
            Path(fresh).unlink(missing_ok=True)
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            child = subprocess.Popen(
                list(map(str, command)), stdout=output, stderr=errors, cwd=ROOT
            )
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
            child.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            errors.seek(0)
            # dcc exits with 1 when the data fails, which is still a finished job.
            if child.returncode not in (0, 1) or "Traceback" in errors.read():
                errors.seek(0)
                raise SystemExit(f"{command} failed:\n{errors.read()}")
            return Timing(seconds, usage.ru_maxrss / 1024, output.read())

    return run


def call(function, *values, **keywords):
    """A contestant that is a function in this process."""

    def run():
        start = time.perf_counter()
        function(*values, **keywords)
        return Timing(time.perf_counter() - start)

    return run


def race(contestants, repeats):
    """Median time and peak memory of each, run in turns after one round of warming up."""
    rounds = [{name: run() for name, run in contestants.items()} for _ in range(repeats + 1)][1:]
    return {
        name: Timing(
            statistics.median(one[name].seconds for one in rounds),
            statistics.median(one[name].megabytes for one in rounds),
            rounds[-1][name].output,
        )
        for name in contestants
    }


def yardstick(rows, work):
    """The folder with survey.csv, survey.parquet and survey.yaml of that many rows."""
    folder = work / f"yardstick-{rows}"
    if not (folder / "survey.yaml").exists():
        # In a process of its own: a child's peak memory starts from its parent's.
        subprocess.run(
            [sys.executable, ROOT / "benchmarks" / "make_survey.py", str(rows), folder], check=True
        )
    return folder


def show(section, header, rows, publish):
    """Prints a Markdown table, and with `publish` puts it between its markers in the docs."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    print(table)
    if publish:
        marked = re.compile(rf"(?s)(<!-- {section} -->\n).*?(<!-- end -->)")
        text, count = marked.subn(lambda match: match[1] + table + match[2], PAGE.read_text())
        if not count:
            raise SystemExit(f"{PAGE} has no marker for {section}")
        PAGE.write_text(text)
