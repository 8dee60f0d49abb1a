"""Proves that the recorded rules give the recorded output."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dcc.audit.manifests import MANIFEST, JobRecord, Manifest, load_manifest
from dcc.audit.outputs import write_tables
from dcc.audit.proofs import (
    Problem,
    Proof,
    content_hash,
    file_problems,
    hash_delivered,
    log_content_hash,
    open_delivered,
    unchecked_files,
    unexpected,
)
from dcc.audit.recording import describe
from dcc.audit.sources import UNREACHABLE, input_problem, reopen
from dcc.engine.api import clean
from dcc.engine.results import Result
from dcc.errors import DccError, InputError, PlanError, ReplayError, RuleError
from dcc.jobs.folders import Presentation, fill_folder
from dcc.ruleset.load import build
from dcc.ruleset.model import Ruleset
from dcc.runtime.workers import Runtime


class Reproduction(Proof, frozen=True, kw_only=True):
    """`reproduced` if the replay gave what the manifest records and what was delivered."""

    # False if content hashes were compared: under other versions, or for a result never written.
    byte_for_byte: bool = False

    @property
    def reproduced(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        how = "every file, byte for byte" if self.byte_for_byte else "the same content"
        return self.told(f"Reproduced: the rules give {how}.", "NOT REPRODUCED:")


def _recorded_rules(manifest: Manifest, job: JobRecord, plugins: Collection[str]) -> Ruleset:
    """The job's rules. They can reach no file but those that the manifest lists for them."""
    files = {file.name: file for file in job.side_files}

    def read(path: str, sha256: str) -> bytes:
        if (manifest.files and path not in manifest.files) or not os.path.isfile(
            manifest.path(path)
        ):
            raise RuleError(f"{path} is missing.")
        data = manifest.path(path).read_bytes()
        if hashlib.sha256(data).hexdigest() != sha256:
            raise RuleError(f"{path} has changed since the run.")
        return data

    def fetch(name: str) -> bytes:
        if name not in files:
            raise RuleError(f"the rules refer to {name}, which the manifest does not list.")
        return read(files[name].path, files[name].sha256)

    # A run folder has its own copy. A lone manifest holds the rules, in case their file is gone.
    copy = (
        job.rule_file
        if job.rule_file and (manifest.files or os.path.exists(manifest.path(job.rule_file.path)))
        else None
    )
    ruleset = (
        build(read(copy.path, copy.sha256), copy.path, fetch, allowed_plugins=plugins)
        if copy
        else build(job.rules, MANIFEST, fetch, allowed_plugins=plugins)
    )
    if ruleset.hash != job.ruleset_hash:
        raise RuleError(f"the rules in {ruleset.name} are not those that the run was made with.")
    return ruleset


def _replay(
    manifest: Manifest, data: Any, plugins: Collection[str], runtime: Runtime
) -> Result | Problem:
    try:
        rulesets = [_recorded_rules(manifest, job, plugins) for job in manifest.jobs]
    except RuleError as error:
        if error.code.startswith("PLUGIN_"):
            raise ReplayError(error.message, error.code, error.problems) from None
        return Problem("rules", str(error))
    raw = None
    try:
        dataset = raw = reopen(manifest, data, runtime)
        with raw.hashing(runtime):
            for job, ruleset in zip(manifest.jobs, rulesets, strict=True):
                result = clean(dataset, ruleset, job.id_var, job.actions, job.timestamp, runtime)
                dataset = result.cleaned
    except (InputError, RuleError, PlanError) as error:
        if error.code in UNREACHABLE:
            raise
        message = (
            f"the raw data no longer reads as it did: {error}"
            if raw is None
            else input_problem(manifest, raw)
        )
        return (
            Problem("input", message)
            if message
            else Problem("rules", f"the rules no longer run: {error}")
        )
    return Problem("input", message) if (message := input_problem(manifest, raw)) else result


