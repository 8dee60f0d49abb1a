"""The package as a user gets it. These tests download its dependencies, so they are slow."""

import os
import subprocess
import sys
import venv

import pytest
from support import ROOT

pytestmark = pytest.mark.skipif(
    not (os.environ.get("CI") or os.environ.get("DCC_TEST_INSTALL")),
    reason="neither CI nor DCC_TEST_INSTALL is set",
)

PROBE = """
import importlib.util, sys

FRAMES = {"pandas", "polars", "duckdb"}
assert not any(map(importlib.util.find_spec, FRAMES)), "a frame library is installed"
import dcc

assert dcc.__file__.startswith(sys.prefix), dcc.__file__
run = dcc.demo("again")
assert dcc.verify(run).ok and dcc.rerun(run).reproduced
dcc.export(run, "audit.xlsx")
assert not FRAMES & sys.modules.keys()
"""


def call(*arguments, cwd):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(arguments, cwd=cwd, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]
    return done.stdout


def wheel(folder):
    # By way of the source distribution, so that a file missing from that shows too.
    call(sys.executable, "-m", "build", "--outdir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    return f"git+{ROOT.as_uri()}@{call('git', 'rev-parse', 'HEAD', cwd=ROOT).strip()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_demo_runs_without_a_frame_library(source, tmp_path):
    package, programs = source(tmp_path), tmp_path / "environment" / "bin"
    venv.create(programs.parent, symlinks=True, with_pip=True)
    call(programs / "pip", "install", "--quiet", "--no-compile", package, cwd=tmp_path)
    assert "200 records" in call(programs / "dcc", "demo", "demo", cwd=tmp_path)
    assert (tmp_path / "demo" / "run" / "report.html").stat().st_size
    assert "lake" in call(programs / "dcc", "--help", cwd=tmp_path)
    call(programs / "python", "-c", PROBE, cwd=tmp_path)
