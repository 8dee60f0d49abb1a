"""What checks and actions need from an expression, beyond its value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.expr.evaluator import Evaluator
from dcc.expr.expression import Expression
from dcc.expr.nodes import Call, Kind
from dcc.model import arrays
from dcc.model.arrays import Mask
from dcc.model.batch import Batch
from dcc.model.dictionary import Column
from dcc.model.values import typed_text
from dcc.model.values.numbers import EXACT_FLOATS
from dcc.model.values.spelling import writes_comma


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
    evaluator = Evaluator(batch, aggregates)
    text = typed_text.to_text(evaluator.read(expression.tree, Kind.TEXT))
    unusable = np.logical_or.reduce([np.zeros(batch.size, bool), *evaluator.unreadable.values()])
    doubtful = None
    if evaluator.met_tokens:
        literally = Evaluator(batch, aggregates, tokens_missing=False).read(
            expression.tree, Kind.TEXT
        )
        doubtful = ~arrays.same_text(text, typed_text.to_text(literally))
    if expression.kind is Kind.NUMBER:
        # Past 2**53 a result may have lost digits, so it is not written. A cell kept as it is may
        # be.
        numbers = Evaluator(batch, aggregates).read(expression.tree, Kind.NUMBER)
        is_computed = arrays.same_text(text, arrays.number_text(numbers))
        unusable |= is_computed & (np.abs(numbers) >= EXACT_FLOATS)
        if writes_comma(target):
            # A branch that keeps a cell keeps its spelling; `1.234` there is a thousand and more.
            text = pc.if_else(
                arrays.from_numpy(is_computed), pc.replace_substring(text, ".", ","), text
            )
    return Computed(text, unusable, doubtful)
