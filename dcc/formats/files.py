"""What typed formats share when they come from one file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from dcc.errors import InputError
from dcc.formats.base import Source, file_provenance
from dcc.formats.blob import Blob
from dcc.formats.tables import ColumnarSource
from dcc.model.options import ReadOptions
from dcc.model.provenance import Provenance


class ColumnarFile(ColumnarSource):
    """A subclass names its `format` and usual `suffix`, and calls `describe` with its schema."""

    format: str

    def __init__(self, blob: Blob, options: ReadOptions) -> None:
        self.blob, self.name = blob, blob.name
        self.options = ReadOptions(format=self.format).over(options)
        if options.format is None:
            self.suffix = os.path.splitext(blob.name)[1].lower()

    def provenance(self) -> Provenance:
        return file_provenance(self.blob, self.blob.sha256, self.options)

    def reopen(self, options: ReadOptions) -> Source:
        return type(self)(self.blob, options)


@contextmanager
def decoding(blob: Blob, format_name: str) -> Iterator[None]:
    """Turns Arrow's complaints about a file into an error that names it."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, MemoryError):
            raise
        blob.confirm_unchanged()
        message = f"{blob.name} cannot be read as {format_name}: {error}"
        if not blob.name.lower().endswith(format_name.lower()):
            message += " The read option `format` is the input's; to convert, use `out_format`."
        raise InputError(message, "INPUT_MALFORMED") from error
    blob.confirm_unchanged()
