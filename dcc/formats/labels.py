"""Labels and missing codes in an Arrow field's metadata, where Parquet and Feather keep them."""

from __future__ import annotations

import msgspec
import pyarrow as pa

from dcc.errors import InputError
from dcc.model.dictionary import Column

_KEY = b"dcc.labels"
_VERSION = 1


class _Labels(msgspec.Struct, omit_defaults=True):
    version: int
    label: str | None = None
    value_labels: dict[str, str] = {}
    codes: dict[str, str] = {}
    # As text, since either end may be infinite.
    code_range: tuple[str, str] | None = None


def labelled(field: pa.Field, column: Column) -> pa.Field:
    """The field with the column's labels and codes."""
    bounds = column.code_range and (repr(column.code_range[0]), repr(column.code_range[1]))
    labels = _Labels(_VERSION, column.label, column.value_labels, column.codes, bounds)
    if labels == _Labels(_VERSION):
        return field
    return field.with_metadata((field.metadata or {}) | {_KEY: msgspec.json.encode(labels)})


def described(column: Column) -> Column:
    """The column with the labels and codes that its field holds."""
    stored = (column.stored_as.metadata or {}).get(_KEY)
    if stored is None:
        return column
    try:
        labels = msgspec.json.decode(stored, type=_Labels)
        bounds = labels.code_range and (float(labels.code_range[0]), float(labels.code_range[1]))
    except ValueError:
        labels = _Labels(0)
    if labels.version != _VERSION:
        message = f"this release cannot read the labels of column '{column.name}'. Upgrade dcc."
        raise InputError(message, "INPUT_MALFORMED")
    return column.but(
        label=labels.label, value_labels=labels.value_labels, codes=labels.codes, code_range=bounds
    )
