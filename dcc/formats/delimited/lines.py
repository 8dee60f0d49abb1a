"""Whole records as delimited text, for data that has no bytes of that layout to keep."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from dcc.formats.delimited.quotes import Dialect
from dcc.formats.delimited.splice import as_fields
from dcc.model import arrays
from dcc.model.arrays import Bytes


def as_lines(columns: Sequence[pa.Array], dialect: Dialect) -> Bytes:
    parts: list[str | pa.Array] = []
    for text in columns:
        # An empty line at the end of a one-column file would not be a record.
        quoted = ~arrays.present(text) if len(columns) == 1 else False
        parts += [as_fields(text, dialect, quoted), chr(dialect.delimiter)]
    return arrays.content(arrays.concat(*parts[:-1], chr(dialect.newline)))
