"""Ways to read cells that several checks share."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from dcc.model.arrays import Mask, present
from dcc.model.batch import Batch
from dcc.model.cells import Cells
from dcc.model.values.parse import Reading

# Past this, a square overflows.
_LARGEST = 1e150


def filled(cells: Cells) -> Mask:
    """The cells that hold a value for a check that compares text, to which `NA` is text."""
    return ~cells.missing if cells.is_typed_number or cells.only_digits else present(cells.text)


def key_of(batch: Batch, name: str) -> pa.Array:
    """A column as a key, in which `3.0` is `3`. An id is text, so the ids 1.1 and 1.10 are two."""
    return batch[name].text if name in batch.dictionary.id_names else batch[name].key


def finite(cells: Cells) -> Reading:
    """The cells as numbers that sums can be made of; an infinity counts as no number."""
    numbers, valid, invalid = reading = cells.numbers
    if numbers.dtype.kind != "f" or not (huge := valid & (np.abs(numbers) > _LARGEST)).any():
        return reading
    return Reading(numbers, valid & ~huge, huge if invalid is None else invalid | huge)
