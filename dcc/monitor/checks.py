"""The built-in checks: of one delivery (QC, SC), and of a delivery against the previous (CP)."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from fractions import Fraction
from functools import partial
from typing import NamedTuple, cast

import msgspec
import numpy as np
import pyarrow as pa

from dcc.checks.base import Check, Context, figure, listing
from dcc.checks.registry import check_class
from dcc.checks.results import Hits
from dcc.errors import plural, suggest
from dcc.formats.encoding import canonical_encoding
from dcc.model import arrays, masking
from dcc.model.arrays import Ints, Mask
from dcc.model.batch import Batch, Overlay
from dcc.model.dictionary import Dictionary
from dcc.model.display import clipped
from dcc.model.values.cells import TOKENS
from dcc.model.values.formats import PLAIN
from dcc.monitor.config import Folder, load_config
from dcc.monitor.deliveries import layout
from dcc.monitor.keys import ColumnRules, DatasetKeys
from dcc.monitor.results import (
    MOST_EXAMPLES,
    CheckVerdict,
    FailingRows,
    ResultStatus,
    cells_where,
    rows_at,
    verdict,
    when,
)
from dcc.monitor.scan import (
    Delivery,
    ValueCounts,
    distinct,
    hash_buckets,
    not_numbers,
    repeated_rows,
)
from dcc.monitor.statistics import (
    ColumnStats,
    beyond,
    exact,
    percent,
    relative_change,
    rises,
    share,
    shift,
)
from dcc.ruleset.model import RuleFile, Ruleset

_USUAL_ENCODINGS = re.compile(r"utf-8(-sig)?|iso8859-\d+|cp125\d")


def _check(kind: str, name: str, **keys: object) -> Check:
    return check_class(kind)(id=name, severity="fail", **keys)  # type: ignore[arg-type]


def cell_checks(column: str, rules: ColumnRules) -> dict[str, Check]:
    """The checks that a column's rules ask for, by the monitor's id."""
    wanted: dict[str, tuple[str, dict[str, object]]] = {}
    if rules.allowed_values is not None:
        wanted["QC-09"] = "set", {"values": rules.allowed_values}
    if rules.min_value is not None or rules.max_value is not None:
        wanted["QC-10"] = "range", {"min": rules.min_value, "max": rules.max_value}
    if rules.pattern is not None:
        # A config's pattern is a search, and the check's must match the whole text.
        wanted["QC-13"] = "pattern", {"regex": f"(?s:.*)(?:{rules.pattern})(?s:.*)"}
    return {
        check_id: _check(kind, f"{check_id} {column}", variable=column, **keys)
        for check_id, (kind, keys) in wanted.items()
    }


def violations(check: Check, values: ValueCounts) -> Mask:
    """The values that a cell check finds. Missing ones and non-numbers have other checks."""
    column = values.column
    cells = values if column.decimal == PLAIN else values.cells
    batch = Batch(Dictionary((column,), column.key + 1), lambda _: cells, Overlay(), 1, values.size)
    found = np.zeros(values.size, bool)
    for hits in check.evaluate(batch, Context({})):
        if isinstance(hits, Hits) and hits.code != "INVALID_NUMERIC":
            found[hits.places] = True
    return found & ~values.missing


def ruleset(name: str, config_dir: Folder = "config") -> Ruleset:
    """The config's cell and key checks, with its layout, for `dcc.detect`."""
    config = load_config(name, config_dir)
    keys = config.keys
    checks: list[Check] = []
    for column, rules in config.columns.items():
        checks += cell_checks(column, rules).values()
    if keys.key_columns:
        checks.append(_check("unique", "QC-12", variables=keys.key_columns))
        checks.append(_check("required", "QC-12 missing", variables=keys.key_columns))
    missing = TOKENS if keys.missing is None else keys.missing
    file = RuleFile(
        description=keys.description,
        read=msgspec.structs.replace(
            layout(keys),
            decimal=keys.decimal,
            missing={"*": TOKENS, **missing} if isinstance(missing, dict) else missing,
        ),
        sensitive=keys.sensitive or None,
        checks=tuple(checks),
    )
    return Ruleset(file, config.file)


