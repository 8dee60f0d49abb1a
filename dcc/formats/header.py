"""Finds the header among the first rows of a text file or a sheet."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeAlias

from dcc.errors import InputError, plural
from dcc.formats.base import name_diagnostics
from dcc.model.options import ReadOptions
from dcc.model.provenance import Diagnostic
from dcc.model.schema import Column, Locale, Schema, distinct_names, fold

Row: TypeAlias = Sequence[str]

SAMPLE_ROWS = 200
_MOST_TITLE_ROWS = 50
_NUMERIC = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?%?|\d+[-/.]\d+[-/.]\d+([ T].*)?")
_TOTAL = re.compile(r"(?i)((grand |sub-?)?totals?|totale|sum|summe|gesamt|合计|总计|合計):?")
_SURVEYMONKEY = {"Response", "Open-Ended Response", "Other (please specify)"}
_QUALTRICS = '{"ImportId":'


@dataclass(frozen=True)
class Header:
    skip: int
    rows: int
    columns: tuple[Column, ...]
    diagnostics: tuple[Diagnostic, ...]
    # The cells of the other first rows, each with the `skip` that would make its row the header.
    elsewhere: Mapping[str, int] = field(default_factory=dict)


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row if cell.strip()]


def _is_filled(row: Row) -> bool:
    return any(map(str.strip, row))


def _has_data(row: Row) -> bool:
    return any(_NUMERIC.fullmatch(cell.strip()) for cell in row)


def _names_years(row: Row) -> bool:
    """Whether a row's only numbers are several different years, after a first cell of text."""
    years = [cell for cell in _filled(row) if _has_data([cell])]
    all_years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in years)
    return all_years and 1 < len(years) == len(set(years)) and not _has_data(row[:1])


