"""The column profiler: counts each column's values in one pass and in bounded memory.

The counts then show which values are missing codes, and which are misspellings of others.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.engine import inferring
from dcc.errors import InputError
from dcc.model import arrays
from dcc.model.dictionary import Column
from dcc.model.values.cells import Cells
from dcc.model.values.numbers import EXACT_FLOATS, candidates, matching
from dcc.runtime.workers import Runtime
from dcc.table import OpenChunk, Table

_MOST_WORDS = 1000
# Of a column with more distinct numbers than twice this, only so many at each end are kept.
_AT_EACH_END = 32
_EMAIL = r"^[^@\s]+@[^@\s]+\.\w+$"
_USUAL_CODE = re.compile(r"-?(9+[6-9]?|77+|88+)|-[1-9]")
_MISSING_WORDS = {"na", "n/a", "n.a.", "null", "nan", "missing", "-", "--", "?", "."}
_MOST_CODES_AT_ONE_END = 4
# A spelling is taken for a typo of one that is this many times as common.
_TYPO_RATIO = 10
_TYPO_LENGTHS = range(5, 201)


@dataclass
class Profile:
    """One column's counts. They do not depend on where the partitions are cut."""

    name: str
    # The cells that hold a number, some other text, or a token such as `NA`.
    numeric: int = 0
    textual: int = 0
    tokens: Counter[str] = field(default_factory=Counter)
    numbers: Counter[float] = field(default_factory=Counter)
    # How the numbers are written, where they are few and are not digits or typed.
    written: dict[str, float] = field(default_factory=dict)
    # The other texts; None if there are too many different ones.
    words: Counter[str] | None = field(default_factory=Counter)
    emails: int = 0
    fractions: bool = False
    spaces: bool = False
    # Why the numbers cannot be read, if their decimal mark is in doubt.
    doubt: str | None = None
    # Why its dates cannot be read. No rule may then list its words.
    date_doubt: str | None = None

    @property
    def filled(self) -> int:
        return self.numeric + self.textual

    @property
    def distinct(self) -> int | None:
        """The number of different values, if all of them were kept."""
        if self.words is None or self.numbers.total() < self.numeric:
            return None
        return len(self.words) + len(self.numbers)

    @property
    def mostly_numbers(self) -> bool:
        return self.numeric > self.textual

    @property
    def name_parts(self) -> list[str]:
        """The name's words in lower case: `ResponseId` is `response` and `id`."""
        return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).lower())

    def add(self, other: Profile) -> None:
        self.numeric += other.numeric
        self.textual += other.textual
        self.emails += other.emails
        self.fractions |= other.fractions
        self.spaces |= other.spaces
        self.doubt = self.doubt or other.doubt
        self.date_doubt = self.date_doubt or other.date_doubt
        self.tokens.update(other.tokens)
        self.numbers.update(other.numbers)
        for number in sorted(self.numbers)[_AT_EACH_END:-_AT_EACH_END]:
            del self.numbers[number]
        written = self.written | other.written
        self.written = {text: number for text, number in written.items() if number in self.numbers}
        if self.words is not None and other.words is not None:
            self.words.update(other.words)
        if other.words is None or len(self.words or ()) > _MOST_WORDS:
            self.words = None


def _count_texts(text: pa.Array) -> Counter[str] | None:
    # Most columns with too many values show it early, which saves hashing all of an id.
    for part in (text[: 2 * _MOST_WORDS], text):
        found = pc.value_counts(part)
        if len(found) > _MOST_WORDS:
            return None
    return Counter(dict(zip(*(column.to_pylist() for column in found.flatten()), strict=True)))


