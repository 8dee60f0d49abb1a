"""Detection for one step: evaluate, fit, and evaluate what needed the fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from dcc.checks.base import Check
from dcc.checks.results import Conclusions
from dcc.engine import found as found_tables
from dcc.engine import ids
from dcc.engine.aggregates import compute_aggregates
from dcc.engine.dataset import Dataset
from dcc.engine.evaluation import Work, first_pass, second_pass
from dcc.engine.found import Found
from dcc.engine.pieces import Edit
from dcc.engine.settling import settling
from dcc.engine.stages import Stage
from dcc.expr.expression import Expression
from dcc.expr.syntax import Call
from dcc.model.arrays import Ints
from dcc.model.dictionary import Dictionary
from dcc.model.lazy import lazy
from dcc.runtime.summaries import Summaries
from dcc.runtime.workers import Runtime


@dataclass(frozen=True)
class Detection:
    """The findings of one step."""

    stage: Stage
    # The step's input, scanned and with its spellings settled; and its schema as it was given.
    dataset: Dataset
    given: Dictionary
    # One per partition, and a last one for findings without a row.
    found: Sequence[Found]
    edits: Sequence[Edit]
    id_faults: ids.IdFaults
    aggregates: Mapping[Call, float]
    # By the number of the unit.
    fitted: Mapping[int, Any]

    @lazy
    def counts(self) -> Ints:
        """Findings per check and severity."""
        return reduce(np.add, (found.counts for found in self.found))

    @lazy
    def evaluated(self) -> Ints:
        """How many records each check evaluated; for one on several columns, in the fullest."""
        per_unit = np.sum([found.evaluated for found in self.found], axis=0)
        per_check = np.zeros(len(self.stage.checks), np.int64)
        np.maximum.at(
            per_check, np.array([unit.index for unit in self.stage.units], np.intp), per_unit
        )
        return per_check


def detect_step(
    dataset: Dataset,
    stage: Stage,
    runtime: Runtime,
    id_faults: ids.IdFaults | None = None,
    later: Sequence[Stage] = (),
) -> Detection:
    """`id_faults` saves looking at the ids again, where no step has changed them.

    The columns that the `later` steps read are kept for them.
    """
    if not dataset.dictionary.id_keys:
        id_faults = ids.NO_FAULTS
    return settling(
        partial(_detect, stage, later, dataset.dictionary, runtime, id_faults),
        dataset,
        stage.columns,
        runtime,
    )


def _fit(check: Check, summaries: Summaries) -> tuple[Any, list[Conclusions]]:
    fitted = check.fit(summaries)
    return fitted, list(check.conclude(fitted))


def _read_by_action(expression: Expression, check: Check, dictionary: Dictionary) -> list[str]:
    """The columns for which the planner will open the partition."""
    cell = check.cell or ""
    written = (cell if name == "value" else name for name in expression.columns())
    names = {found for name in written for found in dictionary.matches(name)}
    # It finds a cell's own text among the findings.
    is_own = names == {cell} and dictionary[cell].holds_text and not expression.aggregates()
    return [] if is_own else sorted(names)


def _read_again(stage: Stage, later: Sequence[Stage]) -> list[int]:
    """The keys of the columns that the second pass, the planner and later steps will ask for."""
    keys = []
    for step in (stage, *later):
        dictionary = step.before
        checks = [unit.check for unit in step.units if unit.late or step is not stage]
        names = [
            *(name for check in checks for name in check.columns()),
            *(dictionary.id_names if checks else ()),
        ]
        for check in (unit.check for unit in step.units):
            for expression in check.action.expressions() if check.action else ():
                names += _read_by_action(expression, check, dictionary)
        keys += [dictionary[name].key for name in names]
    return keys


def _detect(
    stage: Stage,
    later: Sequence[Stage],
    given: Dictionary,
    runtime: Runtime,
    id_faults: ids.IdFaults | None,
    dataset: Dataset,
) -> Detection:
    store, units = runtime.store, stage.units
    aggregates = compute_aggregates(
        dataset, (e for unit in units for e in unit.check.expressions()), runtime
    )
    cached = dataset.worth_keeping(_read_again(stage, later))
    work = Work(stage, aggregates, store, cached, hashes_ids=id_faults is None)
    results = list(dataset.map(runtime, "Checking", partial(first_pass, work)))
    dataset = dataset.with_caches([result.cache for result in results], store)
    pieces = dataset.pieces()

    fits = {
        number: runtime.submit(
            _fit,
            unit.check,
            Summaries(
                [(r.summaries[number], p.first_row) for r, p in zip(results, pieces, strict=True)],
                store,
            ),
        )
        for number, unit in enumerate(units)
        if unit.check.cross_record
    }
    if id_faults is None:
        hashes = [result.id_hashes for result in results if result.id_hashes]
        id_faults = ids.confirm(
            dataset, hashes, runtime.submit(ids.suspect_hashes, hashes, store).result(), runtime
        )
    fitted = {number: future.result()[0] for number, future in fits.items()}
    # The summaries have served, and their memory is better spent on findings.
    results = [result._replace(summaries={}, id_hashes=None) for result in results]
    conclusions = [
        (units[n].index, units[n].check, found)
        for n, future in fits.items()
        for found in future.result()[1]
    ]
    if any(unit.late for unit in units):
        results = list(
            dataset.map(runtime, "Comparing records", partial(second_pass, work, fitted), results)
        )
    rowless = found_tables.on_no_record(conclusions, dataset.dictionary)
    last = found_tables.keep([rowless], len(stage.checks), np.zeros(len(units), np.int64), store)
    found = [*(result.found for result in results), last]
    return Detection(
        stage,
        dataset,
        given,
        found,
        [result.edit for result in results],
        id_faults,
        aggregates,
        fitted,
    )
