"""Takes a dataset through the steps of a ruleset. Each sees the output of the one before."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dcc.actions import Action
from dcc.engine import ids
from dcc.engine.dataset import Dataset
from dcc.engine.detect import Detection, detect_step
from dcc.engine.masking import sensitive_after
from dcc.engine.plan import Job, plan_step
from dcc.engine.stages import Stage, bind, sensitive_keys, with_sensitive
from dcc.errors import DccWarning, PlanError, RuleError, plural, suggest
from dcc.model import arrays
from dcc.model.values.cells import MASKED
from dcc.ruleset.convert import to_rule
from dcc.ruleset.model import Ruleset
from dcc.runtime.workers import Runtime

_LISTED_COLUMNS = re.compile(r"(?s)The columns are: .*")


@dataclass(frozen=True)
class Prepared:
    """A dataset under a ruleset's read options and ids, with the rules bound to its columns."""

    dataset: Dataset
    stages: Sequence[Stage]


def prepare(
    dataset: Dataset, ruleset: Ruleset, id_var: Sequence[str] | None, chunk_size: int | None
) -> Prepared:
    try:
        return _prepare(dataset, ruleset, id_var, chunk_size)
    except RuleError as error:
        if all(map(dataset.dictionary.matches, ruleset.file.sensitive or ())):
            raise
        # If a record was taken for the header, the columns' names are sensitive values.
        message, *problems = (
            _LISTED_COLUMNS.sub("Check the header.", text)
            for text in (error.message, *error.problems)
        )
        raise RuleError(message, error.code, problems) from None


def _prepare(
    dataset: Dataset, ruleset: Ruleset, id_var: Sequence[str] | None, chunk_size: int | None
) -> Prepared:
    dataset = dataset.with_options(ruleset.file.read).chunked(chunk_size)
    # An earlier step may have renamed the id, which stays the id.
    inherited = dataset.history and dataset.history[-1].job.id_var == tuple(
        id_var or ruleset.id_var or ()
    )
    dataset = dataset if inherited else dataset.with_ids(id_var or ruleset.id_var)
    for name in dataset.dictionary.id_names:
        if not dataset.dictionary[name].readable:
            raise RuleError(
                f"id_var: column '{name}' holds {dataset.dictionary[name].storage}, which is no id"
            )
    past = [outcome.detection.stage for outcome in dataset.history]
    stages = bind(ruleset, dataset.dictionary, past)
    keys = sensitive_keys(ruleset, stages, past)
    # A column may be called sensitive only now, after earlier steps have computed others from it.
    for outcome in dataset.history:
        keys = sensitive_after(outcome.detection.stage, outcome.actions, keys)
    return Prepared(replace(dataset, dictionary=with_sensitive(dataset.dictionary, keys)), stages)


def _known_id_faults(dataset: Dataset) -> ids.IdFaults | None:
    if not dataset.history:
        return None

    def meaning(data: Dataset, key: int) -> object:
        return data.dictionary.by_key[key].codes, data.dictionary.by_key[key].missing

    last = dataset.history[-1]
    same_ids = last.detection.dataset.dictionary.id_keys == dataset.dictionary.id_keys
    untouched = all(
        meaning(last.detection.dataset, key) == meaning(dataset, key) and key not in last.changed
        for key in dataset.dictionary.id_keys
        if same_ids
    )
    return last.detection.id_faults if same_ids and untouched else None


def refuse(problems: Sequence[str]) -> None:
    if problems:
        raise PlanError(
            f"The plan has {plural(len(problems), 'fault')}, so nothing was applied:",
            problems=problems,
        )


def _detect(dataset: Dataset, stage: Stage, prepared: Prepared, runtime: Runtime) -> Detection:
    later = [other for other in prepared.stages if other.number > stage.number]
    return detect_step(dataset, stage, runtime, _known_id_faults(dataset), later)


