"""What each column holds, counted in one pass and in bounded memory."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.engine.dataset import Dataset
from dcc.engine.pieces import Opened
from dcc.engine.settling import settling
from dcc.errors import InputError
from dcc.model import arrays
from dcc.model.cells import Cells
from dcc.model.dictionary import Column
from dcc.model.values.numbers import EXACT_FLOATS, matching
from dcc.runtime.workers import Runtime

MOST_WORDS = 1000
# Of a column with more distinct numbers than twice this, only so many at each end are kept.
_AT_EACH_END = 32
_EMAIL = r"^[^@\s]+@[^@\s]+\.\w+$"


@dataclass
class Profile:
    """One column's counts. Those of its partitions add up to the same, wherever they are cut."""

    name: str
    # The cells that hold a number, some other text, or a token such as `NA`.
    numeric: int = 0
    textual: int = 0
    tokens: Counter[str] = field(default_factory=Counter)
    numbers: Counter[float] = field(default_factory=Counter)
    # The other texts; None if there are too many different ones.
    words: Counter[str] | None = field(default_factory=Counter)
    emails: int = 0
    fractions: bool = False
    spaces: bool = False
    # Why the numbers cannot be read, if their decimal mark is in doubt.
    doubt: str | None = None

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
        self.tokens.update(other.tokens)
        self.numbers.update(other.numbers)
        for number in sorted(self.numbers)[_AT_EACH_END:-_AT_EACH_END]:
            del self.numbers[number]
        if self.words is not None and other.words is not None:
            self.words.update(other.words)
        if other.words is None or len(self.words or ()) > MOST_WORDS:
            self.words = None


def _counted(text: pa.Array) -> Counter[str] | None:
    # Most columns with too many values show it early, which saves hashing all of an id.
    for part in (text[: 2 * MOST_WORDS], text):
        found = pc.value_counts(part)
        if len(found) > MOST_WORDS:
            return None
    return Counter(dict(zip(*(column.to_pylist() for column in found.flatten()), strict=True)))


def _profile(cells: Cells) -> Profile:
    profile = Profile(cells.column.name)
    if cells.tokens.any():
        profile.tokens = _counted(cells.text.filter(arrays.from_numpy(cells.tokens))) or Counter()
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
    profile.numbers = Counter(
        dict(zip(map(_plain, distinct.tolist()), counts.tolist(), strict=True))
    )
    if reading.invalid is not None:
        words = cells.text.filter(arrays.from_numpy(reading.invalid))
        profile.textual, profile.words = len(words), _counted(words)
        profile.spaces = arrays.holds_any(words, " ")
        if arrays.holds_any(words, "@"):
            profile.emails = int(matching(words, _EMAIL).sum())
    return profile


def _plain(number: float) -> float:
    return int(number) if abs(number) < EXACT_FLOATS and number == int(number) else number


def _of_partition(opened: Opened) -> list[Profile]:
    return [
        _profile(opened.batch[column.name]) for column in opened.dictionary if _has_values(column)
    ]


def _has_values(column: Column) -> bool:
    """Typed dates and truth values need no rule to keep them in shape."""
    kind = column.storage
    return column.holds_text or any(
        test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    )


def profile_columns(dataset: Dataset, runtime: Runtime) -> list[Profile]:
    """A profile of each column of text or numbers, in the table's order."""

    def work(settled: Dataset) -> list[Profile]:
        totals = [Profile(column.name) for column in settled.dictionary if _has_values(column)]
        for parts in settled.map(runtime, "Profiling", _of_partition):
            for total, part in zip(totals, parts, strict=True):
                total.add(part)
        return [
            Profile(total.name, doubt=total.doubt) if total.doubt else total for total in totals
        ]

    return settling(work, dataset, dataset.columns, runtime)
