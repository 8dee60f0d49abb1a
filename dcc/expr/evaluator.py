"""Evaluates a bound expression on one batch: `judge` for a condition, `compute_text` for a value."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import RuleError
from dcc.expr.expression import Expression
from dcc.expr.functions import (
    AGGREGATES,
    COMPARISONS,
    FUNCTIONS,
    comparison_kind,
    function_of,
    kind_of,
    listed,
)
from dcc.expr.syntax import Call, Constant, Kind, Name, Node, walk
from dcc.model import arrays
from dcc.model.arrays import Mask, Numbers, from_numpy, present, to_mask
from dcc.model.batch import Batch
from dcc.model.dictionary import Column
from dcc.model.values import typed_text
from dcc.model.values.cells import Cells, booleans, normalise
from dcc.model.values.dates import DAY, date_text, parse_dates, typed_date
from dcc.model.values.formats import may_have_commas, writes_comma
from dcc.model.values.numbers import EXACT_FLOATS, Reading, matching, parse_numbers

# Each comparison, for numbers and for text.
_RELATIONS = {
    "==": (operator.eq, pc.equal),
    "!=": (operator.ne, pc.not_equal),
    "<": (operator.lt, pc.less),
    "<=": (operator.le, pc.less_equal),
    ">": (operator.gt, pc.greater),
    ">=": (operator.ge, pc.greater_equal),
}
_CHOICES = ("if_else", "coalesce")


class Evaluator:
    """Notes, as it goes, each cell that is not what its place in the expression needs."""

    def __init__(
        self, batch: Batch, aggregates: Mapping[Call, float], tokens_missing: bool = True
    ) -> None:
        self.batch, self.size = batch, batch.size
        self._aggregates, self._tokens_missing = aggregates, tokens_missing
        self.unreadable: dict[tuple[str, Kind], Mask] = {}
        # Whether a token such as `NA` was taken for a missing value when one was asked about.
        self.met_tokens = False
        # The records whose branch of an if_else is being evaluated.
        self._active: Mask | bool = True
        self._choices: dict[tuple[Call, Kind], tuple[Any, dict[tuple[str, Kind], Mask]]] = {}

    def holds(self, node: Node) -> Mask:
        return to_mask(self.read(node, Kind.BOOLEAN))

    def read(self, node: Node, wanted: Kind) -> Any:
        """The node's values as the wanted kind."""
        if isinstance(node, Name):
            return self._cell(node.name, wanted)
        if isinstance(node, Constant):
            return self._constant(node, wanted)
        function = function_of(node)
        try:
            if function in _CHOICES:
                return self._choice(node, wanted)
            return _as_kind(self._call(node, function), kind_of(node), wanted)
        except RecursionError:
            message = "an expression is nested past the limit of Python's stack. Split it in two."
            raise RuleError(message, "LIMIT_EXCEEDED") from None

    def _choice(self, node: Call, wanted: Kind) -> Any:
        """A choice is read more than once, which would double the work at each level of nesting."""
        if (node, wanted) not in self._choices:
            outer, self._active, self.unreadable = (self._active, self.unreadable), True, {}
            choose = self._if_else if function_of(node) == "if_else" else self._coalesce
            self._choices[node, wanted] = choose(node, wanted), self.unreadable
            self._active, self.unreadable = outer
        value, unreadable = self._choices[node, wanted]
        for (name, kind), invalid in unreadable.items():
            self._note(name, kind, invalid)
        return value

    def _constant(self, node: Constant, wanted: Kind) -> Any:
        value = node.value
        if wanted in (Kind.NUMBER, Kind.DATE):
            number = (
                (date := typed_date(value)) and date.values[0] if isinstance(value, str) else value
            )
            return np.broadcast_to(np.float64("nan" if number is None else number), self.size)
        if wanted is Kind.BOOLEAN:
            return pa.repeat(pa.scalar(value, pa.bool_()), self.size)
        return pa.repeat(arrays.literal(_constant_text(value)), self.size)

    def _cell(self, name: str, wanted: Kind) -> Any:
        cells = self.batch[name]
        if wanted is Kind.TEXT:
            return cells.text
        if wanted is Kind.BOOLEAN:
            true, valid, invalid = booleans(cells)
            self._note(name, wanted, invalid)
            return from_numpy(true, valid)
        reading = cells.dates if wanted is Kind.DATE else cells.numbers
        self._note(name, wanted, reading.invalid)
        return reading.floats()

    def _note(self, name: str, wanted: Kind, invalid: Mask | None) -> None:
        if invalid is not None and (invalid := invalid & self._active).any():
            self.unreadable[name, wanted] = invalid | self.unreadable.get((name, wanted), False)

    @contextmanager
    def _only_where(self, mask: Mask) -> Iterator[None]:
        outer, self._active = self._active, mask & self._active
        yield
        self._active = outer

    def _choose(self, chosen: Mask, first: Node, other: Any, wanted: Kind) -> Any:
        with self._only_where(chosen):
            value = self.read(first, wanted)
        if isinstance(value, np.ndarray):
            return np.where(chosen, value, other)
        return pc.if_else(from_numpy(chosen), value, other)

    def _if_else(self, node: Call, wanted: Kind) -> Any:
        condition = self.read(node.arguments[0], Kind.BOOLEAN)
        true = to_mask(condition)
        value = self._constant(Constant(None), wanted)
        value = self._choose(present(condition) & ~true, node.arguments[2], value, wanted)
        return self._choose(true, node.arguments[1], value, wanted)

    def _coalesce(self, node: Call, wanted: Kind) -> Any:
        value, open_ = self._constant(Constant(None), wanted), np.ones(self.size, bool)
        for argument in node.arguments:
            with self._only_where(open_):
                chosen = open_ & ~self._is_missing(argument)
            value, open_ = self._choose(chosen, argument, value, wanted), open_ & ~chosen
        return value

    def _is_missing(self, node: Node) -> Mask:
        if isinstance(node, Name):
            cells = self.batch[node.name]
            self.met_tokens |= bool(cells.tokens.any())
            return cells.missing if self._tokens_missing else cells.missing & ~cells.tokens
        kind = kind_of(node)
        value = self.read(node, Kind.TEXT if kind in (Kind.CELL, Kind.NULL) else kind)
        if isinstance(value, np.ndarray):
            return np.isnan(value)
        return ~present(value if kind is Kind.BOOLEAN else typed_text.to_text(value))

    def cells(self, node: Node) -> Cells:
        """Any node's values as cells, to be read leniently."""
        if isinstance(node, Name):
            return self.batch[node.name]
        return Cells.of(self.read(node, Kind.TEXT))

    def _call(self, node: Call, name: str) -> Any:
        arguments = node.arguments
        if function := FUNCTIONS.get(name):
            kinds = [*function.takes, *[function.takes[-1]] * len(arguments)]
            operands = [
                self.read(argument, kind) if isinstance(kind, Kind) else listed(argument)[0]
                for argument, kind in zip(arguments, kinds, strict=False)
            ]
            return function.run(*operands)
        if name in COMPARISONS:
            return self._compare(node)
        if name in ("in", "not in"):
            found = self._among(*arguments)
            return from_numpy(found if name == "in" else ~found)
        if name in ("+", "-"):
            return self._sum(node)
        if name in AGGREGATES:
            self.read(arguments[0], kind_of(node))  # Notes the cells that the figure had to skip.
            return np.broadcast_to(np.float64(self._aggregates[node]), self.size)
        if name == "is_missing":
            return from_numpy(self._is_missing(arguments[0]))
        if name == "date":
            return self._date(*arguments)
        if kind_of(arguments[0]) in (Kind.NUMBER, Kind.BOOLEAN):
            numbers = self.read(arguments[0], Kind.NUMBER)
        else:
            numbers = self._as_number(arguments[0])
        return np.trunc(numbers) if name == "integer" else numbers

    def _leniently(self, node: Node, wanted: Kind) -> Numbers:
        """Cells, each in its column's format. An unreadable one is NaN, and no finding."""
        if isinstance(node, Call):
            self.read(node, Kind.TEXT)  # Its conditions still need what they need.
        with self._only_where(np.zeros(self.size, bool)):
            return self.read(node, wanted)  # type: ignore[no-any-return]

    def _as_number(self, node: Node) -> Numbers:
        if kind_of(node) is Kind.CELL:
            return self._leniently(node, Kind.NUMBER)
        cells = self.cells(node)
        numbers = cells.numbers.floats()
        sources = [
            self.batch.dictionary[part.name] for part in walk(node) if isinstance(part, Name)
        ]
        if cells.numbers.invalid is None or not any(map(may_have_commas, sources)):
            return numbers
        # Text cut from a cell, like the 12,5 of "12,5 kg", is in its file's format.
        text = cells.text
        if not any(map(writes_comma, sources)):
            text = arrays.only(text, ~matching(text, r"^[+-]?[1-9]\d{0,2},\d{3}$"))
        return np.where(cells.numbers.valid, numbers, Reading(*parse_numbers(text, ",")).floats())

    def _date(self, node: Node, written: Node | None = None) -> Numbers:
        if kind_of(node) is Kind.DATE:
            return self.read(node, Kind.DATE)  # type: ignore[no-any-return]
        if written is None and kind_of(node) is Kind.CELL:
            return self._leniently(node, Kind.DATE)
        cells = self.cells(node)
        if written is None or (
            cells.column.storage is not None and pa.types.is_temporal(cells.column.storage)
        ):
            return cells.dates.floats()
        return Reading(*parse_dates(cells.text, str(listed(written)[0]))[:2]).floats()

    def _among(self, node: Node, options: Node) -> Mask:
        items, cells = listed(options), self.cells(node)
        wanted = [item for item in items if not isinstance(item, bool | None)]
        if (
            wanted
            and isinstance(node, Name)
            and all(type(item) in (int, float) for item in items if item is not None)
        ):
            self._note(node.name, Kind.NUMBER, cells.numbers.invalid)
        found = cells.among(wanted)
        if listed_booleans := [item for item in items if isinstance(item, bool)]:
            true, valid, _ = booleans(cells)
            found |= np.isin(true, listed_booleans) & valid
        return found

    def _sum(self, node: Call) -> Numbers:
        first, *others = node.arguments
        combine = np.add if node.function == "+" else np.subtract
        if kind_of(node) is Kind.DATE:
            days = reduce(np.add, (self.read(other, Kind.NUMBER) for other in others))
            return combine(self.read(first, Kind.DATE), days * DAY)  # type: ignore[no-any-return]
        kinds = {kind_of(side) for side in node.arguments}
        if node.function == "-" and kinds & {Kind.DATE, Kind.TEXT}:
            return (self.read(first, Kind.DATE) - self.read(others[0], Kind.DATE)) / DAY  # type: ignore[no-any-return]
        if node.function == "-" and kinds == {Kind.CELL}:
            left, right, are_dates = self._numbers_or_dates(first, others[0])
            return (left - right) / np.where(are_dates, DAY, 1)  # type: ignore[no-any-return]
        total = self.read(first, Kind.NUMBER)
        return reduce(combine, (self.read(other, Kind.NUMBER) for other in others), total)  # type: ignore[no-any-return]

    def _numbers_or_dates(self, *sides: Node) -> tuple[Numbers, Numbers, Mask]:
        """Two cells of each record as dates if either is a date and no number, else as numbers."""
        are_dates = np.zeros(self.size, bool)
        for cells in map(self.cells, sides):
            if cells.numbers.invalid is not None:
                are_dates |= cells.numbers.invalid & cells.dates.valid
        with self._only_where(~are_dates):
            left, right = (self.read(side, Kind.NUMBER) for side in sides)
        if are_dates.any():
            left = self._choose(are_dates, sides[0], left, Kind.DATE)
            right = self._choose(are_dates, sides[1], right, Kind.DATE)
        return left, right, are_dates

    def _compare(self, node: Call) -> pa.Array:
        (first, second), kind = node.arguments, comparison_kind(node)
        relation, text_relation = _RELATIONS[node.function]
        if kind is Kind.NUMBER and isinstance(first, Name) and isinstance(second, Constant):
            cells = self.batch[first.name]
            self._note(first.name, kind, cells.numbers.invalid)
            return cells.relation(relation, second.value)  # type: ignore[arg-type]
        if kind is Kind.TEXT:
            left, right = (
                arrays.literal(normalise(str(side.value)))
                if isinstance(side, Constant) and side is second
                else self.read(side, kind)
                for side in (first, second)
            )
            return text_relation(left, right)
        if kind in (Kind.CELL, Kind.NULL) and node.function in ("==", "!="):
            equal, known = _same_cells(self.cells(first), self.cells(second))
            return from_numpy(equal if node.function == "==" else ~equal, known)
        if kind in (Kind.CELL, Kind.NULL):
            left, right, _ = self._numbers_or_dates(first, second)
        else:
            left, right = (
                _as_kind(self.read(side, kind), kind, Kind.NUMBER) for side in (first, second)
            )
        return from_numpy(relation(left, right), ~(np.isnan(left) | np.isnan(right)))


