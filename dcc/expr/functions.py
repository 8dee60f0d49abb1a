"""The functions whose arguments each have one kind.

Numbers and dates are NumPy floats with NaN for missing; a date counts microseconds since 1970.
Text and truth are Arrow arrays.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import RuleError
from dcc.expr.nodes import Kind
from dcc.model import arrays
from dcc.model.arrays import Numbers
from dcc.model.values.numbers import matching

NUMBER, TEXT, TRUTH = Kind.NUMBER, Kind.TEXT, Kind.TRUTH
AGGREGATES = ("mean", "sum", "min", "max", "median", "sd")
ALIASES = {
    "is.na": "is_missing",
    "ifelse": "if_else",
    "nchar": "length",
    "len": "length",
    "as.numeric": "number",
    "as.integer": "integer",
    "as.character": "text",
    "as.Date": "date",
    "trimws": "trim",
    "tolower": "lower",
    "toupper": "upper",
    "ceil": "ceiling",
}


class Function(NamedTuple):
    """`takes` holds a Kind for a value per record, or `int` or `str` for a constant."""

    takes: tuple[Kind | type, ...]
    gives: Kind
    run: Callable[..., Any]
    optional: int = 0
    # Whether the last argument may be repeated.
    variadic: bool = False


def check_regex(pattern: str, replacement: str = "") -> None:
    if r"\C" in re.findall(r"\\Q.*?\\E|\\.", pattern, re.DOTALL):
        raise RuleError(f"\\C in '{pattern}' could cut a letter in two. Use a dot.", "REGEX")
    try:
        pc.replace_substring_regex(arrays.texts(["x"]), pattern, replacement)
    except pa.ArrowInvalid as error:
        raise RuleError(
            f"'{pattern}' is not usable as an RE2 regular expression: {error}", "REGEX"
        ) from None


def _folded(operation: Callable[[Any, Any], Any], kind: Kind) -> Function:
    return Function(
        (kind, kind), kind, lambda *operands: reduce(operation, operands), variadic=True
    )


def _round(numbers: Numbers, digits: int = 0) -> Numbers:
    rounded = np.round(numbers, max(-300, min(digits, 300)))
    return np.where(np.isfinite(rounded), rounded, numbers)


def _log(numbers: Numbers, base: Numbers | float = np.e) -> Numbers:
    # A quotient of logarithms puts log(1000, 10) just under 3.
    others = np.log(numbers) / np.log(base)
    return np.where(base == 10, np.log10(numbers), np.where(base == 2, np.log2(numbers), others))


def _length(text: pa.Array) -> Numbers:
    return np.where(arrays.present(text), arrays.to_numpy(pc.utf8_length(text)), np.nan)


def _substr(text: pa.Array, first: Numbers, last: Numbers) -> pa.Array:
    known = ~np.isnan(first + last)
    first, last = (np.clip(np.nan_to_num(end), 0, 2**30).astype(np.int64) for end in (first, last))
    first = np.maximum(first, 1) - 1
    # The cut is made in bytes, at the positions where characters start.
    offsets, data = arrays.layout(text)
    characters = np.append(np.flatnonzero((data[: offsets[-1]] & 0xC0) != 0x80), offsets[-1])
    edges = np.searchsorted(characters, offsets)
    starts = np.minimum(edges[:-1] + first, edges[1:])
    stops = np.clip(edges[:-1] + last, starts, edges[1:])
    return arrays.spans(data, characters[starts], characters[stops], known & arrays.present(text))


def _paste(separator: str, *parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, arrays.literal(separator), null_handling="replace")


def named_groups(pattern: str) -> tuple[str, int]:
    """The pattern with its groups named g1, g2 and so on inside a group g0, as Arrow needs them."""
    count = 0

    def rename(match: re.Match[str]) -> str:
        nonlocal count
        count += bool(match[1])
        return f"(?P<g{count}>" if match[1] else match[0]

    syntax = r"\\Q.*?\\E|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|(\((?!\?)|\(\?P?<\w+>)"
    renamed = re.sub(syntax, rename, pattern, flags=re.DOTALL)
    return f"(?P<g0>{renamed})", count


def _matches(text: pa.Array, pattern: str) -> pa.Array:
    is_plain = pattern and not re.search(r"[][\\.^$*+?{}()|]", pattern)
    return arrays.from_numpy(
        arrays.contains(text, pattern) if is_plain else matching(text, pattern)
    )


def _extract(text: pa.Array, pattern: str, group: int | None = None) -> pa.Array:
    named, count = named_groups(pattern)
    return pc.struct_field(pc.extract_regex(text, named), min(count, 1) if group is None else group)


FUNCTIONS: dict[str, Function] = {
    "and": _folded(pc.and_kleene, TRUTH),
    "or": _folded(pc.or_kleene, TRUTH),
    "not": Function((TRUTH,), TRUTH, pc.invert),
    "xor": Function((TRUTH, TRUTH), TRUTH, pc.xor),
    "*": _folded(np.multiply, NUMBER),
    "/": Function((NUMBER, NUMBER), NUMBER, np.true_divide),
    "%": Function((NUMBER, NUMBER), NUMBER, np.mod),
    "//": Function((NUMBER, NUMBER), NUMBER, np.floor_divide),
    "^": Function((NUMBER, NUMBER), NUMBER, np.power),
    "negate": Function((NUMBER,), NUMBER, np.negative),
    "abs": Function((NUMBER,), NUMBER, np.abs),
    "round": Function((NUMBER, int), NUMBER, _round, optional=1),
    "floor": Function((NUMBER,), NUMBER, np.floor),
    "ceiling": Function((NUMBER,), NUMBER, np.ceil),
    "sqrt": Function((NUMBER,), NUMBER, np.sqrt),
    "exp": Function((NUMBER,), NUMBER, np.exp),
    "log": Function((NUMBER, NUMBER), NUMBER, _log, optional=1),
    "pmin": _folded(np.minimum, NUMBER),
    "pmax": _folded(np.maximum, NUMBER),
    "pmin_present": _folded(np.fmin, NUMBER),
    "pmax_present": _folded(np.fmax, NUMBER),
    "length": Function((TEXT,), NUMBER, _length),
    "substr": Function((TEXT, NUMBER, NUMBER), TEXT, _substr),
    "trim": Function((TEXT,), TEXT, pc.utf8_trim_whitespace),
    "lower": Function((TEXT,), TEXT, pc.utf8_lower),
    "upper": Function((TEXT,), TEXT, pc.utf8_upper),
    "text": Function((TEXT,), TEXT, lambda text: text),
    "paste": Function((str, TEXT), TEXT, _paste, variadic=True),
    "matches": Function((TEXT, str), TRUTH, _matches),
    "replace": Function((TEXT, str, str), TEXT, pc.replace_substring_regex),
    "extract": Function((TEXT, str, int), TEXT, _extract, optional=1),
}