def rerun(
    run: Any,
    data: Any = None,
    *,
    expect: str | None = None,
    allow_plugins: Collection[str] = (),
    **how: Any,
) -> Reproduction:
    """Replay a run in a temporary folder, and compare it with the manifest and delivered files.

    `run` is a run folder, a manifest or a manifest's path. `data` is the raw data, where it has
    moved or was a table in memory. `expect` is the manifest's hash, as `run` printed it.
    A custom check is imported only if `allow_plugins` names its distribution or its type.
    `chunk_size`, `threads`, `executor` and `progress` are those of `run`.
    """
    recorded, runtime = load_manifest(run), Runtime(**how, will_write=True)
    # Emptying the manifest's list of files must not let a folder's files go unchecked.
    is_folder = recorded.files or (isinstance(run, str | os.PathLike) and os.path.isdir(run))
    hashes = hash_delivered(recorded, runtime)
    allowed = [allow_plugins] if isinstance(allow_plugins, str) else allow_plugins
    not_expected = unexpected(recorded, expect)
    result = _replay(recorded, data, allowed, runtime)
    problems = (file_problems(recorded, hashes()) if is_folder else []) + not_expected
    if isinstance(result, Problem):
        return Reproduction(
            problems=(result, *(p for p in problems if p.subject != result.subject))
        )
    if recorded.files:
        presentation = Presentation(recorded.language, recorded.output_format)
        with tempfile.TemporaryDirectory(dir=runtime.store.folder) as scratch:
            draft = Path(scratch, "run")
            again = fill_folder(result, draft, recorded.path(""), runtime, presentation, recorded)
    else:
        hashed = write_tables(result, None, runtime, None, recorded.format_version)[0]
        again = describe(result, hashed, recorded.path(""), lambda *_: None)
    other_versions = [
        f"{name} {again.versions.get(name, 'absent')} (recorded: {version})"
        for name, version in recorded.versions.items()
        if again.versions.get(name) != version
    ]
    differing = [
        table.file
        for name, table in recorded.tables.items()
        if (table.content_hash, table.rows)
        != (again.tables[name].content_hash, again.tables[name].rows)
    ]
    lone = ("The manifest lists no delivered files, so none was checked.",)
    notes = unchecked_files(recorded) if recorded.files else lone
    problems += _manifest_problems(recorded, again)
    if other_versions:
        notes += (
            f"Replayed with {', '.join(other_versions)}, "
            "so tables were compared by content and the report only against its hash.",
        )
        differing += (
            _stale_content(recorded, again, result, runtime)
            if recorded.files and not problems
            else []
        )
    else:
        differing += [
            name for name, digest in recorded.files.items() if again.files.get(name) != digest
        ]
    problems += [
        Problem("output", f"the replay gives another {name}.", name)
        for name in dict.fromkeys(differing)
    ]
    return Reproduction(
        problems=tuple(problems),
        notes=notes,
        byte_for_byte=bool(recorded.files) and not other_versions,
    )


def _manifest_problems(recorded: Manifest, again: Manifest) -> list[Problem]:
    """Anyone can claim another release, so that excuses only new keys and other wording."""
    exact = recorded.versions.get("dcc") == again.versions["dcc"]

    def parts_of(manifest: Manifest) -> dict[str, Any]:
        summary = manifest.summary
        if not exact:
            unworded = (replace(check, description="", variables="") for check in summary.checks)
            summary = replace(summary, checks=tuple(unworded))
        rules = [job.rules for job in manifest.jobs]
        return dict(columns=manifest.columns, steps=manifest.steps, summary=summary, rules=rules)

    ours, theirs = parts_of(again), parts_of(recorded)
    if not exact:
        ours["rules"] = _known_to(theirs["rules"], ours["rules"])
    parts = [name for name in ours if ours[name] != theirs[name]]
    return [
        Problem("manifest", f"the manifest's `{part}` is not what the replay gives.", MANIFEST)
        for part in parts
    ]


def _known_to(older: Any, newer: Any) -> Any:
    """`newer` without the keys that `older` lacks."""
    if isinstance(older, dict) and isinstance(newer, dict):
        return {key: _known_to(older[key], value) for key, value in newer.items() if key in older}
    if isinstance(older, list) and isinstance(newer, list) and len(older) == len(newer):
        return list(map(_known_to, older, newer))
    return newer


def _stale_content(
    manifest: Manifest, again: Manifest, result: Result, runtime: Runtime
) -> list[str]:
    """Bytes may differ across versions, and a delivered file must then show its content."""
    columns = {"cleaned": result.cleaned.columns, "excluded": list(manifest.columns)}
    stale = []
    for name, table in manifest.tables.items():
        if manifest.files.get(table.file) == again.files[again.tables[name].file]:
            continue
        try:
            is_data = name in columns
            found = (
                content_hash(open_delivered(manifest, name, columns[name]), manifest, runtime)
                if is_data
                else log_content_hash(manifest, name)
            )
        except DccError:
            found = ""
        stale += [table.file] * (found != table.content_hash)
    return stale