def _same_cells(left: Cells, right: Cells) -> tuple[Mask, Mask]:
    """Numbers compare as numbers and the rest as text. Beside a number, a token is missing."""
    first, second = left.numbers, right.numbers
    # Past 2**53 a float cannot tell neighbouring integers apart, but their digits can.
    equal = (
        first.valid
        & second.valid
        & (first.values == second.values)
        & (np.abs(first.floats()) < EXACT_FLOATS)
    )
    known = (
        present(left.text)
        & present(right.text)
        & ~(left.tokens & second.valid)
        & ~(right.tokens & first.valid)
    )
    return equal | to_mask(pc.equal(left.key, right.key)), known


def _constant_text(value: bool | float | str | None) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return str(value).lower().removesuffix(".0")


def _as_kind(value: Any, kind: Kind, wanted: Kind) -> Any:
    if kind is Kind.BOOLEAN and wanted is Kind.NUMBER:
        return np.where(present(value), to_mask(value), np.nan)
    if wanted is not Kind.TEXT or kind is Kind.TEXT:
        return value
    if kind is Kind.DATE:
        valid = np.abs(value) < 2.5e17  # The year 9999.
        return date_text(np.where(valid, value, 0), valid)
    return arrays.number_text(value) if kind is Kind.NUMBER else value.cast(arrays.TEXT)


