"""The whole job: from raw data and rules to a run folder."""

from __future__ import annotations

import os
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from dcc.audit.manifests import REPORT, Manifest
from dcc.engine.api import IdVar, clean, open_dataset
from dcc.engine.results import Result, adopt_summary
from dcc.reports.language import language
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
        return self.manifest.sha256

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return (
            f"{self.summary}\n\nWritten to {self.folder}; "
            f"the report is {self.folder / REPORT}.\nManifest SHA-256: {self.manifest_hash}"
        )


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
    if out_format is not None:
        from dcc.formats.registry import target_for

        out_format = target_for(out_format).name
    with staged(out) as draft:
        if executor is not None and scratch is None:
            scratch = draft.parents[1]  # Workers must be able to write there in any case.
        runtime = Runtime(
            chunk_size=chunk_size,
            threads=threads,
            executor=executor,
            progress=progress,
            scratch=scratch,
            will_write=True,
        )
        dataset = open_dataset(data, read_options(options), ruleset, runtime)
        with dataset.hashing(runtime):
            # While that thread has a core to itself, this one loads what the last stage needs.
            from dcc.jobs.folders import Presentation, fill_folder

            result = clean(dataset, ruleset, id_var, actions, timestamp, runtime)
        manifest = fill_folder(result, draft, Path(out), runtime, Presentation(lang, out_format))
    finished = Run(result.output, Path(out), manifest)
    adopt_summary(finished, result.summary)
    return finished
