"""The whole job: from raw data and rules to a run folder."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from dcc.audit.manifests import MANIFEST, REPORT, Manifest
from dcc.audit.outputs import write_tables
from dcc.audit.recording import Copies, describe
from dcc.engine.api import IdVar, clean, open_dataset
from dcc.engine.results import Result
from dcc.reports.run_report import render_report
from dcc.ruleset.load import RulesLike, read_options
from dcc.ruleset.load import rules as load_rules
from dcc.runtime.output import staged
from dcc.runtime.workers import Progress, Runtime


@dataclass(frozen=True, eq=False, repr=False)
class Run(Result):
    """A Result that has been written to `folder`."""

    folder: Path
    manifest: Manifest

    @property
    def manifest_hash(self) -> str:
        """The SHA-256 of manifest.json, which vouches for everything else in the folder."""
        return hashlib.sha256(self.manifest.to_json()).hexdigest()

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"{self.summary}\n\nWritten to {self.folder}; the report is {self.folder / REPORT}.\nManifest SHA-256: {self.manifest_hash}"


def fill_folder(
    result: Result,
    draft: Path,
    final: Path,
    runtime: Runtime,
    lang: str,
    like: Manifest | None = None,
) -> Manifest:
    """Writes every file of a run into `draft`, which is to become `final`.

    A replay passes the original manifest as `like`, for what depends on how the input was named.
    """
    draft.mkdir()
    tables, files = write_tables(result, draft, runtime)
    copies = Copies(draft)
    manifest = msgspec.structs.replace(describe(result, tables, final, copies), language=lang)
    if like is not None:
        found = msgspec.structs.replace(
            manifest.input, path=like.input.path, locator=like.input.locator
        )
        manifest = msgspec.structs.replace(manifest, input=found, diagnostics=like.diagnostics)
    page = render_report(result, manifest)
    (draft / REPORT).write_bytes(page)
    manifest = msgspec.structs.replace(
        manifest, files=files | {REPORT: hashlib.sha256(page).hexdigest()} | copies.files
    )
    (draft / MANIFEST).write_bytes(manifest.to_json())
    return manifest


def run(
    data: Any,
    rules: RulesLike,
    out: str | os.PathLike[str],
    *,
    id_var: IdVar = None,
    actions: Mapping[str, Any] | None = None,
    timestamp: datetime | None = None,
    lang: str = "en",
    chunk_size: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Run:
    """Detect, validate the plan, apply it, and write the run folder `out`.

    The folder appears whole or not at all, and must not exist yet. Further keywords are read
    options. `chunk_size`, `threads` and `executor` never change a byte of the result.
    """
    runtime = Runtime(chunk_size=chunk_size, threads=threads, executor=executor, progress=progress)
    ruleset = load_rules(rules)
    with staged(out) as draft:
        dataset = open_dataset(data, read_options(options), ruleset)
        result = clean(dataset, ruleset, id_var, actions, timestamp, runtime)
        manifest = fill_folder(result, draft, Path(out), runtime, lang)
    finished = Run(result.output, Path(out), manifest)
    vars(finished)["summary"] = result.summary
    return finished