def encoding_check(keys: DatasetKeys, instead: str | None) -> CheckVerdict:
    declared = str(layout(keys).encoding)
    if instead:
        message = f"The file is not valid {declared}, and was read as {instead}."
        return verdict("QC-16", None, "FAIL", message, instead, declared)
    if _USUAL_ENCODINGS.fullmatch(canonical_encoding(declared)):
        return verdict("QC-16", None, "PASS", f"The file is valid {declared}.", declared, declared)
    message = f"{declared} is not UTF-8, ISO-8859 or Windows-125x."
    return verdict("QC-16", None, "WARN", message, declared, declared)


def missing_cells(delivery: Delivery, name: str) -> FailingRows:
    count = delivery.columns[name].stats.missing
    return cells_where(delivery, name, lambda values: values.missing, count)


def non_numeric_cells(delivery: Delivery, name: str) -> FailingRows:
    counts = delivery.columns[name].counts
    return cells_where(delivery, name, not_numbers, counts.filled - counts.numbers)


def _completeness(delivery: Delivery) -> Iterator[CheckVerdict]:
    for name, stats in delivery.stats.items():
        rate, limit = stats.missing_rate, delivery.config.rules_for(name).max_missing_rate
        message = f"Missing in {stats.missing:,} of {plural(stats.rows, 'row')}."
        status, cells = when(rate > exact(limit)), missing_cells(delivery, name)
        yield verdict("QC-01", name, status, message, percent(rate), percent(limit), cells)
        filled = stats.rows - stats.missing
        message = f"The column has {plural(filled, 'value')}."
        yield verdict("QC-02", name, when(not filled), message, filled)


def _table_checks(delivery: Delivery) -> Iterator[CheckVerdict]:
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


def _type_check(delivery: Delivery, name: str) -> CheckVerdict:
    kind, counts = delivery.columns[name].stats.type, delivery.columns[name].counts
    date_format = counts.date_format
    if kind != "date" or not (wrong := counts.filled - counts.dates[date_format]):
        how = "pinned" if name in delivery.config.keys.column_types else "inferred"
        return verdict("QC-06", name, "INFO", f"The type is {kind} ({how}).", kind)
    cells = cells_where(delivery, name, lambda v: ~(v.is_date(date_format) | v.missing), wrong)
    message = (
        f"The type is pinned as date, but {plural(wrong, 'value')} did not read as {date_format}."
    )
    return verdict("QC-06", name, "FAIL", message, wrong, 0, cells)


def _summaries(delivery: Delivery) -> Iterator[CheckVerdict]:
    for name, stats in delivery.stats.items():
        yield _type_check(delivery, name)
        if stats.type == "numeric" and delivery.columns[name].counts.numbers:
            shown = ", ".join(
                f"{key} {masking.shown(f'{value:.6g}', name in delivery.hidden)}"
                for key in ("min", "max", "mean", "sd")
                if (value := getattr(stats, key)) is not None
            )
            yield verdict("QC-07", name, "INFO", f"Numbers: {shown or 'none is finite'}.", shown)
        if stats.type == "character":
            message = f"The column has {plural(stats.distinct, 'distinct value')}."
            yield verdict("QC-08", name, "INFO", message, stats.distinct)


def _column_rules(delivery: Delivery) -> Iterator[CheckVerdict]:
    for name, rules in delivery.config.columns.items():
        for check_id, check in cell_checks(name, rules).items() if name in delivery.columns else ():
            cells = cells_where(delivery, name, partial(violations, check))
            rule = (
                f"without the pattern {rules.pattern}" if check_id == "QC-13" else check.describe()
            )
            # A rule on a sensitive column may quote its values.
            rule = "against the rule" if name in delivery.hidden else rule
            message = f"{plural(cells.count, 'value')} {rule}."
            yield verdict(check_id, name, when(cells.count), message, cells.count, 0, cells)


def _non_numeric(delivery: Delivery, were_numeric: Collection[str]) -> Iterator[CheckVerdict]:
    for name, scanned in delivery.columns.items():
        counts, kind = scanned.counts, scanned.stats.type
        # Enough bad values turn an inferred type to character, which must not excuse them.
        degraded = (
            kind == "character"
            and name not in delivery.config.keys.column_types
            and (2 * counts.numbers > counts.filled or name in were_numeric)
        )
        if not counts.filled or not (kind == "numeric" or degraded):
            continue
        rules, cells = delivery.config.rules_for(name), non_numeric_cells(delivery, name)
        rate, limit = share(cells.count, counts.filled), rules.max_non_numeric_rate
        warned = when(rate > exact(rules.warn_non_numeric_rate), "WARN")
        status = "FAIL" if rate > exact(limit) else warned
        message = f"No number in {cells.count:,} of {plural(counts.filled, 'value')}."
        message += " If the column holds text, pin its type as character." * degraded
        yield verdict("QC-11", name, status, message, percent(rate), percent(limit), cells)


