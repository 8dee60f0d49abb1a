"""Loads the global and the dataset file, and notes every mistake in them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec

from dcc.errors import DccError, RuleError, suggest
from dcc.expr.functions import check_regex
from dcc.formats.blob import Blob
from dcc.formats.encoding import resolve_encoding
from dcc.monitor.config import Config, rules_of_column
from dcc.monitor.keys import (
    GLOBAL_FILE,
    ColumnRules,
    DatasetKeys,
    GlobalKeys,
    Places,
    SharedRules,
    TableRules,
    keys_of,
)
from dcc.ruleset.convert import Converter, Place
from dcc.ruleset.document import MAX_BYTES, parse_yaml
from dcc.ruleset.load import rules as load_rules

Folder: TypeAlias = str | os.PathLike[str]
Severity: TypeAlias = Literal["error", "warning", "note"]
_FRACTIONS = ("max_row_count_change_pct", "max_numeric_mean_shift_pct", "max_numeric_sd_shift_pct")


class Finding(msgspec.Struct, frozen=True):
    """Something that is wrong, or odd, in a config file."""

    file: str
    key: str
    severity: Severity
    message: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{Place(self.file, self.line, key=self.key)}: {self.message}"


class _File:
    """One config file. What cannot be used is left out, and noted in `findings`."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.findings: list[Finding] = []
        self.document: Mapping[str, Any] = {}
        try:
            with path.open("rb") as file:
                document = parse_yaml(file.read(MAX_BYTES + 1), self.name)
        except OSError as error:
            self.note(
                "error", "", f"cannot be read: {error.strerror}. `dcc monitor init` writes one."
            )
        except RuleError as error:
            self.note("error", "", error.message.replace(f"{self.name}:", "line ", 1))
        else:
            self.document = self.mapping(document or {}, "")
        self.readable = not self.findings

    def note(self, severity: Severity, key: str, message: str, within: Any = None) -> None:
        lines = getattr(self.document if within is None else within, "lines", {})
        line = lines.get(key.rpartition(".")[2]) if isinstance(lines, dict) else None
        self.findings.append(Finding(self.name, key, severity, message, line))

    def mapping(self, node: Any, key: str) -> Mapping[str, Any]:
        if isinstance(node, Mapping):
            return node
        self.note("error", key, "expected a mapping, with a `key: value` on each line.")
        return {}

    def values(self, node: Any, struct: type[msgspec.Struct], path: str = "") -> dict[str, Any]:
        """The valid keys of a mapping. Mappings of rules come back as they were written."""
        known, values = keys_of(struct), {}
        for key, value in self.mapping(node, path).items():
            at = f"{path}.{key}" if path else key
            if key not in known:
                severity, message = _misplaced(key, struct)
                self.note(severity, at, message, node)
            elif value is None:
                self.note("error", at, "a value is needed. Give one, or remove the key.", node)
            elif key == "fwf_widths" and value == "TODO":
                self.note("error", at, "replace TODO with the widths, such as [8, 3, 10].", node)
            elif key in ("default_rules", "rule_overrides", "column_rules"):
                values[key] = self.mapping(value, at)
            else:
                converter = Converter()
                converted = converter.convert(value, known[key].kind, Place(""))
                for problem, _ in converter.problems:
                    self.note("error", at, problem.removeprefix(": "), node)
                if not converter.problems:
                    values[key] = converted
        return values

    def rules(self, node: Any, struct: type[msgspec.Struct], path: str) -> dict[str, Any]:
        rules = self.values(node, struct, path)
        for key in _FRACTIONS:
            if rules.get(key, 0) > 5:
                message = f"this is a fraction, so {rules[key]:g} means {rules[key]:.0%}."
                self.note("warning", f"{path}.{key}", message, node)
        for low, high in (("min_value", "max_value"), ("min_row_count", "max_row_count")):
            if low in rules and high in rules and rules[low] > rules[high]:
                self.note("error", f"{path}.{low}", f"this is above `{high}`.", node)
        try:
            check_regex(rules.get("pattern", ""))
        except RuleError as error:
            self.note("error", f"{path}.pattern", error.message, node)
        return rules


def _misplaced(key: str, struct: type[msgspec.Struct]) -> tuple[Severity, str]:
    if key in keys_of(TableRules):
        return "error", "this rule belongs under `rule_overrides` or `default_rules`."
    if key in keys_of(ColumnRules):
        return "error", "this rule belongs under a column of `column_rules`."
    if struct is GlobalKeys and key in keys_of(DatasetKeys):
        return "warning", "this key belongs in a dataset's file, and is ignored here."
    if struct is DatasetKeys and key in keys_of(GlobalKeys):
        return "warning", f"this key belongs in {GLOBAL_FILE}, and is ignored here."
    noun = "rule" if issubclass(struct, SharedRules) else "key"
    return "warning", f"unknown {noun} '{key}'. {suggest(key, keys_of(struct), f'{noun}s')}"


