"""Actions that write a cell."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow.compute as pc

from dcc.actions.base import CellAction, Targets
from dcc.errors import RuleError
from dcc.expr.expression import Expression
from dcc.expr.verdicts import Computed, compute_text
from dcc.model import arrays
from dcc.model.cells import Cells, normalise
from dcc.model.dictionary import Column, Dictionary
from dcc.model.values.dates import ISO
from dcc.model.values.numbers import EXACT_FLOATS, typed_number
from dcc.model.values.spelling import PLAIN, writes_comma
from dcc.model.values.typed_text import to_text

_NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def _spelled(numeral: str, column: Column) -> str:
    return numeral.replace(".", ",") if writes_comma(column) else numeral


class SetNa(CellAction):
    """Empties the cell."""

    name = "set_na"


class Recode(CellAction):
    """Maps the cell's value to a new one; null empties it. The map must cover every value found."""

    name = "recode"
    argument: ClassVar[dict[str, Any]] = {
        "type": "object",
        "additionalProperties": {"type": ["string", "number", "boolean", "null"]},
    }
    must_cover, shortfall = True, "the recode map has no entry for"

    def __init__(self, mapping: Mapping[str, str | None]) -> None:
        self.mapping = dict(mapping)

    @classmethod
    def with_argument(cls, argument: object) -> Self:
        scalar = str | int | float
        if (
            not isinstance(argument, Mapping)
            or not argument
            or not all(
                isinstance(old, scalar) and isinstance(new, scalar | None)
                for old, new in argument.items()
            )
        ):
            raise RuleError("recode takes a map from old values to new ones: {recode: {de: DE}}")
        mapping = {
            normalise(str(old)): None if new in (None, "") else str(new)
            for old, new in argument.items()
        }
        if len(mapping) < len(argument):
            raise RuleError("the recode map names one value twice")
        return cls(mapping)

    def to_rule(self) -> object:
        return {self.name: self.mapping}

    def new_values(self, targets: Targets) -> Computed:
        column = targets.column.but(
            stored_as=None, decimal=targets.column.decimal or PLAIN, date_format=ISO
        )
        cells = Cells.of(targets.values, column)
        entry = pc.index_in(cells.text.fill_null(""), arrays.texts(list(self.mapping)))
        index, covered = arrays.to_numpy(entry), arrays.present(entry)
        numbered = {place: typed_number(old) for place, old in enumerate(self.mapping)}
        numbers = {
            place: n for place, n in numbered.items() if n is not None and abs(n) < EXACT_FLOATS
        }
        if numbers and not covered.all() and column.declared_type != "text":
            # The text as typed comes first; failing that, `5.0` is `5`.
            order = np.array(sorted(numbers, key=numbers.__getitem__))
            at, found = arrays.locate(
                np.array(sorted(numbers.values()), float), cells.numbers.floats()
            )
            index, covered = np.where(covered, index, order[at]), covered | found
        new = [
            _spelled(new, targets.column)
            if place in numbers and new and _NUMERAL.fullmatch(new)
            else new
            for place, new in enumerate(self.mapping.values())
        ]
        return Computed(arrays.take(arrays.texts(new), index, covered), ~covered)


class SetValue(CellAction):
    """Writes the value of an expression, in which `value` is the cell."""

    name = "set"
    argument: ClassVar[dict[str, Any]] = Expression.json_schema
    shortfall = "the expression has no value for"

    def __init__(self, expression: Expression) -> None:
        self.expression = expression

    @classmethod
    def with_argument(cls, argument: object) -> Self:
        return cls(Expression.from_rule(argument))

    def to_rule(self) -> object:
        return {self.name: self.expression.text}

    def bind(self, dictionary: Dictionary, cell: str) -> Self:
        try:
            return type(self)(self.expression.bind(dictionary, cell))
        except RuleError as error:
            if not self.expression.text.isidentifier():
                raise
            advice = f"To write text, quote it twice: {{set: \"'{self.expression}'\"}}."
            raise RuleError(f"{advice} As a name, {error.message}", error.code) from None

    def expressions(self) -> tuple[Expression, ...]:
        return (self.expression,)

    def describe(self) -> str:
        return f"set to {self.expression}"

    def new_values(self, targets: Targets) -> Computed:
        if _NUMERAL.fullmatch(typed := self.expression.text.strip()):
            # A bare number is written as it was typed: 007, 5.50.
            return Computed(arrays.repeat(_spelled(typed, targets.column), len(targets.values)))
        return compute_text(self.expression, targets.records(), targets.aggregates, targets.column)


class Repair(CellAction):
    """Writes the value that the check suggests. A finding without a suggestion stays unhandled."""

    name = "repair"
    shortfall = "the check suggests nothing for"

    def new_values(self, targets: Targets) -> Computed:
        # An empty suggestion empties the cell; a null one is no suggestion.
        return Computed(to_text(targets.suggestions), ~arrays.present(targets.suggestions))
