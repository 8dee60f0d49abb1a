"""The page of a pipeline's history."""

from __future__ import annotations

import os
from datetime import UTC, datetime
from pathlib import Path

from dcc.monitor.pages import free_path
from dcc.pipelines.definition import PipelineLike, load
from dcc.pipelines.records import duration, history
from dcc.pipelines.statistics import Statistics
from dcc.runtime.output import staged

_CHARTS = {
    "completeness_pct": "Completeness, %",
    "outliers": "Outliers",
    "rows": "Rows",
    "seconds": "Duration, seconds",
}


def report(
    source: PipelineLike, out: str | os.PathLike[str] | None = None, last: int = 100
) -> Path:
    """Write a page of quality and duration over time: by default a new one in REPORT_DIR."""
    from dcc.reports.html import render

    pipeline = load(source)
    runs = history(pipeline, last, dropped=False)
    trends = {
        title: [(run.run_id, getattr(run, figure)) for run in reversed(runs)]
        for figure, title in _CHARTS.items()
        if any(getattr(run, figure) is not None for run in runs)
    }
    page = render(
        "pipelines/history.html",
        pipeline=pipeline,
        runs=runs,
        trends=trends,
        failed=[at for at, run in enumerate(reversed(runs)) if not run.ok],
        stats=Statistics.of(runs),
        duration=duration,
    )
    name = f"{pipeline.name}_{datetime.now(UTC):%Y%m%d_%H%M%S}"
    path = Path(out) if out else free_path(pipeline.report_folder / name, ".html")
    with staged(path) as draft:
        draft.write_bytes(page)
    return path
