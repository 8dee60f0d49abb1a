"""Guesses a delivery's layout, and writes commented config files. None is ever overwritten."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from dcc.errors import InputError
from dcc.formats.base import check_width
from dcc.formats.blob import Blob, spelled
from dcc.formats.encoding import UTF8, preview_lines, resolve_encoding
from dcc.formats.header import find_header, usual_width
from dcc.formats.registry import format_of
from dcc.formats.text.delimited import sniff
from dcc.model import arrays
from dcc.model.dictionary import distinct_names
from dcc.model.display import printable
from dcc.model.options import ReadOptions
from dcc.model.values import formats
from dcc.model.values.cells import PLAIN_TEXT
from dcc.model.values.numbers import matching
from dcc.monitor.config import Folder
from dcc.monitor.deliveries import PACKED, plain_bytes
from dcc.monitor.keys import (
    GLOBAL_FILE,
    ColumnRules,
    DatasetKeys,
    GlobalKeys,
    Key,
    Places,
    TableRules,
    keys_of,
)
from dcc.monitor.scan import TypeCounts, ValueCounts
from dcc.monitor.statistics import ColumnType
from dcc.ruleset.document import comment, commented_out, entries, scalar
from dcc.runtime.output import staged

_LINES = 1000
_SHORTEST_PACKED = 16
Rows = list[list[str]]
# The lines of YAML for some keys.
Lines = dict[str, list[str]]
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
    "decimal": ".",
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


class Sniffed(msgspec.Struct, frozen=True, kw_only=True):
    """A delivery's layout and columns, by its first 1,000 lines."""

    path: str
    encoding: str
    format: Literal["csv", "fwf"] = "csv"
    delimiter: str | None = None
    quote_char: str | None = None
    fwf_widths: tuple[int, ...] | None = None
    # Whether it is fixed-width without gutters, so that its widths cannot be inferred.
    packed: bool = False
    # The lines above the header, and those of the header.
    title_lines: int = 0
    header_lines: int = 0
    col_names: tuple[str, ...] = ()
    # What the header says instead, for each name that had to be changed.
    renamed: dict[str, str] = {}
    column_types: dict[str, ColumnType] = {}
    key_candidates: tuple[str, ...] = ()
    # The first lines of a fixed-width file.
    sample: tuple[str, ...] = ()


def _value_counts(cells: Sequence[str]) -> ValueCounts:
    return ValueCounts(PLAIN_TEXT, arrays.texts(cells), np.ones(len(cells), np.int64))


def _first_lines(blob: Blob, encoding: str) -> list[str]:
    lines = list(islice(preview_lines(blob, encoding), _LINES))
    if any("\0" in line for line in lines):
        raise InputError(f"{blob.name} is not text. The monitor reads csv and fixed-width files.")
    return [line.removeprefix("\ufeff") for line in lines]


def _split(lines: list[str], quote: str) -> tuple[float, str, Rows]:
    """The share of rows that have the usual number of fields, the delimiter, and the rows."""
    text = "\n".join(lines) + "\n"
    dialect = sniff(Blob.of(text.encode(), "sample"), ReadOptions(quote=quote), UTF8).dialect
    delimiter = chr(dialect.delimiter)
    try:
        rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, quotechar=quote))
    except csv.Error:  # A quote left open, or a field past the module's limit.
        rows = [line.split(delimiter) for line in lines]
    width, count = usual_width(rows)
    return count / sum(map(any, rows)) if width > 1 else 0, delimiter, rows


def _widths(lines: Sequence[str]) -> tuple[int, ...]:
    """Fields end with their gutter: the positions that are blank in every line."""
    blank = [all(mark == " " for mark in marks) for marks in zip(*lines, strict=True)]
    starts = [at for at in range(blank.index(False) + 1, len(blank)) if blank[at - 1] > blank[at]]
    return tuple(stop - start for start, stop in pairwise([0, *starts, len(blank)]))


