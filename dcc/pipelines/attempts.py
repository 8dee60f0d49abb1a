"""Runs one step, with its retries, and collects what it publishes."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import msgspec

from dcc.pipelines.definition import Pipeline, variable_name
from dcc.pipelines.jobs import JOB_VARIABLE, Job, Outcome
from dcc.pipelines.keys import Step
from dcc.pipelines.processes import INTERRUPTED, run_process, shell
from dcc.pipelines.records import StepRun, log_path
from dcc.pipelines.timing import seconds

_PUBLISHED = re.compile(r"::dcc-output name=([\w.-]+)::([^\0\r\n]*)")
_LONGEST_OUTPUT = 32 << 10
# A built-in step's process starts as the `dcc` command's does.
_WORKER = (
    "from dcc.runtime.startup import load_arrow, tune_process; tune_process(); load_arrow()\n"
    "from dcc.pipelines.builtin import main; main()"
)


@dataclass(frozen=True)
class Setting:
    """What the steps and hooks of one run share."""

    pipeline: Pipeline
    folder: Path
    env: Mapping[str, str]
    stop: Event

    def environment(self, done: Mapping[str, StepRun]) -> dict[str, str]:
        """With the outputs of these steps."""
        return dict(self.env) | {
            variable_name("DCC_OUTPUT", step.step, key): str(value)
            for step in done.values()
            for key, value in step.outputs.items()
        }


def _published(log: Path, error: str | None) -> Outcome:
    outputs: dict[str, str | int | float] = {}
    with log.open(encoding="utf-8", errors="replace") as text:
        for line in iter(lambda: text.readline(_LONGEST_OUTPUT), ""):
            if found := _PUBLISHED.match(line):
                if found.end() == _LONGEST_OUTPUT:
                    return Outcome(error=f"the output {found[1][:60]} passes the limit of 32 KB")
                outputs[found[1]] = found[2]
    return Outcome(outputs=outputs, error=error)


def _job(step: Step, attempt: int, setting: Setting, done: Mapping[str, StepRun]) -> Job:
    pipeline, data, read = setting.pipeline, None, None
    if (step.detect or step.clean) and not step.data:
        (source,) = pipeline.sources(step.id)
        data, origin = str(done[source].outputs["path"]), pipeline.steps[source]
        # A cleaned file keeps the layout of the one that was loaded.
        while origin.clean and not origin.data:
            origin = pipeline.steps[pipeline.sources(origin.id)[0]]
        read = origin.read
    return Job(
        step=step,
        data=data,
        read=read.given() if read else {},
        out=str(setting.folder / (step.id if attempt == 1 else f"{step.id}.{attempt}")),
        answer=str(log_path(setting.folder, step.id, attempt).with_suffix(".json")),
        copies=str(pipeline.runs_folder / "data"),
    )


def _attempt(step: Step, attempt: int, setting: Setting, done: Mapping[str, StepRun]) -> Outcome:
    env, log = setting.environment(done) | step.env, log_path(setting.folder, step.id, attempt)
    timeout, folder = seconds(step.timeout) if step.timeout else None, setting.pipeline.folder
    if step.command:
        return _published(
            log, run_process(shell(step.command), folder, env, log, timeout, setting.stop)
        )
    job = _job(step, attempt, setting, done)
    env |= {
        JOB_VARIABLE: msgspec.json.encode(job).decode(),
        # The step must import this very dcc, and nothing from the pipeline's folder.
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "PYTHONIOENCODING": "utf-8:backslashreplace",
    }
    worker = [sys.executable, "-P", "-u", "-c", _WORKER]
    error = run_process(worker, folder, env, log, timeout, setting.stop)
    try:
        outcome = msgspec.json.decode(Path(job.answer).read_bytes(), type=Outcome)
    except (FileNotFoundError, msgspec.DecodeError):
        return Outcome(error=error or "the step gave no answer")
    os.remove(job.answer)
    return outcome


def run_step(step: Step, setting: Setting, done: Mapping[str, StepRun]) -> StepRun:
    """`done` holds the steps that this one depends on, directly or not."""
    start, attempts = time.monotonic(), 1
    while (outcome := _attempt(step, attempts, setting, done)).error:
        if attempts > step.retry or setting.stop.is_set():
            break
        attempts += 1
    return StepRun(
        step=step.id,
        status={None: "OK", INTERRUPTED: INTERRUPTED}.get(outcome.error, "FAILED"),
        seconds=time.monotonic() - start,
        attempts=attempts,
        error=outcome.error,
        outputs=outcome.outputs,
    )
