"""The whole job: from raw data and rules to a run folder."""

from __future__ import annotations

import os
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from dcc.audit.manifests import MANIFEST, REPORT, Manifest, current_versions
from dcc.audit.outputs import conversion_losses, write_tables
from dcc.audit.recording import Copies, describe, saved_fits
from dcc.engine.api import IdVar, clean, open_dataset
from dcc.engine.results import Result
from dcc.reports.language import language
from dcc.reports.run_report import prepare, render_report
from dcc.ruleset.load import RulesLike, read_options
from dcc.ruleset.load import rules as load_rules
from dcc.runtime.output import staged
from dcc.runtime.workers import Progress, Runtime

if TYPE_CHECKING:
    from dcc.formats.targets import Target


@dataclass(frozen=True, eq=False, repr=False)
class Run(Result):
    """A Result that has been written to `folder`."""

    folder: Path
    manifest: Manifest

    @property
    def manifest_hash(self) -> str:
        """The SHA-256 of manifest.json, which vouches for everything else in the folder."""
        return self.manifest.sha256

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"{self.summary}\n\nWritten to {self.folder}; the report is {self.folder / REPORT}.\nManifest SHA-256: {self.manifest_hash}"


class Presentation(NamedTuple):
    """The choices that shape a run folder but not the cleaning."""

    lang: str
    out_format: str | None


def _target(name: str) -> Target:
    from dcc.formats.targets import target_for

    return target_for(name)


def fill_folder(
    result: Result,
    draft: Path,
    final: Path,
    runtime: Runtime,
    presentation: Presentation,
    like: Manifest | None = None,
) -> Manifest:
    """Writes every file of a run into `draft`, which is to become `final`.

    A replay passes the original manifest as `like`, for what depends on how the input was named.
    """
    draft.mkdir()
    vars(result)["summary"] = runtime.call(attrgetter("summary"), result)
    page = runtime.submit(prepare, result, presentation.lang)
    tables, files = write_tables(result, draft, runtime, presentation.out_format)
    copies = Copies(draft)
    manifest = describe(result, tables, final, copies)
    manifest = replace(manifest, language=presentation.lang, output_format=presentation.out_format)
    if presentation.out_format:
        libraries = _target(presentation.out_format).libraries
        losses = conversion_losses(presentation.out_format, result.cleaned.source)
        manifest = replace(
            manifest,
            versions=manifest.versions | current_versions(*libraries),
            diagnostics=(*manifest.diagnostics, *losses),
        )
    if like is not None:
        found = replace(manifest.input, path=like.input.path, locator=like.input.locator)
        manifest = replace(manifest, input=found, diagnostics=like.diagnostics)
    for name, fit in saved_fits(result):
        copies.add(f"fits/{name}.json", fit)
    copies.add(REPORT, render_report(result, manifest, page.result()))
    manifest = replace(manifest, files=files | copies.files)
    (draft / MANIFEST).write_bytes(manifest.to_json())
    return manifest


def run(
    data: Any,
    rules: RulesLike,
    out: str | os.PathLike[str],
    *,
    id_var: IdVar = None,
    actions: Mapping[str, Any] | None = None,
    out_format: str | None = None,
    lang: str = "en",
    timestamp: datetime | None = None,
    chunk_size: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
    scratch: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Run:
    """Detect, validate the plan, apply it, and write the run folder `out`.

    The folder appears whole or not at all, and must not exist yet. Further keywords are read
    options. `out_format` converts the cleaned file. `executor` may be a Dask client.
    `chunk_size`, `threads` and `executor` never change a byte of the result. `scratch` is
    the folder for what does not fit in memory.
    """
    ruleset = load_rules(rules)
    language(lang)
    out_format = None if out_format is None else _target(out_format).name
    with staged(out) as draft:
        if executor is not None and scratch is None:
            scratch = draft.parents[1]  # Workers must be able to write there in any case.
        runtime = Runtime(
            chunk_size=chunk_size,
            threads=threads,
            executor=executor,
            progress=progress,
            scratch=scratch,
        )
        dataset = open_dataset(data, read_options(options), ruleset, runtime)
        result = clean(dataset, ruleset, id_var, actions, timestamp, runtime)
        manifest = fill_folder(result, draft, Path(out), runtime, Presentation(lang, out_format))
    finished = Run(result.output, Path(out), manifest)
    vars(finished)["summary"] = result.summary
    return finished
