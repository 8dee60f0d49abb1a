"""Keeps value labels and missing codes true of the cells that a step recodes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow.compute as pc

from dcc.actions import Recode
from dcc.checks.base import Check
from dcc.engine.decide import ChunkPlan
from dcc.engine.plan import Outcome
from dcc.model import arrays
from dcc.model.dictionary import Column
from dcc.model.labels import after_recode, canonical
from dcc.model.values.cells import Cells
from dcc.runtime.workers import Runtime
from dcc.steps.base import Transform
from dcc.table import EXCLUDED, OpenChunk


def relabelled(outcome: Outcome, runtime: Runtime) -> Iterator[Column]:
    """The step's input columns whose labels or codes its recodes change."""
    dictionary, moves = outcome.planned.dictionary, _moves(outcome)
    if not moves:
        return
    task = partial(_staying, moves)
    found = list(outcome.planned.map(runtime, "Reading", task, outcome.plans[:-1]))
    corrects = bool(outcome.step.written.any())
    for name, own in moves.items():
        staying = set().union(*(chunk[name] for chunk in found))
        changed = {canonical(old) for old, new in own.items() if new != old}
        # Where a check recodes only some of a value's cells, it moves them to the labels' scale.
        if not (corrects and changed & set(map(canonical, staying))):
            yield after_recode(dictionary[name], own, staying, corrects)


def _moves(outcome: Outcome) -> dict[str, dict[str, str | None]]:
    """The recode map of each column that has labels or codes."""
    moves: dict[str, dict[str, str | None]] = {}
    for unit in outcome.step.units:
        rule, action = unit.rule, outcome.step.actions[unit.index]
        if rule.cell is None or rule.cell not in outcome.planned.dictionary:
            continue
        column = outcome.planned.dictionary[rule.cell]
        own: Mapping[str, str | None] = {}
        if isinstance(rule, Transform):
            own = rule.recodes
        elif isinstance(rule, Check) and isinstance(action, Recode) and rule.when is None:
            own = action.mapping if column.key in outcome.changed else {}
        if own and (column.value_labels or column.codes or column.missing):
            moves[rule.cell] = {**own, **moves.get(rule.cell, {})}
    return moves


def _staying(
    moves: Mapping[str, Mapping[str, str | None]], opened: OpenChunk, plan: ChunkPlan
) -> dict[str, set[str]]:
    """Which of each map's old and new values are in cells that the step leaves alone."""
    batch, changes, found = opened.batch, plan.changes and plan.changes.get(), {}
    for name, own in moves.items():
        cells = batch[name]
        stored = cells.stored
        if changes:
            keys, positions = (arrays.to_numpy(changes[part]) for part in ("key", "position"))
            touched = positions[(keys == cells.column.key) | (keys == EXCLUDED)]
            left = np.ones(batch.size, bool)
            left[batch.places_of(touched)] = False
            stored = stored.filter(arrays.from_numpy(left))
        values = Cells.of(pc.unique(stored), cells.column)
        named = {value for value in (*own, *own.values()) if value}
        found[name] = {value for value in named if values.written_as([value]).any()}
    return found
