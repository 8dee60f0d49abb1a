"""Where the CPU time of a whole process goes, by the library that was running. Needs Linux's perf."""

import re
import subprocess
import sys

from harness import DCC, ROOT, arguments, process, show, yardstick
from wide import WORKLOADS, prepared

SHARES = {
    "Python interpreter": r"python3",
    "NumPy": r"_multiarray|numpy",
    "Arrow, Parquet": r"libarrow|libparquet|^(lib|_compute|_parquet)\.cpython",
    "Hashing": r"libcrypto|xxhash",
    "Operating system": r"kernel",
}


def shares(command, out, samples):
    run = process("perf", "record", "-q", "-e", "cpu-clock", "-o", samples, *command, fresh=out)
    run()
    run()  # The first time, the system has to find fresh memory.
    report = ["perf", "report", "-i", samples, "--sort", "dso", "--stdio", "-q"]
    lines = subprocess.run(report, capture_output=True, text=True, check=True).stdout.split("\n")
    totals = dict.fromkeys([*SHARES, "Other"], 0.0)
    for percent, library in (line.split()[:2] for line in lines if line.strip()):
        owner = next(
            (name for name, pattern in SHARES.items() if re.search(pattern, library)), "Other"
        )
        totals[owner] += float(percent.rstrip("%"))
    return [f"{total:.0f}%" for total in totals.values()]


def main():
    options = arguments(__doc__).parse_args()
    survey, out = yardstick(options.rows, options.work), options.work / "profiled.parquet"
    rules = survey / "survey.yaml"

    def job(verb, data, rules):
        return [*DCC, verb, data, "--rules", rules, "--out", out]

    commands = {
        "`run`, CSV": job("run", survey / "survey.csv", rules),
        "`detect --out`, CSV": job("detect", survey / "survey.csv", rules),
        "`run`, Parquet": job("run", survey / "survey.parquet", rules),
        "`detect` on an Arrow table, with loading it": [
            sys.executable,
            ROOT / "benchmarks" / "in_python.py",
            "arrow",
            survey / "survey.parquet",
            rules,
            out,
        ],
    }
    for name, description in WORKLOADS.items():
        folder = prepared(name, 1, options.work)
        commands[description] = job("run", folder / "data.csv", folder / "rules.yaml")
    table = [
        [name, *shares(command, out, options.work / "perf.data")]
        for name, command in commands.items()
    ]
    show("profiles", ["Work", *SHARES, "C library, other"], table, options.publish)


if __name__ == "__main__":
    main()
