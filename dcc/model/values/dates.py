"""Which text is a date, and which moment it is.

Arrow's `strptime` rolls 30 February over and depends on the locale, so formats become regular
expressions here and the calendar is NumPy's.
"""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import RuleError
from dcc.model.arrays import (
    TEXT,
    Ints,
    Mask,
    encode,
    from_numpy,
    only,
    present,
    texts,
    to_mask,
    to_numpy,
)

ISO = "%Y-%m-%d"
SECOND = 1_000_000
DAY = 86_400 * SECOND

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH_NAME = (
    "(?P<b>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_ZONE = r"(?P<z>Z|[+-]\d\d(?::?\d\d)?)"
_DIRECTIVES = {
    **{letter: rf"(?P<{letter}>\d{{1,2}})" for letter in "mdHIMS"},
    "Y": r"(?P<Y>\d{4})",
    "y": r"(?P<y>\d\d)",
    "b": _MONTH_NAME,
    "B": _MONTH_NAME,
    "f": r"(?P<f>\d{1,9})",
    "p": "(?P<p>[ap]m)",
    "z": _ZONE,
    "a": "[a-z]{3,9}",
    "A": "[a-z]{3,9}",
    "%": "%",
}
_ANY_TIME = (
    r"(?:(?:T|,? +)(?P<H>\d{1,2}):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d{1,9}))?)?"
    rf"\s?(?P<p>[ap]m)? ?{_ZONE}?)?"
)


@lru_cache(maxsize=256)
def date_pattern(date_format: str, any_time: bool = True) -> str:
    """The regular expression of a format. With `any_time`, a time of day may follow a date."""
    pieces = re.findall(r"%.?|[^%]", date_format, re.DOTALL)
    letters = [piece[1:] for piece in pieces if piece.startswith("%") and piece != "%%"]
    if any(letter not in _DIRECTIVES for letter in letters) or len(set(letters)) < len(letters):
        known = " ".join(f"%{letter}" for letter in _DIRECTIVES)
        raise RuleError(f"the date format '{date_format}' may use each of these once: {known}")
    if not letters:
        raise RuleError(f"'{date_format}' is no date format. Write one like %d/%m/%Y.")
    body = "".join(
        _DIRECTIVES[piece[1]] if piece.startswith("%") else re.escape(piece).replace(r"\ ", " +")
        for piece in pieces
    )
    has_time = any(letter in "HIMSfpz" for letter in letters)
    return f"(?i)^{body}{_ANY_TIME if any_time and not has_time else ''}$"


def parse_dates(text: pa.Array, date_format: str = ISO, any_time: bool = True) -> tuple[Ints, Mask]:
    """Microseconds since 1970 (UTC, where a zone is given), and whether the text is a real date."""
    if date_format == ISO and any_time:
        with suppress(pa.ArrowInvalid):
            text.slice(0, 64).cast(pa.timestamp("us"))
            moments = text.cast(pa.timestamp("us")).view(pa.int64())
            # Arrow also takes an hour with no minutes, which the pattern does not.
            return to_numpy(moments), present(text) & (to_numpy(pc.binary_length(text)) != 13)
    codes, distinct = encode(text)
    matched = pc.extract_regex(distinct, date_pattern(date_format, any_time))
    if matched.null_count == len(matched):
        return np.zeros(len(text), np.int64), np.zeros(len(text), bool)
    values, valid = _assemble(matched)
    return values[codes], valid[codes]


def _assemble(matched: pa.StructArray) -> tuple[Ints, Mask]:
    parts = dict(zip((part.name for part in matched.type), matched.flatten(), strict=True))
    size = len(matched)

    def integers(digits: pa.Array, default: int = 0) -> Ints:
        given = to_mask(pc.not_equal(digits, ""))
        return np.where(given, to_numpy(only(digits, given).cast(pa.int64())), default)

    def part(letter: str, default: int = 0) -> Ints:
        return integers(parts[letter], default) if letter in parts else np.full(size, default)

    year, month, day = part("Y", 1970), part("m", 1), part("d", 1)
    if "y" in parts:
        year = part("y") + np.where(part("y") < 69, 2000, 1900)
    if "b" in parts:
        short = pc.utf8_lower(pc.utf8_slice_codeunits(parts["b"], 0, 3))
        month = to_numpy(pc.index_in(short, texts(_MONTHS)).fill_null(0)) + 1
    hour, minute, second = part("H") + part("I"), part("M"), part("S")
    valid = present(matched) & (month >= 1) & (month <= 12) & (day >= 1)
    valid &= (hour < 24) & (minute < 60) & (second < 60)
    if "p" in parts:
        half = pc.utf8_lower(parts["p"])
        twelve_hour = to_mask(pc.not_equal(half, ""))
        valid &= ~twelve_hour | (hour <= 12)
        hour = np.where(twelve_hour, hour % 12 + 12 * to_mask(pc.equal(half, "pm")), hour)
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    first, following = (
        m.astype("datetime64[D]").astype(np.int64)
        for m in (months, months + np.timedelta64(1, "M"))
    )
    valid &= day <= following - first
    moments = (first + day - 1) * DAY + ((hour * 60 + minute) * 60 + second) * SECOND
    if "f" in parts:
        moments += integers(pc.utf8_slice_codeunits(pc.utf8_rpad(parts["f"], 6, "0"), 0, 6))
    if "z" in parts:
        zone = integers(pc.utf8_rpad(pc.replace_substring_regex(parts["z"], r"\D", ""), 4, "0"))
        sign = np.where(to_mask(pc.starts_with(parts["z"], "-")), -1, 1)
        moments -= sign * (zone // 100 * 60 + zone % 100) * 60 * SECOND
    return moments, valid


def typed_date(text: str) -> int | None:
    """The moment of an ISO date that a rule's author typed."""
    if not re.match(r"\d{4}-\d", text):
        return None
    moments, valid = parse_dates(texts([text]))
    return int(moments[0]) if valid[0] else None


def date_text(moments: Ints, valid: Mask) -> pa.Array:
    """Moments in ISO form, with only as much of the time as they have."""
    text = from_numpy(moments.astype(np.int64), valid).view(pa.timestamp("us")).cast(TEXT)
    return pc.replace_substring_regex(text, r"( 00:00:00)?\.0+$", "")
