"""Proves that the audit log is complete, without running a rule."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dcc.audit.lineage import Lineage
from dcc.audit.manifests import Manifest, load_manifest
from dcc.audit.outputs import converted_to, write_data
from dcc.audit.proofs import (
    Hashes,
    Problem,
    Proof,
    content_hash,
    file_problems,
    hash_delivered,
    open_delivered,
    unchecked_files,
    unexpected,
)
from dcc.audit.sources import UNREACHABLE, input_problem, reopen
from dcc.audit.verifying.differences import differences
from dcc.audit.verifying.reconcile import reconcile
from dcc.audit.verifying.replay import apply_log
from dcc.engine.dataset import Dataset
from dcc.errors import InputError, PlanError, ReplayError
from dcc.model.findings import FORMAT_LOSS
from dcc.runtime.workers import Runtime

if TYPE_CHECKING:
    from dcc.audit.conversion import Conversion


class Verification(Proof, frozen=True, kw_only=True):
    """`ok` if every file matches its hash and the raw data plus the log is the cleaned data."""

    # Computed columns, which only `rerun` can check.
    left_to_rerun: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return self.told(
            "Verified: the cleaned data is the raw data plus the audit log.", "NOT VERIFIED:"
        )


def verify(run: Any, data: Any = None, *, expect: str | None = None, **how: Any) -> Verification:
    """Check a run folder: each file against its hash, and the cleaned data against input and log.

    `data` is the raw data, where it has moved or was a table in memory. `expect` is the manifest's
    hash, as `run` printed it. `chunk_size`, `threads`, `executor` and `progress` are those of
    `run`.
    """
    manifest, runtime = load_manifest(run), Runtime(**how, will_write=True)
    if not manifest.files:
        raise ReplayError(
            "this result was never written, so there is nothing to verify. Use `rerun`.",
            "RUN_NOT_FOUND",
        )
    lineage = Lineage(manifest.columns, manifest.steps)
    derived = tuple(name for name, key in lineage.final.items() if key >= lineage.width)
    hashes, not_expected = hash_delivered(manifest, runtime), unexpected(manifest, expect)
    problems = []
    files = [table.file for table in manifest.tables.values()]
    if all(file in manifest.files and os.path.isfile(manifest.path(file)) for file in files):
        logs = runtime.submit(reconcile, manifest)
        try:
            problems += _data_problems(manifest, data, lineage, hashes, runtime)
            problems += logs.result()
        except ReplayError as error:
            if error.code != "RUN_DAMAGED":
                raise
            problems.append(Problem("output", error.message))
    problems = not_expected + file_problems(manifest, hashes()) + problems
    notes: tuple[str, ...] = (
        (f"Computed columns are left to `rerun`: {', '.join(derived)}.",) if derived else ()
    )
    notes += unchecked_files(manifest)
    return Verification(problems=tuple(problems), notes=notes, left_to_rerun=derived)


def _raw_data(manifest: Manifest, data: Any, lineage: Lineage, runtime: Runtime) -> Dataset:
    raw = reopen(manifest, data, runtime).chunked(runtime.chunk_size)
    with raw.hashing(runtime):
        raw.pieces(runtime)
    sensitive = frozenset(
        key
        for step in manifest.steps
        for name in step.sensitive.variables
        if (key := lineage.seen_by[step.number].get(name)) is not None
    )
    id_keys = tuple(
        raw.dictionary[name].key for name in manifest.steps[0].id_columns if name in raw.dictionary
    )
    return replace(raw, dictionary=replace(raw.dictionary, id_keys=id_keys, sensitive=sensitive))


def _data_problems(
    manifest: Manifest, data: Any, lineage: Lineage, hashes: Hashes, runtime: Runtime
) -> list[Problem]:
    try:
        raw = _raw_data(manifest, data, lineage, runtime)
    except InputError as error:
        if error.code in UNREACHABLE:
            raise
        return [Problem("input", f"the raw data no longer reads as it did: {error}")]
    if message := input_problem(manifest, raw):
        return [Problem("input", message)]
    if (tuple(raw.columns), raw.source_rows) != (manifest.columns, manifest.summary.records):
        return [
            Problem(
                "manifest", "the manifest's columns or record count are not those of the raw data."
            )
        ]
    expected, problems = apply_log(raw, manifest, lineage, runtime)
    if problems:
        return problems
    try:
        converted = converted_to(manifest.output_format, expected, runtime, manifest.format_version)
        due = write_data(
            expected, manifest.jobs[-1].timestamp, None, runtime, converted, manifest.format_version
        )
    except PlanError as error:
        return [Problem("output", f"the log gives data that the run cannot have written: {error}")]
    sides = {
        "cleaned": (expected, list(lineage.final)),
        "excluded": (replace(expected, dictionary=raw.dictionary), raw.columns),
    }
    for written, (table, (dataset, names)) in zip(due, sides.items(), strict=True):
        recorded = manifest.tables[table]
        if (
            written.sha256
            == hashes()[recorded.file]
            == recorded.content_hash
            == written.content_hash
        ):
            continue
        try:
            own = converted if table == "cleaned" else None
            problems += _compare(
                manifest, table, dataset, own, names, written.content_hash, runtime
            )
        except InputError as error:
            problems.append(
                Problem(
                    "output",
                    f"{recorded.file} cannot be read as it was written: {error}",
                    recorded.file,
                )
            )
    return problems


def _compare(
    manifest: Manifest,
    table: str,
    expected: Dataset,
    converted: Conversion | None,
    names: list[str],
    due: str,
    runtime: Runtime,
) -> list[Problem]:
    recorded = manifest.tables[table]
    file, delivered = (
        recorded.file,
        open_delivered(manifest, table, names).chunked(runtime.chunk_size),
    )
    if len(delivered.columns) != len(names) or (
        delivered.source.options.header_rows != 0 and delivered.columns != names
    ):
        odd = next(
            (
                ours
                for ours, theirs in zip(names, delivered.columns, strict=False)
                if ours != theirs
            ),
            None,
        )
        return [
            Problem(
                "output",
                f"{file} does not have the columns that the log gives"
                + (f": '{odd}' differs." if odd else "."),
                file,
                variable=odd,
            )
        ]
    notes = (note for note in delivered.source.diagnostics if note.code == FORMAT_LOSS)
    if extra := next(notes, None):
        return [Problem("output", f"{file} holds more than dcc wrote. {extra}", file)]
    delivered.pieces(runtime)
    renamed = [
        column.but(name=name) for column, name in zip(delivered.dictionary, names, strict=True)
    ]
    own = replace(
        delivered,
        dictionary=replace(delivered.dictionary, columns=tuple(renamed[: len(expected.columns)])),
    )
    whole_hash = content_hash(delivered, manifest, runtime)
    has_computed = len(names) > len(expected.columns)
    if (content_hash(own, manifest, runtime) if has_computed else whole_hash) != due:
        if problems := differences(expected, converted, own, file, table == "excluded", runtime):
            return problems
        if not has_computed or delivered.source_rows > recorded.rows:
            return [
                Problem(
                    "output",
                    f"{file} differs outside its cells: in its header, quoting, "
                    "line ends or types.",
                    file,
                )
            ]
    if whole_hash != recorded.content_hash:
        return [
            Problem(
                "output", f"the content of {file} does not match its hash in the manifest.", file
            )
        ]
    return []
