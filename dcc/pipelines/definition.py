"""Finds and loads a pipeline file, and checks that its steps fit together."""

from __future__ import annotations

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, TypeAlias

from dcc.errors import RuleError, suggest
from dcc.model.lazy import lazy
from dcc.pipelines.keys import (
    PipelineFile,
    Step,
)
from dcc.pipelines.variables import expanded, without_secrets
from dcc.ruleset.convert import Converter, Place
from dcc.ruleset.document import MAX_BYTES, parse_yaml


def variable_name(*parts: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", "_".join(parts).upper())


@dataclass(frozen=True)
class Pipeline:
    """A valid pipeline file, as it was when it was read."""

    path: Path
    sha256: str
    # It may hold a webhook's address and a catalog's password.
    file: PipelineFile = field(repr=False)

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def history(self) -> Path:
        return self.folder / self.file.history

    @property
    def runs_folder(self) -> Path:
        return self.folder / "runs" / self.name

    @property
    def environment(self) -> dict[str, str]:
        env = {"REPORT_DIR": "reports", **os.environ, **self.file.env}
        if "REPORT_DIR" in self.file.env:
            env["REPORT_DIR"] = expanded(env["REPORT_DIR"], os.environ)
        return env

    @property
    def report_folder(self) -> Path:
        return self.folder / self.environment["REPORT_DIR"]

    @lazy
    def steps(self) -> dict[str, Step]:
        return {step.id: step for step in self.file.steps}

    def graph(self) -> TopologicalSorter[str]:
        return TopologicalSorter({step.id: step.depends for step in self.file.steps})

    @lazy
    def ancestors(self) -> dict[str, set[str]]:
        """For each step, all that it depends on, directly or not."""
        found: dict[str, set[str]] = {}
        for name in self.graph().static_order():
            depends = self.steps[name].depends
            found[name] = set(depends).union(*(found[other] for other in depends))
        return found

    def sources(self, name: str) -> list[str]:
        """The nearest steps before this one that give data."""
        giving = {n for n in self.ancestors[name] if self.steps[n].load or self.steps[n].clean}
        return sorted(giving.difference(*(self.ancestors[other] for other in giving)))


PipelineLike: TypeAlias = Pipeline | str | os.PathLike[str]


def _graph_faults(pipeline: Pipeline) -> list[tuple[Step, str]]:
    faults, seen = [], set()
    for step in pipeline.file.steps:
        if variable_name(step.id) in seen:
            faults.append((step, f"the id '{step.id}' is repeated; case, `-` and `_` do not count"))
        seen.add(variable_name(step.id))
        faults += [
            (step, f"'{name}' is no step. {suggest(name, pipeline.steps, 'steps')}")
            for name in step.depends
            if name not in pipeline.steps
        ]
    try:
        pipeline.graph().prepare()
    except CycleError as error:
        cycle = error.args[1]
        faults.append((pipeline.steps[cycle[0]], f"the steps form a cycle: {' -> '.join(cycle)}"))
    return faults or [
        (step, f"step '{step.id}' needs `data`, or to depend on one `load` or `clean` step")
        for step in pipeline.file.steps
        if (step.detect or step.clean) and not step.data and len(pipeline.sources(step.id)) != 1
    ]


def yaml_files(folder: Path) -> list[Path]:
    return sorted(path for pattern in ("[!.]*.yaml", "[!.]*.yml") for path in folder.glob(pattern))


def _named(name: str) -> Path:
    """The file in `pipelines/` that has this name, or defines it."""
    files = yaml_files(Path("pipelines"))
    for path in files:
        with suppress(RuleError):
            if load(path).name == name:
                return path
    return next((path for path in files if path.stem == name), Path(name))


def load(source: PipelineLike) -> Pipeline:
    """Read and validate a pipeline, given its file or its name in `pipelines/`."""
    if isinstance(source, Pipeline):
        return source
    is_name = isinstance(source, str) and not os.path.isfile(source)
    path = _named(str(source)) if is_name else Path(source)
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        message = f"cannot read {path}: {error.strerror}. Give a file, or a name in pipelines/."
        raise RuleError(message, "PIPELINE_NOT_FOUND") from None
    try:
        return _parsed(text, path)
    except RuleError as error:
        raise without_secrets(error) from None


def _parsed(text: bytes, path: Path) -> Pipeline:
    document: Any = parse_yaml(text, str(path))
    converter = Converter()
    place = Place(str(path), getattr(document, "line", 1))
    definition = converter.convert(document or {}, PipelineFile, place)
    converter.finish()
    pipeline = Pipeline(path.absolute(), hashlib.sha256(text).hexdigest(), definition)
    for step, message in _graph_faults(pipeline):
        converter.fault(converter.places[id(step)], message)
    converter.finish()
    return pipeline
