"""A dataset as one typed Arrow table."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from dcc.engine.dataset import Dataset
from dcc.engine.pieces import Opened
from dcc.engine.settling import settle
from dcc.formats.tables import ColumnarSource, Conformer
from dcc.model import arrays, inference
from dcc.model.cells import Cells
from dcc.model.inference import ARROW_TYPES, Kind
from dcc.model.spelling import Unsettled
from dcc.runtime.workers import Runtime

Stretch = tuple[Kind | None, pa.Array]


def _typed(cells: Cells, kind: Kind | None) -> Stretch:
    column = cells.column
    if kind is None and column.stored_as is not None and not column.declared_type:
        stored = cells.stored
        if column.readable and (column.missing or column.codes):
            stored = arrays.take(stored, np.arange(cells.size), arrays.present(cells.text))
        return None, stored
    kind = kind or inference.infer(cells)
    return kind, inference.convert(cells, kind)


def _convert(wanted: dict[str, Kind | None], opened: Opened) -> dict[str, Stretch | Unsettled]:
    results: dict[str, Stretch | Unsettled] = {}
    for name, kind in wanted.items():
        try:
            results[name] = _typed(opened.batch[name], kind)
        except Unsettled as need:
            results[name] = need.with_traceback(None)
    return results


def typed_table(dataset: Dataset, runtime: Runtime) -> pa.Table:
    """Types each partition on its own, and goes back only for columns whose partitions disagree."""
    schema = dataset.schema
    untyped_ids = {name for name in schema.id_names if schema[name].stored_as is None}
    wanted: dict[str, Kind | None] = {
        name: "text" if name in untyped_ids else None for name in schema.names
    }
    done: dict[str, pa.ChunkedArray] = {}
    while wanted:
        parts = list(dataset.map(runtime, "Reading", partial(_convert, wanted)))
        needs = {
            name: {need.aspect for part in parts if isinstance(need := part[name], Unsettled)}
            for name in wanted
        }
        for aspect in ("decimal", "date_format"):
            if names := [name for name in wanted if aspect in needs[name]]:
                dataset = settle(dataset, aspect, names, runtime)
        wanted = {name: kind for name, kind in wanted.items() if needs[name]}
        for name in (name for name in needs if not needs[name]):
            stretches: list[Stretch] = [part[name] for part in parts]  # type: ignore[misc]
            joined = _joined(stretches)
            if joined is None:
                wanted[name] = "text"
            else:
                done[name] = joined
    table = pa.table([done[name] for name in schema.names], schema.names)
    if not isinstance(dataset.source, ColumnarSource):
        return table
    stored = dataset.source.output_schema(schema)
    fields = [
        inferred
        if column.stored_as is None or column.declared_type
        else field.with_name(column.name)
        for column, field, inferred in zip(schema, stored, table.schema, strict=True)
    ]
    return Conformer(pa.schema(fields, stored.metadata), schema.columns)(table)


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
