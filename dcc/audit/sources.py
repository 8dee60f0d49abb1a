"""Finds a manifest's input again, by its kind."""

from __future__ import annotations

import glob
import os
from pathlib import PureWindowsPath
from pkgutil import resolve_name
from typing import Any

from dcc.audit.manifests import Manifest
from dcc.engine.api import open_dataset
from dcc.engine.dataset import Dataset
from dcc.errors import ReplayError
from dcc.formats.opening import is_uri
from dcc.runtime.workers import Runtime

# Each takes the manifest and what the user gave in its place, if anything, and gives the data.
REOPENERS = {
    "file": "dcc.audit.sources:reopen_file",
    "lake": "dcc.lake.api:reopen",
    "memory": "dcc.audit.sources:reopen_table",
}
# With these errors a proof could not run, which is not the same as one that does not hold.
UNREACHABLE = ("INPUT_NOT_FOUND", "INPUT_UNREADABLE", "INPUT_TYPE", "MISSING_EXTRA")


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


def reopen(manifest: Manifest, given: Any, runtime: Runtime) -> Dataset:
    """The raw data under the manifest's pinned layout."""
    recorded = manifest.input
    if recorded.kind not in REOPENERS:
        raise ReplayError(
            f"this release cannot open an input of the kind '{recorded.kind}'.", "MANIFEST_INVALID"
        )
    data = resolve_name(REOPENERS[recorded.kind])(manifest, given)
    if isinstance(data, Dataset):
        data = data.source.reopen(recorded.options)
    dataset = open_dataset(data, recorded.options, runtime=runtime)
    # The raw file may have been renamed since, but the outputs keep their names.
    dataset.source.suffix = manifest.tables["excluded"].file.removeprefix("excluded")
    return dataset


def input_problem(manifest: Manifest, dataset: Dataset) -> str | None:
    found, recorded, name = dataset.provenance, manifest.input, dataset.source.name
    if found.digest != recorded.digest:
        return (
            f"{name} is not the input of this run: its hash is {found.digest}, "
            f"not {recorded.digest}."
        )
    if found.sha256 and found.size != recorded.size:
        return f"{name} has {found.size} bytes, but the manifest says {recorded.size}."
    return None
