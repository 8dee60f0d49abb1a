"""The rows of a report's tables. Their figures are the summary's, as the terminal's are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dcc.checks.base import Check
from dcc.engine.results import Result
from dcc.engine.stages import Stage
from dcc.engine.summary import CheckSummary
from dcc.model.dictionary import Column, fold
from dcc.reports.html import clip, translated_description
from dcc.reports.language import Language

_NAMES_LISTED = 3
ACTIONS = {
    None: "no action",
    "flag": "flag",
    "exclude": "exclude the record",
    "set_na": "set to missing",
    "recode": "recode",
    "set": "set a new value",
    "repair": "repair",
}


def label_of(column: Column) -> str:
    """Nothing where the label only repeats the name, as in many survey exports."""
    return (
        clip(column.label, 120) if column.label and fold(column.label) != fold(column.name) else ""
    )


@dataclass(frozen=True, eq=False)
class CheckRow:
    figures: CheckSummary
    stage: Stage
    # Its place among the checks of its step.
    index: int
    # Whether it reads a sensitive column, so that even its rule may quote a value.
    masked: bool
    say: Language

    @property
    def units(self) -> Sequence[Check]:
        return self.stage.units_of[self.index]

    @property
    def written(self) -> bool:
        """False for a check that a step such as `codebook` made."""
        return bool(self.stage.written[self.index])

    def count(self, status: str) -> int:
        return self.figures.statuses[status]

    @property
    def name(self) -> str:
        return clip(self.figures.label or self.figures.id, 100)

    @property
    def judges(self) -> bool:
        """Whether it looks for faults at all."""
        return self.written and not self.stage.checks[self.index].prepares

    @property
    def idle(self) -> bool:
        """Whether it had nothing to judge, which is not the same as passing."""
        return self.judges and not (self.figures.evaluated or self.figures.findings)

    @property
    def cells(self) -> list[str]:
        return [unit.cell for unit in self.units if unit.cell]

    @property
    def variables(self) -> str:
        names = self.cells or [name for unit in self.units[:1] for name in unit.columns()]
        if len(names) <= _NAMES_LISTED:
            return self.say(", ").join(clip(name, 60) for name in names)
        first, last = clip(names[0], 60), clip(names[-1], 60)
        return self.say("{first} … {last} ({n:column})", first=first, last=last, n=len(names))

    @property
    def subject(self) -> str:
        """The columns that `finds` is said of; none where it speaks of the record."""
        return self.variables if self.cells and self.figures.type != "expr" else ""

    @property
    def column_label(self) -> str:
        """The label of its column, if it has only one."""
        names, dictionary = self.cells, self.stage.before
        return label_of(dictionary[names[0]]) if len(names) == 1 and names[0] in dictionary else ""

    @property
    def handling(self) -> str:
        """Its id, where a label stands in for that, its action, and an unusual severity."""
        figures, say = self.figures, self.say
        parts = [
            clip(figures.id, 60) if figures.label else "",
            say(ACTIONS.get(figures.action) or str(figures.action)) if self.judges else "",
            say("severity {level}", level=say(figures.severity))
            if figures.severity != "warn"
            else "",
        ]
        return " · ".join(filter(None, parts))

    @property
    def finds(self) -> str:
        if self.masked:
            return self.say("rule not shown, as it reads a sensitive column")
        own = translated_description(self.units[0], self.say) if self.units else None
        if own is None:
            return clip(self.figures.description)
        check = self.stage.checks[self.index]
        if check.when is not None and not check.prepares:
            own = self.say("{finds}, where {condition}", finds=own, condition=str(check.when))
        return clip(own)

    @property
    def criterion(self) -> str:
        """What it finds, as it can stand in a sentence."""
        if self.masked or not self.figures.description:
            return self.name
        if self.figures.type == "expr":
            # A reader of a paper is better served by the label than by the code.
            rule = clip(self.figures.label) or self.finds
            return f"{self.variables}{self.say(': ')}{rule}" if self.cells else rule
        return f"{self.subject} {self.finds}".strip()


def check_rows(result: Result, say: Language) -> list[CheckRow]:
    figures, rows = iter(result.summary.checks), []
    for stage in (outcome.detection.stage for outcome in result.outcomes):
        hidden = set(result.masks[stage.number].checks)
        rows += [
            CheckRow(next(figures), stage, index, check.id in hidden, say)
            for index, check in enumerate(stage.checks)
        ]
    return rows


def foremost(rows: Sequence[CheckRow], most: int) -> list[CheckRow]:
    """At most so many, in their order. Failures come first to a place, then the most findings."""
    ranked = sorted(
        rows,
        key=lambda row: (
            not (row.figures.findings and row.figures.severity == "fail"),
            -row.figures.findings,
            not row.idle,
        ),
    )
    chosen = set(ranked[:most])
    return [row for row in rows if row in chosen]


def step_name(stage: Stage, say: Language) -> str:
    name = clip(stage.step.label, 100) or say(stage.step.kind)
    return say("Step {number}: {name}", number=stage.number, name=name)


def changed_columns(result: Result) -> list[tuple[Column, int]]:
    """Each column with changed cells, as it was last described; the most changed first."""
    total, columns = Counter[int](), dict[int, Column]()
    for outcome in result.outcomes:
        total.update(outcome.changed)
        columns |= outcome.detection.stage.before.by_key
    columns |= result.output.dictionary.by_key
    return [(columns[key], total[key]) for key in sorted(total, key=lambda k: (-total[k], k))]


class ColumnChange(NamedTuple):
    """The columns that one step treated in one way, each with a detail."""

    step: str
    verb: str
    columns: Sequence[tuple[str, str]]


def column_changes(result: Result, say: Language) -> list[ColumnChange]:
    changes = []
    for stage in (outcome.detection.stage for outcome in result.outcomes):
        reshape, hidden = stage.reshape, set(result.masks[stage.number].variables)
        described = reshape.describe.items()
        kinds = {
            "dropped": [(name, "") for name in reshape.drop],
            "renamed": [(old, f"→ {new}") for old, new in reshape.rename.items()],
            "added": [
                (new.column.name, "" if new.column.name in hidden else f"= {new.method}")
                for new in reshape.add
            ],
            "labelled": [
                (name, f"“{new['label']}”") for name, new in described if new.get("label")
            ],
        }
        changes += [
            ColumnChange(step_name(stage, say), verb, columns)
            for verb, columns in kinds.items()
            if columns
        ]
    return changes
