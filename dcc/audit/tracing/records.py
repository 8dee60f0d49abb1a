"""Looks up one cell of one record in the data itself, for what the logs do not say."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from dcc.engine.dataset import Dataset
from dcc.engine.pieces import Opened
from dcc.model import arrays
from dcc.model.missing import why_missing
from dcc.runtime.workers import Runtime


class Cell(NamedTuple):
    text: str | None
    # Why it is missing, if it is.
    missing: str | None


def _find(record: str, name: str, opened: Opened) -> Cell | None:
    places = np.flatnonzero(arrays.to_mask(pc.equal(opened.batch.ids, record)))
    if not len(places):
        return None
    one = opened.batch.take(places[:1])
    return Cell(one[name].raw[0].as_py(), why_missing(one, name)[0].as_py())


def cell_of(dataset: Dataset, record: str, name: str) -> Cell | None:
    """None if the dataset has no such record."""
    if not dataset.dictionary[name].readable:
        return None
    if not dataset.dictionary.id_keys:
        dataset.pieces()  # The id is the row, which is known once the partitions are counted.
    return next(filter(None, dataset.map(Runtime(), "Reading", partial(_find, record, name))), None)
