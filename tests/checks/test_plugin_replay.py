import sys

import pytest
from checks.test_plugins import RULES, package  # noqa: F401

import dcc


def test_replay_imports_a_custom_check_only_when_allowed(write, tmp_path):
    run = dcc.run(write("id,x\na,1\nb,2\n"), RULES, tmp_path / "run")
    assert run.manifest.versions["House_Checks"] == "1.2"
    del sys.modules["house_checks"]
    assert dcc.verify(run).ok
    with pytest.raises(dcc.ReplayError, match="--allow-plugin House_Checks"):
        dcc.rerun(run)
    assert "house_checks" not in sys.modules
    assert dcc.rerun(run, allow_plugins=["House_Checks"]).reproduced
