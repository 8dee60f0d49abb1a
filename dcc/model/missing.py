"""Why a cell is missing."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from dcc.model import arrays
from dcc.model.batch import Batch

NOT_ADMINISTERED = "not administered"
OMITTED = "omitted"
CLEARED = "cleared"
NOT_COMPUTED = "not computed"
# The code of a finding on a missing code that was emptied. Its audit row's `method` is CODE_EMPTIED
# and then the reason, which a run folder stores nowhere else.
MISSING_CODE, CODE_EMPTIED = "MISSING_CODE", "codebook: missing, "


def declared(code: str, reason: str | None = None) -> str:
    """What is said of a cell that holds, or held, a missing code."""
    return f"declared: {reason or code}"


def why_missing(batch: Batch, name: str, plain: str | None = OMITTED) -> pa.Array:
    """The reason for each missing cell of a column, and null for each that has a value.

    `plain` is said of a cell about which nothing more is known.
    """
    cells = batch[name]
    column, missing = cells.column, cells.missing
    if not missing.any():
        return pa.nulls(batch.size, arrays.TEXT)
    texts = [arrays.texts([plain, NOT_ADMINISTERED, CLEARED])]
    # Each cell's place among `texts`. What happened last stands.
    latest = np.zeros(batch.span, np.int64)
    for patch, explained in batch.overlay.causes:
        if patch is not None:
            positions, text = _about(patch, column.key)
            latest[positions] = np.where(arrays.present(text), 0, 2)
        if explained is not None:
            positions, text = _about(explained, column.key)
            latest[positions] = sum(map(len, texts)) + np.arange(len(positions))
            texts.append(text)
    latest = latest[batch.positions_of(np.arange(batch.size))]
    if column.code_range:
        latest[arrays.present(cells.trimmed) & ~arrays.present(cells.text)] = sum(map(len, texts))
        texts.append(arrays.texts([declared("{:g} to {:g}".format(*column.code_range))]))
    for code, reason in (dict.fromkeys(column.missing or (), "") | column.codes).items():
        latest[cells.written_as([code])] = sum(map(len, texts))
        texts.append(arrays.texts([declared(code, reason)]))
    if (skipped := batch.not_administered(name)) is not None:
        latest[skipped] = 1
    return arrays.take(pa.concat_arrays(texts), latest, missing)


def is_explained(batch: Batch, name: str) -> bool:
    """Whether `why_missing` may know more of this column than that a cell was omitted."""
    column, overlay = batch.dictionary[name], batch.overlay
    has_codes = column.missing or column.codes or column.code_range
    return bool(has_codes or column.key in overlay.changed) or any(
        explained is not None and column.key in arrays.to_numpy(explained["key"])
        for _, explained in overlay.causes
    )


def _about(table: pa.Table, key: int) -> tuple[arrays.Ints, pa.Array]:
    own = np.flatnonzero(arrays.to_numpy(table["key"]) == key)
    return arrays.to_numpy(table["position"])[own], arrays.take(arrays.single(table["text"]), own)
