import pytest

import dcc


@pytest.fixture
def run(tmp_path):
    """The run folder of the demo."""
    return dcc.demo(tmp_path / "project").folder
