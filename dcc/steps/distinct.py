"""Answers repeat, so a step judges each distinct one once."""

from __future__ import annotations

from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.values.cells import Cells
from dcc.model.values.coded import EMPTY
from dcc.model.values.dates import ISO
from dcc.model.values.formats import PLAIN

_DIGITS = arrays.texts([*map(str, range(EMPTY)), None])


def distinct(cells: Cells) -> tuple[Ints, Cells]:
    """Each cell's place among some texts, and those texts as cells of the same column."""
    column = cells.column
    if not column.holds_text:
        column = column.but(stored_as=None, decimal=PLAIN, date_format=ISO)
    if cells.only_digits:
        codes, texts = cells.numbers.values, _DIGITS
    else:
        codes, texts = arrays.encode(cells.stored if cells.is_typed_number else cells.raw)
        texts = Cells.of(texts).raw
    found = Cells.of(texts, column)
    found.sensitive = cells.sensitive
    return codes, found
