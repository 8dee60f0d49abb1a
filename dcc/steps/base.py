"""What every step has in common. A step is checks with their actions, then a change of columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, ClassVar

import msgspec

from dcc.checks.base import Check, Fault
from dcc.errors import RuleError
from dcc.model.dictionary import Column, Dictionary, fold
from dcc.model.options import doc


@dataclass(frozen=True)
class NewColumn:
    """A column that one of the step's checks fills, by yielding `Produced`; dcc sets its key."""

    column: Column
    # The columns that it is computed from, and how: for `trace` and the audit log.
    inputs: tuple[str, ...]
    method: str
    # The id of the check that fills it.
    check_id: str
    # For a column of copied cells: by each value of its first input, the input that is copied.
    copies: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Reshape:
    """A change of columns. Names are those of the step's input."""

    rename: Mapping[str, str] = field(default_factory=dict)
    drop: tuple[str, ...] = ()
    add: tuple[NewColumn, ...] = ()
    # New values for attributes of a Column, such as its label.
    describe: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    # For a column that is given a type, the id of the check that finds the cells of another.
    typed_by: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.rename or self.drop or self.add or self.describe)

    def apply(self, dictionary: Dictionary) -> Dictionary:
        if not self:
            return dictionary
        if lost := set(self.drop) & set(dictionary.id_names):
            raise RuleError(f"'{min(lost)}' is the id, so it cannot be dropped")
        dropped = set(self.drop)
        kept = [
            column.but(
                name=self.rename.get(column.name, column.name), **self.describe.get(column.name, {})
            )
            for column in dictionary
            if column.name not in dropped
        ]
        added = [
            new.column.but(key=dictionary.next_key + place, locale=dictionary.columns[0].locale)
            for place, new in enumerate(self.add)
        ]
        taken = {fold(name) for name in set(dictionary.names) - dropped - self.rename.keys()}
        for name in (*self.rename.values(), *(column.name for column in added)):
            if not name or name != name.strip():
                raise RuleError(
                    f"'{name}' is no name for a column: it is blank, or padded with spaces"
                )
            if fold(name) in taken:
                raise RuleError(
                    f"the step would leave two columns called '{name}'. Choose another name."
                )
            taken.add(fold(name))
        return replace(
            dictionary, columns=(*kept, *added), next_key=dictionary.next_key + len(added)
        )


@dataclass(frozen=True)
class Compiled:
    checks: tuple[Check, ...]
    reshape: Reshape = Reshape()


@dataclass(frozen=True)
class Outline:
    """The columns throughout a run, for a step that names those of other steps."""

    # The source's, and then those after each step.
    schemas: Sequence[Dictionary]
    # By check id.
    seen_by: Mapping[str, Dictionary]


class Step(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A step is written as a mapping that holds its `kind` as a key."""

    label: Annotated[str | None, doc("What to call the step in reports.")] = None

    kind: ClassVar[str]
    # Whether its findings may settle those of other steps.
    reviews: ClassVar[bool] = False

    def faults(self) -> Iterator[Fault]:
        return iter(())

    def declared_checks(self) -> tuple[Check, ...]:
        """The checks that the user wrote, and so may give actions to."""
        return ()

    def compile(self, dictionary: Dictionary, number: int) -> Compiled:
        """What the step comes to on these columns. `number` counts steps from 1, for making ids."""
        return Compiled(self.declared_checks())

    def checks_within(
        self, outline: Outline, dictionary: Dictionary, number: int
    ) -> tuple[Check, ...]:
        """Further checks, which can be made only once every step's columns are known."""
        return ()


class Checks(Step, frozen=True, kw_only=True):
    """Detects faults and acts on them. All its checks see the step's input."""

    checks: Annotated[
        tuple[Check, ...], doc("The checks, in the order that their actions take effect.")
    ]

    kind: ClassVar[str] = "checks"

    def declared_checks(self) -> tuple[Check, ...]:
        return self.checks
