"""Finds the header among the first rows of a text file or a sheet, below any title rows."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

from dcc.errors import InputError, plural
from dcc.formats.base import name_diagnostics
from dcc.model.dictionary import Column, Dictionary, Locale, distinct_names, fold
from dcc.model.options import ReadOptions
from dcc.model.provenance import Diagnostic

SAMPLE_ROWS = 200
_TOTAL = re.compile(r"(?i)((grand |sub-?)?totals?|totale|sum|summe|gesamt|合计|总计|合計):?")
_SURVEYMONKEY = {"Response", "Open-Ended Response", "Other (please specify)"}
_QUALTRICS = '{"ImportId":'
_MOST_TITLE_ROWS = 50
_MOST_METADATA_ROWS = 19
Row: TypeAlias = Sequence[str]
_NUMERIC = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?%?|\d+[-/.]\d+[-/.]\d+([ T].*)?")


def filled_cells(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def is_filled(row: Row) -> bool:
    return any(map(str.strip, row))


def has_data(row: Row) -> bool:
    """Whether any cell looks like a number or a date, as a name seldom does."""
    return any(_NUMERIC.fullmatch(cell.strip()) for cell in row)


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it. A single field counts last."""
    widths = Counter(len(row) for row in rows if is_filled(row))
    return max(widths.items(), key=lambda item: (item[0] > 1, item[1], item[0]), default=(1, 0))


class Header(NamedTuple):
    skip: int
    rows: int
    columns: tuple[Column, ...]
    diagnostics: tuple[Diagnostic, ...]
    # The cells of the other first rows, each with the `skip` that would make its row the header.
    elsewhere: Mapping[str, int]

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(skip=self.skip, header_rows=self.rows)


def _header_rows(rows: Sequence[Row]) -> tuple[int, str | None]:
    """How many rows the header has, and the survey tool that writes such a header."""
    if len(rows) > 2 and any(cell.startswith(_QUALTRICS) for cell in rows[2]):
        return 3, "Qualtrics"
    if len(rows) > 1 and len(rows[1]) == len(rows[0]):
        if list(rows[0][:2]) == ["V1", "V2"] and rows[1][0] == "ResponseID":
            return 2, "Qualtrics"
        if _is_surveymonkey(rows[0], rows[1]):
            return 2, "SurveyMonkey"
    return 1, None


def _is_surveymonkey(questions: Row, choices: Row) -> bool:
    if choices[0].strip() or has_data(choices[:4]):
        return False
    if questions[0].replace(" ", "").lower() == "respondentid":
        return True
    return bool(_SURVEYMONKEY & set(choices)) and ("" in questions or "Response" in choices[2:])


def _surveymonkey_names(questions: Row, choices: Row) -> list[str]:
    """A question that spans several columns is named only above the first."""
    names, question = [], ""
    for place, (written, choice) in enumerate(zip(questions, choices, strict=True)):
        question = written.strip() or question
        spans = not written.strip() or not "".join(questions[place + 1 : place + 2] or "x").strip()
        names.append(f"{question} - {choice.strip()}" if spans and choice.strip() else question)
    return names


def _skipped(rows: Sequence[Row], skip: int) -> Diagnostic:
    message = f"Skipped {plural(skip, 'line')} above the header."
    above, header, *records = rows[skip - 1 : skip + 2]
    # Without a gap above it or numbers below, nothing but its width tells a header from a record.
    if is_filled(above) and len(above) >= len(header) - 1 and not any(map(has_data, records)):
        advice = f"If line {skip} is the header, set the read option `skip` to {skip - 1}."
        return Diagnostic("TITLE_ROWS", f"{message} {advice}", "warn")
    return Diagnostic("TITLE_ROWS", message)


