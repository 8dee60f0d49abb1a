"""Ways to read cells that several checks share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.model.arrays import Mask, escape, present
from dcc.model.cells import Cells, Reading

# Past this, a square overflows.
_LARGEST = 1e150


def filled(cells: Cells) -> Mask:
    """The cells that hold a value for a check that compares text, to which `NA` is text."""
    return ~cells.missing if cells.is_typed_number or cells.only_digits else present(cells.text)


def joined(parts: Sequence[pa.Array]) -> pa.Array:
    """One text per record, which is equal only where all the parts are."""
    if len(parts) == 1:
        return parts[0]
    escaped = [escape(part, "\\|") for part in parts]
    return pc.binary_join_element_wise(*escaped, "|", null_handling="replace")


def finite(cells: Cells) -> Reading:
    """The cells as numbers that sums can be made of; an infinity counts as no number."""
    numbers, valid, invalid = reading = cells.numbers
    if numbers.dtype.kind != "f" or not (huge := valid & (np.abs(numbers) > _LARGEST)).any():
        return reading
    return Reading(numbers, valid & ~huge, huge if invalid is None else invalid | huge)
