"""From a path or a mapping to a Ruleset."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from dcc.errors import InputError, RuleError
from dcc.model.options import ReadOptions
from dcc.model.provenance import SideFile
from dcc.ruleset.convert import Converter, Place
from dcc.ruleset.document import MAX_BYTES, parse_yaml
from dcc.ruleset.includes import Includer
from dcc.ruleset.model import RuleFile, Ruleset

RulesLike: TypeAlias = Ruleset | Mapping[str, Any] | str | os.PathLike[str]
# Gives the bytes of a file by its path from the rule file's folder.
Fetch: TypeAlias = Callable[[str], bytes]


def rules(source: RulesLike) -> Ruleset:
    """Load and validate rules, from the path of a YAML file or from a mapping of the same shape.

    Raises a `RuleError` that lists every fault, each with its file and line.
    """
    if isinstance(source, Ruleset):
        return source
    if isinstance(source, Mapping):
        return build(source, "rules", _from_folder(Path.cwd()), folder=os.getcwd())
    if not isinstance(source, str | os.PathLike):
        raise RuleError(f"rules are a path or a mapping, not a {type(source).__name__}.")
    path = Path(source)
    text = _read(path, MAX_BYTES + 1)
    folder = path.absolute().parent
    return build(text, str(path), _from_folder(folder), str(path.absolute()), str(folder))


def _read(path: Path, most: int = -1) -> bytes:
    if "\0" in str(path):
        raise RuleError(f"no file has the name {str(path)!r}. Check the path.", "RULES_NOT_FOUND")
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise RuleError(
            f"cannot read {path}: {error.strerror}. Check the path.", "RULES_NOT_FOUND"
        ) from None


def _from_folder(folder: Path) -> Fetch:
    return lambda name: _read(folder / name)


def build(
    source: bytes | Mapping[str, Any],
    name: str,
    fetch: Fetch,
    path: str | None = None,
    folder: str = ".",
    allowed_plugins: Collection[str] | None = None,
) -> Ruleset:
    """Rules from YAML bytes or a mapping. `fetch` is their only way to other files.

    `allowed_plugins` names the check types or distributions that may be imported; None allows all.
    """
    document = parse_yaml(source, name) if isinstance(source, bytes) else source
    if not isinstance(document, Mapping):
        raise RuleError(f"{name}:1: a rule file is a mapping with the key `checks` or `steps`.")
    side_files: dict[str, SideFile] = {}

    def side_file(reference: str, place: Place) -> SideFile:
        start = "" if os.path.isabs(reference) else place.folder
        key = posixpath.normpath(posixpath.join(start, reference.replace("\\", "/")))
        if key not in side_files:
            side_files[key] = SideFile(key, fetch(key))
        return side_files[key]

    converter = Converter(side_file, allowed_plugins)
    includer, top = Includer(converter, side_file), Place(name, getattr(document, "line", None))
    text = source if isinstance(source, bytes) else None
    file = converter.convert(includer.expand(document, top, text), RuleFile, top)
    converter.finish()
    included = frozenset(includer.files)
    if text is None:
        # A mapping is recorded with its includes spelled out, so a replay never asks for them.
        side_files = {key: kept for key, kept in side_files.items() if key not in included}
    ruleset = Ruleset(
        file, name, text, path, side_files, folder, converter.places, included, converter.plugins
    )
    seen: dict[str, Place] = {}
    for check in ruleset.checks:
        place = ruleset.place_of(check)
        if check.id in seen:
            other = seen[check.id]
            first = f" on line {other.line}" if other.line else ""
            first += f" in {other.file}" if other.file != place.file else ""
            converter.fault(place, f"this id is already used{first}. Give each check its own.")
        seen.setdefault(check.id, place)
    converter.finish()
    return ruleset


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    """Read options from keywords, validated like those of a rule file."""
    converter = Converter()
    set_ones = {name: value for name, value in given.items() if value is not None}
    options: ReadOptions = converter.convert(set_ones, ReadOptions, Place("read options"))
    converter.finish(InputError)
    return options
