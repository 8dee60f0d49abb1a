"""Checks a config in itself and against the delivery's header."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import msgspec

from dcc.checks.base import listing
from dcc.errors import InputError, plural, suggest
from dcc.formats.base import MAX_RECORD
from dcc.model.dictionary import Dictionary
from dcc.model.display import printable
from dcc.monitor.config import Config, columns_meant
from dcc.monitor.deliveries import find_deliveries, layout, plain_bytes, reading
from dcc.monitor.keys import DatasetKeys
from dcc.monitor.loading import Finding, Folder, Severity, inspect_config

_Note = tuple[Severity, str, str]
# With a mistake in one of these, the header would be misread.
_LAYOUT_KEYS = ("format", "encoding", "delimiter", "quote_char", "fwf_widths", "fwf_col_names")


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
    encoding = layout(keys).encoding
    with (
        plain_bytes(path) as blob,
        open(blob.path or path, encoding=encoding, errors="replace") as file,
    ):
        lines = islice(iter(lambda: file.readline(MAX_RECORD), ""), keys.fwf_skip, None)
        record = next((line for line in lines if line.strip()), "").rstrip("\n").lstrip("\ufeff")
    if record and (total := sum(keys.fwf_widths or ())) != len(record):
        message = f"the widths add up to {total}, but the first record's length is {len(record)}."
        yield "warning", "fwf_widths", message


def _header(path: Path, keys: DatasetKeys) -> Dictionary:
    return reading(path, keys, lambda dataset: dataset.dictionary)[0]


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
        "missing": [name for name in per_column if not columns_meant(dictionary, name)],
        "sensitive": [name for name in keys.sensitive if not columns_meant(dictionary, name)],
    }
    for key, names in absent.items():
        if names:
            message = (
                f"{path} lacks {listing(names)}. {suggest(names[0], dictionary.names, 'columns')}"
            )
            # A sensitive column under another name would be shown.
            yield "error" if key == "sensitive" else "warning", key, message


def validate(name: str, config_dir: Folder) -> tuple[Config, Validation]:
    config, findings = inspect_config(name, config_dir)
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