class Verdict(NamedTuple):
    holds: Mask
    # Per column and wanted kind, the cells that were something else.
    unreadable: Mapping[tuple[str, Kind], Mask]
    # Records for which it holds only because a token such as `NA` was taken as missing.
    doubtful: Mask | None


def judge(condition: Expression, batch: Batch, aggregates: Mapping[Call, float]) -> Verdict:
    evaluator = Evaluator(batch, aggregates)
    holds, doubtful = evaluator.holds(condition.tree), None
    if evaluator.met_tokens:
        doubtful = holds & ~Evaluator(batch, aggregates, tokens_missing=False).holds(condition.tree)
    return Verdict(holds, evaluator.unreadable, doubtful)


class Computed(NamedTuple):
    text: pa.Array
    # Records whose value cannot be trusted, such as a sum over a cell that is no number.
    unusable: Mask | None = None
    doubtful: Mask | None = None


def compute_text(
    expression: Expression, batch: Batch, aggregates: Mapping[Call, float], target: Column
) -> Computed:
    """The expression's value as text for the column `target`, with that column's decimal mark."""
    evaluator, tree = Evaluator(batch, aggregates), expression.tree
    is_number = expression.kind is Kind.NUMBER
    # A choice may keep a cell's text, so its text and its number are two evaluations.
    is_arithmetic = is_number and isinstance(tree, Call) and function_of(tree) not in _CHOICES
    value = evaluator.read(tree, Kind.NUMBER if is_arithmetic else Kind.TEXT)
    text = arrays.number_text(value) if is_arithmetic else typed_text.to_text(value)
    unusable = np.logical_or.reduce([np.zeros(batch.size, bool), *evaluator.unreadable.values()])
    doubtful = None
    if evaluator.met_tokens:
        literally = Evaluator(batch, aggregates, tokens_missing=False).read(tree, Kind.TEXT)
        doubtful = ~arrays.same_text(text, typed_text.to_text(literally))
    if is_number:
        numbers, is_computed = value, np.ones(batch.size, bool)
        if not is_arithmetic:
            numbers = Evaluator(batch, aggregates).read(tree, Kind.NUMBER)
            is_computed = arrays.same_text(text, arrays.number_text(numbers))
        # Past 2**53 a computed number may have lost digits, so it is not written.
        unusable |= is_computed & (np.abs(numbers) >= EXACT_FLOATS)
        if writes_comma(target):
            # A branch that keeps a cell keeps its text; `1.234` there is a thousand and more.
            text = pc.if_else(
                arrays.from_numpy(is_computed), pc.replace_substring(text, ".", ","), text
            )
    return Computed(text, unusable, doubtful)
