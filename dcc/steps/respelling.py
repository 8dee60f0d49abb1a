"""Values in the plain spelling of their type."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.model import arrays
from dcc.model.arrays import Mask
from dcc.model.options import TypeName
from dcc.model.values.cells import Cells, booleans
from dcc.model.values.dates import DAY, date_text
from dcc.model.values.numbers import EXACT_FLOATS, matching, plain_format


def respelled(cells: Cells, kind: TypeName) -> tuple[pa.Array, Mask]:
    """Each cell's text as that type spells it, and the cells that are no such value, which stay."""
    if kind == "text":
        return cells.raw, np.zeros(cells.size, bool)
    if kind == "number":
        # `10.50` says more than `10.5`, and the decimal mark is the file's.
        plain, valid = cells.raw, cells.numbers.valid
    elif kind == "integer":
        plain, valid = _integers(cells)
    elif kind == "boolean":
        true, valid, _ = booleans(cells)
        plain = arrays.from_numpy(true).cast(arrays.TEXT)
    else:
        moments, valid, _ = cells.dates
        valid = valid & (moments % DAY == 0) if kind == "date" else valid
        plain = date_text(moments, valid)
        if kind == "datetime":
            # One in ISO form already would lose its time zone.
            is_iso = arrays.from_numpy(matching(cells.text, r"^\d{4}-\d\d-\d\d"))
            plain = pc.if_else(is_iso, cells.raw, plain)
    return pc.if_else(arrays.from_numpy(valid), plain, cells.raw), ~valid & ~cells.missing


def _integers(cells: Cells) -> tuple[pa.Array, Mask]:
    numbers = cells.numbers.floats()
    whole = (np.floor(numbers) == numbers) & (np.abs(numbers) < 2**63)
    exact = np.abs(numbers) < EXACT_FLOATS
    plain = arrays.number_text(np.where(whole & exact, numbers, 0))
    if (whole & ~exact).any():
        # A float cannot hold these, so they keep their digits.
        digits = plain_format(cells.text, cells.column.decimal)
        whole &= exact | matching(digits, r"^-?\d+$")
        plain = pc.if_else(arrays.from_numpy(exact), plain, digits)
    return plain, whole
