"""The figures of a job. The terminal, JSON, the manifest and the report all show these."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import msgspec

from dcc.checks.base import listing
from dcc.engine.detect import Detection
from dcc.engine.plan import Outcome
from dcc.errors import plural
from dcc.model.display import text_table
from dcc.model.findings import Status
from dcc.model.masking import StepMask

_ROWS_SHOWN = 25


class CheckSummary(msgspec.Struct, frozen=True, kw_only=True):
    step: int
    id: str
    type: str
    label: str | None
    variables: str
    description: str
    severity: str
    action: str | None
    evaluated: int
    findings: int
    # Findings by status; empty before there is a plan.
    statuses: dict[str, int]


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    records: int
    findings: int
    # The `fail` findings; after cleaning, those that are left in the cleaned data.
    failing: int
    statuses: dict[str, int]
    checks: tuple[CheckSummary, ...]
    # Flagged findings that need no further look: `keep` decisions, and the flags that they keep.
    reviewed: int = 0

    @property
    def excluded(self) -> int:
        return self.statuses.get(Status.excluded.name, 0)

    @property
    def kept(self) -> int:
        return self.records - self.excluded

    def __str__(self) -> str:
        lines = [f"{plural(self.findings, 'finding')} in {plural(self.records, 'record')}."]
        if self.statuses:
            lines[0] += (
                f" {self.kept:,} kept, {self.excluded:,} excluded; "
                f"{plural(self.statuses['changed'], 'cell')} changed."
            )
        found = [check for check in self.checks if check.findings]
        used = [status for status, count in self.statuses.items() if count]
        if found:
            rows = [
                [
                    c.id,
                    c.type,
                    c.severity,
                    c.findings,
                    *(c.statuses[status] or None for status in used),
                ]
                for c in found[:_ROWS_SHOWN]
            ]
            lines += ["", text_table(["check", "type", "severity", "findings", *used], rows, 40)]
        if len(found) > _ROWS_SHOWN:
            lines.append(f"... and {plural(len(found) - _ROWS_SHOWN, 'more check')} with findings.")
        if self.failing:
            where = " left in the cleaned data" if self.statuses else ""
            lines += ["", f"FAIL: {plural(self.failing, 'finding')} of severity fail{where}."]
        return "\n".join(lines)


def summarise(
    steps: Sequence[Detection | Outcome],
    masks: Mapping[int, StepMask],
    records: int,
    failing: int,
    reviewed: int = 0,
) -> Summary:
    checks = []
    for step in steps:
        detection = step.detection if isinstance(step, Outcome) else step
        stage = detection.stage
        for index, check in enumerate(stage.checks):
            units = stage.units_of[index]
            action = step.actions[index] if isinstance(step, Outcome) else check.action
            # A rule about a sensitive column may quote its values.
            hidden = check.id in masks[stage.number].checks
            scope = f", where {check.when}" if check.when is not None and not check.prepares else ""
            checks.append(
                CheckSummary(
                    step=stage.number,
                    id=check.id,
                    type=check.type,
                    label=check.label,
                    variables=listing(
                        [unit.cell for unit in units if unit.cell] or units[0].columns(), 4
                    )
                    if units
                    else "",
                    description="" if hidden or not units else units[0].describe() + scope,
                    severity=check.severity,
                    action=action.name if action else None,
                    evaluated=int(detection.evaluated[index]),
                    findings=int(detection.counts[index].sum()),
                    statuses={s.name: int(step.counts[index, s]) for s in Status}
                    if isinstance(step, Outcome)
                    else {},
                )
            )
    planned = isinstance(steps[0], Outcome)
    statuses = (
        {s.name: sum(check.statuses[s.name] for check in checks) for s in Status} if planned else {}
    )
    return Summary(
        records=records,
        findings=sum(c.findings for c in checks),
        failing=failing,
        statuses=statuses,
        checks=tuple(checks),
        reviewed=reviewed,
    )
