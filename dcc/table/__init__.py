"""The Table, which is a source and its patches, and the chunks in which tasks see it."""

from dcc.table.patch import EXCLUDED, Patch, cell_rows, overlay_of
from dcc.table.table import Chunk, OpenChunk, Table, open_table

__all__ = [
    "EXCLUDED",
    "Chunk",
    "OpenChunk",
    "Patch",
    "Table",
    "cell_rows",
    "open_table",
    "overlay_of",
]
