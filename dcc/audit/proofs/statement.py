"""Checks a run's statement of its casts, and works one out for a run of 0.2.0, which made none."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import pyarrow as pa

from dcc.audit.conversion import Conversion
from dcc.audit.folder import open_delivered
from dcc.audit.manifest import MANIFEST, Manifest
from dcc.audit.replay import Problem
from dcc.engine import Destination, by_column, column_casts, infer_formats
from dcc.errors import RuleError
from dcc.formats.base import Target
from dcc.formats.stat.storage import stored_kind
from dcc.formats.workbook import cells as sheet
from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.batch import Batch
from dcc.model.dictionary import Column
from dcc.model.values import typed_text
from dcc.model.values.casts import Cast
from dcc.model.values.cells import TOKENS, Cells
from dcc.model.values.dates import ISO, date_pattern
from dcc.model.values.formats import AMBIGUOUS, writes_comma
from dcc.model.values.numbers import matching
from dcc.runtime.workers import Runtime
from dcc.table import OpenChunk, Table

# Three short numbers with points are a version, unless they are written as no version is.
_NO_VERSION = r"[/-]|(^|\.)0\d|^\d\d\.\d\d\.\d\d$"


def false_statements(
    manifest: Manifest, expected: Table, names: Sequence[str], target: Target | None
) -> list[Problem]:
    """The casts that no cell is needed to refute. `names` includes the computed columns."""
    unstated, problems = set(names if target and target.name != "csv" else ()), []
    codes = {record.name: tuple(record.missing) for record in manifest.dictionary}
    for cast in manifest.casts:
        name, fault = cast.column, None
        if name not in unstated:
            fault = "it is not a column that the run can have converted"
        elif name in expected.dictionary:
            fault = _fault(cast, expected.dictionary[name], codes.get(name, ()))
        unstated.discard(name)
        if fault:
            message = f"the stated conversion of '{name}' is false: {fault}."
            problems.append(Problem("manifest", message, MANIFEST, variable=name))
    return problems


def _fault(cast: Cast, column: Column, codes: tuple[str, ...]) -> str | None:
    try:
        date_pattern(cast.date_format or ISO)
    except RuleError:
        return "it has no valid date format"
    if not column.readable:
        return "the column has no text"
    if cast.decimal and column.decimal in (".", ",") and cast.decimal != column.decimal:
        return "the read options declare another decimal mark"
    # A codebook rewrites dates in ISO form.
    if cast.date_format not in (None, ISO) and column.date_format not in (None, cast.date_format):
        return "the read options declare another date format"
    as_text = column.but(stored_as=None, decimal=cast.decimal, declared_type=None)
    emptied = Cells.of(arrays.texts(cast.emptied), as_text)
    if not (column.code_range or emptied.written_as([*TOKENS, *column.codes, *codes]).all()):
        return "it empties a value that is no missing code"
    return None


def stored_otherwise(
    expected: Table, delivered: Table, converted: Conversion, runtime: Runtime
) -> str | None:
    """A column whose cells are text and should not be, or the reverse.

    The content hashes of these formats leave out the types.
    """
    family = converted.target.name
    columns = [
        c for c in converted.columns if c.storage == arrays.TEXT or c.name in converted.casts
    ]
    if family == "xlsx":
        expected = expected.with_dictionary(converted.dictionary)
        due = sum(expected.map(runtime, "Comparing", partial(_strings_due, converted, columns)))
        held = sum(delivered.map(runtime, "Comparing", partial(_strings_held, columns)))
        odd = list(np.broadcast_to(due != held, len(columns)))
    elif family in ("sav", "dta"):
        is_text = (delivered.dictionary[c.name].is_declared_text for c in columns)
        odd = [
            t != (stored_kind(c.storage) == arrays.TEXT)
            for c, t in zip(columns, is_text, strict=True)
        ]
    else:
        return None
    return next((column.name for column in compress(columns, odd)), None)


def _strings_due(converted: Conversion, columns: Sequence[Column], opened: OpenChunk) -> Ints:
    return _strings(sheet.from_typed(converted.values(opened.batch, c)) for c in columns)


def _strings_held(columns: Sequence[Column], opened: OpenChunk) -> Ints:
    from dcc.formats.workbook.source import SheetPartition

    assert isinstance(opened.chunk.partition, SheetPartition)
    table = opened.chunk.partition.table
    return _strings(sheet.column_of(table, opened.batch.dictionary[c.name].key) for c in columns)


def _strings(columns: Iterable[sheet.SheetColumn]) -> Ints:
    """How many cells of each are text. Blank ones do not count, as a row of them is no record."""
    found = (sheet.filled_rows([text]) & (kinds == sheet.STRING) for text, kinds in columns)
    return np.fromiter(map(np.count_nonzero, found), np.int64)


def _as_0_2_declared(column: Column) -> Column:
    """0.2.0 knew no declared type but text, and wrote each code as the value that it looks like."""
    is_text = column.declared_type == "text" and not column.stored_as
    return column.but(
        declared_type="text" if is_text else None,
        missing=column.missing and tuple(word for word in column.missing if word in TOKENS),
        codes={},
        code_range=None,
        unused_codes=(),
    )


def _looks_dated(cells: Cells, _: None) -> bool:
    return bool(matching(cells.text, _NO_VERSION).any())


def _as_0_2_read(column: Column, is_date: bool) -> Column:
    """It settled an open format itself."""
    written = column.rivals[0][0] if column.date_format == AMBIGUOUS else column.date_format
    guessed_mark = "," if writes_comma(column) else "."
    return column.but(
        decimal=guessed_mark if column.decimal == AMBIGUOUS else column.decimal,
        date_format=ISO if written == "%Y%m%d" else written,
        inferred=("date_format",) * (not is_date and "date_format" in column.inferred),
    )


class _Unstated(Conversion):
    def values(self, batch: Batch, column: Column) -> pa.Array:
        values = super().values(batch, column)
        return (
            typed_text.to_text(values) if column.storage == arrays.TEXT != values.type else values
        )


def unstated_conversion(
    manifest: Manifest, expected: Table, target: Target, runtime: Runtime
) -> tuple[Conversion, list[str]]:
    """The conversion that gives the delivered file's types, and what is doubtful about it."""
    if target.name == "csv":
        return Conversion.of(expected, target, ()), []
    known = expected.dictionary
    expected = expected.with_dictionary(known.updated(map(_as_0_2_declared, known)))
    table = infer_formats(expected, runtime)
    shown = table.dictionary
    wanted = {c.name: None for c in shown if "date_format" in c.inferred and c.date_format != ISO}
    dated = {n for n, each in by_column(_looks_dated, table, wanted, runtime).items() if any(each)}
    table = table.with_dictionary(shown.updated(_as_0_2_read(c, c.name in dated) for c in shown))
    typing, delivered = (
        column_casts(table, Destination(takes_spaces=True), runtime),
        open_delivered(manifest, "cleaned"),
    )
    texts = {column.name for column in delivered.dictionary if column.is_declared_text}
    release, casts, doubts = f"dcc {manifest.versions.get('dcc')}", [], []
    for name, cast in (typing.casts | typing.merging).items():
        # JSON has only strings for dates, and SPSS and Stata got strings for booleans.
        as_text = cast.date_format if "json" in target.name else cast.type == "boolean"
        if cast.type != "text" and (as_text or name not in texts):
            casts.append(cast)
            if name in typing.merging:
                doubts.append(
                    f"{release} made one value of two texts in '{name}', such as 1.10 and 1.1."
                )
            if typing.surveys[name].has_spaces:
                doubts.append(f"{release} took the spaces in '{name}' for thousands marks.")
            if AMBIGUOUS in (shown[name].decimal, shown[name].date_format):
                doubts.append(f"{release} guessed the format of '{name}': {cast.describe()}.")
            elif name in dated and "%y" in (cast.date_format or ""):
                doubts.append(f"{release} took '{name}' for dates, unproved: {cast.describe()}.")
    found = _Unstated.of(expected, target, casts)
    if not target.rewrites_codes:
        return found, doubts
    columns = (
        c.but(
            missing=None,
            stored_as=pa.field(c.name, arrays.TEXT) if c.name in texts else c.stored_as,
        )
        for c in found.columns
    )
    return replace(found, columns=tuple(columns)), doubts


def blaming_the_release(manifest: Manifest, problems: Sequence[Problem]) -> list[Problem]:
    """For a file that is as 0.2.0 delivered it: the columns that it converted wrongly."""
    file, release = manifest.tables["cleaned"].file, manifest.versions.get("dcc")
    names = dict.fromkeys(p.variable for p in problems if p.file == file and p.row and p.variable)
    what = f"{file} matches its hash, so dcc {release}, which wrote it, converted"
    advice = "wrongly. Run the rules again, with its type under `types` if it has one."
    return [Problem("output", f"{what} '{name}' {advice}", file, variable=name) for name in names]
