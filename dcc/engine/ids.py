"""Finds the records whose id is missing or repeats an earlier one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from dcc.checks.base import Context
from dcc.engine.fit import start_fit, summarise
from dcc.errors import plural
from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.batch import Batch
from dcc.model.keys import count_earlier, hash_texts, repeated_hashes
from dcc.model.masking import quoted_value
from dcc.runtime.store import Stored
from dcc.runtime.summaries import Summaries
from dcc.runtime.workers import Runtime
from dcc.table import OpenChunk, Table


class IdFaults(NamedTuple):
    """Ascending rows, with the id of each and how many earlier records have the same."""

    rows: Ints
    ids: pa.Array
    earlier: Ints


NO_FAULTS = IdFaults(np.empty(0, np.int64), arrays.texts([]), np.empty(0, np.int64))


class IdHashes:
    """Fits the hashes that occur twice, or that stand for a missing id."""

    def summarise(self, batch: Batch, context: Context) -> pa.Table:
        return pa.table({"hash": arrays.from_numpy(hash_texts(batch.ids))})

    def fit(self, summaries: Summaries) -> Ints:
        missing = hash_texts(arrays.texts([""]))
        suspects = [
            repeated_hashes(map(arrays.to_numpy, bucket["hash"].chunks))
            for bucket in summaries.buckets("hash")
        ]
        if any((arrays.to_numpy(part["hash"]) == missing).any() for part in summaries):
            suspects.append(missing)
        return np.sort(np.concatenate(suspects))


def _suspects(suspects: Ints, opened: OpenChunk, hashes: Stored) -> tuple[Ints, pa.Array]:
    places = np.flatnonzero(arrays.locate(suspects, arrays.to_numpy(hashes.get()["hash"]))[1])
    if not len(places):
        return NO_FAULTS.rows, NO_FAULTS.ids
    return opened.batch.rows[places], opened.batch.ids_at(places)


def id_faults(table: Table, runtime: Runtime, hashes: Sequence[Stored] = ()) -> IdFaults:
    """Compares the ids themselves only where the hash is suspect. `hashes` saves a pass."""
    hashes = hashes or summarise([IdHashes()], table, runtime)[0]
    if not len(suspects := start_fit(IdHashes(), hashes, table, runtime).result()):
        return NO_FAULTS
    parts = table.map(runtime, "Comparing ids", partial(_suspects, suspects), hashes)
    rows, texts = zip(*parts, strict=True)
    ids = pa.concat_arrays(texts)
    earlier = count_earlier(ids)
    faulty = np.flatnonzero((earlier > 0) | ~arrays.present(ids))
    return IdFaults(np.concatenate(rows)[faulty], arrays.take(ids, faulty), earlier[faulty])


def id_problems(table: Table, runtime: Runtime) -> list[str]:
    """What is wrong with the ids of the cleaned data, each with the rule that would mend it."""
    faults, names = id_faults(table, runtime), table.dictionary.id_names
    listed, hidden = ", ".join(names), table.dictionary.is_sensitive(names)
    has_id, problems = arrays.present(faults.ids), []
    if len(missing := faults.rows[~has_id]):
        # `required` would also find the records that lack only a part of their id.
        blank = " and ".join(f"is_missing(`{name}`)" for name in names)
        rule = f'expr, expr: "{blank}"' if names[1:] else f"required, variables: [{listed}]"
        problems.append(
            f"the id ({listed}) is missing in {plural(len(missing), 'kept record')}, such as row "
            f"{', '.join(map(str, missing[:3]))}. Fill it in, or exclude them:\n"
            f"- {{id: NO_ID, type: {rule}, action: exclude}}"
        )
    if len(repeated := np.flatnonzero(has_id)):
        examples = "; ".join(
            f"{quoted_value(faults.ids[i].as_py(), hidden)} (row {faults.rows[i]})"
            for i in repeated[:3]
        )
        problems.append(
            f"the id ({listed}) is repeated in {plural(len(repeated), 'kept record')}, "
            f"such as {examples}. Choose another id_var, or keep one of each:\n"
            f"- {{id: DUPLICATE, type: unique, variables: [{listed}], keep: first, action: exclude}}"
        )
    return problems
