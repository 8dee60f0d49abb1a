"""Columns that say why cells are missing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, ClassVar, Self

from dcc.checks.base import Check, Context, Names
from dcc.checks.results import Produced, Yield
from dcc.model.batch import Batch
from dcc.model.dictionary import Column, Dictionary
from dcc.model.missing import why_missing
from dcc.model.options import doc
from dcc.steps.base import Compiled, NewColumn, Reshape, Step

_SUFFIX = "_missing"


class Reasons(Check, frozen=True, kw_only=True, tag="missing_reasons"):
    """Finds nothing. It fills a column of reasons for each of its own."""

    variables: tuple[str, ...]

    column_keys: ClassVar[tuple[str, ...]] = ("variables",)

    def bind(self, dictionary: Dictionary) -> list[Self]:
        return [self]

    def describe(self) -> str:
        return "why each missing cell is missing"

    def evaluate(self, batch: Batch, context: Context) -> Iterator[Yield]:
        for name in self.variables:
            yield Produced(name + _SUFFIX, why_missing(batch, name))


class MissingReasons(Step, frozen=True, kw_only=True):
    """Adds `NAME_missing` for some columns, which says why each missing cell is missing."""

    missing_reasons: Annotated[Names, doc("The columns, with spans and patterns.")]

    kind: ClassVar[str] = "missing_reasons"

    def compile(self, dictionary: Dictionary, number: int) -> Compiled:
        names = dictionary.expand(self.missing_reasons)
        check = Reasons(id=f"missing_reasons{number}", variables=names)
        added = tuple(
            NewColumn(
                Column(key=-1, name=name + _SUFFIX), (name,), f"why {name} is missing", check.id
            )
            for name in names
        )
        return Compiled((check,), Reshape(add=added))
