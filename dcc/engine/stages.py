"""Binds rules to a dataset's columns. Every fault shows here, before any record is read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from dcc.checks.base import Check
from dcc.errors import DccError, RuleError
from dcc.expr.expression import Condition
from dcc.model.arrays import Mask
from dcc.model.dictionary import Dictionary
from dcc.model.lazy import lazy
from dcc.ruleset.convert import raise_problems
from dcc.ruleset.model import Ruleset
from dcc.steps.base import Outline, Reshape, Step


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
    before: Dictionary
    after: Dictionary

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
        return (self.after if name in self._new_names else self.before)[name].key

    @lazy
    def _new_names(self) -> set[str]:
        return {new.column.name for new in self.reshape.add}

    @lazy
    def written(self) -> Mask:
        """Which checks the user wrote, rather than the step."""
        ids = {check.id for check in self.step.declared_checks()}
        return np.array([check.id in ids for check in self.checks], bool)


def bind(ruleset: Ruleset, dictionary: Dictionary, past: Sequence[Stage] = ()) -> list[Stage]:
    """The ruleset's stages, which follow those that the data has been through."""
    problems: list[tuple[str, str]] = []

    @contextmanager
    def noting(step: Step, check: Check | None = None) -> Iterator[None]:
        try:
            yield
        except DccError as error:
            place = ruleset.place_of(check or step, step)
            if check not in step.declared_checks():
                place = place._replace(owner=f"step {step.kind}", key="")
            lines = error.problems or [error.message]
            problems.extend((f"{place}: {line}", error.code) for line in lines)

    def with_checks(stage: Stage, checks: tuple[Check, ...]) -> Stage:
        units = []
        for index, check in enumerate(checks):
            with noting(stage.step, check):
                units += [Unit(index, unit) for unit in _bound(check, stage.before, checks[:index])]
        return replace(stage, checks=checks, units=tuple(units))

    stages: list[Stage] = []
    width = (past[0].before if past else dictionary).next_key
    for number, step in enumerate(ruleset.steps, len(past) + 1):
        after = None
        with noting(step):
            compiled = step.compile(dictionary, number)
            after = compiled.reshape.apply(dictionary)
            if all(column.key >= width for column in after):
                after = None
                raise RuleError("at least one of the data's own columns must stay")
        if after is None:
            raise_problems(problems)  # What later steps would see is unknown.
        else:
            bare = Stage(number, step, (), (), compiled.reshape, dictionary, after)
            stages.append(with_checks(bare, compiled.checks))
            dictionary = after
    run = [*past, *stages]
    outline = Outline(
        [run[0].before, *(stage.after for stage in run)],
        {check.id: stage.before for stage in run for check in stage.checks},
    )
    for place, stage in enumerate(stages):
        with noting(stage.step):
            if further := stage.step.checks_within(outline, stage.before, stage.number):
                stages[place] = with_checks(stage, (*stage.checks, *further))
    raise_problems(problems)
    return stages


def _bound(check: Check, dictionary: Dictionary, earlier: Sequence[Check]) -> Sequence[Check]:
    for other in check.follows:
        if all(other != known.id for known in earlier):
            raise RuleError(f"checks: '{other}' is not an earlier check of this step")
    units = check.bind(dictionary)
    for unit in units:
        for key, message in unit.bound_faults():
            raise RuleError(f"{key}: {message}")
        for name in unit.columns():
            if not dictionary[name].readable:
                raise RuleError(
                    f"column '{name}' holds {dictionary[name].storage}, which checks cannot read"
                )
    return units


def sensitive_keys(
    ruleset: Ruleset, stages: Sequence[Stage], past: Sequence[Stage]
) -> frozenset[int]:
    """The columns that the rules call sensitive, under whichever name they have at some step."""
    schemas = [*(stage.before for stage in (*past, *stages)), stages[-1].after]
    keys = set(stages[0].before.sensitive)
    for name in ruleset.file.sensitive or ():
        found, errors = set[int](), []
        for dictionary in schemas:
            try:
                found |= {dictionary[column].key for column in dictionary.expand([name])}
            except RuleError as error:
                errors.append(error)
        if not found:
            raise RuleError(f"{ruleset.name}: sensitive: {errors[0].message}", errors[0].code)
        keys |= found
    # A column of copied cells gives away no more than its sources do.
    for stage in reversed([*past, *stages]):
        for new in stage.reshape.add:
            if stage.key_of(new.column.name) in keys:
                keys.update(stage.before[name].key for name in new.copies.values())
    return frozenset(keys)


def with_sensitive(dictionary: Dictionary, keys: frozenset[int]) -> Dictionary:
    return replace(dictionary, sensitive=dictionary.sensitive | keys)
