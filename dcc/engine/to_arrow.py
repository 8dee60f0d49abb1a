"""A table as one typed Arrow table."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from dcc.engine.infer import inferring
from dcc.formats.tables import Conformer
from dcc.model import arrays
from dcc.model.dictionary import Dictionary
from dcc.model.values import inference
from dcc.model.values.cells import Cells
from dcc.model.values.inference import ARROW_TYPES, Kind
from dcc.model.values.numbers import matching
from dcc.runtime.workers import Runtime
from dcc.table import OpenChunk, Table

R = TypeVar("R")
Stretch = tuple[Kind | None, pa.Array]


def _typed(cells: Cells, kind: Kind | None) -> Stretch:
    column = cells.column
    if kind is None and column.stored_as is not None and not column.declared_type:
        stored = cells.stored
        if column.readable and (column.missing or column.codes):
            stored = arrays.take(stored, np.arange(cells.size), arrays.present(cells.text))
        return None, stored
    cells = inference.with_digits(cells)
    kind = kind or inference.infer(cells)
    return kind, inference.convert(cells, kind)


def _kind_and_tokens(cells: Cells, kind: Kind | None) -> tuple[Kind, int]:
    cells = inference.with_digits(cells)
    found = inference.infer(cells)
    if found == "text" or (found == "datetime" and matching(cells.text, r":.*[Zz+-]").any()):
        return "text", 0
    tokens = cells.take(np.flatnonzero(cells.missing)).trimmed
    return found, len(tokens) - tokens.null_count


def _read(
    task: Callable[[Cells, Kind | None], R], wanted: dict[str, Kind | None], opened: OpenChunk
) -> list[R]:
    return [task(opened.batch[name], kind) for name, kind in wanted.items()]


def _by_column(
    task: Callable[[Cells, Kind | None], R],
    data: Table,
    wanted: dict[str, Kind | None],
    runtime: Runtime,
) -> tuple[Table, dict[str, list[R]]]:
    """The task's result for each stretch of each column, and the table with its formats."""

    def attempt(table: Table) -> tuple[Table, dict[str, list[R]]]:
        parts = list(table.map(runtime, "Reading", partial(_read, task, wanted)))
        return table, {name: [part[n] for part in parts] for n, name in enumerate(wanted)}

    return inferring(attempt, data, (), runtime)


def column_kinds(
    data: Table, runtime: Runtime
) -> tuple[Dictionary, dict[str, Kind], dict[str, int]]:
    """The schema that reads each column of text as its kind, and those kinds. It keeps no values.

    Last comes, for each column that gets a type, the number of tokens such as `NA` that it loses.
    """
    untyped = dict.fromkeys(column.name for column in data.dictionary if column.stored_as is None)
    data, found = _by_column(_kind_and_tokens, data, untyped, runtime)
    kinds = {name: inference.common(kind for kind, _ in found[name]) for name in untyped}
    typed = (name for name, kind in kinds.items() if kind in ARROW_TYPES)
    return (
        data.dictionary,
        kinds,
        {name: sum(count for _, count in found[name]) for name in typed},
    )


def to_arrow(data: Table, runtime: Runtime) -> pa.Table:
    """Types each partition on its own, and goes back only for columns whose partitions disagree."""
    dictionary, source = data.dictionary, data.source
    # The codes that a file declares stay apart, as its own program shows them.
    coded = [
        (c, source.columns[c.key].codes)
        for c in dictionary
        if c.codes and c.key < len(source.columns)
    ]
    shown = (c.but(codes={k: v for k, v in c.codes.items() if k not in own}) for c, own in coded)
    whole = dictionary.updated(shown)
    whole = whole.updated([c.but(code_range=None) for c in whole if c.code_range])
    data = replace(data, dictionary=whole)
    untyped_ids = {name for name in dictionary.id_names if dictionary[name].stored_as is None}
    wanted: dict[str, Kind | None] = {
        name: "text" if name in untyped_ids else None for name in dictionary.names
    }
    done: dict[str, pa.ChunkedArray | None] = {}
    while wanted:
        data, stretches = _by_column(_typed, data, wanted, runtime)
        done |= {name: _joined(found) for name, found in stretches.items()}
        wanted = {name: "text" for name, joined in done.items() if joined is None}
    table = pa.table([done[name] for name in dictionary.names], dictionary.names)
    if (stored := source.output_schema(dictionary)) is None:
        return table
    fields = [
        inferred
        if column.stored_as is None or column.declared_type
        else field.with_name(column.name)
        for column, field, inferred in zip(dictionary, stored, table.schema, strict=True)
    ]
    return Conformer(pa.schema(fields, stored.metadata), dictionary.columns)(table)


def _joined(stretches: list[Stretch]) -> pa.ChunkedArray | None:
    """The stretches in their common type; None if that is text, which some have already lost."""
    kinds = [kind for kind, _ in stretches if kind]
    target = ARROW_TYPES.get(inference.common(kinds))
    if target is None:
        return (
            None
            if any(kind in ARROW_TYPES for kind in kinds)
            else pa.chunked_array([values for _, values in stretches])
        )
    return pa.chunked_array(
        [
            values.cast(target) if kind in ARROW_TYPES else pa.nulls(len(values), target)
            for kind, values in stretches
        ]
    )
