"""Finds out which missing codes occur, for the formats that have few slots for them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from dcc.audit.manifest import Manifest
from dcc.formats.base import Target
from dcc.model import arrays
from dcc.model.dictionary import Column
from dcc.model.values.cells import Cells
from dcc.runtime.workers import Runtime
from dcc.table import OpenChunk, Table

T = TypeVar("T", bound=Table)
# One more than Stata has letters, which shows that there are too many.
_MOST_OF_A_RANGE = 27


def with_pinned_codes(table: T, manifest: Manifest, target: Target | None) -> T:
    """The table with the codes and labels that the run's steps left, which decide their slots."""
    if not (target or table.source).rewrites_codes:
        return table
    # Without a pinned Dictionary, the run is of a release that declared only a file's own codes.
    columns = (
        [] if manifest.dictionary or target else [c.but(missing=None) for c in table.dictionary]
    )
    columns += [
        table.dictionary[record.name].but(
            missing=tuple(record.missing),
            codes={code: reason for code, reason in record.missing.items() if reason},
            value_labels=record.value_labels,
        )
        for record in manifest.dictionary
        if record.name in table.dictionary
    ]
    return table.with_dictionary(table.dictionary.updated(columns))


def with_codes_in_use(table: T, target: Target | None, runtime: Runtime) -> T:
    """The table with each column's `unused_codes`, and the values in its range as codes."""
    coded = [c for c in table.dictionary if c.readable and (c.missing or c.codes or c.code_range)]
    if not (coded and (target or table.source).rewrites_codes):
        return table
    found = zip(*table.map(runtime, "Reading", partial(_codes_in, coded)), strict=True)
    return table.with_dictionary(table.dictionary.updated(map(_surveyed, coded, found)))


def _codes_in(columns: Sequence[Column], opened: OpenChunk) -> list[pa.Array]:
    found = []
    for column in columns:
        values = Cells.of(pc.unique(opened.batch[column.name].stored), _as_verified(column))
        found.append(arrays.only(values.trimmed, ~arrays.present(values.text)).drop_null())
    return found


def _as_verified(column: Column) -> Column:
    """Without what the steps declared or inferred, which `verify` does not know."""
    return column.but(declared_type=None, decimal=None, locale="unknown")


def _surveyed(column: Column, found: Sequence[pa.Array]) -> Column:
    texts = Cells.of(pc.unique(pa.concat_arrays(found)), _as_verified(column).but(stored_as=None))
    codes = [*(column.missing or ()), *column.codes]
    others = texts.raw.filter(arrays.from_numpy(~texts.written_as([*codes, "NaN"])))
    in_range = sorted(others.to_pylist(), key=float)[:_MOST_OF_A_RANGE]
    return column.but(
        codes=column.codes | dict.fromkeys(in_range, ""),
        unused_codes=tuple(code for code in codes if not texts.written_as([code]).any()),
    )
