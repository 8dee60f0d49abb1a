"""The checks of one delivery: QC-01 to QC-16, SC-01 and SC-02."""

from __future__ import annotations

import codecs
import re
from collections.abc import Collection, Iterator
from functools import partial

import numpy as np

from dcc.checks.base import figure, listing
from dcc.errors import plural, suggest
from dcc.model.arrays import Mask
from dcc.model.cells import MASKED
from dcc.monitor.culprits import Culprits, cells_where, repeated_rows, rows_at
from dcc.monitor.deliveries import layout
from dcc.monitor.figures import percent
from dcc.monitor.keys import DatasetKeys
from dcc.monitor.profiles import Delivery
from dcc.monitor.results import Verdict, verdict, when
from dcc.monitor.rulesets import breaking, cell_checks
from dcc.monitor.values import Values, exact, not_numbers, share

_USUAL_ENCODINGS = re.compile(r"utf-8(-sig)?|iso8859-\d+|cp125\d")


def encoding_check(keys: DatasetKeys, instead: str | None) -> Verdict:
    declared = str(layout(keys).encoding)
    if instead:
        message = f"The file is not valid {declared}, and was read as {instead}."
        return verdict("QC-16", None, "FAIL", message, instead, declared)
    if _USUAL_ENCODINGS.fullmatch(codecs.lookup(declared).name):
        return verdict("QC-16", None, "PASS", f"The file is valid {declared}.", declared, declared)
    message = f"{declared} is not UTF-8, ISO-8859 or Windows-125x."
    return verdict("QC-16", None, "WARN", message, declared, declared)


def missing_cells(delivery: Delivery, name: str) -> Culprits:
    count = delivery.columns[name].figures.missing
    return cells_where(delivery, name, lambda values: values.missing, count)


def non_numeric_cells(delivery: Delivery, name: str) -> Culprits:
    census = delivery.columns[name].census
    return cells_where(delivery, name, not_numbers, census.filled - census.numbers)


def _completeness(delivery: Delivery) -> Iterator[Verdict]:
    for name, figures in delivery.figures.items():
        rate, limit = figures.missing_rate, delivery.config.rules_for(name).max_missing_rate
        message = f"Missing in {figures.missing:,} of {plural(figures.rows, 'row')}."
        status, cells = when(rate > exact(limit)), missing_cells(delivery, name)
        yield verdict("QC-01", name, status, message, percent(rate), percent(limit), cells)
        filled = figures.rows - figures.missing
        message = f"The column has {plural(filled, 'value')}."
        yield verdict("QC-02", name, when(not filled), message, filled)


def _table(delivery: Delivery) -> Iterator[Verdict]:
    rules, rows, width = delivery.config.rules, delivery.rows, len(delivery.columns)
    repeats = rows_at(delivery, repeated_rows(delivery, list(delivery.columns)))
    message = f"Repeats of an earlier row: {repeats.count:,}."
    yield verdict("QC-03", None, when(repeats.count, "WARN"), message, repeats.count, 0, repeats)
    has_rows = f"The file has {plural(rows, 'row')}"
    yield verdict("QC-04", None, "INFO", f"{has_rows}.", rows)
    yield verdict("QC-05", None, "INFO", f"The file has {plural(width, 'column')}.", width)
    if not rows:
        yield verdict("QC-14", None, "FAIL", "The file has no rows.", 0)
    if (largest := rules.max_file_size_mb) is not None:
        size = (delivery.scan.dataset.provenance.size or 0) / (1 << 20)
        message = f"The file has {size:.4g} MiB; it may have {figure(largest)}."
        yield verdict("QC-14", None, when(size > largest), message, f"{size:.4g}", figure(largest))
    fewest, most = rules.min_row_count, rules.max_row_count
    message = f"{has_rows}; it needs {fewest:,}."
    yield verdict("QC-14", None, when(rows < fewest), message, rows, fewest)
    if most is not None:
        message = f"{has_rows}; it may have {most:,}."
        yield verdict("QC-14", None, when(rows > most), message, rows, most)


def _type(delivery: Delivery, name: str) -> Verdict:
    kind, census = delivery.columns[name].figures.type, delivery.columns[name].census
    written = census.date_format
    if kind != "date" or not (wrong := census.filled - census.dates[written]):
        how = "pinned" if name in delivery.config.keys.column_types else "inferred"
        return verdict("QC-06", name, "INFO", f"The type is {kind} ({how}).", kind)
    cells = cells_where(delivery, name, lambda v: ~(v.is_date(written) | v.missing), wrong)
    message = f"The type is pinned as date, but {plural(wrong, 'value')} did not read as {written}."
    return verdict("QC-06", name, "FAIL", message, wrong, 0, cells)


def _summaries(delivery: Delivery) -> Iterator[Verdict]:
    for name, figures in delivery.figures.items():
        yield _type(delivery, name)
        if figures.type == "numeric" and delivery.columns[name].census.numbers:
            shown = ", ".join(
                f"{key} {MASKED if name in delivery.hidden else f'{value:.6g}'}"
                for key in ("min", "max", "mean", "sd")
                if (value := getattr(figures, key)) is not None
            )
            yield verdict("QC-07", name, "INFO", f"Numbers: {shown or 'none is finite'}.", shown)
        if figures.type == "character":
            message = f"The column has {plural(figures.distinct, 'distinct value')}."
            yield verdict("QC-08", name, "INFO", message, figures.distinct)


