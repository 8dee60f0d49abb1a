"""Plans one step: from findings and actions to a patch, or to the list of its faults."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial, reduce

import numpy as np

from dcc.actions import Action, CellAction, Repair
from dcc.engine.aggregates import compute_aggregates
from dcc.engine.dataset import Dataset
from dcc.engine.decisions import Decided, Policy, decide, reconsider
from dcc.engine.detect import Detection
from dcc.engine.faults import merged
from dcc.engine.masking import sensitive_after, sensitive_checks
from dcc.engine.settling import carried_over, settling
from dcc.engine.stages import with_sensitive
from dcc.errors import RuleError
from dcc.model.arrays import Ints
from dcc.model.findings import SEVERITIES, Status
from dcc.model.lazy import lazy
from dcc.ruleset.model import Ruleset
from dcc.runtime.workers import Runtime
from dcc.steps.base import Reshape


@dataclass(frozen=True, eq=False)
class Job:
    """One application of a ruleset, with all that is needed to repeat it."""

    ruleset: Ruleset
    id_var: tuple[str, ...]
    actions: Mapping[str, Action]
    timestamp: datetime


@dataclass(frozen=True, eq=False)
class Outcome:
    """A step's findings, each with its fate."""

    job: Job
    detection: Detection
    # Per check.
    actions: Sequence[Action | None]
    # One beside each of the detection's `found`.
    decided: Sequence[Decided]

    @lazy
    def counts(self) -> Ints:
        """Findings per check and status."""
        return reduce(np.add, (decided.counts for decided in self.decided))

    @property
    def excluded(self) -> int:
        return int(self.counts[:, Status.excluded].sum())

    @lazy
    def changed(self) -> Counter[int]:
        """Changed cells per column key."""
        total = Counter[int]()
        for decided in self.decided:
            total.update(decided.changed)
        return total


def plan_step(detection: Detection, job: Job, runtime: Runtime) -> tuple[Dataset, list[str]]:
    """The step's output, which only describes the changes, and the plan's faults."""
    stage, dictionary = detection.stage, detection.dataset.dictionary
    actions = [
        job.actions.get(check.id) if written else check.action
        for check, written in zip(stage.checks, stage.written, strict=True)
    ]
    bound, problems = _bind_actions(detection, actions)
    usable = [None if index in problems else action for index, action in enumerate(actions)]
    expressions = [expression for action in bound.values() for expression in action.expressions()]
    sensitive = sensitive_checks(stage, actions, dictionary.sensitive)
    past = detection.dataset.history
    reviews = [o.detection.found for o in past if o.detection.stage.step.reviews]
    reviewed = [[found[n] for found in reviews] for n in range(len(detection.edits))]

    def attempt(dataset: Dataset) -> tuple[Dataset, list[Decided]]:
        aggregates = compute_aggregates(dataset, expressions, runtime, detection.aggregates)
        policy = Policy(
            stage, dataset.dictionary, usable, bound, aggregates, sensitive, runtime.store
        )
        *per_piece, rowless = detection.found
        decided = list(
            dataset.map(
                runtime, "Planning", partial(decide, policy), per_piece, detection.edits, reviewed
            )
        )
        return dataset, [*decided, runtime.call(decide, policy, None, rowless)]

    used = {name for expression in expressions for name in expression.columns()}
    dataset, decided = settling(attempt, detection.dataset, used, runtime)
    faults = [(index, message) for index, message in problems.items()] + merged(
        [f for d in decided for f in d.faults]
    )
    messages = [
        f"{job.ruleset.place_of(stage.checks[index], stage.step)._replace(owner=f'check {stage.checks[index].id}', key='')}: {message}"
        for index, message in sorted(faults)
    ]
    pieces = [
        piece.edited(edit._replace(patch=choice.patch))
        for piece, edit, choice in zip(dataset.pieces(), detection.edits, decided, strict=False)
    ]
    outcome = Outcome(job, detection, actions, decided)
    after = _proven(outcome).apply(carried_over(dataset.dictionary, detection.given))
    after = with_sensitive(after, sensitive_after(stage, actions, dictionary.sensitive))
    if stage.step.reviews:
        past = tuple(_reconsidered(earlier, detection, runtime) for earlier in past)
    return replace(
        dataset.with_pieces(pieces, runtime.store), dictionary=after, history=(*past, outcome)
    ), messages


def _bind_actions(
    detection: Detection, actions: Sequence[Action | None]
) -> tuple[dict[tuple[int, int], CellAction], dict[int, str]]:
    """Cell actions bound to their columns, and the faults that show before any finding."""
    dictionary, bound, problems = detection.dataset.dictionary, {}, {}
    for unit in detection.stage.units:
        action, check = actions[unit.index], unit.check
        if not isinstance(action, CellAction):
            continue
        if isinstance(action, Repair) and not check.suggests:
            problems[unit.index] = (
                f"a {check.type} check suggests no value, so it cannot repair. Use set_na, "
                "recode or set."
            )
        elif check.cell is not None:
            try:
                bound[unit.index, dictionary[check.cell].key] = action.bind(dictionary, check.cell)
            except RuleError as error:
                problems[unit.index] = f"action {action.name}: {error.message}"
        elif not check.suggests:
            advice = "Use flag or exclude" + (
                ", or give the check a `variable`." if hasattr(check, "variable") else "."
            )
            problems[unit.index] = (
                f"{action.name} changes a cell, but this check's findings are on whole records. "
                f"{advice}"
            )
    return bound, problems


def _reconsidered(outcome: Outcome, review: Detection, runtime: Runtime) -> Outcome:
    """An earlier step's outcome, with the findings settled that a review keeps."""
    if not outcome.counts[:, [Status.flagged, Status.unhandled]].any():
        return outcome
    items = list(zip(outcome.detection.found, outcome.decided, review.found, strict=True))
    task = partial(reconsider, outcome.detection.stage, store=runtime.store)
    return replace(outcome, decided=list(runtime.map("Planning", task, items)))


def _proven(outcome: Outcome) -> Reshape:
    """The step's change of columns, without the type of a column in which some cells lack it."""
    reshape, checks = outcome.detection.stage.reshape, outcome.detection.stage.checks
    failed = outcome.detection.counts[:, SEVERITIES.index("fail")]
    untrue = {check.id for check, count in zip(checks, failed, strict=True) if count}
    untyped = {
        name: {**reshape.describe[name], "declared_type": None}
        for name, check_id in reshape.typed_by.items()
        if check_id in untrue
    }
    return replace(reshape, describe={**reshape.describe, **untyped})