def _column_type(values: ValueCounts) -> ColumnType:
    counts = TypeCounts()
    counts.add(values)
    kind = counts.inferred(TableRules().type_inference_threshold)
    seen = formats.evidence(values.filled).cells
    if seen["fraction ,"] and seen["number"] == seen["filled"]:
        kind = "numeric"
    # A leading zero marks a code.
    return "character" if kind == "numeric" and matching(values.filled, r"^0\d").any() else kind


def _with_columns(found: Sniffed, rows: Rows) -> Sniffed:
    header = find_header(rows, ReadOptions(), found.path, "unknown")
    skip, height = header.skip, header.rows
    if _value_counts(rows[skip]).numbers.valid.any():
        skip, height = next(at for at, row in enumerate(rows) if any(row)), 0
    width = len(header.columns)
    check_width(width, found.path)
    written = [cell.strip() for cell in rows[skip]] if height else [""] * width
    names = [column.name for column in header.columns] if height else distinct_names(written)
    records = [row for row in rows[skip + height :] if len(row) == width and any(row)]
    columns = {name: _value_counts([row[at] for row in records]) for at, name in enumerate(names)}
    return msgspec.structs.replace(
        found,
        title_lines=skip,
        header_lines=height,
        col_names=tuple(names),
        renamed={n: was for n, was in zip(names, written, strict=True) if height and n != was},
        column_types={name: _column_type(values) for name, values in columns.items()},
        key_candidates=tuple(
            name
            for name, values in columns.items()
            if records and len(values.filled.drop_null().unique()) == len(records)
        ),
    )


def _refuse_other_formats(name: str) -> None:
    if (kind := format_of(name, ReadOptions())) not in ("csv", "fixed"):
        raise InputError(f"{name} is {kind}. The monitor reads csv and fixed-width files.")


def sniff_dataset(path: str | os.PathLike[str]) -> Sniffed:
    """The encoding of a whole file, and the layout, names and types of its first 1,000 lines."""
    _refuse_other_formats(spelled(path))
    with plain_bytes(Path(path)) as blob:
        _refuse_other_formats(blob.name)
        encoding = resolve_encoding(blob, None)[0]
        lines = _first_lines(blob, encoding)
    filled = [line for line in lines if line.strip()]
    if not filled:
        raise InputError(f"{blob.name} has no header and no data.", "INPUT_EMPTY")
    name = encoding.upper() if encoding.startswith("utf") else encoding.replace("cp1", "windows-1")
    found = Sniffed(path=Path(path).as_posix(), encoding=name)
    splits = {quote: _split(lines, quote) for quote in "\"'"}
    wrapped = filled[0].startswith("'") and filled[0].endswith("'")
    quote = max(splits, key=lambda mark: (splits[mark][0], (mark == "'") == wrapped))
    fit, delimiter, rows = splits[quote]
    if fit < 0.5 and len(filled) > 1 and len(set(map(len, filled))) == 1:
        widths = _widths(filled)
        fixed = msgspec.structs.replace(found, format="fwf", sample=tuple(filled[:3]))
        if len(widths) > 1:
            edges = list(pairwise(np.cumsum([0, *widths])))
            fields = [[line[start:stop].strip() for start, stop in edges] for line in lines]
            return _with_columns(msgspec.structs.replace(fixed, fwf_widths=widths), fields)
        if widths[0] >= _SHORTEST_PACKED:
            return msgspec.structs.replace(fixed, packed=True)
    found = msgspec.structs.replace(found, delimiter=delimiter, quote_char=quote)
    return _with_columns(found, [row or [""] for row in rows])


def _example(name: str, key: Key, prefix: str) -> list[str]:
    return entries({name: _EXAMPLES.get(name, key.default)}, prefix)


def _rule_examples(rules: Mapping[str, Key], indent: str) -> Iterator[str]:
    for name, key in rules.items():
        yield from comment(key.description, indent)
        yield from _example(name, key, indent)


