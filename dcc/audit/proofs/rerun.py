"""Proves that the recorded rules give the recorded output."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from dcc.audit.folder import log_blocks, open_delivered
from dcc.audit.manifest import MANIFEST, Manifest, load_manifest
from dcc.audit.proofs.proof import (
    Proof,
    content_hash,
    file_problems,
    hash_delivered,
    unchecked_files,
    unexpected,
)
from dcc.audit.replay import Problem, contradicted_parts, replay
from dcc.audit.run import Reporter, Result, as_stored, write_folder
from dcc.audit.write import write_and_describe
from dcc.errors import DccError
from dcc.formats.parquet import log_writer
from dcc.model.findings import Log
from dcc.runtime.output import Sink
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
        return self.worded(f"Reproduced: the rules give {how}.", "NOT REPRODUCED:")


def reproduce(
    run: Any,
    data: Any,
    expect: str | None,
    plugins: Collection[str],
    report: Reporter,
    runtime: Runtime,
) -> Reproduction:
    """`report` draws the report again, since that too must come out the same."""
    recorded = load_manifest(where := as_stored(run))
    # Emptying the manifest's list of files must not let a folder's files go unchecked.
    is_folder = recorded.files or (isinstance(where, str | os.PathLike) and os.path.isdir(where))
    hashes, not_expected = hash_delivered(recorded, runtime), unexpected(recorded, expect)
    replayed = replay(recorded, data, plugins, runtime)
    problems = (file_problems(recorded, hashes()) if is_folder else []) + not_expected
    if isinstance(replayed, Problem):
        others = (problem for problem in problems if problem.subject != replayed.subject)
        return Reproduction(problems=(replayed, *others))
    result, folder = Result(replayed), recorded.path("")
    if recorded.files:
        with tempfile.TemporaryDirectory(dir=runtime.store.folder) as scratch:
            again = write_folder(
                result,
                Path(scratch, "run"),
                folder,
                runtime,
                report=report,
                lang=recorded.language,
                out_format=recorded.output_format,
                like=recorded,
            )
    else:
        again = write_and_describe(result, folder, runtime)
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
    problems += [
        Problem("manifest", f"the manifest's `{part}` is not what the replay gives.", MANIFEST)
        for part in contradicted_parts(recorded, again)
    ]
    if other_versions:
        notes += (
            f"Replayed with {', '.join(other_versions)}, "
            "so tables were compared by content and the report only against its hash.",
        )
        if recorded.files and not problems:
            differing += _stale_content(recorded, again, runtime)
    else:
        differing += [n for n, digest in recorded.files.items() if again.files.get(n) != digest]
    problems += [
        Problem("output", f"the replay gives another {name}.", name)
        for name in dict.fromkeys(differing)
    ]
    exact = bool(recorded.files) and not other_versions
    return Reproduction(problems=tuple(problems), notes=notes, byte_for_byte=exact)


def _stale_content(manifest: Manifest, again: Manifest, runtime: Runtime) -> Iterator[str]:
    """Bytes may differ across versions, and a delivered file must then show its content."""
    for name, table in manifest.tables.items():
        if manifest.files.get(table.file) == again.files[again.tables[name].file]:
            continue
        try:
            if name in Log.__members__:
                writer = log_writer(Sink(), Log(name).schema)
                for block in log_blocks(manifest, Log(name)):
                    writer.write(block)
                found = writer.close()
            else:
                found = content_hash(open_delivered(manifest, name), manifest, runtime)
        except DccError:
            found = ""
        if found != table.content_hash:
            yield table.file
