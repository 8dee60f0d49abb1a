"""Writes config files that explain themselves. Nothing is ever overwritten."""

from __future__ import annotations

import json
import os
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dcc.errors import InputError
from dcc.model.display import printable
from dcc.monitor.deliveries import PACKED
from dcc.monitor.keys import (
    GLOBAL_FILE,
    ColumnRules,
    DatasetKeys,
    GlobalKeys,
    Places,
    TableRules,
    keys_of,
)
from dcc.monitor.loading import Folder
from dcc.monitor.sniffing import Sniffed, sniff_dataset
from dcc.runtime.output import staged

# What a commented-out key shows, where it has no default to show.
_EXAMPLES: dict[str, Any] = {
    "description": "Weekly extract",
    "previous_file": "previous.csv",
    "folder": "incoming/",
    "file_pattern": "*.csv",
    "delimiter": ",",
    "csv_skip": 0,
    "col_names": ["id", "amount"],
    "fwf_widths": [8, 10],
    "fwf_col_names": ["id", "amount"],
    "missing": ["NA", "-99"],
    "sensitive": ["email"],
    "expected_columns": ["id", "amount"],
    "key_columns": ["id"],
    "column_types": {"id": "character"},
    "rule_overrides": {"min_row_count": 1},
    "custom_checks_file": "checks.py",
    "clean": "rules.yaml",
    "max_z_score": 4,
    "iqr_fence_multiplier": 3,
    "max_numeric_sd_shift_pct": 0.2,
    "max_psi": 0.25,
    "max_row_count": 1_000_000,
    "max_file_size_mb": 500,
    "column_order_severity": "warn",
    "allowed_values": ["open", "closed"],
    "min_value": 0,
    "max_value": 1000,
    "pattern": "^[A-Z]",
}
_POSITIONAL = "WARNING: this list is positional. Rename entries, but never reorder or remove one."


def _yaml(value: Any) -> str:
    """A value on one line. JSON is YAML, once the characters that YAML bars are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub(
        "[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda m: f"\\u{ord(m[0]):04x}", text
    )


def _comment(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(text, 98, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}# ")


def _off(lines: Iterable[str]) -> list[str]:
    return [f"# {line}" for line in lines]


def _rule_lines(
    struct: type[TableRules | ColumnRules], names: Iterable[str], indent: str
) -> Iterator[str]:
    for name in names:
        key = keys_of(struct)[name]
        yield from _comment(key.description, indent)
        yield f"{indent}{name}: {_yaml(_EXAMPLES.get(name, key.default))}"


def _create(path: Path, heading: str, entries: Iterable[tuple[str, list[str]]]) -> Path:
    blocks = [_comment(heading), *([*_comment(about), *lines] for about, lines in entries)]
    with staged(path) as draft:
        draft.write_text("\n\n".join(map("\n".join, blocks)) + "\n", "utf-8")
    return path


def generate_global_config(config_dir: Folder = "config") -> Path:
    """Create the settings that all datasets share, and give the file's path."""
    entries = [
        (key.description, [f"{name}: {_yaml(key.default)}"])
        for name, key in keys_of(Places).items()
    ]
    rules = ["default_rules:", *_rule_lines(TableRules, keys_of(TableRules), "  ")]
    about = keys_of(GlobalKeys)["default_rules"].description
    unset = ", ".join(name for name, key in keys_of(TableRules).items() if key.default is None)
    entries.append((f"{about} These are the defaults, but for examples of {unset}.", _off(rules)))
    heading = "Settings for every dataset. Paths are relative to the working directory."
    return _create(Path(config_dir, GLOBAL_FILE), heading, entries)


def _positional(key: str, found: Sniffed) -> list[str]:
    notes = {name: f"  # was {_yaml(was)}" for name, was in found.renamed.items()}
    items = (f"  - {_yaml(name)}{notes.get(name, '')}" for name in found.col_names)
    return [*_comment(_POSITIONAL), f"{key}:", *items]


def _ruler(found: Sniffed) -> list[str]:
    length = len(found.sample[0])
    tens = "".join(f"{mark:>10}" for mark in range(10, length + 1, 10))
    units = ("1234567890" * (length // 10 + 1))[:length]
    shown = (
        re.sub("[\u2028\u2029\ufeff\ufffe\uffff]", " ", printable(line)) for line in found.sample
    )
    return [line.rstrip() for line in _off([tens, units, *shown])]


def _detected(found: Sniffed, name: str) -> dict[str, list[str]]:
    """The lines of each key that the file settles."""
    values: dict[str, Any] = {
        "dataset_name": name,
        "current_file": found.path,
        "format": found.format,
        "encoding": found.encoding,
        "expected_columns": found.col_names or None,
    }
    lines: dict[str, list[str]] = {}
    above = found.title_lines + found.header_lines
    if found.format == "fwf":
        values["fwf_skip"] = above
        widths = "TODO" if found.packed else _yaml(found.fwf_widths)
        lines["fwf_widths"] = [*_ruler(found), f"fwf_widths: {widths}"]
        lines |= {} if found.packed else {"fwf_col_names": _positional("fwf_col_names", found)}
    else:
        values |= {"delimiter": found.delimiter, "quote_char": found.quote_char}
        values["csv_skip"] = found.title_lines or None
        if found.renamed or not found.header_lines:
            values["csv_skip"], lines["col_names"] = above, _positional("col_names", found)
    if pins := {column: pin for column, pin in found.column_types.items() if pin != "unknown"}:
        lines["column_types"] = ["column_types:", *(f"  {_yaml(c)}: {p}" for c, p in pins.items())]
    return lines | {k: [f"{k}: {_yaml(value)}"] for k, value in values.items() if value is not None}


def _suggested(found: Sniffed) -> dict[str, list[str]]:
    own = (name for name in keys_of(ColumnRules) if name not in keys_of(TableRules))
    column = _yaml(found.col_names[0] if found.col_names else "id")
    lines = {
        "column_rules": _off(
            ["column_rules:", f"  {column}:", *_rule_lines(ColumnRules, own, "    ")]
        )
    }
    if candidates := found.key_candidates:
        lines["key_columns"] = [
            *_comment(f"Complete and unique in the sample: {_yaml(candidates)[1:-1]}."),
            f"# key_columns: {_yaml(candidates[:1])}",
        ]
    return lines


def generate_dataset_config(
    path: str | os.PathLike[str], config_dir: Folder = "config", name: str | None = None
) -> Path:
    """Create a dataset's config from one delivery, and give the file's path.

    The dataset's name is by default the file's, without its extension.
    """
    file = Path(path)
    stem = Path(file.stem).stem if file.suffix.lower() in PACKED else file.stem
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name or stem)
    if f"{name.lower()}.yml" == GLOBAL_FILE:
        raise InputError(
            f"'{name}' names the global config. Give the dataset another name.", "OPTION"
        )
    found = sniff_dataset(path)
    lines = _suggested(found) | _detected(found, name)
    keys = keys_of(DatasetKeys)
    entries = [
        (
            keys[key].description,
            lines.get(key) or [f"# {key}: {_yaml(_EXAMPLES.get(key, keys[key].default))}"],
        )
        for key in sorted(keys, key=lambda key: key in keys_of(Places))
    ]
    heading = f"How to check {name}. Remove the `# ` before a key to use it."
    return _create(Path(config_dir, f"{name}.yml"), heading, entries)
