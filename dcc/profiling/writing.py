"""Commented YAML, in which no name or value of the data can break out of its place."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from dcc.model.display import clipped

_WIDTH = 100
_PLAIN_WORD = re.compile(
    r"(?!(?i:y|n|yes|no|on|off|true|false|null|inf|nan)$)[A-Za-z_]\w*", re.ASCII
)


@dataclass(frozen=True)
class Proposal:
    """A check that only flags, the evidence for it, and an action that the user may prefer."""

    check: dict[str, Any]
    evidence: str
    stronger_action: object = None


def scalar(value: object) -> str:
    if not isinstance(value, str):
        return "null" if value is None else repr(value)
    if _PLAIN_WORD.fullmatch(value):
        return value
    return yaml.safe_dump(
        value, default_style='"', allow_unicode=value.isprintable(), width=float("inf")
    ).rstrip("\n")


def quoted(value: object) -> str:
    """A name or value for a comment."""
    return scalar(clipped(value, 40) if isinstance(value, str) else value)


def _pieces(value: Any) -> list[str]:
    """A value in flow style, cut wherever a line may end."""
    if isinstance(value, Mapping):
        brackets, entries = "{}", [_pair(scalar(key), item) for key, item in value.items()]
    elif isinstance(value, list | tuple):
        brackets, entries = "[]", [_pieces(item) for item in value]
    else:
        return [scalar(value)]
    for entry in entries[:-1]:
        entry[-1] += ","
    pieces = [piece for entry in entries for piece in entry] or [""]
    pieces[0] = brackets[0] + pieces[0]
    pieces[-1] += brackets[1]
    return pieces


def _pair(key: str, value: Any) -> list[str]:
    first, *rest = _pieces(value)
    return [f"{key}: {first}", *rest]


def entry(key: str, value: Any, prefix: str = "") -> Iterator[str]:
    """The lines of `key: value`. A prefix that ends in `# ` comments all of them out."""
    line, *rest = _pair(prefix + key, value)
    for piece in rest:
        if len(line) + len(piece) < _WIDTH:
            line += f" {piece}"
        else:
            yield line
            line = f"{prefix}  {piece}"
    yield line


def comment(text: str, indent: str = "") -> list[str]:
    harmless = "".join(mark if mark.isprintable() else " " for mark in text)
    lines = textwrap.wrap(harmless, _WIDTH - len(indent) - 2, break_on_hyphens=False)
    return [f"{indent}# {line}" for line in lines]


def check_lines(proposals: Iterable[Proposal]) -> Iterator[str]:
    for proposal in proposals:
        yield from comment(proposal.evidence, "  ")
        for key, value in (proposal.check | {"action": "flag"}).items():
            yield from entry(key, value, "  - " if key == "id" else "    ")
        if proposal.stronger_action is not None:
            yield from entry("action", proposal.stronger_action, "    # ")
        yield ""
