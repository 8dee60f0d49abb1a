"""What becomes of a column's value labels and missing codes when its values are recoded."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from decimal import MAX_PREC, Context, Decimal

from dcc.model.dictionary import Column
from dcc.model.values.cells import normalise
from dcc.model.values.numbers import typed_number

# One of the missing values of Stata and SAS.
LETTERED = r"^\.[a-zA-Z_]$"
# The reason of a code that has no label.
NO_REASON = "user-missing"
_EXACT = Context(MAX_PREC)


def canonical(text: str) -> str:
    """A value from a rule or a label, in which `9.0` is `9`."""
    text = normalise(text)
    return text if typed_number(text) is None else f"{Decimal(text).normalize(_EXACT):f}"


def after_recode(
    column: Column, moves: Mapping[str, str | None], staying: Collection[str], corrects: bool
) -> Column:
    """The column once each old value of `moves` has become the new one.

    `staying` are the values that cells hold and keep. A recode that `corrects` wrong cells does not
    widen the meaning of the value that it gives them.
    """
    same = normalise if column.is_declared_text else canonical
    moved = {same(old): new and same(new) for old, new in moves.items()}
    moved = {old: new for old, new in moved.items() if old != new}
    stays = set(map(same, staying)) - moved.keys()
    labels = {same(value): label for value, label in column.value_labels.items()}
    codes = set(map(same, [*(column.missing or ()), *column.codes]))
    origins: dict[str, list[str]] = {}
    for old, new in moved.items():
        if new:
            origins.setdefault(new, []).append(old)

    relabelled = {v: label for v, label in column.value_labels.items() if same(v) not in origins}
    if not corrects:
        relabelled = {v: label for v, label in relabelled.items() if same(v) not in moved}
    for new, olds in origins.items():
        if new not in moved and (new in labels or new in stays):
            # A stray, or a missing code that is filled in, joins the value and leaves its meaning.
            joined = {labels[old] for old in olds if old in labels and old not in codes}
            is_kept = corrects or new in codes or joined <= {labels.get(new)}
            label = labels.get(new) if is_kept else None
        else:
            label, *others = {labels.get(old) for old in olds}
            label = None if others else label
        if label is not None:
            relabelled[new] = label
    # A label that has moved to a value without one would else stand for two.
    gone = {old for old, new in moved.items() if new and new not in labels and new in relabelled}
    relabelled = {v: one for v, one in relabelled.items() if same(v) not in gone - origins.keys()}

    # A recoded code is a value from now on, unless values take its number: then it has moved.
    displaced = {c for c in codes & moved.keys() if not codes.issuperset(origins.get(c, ()))}

    def renumbered(code: str) -> str | None:
        if same(code) not in displaced:
            return code
        new = moved[same(code)]
        return new if new and len(origins[new]) == 1 and new not in stays else None

    reasons = {new: why for code, why in column.codes.items() if (new := renumbered(code))}
    for new in origins:
        if re.match(LETTERED, new) and any(re.match(LETTERED, code) for code in column.codes):
            reasons.setdefault(new, relabelled.get(new) or NO_REASON)
    return column.but(
        value_labels=relabelled,
        codes=reasons,
        missing=column.missing and tuple(filter(None, map(renumbered, column.missing))),
    )
