"""The kinds of step. A kind's module is imported when a rule file first names it."""

from __future__ import annotations

from collections.abc import Collection
from pkgutil import resolve_name

from dcc.errors import RuleError, suggest
from dcc.steps.base import Step

STEPS = {
    "checks": "dcc.steps.base:Checks",
    "codebook": "dcc.steps.codebook:Codebook",
    "corrections": "dcc.steps.corrections:Corrections",
    "derive": "dcc.steps.derive:Derive",
    "map_forms": "dcc.steps.forms:MapForms",
    "missing_reasons": "dcc.steps.missing_reasons:MissingReasons",
    "score": "dcc.steps.score:Score",
}


def step_class(keys: Collection[str]) -> type[Step]:
    """The kind of the step that is written with these keys."""
    kinds = [key for key in keys if key in STEPS]
    if len(kinds) != 1:
        hint = "" if kinds else suggest(str(next(iter(keys), "")), STEPS, "kinds")
        raise RuleError(f"a step must be of exactly one kind. {hint}".strip())
    found: type[Step] = resolve_name(STEPS[kinds[0]])
    return found
