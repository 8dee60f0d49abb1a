"""The formats, by name and by file extension. A format's module is imported when it is first used."""

from __future__ import annotations

import os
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
}


def format_of(name: str, options: ReadOptions) -> str:
    """The format that the options or the file's name say. Any other name is delimited text."""
    by_suffix = {suffix: key for key, known in FORMATS.items() for suffix in known.suffixes}
    if options.format is None and options.widths:
        return "fixed"
    if options.format is None:
        return by_suffix.get(os.path.splitext(name)[1].lower(), "csv")
    wanted = options.format.lower()
    if found := (wanted if wanted in FORMATS else by_suffix.get(f".{wanted}")):
        return found
    raise InputError(
        f"there is no format '{wanted}'. {suggest(wanted, FORMATS, 'formats')}", "OPTION"
    )


def open_blob(blob: Blob, options: ReadOptions) -> Source:
    source: Source = resolve_name(FORMATS[format_of(blob.name, options)].source)(blob, options)
    return source


def open_source(data: Any, options: ReadOptions, hold_up_to: int = 0) -> Source:
    """A path or any Arrow stream as a source. See `Blob.at` for `hold_up_to`."""
    if isinstance(data, Source):
        return data
    if isinstance(data, str | os.PathLike):
        return open_blob(Blob.at(data, hold_up_to), options)
    from dcc.formats.memory import MemorySource

    return MemorySource(data, options)
