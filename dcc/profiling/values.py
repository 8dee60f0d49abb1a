"""Which of a column's values stand for a missing answer, and which are misspellings of others."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

from dcc.profiling.columns import Profile

_CUSTOMARY_CODE = re.compile(r"-?(9+[6-9]?|77+|88+)|-[1-9]")
_MISSING_WORDS = {"na", "n/a", "n.a.", "null", "nan", "missing", "-", "--", "?", "."}
_MOST_CODES_AT_ONE_END = 4
# A spelling is taken for a slip of one that is this many times as common.
_SLIP_RATIO = 10
_SLIP_LENGTHS = range(5, 201)


def missing_numbers(profile: Profile) -> list[float]:
    """Numbers that stand apart from all the others in the way that missing codes do."""
    if not profile.mostly_numbers:
        return []
    ordered = sorted(filter(math.isfinite, profile.numbers))
    negative = [number for number in ordered if number < 0]
    rest = ordered[len(negative) :]
    if len(rest) < 2:
        return []
    high: list[float] = []
    for count in range(min(_MOST_CODES_AT_ONE_END, len(rest) - 2), 0, -1):
        kept, top = rest[:-count], rest[-count:]
        if all(map(_customary, top)) and top[0] - kept[-1] > max(2, (kept[-1] - kept[0]) / 2):
            rest, high = kept, top
            break
    # On a scale from -2 to 2 the negative numbers are answers.
    apart = 0 < len(negative) <= _MOST_CODES_AT_ONE_END and rest[0] - negative[-1] > 1
    coded = all(
        _customary(number) or (profile.numbers[number] > 1 and -number > 2 * rest[-1])
        for number in negative
    )
    symmetric = negative == [-number for number in reversed(rest) if number]
    return [*negative, *high] if apart and coded and not symmetric else high


def _customary(number: float) -> bool:
    return bool(_CUSTOMARY_CODE.fullmatch(str(number)))


def missing_words(profile: Profile) -> list[str]:
    """Texts such as `n/a`, the reader's own tokens first."""
    others = (word for word in profile.words or () if word.casefold() in _MISSING_WORDS)
    return [*sorted(profile.tokens), *sorted(others)]


def answers(profile: Profile) -> Counter[str | float]:
    """The counts without missing codes, and with each misspelling counted as what was meant."""
    counts = Counter[str | float]()
    left_out = {*missing_numbers(profile), *missing_words(profile)}
    meant = misspellings(profile)
    counts.update({n: count for n, count in profile.numbers.items() if n not in left_out})
    for word, count in (profile.words or {}).items():
        if word not in left_out:
            counts[meant.get(word, word)] += count
    return counts


def _bare(word: str) -> str:
    """Without letter case, accents, and punctuation that means nothing (in `A-` it does)."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", word.casefold()))
    return re.sub(r"(?<!\d)[\s.,_'’]|[\s.,_'’](?!\d)|(?<=[^\W\d])-(?=[^\W\d])", "", letters)


def _one_slip_away(word: str) -> Iterator[str]:
    """Two words share one of these if a letter was added, lost, replaced or moved."""
    # Digits and lone letters tell things apart, as in `Group A` and `Group B`, and so does the
    # first letter, as in `Gambia` and `Zambia`.
    if len(word) in _SLIP_LENGTHS:
        yield word
        for run in re.finditer(r"[^\W\d_\u2e80-\uffff]{4,}", word):
            places = range(max(1, run.start()), run.end())
            yield from (word[:place] + word[place + 1 :] for place in places)


def misspellings(profile: Profile) -> dict[str, str]:
    """Each near-duplicate spelling, with the more common one that it resembles."""
    words, absent = profile.words or Counter(), set(missing_words(profile))
    usual: dict[str, str] = {}
    near: dict[str, str] = {}
    meant = {}
    for word in sorted(words.keys() - absent, key=lambda word: (-words[word], word)):
        slips = list(_one_slip_away(word.casefold()))
        resembled = (near[slip] for slip in slips if slip in near)
        common = (other for other in resembled if words[other] >= _SLIP_RATIO * words[word])
        if other := usual.get(_bare(word)) or next(common, None):
            meant[word] = other
            continue
        usual[_bare(word)] = word
        if words[word] >= _SLIP_RATIO:
            for slip in slips:
                near.setdefault(slip, word)
    return meant
