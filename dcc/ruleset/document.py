"""Reads and writes YAML.

It is read as plain mappings, lists and text that remember their line. Scalars stay as they were
typed: what `NO` or `010` means depends on the key that holds it. It is written so that no name or
value can break out of its quotes or its comment.
"""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import yaml

from dcc.errors import RuleError

MAX_BYTES = 16 << 20
_MAX_DEPTH = 100
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_WIDTH = 100
# The patterns are not compiled here, since most runs write no YAML.
_PLAIN_WORD = r"(?a)(?!(?i:y|n|yes|no|on|off|true|false|null|inf|nan)$)[A-Za-z_]\w*"
# Characters that end a line of YAML, or that YAML forbids.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"


class Scalar(str):
    """`plain` says that it was not in quotes."""

    plain: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


class Map(dict[str, Any]):
    line: int
    lines: dict[str, int]


class Seq(list[Any]):
    line: int
    lines: list[int]


def parse_yaml(data: bytes | str, name: str) -> Any:
    """The one document in `data`. Loading never runs code, and a repeated key is an error."""
    if len(data) > MAX_BYTES:
        raise _too_large(name)
    try:
        return _Builder(name).build(data)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = (
            f" ({error.context}, from line {error.context_mark.line + 1})"
            if error.context and error.context_mark
            else ""
        )
        advice = (
            "Check the indentation, and put expressions and text with signs in 'single quotes'."
        )
        raise RuleError(
            f"{name}:{line}: not valid YAML: {error.problem}{context}. {advice}", "RULE_SYNTAX"
        ) from None
    except yaml.YAMLError as error:
        reason = getattr(error, "reason", error)
        raise RuleError(
            f"{name} is not YAML text ({reason}). Save it as UTF-8.", "RULE_SYNTAX"
        ) from None


def _too_large(name: str) -> RuleError:
    return RuleError(
        f"{name} passes the limit of {MAX_BYTES >> 20} MB, with its aliases expanded.",
        "LIMIT_EXCEEDED",
    )


class _Unfinished:
    """A mapping or list that is being filled."""

    def __init__(self, node: Map | Seq, anchor: str | None, size_before: int) -> None:
        self.node, self.anchor, self.size_before = node, anchor, size_before
        self.key: str | None = None
        self.merged: list[Any] = []


class _Builder:
    def __init__(self, name: str) -> None:
        self._name, self._size = name, 0
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._documents = Seq()
        self._documents.lines = []
        self._open = [_Unfinished(self._documents, None, 0)]

    def _error(self, line: int, message: str) -> RuleError:
        return RuleError(f"{self._name}:{line}: {message}", "RULE_SYNTAX")

    def build(self, data: bytes | str) -> Any:
        for event in yaml.parse(data, Loader=_Loader):
            line = event.start_mark.line + 1 if event.start_mark else 1
            if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
                raise self._error(
                    line, "YAML reads `!` as a tag here. Put the whole value in quotes."
                )
            if isinstance(event, yaml.ScalarEvent):
                self._scalar(event, line)
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in self._anchors:
                    raise self._error(
                        line,
                        f"no anchor '{event.anchor}' ends above. If `*` is a pattern, put it in quotes.",
                    )
                self._add(*self._anchors[event.anchor], line)
            elif isinstance(event, yaml.CollectionStartEvent):
                self._start(event, line)
            elif isinstance(event, yaml.CollectionEndEvent):
                self._end()
        if len(self._documents) > 1:
            raise self._error(
                self._documents.lines[1], "a second document starts here; keep to one."
            )
        return self._documents[0] if self._documents else None

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> None:
        text = Scalar(event.value)
        text.plain = not event.style and event.tag is None
        parent = self._open[-1]
        is_key = isinstance(parent.node, Map) and parent.key is None
        node = None if text.plain and text in ("", "~", "null") and not is_key else text
        if event.anchor:
            self._anchors[event.anchor] = node, len(text) + 1
        self._add(node, len(text) + 1, line)

    def _start(self, event: yaml.CollectionStartEvent, line: int) -> None:
        if len(self._open) > _MAX_DEPTH:
            raise self._error(line, f"nested past the limit of {_MAX_DEPTH} levels.")
        node = Map() if isinstance(event, yaml.MappingStartEvent) else Seq()
        node.line, node.lines = line, {} if isinstance(node, Map) else []
        self._open.append(_Unfinished(node, event.anchor, self._size))

    def _end(self) -> None:
        closed = self._open.pop()
        node = closed.node
        for other in closed.merged:
            if not isinstance(other, Map) or not isinstance(node, Map):
                raise self._error(node.line, "`<<` merges mappings only.")
            node.update({key: value for key, value in other.items() if key not in node})
            node.lines = other.lines | node.lines
        if closed.anchor:
            self._anchors[closed.anchor] = node, self._size - closed.size_before + 2
        self._add(node, 2, node.line)

    def _add(self, node: Any, size: int, line: int) -> None:
        self._size += size
        if self._size > MAX_BYTES:
            raise _too_large(self._name)
        parent = self._open[-1]
        if isinstance(parent.node, Seq):
            parent.node.append(node)
            parent.node.lines.append(line)
        elif parent.key is None:
            if not isinstance(node, str):
                raise self._error(line, "a key must be text. Put a value with brackets in quotes.")
            if node in parent.node.lines:
                raise self._error(
                    line,
                    f"the key '{node}' is repeated; it is first on line {parent.node.lines[node]}.",
                )
            parent.key, parent.node.lines[str(node)] = str(node), line
        else:
            if parent.key == "<<":
                parent.merged += node if isinstance(node, Seq) else [node]
            else:
                parent.node[parent.key] = node
            parent.key = None