def _key_check(delivery: Delivery) -> CheckVerdict:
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


def _outliers(delivery: Delivery, name: str) -> CheckVerdict:
    rules, scanned = delivery.config.rules_for(name), delivery.columns[name]
    most_z, reach, stats = rules.max_z_score, rules.iqr_fence_multiplier, scanned.stats
    if most_z is None and reach is None:
        return verdict("QC-15", name, "PASS", "Not judged: no limit is set.")
    if scanned.quartiles is None:
        return verdict("QC-15", name, "PASS", "Not judged: there are fewer than 4 numbers.")
    first, third = scanned.quartiles

    def far(values: ValueCounts) -> Mask:
        numbers = values.numbers.floats()
        found = np.zeros(values.size, bool)
        with np.errstate(all="ignore"):
            if most_z is not None and stats.sd:
                found |= np.round(np.abs(numbers - stats.mean) / stats.sd, 12) > most_z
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


def _schema_checks(delivery: Delivery) -> Iterator[CheckVerdict]:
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


def quality_checks(delivery: Delivery, were_numeric: Collection[str]) -> list[CheckVerdict]:
    """In the order of their ids. `were_numeric` names the previous delivery's numeric columns."""
    keys = delivery.config.keys
    verdicts = [
        *_completeness(delivery),
        *_table_checks(delivery),
        *_summaries(delivery),
        *_column_rules(delivery),
        *_non_numeric(delivery, were_numeric),
        *([_key_check(delivery)] if keys.key_columns else ()),
        *(_outliers(delivery, n) for n, f in delivery.stats.items() if f.type == "numeric"),
        *(_schema_checks(delivery) if keys.expected_columns else ()),
    ]
    return sorted(verdicts, key=lambda found: found.result.check_id)


class ColumnChanges(NamedTuple):
    added: list[str]
    dropped: list[str]
    retyped: list[str]

    @classmethod
    def of(cls, old: Mapping[str, ColumnStats], new: Mapping[str, ColumnStats]) -> ColumnChanges:
        types = {name: {old[name].type, new[name].type} for name in new if name in old}
        return cls(
            [name for name in new if name not in old],
            [name for name in old if name not in new],
            [name for name, both in types.items() if len(both - {"unknown"}) == 2],
        )


def _table_changes(old: Delivery, new: Delivery) -> Iterator[CheckVerdict]:
    rules, before, after = new.config.rules, old.stats, new.stats
    change, limit = relative_change(old.rows, new.rows), rules.max_row_count_change_pct
    status = when(change is None or beyond(change, limit), "WARN")
    message = f"The rows went from {old.rows:,} to {new.rows:,}."
    yield verdict("CP-01", None, status, message, _signed(change), percent(limit))
    added, dropped, retyped = ColumnChanges.of(before, after)
    retyped = [f"{name} ({before[name].type} to {after[name].type})" for name in retyped]
    for check_id, what, names, flagged in (
        ("CP-02a", "added", added, rules.flag_new_columns),
        ("CP-02b", "dropped", dropped, rules.flag_dropped_columns),
        ("CP-02c", "retyped", retyped, rules.flag_type_changes),
    ):
        message = f"Columns {what}: {listing(names, 20) or 'none'}."
        yield verdict(check_id, None, when(names and flagged, "WARN"), message, len(names))
    if rules.flag_column_order_change:
        severity = (
            rules.column_order_severity or {"csv": "warn", "fwf": "fail"}[new.config.keys.format]
        )
        differs = list(before) != list(after)
        message = (
            f"The columns were {listing(before, 20)}, and are {listing(after, 20)}."
            if differs
            else "The columns are the same, in the same order."
        )
        yield verdict("CP-08", None, when(differs, cast(ResultStatus, severity.upper())), message)


def _signed(change: float | None) -> str | None:
    return None if change is None else f"{100 * change:+.4g}%"


def _rise(
    check_id: str,
    old: Fraction,
    new: Fraction,
    limit: float,
    severity: ResultStatus,
    cells: FailingRows,
) -> CheckVerdict:
    status, points = when(rises(old, new, limit), severity), f"{float(100 * (new - old)):+.4g} pp"
    message = f"The rate went from {percent(old)} to {percent(new)}."
    return verdict(check_id, cells.names[0], status, message, points, f"{figure(limit)} pp", cells)


