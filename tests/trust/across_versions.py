"""Reruns under other interpreters, with the oldest and the newest libraries that dcc declares.

    python tests/trust/across_versions.py [--tests] PYTHON [PYTHON ...]

It needs `uv`. Each environment cleans the same files, then verifies and reruns the runs of every
environment. With --tests, each also runs the model's tests and those of the stored formats.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).absolute().parents[2]
FORMATS = ["csv", "parquet", "xlsx", "jsonl", "sav"]
MAKE = f"""
import sys, pathlib, dcc
from trust.project import TIMESTAMP, make_project
project = make_project(pathlib.Path(sys.argv[1]))
for name in {FORMATS[2:]}:
    out = project / f"to-{{name}}"
    dcc.run(project / "responses.csv", {{"checks": [dict(id="A", type="required", variable="sid")]}}, out, out_format=name)
    dcc.run(out / f"cleaned.{{name}}", project / "rules.yaml", project / f"run-{{name}}", timestamp=TIMESTAMP)
"""
PROVE = """
import sys, pathlib, dcc
runs = sorted(pathlib.Path(sys.argv[1]).glob("*/run-*"))
proofs = [(run, dcc.verify(run), dcc.rerun(run)) for run in runs]
failed = [(run, verified, again) for run, verified, again in proofs if not (verified and again)]
exact = sum(again.byte_for_byte for *_, again in proofs)
print(f"  {len(runs) - len(failed)} of {len(runs)} runs hold; {exact} were compared byte for byte")
for run, *answers in failed:
    print(" ", run.parent.name, run.name, *(repr(answer) for answer in answers if not answer))
sys.exit(bool(failed) or not runs)
"""


def succeeds(*command):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [ROOT, ROOT / "tests"]))}
    return subprocess.run(list(map(str, command)), cwd=ROOT, env=env).returncode == 0


def environment(folder, interpreter, resolution):
    """The environment's Python; None if the libraries cannot be installed."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    python, wanted = folder / "bin" / "python", project["dependencies"]
    wanted += project["optional-dependencies"].get("stat", [])
    install = ["uv", "pip", "install", "-q", "--python", python, "--only-binary", ":all:"]
    ready = (
        succeeds("uv", "venv", "-q", "--python", interpreter, folder)
        and succeeds(*install, "--resolution", resolution, *wanted)
        and succeeds(*install, "pytest", "hypothesis")
    )
    return python if ready else None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("interpreters", nargs="+", metavar="PYTHON")
    parser.add_argument("--tests", action="store_true")
    options, results = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        runs, pythons = Path(folder, "runs"), {}
        for number, interpreter in enumerate(options.interpreters, 1):
            for resolution in ("lowest-direct", "highest"):
                name = f"{number}-{resolution}"
                print(f"Making {name}: {interpreter}", flush=True)
                python = environment(Path(folder, name), interpreter, resolution)
                results.append(python and succeeds(python, "-c", MAKE, runs / name))
                pythons |= {name: python} if python else {}
        for name, python in pythons.items():
            print(f"Proving with {name}", flush=True)
            results.append(succeeds(python, "-c", PROVE, runs))
            if options.tests:
                files = [f"tests/trust/test_{name}.py" for name in ("model", "stored_formats")]
                results.append(succeeds(python, "-m", "pytest", "--tb=short", *files))
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
