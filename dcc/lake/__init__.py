"""Checks kept as views in a DuckLake, gated loads, and cleaning in place."""

from dcc.lake.api import Lake, attach
from dcc.lake.gate import ChecksFailed, Commit

__all__ = ["ChecksFailed", "Commit", "Lake", "attach"]