def _metadata_rows(rows: Sequence[Row], first: int) -> int:
    """Where the header is, after pairs of key and value that an empty row closes; else 0."""
    gap = next((place for place in range(first, len(rows)) if not _is_filled(rows[place])), 0)
    header, record = [*islice((p for p in range(gap, len(rows)) if _is_filled(rows[p])), 2), 0, 0][
        :2
    ]
    is_pair = gap and (_has_data(rows[first][1:]) or rows[first][0].rstrip().endswith(":"))
    short = gap - first < 20 and all(len(_filled(row)) <= 2 for row in rows[first:gap])
    return (
        header
        if is_pair and short and record and not _has_data(rows[header]) and _has_data(rows[record])
        else 0
    )


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of fields, and how many rows have it. A single field counts last."""
    widths = Counter(len(row) for row in rows if _is_filled(row))
    return max(widths.items(), key=lambda item: (item[0] > 1, item[1], item[0]), default=(1, 0))


def _groups_columns(row: Row, below: Row = (), record: Row = ()) -> bool:
    """Whether a row only puts headings over groups of columns, which the row below names."""
    names = _filled(below)
    return (
        3 * len(_filled(row)) <= 2 * len(names)
        and len(set(names)) == len(names) >= len(_filled(record))
        and bool(below[0].strip())
        and not _has_data(below)
        and _has_data(record)
    )


def _title_rows(rows: Sequence[Row]) -> int:
    """How many rows stand above the header. In doubt, none: a ragged row is an error, not a loss."""
    first = next((place for place, row in enumerate(rows) if _is_filled(row)), 0)
    width, _ = usual_width(rows)
    if width == 2 and (header := _metadata_rows(rows, first)):
        return header
    for place in range(first, min(len(rows), first + _MOST_TITLE_ROWS)):
        row, filled = rows[place], _filled(rows[place])
        remark = len(filled) <= 1 or row[0].lstrip().startswith("#")
        pair = len(filled) == 2 and (width > 3 or row[0].rstrip().endswith(":") or _has_data(row))
        if filled and row[0].startswith("# "):
            continue
        if len(row) != width:
            if remark or pair or 2 * len(filled) <= width:
                continue
            return first
        if not filled or (
            len(filled) < width and (remark or (pair and _filled(row[:2]) == filled))
        ):
            if width == 2 and not row[0].strip() and filled:
                return place  # An unnamed index column, as pandas and R write it.
            below = [later for later in rows[place + 2 :] if _is_filled(later)]
            if (
                filled
                and below
                and not any(_is_filled(later[len(filled) :]) for later in below)
                and _is_filled(rows[place + 1])
                and place == first
                and not _has_data(row)
            ):
                return (
                    place  # The table is no wider than this row; the next has a note in the margin.
                )
            continue
        if _groups_columns(*rows[place : place + 3]):
            continue
        # Numbers may be names, such as years, but only where no row above could be the header.
        above = rows[first:place]
        could_be_header = any(len(_filled(title)) > 1 or len(title) >= width - 1 for title in above)
        could_be_header = could_be_header and (width < 3 or _is_filled(above[-1]))
        return first if _has_data(row) and could_be_header and not _names_years(row) else place
    return first


def _header_rows(rows: Sequence[Row]) -> tuple[int, str | None]:
    if len(rows) > 2 and any(cell.startswith(_QUALTRICS) for cell in rows[2]):
        return 3, "Qualtrics"
    if len(rows) > 1 and len(rows[1]) == len(rows[0]):
        if list(rows[0][:2]) == ["V1", "V2"] and rows[1][0] == "ResponseID":
            return 2, "Qualtrics"
        by_id = rows[0][0].replace(" ", "").lower() == "respondentid"
        if (
            not rows[1][0].strip()
            and (
                by_id
                or (_SURVEYMONKEY & set(rows[1]) and ("" in rows[0] or "Response" in rows[1][2:]))
            )
            and not _has_data(rows[1][:4])
        ):
            return 2, "SurveyMonkey"
    return 1, None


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
    if _is_filled(above) and len(above) >= len(header) - 1 and not any(map(_has_data, records)):
        advice = f"If line {skip} is the header, set the read option `skip` to {skip - 1}."
        return Diagnostic("TITLE_ROWS", f"{message} {advice}", "warn")
    return Diagnostic("TITLE_ROWS", message)


def find_header(rows: Sequence[Row], options: ReadOptions, name: str, locale: Locale) -> Header:
    """The layout of a table whose first rows are `rows`."""
    notes = []
    skip = options.skip
    if skip is None:
        skip = 0 if options.names and not options.header_rows else _title_rows(rows)
        if any(map(_is_filled, rows[:skip])):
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
    if len(rows) < count or not (options.names or any(map(_is_filled, rows))):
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
    if options.header_rows is None and count and all(_has_data([cell]) for cell in written):
        message = (
            "The header holds only numbers or dates. If it is a record, set the read option "
            "`header_rows` to 0, or give `names`."
        )
        notes.append(Diagnostic("NO_HEADER", message, "warn"))
    return Header(skip, count, columns, tuple(notes), elsewhere)


def same_columns(was: Sequence[Column], schema: Schema) -> bool:
    return [(c.key, c.name) for c in schema] == [(c.key, c.name) for c in was]


def reshaped_header(rows: Sequence[Row], was: Sequence[Column], schema: Schema) -> list[list[str]]:
    """The header rows for the columns of `schema`, changed no more than their names require."""
    columns = []
    for column in schema:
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
            for written, found, name in zip(new[0], read, schema.names, strict=True)
        ]
    return new


def _units_row(records: Sequence[Row]) -> list[Diagnostic]:
    if len(records) < 3 or _has_data(records[0]):
        return []
    words = [
        cell.strip() not in ("", "NA", "N/A") and _has_data([second]) and _has_data([third])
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
    is_total = any(_TOTAL.fullmatch(cell) for cell in _filled(last)[:1])
    return [Diagnostic("TOTALS_ROW", message, "warn")] if is_total else []