def _layout_faults(keys: DatasetKeys, written: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if "current_file" not in written:
        if "previous_file" in written:
            yield "previous_file", "this needs `current_file`."
        if "folder" not in written:
            yield "current_file", "say where the delivery is, with `current_file` or `folder`."
    if keys.format == "fwf" and "fwf_widths" not in written:
        yield "fwf_widths", "a fixed-width file needs the widths of its fields."
    widths, names = keys.fwf_widths, keys.fwf_col_names
    if widths and names is not None and len(widths) != len(names):
        yield "fwf_col_names", f"there are {len(names)} names for {len(widths)} `fwf_widths`."
    for key in ("col_names", "fwf_col_names"):
        listed = sorted(getattr(keys, key) or ())
        if repeated := {a for a, b in pairwise(listed) if a == b}:
            yield key, f"these names are repeated: {', '.join(sorted(repeated))}."
    for key, mark in (("delimiter", keys.delimiter), ("quote_char", keys.quote_char)):
        is_sign = mark and len(mark) == 1 and mark.isascii() and not mark.isalnum()
        if mark and not is_sign and mark not in ("tab", "\\t"):
            yield key, f"expected one ASCII sign, or `tab`, found {mark!r}."
    if keys.delimiter == keys.quote_char:
        yield "quote_char", "this must differ from `delimiter`."
    try:
        resolve_encoding(Blob.of(b"", ""), keys.encoding)
    except DccError as error:
        yield "encoding", error.message


def _check_dataset(file: _File, keys: DatasetKeys, name: str) -> None:
    for key, message in _layout_faults(keys, file.document):
        file.note("error", key, message)
    if keys.current_file and keys.folder:
        file.note("note", "folder", "`current_file` is set too, and is used instead.")
    if keys.dataset_name != name:
        file.note("warning", "dataset_name", f"this should be '{name}', as the file is named.")
    if custom := keys.custom_checks_file:
        if custom.lower().endswith(".r"):
            message = "dcc cannot run R. Port the file to Python: `def custom_checks(table)`."
            file.note("error", "custom_checks_file", message)
        elif not os.path.isfile(custom):
            file.note("error", "custom_checks_file", f"there is no file {custom}.")


def _global(config_dir: Folder) -> tuple[_File, dict[str, Any], dict[str, Any]]:
    file = _File(Path(config_dir, GLOBAL_FILE))
    if file.readable and not file.document:
        file.note("warning", "", "the file is empty, so the built-in defaults apply.")
    places = file.values(file.document, GlobalKeys)
    return file, places, file.rules(places.pop("default_rules", {}), TableRules, "default_rules")


def inspect_config(name: str, config_dir: Folder) -> tuple[Config, list[Finding]]:
    """All that is wrong with the two files, and the config that their valid keys make."""
    if not name or Path(name).name != name:
        message = f"'{name}' is no dataset name. Give its config file's name, without `.yml`."
        raise RuleError(message, "CONFIG_INVALID")
    shared, places, defaults = _global(config_dir)
    file = _File(Path(config_dir, f"{name}.yml"))
    keys = DatasetKeys(**places | file.values(file.document, DatasetKeys))
    rules = TableRules(**defaults | file.rules(keys.rule_overrides, TableRules, "rule_overrides"))
    columns = {
        column: rules_of_column(rules, file.rules(node, ColumnRules, f"column_rules.{column}"))
        for column, node in keys.column_rules.items()
    }
    if file.readable:
        _check_dataset(file, keys, name)
    cleaning = None
    try:
        cleaning = load_rules(keys.clean) if keys.clean else None
    except RuleError as error:
        file.note("error", "clean", str(error))
    return Config(name, file.name, keys, rules, columns, cleaning), shared.findings + file.findings


def refuse_errors(findings: list[Finding]) -> None:
    if errors := [str(finding) for finding in findings if finding.severity == "error"]:
        raise RuleError("The config cannot be used:", "CONFIG_INVALID", errors)


def load_config(name: str, config_dir: Folder) -> Config:
    config, findings = inspect_config(name, config_dir)
    refuse_errors(findings)
    return config


def load_places(config_dir: Folder) -> Places:
    """Where the global file keeps history and reports."""
    file, places, _ = _global(config_dir)
    refuse_errors(file.findings)
    return Places(**places)
