"""Follows sensitive values through checks, actions and new columns."""

from __future__ import annotations

from collections.abc import Sequence

from dcc.actions import Action, CellAction
from dcc.engine.stages import Stage
from dcc.model.masking import StepMask


def _reads(stage: Stage, index: int, action: Action | None) -> list[str]:
    names = [name for check in stage.units_of[index] for name in check.columns()]
    for expression in action.expressions() if action else ():
        names += [found for name in expression.columns() for found in stage.before.matches(name)]
    return names


def sensitive_checks(
    stage: Stage, actions: Sequence[Action | None], keys: frozenset[int]
) -> frozenset[int]:
    """The checks whose evidence or new values may show a sensitive cell."""
    if not keys:
        return frozenset()
    hidden_ids = bool(keys.intersection(stage.before.id_keys))
    return frozenset(
        index
        for index, action in enumerate(actions)
        if any(stage.before[name].key in keys for name in _reads(stage, index, action))
        or (hidden_ids and stage.checks[index].cites_ids)
    )


def sensitive_after(
    stage: Stage, actions: Sequence[Action | None], keys: frozenset[int]
) -> frozenset[int]:
    """The sensitive columns after the step: also those that it computes from sensitive ones."""
    if not keys:
        return keys
    spread = set(keys)
    for new in stage.reshape.add:
        if any(stage.before[name].key in keys for name in new.inputs):
            spread.add(stage.key_of(new.column.name))
    for index, action in enumerate(actions):
        expressions = action.expressions() if isinstance(action, CellAction) else ()
        sources = [
            found
            for e in expressions
            for name in e.columns()
            for found in stage.before.matches(name)
        ]
        if any(stage.before[name].key in keys for name in sources):
            spread.update(
                stage.before[check.cell].key for check in stage.units_of[index] if check.cell
            )
    return frozenset(spread)


def step_mask(stage: Stage, actions: Sequence[Action | None], keys: frozenset[int]) -> StepMask:
    """What to hide of this step's rows, given the keys that are sensitive by the end of the job."""
    return StepMask(
        ids=bool(keys.intersection(stage.before.id_keys)),
        variables=tuple(
            dict.fromkeys(c.name for c in (*stage.before, *stage.after) if c.key in keys)
        )
        if keys
        else (),
        checks=tuple(
            stage.checks[index].id for index in sorted(sensitive_checks(stage, actions, keys))
        ),
    )
