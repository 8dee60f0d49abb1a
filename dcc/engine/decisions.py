"""Decides what becomes of each finding of one partition. Actions never reach past their record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcc.actions import ACTIONS, Action, CellAction, Exclude, Flag, SetNa, Targets
from dcc.engine.faults import Faults, PlanFault
from dcc.engine.fitting import fitted, new_column_faults
from dcc.engine.found import ACTION_NAMES, NONE, Found, Mode
from dcc.engine.kept import kept_findings
from dcc.engine.pieces import EXCLUDED, Edit, Opened, patch_table
from dcc.engine.stages import Stage
from dcc.expr.syntax import Call
from dcc.model import arrays
from dcc.model.arrays import TEXT, Ints, Mask, from_numpy
from dcc.model.batch import Batch, Overlay
from dcc.model.dictionary import Column, Dictionary
from dcc.model.findings import Status
from dcc.model.values.cells import Cells
from dcc.runtime.store import Store, Stored

_FLAG, _EXCLUDE, _SET_NA = (ACTION_NAMES.index(action.name) for action in (Flag, Exclude, SetNa))
# Indexed by action, with NONE as the last.
_WRITES_CELL = np.array([*(issubclass(action, CellAction) for action in ACTIONS.values()), False])
KEPT_IN_REVIEW = "kept in review"
_REASONS = (
    "the check has no action",
    "the check could not read this cell, so its action does not apply",
    "the action has no value for this cell",
    "the cell already holds this value",
    KEPT_IN_REVIEW,
)
_NO_ACTION, _REPORT_ONLY, _NO_VALUE, _NO_CHANGE, KEPT = range(len(_REASONS))


@dataclass(frozen=True)
class Policy:
    """What all planning tasks of a step share."""

    stage: Stage
    dictionary: Dictionary
    # Per check, its action; and per check and column, a cell action bound to that column.
    actions: Sequence[Action | None]
    bound: Mapping[tuple[int, int], Action]
    aggregates: Mapping[Call, float]
    # The checks whose values must not be shown.
    sensitive: frozenset[int]
    store: Store


class Decided(NamedTuple):
    # Beside each finding its `action`, `status`, `reason` and `new_value`.
    stored: Stored
    patch: Stored | None
    # Findings per check and status, and the changed cells per column key.
    counts: Ints
    changed: Mapping[int, int]
    faults: Sequence[PlanFault]


class _Planner:
    def __init__(self, policy: Policy, found: pa.Table, opened: Opened | None) -> None:
        self.policy, self.found, self.opened = policy, found, opened
        self.check, self.position, self.key, self.mode, self.own = (
            arrays.to_numpy(found[name])
            for name in ("check", "position", "key", "mode", "own_action")
        )
        self.old = arrays.single(found["value"])
        per_check = np.array(
            [NONE if a is None else ACTION_NAMES.index(a.name) for a in policy.actions], np.int8
        )
        self.action = np.where(self.own == NONE, per_check[self.check], self.own)
        self.reason = np.where(self.action == NONE, _NO_ACTION, NONE).astype(np.int32)
        self.status = np.full(len(found), Status.unhandled, np.int8)
        first_row = None if opened is None else opened.piece.first_row
        self.faults = Faults(found, first_row, policy.sensitive)
        self._withdraw((self.mode == Mode.REPORT_ONLY) & (self.action != NONE), _REPORT_ONLY)

    def _withdraw(self, which: Mask | Ints, reason: int) -> None:
        self.action[which], self.reason[which] = NONE, reason

    def _skip(self, which: Mask | Ints, reason: int | Ints) -> None:
        self.status[which], self.reason[which] = Status.skipped, reason

    def decide(self, reviews: Sequence[Found]) -> Decided:
        stage = self.policy.stage
        kept = kept_findings(self.found, [check.id for check in stage.checks], reviews)
        # What a reviewer has kept is neither changed nor excluded by the check that found it.
        written = stage.written[self.check]
        self._withdraw(kept & written & (self.action != _FLAG), KEPT)
        writes = _WRITES_CELL[self.action]
        if self.opened is None:
            advice = "Only flag applies to them: use it, or turn them off (group_mean_z: null)."
            self.faults.note(
                np.flatnonzero(writes | (self.action == _EXCLUDE)),
                "cannot act on findings on a group or table",
                advice,
            )
            self.action[self.action != _FLAG] = NONE
        self.faults.note(
            np.flatnonzero(_WRITES_CELL[self.action] & (self.key == NONE)),
            "cannot change a cell, as the findings are on whole records",
            "Use flag or exclude, or give the check a `variable`.",
        )
        self.action[writes & (self.key == NONE)] = NONE
        doubtful = self.mode == Mode.DOUBTFUL
        new = self._new_values(doubtful)
        self.status[self.action == _FLAG] = Status.flagged
        self._exclude()
        self._change(new)
        self.faults.note(
            np.flatnonzero(doubtful & (self.status <= Status.excluded)),
            "would exclude or change records because a token such as NA is taken as missing",
            "Say what it means with the read option `missing`: [NA] if it is missing, "
            "[] if it is a value.",
        )
        _settle(kept, written, self.status, self.reason)
        return self._result(new)

    def _new_values(self, doubtful: Mask) -> pa.Array:
        new = pa.nulls(len(self.found), TEXT)
        wanted = np.flatnonzero(_WRITES_CELL[self.action])
        if self.opened is None or not len(wanted):
            return new
        plain = self.action[wanted] == _SET_NA
        required = [
            c.key
            for c in self.policy.dictionary
            if c.stored_as is not None and not c.stored_as.nullable
        ]
        wanted = (
            wanted[~plain | np.isin(self.key[wanted], required)] if required else wanted[~plain]
        )
        kinds = (
            (self.check[wanted].astype(np.int64) << 40)
            + (self.key[wanted].astype(np.int64) << 8)
            + self.action[wanted]
        )
        order = np.argsort(kinds, kind="stable")
        groups = (
            np.split(wanted[order], np.flatnonzero(np.diff(kinds[order])) + 1)
            if len(wanted)
            else []
        )
        texts = [self._computed(group, doubtful, self.opened) for group in groups]
        return arrays.scatter(pa.concat_arrays(texts), wanted[order], len(new)) if texts else new

    def _computed(self, group: Ints, doubtful: Mask, opened: Opened) -> pa.Array:
        """The new text for findings of one check, in one column, under one action."""
        policy, first = self.policy, group[0]
        column, check = policy.dictionary.by_key[int(self.key[first])], int(self.check[first])
        if self.own[first] == NONE:
            action = policy.bound.get((check, column.key)) or policy.actions[check]
        else:
            action = ACTIONS[ACTION_NAMES[self.own[first]]]()
        assert isinstance(action, CellAction)

        old = arrays.take(self.old, group)

        def own_cells(column: Column) -> Cells:
            return Cells.of(old, column)

        def records() -> Batch:
            read = {name for expression in action.expressions() for name in expression.columns()}
            if column.holds_text and read <= {column.name}:
                # The findings hold these cells' text, so the partition need not be read.
                return Batch.over(own_cells, policy.dictionary, Overlay(), 1, len(group))
            return opened.batch.take(opened.batch.places_of(self.position[group]))

        suggestions = arrays.take(arrays.single(self.found["suggestion"]), group)
        text, unusable, doubts = action.new_values(
            Targets(column, old, suggestions, records, policy.aggregates)
        )
        if doubts is not None:
            doubtful[group] |= doubts
        usable = np.ones(len(group), bool) if unusable is None else ~unusable
        if action.must_cover:
            self.faults.note(
                group[~usable], f"{action.shortfall} some values", "Add them to the map."
            )
        self._withdraw(group[~usable], _NO_VALUE)
        return fitted(arrays.only(text, usable), usable, group, column, opened, self.faults)

    def _exclude(self) -> None:
        writes = _WRITES_CELL[self.action]
        self.status[writes] = Status.changed
        excluding = np.flatnonzero(self.action == _EXCLUDE)
        if self.opened is None or not len(excluding):
            return
        # Findings are in check order, so an index is also a moment.
        first = np.full(self.opened.size, len(self.action))
        np.minimum.at(first, self.position[excluding], excluding)
        self.status[excluding] = Status.excluded
        cause = first[self.position]
        too_late = (cause < np.arange(len(cause))) & (writes | (self.action == _EXCLUDE))
        self._skip(too_late, len(_REASONS) + self.check[cause[too_late]])

    def _change(self, new: pa.Array) -> None:
        self._skip((self.status == Status.changed) & arrays.same_text(self.old, new), _NO_CHANGE)
        changing = np.flatnonzero(self.status == Status.changed)
        cells = (self.key[changing].astype(np.int64) << 32) + self.position[changing]
        order = np.argsort(cells, kind="stable")
        starts = arrays.run_starts(cells[order])
        if starts.all():
            return
        changing = changing[order]
        later, first = (
            changing[~starts],
            changing[np.maximum.accumulate(np.arange(len(starts)) * starts)][~starts],
        )
        self._skip(later, len(_REASONS) + len(self.policy.actions) + self.check[first])
        differs = ~arrays.same_text(arrays.take(new, later), arrays.take(new, first))
        for rival in np.unique(self.check[first[differs]]):
            self.faults.note(
                np.sort(later[differs & (self.check[first] == rival)]),
                f"gives cells another value than check {self.policy.stage.checks[rival].id} does",
                "Narrow one of them with `when`, or put them in separate steps.",
            )

    def _result(self, new: pa.Array) -> Decided:
        store, checks = self.policy.store, len(self.policy.actions)
        changed = self.status == Status.changed
        new = arrays.only(new, changed)
        table = pa.table(
            {
                "action": from_numpy(self.action),
                "status": from_numpy(self.status),
                "reason": from_numpy(self.reason),
                "new_value": new,
            }
        )
        effective = np.flatnonzero(self.status <= Status.excluded)
        keys = np.where(changed, self.key, EXCLUDED)[effective]
        patch = (
            store.put(patch_table(self.position[effective], keys, arrays.take(new, effective)))
            if len(effective)
            else None
        )
        counts = _counted(self.check, self.status, checks)
        per_column = np.bincount(self.key[changed])
        touched = {int(key): int(per_column[key]) for key in np.flatnonzero(per_column)}
        return Decided(store.put(table), patch, counts, touched, self.faults.noted)


def reasons(stage: Stage) -> pa.Array:
    """The text for each number in the column `reason`."""
    ids = [check.id for check in stage.checks]
    return arrays.texts(
        [
            *_REASONS,
            *(f"already excluded by {id_}" for id_ in ids),
            *(f"already changed by {id_}" for id_ in ids),
        ]
    )


def decide(
    policy: Policy,
    opened: Opened | None,
    found: Found,
    edit: Edit | None = None,
    reviews: Sequence[Found] = (),
) -> Decided:
    """Without `opened`, the findings are those that have no row.

    `reviews` holds the partition's findings in the corrections steps before this one.
    """
    planner = _Planner(policy, found.stored.get(), opened)
    if opened is not None and edit is not None:
        planner.faults.noted += new_column_faults(policy.stage, opened, edit)
    return planner.decide(reviews)


def reconsider(stage: Stage, item: tuple[Found, Decided, Found], store: Store) -> Decided:
    """An earlier step's decisions, once a review has kept some of the findings that it left."""
    found, decided, review = item
    table = found.stored.get()
    kept = kept_findings(table, [check.id for check in stage.checks], [review])
    if not kept.any():
        return decided
    before, check = decided.stored.get(), arrays.to_numpy(table["check"])
    status, reason = (arrays.to_numpy(before[name]).copy() for name in ("status", "reason"))
    _settle(kept, stage.written[check], status, reason)
    after = {name: before[name] for name in before.column_names}
    after |= {"status": from_numpy(status), "reason": from_numpy(reason)}
    return decided._replace(
        stored=store.put(pa.table(after)), counts=_counted(check, status, len(stage.checks))
    )


def _settle(kept: Mask, written: Mask, status: Ints, reason: Ints) -> None:
    """A kept finding is no longer unhandled. A flag stays in the log, and says that it was kept."""
    unhandled = kept & (status == Status.unhandled)
    reason[unhandled | (kept & written & (status == Status.flagged))] = KEPT
    status[unhandled] = Status.skipped


def _counted(check: Ints, status: Ints, checks: int) -> Ints:
    counts = np.bincount(len(Status) * check + status, minlength=len(Status) * checks)
    return counts.reshape(checks, len(Status))
