"""What every action has in common."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import pyarrow as pa

from dcc.errors import RuleError, suggest
from dcc.expr.expression import Expression
from dcc.expr.nodes import Call
from dcc.expr.verdicts import Computed
from dcc.model.batch import Batch
from dcc.model.dictionary import Column, Dictionary

ACTIONS: dict[str, type[Action]] = {}


@dataclass(frozen=True)
class Targets:
    """The cells of one column that one check found in one partition."""

    column: Column
    values: pa.Array
    suggestions: pa.Array
    # Their records, which are read only if an action asks.
    records: Callable[[], Batch]
    aggregates: Mapping[Call, float]


class Action:
    """An action is written as its name, or as `{name: argument}`."""

    name: ClassVar[str]
    argument: ClassVar[dict[str, Any] | None] = None

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            ACTIONS[cls.name] = cls

    @classmethod
    def from_rule(cls, written: object) -> Action:
        if isinstance(written, Action):
            return written
        is_pair = isinstance(written, Mapping) and len(written) == 1
        name, argument = next(iter(written.items())) if is_pair else (written, None)  # type: ignore[attr-defined]
        if not isinstance(name, str):
            raise RuleError(
                "an action is one name, such as flag, or one pair, such as {set: trim(value)}"
            )
        if name not in ACTIONS:
            raise RuleError(f"there is no action '{name}'. {suggest(name, ACTIONS, 'actions')}")
        action = ACTIONS[name]
        if (action.argument is None) != (argument is None):
            raise RuleError(f"write the action as {name if argument else f'{{{name}: ...}}'}")
        return action() if argument is None else action.with_argument(argument)

    @classmethod
    def with_argument(cls, argument: object) -> Self:
        return cls()

    def to_rule(self) -> object:
        return self.name

    def bind(self, dictionary: Dictionary, cell: str) -> Self:
        """This action for findings in the column `cell`."""
        return self

    def expressions(self) -> tuple[Expression, ...]:
        return ()

    def describe(self) -> str:
        """For the audit log's `method`. It holds no cell values."""
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Action) and self.to_rule() == other.to_rule()

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return repr(self.to_rule())


class CellAction(Action):
    """An action that writes a cell."""

    # Whether a finding that it has no value for spoils the plan, rather than staying unhandled.
    must_cover: ClassVar[bool] = False
    # What to say of such a finding.
    shortfall: ClassVar[str] = ""

    def new_values(self, targets: Targets) -> Computed:
        """The new text of each cell, null to empty it."""
        return Computed(pa.nulls(len(targets.values), pa.string()))
