"""The check types. A type's module is imported when a rule file first names it."""

from __future__ import annotations

from collections.abc import Collection
from pkgutil import resolve_name

from dcc.checks.base import Check
from dcc.checks.plugins import Plugin, installed, load_plugin
from dcc.errors import RuleError, suggest

CHECKS = {
    "range": "dcc.checks.bounds:Range",
    "set": "dcc.checks.bounds:Set",
    "expr": "dcc.checks.logic:Expr",
    "skip_logic": "dcc.checks.logic:SkipLogic",
    "missing_items": "dcc.checks.items:MissingItems",
    "straightlining": "dcc.checks.items:Straightlining",
    "trap_items": "dcc.checks.items:TrapItems",
    "response_time": "dcc.checks.outliers:ResponseTime",
    "score_anomaly": "dcc.checks.outliers:ScoreAnomaly",
    "required": "dcc.checks.form:Required",
    "pattern": "dcc.checks.form:Pattern",
    "type": "dcc.checks.form:Type",
    "unique": "dcc.checks.duplicates:Unique",
    "metric": "dcc.checks.metrics:Metric",
    "lookup": "dcc.checks.lookups:Lookup",
    "dependency": "dcc.checks.dependencies:Dependency",
    "combined": "dcc.checks.combined:Combined",
    "irv": "dcc.checks.careless:Irv",
    "even_odd": "dcc.checks.careless:EvenOdd",
    "synonyms": "dcc.checks.covariation:Synonyms",
    "antonyms": "dcc.checks.covariation:Antonyms",
    "mahalanobis": "dcc.checks.covariation:Mahalanobis",
    "lake_view": "dcc.lake.view_check:LakeView",
}


def check_class(name: str) -> type[Check]:
    """One of dcc's own types."""
    found: type[Check] = resolve_name(CHECKS[name])
    return found


def find_check(name: str, allowed: Collection[str] | None) -> tuple[type[Check], Plugin | None]:
    """The class of a type and, unless it is dcc's own, its package, which must be `allowed`."""
    if name in CHECKS:
        return check_class(name), None
    if found := load_plugin(name, allowed):
        return found
    hint = suggest(name, [*CHECKS, *installed().names], "types")
    raise RuleError(
        f"there is no check type '{name}'. {hint} If a package provides it, install that."
    )
