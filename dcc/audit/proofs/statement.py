"""Checks a run's statement of its casts, and works one out for a run of 0.2.0, which made none."""

from __future__ import annotations

from collections.abc import Sequence

from dcc.audit.folder import open_delivered
from dcc.audit.manifest import MANIFEST, Manifest
from dcc.audit.replay import Problem
from dcc.engine import Destination, column_casts, infer_formats
from dcc.errors import RuleError
from dcc.formats.base import Target
from dcc.model import arrays
from dcc.model.dictionary import Column
from dcc.model.values.casts import Cast
from dcc.model.values.cells import TOKENS, Cells
from dcc.model.values.dates import ISO, date_pattern
from dcc.model.values.formats import AMBIGUOUS, writes_comma
from dcc.runtime.workers import Runtime
from dcc.table import Table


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
    if cast.date_format and column.date_format not in (None, cast.date_format):
        return "the read options declare another date format"
    as_text = column.but(stored_as=None, decimal=cast.decimal, declared_type=None)
    emptied = Cells.of(arrays.texts(cast.emptied), as_text)
    if not (column.code_range or emptied.written_as([*TOKENS, *column.codes, *codes]).all()):
        return "it empties a value that is no missing code"
    return None


def _as_0_2_read(column: Column) -> Column:
    """0.2.0 knew no declared type but text, kept all codes, and settled an open format itself."""
    written = column.rivals[0][0] if column.date_format == AMBIGUOUS else column.date_format
    guessed_mark = "," if writes_comma(column) else "."
    # With slashes, three short numbers are no version.
    is_date = written is not None and "/" in written
    return column.but(
        decimal=guessed_mark if column.decimal == AMBIGUOUS else column.decimal,
        date_format=ISO if written == "%Y%m%d" else written,
        inferred=("date_format",) * (not is_date and "date_format" in column.inferred),
    )


def unstated_casts(
    manifest: Manifest, expected: Table, target: Target, runtime: Runtime
) -> tuple[tuple[Cast, ...], list[str]]:
    """The casts that give the delivered file's types, and what is doubtful about them."""
    if target.name == "csv":
        return (), []
    undeclared = (
        column.but(
            declared_type="text"
            if column.declared_type == "text" and not column.stored_as
            else None,
            missing=column.missing and tuple(word for word in column.missing if word in TOKENS),
            codes={},
        )
        for column in expected.dictionary
    )
    table = infer_formats(
        expected.with_dictionary(expected.dictionary.updated(undeclared)), runtime
    )
    shown = table.dictionary
    typing = column_casts(
        table.with_dictionary(shown.updated(map(_as_0_2_read, shown))), Destination(), runtime
    )
    delivered = open_delivered(manifest, "cleaned").dictionary
    release, casts, doubts = f"dcc {manifest.versions.get('dcc')}", [], []
    for column in (one for one in shown if one.stored_as is None and one.name in delivered):
        name = column.name
        cast = typing.casts.get(name) or typing.merging.get(name)
        # JSON has only strings for dates.
        is_json_date = cast and cast.date_format and "json" in target.name
        if cast and cast.type != "text" and (is_json_date or not delivered[name].is_declared_text):
            casts.append(cast)
            if name in typing.merging:
                doubts.append(
                    f"{release} made one value of two texts in '{name}', as of 1.10 and 1.1."
                )
            if AMBIGUOUS in (column.decimal, column.date_format):
                doubts.append(f"{release} guessed the format of '{name}': {cast.describe()}.")
    return tuple(casts), doubts


def blaming_the_release(manifest: Manifest, problems: Sequence[Problem]) -> list[Problem]:
    """For a file that is as 0.2.0 delivered it: the columns that it converted wrongly."""
    file, release = manifest.tables["cleaned"].file, manifest.versions.get("dcc")
    names = dict.fromkeys(p.variable for p in problems if p.file == file and p.row and p.variable)
    what = f"{file} matches its hash, so dcc {release}, which wrote it, converted"
    advice = "wrongly. Run the rules again, with its type under `types` if it has one."
    return [Problem("output", f"{what} '{name}' {advice}", file, variable=name) for name in names]
