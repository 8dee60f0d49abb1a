"""Reads the columns of a key, a map or a sheet, and notes what is wrong in each row.

No message quotes a cell that could hold a respondent's data.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.errors import RuleError
from dcc.formats.side_table import SideTable
from dcc.model import arrays
from dcc.model.arrays import Ints, Mask
from dcc.model.dictionary import Dictionary
from dcc.model.values.cells import booleans

BLANK = -1


def refuse_empty(table: SideTable) -> None:
    if not table.size:
        raise RuleError(f"{table.name} has a header, but no rows.", "SIDE_FILE")


def filled(table: SideTable, column: str, needed: Mask | bool = True) -> pa.Array:
    """The trimmed text of a column that must not be blank."""
    text = table.cells(column).text
    table.fault(~arrays.present(text) & needed, column, "this must not be empty")
    return text


def choice(table: SideTable, column: str, words: Sequence[str], default: str | None = None) -> Ints:
    """Each cell's place among `words`, in any letter case. Without a default, a blank is BLANK."""
    text = pc.utf8_lower(table.optional(column).text)
    text = text if default is None else text.fill_null(default)
    index = arrays.to_numpy(pc.index_in(text, arrays.texts(words)).fill_null(BLANK))
    expected = f"expected {', '.join(words[:-1])} or {words[-1]}"
    table.fault((index == BLANK) & arrays.present(text), column, expected)
    return index


def flags(table: SideTable, column: str) -> Mask:
    """An optional column of true and false, in which a blank is false."""
    cells = table.optional(column)
    true, valid, _ = booleans(cells)
    table.fault(~valid & ~cells.missing, column, "expected true or false")
    return true


def data_columns(
    table: SideTable, column: str, dictionary: Dictionary, may_be_absent: bool = False
) -> list[str | None]:
    """The data's column that each row names; None where there is none."""
    names: list[str | None] = []
    for row, written in enumerate(filled(table, column).to_pylist()):
        names.append(None)
        if written is None or (may_be_absent and not dictionary.matches(written)):
            continue
        try:
            names[row] = dictionary.resolve(written)
        except RuleError as error:
            table.fault(np.arange(table.size) == row, column, error.message)
    return names