class _Dumper(yaml.SafeDumper):
    """Quotes all text but plain words, since dcc reads more formats as numbers than YAML does."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar(
            "tag:yaml.org,2002:str", data, None if data.isidentifier() else '"'
        )


_Dumper.add_representer(str, _Dumper.represent_str)


def dump_yaml(document: Any) -> str:
    """YAML that `parse_yaml` reads back with the same meaning."""
    return yaml.dump(
        document,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
        width=_WIDTH,
    )


def scalar(value: object) -> str:
    """One value, in quotes unless it is a plain word."""
    if not isinstance(value, str):
        return "null" if value is None else repr(value)
    if re.fullmatch(_PLAIN_WORD, value):
        return value
    return yaml.safe_dump(
        value, default_style='"', allow_unicode=value.isprintable(), width=float("inf")
    ).rstrip("\n")


def one_line(value: object) -> str:
    """A value with all its text in quotes. JSON is YAML, once the unsafe characters are escaped."""
    return re.sub(_UNSAFE, lambda m: f"\\u{ord(m[0]):04x}", json.dumps(value, ensure_ascii=False))


def _tokens(value: Any, before: str = "") -> list[str]:
    """A value in flow style, cut wherever a line may end."""
    if isinstance(value, Mapping):
        brackets, items = "{}", [_tokens(item, f"{scalar(key)}: ") for key, item in value.items()]
    elif isinstance(value, list | tuple):
        brackets, items = "[]", [_tokens(item) for item in value]
    else:
        return [before + scalar(value)]
    for item in items[:-1]:
        item[-1] += ","
    tokens = [token for item in items for token in item] or [""]
    tokens[0] = before + brackets[0] + tokens[0]
    tokens[-1] += brackets[1]
    return tokens


def entry(key: str, value: Any, prefix: str = "") -> Iterator[str]:
    """The lines of `key: value`. A prefix that ends in `# ` comments all of them out."""
    line, *rest = _tokens(value, f"{prefix}{key}: ")
    for token in rest:
        if len(line) + len(token) < _WIDTH:
            line += f" {token}"
        else:
            yield line
            line = f"{prefix}  {token}"
    yield line


def commented_out(lines: Iterable[str]) -> list[str]:
    return [f"# {re.sub(_UNSAFE, ' ', line)}" for line in lines]


def comment(text: str, indent: str = "", width: int = _WIDTH) -> list[str]:
    """The lines of a comment, wrapped."""
    lines = textwrap.wrap(text, width - len(indent) - 2, break_on_hyphens=False)
    return [indent + line for line in commented_out(lines)]
