"""Learns from all records: each chunk is summarised, and the summaries are fitted once.

Cross-record checks, the aggregates of expressions and the search for repeated ids all go this way.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from dcc.checks.base import Context, Fitter
from dcc.expr.evaluator import Evaluator
from dcc.expr.expression import Expression, aggregates_in
from dcc.expr.functions import kind_of
from dcc.expr.syntax import Call, Kind, Node
from dcc.model import arrays
from dcc.model.batch import Batch
from dcc.runtime.store import Store, Stored
from dcc.runtime.summaries import Summaries
from dcc.runtime.workers import Runtime
from dcc.table import OpenChunk, Table


def start_fit(
    fitter: Fitter, parts: Sequence[Stored], table: Table, runtime: Runtime
) -> Future[Any]:
    """Fits on a worker. `parts` holds the summary of each of the table's chunks."""
    rows = (chunk.first_row for chunk in table.chunks())
    return runtime.submit(fitter.fit, Summaries(list(zip(parts, rows, strict=True)), runtime.store))


def summarise(
    fitters: Sequence[Fitter],
    table: Table,
    runtime: Runtime,
    known: Mapping[Call, float] | None = None,
) -> list[Sequence[Stored]]:
    """Each fitter's summaries, in a pass of their own. Detection summarises in its first pass."""
    task = partial(_summarise, fitters, Context(dict(known or {})), runtime.store)
    return list(zip(*table.map(runtime, "Summarising", task), strict=True))


def _summarise(
    fitters: Sequence[Fitter], context: Context, store: Store, opened: OpenChunk
) -> list[Stored]:
    return [store.put(fitter.summarise(opened.batch, context)) for fitter in fitters]


@dataclass(frozen=True)
class _Aggregates:
    """The calls on one operand, such as `mean(x)` and `sd(x)`."""

    operand: Node
    calls: Sequence[Call]

    def summarise(self, batch: Batch, context: Context) -> pa.Table:
        kind = Kind.DATE if kind_of(self.operand) is Kind.DATE else Kind.NUMBER
        values = Evaluator(batch, context.aggregates).read(self.operand, kind)
        return pa.table({"value": arrays.from_numpy(values[~np.isnan(values)])})

    def fit(self, summaries: Summaries) -> dict[Call, float]:
        values = summaries.stream()
        return {call: values.figure(call.function) for call in self.calls}


def fit_aggregates(
    expressions: Iterable[Expression],
    table: Table,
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
        fitters = [_Aggregates(*pair) for pair in by_operand.items()]
        for fitter, parts in zip(fitters, summarise(fitters, table, runtime, figures), strict=True):
            figures |= start_fit(fitter, parts, table, runtime).result()
    return figures
