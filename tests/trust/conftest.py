import shutil

import pytest
from trust.project import make_project


@pytest.fixture(scope="session")
def pristine_project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("pristine"))


@pytest.fixture
def project(pristine_project, tmp_path):
    """A copy of the project, with its runs `run-csv` and `run-parquet`."""
    return shutil.copytree(pristine_project, tmp_path / "project")
