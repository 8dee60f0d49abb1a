"""Pairs the records and the columns of two runs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcc.audit.comparing.snapshots import Snapshot
from dcc.model import arrays
from dcc.model.arrays import Ints


class Pairs(NamedTuple):
    """Records that are the same one, in the later run's order, and those that one run lacks."""

    old: Ints
    new: Ints
    removed: Ints
    added: Ints


def _equal_texts(old: pa.Array, new: pa.Array) -> tuple[Ints, Ints]:
    """Places with equal texts. Where a text repeats, its first goes with its first, and so on."""
    codes = arrays.encode(pa.chunked_array([old, new]))[0].astype(np.int64)
    first, second = ((side << 32) + arrays.occurrence(side) for side in np.split(codes, [len(old)]))
    _, left, right = np.intersect1d(first, second, assume_unique=True, return_indices=True)
    return left, right


def match_records(before: Snapshot, after: Snapshot, by_id: bool) -> Pairs:
    partner = np.full(after.size, -1)
    if by_id:
        # Kept records first, by their cleaned ids; then the rest, by the ids that they came with.
        old, new = np.flatnonzero(before.kept), np.flatnonzero(after.kept)
        for cleaned in (True, False):
            left, right = _equal_texts(before.ids(old, cleaned), after.ids(new, cleaned))
            partner[new[right]] = old[left]
            old, new = _unpaired(before, partner), np.flatnonzero(partner < 0)
    else:
        shared = min(before.size, after.size)
        partner[:shared] = np.arange(shared)
    new = np.flatnonzero(partner >= 0)
    return Pairs(partner[new], new, _unpaired(before, partner), np.flatnonzero(partner < 0))


def _unpaired(before: Snapshot, partner: Ints) -> Ints:
    alone = np.ones(before.size, bool)
    alone[partner[partner >= 0]] = False
    return np.flatnonzero(alone)


def match_columns(before: Snapshot, after: Snapshot) -> list[tuple[int, int]]:
    """The keys of columns with the same cleaned name or, failing that, the same first name."""
    known = before.lineage.final
    partner = {key: known[name] for key, name in after.names.items() if name in known}
    spare = {before.first_name(key): key for key in before.names.keys() - set(partner.values())}
    for key in sorted(after.names.keys() - partner.keys()):
        if (name := after.first_name(key)) in spare:
            partner[key] = spare.pop(name)
    return [(partner[key], key) for key in after.names if key in partner]
