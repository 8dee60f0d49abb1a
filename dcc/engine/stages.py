"""Binds rules to a dataset's columns. Every fault shows here, before any record is read."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dcc.checks.base import Check
from dcc.errors import DccError, RuleError
from dcc.expr.expression import Condition
from dcc.model.lazy import lazy
from dcc.model.schema import Schema
from dcc.ruleset.convert import raise_problems
from dcc.ruleset.model import Ruleset
from dcc.steps.base import Reshape, Step


@dataclass(frozen=True)
class Unit:
    """A bound check, or one variable's share of a check on several."""

    # Its check's place among those of the step.
    index: int
    check: Check

    @property
    def condition(self) -> Condition | None:
        return self.check.when if isinstance(self.check.when, Condition) else None

    @property
    def late(self) -> bool:
        """Whether it must wait for the second pass."""
        return self.check.cross_record or bool(self.check.follows)


@dataclass(frozen=True)
class Stage:
    """A step, bound to the columns that it will see."""

    number: int
    step: Step
    checks: tuple[Check, ...]
    units: tuple[Unit, ...]
    reshape: Reshape
    before: Schema
    after: Schema

    @lazy
    def units_of(self) -> list[list[Check]]:
        """The bound checks that each written one came to."""
        bound: list[list[Check]] = [[] for _ in self.checks]
        for unit in self.units:
            bound[unit.index].append(unit.check)
        return bound

    @lazy
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for unit in self.units for name in unit.check.columns()))

    def key_of(self, name: str) -> int:
        """The key of one of the step's input columns or new columns."""
        is_new = any(new.column.name == name for new in self.reshape.add)
        return (self.after if is_new or name not in self.before else self.before)[name].key


def bind(ruleset: Ruleset, schema: Schema, first_number: int = 1) -> list[Stage]:
    problems: list[tuple[str, str]] = []
    stages = []
    for number, step in enumerate(ruleset.steps, first_number):
        try:
            compiled = step.compile(schema, number)
            after = compiled.reshape.apply(schema)
        except DccError as error:
            place = ruleset.place_of(step)._replace(owner=f"step {step.kind}", key="")
            problems += [
                (f"{place}: {line}", error.code) for line in error.problems or [error.message]
            ]
            break  # What later steps would see is unknown.
        units = []
        for index, check in enumerate(compiled.checks):
            place = ruleset.place_of(check, step)
            try:
                units += [
                    Unit(index, bound) for bound in _bound(check, schema, compiled.checks[:index])
                ]
            except DccError as error:
                problems += [
                    (f"{place}: {line}", error.code) for line in error.problems or [error.message]
                ]
        stages.append(
            Stage(number, step, compiled.checks, tuple(units), compiled.reshape, schema, after)
        )
        schema = after
    raise_problems(problems)
    return stages


def _bound(check: Check, schema: Schema, earlier: Sequence[Check]) -> Sequence[Check]:
    for other in check.follows:
        if all(other != known.id for known in earlier):
            raise RuleError(f"checks: '{other}' is not an earlier check of this step")
    units = check.bind(schema)
    for unit in units:
        for key, message in unit.bound_faults():
            raise RuleError(f"{key}: {message}")
        for name in unit.columns():
            if not schema[name].readable:
                raise RuleError(
                    f"column '{name}' holds {schema[name].storage}, which checks cannot read"
                )
    return units


def sensitive_keys(ruleset: Ruleset, stages: Sequence[Stage]) -> frozenset[int]:
    """The columns that the rules call sensitive, under whichever name they have at some step."""
    schemas = [stages[0].before, *(stage.after for stage in stages)]
    keys = set(stages[0].before.sensitive)
    for name in ruleset.file.sensitive or ():
        found, errors = set[int](), []
        for schema in schemas:
            try:
                found |= {schema[column].key for column in schema.expand([name])}
            except RuleError as error:
                errors.append(error)
        if not found:
            raise RuleError(f"{ruleset.name}: sensitive: {errors[0].message}", errors[0].code)
        keys |= found
    return frozenset(keys)


def with_sensitive(schema: Schema, keys: frozenset[int]) -> Schema:
    return replace(schema, sensitive=schema.sensitive | keys)
