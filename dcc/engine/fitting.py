"""Whether a column and its file can hold new values, and how they will hold them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from dcc.engine.faults import Faults, PlanFault
from dcc.engine.pieces import Edit, Opened
from dcc.engine.stages import Stage
from dcc.model import arrays
from dcc.model.arrays import TEXT, Ints, Mask
from dcc.model.dictionary import Column
from dcc.model.values import typed_text
from dcc.runtime.store import by_key


def fitted(
    text: pa.Array, usable: Mask, findings: Ints, column: Column, opened: Opened, faults: Faults
) -> pa.Array:
    """These findings' new text as the column will hold it; a fault for each that it cannot."""
    limits = [opened.piece.partition.unfit(column, text)]
    if column.storage is not None:
        kind = f"{column.storage}{'' if column.stored_as.nullable else ' and may not be empty'}"
        limits.append(
            (typed_text.unfit(text, column.stored_as, column.storage), f"it holds {kind}")
        )
    for unfit, why in filter(None, limits):
        if len(bad := np.flatnonzero(unfit & usable)):
            problem = f"column '{column.name}' cannot take the new value, as {why}"
            faults.note(findings[bad], problem, "Choose another value.", arrays.take(text, bad))
            return text
    if column.storage is None:
        return text
    return typed_text.to_text(typed_text.from_text(text, column.storage))


def new_column_faults(stage: Stage, opened: Opened, edit: Edit) -> Iterator[PlanFault]:
    """A fault for each new column with text that the file cannot hold."""
    added = by_key(edit.added)
    for new in stage.reshape.add:
        column = stage.after[new.column.name]
        text = added[column.key]
        text = typed_text.to_text(text) if text.type == TEXT else pa.nulls(0, TEXT)
        if limit := opened.piece.partition.unfit(column, text):
            unfit, why = limit
            yield PlanFault(
                [check.id for check in stage.checks].index(new.check_id),
                f"column '{column.name}' cannot take its values, as {why}",
                "Change the step, or the format of the output.",
                int(unfit.sum()),
                (f"row {opened.piece.first_row + int(unfit.argmax())}",),
            )
