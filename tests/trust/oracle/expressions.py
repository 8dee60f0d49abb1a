"""Expressions as trees: `written` spells one, and `Evaluator` computes it without any parsing.

A tree is `(operator, *operands)`. The leaves are `("number", column)`, `("text", column)` and
`("literal", value)`.
"""

import math
import operator
import re
import statistics

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
# These are null if any operand is.
STRICT = COMPARISONS | {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
    "//": operator.floordiv,
    "^": operator.pow,
    "negative": operator.neg,
    "not": operator.not_,
    "xor": operator.ne,
    "abs": abs,
    "round": round,
    "floor": math.floor,
    "ceiling": math.ceil,
    "pmin": min,
    "pmax": max,
    "length": len,
    "upper": str.upper,
    "lower": str.lower,
    "trim": str.strip,
    "substr": lambda text, first, last: text[first - 1 : last],
}
AGGREGATES = {"min": min, "max": max, "median": statistics.median, "sum": math.fsum}

_LEVELS = [
    ["or", "|"],
    ["and", "&"],
    ["not", "!"],
    [*COMPARISONS, "in", "not in"],
    ["+", "-"],
    ["*", "/", "%", "//"],
    ["%in%", "%%", "%/%"],
    ["negative"],
    ["^", "**"],
]
_LEVEL = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs}
_IN_R = {"or": "|", "and": "&", "not": "!", "in": "%in%", "%": "%%", "//": "%/%"}
_IN_R |= {"is_missing": "is.na", "if_else": "ifelse", "length": "nchar"}


def written(tree, as_r=False, least=0):
    """The tree in Python's or R's spelling, with no bracket that precedence makes needless."""
    name, *parts = tree
    if name in ("number", "text"):
        return f"`{parts[0]}`" if as_r and parts[0] != "value" else parts[0]
    if name == "literal":
        if isinstance(parts[0], list):
            return ("c({})" if as_r else "[{}]").format(", ".join(map(repr, parts[0])))
        return f"({parts[0]!r})" if str(parts[0]).startswith("-") else repr(parts[0])
    sign = (_IN_R if as_r else {"^": "**"}).get(name, name)
    if sign not in _LEVEL:
        return f"{sign}({', '.join(written(part, as_r) for part in parts)})"
    level = _LEVEL[sign]
    if len(parts) == 1:
        text = f"{'-' if name == 'negative' else sign} {written(parts[0], as_r, level)}"
    else:
        groups_left = name != "^" and level != _LEVEL["<"]
        left = written(parts[0], as_r, level + (not groups_left))
        text = f"{left} {sign} {written(parts[1], as_r, level + 1)}"
    return f"({text})" if level < least else text


class Evaluator:
    """Computes trees on one record. `unreadable` gathers the columns that held no number."""

    def __init__(self, record, records, tokens_missing=True):
        self.record, self.records, self.unreadable = record, records, set()
        self.tokens_missing = tokens_missing

    def __call__(self, tree):
        name, *parts = tree
        if name == "literal":
            return parts[0]
        if name == "text":
            return self.record[parts[0]].text
        if name == "number":
            if self.record[parts[0]].no_number:
                self.unreadable.add(parts[0])
            return self.record[parts[0]].number
        if name == "is_missing" and parts[0][0] in ("number", "text"):
            cell = self.record[parts[0][1]]
            return cell.absent if self.tokens_missing else cell.text is None
        if name == "if_else":
            test = self(parts[0])
            return None if test is None else self(parts[1 if test else 2])
        if name == "coalesce":
            return self(parts[1 if self(("is_missing", parts[0])) else 0])
        values = [self(part) for part in parts]
        if name in AGGREGATES:
            column = [record[parts[0][1]].number for record in self.records]
            present = [value for value in column if value is not None]
            return AGGREGATES[name](present) if present or name == "sum" else None
        if name in STRICT:
            return None if None in values else STRICT[name](*values)
        return _LENIENT[name](*values)


def _decided_by(decisive):
    return lambda *sides: decisive if decisive in sides else None if None in sides else not decisive


_LENIENT = {
    "or": _decided_by(True),
    "and": _decided_by(False),
    "is_missing": lambda value: value is None,
    "in": lambda value, values: value in values,
    "not in": lambda value, values: value not in values,
    "matches": lambda text, regex: text is not None and bool(re.search(regex, text)),
}