def detect_all(prepared: Prepared, job: Job, runtime: Runtime) -> list[Detection]:
    """Every step's findings. All but the last are planned, since the next must see their output."""
    dataset, detections = prepared.dataset, []
    for stage in prepared.stages:
        detections.append(_detect(dataset, stage, prepared, runtime))
        if stage is not prepared.stages[-1]:
            dataset, problems = plan_step(detections[-1], job, runtime)
            refuse(problems)
    return detections


def plan_all(
    prepared: Prepared,
    job: Job,
    runtime: Runtime,
    detections: Sequence[Detection] = (),
    problems: Sequence[str] = (),
) -> Dataset:
    """The cleaned dataset, or a PlanError with `problems` and all further faults.

    `detections` were made under the rule file's actions, and are used as long as those hold.
    """
    dataset, faults, reusable = prepared.dataset, list(problems), list(detections)
    for stage in prepared.stages:
        if reusable:
            # The same findings, on a dataset whose history is this job's.
            detection = reusable.pop(0)
            detection = replace(
                detection, dataset=replace(detection.dataset, history=dataset.history)
            )
        else:
            detection = _detect(dataset, stage, prepared, runtime)
        dataset, found = plan_step(detection, job, runtime)
        faults += found
        if stage is not prepared.stages[-1]:
            refuse(faults if found else ())  # Later steps would see data that cannot come about.
        if any(job.actions.get(check.id) != check.action for check in stage.step.declared_checks()):
            reusable = []
    refuse(faults + _id_problems(dataset, runtime))
    return dataset


def _id_problems(dataset: Dataset, runtime: Runtime) -> list[str]:
    known = _known_id_faults(dataset)
    if not dataset.dictionary.id_keys or (known is not None and not len(known.rows)):
        return []
    faults, names = ids.id_faults(dataset, runtime), dataset.dictionary.id_names
    listed, hidden = ", ".join(names), dataset.dictionary.is_sensitive(names)
    has_id, problems = arrays.present(faults.ids), []
    if len(missing := faults.rows[~has_id]):
        problems.append(
            f"the id ({listed}) is missing in {plural(len(missing), 'kept record')}, such as row "
            f"{', '.join(map(str, missing[:3]))}. Fill it in, or exclude them:\n"
            f"- {{id: NO_ID, type: required, variables: [{listed}], action: exclude}}"
        )
    if len(repeated := np.flatnonzero(has_id)):
        examples = "; ".join(
            f"{MASKED if hidden else repr(faults.ids[i].as_py())} (row {faults.rows[i]})"
            for i in repeated[:3]
        )
        problems.append(
            f"the id ({listed}) is repeated in {plural(len(repeated), 'kept record')}, "
            f"such as {examples}. "
            "Choose another id_var, or keep one of each:\n"
            "- "
            f"{{id: DUPLICATE, type: unique, variables: [{listed}], keep: first, action: exclude}}"
        )
    return problems


def resolve_actions(
    ruleset: Ruleset, given: Mapping[str, Any] | None
) -> tuple[dict[str, Action], list[str]]:
    """The action of each check id, and what is wrong with those given. They replace the file's."""
    if given is None:
        return ruleset.actions, []
    if not isinstance(given, Mapping):
        raise PlanError('actions must map check ids to actions, such as {"R001": "set_na"}.')
    checks, actions, problems = {check.id: check for check in ruleset.checks}, {}, []
    for key, written in given.items():
        owners = (
            [str(key)]
            if str(key) in checks
            else [id_ for id_, check in checks.items() if check.detector == key]
        )
        if len(owners) != 1:
            hint = (
                f"Use one of {', '.join(owners)}."
                if owners
                else suggest(str(key), checks, "checks")
            )
            problems.append(f"actions: '{key}' is not the id of a check. {hint}")
            continue
        if owners[0] != str(key):
            warnings.warn(
                f"The action for {key} goes to check {owners[0]}; key it by that id.",
                DccWarning,
                stacklevel=4,
            )
        try:
            if owners[0] in actions:
                raise RuleError(f"check {owners[0]} is given two actions")
            actions[owners[0]] = Action.from_rule(to_rule(written))
        except RuleError as error:
            problems.append(f"actions: {key}: {error.message}")
    return actions, problems
