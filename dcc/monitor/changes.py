"""The checks of a delivery against the previous one: CP-01 to CP-09."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from dcc.checks.base import figure, listing
from dcc.errors import plural
from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.display import clipped
from dcc.monitor.culprits import Culprits
from dcc.monitor.distributions import shift
from dcc.monitor.figures import Figures, beyond, percent, relative, rises
from dcc.monitor.profiles import Delivery, distinct, hash_buckets
from dcc.monitor.quality import missing_cells, non_numeric_cells
from dcc.monitor.results import Status, Verdict, verdict, when

_EXAMPLES = 5


class ColumnChanges(NamedTuple):
    added: list[str]
    dropped: list[str]
    retyped: list[str]

    @classmethod
    def of(cls, old: Mapping[str, Figures], new: Mapping[str, Figures]) -> ColumnChanges:
        types = {name: {old[name].type, new[name].type} for name in new if name in old}
        return cls(
            [name for name in new if name not in old],
            [name for name in old if name not in new],
            [name for name, both in types.items() if len(both - {"unknown"}) == 2],
        )


def _table(old: Delivery, new: Delivery) -> Iterator[Verdict]:
    rules, before, after = new.config.rules, old.figures, new.figures
    change, limit = relative(old.rows, new.rows), rules.max_row_count_change_pct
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
        yield verdict("CP-08", None, when(differs, cast(Status, severity.upper())), message)


def _signed(change: float | None) -> str | None:
    return None if change is None else f"{100 * change:+.4g}%"


def _rise(
    check_id: str, old: Fraction, new: Fraction, limit: float, severity: Status, cells: Culprits
) -> Verdict:
    status, points = when(rises(old, new, limit), severity), f"{float(100 * (new - old)):+.4g} pp"
    message = f"The rate went from {percent(old)} to {percent(new)}."
    return verdict(check_id, cells.names[0], status, message, points, f"{figure(limit)} pp", cells)


def _mean(new: Delivery, name: str, before: float | None, after: float | None) -> Iterator[Verdict]:
    limit = new.config.rules_for(name).max_numeric_mean_shift_pct
    change = relative(before, after)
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


def _turnover(old: Delivery, new: Delivery, name: str) -> list[tuple[int, Ints]]:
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
            (count + len(more), np.union1d(lowest, more[:_EXAMPLES])[:_EXAMPLES])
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


def _values(old: Delivery, new: Delivery, name: str) -> Iterator[Verdict]:
    sides = ("CP-05", "gained", new), ("CP-06", "lost", old)
    for (check_id, what, side), (count, hashes) in zip(
        sides, _turnover(old, new, name), strict=True
    ):
        shown = _texts_of(side, name, hashes) if count and name not in new.hidden else []
        examples = f"{', such as' if count > len(shown) else ':'} {', '.join(shown)}" * bool(shown)
        yield verdict(check_id, name, "INFO", f"{plural(count, 'value')} {what}{examples}.", count)


def _column(old: Delivery, new: Delivery, name: str) -> Iterator[Verdict]:
    before, after, rules = old.columns[name].figures, new.columns[name].figures, new.config.rules
    yield _rise(
        "CP-03",
        before.missing_rate,
        after.missing_rate,
        rules.max_missing_rate_change_pp,
        cast(Status, rules.missing_rate_change_severity.upper()),
        missing_cells(new, name),
    )
    if before.type == after.type == "numeric":
        yield from _mean(new, name, before.mean, after.mean)
        yield _rise(
            "CP-07",
            before.non_numeric_rate,
            after.non_numeric_rate,
            rules.max_non_numeric_rate_change_pp,
            "WARN",
            non_numeric_cells(new, name),
        )
    if after.type == "character":
        yield from _values(old, new, name)
    limit = new.config.rules_for(name).max_psi
    if limit is not None and (moved := shift(before.distribution, after.distribution)):
        psi = f"{moved.psi:.4g}"
        message = f"The population stability index is {psi}."
        yield verdict("CP-09", name, when(moved.psi > limit, "WARN"), message, psi, figure(limit))


def change_checks(old: Delivery, new: Delivery) -> list[Verdict]:
    """In the order of their ids."""
    shared = [name for name in new.columns if name in old.columns]
    verdicts = [*_table(old, new), *(found for name in shared for found in _column(old, new, name))]
    return sorted(verdicts, key=lambda found: found.result.check_id)
