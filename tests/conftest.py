import pytest
from hypothesis import HealthCheck, settings
from support import rows

import dcc

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes, exactly as given, to a file in the test's folder."""

    def write_file(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def found(write):
    """Some columns of the findings in a CSV text, which must be the same whole and in chunks."""

    def detect(text, *checks, columns=("row",), **top):
        path = write(text)
        whole, single = (
            dcc.detect(path, {"checks": list(checks), **top}, chunk_size=size).table
            for size in (None, 1)
        )
        assert whole.equals(single)
        return rows(whole, *columns)

    return detect
