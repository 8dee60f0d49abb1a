"""The tree of a parsed expression. Operators are calls like any other."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from typing import TypeAlias, TypeGuard

import msgspec


class Kind(Enum):
    NUMBER = "a number"
    TEXT = "text"
    TRUTH = "true or false"
    DATE = "a date"
    # A cell has no kind of its own: it is read as whatever its place asks for.
    CELL = "a cell"
    NULL = "missing"


class Constant(msgspec.Struct, frozen=True):
    value: bool | int | float | str | None
    # Python takes True for 1, which trees that serve as keys must not.
    type_name: str = ""

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "type_name", type(self.value).__name__)


class Name(msgspec.Struct, frozen=True):
    name: str
    # A name in backticks is always a column, even `value`.
    quoted: bool = False


class Call(msgspec.Struct, frozen=True, cache_hash=True):
    function: str
    arguments: tuple[Node, ...]
    depth: int


Node: TypeAlias = Constant | Name | Call


def call(function: str, *arguments: Node) -> Call:
    depth = max((argument.depth for argument in arguments if isinstance(argument, Call)), default=0)
    return Call(function, arguments, depth + 1)


def is_list(node: Node) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.function == "list"


def walk(node: Node) -> Iterator[Node]:
    """Every node, each before its arguments."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Call):
            pending.extend(reversed(node.arguments))
