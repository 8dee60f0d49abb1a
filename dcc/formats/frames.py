"""What a pandas frame has that an Arrow table lacks: an index, and columns of Python objects.

An index with a name is a column. So is one of dates or text, under a name that no pattern matches.
An index of plain integers is kept beside the table as its labels, and joins it again in the output.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from dcc.model.arrays import Ints, from_numpy

LABELS = "__index_level_0__"
_PANDAS = b"pandas"
# The Python types that are one kind of value. A subclass comes before its base.
_KINDS: dict[str, tuple[type, ...]] = {
    "boolean": (bool, np.bool_),
    "duration": (timedelta, np.timedelta64),
    "integer": (int, np.integer),
    "float": (float, np.floating),
    "decimal": (Decimal,),
    "datetime": (datetime, np.datetime64),
    "date": (date,),
    "time": (time,),
    "text": (str,),
}


def is_frame(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def own_frame(frame: Any) -> tuple[Any, Ints | None]:
    """A frame that its owner cannot overwrite, since Arrow will share its memory; and its labels."""
    pandas = sys.modules["pandas"]
    # From version 3 pandas copies on writing, for as long as a shallow copy is alive.
    frame = frame.copy(deep=int(pandas.__version__.partition(".")[0]) < 3)
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O" and _is_mixed(column := frame.iloc[:, place]):
            frame.isetitem(place, _as_text(column))
    index = frame.index
    if index.names == [None] and index.dtype.kind == "i" and not index.hasnans:
        return frame.reset_index(drop=True), index.to_numpy(np.int64)
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    if any(map(_is_mixed, levels)):
        levels = [_as_text(level) if _is_mixed(level) else level for level in levels]
        frame.index = pandas.MultiIndex.from_arrays(levels) if levels[1:] else levels[0]
    return frame, None


def _is_mixed(column: Any) -> bool:
    """Whether no one Arrow type holds these values. Arrow would bend some to the first one's."""
    values = getattr(column.dtype, "categories", column)
    if values.dtype != object:
        return False
    values = values.dropna().to_numpy()
    kinds = {
        next((kind for kind, types in _KINDS.items() if issubclass(own, types)), None)
        for own in set(map(type, values))
    }
    if kinds <= {None} or kinds == {"text"}:
        return False
    if kinds == {"datetime"} and len({getattr(one, "tzinfo", None) for one in values}) > 1:
        return True
    if len(kinds) == 1 or kinds in ({"integer", "float"}, {"integer", "decimal"}):
        with suppress(pa.ArrowException, OverflowError, TypeError):
            pa.array(values)
            return False
    return True


def _as_text(column: Any) -> Any:
    return column.astype(object).map(str, na_action="ignore").astype(object)


def _described(metadata: Mapping[bytes, bytes]) -> dict[str, Any]:
    blank: dict[str, Any] = {"index_columns": [], "column_indexes": [], "columns": []}
    return blank | dict(json.loads(metadata.get(_PANDAS, "{}")))


def with_index_only(
    metadata: Mapping[bytes, bytes], names: Mapping[str, str]
) -> dict[bytes, bytes]:
    """A schema's metadata after its columns changed. `names` has the new name of each that is left."""
    others = {key: value for key, value in metadata.items() if key != _PANDAS}
    try:
        described = _described(metadata)
        columns = {column["field_name"]: column for column in described["columns"]}
        levels = [columns[old] for old in described["index_columns"] if str(old) in names]
    except (ValueError, TypeError, KeyError):
        return others
    for level in levels:
        if (new := names[level["field_name"]]) != level["field_name"]:
            level |= {"name": new, "field_name": new}
    index = [level["field_name"] for level in levels]
    described |= {"index_columns": index, "column_indexes": [], "columns": levels}
    return others | {_PANDAS: json.dumps(described).encode()} if levels else others


def schema_with_labels(schema: pa.Schema, labels: Ints) -> pa.Schema:
    """Like pandas, it gives evenly spaced labels as a range, and others a column."""
    described, steps = _described(schema.metadata or {}), np.diff(labels)
    start, step = (int(part[0]) if len(part) else n for n, part in enumerate((labels, steps)))
    if step and (steps == step).all():
        ends = {"start": start, "stop": start + step * len(labels), "step": step}
        described["index_columns"] = [{"kind": "range", "name": None, **ends}]
    elif LABELS not in schema.names:
        types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
        described["columns"].append({"name": None, "field_name": LABELS, **types})
        described["index_columns"], schema = [LABELS], schema.append(pa.field(LABELS, pa.int64()))
    return schema.with_metadata((schema.metadata or {}) | {_PANDAS: json.dumps(described).encode()})


def with_labels(table: pa.Table, labels: Ints) -> pa.Table:
    """The table such that `to_pandas` gives it this index."""
    schema = schema_with_labels(table.schema, labels)
    return pa.table([*table.columns, from_numpy(labels)][: len(schema)], schema=schema)
