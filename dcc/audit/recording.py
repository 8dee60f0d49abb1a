"""Describes a result in a manifest."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath

import msgspec

from dcc.audit.manifests import (
    FORMAT_VERSION,
    JobRecord,
    Manifest,
    RuleFileRecord,
    StepRecord,
    TableRecord,
    current_versions,
    relative_path,
)
from dcc.audit.outputs import write_tables
from dcc.engine.plan import Job, Outcome
from dcc.engine.results import Result
from dcc.errors import InputError
from dcc.formats.opening import is_uri
from dcc.model.masking import StepMask
from dcc.model.provenance import SideFile
from dcc.model.values.formats import AMBIGUOUS, PLAIN
from dcc.ruleset.convert import to_rule
from dcc.runtime.output import staged
from dcc.runtime.workers import Runtime

# Says where replay will find a file: given the file, where it is now, and whether it is the rules.
Keep = Callable[[SideFile, Path | None, bool], str | None]


def step_record(outcome: Outcome, mask: StepMask) -> StepRecord:
    stage, dictionary = outcome.detection.stage, outcome.detection.dataset.dictionary
    used = (dictionary[name] for name in stage.columns)
    spellings = (
        (column.name, found) for column in used for found in (column.decimal, column.date_format)
    )
    return StepRecord(
        number=stage.number,
        kind=stage.step.kind,
        label=stage.step.label,
        id_columns=tuple(dictionary.id_names),
        dropped=stage.reshape.drop,
        renamed=dict(stage.reshape.rename),
        added={new.column.name: new.inputs for new in stage.reshape.add},
        copied={new.column.name: dict(new.copies) for new in stage.reshape.add if new.copies},
        spellings={
            name: found for name, found in spellings if found and found not in (PLAIN, AMBIGUOUS)
        },
        sensitive=mask,
    )


def _job_record(job: Job, keep: Keep) -> JobRecord:
    ruleset, rule_file = job.ruleset, None
    file = SideFile("rules.yaml", ruleset.to_yaml())
    if path := keep(file, Path(ruleset.path) if ruleset.path else None, True):
        rule_file = RuleFileRecord(name=file.name, path=path, sha256=file.sha256)
    side_files = tuple(
        RuleFileRecord(
            name=name,
            path=keep(file, Path(ruleset.folder, name), False) or name,
            sha256=file.sha256,
        )
        for name, file in ruleset.side_files.items()
    )
    return JobRecord(
        ruleset_hash=ruleset.hash,
        timestamp=job.timestamp,
        id_var=job.id_var,
        rules=ruleset.to_dict(),
        actions=to_rule(job.actions),
        rule_file=rule_file,
        side_files=side_files,
        plugins={kind: plugin.distribution for kind, plugin in ruleset.plugins.items()},
    )


def describe(
    result: Result, tables: Mapping[str, TableRecord], folder: Path, keep: Keep
) -> Manifest:
    """The manifest, as yet without `files`, with its paths taken from `folder`."""
    dataset = result.cleaned
    provenance = dataset.provenance
    if provenance.path is not None and not is_uri(provenance.path):
        provenance = msgspec.structs.replace(
            provenance, path=relative_path(provenance.path, folder)
        )
    plugins = dict(plugin for o in result.outcomes for plugin in o.job.ruleset.plugins.values())
    return Manifest(
        format_version=FORMAT_VERSION,
        versions=current_versions(*dataset.source.libraries) | plugins,
        input=provenance,
        columns=tuple(dataset.source.dictionary.names),
        diagnostics=dataset.layout_diagnostics,
        jobs=tuple(
            _job_record(job, keep)
            for job in dict.fromkeys(outcome.job for outcome in result.outcomes)
        ),
        steps=tuple(
            step_record(o, result.masks[o.detection.stage.number]) for o in result.outcomes
        ),
        summary=result.summary,
        tables=dict(tables),
        folder=str(folder.absolute()),
    )


class Copies:
    """Puts the rules, their side files and other small files into a run folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: dict[str, str] = {}

    def __call__(self, file: SideFile, original: Path | None, is_rules: bool) -> str:
        return self.add(
            "rules.yaml" if is_rules else f"rule-files/{PurePosixPath(file.name).name}", file.data
        )

    def add(self, wanted: str, data: bytes) -> str:
        """Writes the file under a safe form of that name, numbered if another has it."""
        parent, _, plain = wanted.partition("/") if "/" in wanted else ("", "", wanted)
        path = PurePosixPath(parent, re.sub(r"[^\w.-]", "_", plain).lstrip(".")[-100:] or "file")
        name, count, digest = str(path), 1, hashlib.sha256(data).hexdigest()
        taken = {known.casefold() for known in self.files}
        while name.casefold() in taken and self.files.get(name) != digest:
            count += 1
            name = str(path.with_stem(f"{path.stem}-{count}"))
        (self._folder / name).parent.mkdir(exist_ok=True)
        (self._folder / name).write_bytes(data)
        self.files[name] = digest
        return name


def saved_fits(result: Result) -> Iterator[tuple[str, bytes]]:
    """The fits that a later wave can reuse, by check id."""
    for detection in (outcome.detection for outcome in result.outcomes):
        for number, fitted in detection.fitted.items():
            check = detection.stage.units[number].check
            if (saved := check.saved_fit(fitted)) is not None:
                yield check.id, saved


def as_result(result: object) -> Result:
    if not isinstance(result, Result):
        raise InputError(
            f"expected the Result that `execute` gives, not a {type(result).__name__}.",
            "INPUT_TYPE",
        )
    return result


def manifest(result: Result, path: str | os.PathLike[str] | None = None) -> Manifest:
    """The manifest of a result that has no run folder; with `path`, also saved there.

    It holds the rules and each table's content hash, which is what `rerun` then compares.
    """
    folder = Path(path).absolute().parent if path else Path.cwd()

    def in_place(file: SideFile, original: Path | None, is_rules: bool) -> str | None:
        return relative_path(original, folder) if original else None

    described = describe(
        as_result(result), write_tables(result, None, Runtime())[0], folder, in_place
    )
    if path:
        with staged(path) as draft:
            draft.write_bytes(described.to_json())
    return described
