"""Finds a manifest's input and rules again, and cleans the one by the other."""

from __future__ import annotations

import glob
import hashlib
import os
from collections.abc import Collection
from pathlib import PureWindowsPath
from pkgutil import resolve_name
from typing import Any, Literal

import msgspec

from dcc.audit.manifest import MANIFEST, JobRecord, Manifest
from dcc.engine import Dataset, clean, open_dataset
from dcc.errors import InputError, PlanError, ReplayError, RuleError
from dcc.formats.opening import is_uri, reopen_source
from dcc.ruleset.load import build
from dcc.ruleset.model import Ruleset
from dcc.runtime.workers import Runtime
from dcc.table import Table

# Each takes the manifest and what the user gave in its place, if anything, and gives the data.
REOPENERS = {
    "file": "dcc.audit.replay:reopen_file",
    "lake": "dcc.lake.api:reopen",
    "memory": "dcc.audit.replay:reopen_table",
}
# With these errors a proof could not run, which is not the same as one that does not hold.
UNREACHABLE = (
    "INPUT_NOT_FOUND",
    "INPUT_UNREADABLE",
    "INPUT_TYPE",
    "MISSING_EXTRA",
    "EXTRA_MISSING",
)


class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    """One way in which a proof does not hold."""

    subject: Literal["input", "rules", "output", "manifest"]
    message: str
    file: str | None = None
    row: int | None = None
    record_id: str | None = None
    variable: str | None = None

    def __str__(self) -> str:
        return self.message


def reopen_file(manifest: Manifest, given: Any) -> Any:
    if given is not None:
        return given
    recorded = manifest.input.path or ""
    # Only the user may send a replay to another machine, be it by URI or by network share.
    if is_uri(recorded) or PureWindowsPath(recorded).anchor:
        message = (
            f"the raw data was at {recorded}. To read it from there, "
            "name it with --input or `data=`."
        )
        raise ReplayError(message, "INPUT_NOT_FOUND")
    path = manifest.path(recorded)
    if not os.path.exists(path) and not glob.has_magic(recorded):
        raise ReplayError(
            f"the raw data is not at {os.path.normpath(path)}. Say where it is, "
            "with --input or `data=`.",
            "INPUT_NOT_FOUND",
        )
    return path


def reopen_table(manifest: Manifest, given: Any) -> Any:
    if given is None:
        raise ReplayError(
            "the run was made from a table in memory. Pass that table as `data=`.",
            "INPUT_NOT_FOUND",
        )
    return given


def reopen(manifest: Manifest, given: Any) -> Dataset:
    """The raw data under the manifest's pinned layout."""
    recorded = manifest.input
    if recorded.kind not in REOPENERS:
        raise ReplayError(
            f"this release cannot open an input of the kind '{recorded.kind}'.", "MANIFEST_INVALID"
        )
    data = resolve_name(REOPENERS[recorded.kind])(manifest, given)
    if isinstance(data, Dataset):
        data = reopen_source(data.source, recorded.options)
    dataset = open_dataset(data, recorded.options)
    # The raw file may have been renamed since, but the outputs keep their names.
    dataset.source.suffix = manifest.tables["excluded"].file.removeprefix("excluded")
    return dataset


def input_problem(manifest: Manifest, dataset: Table) -> str | None:
    found, recorded, name = dataset.provenance, manifest.input, dataset.source.name
    if found.digest != recorded.digest:
        return (
            f"{name} is not the input of this run: its hash is {found.digest}, "
            f"not {recorded.digest}."
        )
    if found.sha256 and found.size != recorded.size:
        return f"{name} has {found.size} bytes, but the manifest says {recorded.size}."
    return None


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


def replay(
    manifest: Manifest, data: Any, plugins: Collection[str], runtime: Runtime
) -> Dataset | Problem:
    """The cleaned data, or why the recorded rules and input no longer give any."""
    try:
        allowed = [plugins] if isinstance(plugins, str) else plugins
        rulesets = [_recorded_rules(manifest, job, allowed) for job in manifest.jobs]
    except RuleError as error:
        if error.code.startswith("PLUGIN_"):
            raise ReplayError(error.message, error.code, error.problems) from None
        return Problem("rules", str(error))
    raw = None
    try:
        dataset = raw = reopen(manifest, data)
        with raw.hashing(runtime):
            for job, ruleset in zip(manifest.jobs, rulesets, strict=True):
                dataset = clean(dataset, ruleset, runtime, job.id_var, job.actions, job.timestamp)
    except (InputError, RuleError, PlanError) as error:
        if error.code in UNREACHABLE:
            raise
        if raw is None:
            return Problem("input", f"the raw data no longer reads as it did: {error}")
        if not input_problem(manifest, raw):
            return Problem("rules", f"the rules no longer run: {error}")
    return Problem("input", message) if (message := input_problem(manifest, raw)) else dataset
