"""Data-quality steps that run on a schedule, log quality over time and alert on failure."""

from dcc.pipelines.definition import Pipeline, load
from dcc.pipelines.page import report
from dcc.pipelines.records import PipelineRun, StepRun, history, logs, status
from dcc.pipelines.running import run
from dcc.pipelines.serving import serve
from dcc.pipelines.statistics import Statistics, stats

__all__ = [
    "Pipeline",
    "PipelineRun",
    "Statistics",
    "StepRun",
    "history",
    "load",
    "logs",
    "report",
    "run",
    "serve",
    "stats",
    "status",
]
