"""Loads a dataset's config, and validates it in itself and against the delivery's header."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec

from dcc.checks.base import listing
from dcc.errors import DccError, InputError, RuleError, plural, suggest
from dcc.expr.functions import check_regex
from dcc.formats.encoding import canonical_encoding, preview_lines
from dcc.model.dictionary import Column, Dictionary
from dcc.model.display import printable
from dcc.monitor.deliveries import (
    find_deliveries,
    layout,
    matching_columns,
    plain_bytes,
    read_delivery,
)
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
from dcc.ruleset.document import MAX_BYTES, YamlError, read_yaml
from dcc.ruleset.load import rules as load_rules
from dcc.ruleset.model import Ruleset

Folder: TypeAlias = str | os.PathLike[str]
ConfigSeverity: TypeAlias = Literal["error", "warning", "note"]
_FRACTIONS = ("max_row_count_change_pct", "max_numeric_mean_shift_pct", "max_numeric_sd_shift_pct")
_Note = tuple[ConfigSeverity, str, str]
# With a mistake in one of these, the header would be misread.
_LAYOUT_KEYS = ("format", "encoding", "delimiter", "quote_char", "fwf_widths", "fwf_col_names")


@dataclass(frozen=True)
class Config:
    """A dataset's settings, with the global ones folded in."""

    name: str
    file: str
    keys: DatasetKeys
    rules: TableRules
    columns: Mapping[str, ColumnRules]
    cleaning: Ruleset | None = None

    def rules_for(self, column: str) -> ColumnRules:
        return self.columns.get(column) or _rules_of_column(self.rules, {})

    def bound(self, dictionary: Dictionary) -> Config:
        """With the column names as this header has them, where only case or spaces differ."""

        def spelled(name: str) -> str:
            return found[0] if len(found := dictionary.matches(name)) == 1 else name

        keys = msgspec.structs.replace(
            self.keys,
            key_columns=tuple(dict.fromkeys(map(spelled, self.keys.key_columns))),
            column_types={spelled(name): pin for name, pin in self.keys.column_types.items()},
        )
        return replace(self, keys=keys, columns={spelled(n): r for n, r in self.columns.items()})

    def hidden(self, dictionary: Dictionary) -> frozenset[str]:
        """The columns that the config, or the rule file of `clean`, calls sensitive."""
        more = self.cleaning.file.sensitive if self.cleaning else None
        names = (*self.keys.sensitive, *(more or ()))
        return frozenset(column for name in names for column in matching_columns(dictionary, name))


def dictionary_of(names: Iterable[str]) -> Dictionary:
    columns = tuple(Column(key=key, name=name) for key, name in enumerate(names))
    return Dictionary(columns, len(columns))


def _rules_of_column(table: TableRules, own: Mapping[str, Any]) -> ColumnRules:
    return ColumnRules(**{key: getattr(table, key) for key in keys_of(SharedRules)} | dict(own))


class Finding(msgspec.Struct, frozen=True):
    """Something that is wrong, or odd, in a config file."""

    file: str
    key: str
    severity: ConfigSeverity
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
                document = read_yaml(file.read(MAX_BYTES + 1))
        except OSError as error:
            self.note(
                "error", "", f"cannot be read: {error.strerror}. `dcc monitor init` writes one."
            )
        except YamlError as error:
            self.findings.append(Finding(self.name, "", "error", error.reason, error.line))
        else:
            self.document = self.mapping(document or {}, "")
        self.readable = not self.findings

    def note(self, severity: ConfigSeverity, key: str, message: str, within: Any = None) -> None:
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
                    self.note("error", at, problem, node)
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


def _misplaced(key: str, struct: type[msgspec.Struct]) -> tuple[ConfigSeverity, str]:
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
        canonical_encoding(keys.encoding)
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


