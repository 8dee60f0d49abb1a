"""Gives a column's missing codes the few slots that SPSS and Stata have for them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from string import ascii_lowercase
from typing import Any, NamedTuple

from dcc.model.dictionary import Column

STATA_LETTER = r"^\.[a-z]$"
_SPSS_SLOTS, _SPSS_BYTES = 3, 8


class Slots(NamedTuple):
    # What the file holds for each code: a number, a text, or in Stata `.a` to `.z`.
    held: dict[str, Any]
    # The range that SPSS declares besides.
    bounds: tuple[float, float] | None = None

    def is_in_range(self, value: Any) -> bool:
        return bool(self.bounds and self.bounds[0] <= value <= self.bounds[1])


def _used_first(codes: Mapping[str, Any], column: Column) -> list[str]:
    """Then come the file's own codes, and last those that a read option gave every column."""
    return sorted(codes, key=lambda code: (code in column.unused_codes, code not in column.codes))


def stata_slots(values: Mapping[str, Any], column: Column) -> Slots:
    """`values` has each code's number, or None. Columns with the same codes get the same letters."""
    held = {code: code for code in values if re.match(STATA_LETTER, code)}
    letters = (f".{letter}" for letter in ascii_lowercase)
    free = [letter for letter in letters if letter not in (*held, *column.value_labels)]
    others = [code for code in values if code not in held]
    if len(others) > len(free):
        others = [code for code in others if code not in column.unused_codes]
    # `-9` and `-9.0` are one code.
    keys = {code: code if values[code] is None else values[code] for code in others}
    given = dict(zip(dict.fromkeys(keys.values()), free, strict=False))
    return Slots(held | {code: given[key] for code, key in keys.items() if key in given})


def spss_text_slots(values: Mapping[str, Any], column: Column) -> Slots:
    wanted = (
        c for c in _used_first(values, column) if c in column.codes or c not in column.unused_codes
    )
    short = [code for code in wanted if len(code.encode()) <= _SPSS_BYTES]
    return Slots({code: code for code in short[:_SPSS_SLOTS]})


def spss_slots(values: Mapping[str, Any], column: Column, stand_ins: range, whole: bool) -> Slots:
    """A code without a number gets one of the `stand_ins`. `whole` says that no value has a fraction."""
    spare, numbers = iter(stand_ins), {}
    for code in _used_first(values, column):
        if (number := values[code]) is None and code not in column.unused_codes:
            number = next(spare, None)
        if number is not None:
            numbers[code] = float(number)
    slots = Slots({}, column.code_range)
    used = {number for code, number in numbers.items() if code not in column.unused_codes}
    if len(used) > _SPSS_SLOTS and not slots.bounds:
        slots = Slots({}, _longest_run({int(n) for n in used if whole or int(n) in stand_ins}))
    outside = dict.fromkeys(number for number in numbers.values() if not slots.is_in_range(number))
    declared = list(outside)[: 1 if slots.bounds else _SPSS_SLOTS]
    held = {code: n for code, n in numbers.items() if n in declared or n not in outside}
    return slots._replace(held=held)


def _longest_run(numbers: set[int]) -> tuple[float, float] | None:
    """Consecutive numbers, if as a range they save slots. It holds no whole number but them."""
    starts, ends = (sorted(n for n in numbers if n + step not in numbers) for step in (-1, 1))
    runs = zip(starts, ends, strict=True)
    low, high = max(runs, key=lambda run: run[1] - run[0], default=(0, 0))
    return (float(low), float(high)) if high - low + 1 >= _SPSS_SLOTS else None