def _create(path: Path, heading: str, keys: Mapping[str, Key], lines: Lines) -> Path:
    """Writes each key below its description: its `lines`, or else a commented-out example."""
    text = comment(heading)
    for name, key in keys.items():
        text += ["", *comment(key.description), *(lines.get(name) or _example(name, key, "# "))]
    with staged(path) as draft:
        draft.write_text("\n".join(text) + "\n", "utf-8")
    return path


def generate_global_config(config_dir: Folder = "config") -> Path:
    """Create the settings that all datasets share, and give the file's path."""
    rules = keys_of(TableRules)
    unset = ", ".join(name for name, key in rules.items() if key.default is None)
    lines = {name: entries({name: key.default}) for name, key in keys_of(Places).items()}
    lines["default_rules"] = [
        *comment(f"These are the defaults, but for examples of {unset}."),
        *commented_out(["default_rules:", *_rule_examples(rules, "  ")]),
    ]
    heading = "Settings for every dataset. Paths are relative to the working directory."
    return _create(Path(config_dir, GLOBAL_FILE), heading, keys_of(GlobalKeys), lines)


def _positional(key: str, found: Sniffed) -> list[str]:
    notes = {name: f"  # was {scalar(was)}" for name, was in found.renamed.items()}
    items = (f"  - {scalar(name)}{notes.get(name, '')}" for name in found.col_names)
    return [*comment(_POSITIONAL), f"{key}:", *items]


def _ruler(found: Sniffed) -> list[str]:
    length = len(found.sample[0])
    tens = "".join(f"{mark:>10}" for mark in range(10, length + 1, 10))
    units = ("1234567890" * (length // 10 + 1))[:length]
    return [line.rstrip() for line in commented_out([tens, units, *map(printable, found.sample)])]


def _dataset_lines(found: Sniffed, name: str) -> Lines:
    """The keys that the delivery determines, or has a suggestion for."""
    values: dict[str, Any] = {
        "dataset_name": name,
        "current_file": found.path,
        "format": found.format,
        "encoding": found.encoding,
        "delimiter": found.delimiter,
        "quote_char": found.quote_char,
        "expected_columns": found.col_names or None,
    }
    lines: Lines = {}
    above = found.title_lines + found.header_lines
    if found.format == "fwf":
        values["fwf_skip"] = above
        lines["fwf_widths"] = _ruler(found) + entries({"fwf_widths": found.fwf_widths or "TODO"})
        if not found.packed:
            lines["fwf_col_names"] = _positional("fwf_col_names", found)
    elif found.renamed or not found.header_lines:
        values["csv_skip"], lines["col_names"] = above, _positional("col_names", found)
    else:
        values["csv_skip"] = found.title_lines or None
    if pins := {column: pin for column, pin in found.column_types.items() if pin != "unknown"}:
        lines["column_types"] = ["column_types:", *entries(pins, "  ")]
    if candidates := found.key_candidates:
        about = f"Complete and unique in the sample: {', '.join(map(scalar, candidates))}."
        lines["key_columns"] = comment(about) + entries({"key_columns": candidates[:1]}, "# ")
    own = {
        name: key for name, key in keys_of(ColumnRules).items() if name not in keys_of(TableRules)
    }
    column = scalar(found.col_names[0] if found.col_names else "id")
    lines["column_rules"] = commented_out(
        ["column_rules:", f"  {column}:", *_rule_examples(own, "    ")]
    )
    return lines | {
        key: entries({key: value}) for key, value in values.items() if value is not None
    }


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
    lines = _dataset_lines(sniff_dataset(path), name)
    places_last = sorted(keys_of(DatasetKeys).items(), key=lambda item: item[0] in keys_of(Places))
    heading = f"How to check {name}. Remove the `# ` before a key to use it."
    return _create(Path(config_dir, f"{name}.yml"), heading, dict(places_last), lines)
