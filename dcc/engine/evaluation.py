"""What one task does to one partition in the two passes of detection."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dcc.checks.base import Context
from dcc.checks.results import (
    Explained,
    Hits,
    NotAdministered,
    Produced,
    Unjudged,
    Yield,
    unreadable_in,
)
from dcc.engine import found as found_tables
from dcc.engine.found import Entry, Found, Mode
from dcc.engine.ids import hash_ids
from dcc.engine.pieces import Edit, Opened, patch_table
from dcc.engine.stages import Stage, Unit
from dcc.expr.evaluator import judge
from dcc.expr.syntax import Call
from dcc.model import arrays
from dcc.model.arrays import Mask
from dcc.model.batch import Batch
from dcc.runtime.store import Store, Stored, by_key, store_by_key


@dataclass(frozen=True)
class Work:
    """What all tasks of a step share."""

    stage: Stage
    aggregates: Mapping[Call, float]
    store: Store
    # The keys of the columns to keep for later passes.
    cached: tuple[int, ...] = ()
    hashes_ids: bool = False


class Evaluated(NamedTuple):
    found: Found
    # The step's new columns and its marks of what was not administered.
    edit: Edit
    summaries: Mapping[int, Stored] = {}
    cache: Stored | None = None
    id_hashes: Stored | None = None


class _Evaluation:
    """Collects what the units yield for one batch."""

    def __init__(self, work: Work, batch: Batch, earlier: Evaluated | None = None) -> None:
        self.work, self.batch = work, batch
        self.entries: list[Entry] = []
        self.evaluated = (
            earlier.found.evaluated.copy() if earlier else np.zeros(len(work.stage.units), np.int64)
        )
        self.tables = [earlier.found.stored.get()] if earlier else []
        self.added = by_key(earlier.edit.added) if earlier else {}
        stored = earlier.edit.explained if earlier else None
        self.explained = [stored.get()] if stored else []
        self.marks: dict[int, Mask] = {}
        for key, marks in by_key(earlier.edit.not_administered if earlier else None).items():
            self._mark(key, arrays.to_mask(marks))

    def _mark(self, key: int, mask: Mask) -> None:
        self.marks[key] = mask | self.marks.get(key, False)
        overlay = self.batch.overlay
        known = {**overlay.not_administered, key: mask | overlay.not_administered.get(key, False)}
        self.batch.overlay = replace(overlay, not_administered=known)

    def scope(self, unit: Unit) -> tuple[Batch, Iterable[Hits], Mask | None]:
        """The records that `when` lets through, its own findings, and its doubts about tokens."""
        if unit.condition is None:
            return self.batch, (), None
        verdict = judge(unit.condition, self.batch, self.work.aggregates)
        places = np.flatnonzero(verdict.holds)
        doubtful = None if verdict.doubtful is None else verdict.doubtful[places]
        return self.batch.take(places), unreadable_in(self.batch, verdict.unreadable), doubtful

    def run(self, number: int, fitted: Any = None) -> None:
        unit = self.work.stage.units[number]
        batch, unreadable, doubtful = self.scope(unit)
        self.evaluated[number] = batch.size
        # A check of several columns has a unit for each, but its `when` reports a cell once.
        before = self.work.stage.units[number - 1] if number else None
        told = before and (before.index, before.condition) == (unit.index, unit.condition)
        for hits in () if told else unreadable:
            self._collect(number, self.batch, hits)
        context = Context(self.work.aggregates, fitted, partial(self._found_by, batch))
        if unit.check.follows:
            # A record that it finds only by way of doubtful findings is doubtful too.
            unsure = np.ones(batch.size, bool)
            certain = replace(context, found=partial(self._found_by, batch, doubts=False))
            for result in unit.check.evaluate(batch, certain):
                if isinstance(result, Hits):
                    unsure[result.places] = False
            doubtful = unsure if doubtful is None else unsure | doubtful
        for result in unit.check.evaluate(batch, context):
            if doubtful is not None and isinstance(result, Hits):
                result.doubtful = doubtful[result.places] | (
                    False if result.doubtful is None else result.doubtful
                )
            self._collect(number, batch, result)

    def _collect(self, number: int, batch: Batch, result: Yield) -> None:
        stage = self.work.stage
        if isinstance(result, Hits):
            if len(result.places):
                unit = stage.units[number]
                self.entries.append(
                    Entry(unit.index, unit.check, batch.positions_of(result.places), result)
                )
        elif isinstance(result, Unjudged):
            self.evaluated[number] -= result.count
        elif isinstance(result, NotAdministered):
            mask = result.mask
            if batch.size < batch.span:
                mask = np.zeros(batch.span, bool)
                mask[batch.positions_of(np.flatnonzero(result.mask))] = True
            self._mark(stage.key_of(result.variable), mask)
        elif isinstance(result, Explained):
            if len(result.places):
                keys = np.full(len(result.places), stage.key_of(result.variable))
                positions = batch.positions_of(result.places)
                self.explained.append(patch_table(positions, keys, result.reasons))
        elif isinstance(result, Produced):
            values = result.values
            if batch.size < batch.span:
                values = arrays.scatter(
                    values, batch.positions_of(np.arange(batch.size)), batch.span
                )
            self.added[stage.key_of(result.variable)] = values

    def _found_by(self, batch: Batch, check_id: str, doubts: bool = True) -> Mask:
        index = [check.id for check in self.work.stage.checks].index(check_id)
        mask = np.zeros(batch.span, bool)
        for table in self.tables:
            check, position, mode = (
                arrays.to_numpy(table[name]) for name in ("check", "position", "mode")
            )
            counts = (mode == Mode.ACTIONABLE) | ((mode == Mode.DOUBTFUL) & doubts)
            mask[position[(check == index) & counts]] = True
        for entry in self.entries:
            if entry.index == index and entry.found.actionable:
                unsure = None if doubts else getattr(entry.found, "doubtful", None)
                mask[entry.positions if unsure is None else entry.positions[~unsure]] = True
        return mask[batch.positions_of(np.arange(batch.size))]

    def finish(self) -> Evaluated:
        store, checks = self.work.store, len(self.work.stage.checks)
        tables = [*self.tables, found_tables.on_records(self.entries, self.batch)]
        marks = {key: arrays.from_numpy(mask) for key, mask in self.marks.items()}
        explained = store.put(pa.concat_tables(self.explained)) if self.explained else None
        edit = Edit(None, store_by_key(store, self.added), store_by_key(store, marks), explained)
        return Evaluated(found_tables.keep(tables, checks, self.evaluated, store), edit)


def first_pass(work: Work, opened: Opened) -> Evaluated:
    """Runs the record-local checks, and summarises for the others, while the block is in cache."""
    evaluation, units = _Evaluation(work, opened.batch), work.stage.units
    summaries: dict[int, Stored] = {}
    for number in sorted(range(len(units)), key=lambda number: not units[number].check.prepares):
        unit = units[number]
        if unit.check.cross_record:
            summary: pa.Table = unit.check.summarise(
                evaluation.scope(unit)[0], Context(work.aggregates)
            )
            summaries[number] = work.store.put(summary)
        elif not unit.late:
            evaluation.run(number)
    # Hashing reads all the ids, from which the findings then take theirs.
    id_hashes = hash_ids(opened.batch, work.store) if work.hashes_ids else None
    cache = opened.keep(work.cached, work.store)
    return evaluation.finish()._replace(summaries=summaries, cache=cache, id_hashes=id_hashes)


def second_pass(
    work: Work, fitted: Mapping[int, Any], opened: Opened, earlier: Evaluated
) -> Evaluated:
    """Runs the checks that needed a fit, or the findings of others."""
    evaluation = _Evaluation(work, opened.batch, earlier)
    for number, unit in enumerate(work.stage.units):
        if unit.late:
            evaluation.run(number, fitted.get(number))
    return evaluation.finish()
