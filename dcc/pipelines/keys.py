"""The keys of a pipeline file, and what each may hold."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from msgspec import Meta

from dcc.checks.base import Fault
from dcc.errors import RuleError
from dcc.model.options import ReadOptions
from dcc.monitor.keys import Places, Text
from dcc.pipelines.timing import next_firing, seconds, time_zone

KINDS = ("load", "detect", "clean", "monitor", "lake", "command")
HOOKS = ("on_failure", "on_success")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}")
_NOT_PLAIN = "use up to 100 letters, digits, `_` and `-`"
# The keys that only some kinds of step take.
_FOR_KINDS = {"data": ("detect", "clean"), "read": ("load",), "config": ("monitor",)}


def _tried(key: str, parse: Callable[[str], object], text: str | None) -> Iterator[Fault]:
    try:
        if text is not None:
            parse(text)
    except RuleError as error:
        yield key, error.message


def _environment_faults(env: Mapping[str, str]) -> Iterator[Fault]:
    for name, value in env.items():
        if not name or "=" in name or "\0" in name + value:
            yield "env", f"'{name}' cannot be an environment variable"


class Step(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    load: Text | None = None
    detect: Text | None = None
    clean: Text | None = None
    monitor: Text | None = None
    lake: Text | None = None
    command: Text | None = None
    data: Text | None = None
    read: ReadOptions | None = None
    config: Text | None = None
    depends: tuple[str, ...] = ()
    timeout: str | None = None
    retry: Annotated[int, Meta(ge=0, le=100)] = 0
    env: dict[str, str] = {}

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in KINDS if getattr(self, kind) is not None]

    def faults(self) -> Iterator[Fault]:
        if not _PLAIN_NAME.fullmatch(self.id) or self.id in HOOKS:
            yield "id", f"{_NOT_PLAIN}, and no hook's name"
        if len(self.kinds) != 1:
            yield "id", f"step '{self.id}' needs exactly one of {', '.join(KINDS)}"
        for key, kinds in _FOR_KINDS.items():
            if getattr(self, key) is not None and not set(kinds) & set(self.kinds):
                yield key, f"this is only for a {' or '.join(kinds)} step"
        yield from _tried("timeout", seconds, self.timeout)
        yield from _environment_faults(self.env)


class Hook(msgspec.Struct, frozen=True, kw_only=True):
    command: Text | None = None
    webhook: Text | None = None
    timeout: str | None = None

    def faults(self) -> Iterator[Fault]:
        if self.command is None and self.webhook is None:
            yield "command", "a hook needs `command` or `webhook`"
        yield from _tried("timeout", seconds, self.timeout)


class Watch(msgspec.Struct, frozen=True, kw_only=True):
    path: Text
    pattern: Text = "*"
    settle: str = "2s"

    def faults(self) -> Iterator[Fault]:
        yield from _tried("settle", seconds, self.settle)


class Trigger(msgspec.Struct, frozen=True, kw_only=True):
    schedule: str | None = None
    timezone: str | None = None
    watch: Watch | None = None

    def faults(self) -> Iterator[Fault]:
        yield from _tried("timezone", time_zone, self.timezone)
        now = datetime.now(UTC)
        yield from _tried("schedule", lambda schedule: next_firing(schedule, now), self.schedule)


class PipelineFile(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    description: str | None = None
    trigger: Trigger = Trigger()
    env: dict[str, str] = {}
    history: Text = Places().snapshot_db
    steps: Annotated[tuple[Step, ...], Meta(min_length=1)]
    on_failure: Hook | None = None
    on_success: Hook | None = None

    def faults(self) -> Iterator[Fault]:
        if not _PLAIN_NAME.fullmatch(self.name):
            yield "name", _NOT_PLAIN
        yield from _environment_faults(self.env)
