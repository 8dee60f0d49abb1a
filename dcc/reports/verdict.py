"""What a reader must know of a run before anything else."""

from __future__ import annotations

from typing import NamedTuple

from dcc.engine.summary import Summary
from dcc.reports.html import percent
from dcc.reports.language import Language


class Verdict(NamedTuple):
    # `pass`, `warn` or `fail`.
    tone: str
    headline: str
    detail: str


def verdict(summary: Summary, idle_checks: int, say: Language) -> Verdict:
    """`idle_checks` counts those that had no record to judge."""
    changed, unhandled = summary.statuses["changed"], summary.statuses["unhandled"]
    flagged = summary.statuses["flagged"] - summary.reviewed
    emptied = summary.records > 0 and not summary.kept
    facts = (
        (summary.failing, "The cleaned data still has {n:finding} of severity fail."),
        (emptied, "Every record was excluded."),
        (unhandled, "No action dealt with {n:finding}."),
        (flagged, "The rules flagged {n:finding} for review, without changing the data."),
        (summary.records and idle_checks, "There was nothing to evaluate for {n:check}."),
    )
    detail = say.sentences(say(sentence, n=count) for count, sentence in facts if count)
    if summary.failing:
        return Verdict("fail", say("Not ready to use"), detail)
    if not summary.kept:
        return Verdict("warn", say("No records to use"), detail or say("The table has no records."))
    if not summary.findings:
        tone = "warn" if idle_checks else "pass"
        return Verdict(tone, say("No faults found"), detail or say("No check found anything."))
    if (flagged or unhandled) and not (changed or summary.excluded):
        return Verdict("warn", say("Checked, with findings to review"), detail)
    if unhandled:
        return Verdict("warn", say("Cleaned, with open findings"), detail)
    settled = say("Every finding was dealt with, and every change is logged.")
    return Verdict("pass", say("Cleaned"), say.sentences([settled, detail]))


def tiles(summary: Summary, say: Language) -> list[tuple[int, str, str]]:
    """The main figures, each with its name and a note."""
    flagged, unhandled = (
        summary.statuses["flagged"] - summary.reviewed,
        summary.statuses["unhandled"],
    )
    return [
        (summary.records, say("records in"), say("{n:finding}", n=summary.findings)),
        (summary.kept, say("records kept"), percent(summary.kept, summary.records)),
        (summary.excluded, say("records excluded"), percent(summary.excluded, summary.records)),
        (summary.statuses["changed"], say("cells changed"), ""),
        (
            flagged + unhandled,
            say("findings to review"),
            say("{a} flagged, {b} unhandled", a=flagged, b=unhandled) if unhandled else "",
        ),
    ]