def _ruled(delivery: Delivery) -> Iterator[Verdict]:
    for name, rules in delivery.config.columns.items():
        for check_id, check in cell_checks(name, rules).items() if name in delivery.columns else ():
            cells = cells_where(delivery, name, partial(breaking, check))
            rule = (
                f"without the pattern {rules.pattern}" if check_id == "QC-13" else check.describe()
            )
            # A rule on a sensitive column may quote its values.
            rule = "against the rule" if name in delivery.hidden else rule
            message = f"{plural(cells.count, 'value')} {rule}."
            yield verdict(check_id, name, when(cells.count), message, cells.count, 0, cells)


def _non_numeric(delivery: Delivery, were_numeric: Collection[str]) -> Iterator[Verdict]:
    for name, profile in delivery.columns.items():
        census, kind = profile.census, profile.figures.type
        # Enough bad values turn an inferred type to character, which must not excuse them.
        spoiled = (
            kind == "character"
            and name not in delivery.config.keys.column_types
            and (2 * census.numbers > census.filled or name in were_numeric)
        )
        if not census.filled or not (kind == "numeric" or spoiled):
            continue
        rules, cells = delivery.config.rules_for(name), non_numeric_cells(delivery, name)
        rate, limit = share(cells.count, census.filled), rules.max_non_numeric_rate
        warned = when(rate > exact(rules.warn_non_numeric_rate), "WARN")
        status = "FAIL" if rate > exact(limit) else warned
        message = f"No number in {cells.count:,} of {plural(census.filled, 'value')}."
        message += " If the column holds text, pin its type as character." * spoiled
        yield verdict("QC-11", name, status, message, percent(rate), percent(limit), cells)


def _key(delivery: Delivery) -> Verdict:
    names = delivery.config.keys.key_columns
    column, key = names[0] if len(names) == 1 else None, f"The key ({listing(names)})"
    if absent := [name for name in names if name not in delivery.columns]:
        return verdict("QC-12", column, "FAIL", f"{key} needs the absent {listing(absent)}.")
    repeats = repeated_rows(delivery, names)
    gaps = [rows for name in names for rows, _ in missing_cells(delivery, name).pages()]
    incomplete = np.unique(np.concatenate([repeats[:0], *gaps]))
    faulty = rows_at(delivery, np.union1d(repeats, incomplete), names)
    message = (
        f"{key} repeats in {plural(len(repeats), 'row')} and is missing in {len(incomplete):,}."
    )
    return verdict("QC-12", column, when(faulty.count), message, faulty.count, 0, faulty)


def _outliers(delivery: Delivery, name: str) -> Verdict:
    rules, profile = delivery.config.rules_for(name), delivery.columns[name]
    most_z, reach, figures = rules.max_z_score, rules.iqr_fence_multiplier, profile.figures
    if most_z is None and reach is None:
        return verdict("QC-15", name, "PASS", "Not judged: no limit is set.")
    if profile.quartiles is None:
        return verdict("QC-15", name, "PASS", "Not judged: there are fewer than 4 numbers.")
    first, third = profile.quartiles

    def far(values: Values) -> Mask:
        numbers = values.numbers.floats()
        found = np.zeros(values.size, bool)
        with np.errstate(all="ignore"):
            if most_z is not None and figures.sd:
                found |= np.round(np.abs(numbers - figures.mean) / figures.sd, 12) > most_z
            if reach is not None:
                outside = np.maximum(first - numbers, numbers - third)
                found |= np.round(outside / (third - first), 12) > reach
        return found & np.isfinite(numbers)

    limits = [f"{figure(most_z)} sd from the mean"] if most_z else []
    limits += [f"{figure(reach)} IQR outside the quartiles"] if reach else []
    cells, limit = cells_where(delivery, name, far), " or ".join(limits)
    message = f"{plural(cells.count, 'value')} more than {limit}."
    return verdict("QC-15", name, when(cells.count), message, cells.count, limit, cells)


def against_schema(delivery: Delivery) -> tuple[list[str], list[str]]:
    """The columns that are not expected, and the expected ones that are absent."""
    expected = dict.fromkeys(delivery.config.keys.expected_columns)
    return (
        [name for name in delivery.columns if expected and name not in expected],
        [name for name in expected if name not in delivery.columns],
    )


def _schema(delivery: Delivery) -> Iterator[Verdict]:
    unexpected, absent = against_schema(delivery)
    for name in unexpected:
        yield verdict("SC-01", name, "FAIL", "The column is not in `expected_columns`.")
    if not unexpected:
        yield verdict("SC-01", None, "PASS", "Every column is expected.")
    for name in absent:
        hint = suggest(name, unexpected[:100], "unexpected columns")
        yield verdict("SC-02", name, "FAIL", f"The column is expected, but absent. {hint}".strip())
    if not absent:
        yield verdict("SC-02", None, "PASS", "Every expected column is there.")


def quality_checks(delivery: Delivery, were_numeric: Collection[str]) -> list[Verdict]:
    """In the order of their ids. `were_numeric` names the previous delivery's numeric columns."""
    keys = delivery.config.keys
    verdicts = [
        *_completeness(delivery),
        *_table(delivery),
        *_summaries(delivery),
        *_ruled(delivery),
        *_non_numeric(delivery, were_numeric),
        *([_key(delivery)] if keys.key_columns else ()),
        *(_outliers(delivery, n) for n, f in delivery.figures.items() if f.type == "numeric"),
        *(_schema(delivery) if keys.expected_columns else ()),
    ]
    return sorted(verdicts, key=lambda found: found.result.check_id)
