"""An expression as rules hold it: parsed and type-checked, and later bound to columns."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar, Self

from dcc.errors import RuleError
from dcc.expr.functions import AGGREGATES, CHOICES, PARSERS, function_of, kind_of, require
from dcc.expr.syntax import Call, Constant, Kind, Name, Node, is_list, parse, walk
from dcc.model.dictionary import Dictionary
from dcc.model.lazy import lazy


class Expression:
    """Computes a value for each record."""

    json_schema: ClassVar[dict[str, Any]] = {"type": ["string", "number", "boolean"]}

    def __init__(self, text: str, tree: Node | None = None) -> None:
        self.text = text
        self.tree = parse(text) if tree is None else tree
        # From the leaves up: kinds are cached, so this never recurses deeply.
        *_, self.kind = [
            kind_of(node)
            for node in reversed(list(walk(self.tree)))
            if node is self.tree or not is_list(node)
        ]

    @classmethod
    def from_rule(cls, written: object) -> Self:
        if not isinstance(written, str | int | float):
            raise RuleError("expected an expression, written as text")
        return cls(str(written))

    def to_rule(self) -> str:
        return self.text

    def bind(self, dictionary: Dictionary, cell: str | None = None) -> Self:
        """This expression with its names resolved. `value` stands for the column `cell`."""

        def bound(node: Node) -> Node:
            if isinstance(node, Constant):
                return node
            if isinstance(node, Call):
                return Call(node.function, tuple(map(bound, node.arguments)), node.depth)
            if node == Name("value") and cell is not None:
                return Name(cell, quoted=True)
            if node in (Name("T"), Name("F")) and node.name not in dictionary:
                return Constant(node.name == "T")
            return Name(dictionary.resolve(node.name), quoted=True)

        return type(self)(self.text, bound(self.tree))

    def columns(self) -> tuple[str, ...]:
        return self._columns

    @lazy
    def _columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(node.name for node in walk(self.tree) if isinstance(node, Name)))

    def aggregates(self) -> list[Call]:
        return aggregates_in(self.tree)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and other.tree == self.tree

    def __hash__(self) -> int:
        return hash(self.tree)

    def __repr__(self) -> str:
        return repr(self.text)

    def __str__(self) -> str:
        return self.text


class Condition(Expression):
    """An expression that is true, false or unknown for each record."""

    def __init__(self, text: str, tree: Node | None = None) -> None:
        super().__init__(text, tree)
        require(self.tree, Kind.BOOLEAN, "a condition")


def aggregates_in(tree: Node) -> list[Call]:
    """The calls that need a whole column: for a figure, or for the format of text cut from it."""
    calls = (node for node in walk(tree) if isinstance(node, Call))
    return [call for call in calls if call.function in AGGREGATES or _reads_cut_text(call)]


def _reads_cut_text(call: Call) -> bool:
    if function_of(call) not in PARSERS or len(call.arguments) > 1:
        return False
    return kind_of(call.arguments[0]) is Kind.TEXT and any(cut_from(call.arguments[0]))


def chosen_columns(node: Node) -> Iterator[str]:
    """The columns whose cells an expression hands on as they are."""
    if isinstance(node, Name):
        yield node.name
    elif isinstance(node, Call) and function_of(node) in CHOICES:
        for argument in node.arguments[function_of(node) == "if_else" :]:
            yield from chosen_columns(argument)


def cut_from(node: Node) -> Iterator[str]:
    """The columns whose text goes into the node's text."""
    if isinstance(node, Name):
        yield node.name
    elif isinstance(node, Call) and kind_of(node) in (Kind.TEXT, Kind.CELL):
        first = function_of(node) == "if_else"
        for argument in node.arguments[first : 1 if node.function == "substr" else None]:
            yield from cut_from(argument)
