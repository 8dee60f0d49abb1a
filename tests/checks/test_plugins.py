"""Check types from other installed packages."""

import sys

import pyarrow as pa
import pytest
from support import check, rows

import dcc
from dcc.ruleset.load import build

MODULE = """
from dcc.checks import CellCheck, on_cells

class Odd(CellCheck, frozen=True, kw_only=True, tag="odd"):
    def evaluate(self, batch, context):
        cells = batch[self.variable]
        yield from on_cells(cells, cells.numbers.floats() % 2 == 1, "ODD", " is odd")
"""
ENTRY_POINTS = """[dcc.checks]
odd = house_checks:Odd
misnamed = house_checks:Odd
gone = no_such_module:Gone
range = house_checks:Odd
"""
RULES = {"checks": [check("odd", variable="x")]}


@pytest.fixture(autouse=True)
def package(write, monkeypatch):
    write("Name: House_Checks\nVersion: 1.2\n", "site/house_checks-1.2.dist-info/METADATA")
    write(ENTRY_POINTS, "site/house_checks-1.2.dist-info/entry_points.txt")
    monkeypatch.syspath_prepend(write(MODULE, "site/house_checks.py").parent)
    yield
    sys.modules.pop("house_checks", None)


def test_an_installed_check_runs_and_names_its_package():
    assert dcc.rules(RULES).plugins == {"odd": ("House_Checks", "1.2")}
    assert rows(dcc.detect(pa.table({"x": [1, 2, None, 3]}), RULES).table, "row") == [1, 4]


def test_a_refused_plugin_is_not_imported():
    faulty = {"checks": [*RULES["checks"], check("range", "R")]}
    with pytest.raises(dcc.RuleError, match="--allow-plugin House_Checks") as caught:
        build(faulty, "rules", bytes, allowed_plugins=["other"])
    assert caught.value.code == "PLUGIN_NOT_ALLOWED"
    assert "house_checks" not in sys.modules


@pytest.mark.parametrize("name", ["odd", "house-checks"])
def test_a_plugin_is_allowed_by_type_or_by_package(name):
    assert list(build(RULES, "rules", bytes, allowed_plugins=[name]).plugins) == ["odd"]


def test_a_package_cannot_replace_a_type_of_dcc():
    assert dcc.rules({"checks": [check("range", variable="x", min=1)]}).plugins == {}
    assert "house_checks" not in sys.modules


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("misnamed", 'with tag="misnamed"'),
        ("gone", "cannot be imported: ModuleNotFoundError"),
        ("od", "Did you mean 'odd'"),
        ("house_checks:Odd", "there is no check type"),
    ],
)
def test_refused(kind, message):
    with pytest.raises(dcc.RuleError, match=message):
        dcc.rules({"checks": [check(kind, variable="x")]})


def test_replay_imports_a_custom_check_only_when_allowed(write, tmp_path):
    run = dcc.run(write("id,x\na,1\nb,2\n"), RULES, tmp_path / "run")
    assert run.manifest.versions["House_Checks"] == "1.2"
    del sys.modules["house_checks"]
    assert dcc.verify(run).ok
    with pytest.raises(dcc.ReplayError, match="--allow-plugin House_Checks"):
        dcc.rerun(run)
    assert "house_checks" not in sys.modules
    assert dcc.rerun(run, allow_plugins=["House_Checks"]).reproduced
