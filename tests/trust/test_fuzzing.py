"""What fuzzing has found, and a short seeded round that keeps the fuzzer itself working."""

import os
import random
import sys

import pyarrow as pa
import pytest
from support import command, rows
from trust import fuzz

import dcc


@pytest.mark.parametrize(
    ("target", "count"),
    [("expressions", 200), ("rules", 40), ("text", 20), ("records", 30), ("manifests", 10)],
)
def test_a_short_round(project, target, count):
    (make, run), rng = fuzz.TARGETS[target], random.Random(1)
    assert sum(fuzz.attempt(run, make(rng, project), project) for _ in range(count))


@pytest.mark.parametrize(
    ("text", "message"), [("'\ud800'", "not valid Unicode"), (r"extract(t, '\C')", "in two")]
)
def test_expressions_that_would_give_broken_text(text, message):
    with pytest.raises(dcc.RuleError, match=message):
        dcc.rules({"steps": [{"derive": {"new": text}}]})


def test_a_derived_copy_of_infinity_is_missing_like_a_computed_one():
    table = pa.table({"f": [1.5, float("inf"), -float("inf")]})
    found = dcc.detect(table, {"steps": [{"derive": {"copy": "f", "computed": "f * 1"}}]})
    cleaned = dcc.execute(table, found).cleaned.table
    assert rows(cleaned, "copy") == rows(cleaned, "computed") == [1.5, None, None]


def test_a_side_file_whose_name_holds_a_nul():
    with pytest.raises(dcc.RuleError, match="no file has the name"):
        dcc.rules({"steps": [{"corrections": "a\0b"}]})


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_names_that_are_not_utf8(project, suffix):
    folder = project.rename(project.with_name(os.fsdecode(b"caf\xe9")))
    data = (folder / f"responses.{suffix}").rename(folder / os.fsdecode(b"\xe9." + suffix.encode()))
    finished = command(
        "run", data, "--rules", folder / "rules.yaml", "--out", folder / "a", "--json"
    )
    assert (finished.returncode, finished.stderr) == (0, "")
    with pytest.raises(dcc.ReplayError, match="--input"):
        dcc.verify(folder / "a")
    assert dcc.verify(folder / "a", data=data).ok
    assert dcc.rerun(folder / "a", data=data).ok