def _inspect_config(name: str, config_dir: Folder) -> tuple[Config, list[Finding]]:
    """All that is wrong with the two files, and the config that their valid keys make."""
    if not name or Path(name).name != name:
        message = f"'{name}' is no dataset name. Give its config file's name, without `.yml`."
        raise RuleError(message, "CONFIG_INVALID")
    shared, places, defaults = _global(config_dir)
    file = _File(Path(config_dir, f"{name}.yml"))
    keys = DatasetKeys(**places | file.values(file.document, DatasetKeys))
    rules = TableRules(**defaults | file.rules(keys.rule_overrides, TableRules, "rule_overrides"))
    columns = {
        column: _rules_of_column(rules, file.rules(node, ColumnRules, f"column_rules.{column}"))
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
    config, findings = _inspect_config(name, config_dir)
    refuse_errors(findings)
    return config


def load_places(config_dir: Folder) -> Places:
    """Where the global file keeps history and reports."""
    file, places, _ = _global(config_dir)
    refuse_errors(file.findings)
    return Places(**places)


@dataclass(frozen=True, repr=False)
class Validation:
    """Every finding on a config. With the tier `config-only`, the delivery could not be read."""

    findings: list[Finding]
    tier: Literal["config+header", "config-only"]

    @property
    def ok(self) -> bool:
        """Whether a run may start, which warnings do not prevent."""
        return all(finding.severity != "error" for finding in self.findings)

    def __repr__(self) -> str:
        verdict = "valid" if self.ok else "not valid"
        lines = [f"The config is {verdict} ({self.tier}): {plural(len(self.findings), 'finding')}."]
        return printable("\n".join(lines + [f"  {f.severity}: {f}" for f in self.findings]))


def _record_length(path: Path, keys: DatasetKeys) -> Iterator[_Note]:
    with plain_bytes(path) as blob:
        lines = islice(preview_lines(blob, str(layout(keys).encoding)), keys.fwf_skip, None)
        record = next((line for line in lines if line.strip()), "").lstrip("\ufeff")
    if record and (total := sum(keys.fwf_widths or ())) != len(record):
        message = f"the widths add up to {total}, but the first record's length is {len(record)}."
        yield "warning", "fwf_widths", message


def _header(path: Path, keys: DatasetKeys) -> Dictionary:
    return read_delivery(path, keys, lambda dataset: dataset.dictionary)[0]


def _field_count(path: Path, keys: DatasetKeys) -> Iterator[_Note]:
    unnamed = msgspec.structs.replace(keys, col_names=None, csv_skip=keys.csv_skip or 0)
    with suppress(InputError):  # There may be no record to count the fields of.
        found, named = len(_header(path, unnamed)), len(keys.col_names or ())
        if found != named:
            message = f"{plural(named, 'name')} for the {plural(found, 'column')} of {path}."
            yield "warning", "col_names", message


def _against_header(config: Config) -> Iterator[_Note]:
    keys = config.keys
    path, _, passed_over = find_deliveries(keys)
    if passed_over:
        yield "note", "folder", f"these newer files are no deliveries: {listing(passed_over)}."
    if keys.format == "fwf":
        yield from _record_length(path, keys)
    if keys.format == "csv" and keys.col_names:
        yield from _field_count(path, keys)
    dictionary = _header(path, keys)
    per_column = keys.missing if isinstance(keys.missing, dict) else ()
    absent = {
        "expected_columns": [name for name in keys.expected_columns if name not in dictionary],
        **{
            key: [name for name in getattr(keys, key) if len(dictionary.matches(name)) != 1]
            for key in ("key_columns", "column_types", "column_rules")
        },
        "missing": [name for name in per_column if not matching_columns(dictionary, name)],
        "sensitive": [name for name in keys.sensitive if not matching_columns(dictionary, name)],
    }
    for key, names in absent.items():
        if names:
            message = (
                f"{path} lacks {listing(names)}. {suggest(names[0], dictionary.names, 'columns')}"
            )
            # A sensitive column under another name would be shown.
            yield "error" if key == "sensitive" else "warning", key, message


def validate(name: str, config_dir: Folder) -> tuple[Config, Validation]:
    config, findings = _inspect_config(name, config_dir)
    keys = config.keys
    misread = any(f.severity == "error" and f.key in _LAYOUT_KEYS for f in findings)
    if misread or not (keys.current_file or keys.folder):
        return config, Validation(findings, "config-only")
    try:
        for severity, key, message in _against_header(config):
            findings.append(Finding(config.file, key, severity, message))
    except (InputError, OSError, UnicodeError) as error:
        key = "current_file" if keys.current_file else "folder"
        findings.append(Finding(config.file, key, "note", f"the header was not checked: {error}"))
        return config, Validation(findings, "config-only")
    return config, Validation(findings, "config+header")


def validate_config(name: str, config_dir: Folder = "config") -> Validation:
    """All that is wrong with a dataset's config, at once. Of the delivery it reads the header."""
    return validate(name, config_dir)[1]
