"""The formats, by name and by file extension. A format's module is imported on first use."""

from __future__ import annotations

import os
import re
from pkgutil import resolve_name
from typing import Any, NamedTuple

from dcc.errors import InputError, suggest
from dcc.formats.base import Source
from dcc.formats.blob import Blob
from dcc.model.options import ReadOptions


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    # A callable that takes a Blob and ReadOptions and gives a Source.
    source: str


_WORKBOOK = "dcc.formats.workbook.source:WorkbookSource"
_JSON = "dcc.formats.records.source:JsonSource"
_STAT = "dcc.formats.stat.source:StatSource"
FORMATS = {
    "csv": Format(
        (".csv", ".tsv", ".tab", ".txt", ".dat", ".psv"),
        "dcc.formats.delimited.source:DelimitedSource",
    ),
    "parquet": Format((".parquet", ".pq"), "dcc.formats.parquet:ParquetSource"),
    "feather": Format((".feather", ".arrow", ".ipc"), "dcc.formats.feather:FeatherSource"),
    "fixed": Format((".fwf",), "dcc.formats.fixed:FixedWidthSource"),
    "xlsx": Format((".xlsx", ".xlsm"), _WORKBOOK),
    "xls": Format((".xls",), _WORKBOOK),
    "xlsb": Format((".xlsb",), _WORKBOOK),
    "ods": Format((".ods",), _WORKBOOK),
    "json": Format((".json",), _JSON),
    "jsonl": Format((".jsonl", ".ndjson"), _JSON),
    "sav": Format((".sav", ".zsav"), _STAT),
    "por": Format((".por",), _STAT),
    "dta": Format((".dta",), _STAT),
    "sas7bdat": Format((".sas7bdat",), _STAT),
    "xpt": Format((".xpt",), _STAT),
}
BY_SUFFIX = {suffix: key for key, known in FORMATS.items() for suffix in known.suffixes}
_PACKINGS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip"}


def format_of(name: str, options: ReadOptions) -> str:
    """The format that the options or the file's name say. Any other name is delimited text."""
    if options.format is None and options.widths:
        return "fixed"
    if options.format is None:
        return BY_SUFFIX.get(os.path.splitext(name)[1].lower(), "csv")
    wanted = options.format.lower()
    if found := (wanted if wanted in FORMATS else BY_SUFFIX.get(f".{wanted}")):
        return found
    raise InputError(
        f"there is no format '{wanted}'. {suggest(wanted, FORMATS, 'formats')}", "OPTION"
    )


def packing_of(blob: Blob) -> str | None:
    start = bytes(blob.read(0, 4))
    return next((kind for magic, kind in _PACKINGS.items() if start.startswith(magic)), None)


def open_blob(blob: Blob, options: ReadOptions) -> Source:
    packing = packing_of(blob)
    is_workbook = FORMATS[format_of(blob.name, options)].source == _WORKBOOK
    is_archive = options.member or blob.name.lower().endswith(".zip")
    if packing is None or (packing == "zip" and is_workbook and not is_archive):
        return open_plain(blob, options)
    from dcc.formats.packed import PackedSource

    return PackedSource(blob, options, packing)


def open_plain(blob: Blob, options: ReadOptions) -> Source:
    source: Source = resolve_name(FORMATS[format_of(blob.name, options)].source)(blob, options)
    return source


def open_source(data: Any, options: ReadOptions, hold_up_to: int = 0) -> Source:
    """A file, a folder, a glob or any Arrow stream as a source. See `Blob.at` for `hold_up_to`."""
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike):
        path = os.fspath(data)
        if os.path.isdir(path) or (re.search(r"[*?[]", path) and not os.path.exists(path)):
            from dcc.formats.folder import FolderSource

            return FolderSource(path, options)
        return open_blob(Blob.at(data, hold_up_to), options)
    from dcc.formats.memory import MemorySource

    return MemorySource(data, options)
