"""The whole job: bind the rules, then detect, plan and apply each step on the one before's output.

Within `detect` and `plan`, formats are inferred when a cell calls for it, and figures are fitted.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from dcc.engine.apply import apply
from dcc.engine.bind import BoundStep, IdVar, Job, bind, id_names, resolve_actions, run_time
from dcc.engine.dataset import Dataset
from dcc.engine.detect import Detection, detect
from dcc.engine.ids import IdFaults, id_problems
from dcc.engine.plan import after_review, plan
from dcc.engine.results import Findings, Prepared
from dcc.engine.sensitivity import declared_sensitive
from dcc.errors import PlanError, RuleError, plural
from dcc.ruleset.model import Ruleset
from dcc.runtime.workers import Runtime


def clean(
    data: Dataset,
    ruleset: Ruleset,
    runtime: Runtime,
    id_var: IdVar = None,
    actions: Mapping[str, Any] | None = None,
    timestamp: datetime | None = None,
) -> Dataset:
    """The cleaned dataset, or a PlanError with every fault of the plan."""
    resolved, problems = resolve_actions(ruleset, actions)
    job = Job(ruleset, _ids(data, ruleset, id_var), resolved, run_time(timestamp))
    return _through_steps(prepare(data, job, runtime.chunk_size), job, runtime, problems)


def _through_steps(
    prepared: Prepared,
    job: Job,
    runtime: Runtime,
    problems: Sequence[str],
    detected: Sequence[Detection] = (),
) -> Dataset:
    """`detected` holds findings made under the rule file's actions, used as long as those hold."""
    data, reusable = prepared.dataset, list(detected)
    for step in prepared.steps:
        found = reusable.pop(0) if reusable else _detect(step, data, prepared, runtime)
        data = _plan_and_apply(found, data, job, runtime)
        outcome = data.history[-1]
        problems = [*problems, *outcome.problems]
        if outcome.problems and step is not prepared.steps[-1]:
            _refuse(problems)  # Later steps would see data that cannot come about.
        if outcome.step.actions != found.step.actions:
            reusable = []
    known = _known_ids(data)
    if data.dictionary.id_keys and (known is None or len(known.rows)):
        problems = [*problems, *id_problems(data, runtime)]
    _refuse(problems)
    return data


def _detect(step: BoundStep, data: Dataset, prepared: Prepared, runtime: Runtime) -> Detection:
    later = [other for other in prepared.steps if other.number > step.number]
    return detect(step, data.without_history(), runtime, _known_ids(data), later)


def _plan_and_apply(found: Detection, data: Dataset, job: Job, runtime: Runtime) -> Dataset:
    outcome, past = plan(found, job, data.history, runtime), data.history
    if found.step.definition.reviews:
        past = tuple(after_review(earlier, found, runtime) for earlier in past)
    return Dataset.of(apply(outcome, runtime), (*past, outcome))


def _refuse(problems: Sequence[str]) -> None:
    if problems:
        heading = f"The plan has {plural(len(problems), 'fault')}, so nothing was applied:"
        raise PlanError(heading, problems=problems)


# The same job in two halves, for `dcc.detect` and then `dcc.plan` or `dcc.execute`.


def detect_only(
    data: Dataset, ruleset: Ruleset, runtime: Runtime, id_var: IdVar = None
) -> Findings:
    """Every step's findings. All but the last are planned, since the next must see their output."""
    job = Job(ruleset, _ids(data, ruleset, id_var), ruleset.actions, run_time())
    prepared = prepare(data, job, runtime.chunk_size)
    current, detections = prepared.dataset, []
    for step in prepared.steps:
        detections.append(_detect(step, current, prepared, runtime))
        if step is not prepared.steps[-1]:
            current = _plan_and_apply(detections[-1], current, job, runtime)
            _refuse(current.history[-1].problems)
    return Findings(data, ruleset, job.id_var, prepared, detections)


def plan_findings(
    findings: Findings,
    runtime: Runtime,
    id_var: IdVar = None,
    actions: Mapping[str, Any] | None = None,
    timestamp: datetime | None = None,
    problems: Sequence[str] = (),
) -> Dataset:
    """As `clean`, without detecting again. `problems` are faults that the caller has found."""
    resolved, faults = resolve_actions(findings.ruleset, actions)
    job = Job(findings.ruleset, id_names(id_var) or findings.id_var, resolved, run_time(timestamp))
    prepared, detected = findings.prepared, findings.detections
    if job.id_var != findings.id_var:
        prepared, detected = prepare(findings.given, job, None), ()
    return _through_steps(prepared, job, runtime, [*faults, *problems], detected)


def prepare(data: Dataset, job: Job, chunk_size: int | None) -> Prepared:
    """Puts the data under the job's read options and ids, and binds the job's steps."""
    ruleset = job.ruleset
    data = data.with_options(ruleset.file.read).chunked(chunk_size)
    # A sensitive column may be absent because a record was taken for the header.
    doubtful = not all(map(data.dictionary.matches, ruleset.file.sensitive or ()))
    data = data.with_dictionary(
        data.dictionary, names_may_be_values=doubtful, this_year=job.timestamp.year
    )
    # An earlier step may have renamed the id, which stays the id.
    if not data.history or data.history[-1].job.id_var != job.id_var:
        data = data.with_ids(job.id_var)
    for column in (data.dictionary[name] for name in data.dictionary.id_names):
        if not column.readable:
            raise RuleError(
                f"id_var: column '{column.name}' holds {column.storage}, which is no id"
            )
    past = [outcome.step for outcome in data.history]
    steps = bind(job, data.dictionary, past)
    sensitive = declared_sensitive(ruleset, steps, past)
    return Prepared(replace(data, dictionary=replace(data.dictionary, sensitive=sensitive)), steps)


def _ids(data: Dataset, ruleset: Ruleset, id_var: IdVar) -> tuple[str, ...]:
    return id_names(id_var) or ruleset.id_var or tuple(data.dictionary.id_names)


def _known_ids(data: Dataset) -> IdFaults | None:
    """What the last step found of the ids, if it has changed neither them nor their meaning."""
    if not data.history:
        return None
    last, now = data.history[-1], data.dictionary
    then = last.table.dictionary
    untouched = then.id_keys == now.id_keys and all(
        (old.codes, old.missing) == (new.codes, new.missing) and old.key not in last.changed
        for old, new in ((then.by_key[key], now.by_key[key]) for key in now.id_keys)
    )
    return last.id_faults if untouched else None
