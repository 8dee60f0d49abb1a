"""Finds the header among the first rows of a text file or a sheet."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from dcc.errors import InputError, plural
from dcc.formats.base import name_diagnostics
from dcc.formats.rows import Row, filled_cells, has_data, is_filled
from dcc.formats.titles import title_rows
from dcc.model.dictionary import Column, Dictionary, Locale, distinct_names, fold
from dcc.model.options import ReadOptions
from dcc.model.provenance import Diagnostic

SAMPLE_ROWS = 200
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


def same_columns(was: Sequence[Column], dictionary: Dictionary) -> bool:
    return [(c.key, c.name) for c in dictionary] == [(c.key, c.name) for c in was]


def reshaped_header(
    rows: Sequence[Row], was: Sequence[Column], dictionary: Dictionary
) -> list[list[str]]:
    """The header rows for the columns of `schema`, changed no more than their names require."""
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
