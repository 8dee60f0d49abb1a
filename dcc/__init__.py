"""Auditable data cleaning: find faults by rule, repair them, log each cell, prove the result."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dcc._version import __version__ as __version__
from dcc.errors import DccError as DccError
from dcc.errors import DccWarning as DccWarning
from dcc.errors import InputError as InputError
from dcc.errors import PlanError as PlanError
from dcc.errors import ReplayError as ReplayError
from dcc.errors import RuleError as RuleError

# Public names and their modules, which are imported on first use so that start-up stays short.
_PUBLIC = {
    "Dataset": "engine.dataset",
    "Difference": "audit.comparing.compared",
    "Findings": "engine.results",
    "Manifest": "audit.manifests",
    "Plan": "engine.results",
    "Reproduction": "jobs.replaying",
    "Result": "engine.results",
    "Review": "jobs.reviewing",
    "Ruleset": "ruleset.model",
    "Run": "jobs.cleaning",
    "Starter": "profiling.starter",
    "Trace": "audit.tracing.history",
    "Verification": "audit.verifying.verification",
    "codebook": "jobs.single_steps",
    "corrections": "jobs.single_steps",
    "demo": "jobs.example",
    "derive": "jobs.single_steps",
    "detect": "engine.api",
    "detect_chunked": "engine.api",
    "diff": "audit.comparing.comparison",
    "execute": "engine.api",
    "export": "reports.exporting",
    "indices": "jobs.careless",
    "init": "profiling.starter",
    "json_schema": "jobs.schemas",
    "manifest": "audit.recording",
    "map_forms": "jobs.single_steps",
    "plan": "engine.api",
    "read": "engine.api",
    "report": "reports.run.page",
    "rerun": "jobs.replaying",
    "review": "jobs.reviewing",
    "rules": "ruleset.load",
    "run": "jobs.cleaning",
    "score": "jobs.single_steps",
    "trace": "audit.tracing.history",
    "verify": "audit.verifying.verification",
}
_SUBPACKAGES = ("lake", "monitor", "pipelines")

__all__ = [
    "DccError",
    "DccWarning",
    "InputError",
    "PlanError",
    "ReplayError",
    "RuleError",
    *_PUBLIC,
]

if TYPE_CHECKING:
    from dcc.audit.comparing.compared import Difference as Difference
    from dcc.audit.comparing.comparison import diff as diff
    from dcc.audit.manifests import Manifest as Manifest
    from dcc.audit.recording import manifest as manifest
    from dcc.audit.tracing.history import Trace as Trace
    from dcc.audit.tracing.history import trace as trace
    from dcc.audit.verifying.verification import Verification as Verification
    from dcc.audit.verifying.verification import verify as verify
    from dcc.engine.api import detect as detect
    from dcc.engine.api import detect_chunked as detect_chunked
    from dcc.engine.api import execute as execute
    from dcc.engine.api import plan as plan
    from dcc.engine.api import read as read
    from dcc.engine.dataset import Dataset as Dataset
    from dcc.engine.results import Findings as Findings
    from dcc.engine.results import Plan as Plan
    from dcc.engine.results import Result as Result
    from dcc.jobs.careless import indices as indices
    from dcc.jobs.cleaning import Run as Run
    from dcc.jobs.cleaning import run as run
    from dcc.jobs.example import demo as demo
    from dcc.jobs.replaying import Reproduction as Reproduction
    from dcc.jobs.replaying import rerun as rerun
    from dcc.jobs.reviewing import Review as Review
    from dcc.jobs.reviewing import review as review
    from dcc.jobs.schemas import json_schema as json_schema
    from dcc.jobs.single_steps import codebook as codebook
    from dcc.jobs.single_steps import corrections as corrections
    from dcc.jobs.single_steps import derive as derive
    from dcc.jobs.single_steps import map_forms as map_forms
    from dcc.jobs.single_steps import score as score
    from dcc.profiling.starter import Starter as Starter
    from dcc.profiling.starter import init as init
    from dcc.reports.exporting import export as export
    from dcc.reports.run.page import report as report
    from dcc.ruleset.load import rules as rules
    from dcc.ruleset.model import Ruleset as Ruleset


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"dcc.{name}")
    if name not in _PUBLIC:
        raise AttributeError(f"module 'dcc' has no attribute '{name}'")
    return getattr(import_module(f"dcc.{_PUBLIC[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, *_SUBPACKAGES])
