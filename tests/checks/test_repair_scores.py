"""The rule files of benchmarks/raha keep their scores on the public data."""

import runpy

import pytest
from support import ROOT, public_data


@pytest.mark.parametrize(("name", "least"), [("beers", 1), ("hospital", 0.97), ("flights", 0.94)])
def test_rules_repair_the_raha_data(name, least, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    score = runpy.run_path(str(ROOT / "benchmarks" / "raha.py"))["score"]
    *_, f1 = score(public_data(f"raha-{name}"), ROOT / "benchmarks" / "raha" / f"{name}.yaml")
    assert float(f1) >= least
