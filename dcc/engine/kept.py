"""Matches a review's `keep` decisions to the findings that they settle, in any step of the run."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.engine.found import Found
from dcc.model import arrays
from dcc.model.arrays import TEXT, Mask


def kept_findings(found: pa.Table, check_ids: Sequence[str], reviews: Sequence[Found]) -> Mask:
    """Which findings of one partition were kept, given its findings in the corrections steps."""
    kept = np.zeros(found.num_rows, bool)
    if not reviews or not found.num_rows:
        return kept
    from dcc.steps.corrections import KEPT, subjects

    for review in (found.stored.get() for found in reviews):
        keeps = review.filter(pc.equal(review["code"].cast(TEXT), KEPT))
        near = np.flatnonzero(arrays.to_mask(pc.is_in(found["position"], keeps["position"])))
        candidates = found.take(arrays.from_numpy(near))
        keys, values = arrays.to_numpy(candidates["key"]), arrays.single(candidates["value"])
        decided = _placed(keeps, arrays.single(keeps["suggestion"]))
        own = arrays.take(arrays.texts(check_ids), arrays.to_numpy(candidates["check"]))
        for checks in (own, ""):
            wanted = _placed(candidates, subjects(keys, checks, values))
            kept[near] |= arrays.to_mask(pc.is_in(wanted, decided))
    return kept


def _placed(table: pa.Table, subjects: pa.Array) -> pa.Array:
    return arrays.concat(arrays.single(table["position"]).cast(TEXT), "\0", subjects)
