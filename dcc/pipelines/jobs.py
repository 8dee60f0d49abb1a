"""What passes between a run and the process of one built-in step."""

from __future__ import annotations

from collections.abc import Mapping
from string import Template

import msgspec

from dcc.errors import InputError
from dcc.pipelines.definition import Step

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


def expanded(text: str, env: Mapping[str, str]) -> str:
    """With each `$NAME` or `${NAME}` replaced by that variable, which must be set."""
    template = Template(text)
    if unset := [name for name in template.get_identifiers() if name not in env]:
        raise InputError(f"the environment variable {unset[0]} is not set.", "OPTION")
    return template.safe_substitute(env)