def find_header(rows: Sequence[Row], options: ReadOptions, name: str, locale: Locale) -> Header:
    """The layout of a table whose first rows are `rows`."""
    notes = []
    skip = options.skip
    if skip is None:
        skip = 0 if options.names and not options.header_rows else title_rows(rows)
        if any(map(is_filled, rows[:skip])):
            notes.append(_skipped(rows, skip))
    elsewhere = {
        fold(cell[:200]): place
        for place, row in reversed(list(enumerate(rows[:20])))
        for cell in row[:100]
        if place != skip
    }
    rows = rows[skip:]
    count, tool = _header_rows(rows)
    if options.header_rows is not None or options.names:
        count = options.header_rows or 0
    elif tool:
        notes.append(Diagnostic("HEADER_ROWS", f"Read the {count} header rows of a {tool} export."))
    if len(rows) < count or not (options.names or any(map(is_filled, rows))):
        raise InputError(
            f"{name} has no header and no data{f' after line {skip}' if skip else ''}.",
            "INPUT_EMPTY",
        )
    written: Row = rows[0] if count else [""] * len(options.names or rows[0])
    labels = rows[1] if count > 1 and len(rows[1]) == len(written) else None
    if tool == "SurveyMonkey" and labels:
        written = labels = _surveymonkey_names(written, labels)
    if options.names and len(options.names) != len(written):
        message = f"`names` lists {len(options.names)} columns, but {name} has {len(written)}."
        raise InputError(message, "OPTION")
    written = options.names or written
    names = distinct_names(written)
    columns = tuple(
        Column(
            key=key,
            name=text,
            label=(labels[key].strip() or None) if labels else None,
            locale=locale,
        )
        for key, text in enumerate(names)
    )
    notes += name_diagnostics(written if count else names, names) + _units_row(
        list(islice(filter(any, rows[count:]), 3))
    )
    if options.header_rows is None and count and all(has_data([cell]) for cell in written):
        message = (
            "The header holds only numbers or dates. If it is a record, set the read option "
            "`header_rows` to 0, or give `names`."
        )
        notes.append(Diagnostic("NO_HEADER", message, "warn"))
    return Header(skip, count, columns, tuple(notes), elsewhere)


def reshaped_header(
    rows: Sequence[Row], was: Sequence[Column], dictionary: Dictionary
) -> list[list[str]] | None:
    """The header rows, changed no more than `dictionary` requires; None if it requires nothing."""
    if not rows or [(c.key, c.name) for c in dictionary] == [(c.key, c.name) for c in was]:
        return None
    columns = []
    for column in dictionary:
        if column.key < len(was):
            cells = [row[column.key] if column.key < len(row) else "" for row in rows]
            cells[0] = cells[0] if column.name == was[column.key].name else column.name
        else:
            import_id = json.dumps({"ImportId": column.name}, separators=(",", ":"))
            cells = [column.name, column.label or column.name, import_id, *[""] * len(rows)]
        columns.append(cells[: len(rows)])
    new = [list(row) for row in zip(*columns, strict=True)]
    # A blank or repeated name depends on its neighbours, which may have gone.
    for _ in range(2):
        is_monkey = len(new) > 1 and _header_rows(new)[1] == "SurveyMonkey"
        read = distinct_names(_surveymonkey_names(*new[:2]) if is_monkey else new[0])
        new[0] = [
            written if found == name else name
            for written, found, name in zip(new[0], read, dictionary.names, strict=True)
        ]
    return new


def _units_row(records: Sequence[Row]) -> list[Diagnostic]:
    if len(records) < 3 or has_data(records[0]):
        return []
    words = [
        cell.strip() not in ("", "NA", "N/A") and has_data([second]) and has_data([third])
        for cell, second, third in zip(*records[:3], strict=False)
    ]
    message = (
        "The first record has words where the next ones have numbers. "
        "If it holds units or labels, raise the read option `header_rows`; if it is the header, `skip`."
    )
    return [Diagnostic("UNITS_ROW", message, "warn")] if any(words) else []


def totals_row(last: Row) -> list[Diagnostic]:
    """A warning if the table's last row seems to add up the others."""
    message = (
        "The last record looks like a row of totals. It is read as data; a rule can exclude it."
    )
    is_total = any(_TOTAL.fullmatch(cell) for cell in filled_cells(last)[:1])
    return [Diagnostic("TOTALS_ROW", message, "warn")] if is_total else []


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
