"""The paragraph on cleaning that an author can paste into a paper."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from dcc._version import __version__
from dcc.engine.summary import Summary
from dcc.reports.html import percent
from dcc.reports.language import Language
from dcc.reports.model import CheckRow, ColumnChange, foremost

_MOST_CRITERIA = 8


def _criteria(checks: Sequence[CheckRow], status: str, say: Language) -> str:
    """Each check that led to this status, with its count. The counts add up to the total."""
    rows = [row for row in checks if row.count(status)]
    named = foremost(rows, _MOST_CRITERIA)
    parts = [say("{criterion} (n = {n})", criterion=r.criterion, n=r.count(status)) for r in named]
    if rest := sum(r.count(status) for r in rows) - sum(r.count(status) for r in named):
        parts.append(say("{checks:other check} (n = {n})", checks=len(rows) - len(named), n=rest))
    return say("; ").join(parts)


def _changes(checks: Sequence[CheckRow], say: Language) -> Iterator[str]:
    sentences = {
        "set_na": "We set {n:value} to missing: {criteria}.",
        "recode": "We recoded {n:value}: {criteria}.",
        None: "We changed {n:value}: {criteria}.",
    }
    groups: dict[str, list[CheckRow]] = {sentence: [] for sentence in sentences.values()}
    for row in checks:
        # A step's own check may take another action for each finding.
        groups[sentences.get(row.figures.action if row.written else None, sentences[None])] += [row]
    for sentence, rows in groups.items():
        if count := sum(row.count("changed") for row in rows):
            yield say(sentence, n=count, criteria=_criteria(rows, "changed", say))


def _sentences(
    summary: Summary, checks: Sequence[CheckRow], columns: Sequence[ColumnChange], say: Language
) -> Iterator[str]:
    yield say(
        "We screened {n:record} with dcc {version}, using rules kept in a rule file.",
        n=summary.records,
        version=__version__,
    )
    if summary.excluded:
        yield say(
            "We excluded {n:record} ({share}), counting each under the first criterion that it met: {criteria}.",
            n=summary.excluded,
            share=percent(summary.excluded, summary.records),
            criteria=_criteria(checks, "excluded", say),
        )
        yield say("This left {n:record}.", n=summary.kept)
    else:
        yield say("No record was excluded.")
    yield from _changes(checks, say)
    if not summary.statuses["changed"]:
        yield say("No value was changed.")
    for status, sentence in (
        ("flagged", "We flagged {n:finding} without changing the data: {criteria}."),
        ("unhandled", "We took no action on {n:finding}: {criteria}."),
    ):
        if count := summary.statuses[status]:
            yield say(sentence, n=count, criteria=_criteria(checks, status, say))
    reshaped = Counter[str]()
    for change in columns:
        reshaped[change.verb] += len(change.columns)
    for verb, sentence in (
        ("added", "We added {n:variable}."),
        ("renamed", "We renamed {n:variable}."),
        ("dropped", "We dropped {n:variable}."),
    ):
        if reshaped[verb]:
            yield say(sentence, n=reshaped[verb])
    yield say("The raw data were left untouched, and an audit log records every change.")


def methods(
    summary: Summary, checks: Sequence[CheckRow], columns: Sequence[ColumnChange], say: Language
) -> str:
    return say.sentences(_sentences(summary, checks, columns, say))
