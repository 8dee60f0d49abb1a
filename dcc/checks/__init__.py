"""The checks, one file per family. The names here are all that a check of one's own needs."""

from dcc.checks.base import CellCheck, Check, Context, Fault, Names
from dcc.checks.results import Conclusions, Hits, Measure, Unjudged, Yield, on_cells, unreadable
from dcc.model.arrays import concat, from_numpy, number_text, to_mask, to_numpy
from dcc.model.batch import Batch
from dcc.model.options import doc
from dcc.model.provenance import SideFile
from dcc.model.values.cells import Cells
from dcc.runtime.summaries import Summaries

__all__ = [
    "Batch",
    "CellCheck",
    "Cells",
    "Check",
    "Conclusions",
    "Context",
    "Fault",
    "Hits",
    "Measure",
    "Names",
    "SideFile",
    "Summaries",
    "Unjudged",
    "Yield",
    "concat",
    "doc",
    "from_numpy",
    "number_text",
    "on_cells",
    "to_mask",
    "to_numpy",
    "unreadable",
]
