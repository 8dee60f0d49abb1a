"""Finds the records whose id is missing or repeats an earlier one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcc.engine.dataset import Dataset
from dcc.engine.pieces import Opened
from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.batch import Batch
from dcc.model.keys import hash_texts
from dcc.runtime.store import Store, Stored
from dcc.runtime.summaries import Summaries
from dcc.runtime.workers import Runtime

_MISSING = hash_texts(arrays.texts([""]))


class IdFaults(NamedTuple):
    """Ascending rows, with the id of each and how many earlier records have the same."""

    rows: Ints
    ids: pa.Array
    earlier: Ints


NO_FAULTS = IdFaults(np.empty(0, np.int64), arrays.texts([]), np.empty(0, np.int64))


def hash_ids(batch: Batch, store: Store) -> Stored:
    return store.put(pa.table({"hash": arrays.from_numpy(hash_texts(batch.ids))}))


def _hash_piece(store: Store, opened: Opened) -> Stored:
    return hash_ids(opened.batch, store)


def suspect_hashes(hashes: Sequence[Stored], store: Store) -> Ints:
    """The hashes that occur twice, or stand for a missing id."""
    suspects = []
    for bucket in Summaries([(stored, 0) for stored in hashes], store).buckets("hash"):
        ordered = np.concatenate(
            [np.empty(0, np.uint64), *map(arrays.to_numpy, bucket["hash"].chunks)]
        )
        ordered.sort()
        suspects += [
            ordered[1:][ordered[1:] == ordered[:-1]],
            _MISSING[arrays.locate(ordered, _MISSING)[1]],
        ]
    return np.unique(np.concatenate(suspects)) if any(map(len, suspects)) else suspects[0]


def _suspects(suspects: Ints, opened: Opened, hashes: Stored) -> tuple[Ints, pa.Array]:
    places = np.flatnonzero(arrays.locate(suspects, arrays.to_numpy(hashes.get()["hash"]))[1])
    if not len(places):
        return NO_FAULTS.rows, NO_FAULTS.ids
    return opened.batch.rows[places], opened.batch.ids_at(places)


def confirm(
    dataset: Dataset, hashes: Sequence[Stored], suspects: Ints, runtime: Runtime
) -> IdFaults:
    """Compares the ids themselves, of only those records whose hash is suspect."""
    if not len(suspects):
        return NO_FAULTS
    rows, texts = zip(
        *dataset.map(runtime, "Comparing ids", partial(_suspects, suspects), hashes), strict=True
    )
    ids = pa.concat_arrays(texts)
    earlier = arrays.occurrence(arrays.encode(ids)[0])
    faulty = np.flatnonzero((earlier > 0) | ~arrays.present(ids))
    return IdFaults(np.concatenate(rows)[faulty], arrays.take(ids, faulty), earlier[faulty])


def id_faults(dataset: Dataset, runtime: Runtime) -> IdFaults:
    hashes = list(dataset.map(runtime, "Comparing ids", partial(_hash_piece, runtime.store)))
    return confirm(
        dataset, hashes, runtime.submit(suspect_hashes, hashes, runtime.store).result(), runtime
    )