def _profile(cells: Cells) -> Profile:
    profile = Profile(cells.column.name)
    if cells.tokens.any():
        profile.tokens = (
            _count_texts(cells.text.filter(arrays.from_numpy(cells.tokens))) or Counter()
        )
    try:
        reading = cells.numbers
    except InputError as error:
        profile.doubt = error.message
        return profile
    numbers = reading.values[reading.valid]
    if cells.only_digits:
        counts = np.bincount(numbers)
        distinct, counts = np.flatnonzero(counts), counts[counts > 0]
    else:
        distinct, counts = np.unique(numbers, return_counts=True)
    profile.numeric, profile.fractions = len(numbers), bool((np.floor(distinct) != distinct).any())
    if len(distinct) > 2 * _AT_EACH_END:
        distinct, counts = (np.r_[a[:_AT_EACH_END], a[-_AT_EACH_END:]] for a in (distinct, counts))
    elif len(numbers) and cells.column.holds_text and not cells.only_digits:
        codes, texts = arrays.encode(cells.text.filter(arrays.from_numpy(reading.valid)))
        values = np.empty(len(texts), numbers.dtype)
        values[codes] = numbers
        profile.written = dict(zip(texts.to_pylist(), map(_plain, values.tolist()), strict=True))
    profile.numbers = Counter(
        dict(zip(map(_plain, distinct.tolist()), counts.tolist(), strict=True))
    )
    if reading.invalid is not None:
        words = cells.text.filter(arrays.from_numpy(reading.invalid))
        profile.textual, profile.words = len(words), _count_texts(words)
        profile.spaces = arrays.holds_any(words, " ")
        if arrays.holds_any(words, "@"):
            profile.emails = int(matching(words, _EMAIL).sum())
        try:
            if arrays.present(candidates(words)).any():
                _ = cells.datetimes
        except InputError as error:
            profile.date_doubt, profile.words = error.message, None
    return profile


def _plain(number: float) -> float:
    return int(number) if abs(number) < EXACT_FLOATS and number == int(number) else number


def _of_partition(opened: OpenChunk) -> list[Profile]:
    return [
        _profile(opened.batch[column.name]) for column in opened.dictionary if _has_values(column)
    ]


def _has_values(column: Column) -> bool:
    """Typed dates and booleans need no rule to keep them in shape."""
    kind = column.storage
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return not column.is_index and (column.holds_text or any(test(kind) for test in numeric))


def profile_columns(dataset: Table, runtime: Runtime) -> list[Profile]:
    """A profile of each column of text or numbers, in the table's order."""

    def work(inferred: Table) -> list[Profile]:
        totals = [Profile(column.name) for column in inferred.dictionary if _has_values(column)]
        for parts in inferred.map(runtime, "Profiling", _of_partition):
            for total, part in zip(totals, parts, strict=True):
                total.add(part)
        return [
            Profile(total.name, doubt=total.doubt) if total.doubt else total for total in totals
        ]

    return inferring(work, dataset, dataset.columns, runtime)


def value_counts(profiles: Iterable[Profile]) -> Counter[Any]:
    """How often each value occurs in these columns together, missing codes included."""
    counts = Counter[Any]()
    for profile in profiles:
        for part in (profile.numbers, profile.words, profile.tokens):
            counts.update(part)
    return counts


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
        if all(map(_is_usual_code, top)) and top[0] - kept[-1] > max(2, (kept[-1] - kept[0]) / 2):
            rest, high = kept, top
            break
    # On a scale from -2 to 2 the negative numbers are answers.
    apart = 0 < len(negative) <= _MOST_CODES_AT_ONE_END and rest[0] - negative[-1] > 1
    coded = all(
        _is_usual_code(number) or (profile.numbers[number] > 1 and -number > 2 * rest[-1])
        for number in negative
    )
    symmetric = negative == [-number for number in reversed(rest) if number]
    return [*negative, *high] if apart and coded and not symmetric else high


def _is_usual_code(number: float) -> bool:
    return bool(_USUAL_CODE.fullmatch(str(number)))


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


def _normalised(word: str) -> str:
    """Without letter case, accents, and punctuation that means nothing (in `A-` and `.5` it does)."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", word.casefold()))
    return re.sub(
        r"(?<!\d)[\s_'’]|(?<=[^\W\d])[.,]|[\s.,_'’](?!\d)|(?<=[^\W\d])-(?=[^\W\d])", "", letters
    )


def _typo_keys(word: str) -> Iterator[str]:
    """Two words share one of these if a letter was added, lost, replaced or moved."""
    # Digits and lone letters tell things apart, as in `Group A` and `Group B`, and so does the
    # first letter, as in `Gambia` and `Zambia`.
    if len(word) in _TYPO_LENGTHS:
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
        keys = list(_typo_keys(word.casefold()))
        resembled = (near[key] for key in keys if key in near)
        common = (other for other in resembled if words[other] >= _TYPO_RATIO * words[word])
        if other := usual.get(_normalised(word)) or next(common, None):
            meant[word] = other
            continue
        usual[_normalised(word)] = word
        if words[word] >= _TYPO_RATIO:
            for key in keys:
                near.setdefault(key, word)
    return meant
