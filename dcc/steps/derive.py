"""New columns from expressions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, ClassVar, Self

import numpy as np
import pyarrow as pa
from msgspec import Meta

from dcc.checks.base import Check, Context, keyed
from dcc.checks.results import Produced, Yield, unreadable_in
from dcc.expr.evaluator import Evaluator
from dcc.expr.expression import Expression
from dcc.expr.nodes import Kind
from dcc.model import arrays, values
from dcc.model.batch import Batch
from dcc.model.options import doc
from dcc.model.schema import Column, Schema
from dcc.steps.base import Compiled, NewColumn, Reshape, Step

_TYPES = {Kind.NUMBER: pa.float64(), Kind.TRUTH: pa.bool_()}


class Derivation(Check, frozen=True, kw_only=True, tag="derive"):
    """Fills one new column, and finds the cells that its expression cannot read."""

    name: str
    expr: Expression

    def bind(self, schema: Schema) -> list[Self]:
        return [self]

    def describe(self) -> str:
        return f"{self.name} = {self.expr}"

    def evaluate(self, batch: Batch, context: Context) -> Iterator[Yield]:
        evaluator, kind = Evaluator(batch, context.aggregates), self.expr.kind
        result = evaluator.read(self.expr.tree, kind if kind in _TYPES else Kind.TEXT)
        if kind is Kind.NUMBER:
            result = arrays.from_numpy(result + 0.0, np.isfinite(result))
        yield Produced(self.name, result if kind in _TYPES else values.to_text(result))
        yield from unreadable_in(batch, evaluator.unreadable)


class Derive(Step, frozen=True, kw_only=True):
    """Adds columns that are computed from others."""

    derive: Annotated[
        dict[str, Expression], Meta(min_length=1), doc("Each new column and its expression.")
    ]

    kind: ClassVar[str] = "derive"

    def compile(self, schema: Schema, number: int) -> Compiled:
        checks, added = [], []
        for name, written in self.derive.items():
            expression = keyed(name, written.bind, schema)
            checks.append(Derivation(id=f"derive{number}.{name}", name=name, expr=expression))
            field = pa.field(name, _TYPES[expression.kind]) if expression.kind in _TYPES else None
            column = Column(key=-1, name=name, stored_as=field)
            added.append(NewColumn(column, expression.columns(), expression.text, checks[-1].id))
        return Compiled(tuple(checks), Reshape(add=tuple(added)))
