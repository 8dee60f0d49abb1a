"""The stages of a job as functions: read, detect, plan and execute."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

from dcc.engine.dataset import Dataset, Scan
from dcc.engine.plan import Job
from dcc.engine.results import Findings, Plan, Result
from dcc.engine.sequence import detect_all, plan_all, prepare, resolve_actions
from dcc.errors import InputError, PlanError
from dcc.formats.opening import absolute, is_uri, open_remote, open_source
from dcc.model.options import ReadOptions
from dcc.model.secrets import public_uri
from dcc.ruleset.load import RulesLike, read_options
from dcc.ruleset.load import rules as load_rules
from dcc.ruleset.model import Ruleset
from dcc.runtime.workers import Progress, Runtime

IdVar: TypeAlias = str | Sequence[str] | None
# `read` keeps a copy of a file up to this size, so that the Dataset outlives changes to the file.
HELD_BYTES = 256 << 20


def id_names(id_var: IdVar) -> tuple[str, ...]:
    return (id_var,) if isinstance(id_var, str) else tuple(map(str, id_var or ()))


def open_dataset(
    data: Any,
    options: ReadOptions,
    ruleset: Ruleset | None = None,
    runtime: Runtime | None = None,
    hold_up_to: int = 0,
) -> Dataset:
    """Any kind of data as a Dataset, of which as little as possible has been read."""
    if isinstance(data, Dataset):
        return data.with_options(options)
    if ruleset is not None and ruleset.file.read is not None:
        options = options.over(ruleset.file.read)
    if runtime is not None and isinstance(data, str | os.PathLike) and os.path.isfile(data):
        runtime.store.expect(os.path.getsize(data))
    if runtime is None or not runtime.remote or not isinstance(data, str | os.PathLike):
        return _opened(data, options, hold_up_to)
    dataset = runtime.call(_opened, absolute(data), options)
    return replace(dataset, scan=Scan(on_workers=True, stores=(runtime.store,)))


def _opened(data: Any, options: ReadOptions, hold_up_to: int = 0) -> Dataset:
    if not is_uri(data):
        return Dataset.of(open_source(data, options, hold_up_to), options)
    source, store = open_remote(data, options)
    return replace(Dataset.of(source, options), scan=Scan(stores=(store,)), uri=public_uri(data))


def read(source: Any, *, id_var: IdVar = None, **options: Any) -> Dataset:
    """Read a file, or take any Arrow stream, as an immutable Dataset.

    The keywords are the read options: `encoding`, `delimiter`, `missing` and so on. The whole
    input is checked for structural faults, such as a ragged row, which raise an `InputError`.
    """
    dataset = open_dataset(source, read_options(options), hold_up_to=HELD_BYTES).with_ids(
        id_names(id_var)
    )
    dataset.pieces()
    return dataset


def run_time(timestamp: datetime | None = None) -> datetime:
    """The one time that a run puts in its files: the given one, SOURCE_DATE_EPOCH, or now."""
    if timestamp is None:
        epoch = os.environ.get("SOURCE_DATE_EPOCH", "")
        timestamp = (
            datetime.fromtimestamp(int(epoch), UTC) if epoch.isdigit() else datetime.now(UTC)
        )
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC, microsecond=0).astimezone(UTC)


def detect(
    data: Any,
    rules: RulesLike,
    id_var: IdVar = None,
    *,
    chunk_size: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    scratch: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Findings:
    """Find every fault that the rules describe, changing nothing.

    `data` is a Dataset, a path or any Arrow stream. With several steps, each sees what the rule
    file's actions make of the one before. Further keywords are read options.
    """
    ruleset = load_rules(rules)
    runtime = Runtime(
        chunk_size=chunk_size,
        threads=threads,
        executor=executor,
        progress=progress,
        scratch=scratch,
    )
    given = open_dataset(data, read_options(options), ruleset, runtime)
    names = id_names(id_var) or ruleset.id_var or tuple(given.dictionary.id_names)
    prepared = prepare(given, ruleset, names, chunk_size)
    detections = detect_all(prepared, Job(ruleset, names, ruleset.actions, run_time()), runtime)
    return Findings(given, ruleset, names, prepared, detections)


def detect_chunked(
    path: Any,
    rules: RulesLike,
    chunk_size: int = 100_000,
    id_var: IdVar = None,
    *,
    sep: str | None = None,
    backend: Literal["auto", "csv", "arrow"] = "auto",
    **keywords: Any,
) -> Findings:
    """`detect`, on `chunk_size` records at a time. The findings are the same at every size.

    `sep` is the delimiter. `backend` insists on delimited text (`csv`) or a typed format (`arrow`).
    """
    if backend not in ("auto", "csv", "arrow"):
        raise InputError(f"backend is 'auto', 'csv' or 'arrow', not {backend!r}.", "OPTION")
    given: dict[str, Any] = {"delimiter": sep, "format": "csv" if backend == "csv" else None}
    found = detect(path, rules, id_var, chunk_size=chunk_size, **(given | keywords))
    if backend not in ("auto", found.backend):
        raise InputError(
            f"the backend '{backend}' does not read {found.given.source.name}. Use 'auto'.",
            "OPTION",
        )
    return found


def _same_data(data: Any, findings: Findings) -> bool:
    given = findings.given
    if data is given or (not given.history and data is getattr(given.source, "table", None)):
        return True
    other = open_dataset(data, ReadOptions() if isinstance(data, Dataset) else given.options)
    try:
        ours, theirs = given.provenance, other.with_options(given.options).provenance
    except InputError as error:
        if error.code != "INPUT_CHANGED":
            raise
        return False

    def past(dataset: Dataset) -> list[object]:
        return [(o.job.ruleset, o.job.actions, o.job.id_var) for o in dataset.history]

    return (ours.digest, ours.options, past(given)) == (theirs.digest, theirs.options, past(other))


def _planned(
    data: Any,
    findings: Findings,
    actions: Mapping[str, Any] | None,
    id_var: IdVar,
    timestamp: datetime | None,
    runtime: Runtime,
) -> Dataset:
    if not isinstance(findings, Findings):
        raise PlanError(
            f"expected the Findings that `detect` gives, not a {type(findings).__name__}."
        )
    resolved, problems = resolve_actions(findings.ruleset, actions)
    if not _same_data(data, findings):
        problems.append("the findings were made from other data. Run `detect` on this data first.")
    names, prepared, detections = (
        id_names(id_var) or findings.id_var,
        findings.prepared,
        findings.detections,
    )
    if names != findings.id_var:
        prepared, detections = prepare(findings.given, findings.ruleset, names, None), ()
    return plan_all(
        prepared,
        Job(findings.ruleset, names, resolved, run_time(timestamp)),
        runtime,
        detections,
        problems,
    )


def plan(
    data: Any, findings: Findings, actions: Mapping[str, Any] | None = None, id_var: IdVar = None
) -> Plan:
    """Validate what the actions would do, and apply nothing.

    `actions` maps check ids to actions, and replaces those of the rule file. Raises a `PlanError`
    that lists every fault of the plan.
    """
    return Plan(_planned(data, findings, actions, id_var, None, Runtime()))


def execute(
    data: Any,
    findings: Findings,
    actions: Mapping[str, Any] | None = None,
    id_var: IdVar = None,
    *,
    timestamp: datetime | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    scratch: str | os.PathLike[str] | None = None,
) -> Result:
    """Validate the plan as `plan` does, and apply it. `data` stays as it is."""
    return Result(
        _planned(
            data,
            findings,
            actions,
            id_var,
            timestamp,
            Runtime(threads=threads, executor=executor, scratch=scratch),
        )
    )


def clean(
    dataset: Dataset,
    ruleset: Ruleset,
    id_var: IdVar,
    actions: Mapping[str, Any] | None,
    timestamp: datetime | None,
    runtime: Runtime,
) -> Result:
    """Detect and execute in one go."""
    names = id_names(id_var) or ruleset.id_var or tuple(dataset.dictionary.id_names)
    resolved, problems = resolve_actions(ruleset, actions)
    prepared = prepare(dataset, ruleset, names, runtime.chunk_size)
    return Result(
        plan_all(
            prepared, Job(ruleset, names, resolved, run_time(timestamp)), runtime, problems=problems
        )
    )
