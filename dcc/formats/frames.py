"""What a pandas frame has that an Arrow table lacks: an index, and columns of Python objects.

An index with a name is a column. So is one of dates or text, under a name that no pattern matches.
An index of plain integers, or a stored range, is kept beside the table as its labels, and joins
it again in the output.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dcc.model.arrays import Ints, from_numpy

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


class Labels(NamedTuple):
    """An index of integers, one for each record."""

    values: Ints
    name: str | None = None

    def schema(self, schema: pa.Schema) -> pa.Schema:
        """Like pandas, it describes evenly spaced labels as a range, and gives others a column."""
        described, values, steps = (
            _described(schema.metadata or {}),
            self.values,
            np.diff(self.values),
        )
        start, step = int(values[0]) if len(values) else 0, int(steps[0]) if len(steps) else 1
        if step and (steps == step).all():
            ends = {"start": start, "stop": start + step * len(values), "step": step}
            described["index_columns"] = [{"kind": "range", "name": self.name, **ends}]
        else:
            names = chain([self.name], (f"__index_level_{level}__" for level in count()))
            field = next(n for n in names if isinstance(n, str) and n not in schema.names)
            types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
            described["columns"].append({"name": self.name, "field_name": field, **types})
            described["index_columns"], schema = [field], schema.append(pa.field(field, pa.int64()))
        metadata = (schema.metadata or {}) | {_PANDAS: json.dumps(described).encode()}
        return schema.with_metadata(metadata)

    def joined(self, table: pa.Table) -> pa.Table:
        """The table such that `to_pandas` gives it this index."""
        schema = self.schema(table.schema)
        return pa.table([*table.columns, from_numpy(self.values)][: len(schema)], schema=schema)


def is_frame(data: Any) -> bool:
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def own_frame(frame: Any) -> tuple[Any, Labels | None]:
    """A frame that its owner cannot overwrite, since Arrow will share its memory; and its labels."""
    pandas = sys.modules["pandas"]
    # From version 3 pandas copies on writing, for as long as a shallow copy is alive.
    frame = frame.copy(deep=int(pandas.__version__.partition(".")[0]) < 3)
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O" and _is_mixed(column := frame.iloc[:, place]):
            frame.isetitem(place, _as_text(column))
    index = frame.index
    if index.names == [None] and index.dtype.kind == "i" and not index.hasnans:
        return frame.reset_index(drop=True), Labels(index.to_numpy(np.int64))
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
    if kinds <= {"text"}:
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


def stored_labels(schema: pa.Schema, size: int) -> Labels | None:
    """The range that pandas stored in place of a column, unless it only counts the rows."""
    with suppress(ValueError, TypeError, KeyError, OverflowError):
        (index,) = _described(schema.metadata or {})["index_columns"]
        labels, name = range(index["start"], index["stop"], index["step"]), index["name"]
        if len(labels) == size and (name is not None or labels != range(size)):
            return Labels(np.arange(size) * labels.step + labels.start, name)
    return None
