"""Compact forms in which a reader may offer a column.

- Codes: a column with few distinct values, as those values and a code per cell.
- Digits: a byte per cell of a column of one-digit answers. 0 to 9 stand for themselves, `EMPTY` for
  an empty cell, and anything else for the rest.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.values import typed_text

_SLOT_BITS = 17
_SPREAD = np.uint64(0x9E3779B97F4A7C15)


def code_integers(words: Ints) -> tuple[Ints, Ints] | None:
    """A code for each word, and the ascending place of a word for each code; None if few repeat.

    Dictionary-encodes through a hash table without probing: a word that collides with another
    gets a code of its own. That is twice as quick as an exact dictionary.
    """
    places = np.arange(len(words))
    slots = ((words * _SPREAD) >> np.uint64(64 - _SLOT_BITS)).view(np.int64)
    table = np.empty(1 << _SLOT_BITS, np.intp)
    table[slots] = places
    representative = table.take(slots)
    collided = np.flatnonzero(words.take(representative) != words)
    representative[collided] = collided
    chosen = np.flatnonzero(representative == places)
    if 2 * len(chosen) > len(words):
        return None
    places[chosen] = np.arange(len(chosen))
    return places.take(representative), chosen


class Coded(NamedTuple):
    """A few entries of `distinct` may repeat."""

    codes: Ints
    distinct: pa.Array

    def pruned(self) -> Coded:
        """Without unused entries, so that what holds for an entry holds for some cell."""
        codes, entries, used = self.codes, self.distinct, np.zeros(len(self.distinct), bool)
        used[codes] = True
        if not used.all():
            codes = (np.cumsum(used) - 1).take(codes)
            entries = arrays.take(entries, np.flatnonzero(used))
        return Coded(codes, entries)

    @classmethod
    def of(cls, stored: pa.DictionaryArray) -> Coded:
        entries, codes = (
            typed_text.plain(stored.dictionary),
            arrays.to_numpy(stored.indices).astype(np.intp),
        )
        if stored.indices.null_count:
            codes[~arrays.present(stored.indices)] = len(entries)
            entries = pa.concat_arrays([entries, pa.nulls(1, entries.type)])
        return cls(codes, entries)

    def take(self, positions: Ints) -> Coded:
        return Coded(self.codes.take(positions), self.distinct)

    def patched(self, positions: Ints, new: pa.Array) -> Coded:
        codes, (more, entries) = self.codes.copy(), arrays.encode(new)
        codes[positions] = more + len(self.distinct)
        return Coded(codes, pa.concat_arrays([self.distinct, entries]))

    def to_arrow(self) -> pa.DictionaryArray:
        narrow = self.codes.astype(np.min_scalar_type(-len(self.distinct) - 1))
        return pa.DictionaryArray.from_arrays(arrays.from_numpy(narrow), self.distinct, safe=False)


EMPTY = 10
OTHER = 255


@cache
def digit_texts() -> pa.Array:
    """The text of each byte up to EMPTY."""
    return arrays.texts([*"0123456789", None])
