"""Decides what becomes of each finding of one partition. Actions never reach past their record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcc.actions import ACTIONS, Action, CellAction, Exclude, Flag, SetNa, Targets
from dcc.engine.found import ACTION_NAMES, NONE, Found, Mode
from dcc.engine.pieces import EXCLUDED, Edit, Opened, by_key, patch_table
from dcc.engine.stages import Stage
from dcc.expr.nodes import Call
from dcc.model import arrays, values
from dcc.model.arrays import TEXT, Ints, Mask, from_numpy
from dcc.model.batch import Batch
from dcc.model.cells import MASKED
from dcc.model.display import clipped
from dcc.model.schema import Column, Schema
from dcc.model.tables import Status
from dcc.runtime.store import Store, Stored

EXAMPLES = 3
_FLAG, _EXCLUDE, _SET_NA = (ACTION_NAMES.index(action.name) for action in (Flag, Exclude, SetNa))
# Indexed by action, with NONE as the last.
_WRITES_CELL = np.array([*(issubclass(action, CellAction) for action in ACTIONS.values()), False])
_REASONS = (
    "the check has no action",
    "the check could not read this cell, so its action does not apply",
    "the action has no value for this cell",
    "the cell already holds this value",
)
_NO_ACTION, _REPORT_ONLY, _NO_VALUE, _NO_CHANGE = range(len(_REASONS))


@dataclass(frozen=True)
class Policy:
    """What all planning tasks of a step share."""

    stage: Stage
    schema: Schema
    # Per check, its action; and per check and column, a cell action bound to that column.
    actions: Sequence[Action | None]
    bound: Mapping[tuple[int, int], Action]
    aggregates: Mapping[Call, float]
    # The checks whose values must not be shown.
    sensitive: frozenset[int]
    store: Store


class PlanFault(NamedTuple):
    """Some findings of one check that cannot be acted on."""

    check: int
    problem: str
    advice: str
    count: int  # type: ignore[assignment]
    examples: tuple[str, ...]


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
        self.faults: list[PlanFault] = []
        self._withdraw((self.mode == Mode.REPORT_ONLY) & (self.action != NONE), _REPORT_ONLY)

    def _withdraw(self, which: Mask | Ints, reason: int) -> None:
        self.action[which], self.reason[which] = NONE, reason

    def _skip(self, which: Mask | Ints, reason: int | Ints) -> None:
        self.status[which], self.reason[which] = Status.skipped, reason

    def _fault(self, where: Ints, problem: str, advice: str, shown: pa.Array | None = None) -> None:
        """`shown` holds the value to quote for each of `where`, if not the cell's."""
        shown = arrays.take(self.old, where) if shown is None else shown
        for check in np.unique(self.check[where]) if len(where) else ():
            own = np.flatnonzero(self.check[where] == check)
            codes = arrays.encode(arrays.take(shown, own))[0]
            firsts = own[np.unique(codes, return_index=True)[1][:EXAMPLES]]
            examples = tuple(self._example(int(where[i]), shown[i].as_py()) for i in firsts)
            self.faults.append(PlanFault(int(check), problem, advice, len(own), examples))

    def _example(self, index: int, value: str | None) -> str:
        variable = self.found["variable"][index].as_py()
        masked = int(self.check[index]) in self.policy.sensitive
        if self.opened is None:
            return MASKED if masked else clipped(self.found["evidence"][index].as_py(), 80)
        at = f"row {self.opened.piece.first_row + self.position[index]}" + (
            f", {variable}" if variable else ""
        )
        return at if value is None else f"{MASKED if masked else repr(clipped(value, 60))} ({at})"

    def decide(self) -> Decided:
        writes = _WRITES_CELL[self.action]
        if self.opened is None:
            advice = "Only flag applies to them: use it, or turn them off (group_mean_z: null)."
            self._fault(
                np.flatnonzero(writes | (self.action == _EXCLUDE)),
                "cannot act on findings on a group or table",
                advice,
            )
            self.action[self.action != _FLAG] = NONE
        self._fault(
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
        self._fault(
            np.flatnonzero(doubtful & (self.status <= Status.excluded)),
            "would exclude or change records because a token such as NA is taken as missing",
            "Say what it means with the read option `missing`: [NA] if it is missing, [] if it is a value.",
        )
        return self._result(new)

    def _new_values(self, doubtful: Mask) -> pa.Array:
        new = pa.nulls(len(self.found), TEXT)
        wanted = np.flatnonzero(_WRITES_CELL[self.action])
        if self.opened is None or not len(wanted):
            return new
        plain = self.action[wanted] == _SET_NA
        required = [
            c.key
            for c in self.policy.schema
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
        column, check = policy.schema.by_key[int(self.key[first])], int(self.check[first])
        if self.own[first] == NONE:
            action = policy.bound.get((check, column.key)) or policy.actions[check]
        else:
            action = ACTIONS[ACTION_NAMES[self.own[first]]]()
        assert isinstance(action, CellAction)

        def records() -> Batch:
            return opened.batch.take(opened.batch.places_of(self.position[group]))

        suggestions = arrays.take(arrays.single(self.found["suggestion"]), group)
        text, unusable, doubts = action.new_values(
            Targets(column, arrays.take(self.old, group), suggestions, records, policy.aggregates)
        )
        if doubts is not None:
            doubtful[group] |= doubts
        usable = np.ones(len(group), bool) if unusable is None else ~unusable
        if action.must_cover:
            self._fault(group[~usable], f"{action.shortfall} some values", "Add them to the map.")
        self._withdraw(group[~usable], _NO_VALUE)
        return self._fitted(arrays.only(text, usable), usable, group, column, opened)

    def _fitted(
        self, text: pa.Array, usable: Mask, group: Ints, column: Column, opened: Opened
    ) -> pa.Array:
        """The text as the column will hold it; a fault for each value that it cannot."""
        limits = [opened.piece.partition.unfit(column, text)]
        if column.storage is not None:
            kind = f"{column.storage}{'' if column.stored_as.nullable else ' and may not be empty'}"
            limits.append(
                (values.unfit(text, column.stored_as, column.storage), f"it holds {kind}")
            )
        for unfit, why in filter(None, limits):
            if len(bad := np.flatnonzero(unfit & usable)):
                self._fault(
                    group[bad],
                    f"column '{column.name}' cannot take the new value, as {why}",
                    "Choose another value.",
                    arrays.take(text, bad),
                )
                return text
        return (
            text
            if column.storage is None
            else values.to_text(values.from_text(text, column.storage))
        )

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
            self._fault(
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
        counts = np.bincount(len(Status) * self.check + self.status, minlength=len(Status) * checks)
        per_column = np.bincount(self.key[changed])
        touched = {int(key): int(per_column[key]) for key in np.flatnonzero(per_column)}
        return Decided(
            store.put(table), patch, counts.reshape(checks, len(Status)), touched, self.faults
        )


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
    policy: Policy, opened: Opened | None, found: Found, edit: Edit | None = None
) -> Decided:
    """Without `opened`, the findings are those that have no row."""
    planner = _Planner(policy, found.stored.get(), opened)
    if opened is not None and edit is not None:
        for key, added in by_key(edit.added).items():
            column = policy.stage.after.by_key[key]
            if limit := opened.piece.partition.unfit(
                column,
                values.to_text(added) if added.type == TEXT else added.slice(0, 0).cast(TEXT),
            ):
                problem = f"column '{column.name}' cannot take its values, as {limit[1]}"
                row = opened.piece.first_row + int(limit[0].argmax())
                check = next(
                    new.check_id
                    for new in policy.stage.reshape.add
                    if new.column.name == column.name
                )
                index = [known.id for known in policy.stage.checks].index(check)
                planner.faults.append(
                    PlanFault(
                        index,
                        problem,
                        "Change its expression.",
                        int(limit[0].sum()),
                        (f"row {row}",),
                    )
                )
    return planner.decide()
