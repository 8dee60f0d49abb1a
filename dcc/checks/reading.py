"""Ways to read cells that several checks share."""

from __future__ import annotations

import numpy as np

from dcc.model.arrays import Mask, present
from dcc.model.cells import Cells
from dcc.model.values.parse import Reading

# Past this, a square overflows.
_LARGEST = 1e150


def filled(cells: Cells) -> Mask:
    """The cells that hold a value for a check that compares text, to which `NA` is text."""
    return ~cells.missing if cells.is_typed_number or cells.only_digits else present(cells.text)


def finite(cells: Cells) -> Reading:
    """The cells as numbers that sums can be made of; an infinity counts as no number."""
    numbers, valid, invalid = reading = cells.numbers
    if numbers.dtype.kind != "f" or not (huge := valid & (np.abs(numbers) > _LARGEST)).any():
        return reading
    return Reading(numbers, valid & ~huge, huge if invalid is None else invalid | huge)
