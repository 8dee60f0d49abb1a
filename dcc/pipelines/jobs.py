"""What passes between a run and the process of one built-in step."""

from __future__ import annotations

import msgspec

from dcc.pipelines.keys import Step

JOB_VARIABLE = "DCC_STEP_JOB"


class Job(msgspec.Struct, frozen=True, kw_only=True):
    step: Step
    # The file and the read options that the steps before this one give it.
    data: str | None = None
    read: dict[str, object] = {}
    # A free path for what the step writes, and the file for its `Outcome`.
    out: str
    answer: str
    copies: str


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    outputs: dict[str, str | int | float] = {}
    error: str | None = None
