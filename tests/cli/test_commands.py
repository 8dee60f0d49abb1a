import json
import subprocess
import sys

import pytest
from support import ROOT, command

DATA = "email,x\nann@example.org,9\n=cmd()\x1b[2J,1\n"
RULES = "checks:\n- {id: X, type: range, variable: x, min: 2, max: 5, severity: fail%s}\n"


def test_the_help_loads_no_heavy_module():
    arguments = [sys.executable, "-X", "importtime", "-m", "dcc", "--help"]
    done = subprocess.run(arguments, cwd=ROOT, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "dcc.cli.options" in loaded
    assert loaded.isdisjoint({"pyarrow", "numpy", "msgspec", "dcc.reports.language"})


def test_the_demo_and_what_it_suggests(tmp_path):
    demo = command("demo", "example", cwd=tmp_path)
    assert demo.returncode == 0
    suggested = [line.split()[1:] for line in demo.stdout.splitlines() if line.startswith("  dcc ")]
    answers = [command(*arguments, cwd=tmp_path) for arguments in suggested]
    assert [answer.returncode for answer in answers] == [0, 0, 0]
    assert "-99 -> (missing)" in answers[0].stdout
    assert command("demo", "example", cwd=tmp_path).returncode == 2


@pytest.mark.parametrize(
    ("action", "status"), [("", 1), (", action: flag", 1), (", action: set_na", 0)]
)
def test_exit_status_of_run(action, status, write, tmp_path):
    done = command(
        "run",
        write(DATA),
        "--rules",
        write(RULES % action, "r.yaml"),
        "--out",
        tmp_path / "run",
        "--json",
    )
    assert (done.returncode, json.loads(done.stdout)["findings"]) == (status, 2)


@pytest.mark.parametrize(
    ("data", "rules", "code"),
    [
        (DATA, "checks: [{id: X}]", "RULE_INVALID"),
        (DATA + "1,2,3\n", RULES % "", "RAGGED_ROW"),
        (DATA, RULES % ", action: {recode: {9: 5}}", "PLAN_INVALID"),
    ],
)
def test_a_fault_exits_2_and_leaves_nothing(data, rules, code, write, tmp_path):
    done = command(
        "run",
        write(data),
        "--rules",
        write(rules, "r.yaml"),
        "--out",
        tmp_path / "new" / "run",
        "--json",
    )
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (2, code)
    assert "Traceback" not in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data.csv", "r.yaml"]


def test_text_stays_text(write, tmp_path):
    arguments = write(DATA), "--rules", write(RULES % ", action: set_na", "r.yaml"), "--id", "email"
    assert command("detect", *arguments, "--out", tmp_path / "found.csv").returncode == 1
    assert "\"'=cmd()" in (tmp_path / "found.csv").read_text()
    planned = command("plan", *arguments).stdout
    assert "=cmd()[2J" in planned


def test_sensitive_values_are_shown_nowhere(write, tmp_path):
    rules = (
        RULES % ""
        + "- {id: E, type: expr, expr: \"matches(email, '@')\", action: exclude}\nid_var: email\nsensitive: [email]\n"
    )
    arguments = write(DATA), "--rules", write(rules, "r.yaml")
    shown = [
        command("run", *arguments, "--out", tmp_path / "run").stdout,
        command("plan", *arguments, "--json").stdout,
        command("detect", *arguments, "--out", tmp_path / "found.csv").stdout,
        command("trace", tmp_path / "run", "ann@example.org", "--json").stdout,
        (tmp_path / "run" / "report.html").read_text(),
        (tmp_path / "found.csv").read_text(),
    ]
    assert all(shown)
    assert not any("ann@" in text for text in shown)
