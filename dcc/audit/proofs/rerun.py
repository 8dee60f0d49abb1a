"""Proves that the recorded rules give the recorded output."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dcc.audit.folder import log_blocks, open_delivered
from dcc.audit.manifest import MANIFEST, Manifest
from dcc.audit.proofs.proof import (
    Proof,
    content_hash,
    file_problems,
    hash_delivered,
    unchecked_files,
    unexpected,
)
from dcc.audit.replay import Problem, replay
from dcc.audit.run import Reporter, Result, Run, stored_manifest, write_folder
from dcc.audit.write import describe, write_tables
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
    recorded = stored_manifest(run)
    # Emptying the manifest's list of files must not let a folder's files go unchecked.
    is_folder = recorded.files or _names_a_folder(run)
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
        again = describe(result, write_tables(result, None, runtime), folder)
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
        if recorded.files and not problems:
            differing += _stale_content(recorded, again, runtime)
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


def _names_a_folder(run: Any) -> bool:
    if isinstance(run, Run):
        return run.folder is not None
    return isinstance(run, str | os.PathLike) and os.path.isdir(run)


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
