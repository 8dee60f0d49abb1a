"""The run report and the drift report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from dcc.history import Row, reading
from dcc.monitor import snapshots
from dcc.monitor.config import Config
from dcc.monitor.results import CheckResult
from dcc.monitor.scan import Delivery
from dcc.monitor.snapshots import DeliverySnapshot
from dcc.monitor.statistics import ColumnStats, percent, shifts
from dcc.runtime.output import free_path, staged

_RUNS_CHARTED = 30
_MOST_CHARTS = 12
# A line that moves by less than this share of its height looks flat.
_LEAST_MOVEMENT = 0.02
_BEFORE_AFTER = ("previous", "current")
# Each drift table's title, and the headings of its fields but `exceeds`.
_TABLES = {
    "table_drift": ("Table", "metric", *_BEFORE_AFTER, "change", "relative"),
    "schema_changes": ("Columns and types", "column", *_BEFORE_AFTER, "change"),
    "missing_rate_changes": ("Missing rates", "column", *_BEFORE_AFTER, "change"),
    "non_numeric_changes": ("Non-numeric rates", "column", *_BEFORE_AFTER, "change"),
    "mean_shifts": ("Means", "column", *_BEFORE_AFTER, "shift"),
    "spread_changes": (
        "Spread",
        "column",
        *(f"{when} {what}" for what in ("min", "max", "sd") for when in _BEFORE_AFTER),
        "sd shift",
    ),
    "distinct_changes": ("Distinct values", "column", *_BEFORE_AFTER, "change", "relative"),
    "distribution_changes": ("Distributions", "column", "PSI"),
    "repair_changes": ("Repair rates", "rule", *_BEFORE_AFTER, "change"),
}


class DisplayTable(NamedTuple):
    title: str
    header: Sequence[str]
    # The cells of each row, and whether it is past its threshold.
    rows: list[tuple[list[str], bool]]


class Trend(NamedTuple):
    title: str
    points: list[tuple[str, float | None]]


def report_path(config: Config, now: datetime, ending: str, suffix: str = ".html") -> Path:
    """A free name in the folder for reports."""
    name = f"{config.name}_{now:%Y%m%d_%H%M%S}_{ending}"
    return free_path(Path(config.keys.report_output_dir, name), suffix)


def show(path: Path) -> None:
    import webbrowser

    webbrowser.open(path.absolute().as_uri())


def exceeds(row: Row) -> bool:
    return any(value for name, value in row.items() if name.lower().endswith("exceeds"))


def _cell(name: str, value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, int):
        return f"{value:+,}" if name.lower().endswith("change") else f"{value:,}"
    if name.endswith(("_pct", "_pp")):
        return f"{value:+.1%}" if name.endswith("_pct") else f"{value:+.3g} pp"
    if "_rate_" in name:
        return percent(value)
    return f"{value:,.3f}" if name == "psi" else f"{value:,.9g}"


def display_tables(tables: Mapping[str, pa.Table]) -> Iterator[DisplayTable]:
    """The drift tables as the terminal and the page show them."""
    for name, table in tables.items():
        title, *header = _TABLES[name]
        rows = [
            ([_cell(*field) for field in row.items()][: len(header)], exceeds(row))
            for row in table.to_pylist()
        ]
        yield DisplayTable(title, header, rows)


def _recent(config: Config, up_to: DeliverySnapshot) -> list[DeliverySnapshot]:
    """The last runs up to this one, oldest first."""
    with reading(config.keys.snapshot_db) as history:
        rows = snapshots.latest(history, config.name, _RUNS_CHARTED, up_to.id)
        # Only the run before may be needed for its distributions.
        loaded = [snapshots.load(history, row, config, at == 1) for at, row in enumerate(rows)]
    return loaded[::-1]


def _trends(runs: Sequence[DeliverySnapshot]) -> dict[str, Any]:
    labels = [f"#{run.id}, {run.row['run_timestamp'][:10]}" for run in runs]

    def trend(title: str, values: Sequence[float | None]) -> Trend:
        return Trend(title, list(zip(labels, values, strict=True)))

    def movement(line: Trend) -> float:
        known = [value for _, value in line.points if value is not None] or [0]
        return (max(known) - min(known)) / (max(map(abs, known)) or 1)

    def moving(title: str, measure: str, scale: int) -> list[Trend]:
        lines = []
        for name in runs[-1].columns:
            values = [getattr(run.columns.get(name), measure, None) for run in runs]
            scaled = [None if value is None else scale * float(value) for value in values]
            lines.append(trend(f"{name}: {title}", scaled))
        visible = (line for line in lines if movement(line) > _LEAST_MOVEMENT)
        return sorted(visible, key=movement, reverse=True)[: _MOST_CHARTS // 2]

    rates = [{repair.check_id: 100 * repair.repair_rate for repair in r.repairs} for r in runs]
    rules = sorted(rates[-1], key=lambda rule: -max(known.get(rule, 0) for known in rates))
    return {
        "runs": runs,
        "failed_runs": [at for at, run in enumerate(runs) if run.row["overall_status"] == "FAIL"],
        "trends": [
            trend("Rows", [run.row["row_count"] for run in runs]),
            trend("Failing checks", [run.row["check_fail_count"] for run in runs]),
            trend("Warnings", [run.row["check_warn_count"] for run in runs]),
            *(
                trend(f"Rule {rule}: repairs per 100 rows", [known.get(rule) for known in rates])
                for rule in rules[:_MOST_CHARTS]
            ),
            *moving("% missing", "missing_rate", 100),
            *moving("mean", "mean", 1),
        ],
    }


def _write(path: Path, template: str, config: Config, **values: Any) -> None:
    from dcc.reports.html import render

    page = render(template, config=config, most_charts=_MOST_CHARTS, rate=percent, **values)
    with staged(path) as draft:
        draft.write_bytes(page)


def write_run_page(
    path: Path,
    config: Config,
    snapshot: DeliverySnapshot,
    results: Sequence[CheckResult],
    previous: Delivery | None,
) -> None:
    runs = _recent(config, snapshot)
    before: Mapping[str, ColumnStats] = runs[-2].columns if len(runs) > 1 else {}
    baseline = f"snapshot {runs[-2].id}" if len(runs) > 1 else ""
    if previous:
        before, baseline = previous.public_stats, Path(previous.scan.dataset.source.name).name
    _write(
        path,
        "monitor/run.html",
        config,
        snapshot=snapshot,
        results=results,
        baseline=baseline,
        shifts=shifts(before, snapshot.columns),
        **_trends(runs),
    )


def write_drift_page(
    path: Path,
    config: Config,
    old: DeliverySnapshot,
    new: DeliverySnapshot,
    tables: Mapping[str, pa.Table],
) -> None:
    readable = list(display_tables(tables))
    _write(
        path,
        "monitor/drift.html",
        config,
        old=old,
        new=new,
        tables=readable,
        exceeded=sum(past for table in readable for _, past in table.rows),
        baseline=f"snapshot {old.id}",
        shifts=shifts(old.columns, new.columns),
        **_trends(_recent(config, new)),
    )
