"""The findings that a report lists, with what became of each. Sensitive values are masked."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

from dcc.engine import ledger
from dcc.engine.results import Result
from dcc.model.dictionary import Column, Dictionary
from dcc.model.masking import masked
from dcc.reports.html import clip
from dcc.reports.language import Language

_READ = ["row", "record_id", "check_id", "variable", "status"]
_READ += ["value", "new_value", "reason", "evidence"]


class Entry(NamedTuple):
    record: str
    # The source row, where the record's id is something else.
    row: str
    check: str
    variable: str
    status: str
    status_word: str
    # Both are empty unless the cell was changed.
    old: str
    new: str
    evidence: str
    reason: str


def shown_value(text: str | None, column: Column | None, say: Language) -> str:
    """A cell with its value label. Spaces at its ends are made visible."""
    if not text:
        return say("(missing)")
    label = column.value_labels.get(text) if column else None
    if (inner := text.strip()) != text:
        lead = len(text) - len(text.lstrip())
        text = "␣" * lead + inner + "␣" * (len(text) - lead - len(inner))
    return f"{clip(text, 80)} ({clip(label, 60)})" if label else clip(text, 80)


def _reason(say: Language, text: str | None) -> str:
    for template in ("already excluded by {check}", "already changed by {check}"):
        if text and text.startswith(opening := template.removesuffix("{check}")):
            return say(template, check=clip(text.removeprefix(opening), 60))
    return say(text or "")


def _share(counts: Sequence[int], most: int) -> int:
    """How many findings each check may list, so that the room which small ones leave is used."""
    fitting = bisect_right(range(most + 1), most, key=lambda n: sum(min(n, c) for c in counts))
    return max(1, fitting - 1)


def _column(dictionary: Dictionary, name: str | None) -> Column | None:
    return dictionary[name] if name and name in dictionary else None


def change_log(result: Result, most: int, say: Language) -> list[Entry]:
    """The first findings of each check, and all of them if there are at most `most`."""
    counts = Counter({(c.step, c.id): c.findings for c in result.summary.checks if c.findings})
    share, reason = _share(list(counts.values()), most), cache(partial(_reason, say))
    # With more checks than lines, those with the most findings get one each.
    listed = dict(counts.most_common(most))
    entries = []
    for outcome in result.outcomes:
        stage = outcome.detection.stage
        has_ids = bool(outcome.detection.dataset.dictionary.id_keys)
        for page in ledger.pages(outcome, share):
            table = masked(page.with_new_values, result.masks)
            for row, record, check, name, status, old, new, why, evidence in zip(
                *(table[name].to_pylist() for name in _READ), strict=True
            ):
                if (stage.number, check) not in listed:
                    continue
                if status == "changed":
                    column = _column(stage.before, name)
                    after = stage.after.by_key.get(column.key) if column else None
                    old, new = shown_value(old, column, say), shown_value(new, after, say)
                else:
                    old = new = ""
                place = say("row {number}", number=str(row)) if row else ""
                record, place = (record, place) if has_ids or not row else (place, "")
                names = clip(record, 60), place, clip(check, 60), clip(name, 60)
                fate = status, say(status), old, new
                entries.append(Entry(*names, *fate, clip(evidence), reason(why)))
    return entries
