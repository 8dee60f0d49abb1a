"""The whole-column figures of expressions, such as `mean(score)`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from dcc.engine.dataset import Dataset
from dcc.engine.pieces import Opened
from dcc.expr.evaluator import Evaluator
from dcc.expr.expression import Expression, aggregates_in
from dcc.expr.functions import kind_of
from dcc.expr.syntax import Call, Kind, Node
from dcc.model import arrays
from dcc.runtime.store import Store, Stored
from dcc.runtime.summaries import Summaries
from dcc.runtime.workers import Runtime


def _values(
    operands: list[Node], known: Mapping[Call, float], store: Store, opened: Opened
) -> list[Stored]:
    evaluator, stored = Evaluator(opened.batch, known), []
    for operand in operands:
        values = evaluator.read(
            operand, Kind.DATE if kind_of(operand) is Kind.DATE else Kind.NUMBER
        )
        stored.append(store.put(pa.table({"value": arrays.from_numpy(values[~np.isnan(values)])})))
    return stored


def _figures(calls: list[Call], summaries: Summaries) -> dict[Call, float]:
    values = summaries.stream()
    return {call: values.figure(call.function) for call in calls}


def compute_aggregates(
    dataset: Dataset,
    expressions: Iterable[Expression],
    runtime: Runtime,
    known: Mapping[Call, float] | None = None,
) -> dict[Call, float]:
    """One pass for each level of nesting, as in `mean(abs(x - mean(x)))`."""
    figures = dict(known or {})
    wanted = dict.fromkeys(call for expression in expressions for call in expression.aggregates())
    while pending := [call for call in wanted if call not in figures]:
        by_operand: dict[Node, list[Call]] = {}
        for call in pending:
            if all(inner in figures for inner in aggregates_in(call.arguments[0])):
                by_operand.setdefault(call.arguments[0], []).append(call)
        task = partial(_values, list(by_operand), dict(figures), runtime.store)
        per_operand = zip(*dataset.map(runtime, "Summarising", task), strict=True)
        for calls, parts in zip(by_operand.values(), per_operand, strict=True):
            summaries = Summaries([(part, 0) for part in parts], runtime.store)
            figures |= runtime.submit(_figures, calls, summaries).result()
    return figures
