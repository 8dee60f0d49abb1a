import pytest
import yaml

import dcc


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def configure(write):
    """Writes the dataset `d`: its deliveries, and a config of keywords and further YAML text."""

    def make(current, previous=None, more="", **keys):
        files = {} if current is None else {"current_file": write(current, "now.csv").name}
        files |= {} if previous is None else {"previous_file": write(previous, "then.csv").name}
        write("snapshot_db: history.sqlite\n", "config/dqcheckr.yml")
        write(yaml.safe_dump({"dataset_name": "d", **files, **keys}) + more, "config/d.yml")

    return make


@pytest.fixture
def run(configure):
    def run_once(*deliveries, report=False, **keys):
        configure(*deliveries, **keys)
        return dcc.monitor.run_check("d", report=report)

    return run_once
