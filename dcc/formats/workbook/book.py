"""Opens a workbook with calamine, and tells what its cleaned copy will lack."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from dcc.errors import InputError, plural, suggest
from dcc.formats.base import check_expansion, format_loss
from dcc.formats.blob import CHUNK, Blob
from dcc.formats.workbook.ranges import column_number
from dcc.model.dictionary import fold
from dcc.model.options import ReadOptions
from dcc.model.provenance import Diagnostic

# calamine holds every cell of the rectangle around the values, at this many bytes each.
_CELL_BYTES = 32
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_NO_RESULT = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)
_DIMENSION = re.compile(rb'dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_FILLED_CELL = re.compile(rb'c r="([A-Z]+)(\d+)"[^>/]*><[^/]')


@dataclass(frozen=True)
class Sheet:
    name: str
    # Python objects by row and column, from A1.
    rows: list[list[Any]]
    losses: tuple[Diagnostic, ...]


def load_sheet(blob: Blob, options: ReadOptions) -> Sheet:
    """The sheet that the options name, or else the first visible one that is more than a note."""
    data = bytes(blob.read(0, blob.size))
    try:
        archive = zipfile.ZipFile(io.BytesIO(data)) if data.startswith(b"PK") else None
        if archive:
            check_expansion(sum(entry.file_size for entry in archive.infolist()), blob)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
            found = []
            for name in _candidates(book, options.sheet, blob.name):
                losses = _formulas(archive, name, blob, options)
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                if others := ", ".join(f"'{n}'" for n in book.sheet_names if n != name):
                    losses.append(format_loss(f"The other sheets are left out: {others}."))
                if rows := sheet.to_python(False, preserve_errors=True, empty_as_none=True):
                    found.append(Sheet(name, rows, tuple(losses)))
                if min(sheet.height, sheet.width) > 1:
                    return found[-1]
            if found:
                return found[0]
    except PasswordError:
        message = f"{blob.name} is protected by a password. Save a copy without one."
        raise InputError(message, "INPUT_UNREADABLE") from None
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        ElementTree.ParseError,
        *(KeyError, ValueError, OSError, EOFError, RuntimeError),
    ) as error:
        raise InputError(
            f"{blob.name} cannot be read as a workbook: {error}. If it is text under another "
            "name, set the read option `format` to csv.",
            "INPUT_MALFORMED",
        ) from error
    where = f"sheet '{options.sheet}' of {blob.name}" if options.sheet else blob.name
    raise InputError(f"{where} has no header and no data.", "INPUT_EMPTY")


def _candidates(book: CalamineWorkbook, wanted: str | None, name: str) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    by_number = {str(number): known for number, known in enumerate(names, 1)}
    found = by_number | {fold(known): known for known in names} | {known: known for known in names}
    if chosen := found.get(wanted) or found.get(fold(wanted)):
        return [chosen]
    raise InputError(
        f"{name} has no sheet '{wanted}'. {suggest(wanted, names, 'sheets')}", "OPTION"
    )


def _formulas(
    archive: zipfile.ZipFile | None, sheet: str, blob: Blob, options: ReadOptions
) -> list[Diagnostic]:
    """calamine gives a formula's result and no word of the formula, so the XML is searched."""
    parts = archive.namelist() if archive else []
    unknown = [format_loss("Any formulas are replaced by their results.")]
    if archive and "content.xml" in parts:
        return unknown * any(b"table:formula=" in text for text in _rows(archive, "content.xml"))
    if not archive or (part := _part_of(archive, sheet)) not in parts:
        return unknown
    count, sprawls = 0, None
    for text in _rows(archive, part):
        if sprawls is None:
            corner = _DIMENSION.search(text, 0, 4096)
            sprawls = corner is not None and _size([corner.groups()]) > 1 << 30
        if sprawls:
            check_expansion(_size(_FILLED_CELL.findall(text)), blob)
        if b"f>" in text:
            count += len(_FORMULA.findall(text))
            if not options.range and (bare := _NO_RESULT.search(text)):
                raise InputError(
                    f"{blob.name}, cell {bare[1].decode()}: the formula has no stored result. Open "
                    "and save the workbook in a spreadsheet program, which calculates it.",
                    "INPUT_MALFORMED",
                )
    message = f"The sheet has {plural(count, 'formula')}; only the results are kept."
    return [format_loss(message)] if count else []


def _size(cells: list[tuple[bytes, ...]]) -> int:
    width = max(map(column_number, {cell[0].decode() for cell in cells}), default=0)
    return _CELL_BYTES * width * int(cells[-1][1] if cells else 0)


def _part_of(archive: zipfile.ZipFile, sheet: str) -> str:
    if "xl/workbook.xml" not in archive.namelist():
        return ""
    book, links = (
        ElementTree.fromstring(archive.read(part))
        for part in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
    )
    entries = (entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
    ids = [value for entry in entries for key, value in entry.items() if key.endswith("}id")]
    target = next((link.get("Target", "") for link in links if link.get("Id") in ids), "")
    return posixpath.join("xl", target).lstrip("/")


def _rows(archive: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    """A part's XML in pieces that end with a row."""
    with archive.open(part) as file:
        rest = b""
        while chunk := file.read(CHUNK):
            text = rest + chunk
            cut = text.rfind(b"row>") + 1 or len(text)
            yield text[:cut]
            rest = text[cut:]
