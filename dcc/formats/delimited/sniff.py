"""Works out a delimited file's dialect from its first lines."""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dcc.errors import InputError
from dcc.formats.base import MAX_RECORD, check_width
from dcc.formats.blob import Blob
from dcc.formats.delimited.grid import Lines
from dcc.formats.delimited.quotes import CR, LF, Dialect
from dcc.formats.encoding import to_utf8, undecodable
from dcc.formats.header import SAMPLE_ROWS
from dcc.formats.rows import usual_width
from dcc.model.arrays import Bytes, Ints, holds_byte
from dcc.model.dictionary import Locale
from dcc.model.options import ReadOptions

BOM = b"\xef\xbb\xbf"
# Where two fit equally well, the earlier wins: a comma is the likeliest to be part of a value.
_DELIMITERS = "\t;|,"
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
# Excel's way to name the delimiter, in a line of its own.
_SEP_LINE = re.compile(rb'(?i)(?:\xef\xbb\xbf)?"?sep=([\t -/:-@|~^])"?[,;\t]*[\r\n]')
_DECIMAL = re.compile(r"[+-]?[\d.,]*\d([.,])(\d{1,2}|\d{4,})")


@dataclass(frozen=True)
class Sample:
    """The first lines of a file, as bytes and as fields."""

    dialect: Dialect
    data: Bytes
    # Where each line starts in `data`, and where the last one ends.
    offsets: Ints
    rows: list[list[str]]

    @property
    def locale(self) -> Locale:
        if self.dialect.delimiter == ord(","):
            return "comma_separated"
        cells = (cell.strip() for row in self.rows for cell in row[:500])
        marks = {match[1] for cell in cells if (match := _DECIMAL.fullmatch(cell))}
        if len(marks) == 1:
            return "comma" if "," in marks else "point"
        return "unsure" if self.dialect.delimiter == ord(";") and not marks else "unknown"


def _byte(option: str, given: str) -> int:
    mark = _NAMED.get(given.lower(), given)
    if len(mark) != 1 or not mark.isascii() or mark.isalnum() or mark in "\r\n":
        message = f"the read option `{option}` must be one ASCII sign or `tab`, not {given!r}."
        raise InputError(message, "OPTION")
    return ord(mark)


def line_end(start: bytes) -> int:
    first_break = re.search(rb"\r*\n|\r", start)
    return CR if first_break and first_break[0] == b"\r" else LF


def sniff(blob: Blob, options: ReadOptions, encoding: str) -> Sample:
    """Reads on until there are enough whole lines to tell the layout."""
    size = 1 << 16
    wanted = (options.skip or 0) + (options.header_rows or 0)
    while True:
        data = blob.read(0, size)
        sample = _best_sample(blob, data, options, encoding, wanted + SAMPLE_ROWS)
        spare = len(sample.rows) - wanted
        if size >= blob.size or spare > 60 or (spare > 3 and size >= 1 << 20):
            return sample
        if size > 4 * MAX_RECORD or size - sample.offsets[-1] > MAX_RECORD:
            return sample
        size *= 4 if size < MAX_RECORD else 2


def _best_sample(blob: Blob, data: Bytes, options: ReadOptions, encoding: str, most: int) -> Sample:
    start = bytes(data[:4096])
    newline = line_end(re.sub(rb'"[^"]*"', b"", bytes(data[: 1 << 20])))
    quote = None if options.quote == "" else _byte("quote", options.quote or '"')
    declared = _SEP_LINE.match(start)
    candidates = _delimiters(data, options.delimiter, declared[1] if declared else None)
    if quote in candidates:
        raise InputError("the read options `quote` and `delimiter` must differ.", "OPTION")
    samples = [
        _split(blob, data, Dialect(mark, quote, newline), encoding, most) for mark in candidates
    ]
    best = max(samples, key=lambda sample: _fit(sample, options.skip or 0))
    if options.quote is None and _pads_quotes(best, start):
        raise InputError(
            f"{blob.name} has a space between its separators and its opening quotes, which makes "
            "the quotes part of the values. Save it without those spaces, or set the read option "
            "`quote` to keep such quotes as text.",
            "INPUT_MALFORMED",
        )
    if declared:
        best.rows[0] = [""]
    return best


def _delimiters(data: Bytes, option: str | None, declared: bytes | None) -> list[int]:
    """The delimiters worth trying: the user's, else the file's own, else the usual ones."""
    if option is not None:
        return [_byte("delimiter", option)]
    if declared:
        return [declared[0]]
    return [mark for mark in _DELIMITERS.encode() if mark == ord(",") or holds_byte(data, mark)]


class _Fit(NamedTuple):
    """How well a delimiter suits a file. An earlier field outweighs the later ones."""

    makes_columns: bool
    share: float
    # Nothing for a comma, which thus loses a tie.
    width: int


def _fit(sample: Sample, skip: int) -> _Fit:
    rows, sizes = sample.rows[skip:], np.diff(sample.offsets)[skip:]
    is_comma = sample.dialect.delimiter == ord(",")
    width, count = usual_width(rows)
    filled = [(len(row), size) for row, size in zip(rows, sizes, strict=True) if any(row)]
    if width > 1 and (2 * count >= len(filled) or filled[0][0] == width):
        # By bytes, since the wrong delimiter cuts quoted line breaks into many short lines.
        share = sum(size for fields, size in filled if fields == width) / sizes.sum()
        return _Fit(True, share, 0 if is_comma else width)
    # One column. A comma then makes any line with more fields an error instead of a value.
    return _Fit(False, float(is_comma), 0)


def _pads_quotes(sample: Sample, start: bytes) -> bool:
    """Whether quotes follow a space in most rows, and never follow a delimiter directly."""
    padded = sum(any(cell.startswith(' "') for cell in row[1:]) for row in sample.rows)
    opening = bytes([sample.dialect.delimiter]) + b'"'
    return 2 * padded >= len(sample.rows) > 1 and opening not in start


def _split(blob: Blob, data: Bytes, dialect: Dialect, encoding: str, most: int) -> Sample:
    start = len(BOM) if bytes(data[:3]) == BOM else 0
    breaks = Lines(data[start:], dialect).breaks
    if len(data) < blob.size:
        breaks = breaks[breaks < len(data) - start]
    offsets = np.minimum(np.append(0, breaks[:most] + 1) + start, len(data))
    try:
        lines = Lines(to_utf8(data[start : offsets[-1]], encoding), dialect)
    except UnicodeDecodeError as error:
        raise undecodable(
            blob.name, blob.line_at(start + error.start, dialect.newline), encoding
        ) from None
    stops = np.flatnonzero(lines.separators)
    edges = np.append(0, np.searchsorted(stops, lines.breaks) + 1)
    if len(edges) > 1:
        check_width(int(np.diff(edges).min()), blob.name)
    starts = np.append(0, stops + 1)[:-1]
    stops[edges[1:] - 1] = lines.before_return(starts[edges[1:] - 1], lines.breaks)
    cells = lines.fields.text(starts, stops).fill_null("").to_pylist()
    return Sample(dialect, data, offsets, [cells[first:last] for first, last in pairwise(edges)])
