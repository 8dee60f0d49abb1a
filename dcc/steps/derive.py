"""Columns computed from others: by expressions, or to say why cells are missing."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Annotated, ClassVar

import numpy as np
import pyarrow as pa
from msgspec import Meta

from dcc.checks.base import Context, Names, keyed
from dcc.checks.results import unreadable_in
from dcc.errors import RuleError
from dcc.expr.evaluator import Evaluator
from dcc.expr.expression import Expression
from dcc.expr.functions import function_of
from dcc.expr.syntax import Call, Constant, Kind, Name, Node, call, walk
from dcc.model import arrays
from dcc.model.batch import Batch
from dcc.model.dictionary import Column, Dictionary
from dcc.model.missing import NOT_COMPUTED, why_missing
from dcc.model.options import doc
from dcc.model.values import typed_text
from dcc.model.values.numbers import matching
from dcc.steps.base import (
    Compiled,
    Effect,
    Explained,
    NewColumn,
    NewValues,
    Reshape,
    Step,
    Transform,
)

_TYPES = {Kind.NUMBER: pa.float64(), Kind.BOOLEAN: pa.bool_()}
# These can give an infinity, which a column holds as missing.
_UNBOUNDED = {"/", "//", "%/%", "^", "**", "log", "exp"}
_KEEP_WHOLE_DAYS = {"+", "-", "date", "min", "max", "if_else", "coalesce", "is_missing"}
_MOST_NODES, _MOST_DEPTH = 20_000, 200


class Derivation(Transform, frozen=True, kw_only=True, tag="derive"):
    """Fills one new column, and finds the cells that its expression cannot read."""

    name: str
    expr: Expression
    # None for text.
    storage: pa.DataType | None

    def describe(self) -> str:
        return f"{self.name} = {self.expr}"

    def apply(self, batch: Batch, context: Context) -> Iterator[Effect]:
        evaluator, kind = Evaluator(batch, context.aggregates), self.expr.kind
        result = evaluator.read(self.expr.tree, kind if kind in _TYPES else Kind.TEXT)
        if kind is Kind.NUMBER:
            result = arrays.from_numpy(result + 0.0, np.isfinite(result))
        elif kind is not Kind.BOOLEAN:
            result = typed_text.to_text(result)
            if self.storage is not None and pa.types.is_floating(self.storage):
                result = arrays.only(result, ~matching(result, "^-?inf$"))
            result = result if self.storage is None else typed_text.from_text(result, self.storage)
        yield NewValues(self.name, result)
        if result.null_count:
            places = np.flatnonzero(~arrays.present(result))
            yield Explained(self.name, places, pa.repeat(arrays.literal(NOT_COMPUTED), len(places)))
        yield from unreadable_in(batch, evaluator.unreadable)


def _expanded(expression: Expression, earlier: Mapping[str, Node]) -> Expression:
    """The expression with the step's earlier columns spelled out, so that one pass does all."""

    def expand(node: Node) -> Node:
        if isinstance(node, Call):
            return call(node.function, *map(expand, node.arguments))
        return earlier.get(node.name, node) if isinstance(node, Name) else node

    if earlier.keys().isdisjoint(expression.columns()):
        return expression
    tree = expand(expression.tree)
    if getattr(tree, "depth", 0) > _MOST_DEPTH or any(islice(walk(tree), _MOST_NODES, None)):
        raise RuleError("it builds on too many columns of this step. Start a new derive step here.")
    return Expression(expression.text, tree)


def _as_stored(expression: Expression) -> Node:
    tree = expression.tree
    calls = {function_of(node) for node in walk(tree) if isinstance(node, Call)}
    if expression.kind is not Kind.NUMBER or not calls & _UNBOUNDED:
        return tree
    return call("if_else", call("<", call("abs", tree), Constant(math.inf)), tree, Constant(None))


def _chosen(node: Node) -> Iterator[str]:
    """The columns whose cells an expression hands on as they are."""
    if isinstance(node, Name):
        yield node.name
    elif isinstance(node, Call):
        for argument in node.arguments[function_of(node) == "if_else" :]:
            yield from _chosen(argument)


def _storage(expression: Expression, dictionary: Dictionary) -> pa.DataType | None:
    if expression.kind is Kind.CELL:
        columns = [dictionary[name] for name in _chosen(expression.tree)]
        same = len({column.storage for column in columns}) == 1
        return columns[0].storage if same and not columns[0].holds_text else None
    if expression.kind is not Kind.DATE or dictionary.columns[0].stored_as is None:
        return _TYPES.get(expression.kind)
    kinds = [dictionary[name].storage or arrays.TEXT for name in expression.columns()]
    whole_days = all(pa.types.is_date(k) or pa.types.is_integer(k) for k in kinds) and all(
        function_of(node) in _KEEP_WHOLE_DAYS
        if isinstance(node, Call)
        else not isinstance(getattr(node, "value", None), float | str)
        for node in walk(expression.tree)
    )
    zoned = any(getattr(kind, "tz", None) for kind in kinds)
    return pa.date32() if whole_days else pa.timestamp("us", "UTC" if zoned else None)


class Derive(Step, frozen=True, kw_only=True):
    """Adds columns that are computed from others. Each may use those above it."""

    derive: Annotated[
        dict[str, Expression], Meta(min_length=1), doc("Each new column and its expression.")
    ]

    kind: ClassVar[str] = "derive"

    def compile(self, dictionary: Dictionary, number: int) -> Compiled:
        derivations, added = [], []
        known, earlier = dictionary, dict[str, Node]()
        for name, written in self.derive.items():
            expression = keyed(name, _expanded, keyed(name, written.bind, known), earlier)
            storage = _storage(expression, dictionary)
            derivations.append(
                Derivation(id=f"derive{number}.{name}", name=name, expr=expression, storage=storage)
            )
            field = None if storage is None else pa.field(name, storage)
            column = Column(key=-1, name=name, stored_as=field)
            added.append(
                NewColumn(column, expression.columns(), expression.text, derivations[-1].id)
            )
            known = replace(known, columns=(*known.columns, column))
            earlier[name] = _as_stored(expression)
        return Compiled(tuple(derivations), Reshape(add=tuple(added)))


_SUFFIX = "_missing"


class ReasonColumns(Transform, frozen=True, kw_only=True, tag="missing_reasons"):
    """Fills a column of reasons for each of its own."""

    variables: tuple[str, ...]

    column_keys: ClassVar[tuple[str, ...]] = ("variables",)

    def describe(self) -> str:
        return "why each missing cell is missing"

    def apply(self, batch: Batch, context: Context) -> Iterator[Effect]:
        for name in self.variables:
            yield NewValues(name + _SUFFIX, why_missing(batch, name))


class MissingReasons(Step, frozen=True, kw_only=True):
    """Adds `NAME_missing` for some columns, which says why each missing cell is missing."""

    missing_reasons: Annotated[Names, doc("The columns, with spans and patterns.")]

    kind: ClassVar[str] = "missing_reasons"

    def compile(self, dictionary: Dictionary, number: int) -> Compiled:
        names = dictionary.expand(self.missing_reasons)
        reasons = ReasonColumns(id=f"missing_reasons{number}", variables=names)
        added = tuple(
            NewColumn(
                Column(key=-1, name=name + _SUFFIX), (name,), f"why {name} is missing", reasons.id
            )
            for name in names
        )
        return Compiled((reasons,), Reshape(add=added))
