"""Cleans a delivery by a rule file, and measures how much each rule had to repair."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from dcc.errors import InputError, PlanError, RuleError, plural
from dcc.monitor.profiles import Delivery
from dcc.monitor.results import Verdict, verdict, when
from dcc.ruleset.model import Ruleset


class Repair(msgspec.Struct, frozen=True):
    """What one rule did: its changed cells and excluded records, and those per record."""

    check_id: str
    findings: int
    repaired: int
    repair_rate: float


class Cleaned(NamedTuple):
    verdict: Verdict
    folder: Path | None = None
    repairs: tuple[Repair, ...] = ()


def _hiding(rules: Ruleset, delivery: Delivery) -> Ruleset:
    """The rules, with the config's sensitive columns among their own."""
    own = rules.file.sensitive or ()
    if not delivery.config.keys.sensitive:
        return rules
    sensitive = tuple(dict.fromkeys([*own, *sorted(delivery.hidden)]))
    return replace(rules, file=msgspec.structs.replace(rules.file, sensitive=sensitive), text=None)


def clean(delivery: Delivery, rules: Ruleset, folder: Path, timestamp: datetime) -> Cleaned:
    """Rules that do not fit this delivery fail it; they do not cost it its snapshot."""
    from dcc.jobs.cleaning import run

    runtime = delivery.scan.runtime
    try:
        finished = run(
            delivery.scan.dataset,
            _hiding(rules, delivery),
            folder,
            timestamp=timestamp,
            threads=runtime.threads,
            progress=runtime.progress,
        )
    except (InputError, PlanError, RuleError) as error:
        if error.code.startswith(("OUTPUT_", "INPUT_CHANGED")):
            raise
        return Cleaned(verdict("CL-01", None, "FAIL", f"The delivery cannot be cleaned. {error}"))
    summary, repairs = finished.summary, []
    for check in summary.checks:
        repaired = check.statuses["changed"] + check.statuses["excluded"]
        repairs.append(
            Repair(check.id, check.findings, repaired, repaired / (summary.records or 1))
        )
    message = (
        f"Cleaning changed {plural(summary.statuses['changed'], 'cell')}, excluded "
        f"{plural(summary.excluded, 'record')} and left "
        f"{plural(summary.failing, 'failing finding')}."
    )
    found = verdict("CL-01", None, when(summary.failing), message, summary.failing, 0)
    return Cleaned(found, folder, tuple(repairs))