def _mean_shift(
    new: Delivery, name: str, before: float | None, after: float | None
) -> Iterator[CheckVerdict]:
    limit = new.config.rules_for(name).max_numeric_mean_shift_pct
    change = relative_change(before, after)
    if before is None or not (before or after):
        return
    if after is None:
        message = "There is no number to take a mean of."
    elif name in new.hidden:
        message = "The means are not shown."
    else:
        message = f"The mean went from {before:.6g} to {after:.6g}."
    status = when(change is None or beyond(change, limit), "WARN")
    yield verdict("CP-04", name, status, message, _signed(change), percent(limit))


def _gained_and_lost(old: Delivery, new: Delivery, name: str) -> list[tuple[int, Ints]]:
    """For the values gained and for those lost: how many, and the lowest of their hashes."""
    store = new.scan.runtime.store
    tagged = [
        store.put(stored.get().append_column("new", pa.repeat(side is new, stored.num_rows)))
        for side in (old, new)
        for stored in side.columns[name].hashes
    ]
    found = [(0, np.empty(0, np.uint64))] * 2
    for bucket in hash_buckets(tagged, store):
        hashes, is_new = arrays.to_numpy(bucket["hash"]), arrays.to_mask(bucket["new"])
        now, then = distinct(hashes[is_new]), distinct(hashes[~is_new])
        alone = now[~arrays.locate(then, now)[1]], then[~arrays.locate(now, then)[1]]
        found = [
            (count + len(more), np.union1d(lowest, more[:MOST_EXAMPLES])[:MOST_EXAMPLES])
            for (count, lowest), more in zip(found, alone, strict=True)
        ]
    return found


def _texts_of(delivery: Delivery, name: str, hashes: Ints) -> list[str]:
    found: set[str] = set()
    stored = delivery.columns[name].hashes
    for values, seen in zip(delivery.scan.values(name), stored, strict=True):
        places = np.flatnonzero(np.isin(arrays.to_numpy(seen.get()["hash"]), hashes))
        if len(places):
            found.update(arrays.take(values.filled.drop_null(), places).unique().to_pylist())
        if len(found) >= len(hashes):
            break
    return [repr(clipped(text, 60)) for text in sorted(found)]


def _value_changes(old: Delivery, new: Delivery, name: str) -> Iterator[CheckVerdict]:
    sides = ("CP-05", "gained", new), ("CP-06", "lost", old)
    for (check_id, what, side), (count, hashes) in zip(
        sides, _gained_and_lost(old, new, name), strict=True
    ):
        shown = _texts_of(side, name, hashes) if count and name not in new.hidden else []
        examples = f"{', such as' if count > len(shown) else ':'} {', '.join(shown)}" * bool(shown)
        yield verdict(check_id, name, "INFO", f"{plural(count, 'value')} {what}{examples}.", count)


def _column_changes(old: Delivery, new: Delivery, name: str) -> Iterator[CheckVerdict]:
    before, after, rules = old.columns[name].stats, new.columns[name].stats, new.config.rules
    yield _rise(
        "CP-03",
        before.missing_rate,
        after.missing_rate,
        rules.max_missing_rate_change_pp,
        cast(ResultStatus, rules.missing_rate_change_severity.upper()),
        missing_cells(new, name),
    )
    if before.type == after.type == "numeric":
        yield from _mean_shift(new, name, before.mean, after.mean)
        yield _rise(
            "CP-07",
            before.non_numeric_rate,
            after.non_numeric_rate,
            rules.max_non_numeric_rate_change_pp,
            "WARN",
            non_numeric_cells(new, name),
        )
    if after.type == "character":
        yield from _value_changes(old, new, name)
    limit = new.config.rules_for(name).max_psi
    if limit is not None and (moved := shift(before.distribution, after.distribution)):
        psi = f"{moved.psi:.4g}"
        message = f"The population stability index is {psi}."
        yield verdict("CP-09", name, when(moved.psi > limit, "WARN"), message, psi, figure(limit))


def change_checks(old: Delivery, new: Delivery) -> list[CheckVerdict]:
    """In the order of their ids."""
    shared = [name for name in new.columns if name in old.columns]
    verdicts = [
        *_table_changes(old, new),
        *(found for name in shared for found in _column_changes(old, new, name)),
    ]
    return sorted(verdicts, key=lambda found: found.result.check_id)
