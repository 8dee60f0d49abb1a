import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from support import ROOT

from dcc import pipelines
from dcc.pipelines.inbox import Marks


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def lines(name):
    path = Path("pipelines", name)
    return path.read_text().splitlines() if path.exists() else []


@contextmanager
def server():
    with open("pipelines/.said", "w") as said:
        process = subprocess.Popen(
            [sys.executable, "-m", "dcc", "pipeline", "serve", "pipelines"],
            stdout=said,
            stderr=said,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
        )
    try:
        until(lambda: any("loaded" in line for line in lines(".said")))
        yield process
    finally:
        process.kill()
        process.wait()


def test_a_schedule_never_overlaps_itself_and_survives_nonsense(pipeline):
    script = "echo start >> trace; until [ -e go ]; do sleep 0.05; done; echo end >> trace"
    loaded = pipelines.load(path := pipeline(script, trigger={"schedule": "@every 2s"}))
    with server() as process:
        until(lambda: "dropped" in [run.status for run in pipelines.history(loaded)])
        path.write_text("steps: [{")
        until(lambda: "Its last valid version stays in use." in lines(".said"))
        Path("pipelines/go").touch()
        until(lambda: len(lines("trace")) >= 4)
        assert lines("trace")[:4] == ["start", "end", "start", "end"]
        pipeline("echo edited >> trace", trigger={"schedule": "@every 1s"})
        until(lambda: "edited" in lines("trace"))
        process.terminate()
        assert process.wait(30) == 0
    assert {run.status for run in pipelines.history("p", 99)} == {"OK", "dropped"}


def test_dropped_files_fire_once_each_and_a_killed_run_is_interrupted(pipeline, write):
    script = (
        'cat "$DCC_TRIGGER_FILE" >> trace; until [ -e go ]; do sleep 0.05; done; echo end >> trace'
    )
    pipeline(script, trigger={"watch": {"path": "in", "pattern": "*.csv", "settle": "1s"}})
    write("there before\n", "pipelines/in/old.csv")
    with server() as process:
        write("other\n", "pipelines/in/note.txt")
        write("half", "pipelines/in/a.csv")
        time.sleep(0.3)
        write("whole\n", "pipelines/in/a.csv")
        until(lambda: lines("trace"))
        write("during\n", "pipelines/in/b.csv")
        assert pipelines.status("p").status == "running"
        process.kill()
    latest = pipelines.status("p")
    assert (latest.status, latest.steps[0].status) == ("interrupted", "interrupted")
    assert lines("reports/quality_log.csv")[1].endswith(",FAILED")
    time.sleep(0.2)
    Path("pipelines/go").touch()
    with server():
        until(lambda: len(lines("trace")) >= 5)
        time.sleep(0.6)
    # The killed run's step wrote no `end`, and its file was checked again.
    assert lines("trace") == ["whole", "whole", "end", "during", "end"]


@pytest.mark.parametrize(("hours_ago", "runs"), [(1, 0), (100, 1)])
def test_a_restart_makes_up_for_missed_firings_with_one_run(pipeline, write, hours_ago, runs):
    loaded = pipelines.load(pipeline("true", trigger={"schedule": "@every 6h"}))
    write("checks: []", "pipelines/rules.yaml")
    Marks(loaded).set("schedule", (datetime.now(UTC) - timedelta(hours=hours_ago)).isoformat())
    stop, said = threading.Event(), []
    threading.Timer(0.8, stop.set).start()
    pipelines.serve("pipelines", stop, said.append)
    assert len(pipelines.history(loaded)) == runs
    assert len(said) == 1 + runs


def test_stopping_interrupts_a_long_run(pipeline, monkeypatch):
    monkeypatch.setattr("dcc.pipelines.serving._GRACE", 0.1)
    pipeline("echo on > trace; sleep 60", trigger={"schedule": "@every 6h"})
    stop = threading.Event()
    serving = threading.Thread(target=pipelines.serve, args=("pipelines", stop))
    serving.start()
    until(lambda: lines("trace"))
    stop.set()
    serving.join()
    assert pipelines.status("p").status == "interrupted"
