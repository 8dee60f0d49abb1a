"""Every format that is read or written. A format's module is imported on first use."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from dcc.errors import InputError, suggest
from dcc.formats.base import NamedTable, Source, Target
from dcc.formats.blob import Blob
from dcc.model.options import ReadOptions
from dcc.runtime.output import staged


class Format(NamedTuple):
    suffixes: tuple[str, ...]
    # A callable that takes a Blob and ReadOptions and gives a Source.
    source: str


_WORKBOOK = "dcc.formats.workbook.source:WorkbookSource"
_JSON = "dcc.formats.json.source:JsonSource"
_STAT = "dcc.formats.stat.source:StatSource"
FORMATS = {
    "csv": Format(
        (".csv", ".tsv", ".tab", ".txt", ".dat", ".psv"),
        "dcc.formats.text.delimited:DelimitedSource",
    ),
    "parquet": Format((".parquet", ".pq"), "dcc.formats.parquet:ParquetSource"),
    "feather": Format((".feather", ".arrow", ".ipc"), "dcc.formats.feather:FeatherSource"),
    "fixed": Format((".fwf",), "dcc.formats.text.fixed:FixedWidthSource"),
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
# What data can be converted to, and the `Target` that does it.
TARGETS = {
    "csv": "dcc.formats.text.delimited:CsvTarget",
    "parquet": "dcc.formats.parquet:ParquetTarget",
    "feather": "dcc.formats.feather:FeatherTarget",
    "jsonl": "dcc.formats.json.writer:JsonTarget",
    "json": "dcc.formats.json.writer:JsonTarget",
    "xlsx": "dcc.formats.workbook.writer:XlsxTarget",
    "sav": "dcc.formats.stat.writer:StatTarget",
    "dta": "dcc.formats.stat.writer:StatTarget",
}
EXPORT_SUFFIXES = (".parquet", ".csv", ".jsonl", ".xlsx")
BY_SUFFIX = {suffix: key for key, known in FORMATS.items() for suffix in known.suffixes}
# Formats that are only read, and what is written in their place. A table in memory has none.
_WRITTEN_AS = {
    **dict.fromkeys(["xls", "xlsb", "ods"], "xlsx"),
    **dict.fromkeys(["sas7bdat", "xpt"], "parquet"),
    "por": "sav",
}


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


def data_format(name: str) -> str | None:
    """The format of a file in a folder or an archive; None for one that holds no data."""
    stem, suffix = os.path.splitext(os.path.basename(name).lower())
    return None if stem in ("readme", "license", "licence") else BY_SUFFIX.get(suffix)


def open_plain(blob: Blob, options: ReadOptions) -> Source:
    source: Source = resolve_name(FORMATS[format_of(blob.name, options)].source)(blob, options)
    return source


def written_format(options: ReadOptions) -> str:
    return _WRITTEN_AS.get(options.format, options.format) if options.format else "parquet"


def is_workbook(name: str, options: ReadOptions) -> bool:
    return FORMATS[format_of(name, options)].source == _WORKBOOK


def target_for(name: str) -> Target:
    wanted = name.lower().removeprefix(".")
    wanted = {"spss": "sav", "stata": "dta", "excel": "xlsx", "ndjson": "jsonl"}.get(wanted, wanted)
    if wanted not in TARGETS:
        raise InputError(
            f"dcc does not write '{name}'. The formats are: {', '.join(TARGETS)}.", "OPTION"
        )
    target: Target = resolve_name(TARGETS[wanted])(wanted)
    return target


def export_suffix(path: str | os.PathLike[str], *others: str) -> str:
    """The extension of a file to export to. `others` are those that the caller writes itself."""
    suffix, known = Path(path).suffix.lower(), EXPORT_SUFFIXES + others
    if suffix not in known:
        message = f"cannot tell the format of {path}. End the name in one of {', '.join(known)}."
        raise InputError(message, "OPTION")
    return suffix


@contextmanager
def export_file(path: str | os.PathLike[str]) -> Iterator[Callable[[Sequence[NamedTable]], None]]:
    """Refuses a bad path before the work starts, and gives the function that writes to it."""
    target = target_for(export_suffix(path))
    with staged(path) as draft:
        yield partial(target.export, draft)


def review_target(path: str | os.PathLike[str]) -> Target:
    if (suffix := Path(path).suffix.lower()) not in (".csv", ".xlsx"):
        raise InputError(f"a review sheet is .xlsx or .csv, and {path} is neither.", "OPTION")
    return target_for(suffix)
