import pytest

import dcc
from dcc.runtime import store, summaries


@pytest.fixture
def clean(write):
    def execute(text, *checks, **top):
        path = write(text)
        return dcc.execute(path, dcc.detect(path, {"checks": list(checks), **top}))

    return execute


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr(summaries, "BUCKET_BYTES", 2_000)
    monkeypatch.setattr(store, "MEMORY_BUDGET", 0)
