"""Where the CPU time goes, by the library that was running. Needs Linux's perf.

Each job is sampled twice: whole, and on a thousandth of its data. The small job gives the fixed
cost, and the difference gives the work on the data.
"""

import re
import subprocess
import sys

import numpy as np
from harness import DCC, ROOT, arguments, process, show, yardstick
from wide import WORKLOADS, prepared

SHARES = {
    "Interpreter": r"python3",
    "NumPy": r"_multiarray|numpy",
    "Arrow, Parquet": r"libarrow|libparquet|^(lib|_compute|_parquet)\.cpython",
    "Hashing": r"libcrypto|xxhash",
    "Operating system": r"kernel",
    "C library, other": r"",
}
FRAMES = {"arrow": "an Arrow table", "polars": "a Polars frame", "pandas": "a pandas frame"}
CALLS = 10


def cpu_seconds(command, out, samples, repeats):
    """The median for each entry of SHARES."""
    run = process("perf", "record", "-q", "-e", "cpu-clock", "-o", samples, *command, fresh=out)
    report = ["perf", "report", "-i", samples, "--fields", "period,dso", "--stdio", "-q"]
    run()  # The first time, the system has to find fresh memory.
    rounds = []
    for _ in range(repeats):
        run()
        lines = subprocess.run(report, capture_output=True, text=True, check=True).stdout
        totals = dict.fromkeys(SHARES, 0.0)
        for nanoseconds, library in (
            line.split()[:2] for line in lines.split("\n") if line.strip()
        ):
            owner = next(name for name, pattern in SHARES.items() if re.search(pattern, library))
            totals[owner] += int(nanoseconds) / 1e9
        rounds.append(list(totals.values()))
    return np.median(rounds, axis=0)


def main():
    options = arguments(__doc__).parse_args()
    out, table = options.work / "profiled.parquet", []

    def sampled(*command):
        return cpu_seconds(command, out, options.work / "perf.data", options.repeats)

    def add(name, fixed, work):
        shares = (f"{share:z.0%}" for share in work / work.sum())
        table.append([name, fixed, f"{work.sum():.2f} s", *shares])

    def job(name, verb, folders, data, rules):
        small, whole = (
            sampled(*DCC, verb, folder / data, "--rules", folder / rules, "--out", out)
            for folder in folders
        )
        add(name, f"{small.sum():.2f} s", whole - small)

    def survey(rows):
        return [yardstick(size, options.work) for size in (rows // 1000, rows)]

    for verb, shown in (("run", "`run`"), ("detect", "`detect --out`")):
        for rows in (options.rows, 5 * options.rows):
            job(f"{shown}, CSV, {rows:,} rows", verb, survey(rows), "survey.csv", "survey.yaml")
    job("`run`, Parquet", "run", survey(options.rows), "survey.parquet", "survey.yaml")
    script = sys.executable, ROOT / "benchmarks" / "in_python.py"
    small, whole = (
        sampled(*script, "stages", folder / "survey.csv", folder / "survey.yaml")
        for folder in survey(options.rows)
    )
    add("`read`, `detect`, `execute` in Python", f"{small.sum():.2f} s", whole - small)
    folder = yardstick(options.rows, options.work)
    for kind, frame in FRAMES.items():
        files = folder / "survey.parquet", folder / "survey.yaml", out
        few, many = (sampled(*script, kind, *files, calls) for calls in (1, 1 + CALLS))
        add(f"`detect` on {frame}", "", (many - few) / CALLS)
    for name, description in WORKLOADS.items():
        folders = [prepared(name, scale, options.work) for scale in (0.001, 1)]
        job(description, "run", folders, "data.csv", "rules.yaml")
    show("profiles", ["Work", "Fixed", "On the data", *SHARES], table, options.publish)


if __name__ == "__main__":
    main()
