"""Tells titles, remarks and other rows above a table from its header."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice

from dcc.formats.rows import Row, filled_cells, has_data, is_filled, usual_width

_MOST_TITLE_ROWS = 50
_MOST_METADATA_ROWS = 19


def title_rows(rows: Sequence[Row]) -> int:
    """How many rows stand above the header.

    In doubt, none: a ragged row is then an error, not a loss.
    """
    first = next((place for place, row in enumerate(rows) if is_filled(row)), 0)
    width, _ = usual_width(rows)
    if width == 2 and (header := _header_after_metadata(rows, first)):
        return header
    for place in range(first, min(len(rows), first + _MOST_TITLE_ROWS)):
        row = rows[place]
        if not is_filled(row) or row[0].startswith("# "):
            continue
        if len(row) != width:
            if not _is_ragged_title(row, width):
                return first
        elif _is_padded_title(row, width):
            # pandas and R leave an index column unnamed.
            has_index = width == 2 and not row[0].strip()
            if has_index or (place == first and _heads_narrow_table(rows[place:])):
                return place
        elif not _groups_columns(*rows[place : place + 3]):
            return first if _is_record(row, rows[first:place], width) else place
    return first


def _header_after_metadata(rows: Sequence[Row], first: int) -> int:
    """Where the header is, after pairs of key and value that an empty row closes; else 0."""
    gap = next((place for place in range(first, len(rows)) if not is_filled(rows[place])), 0)
    pairs = rows[first:gap]
    if not 0 < len(pairs) <= _MOST_METADATA_ROWS:
        return 0
    is_pair = has_data(pairs[0][1:]) or _opens_with_key(pairs[0])
    if not is_pair or any(len(filled_cells(row)) > 2 for row in pairs):
        return 0
    below = list(islice((place for place in range(gap, len(rows)) if is_filled(rows[place])), 2))
    if len(below) < 2:
        return 0
    header, record = below
    return header if has_data(rows[record]) and not has_data(rows[header]) else 0


def _opens_with_key(row: Row) -> bool:
    return row[0].rstrip().endswith(":")


def _is_remark(row: Row) -> bool:
    return len(filled_cells(row)) <= 1 or row[0].lstrip().startswith("#")


def _is_pair(row: Row, width: int) -> bool:
    """Whether a row is a key and its value. Above a narrow table, two words may be names."""
    return len(filled_cells(row)) == 2 and (width > 3 or _opens_with_key(row) or has_data(row))


def _is_ragged_title(row: Row, width: int) -> bool:
    """Whether a row with another number of fields than the table's is no part of the table."""
    return _is_remark(row) or _is_pair(row, width) or 2 * len(filled_cells(row)) <= width


def _is_padded_title(row: Row, width: int) -> bool:
    """Whether a row has the table's width only by the empty cells that spreadsheets add."""
    if len(filled_cells(row)) >= width:
        return False
    return _is_remark(row) or (_is_pair(row, width) and not is_filled(row[2:]))


def _heads_narrow_table(rows: Sequence[Row]) -> bool:
    """Whether the table is no wider than its first row, but for a note beside its second."""
    below = [row for row in rows[2:] if is_filled(row)]
    if not below or not is_filled(rows[1]) or has_data(rows[0]):
        return False
    width = len(filled_cells(rows[0]))
    return not any(is_filled(row[width:]) for row in below)


def _groups_columns(row: Row, below: Row = (), record: Row = ()) -> bool:
    """Whether a row only puts headings over groups of columns, which the row below names."""
    names = filled_cells(below)
    return (
        3 * len(filled_cells(row)) <= 2 * len(names)
        and len(set(names)) == len(names) >= len(filled_cells(record))
        and bool(below[0].strip())
        and not has_data(below)
        and has_data(record)
    )


def _is_record(row: Row, above: Sequence[Row], width: int) -> bool:
    """Whether a row's numbers are data. They are names if no row above could be the header."""
    if not has_data(row) or _names_years(row):
        return False
    could_be_header = any(
        len(filled_cells(title)) > 1 or len(title) >= width - 1 for title in above
    )
    return could_be_header and (width < 3 or is_filled(above[-1]))


def _names_years(row: Row) -> bool:
    """Whether a row's only numbers are several different years, after a first cell of text."""
    years = [cell for cell in filled_cells(row) if has_data([cell])]
    all_years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in years)
    return all_years and 1 < len(years) == len(set(years)) and not has_data(row[:1])
