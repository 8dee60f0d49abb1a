"""Counts a dataset's missing cells by column and reason."""

from __future__ import annotations

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from dcc.engine.dataset import Dataset
from dcc.engine.pieces import Opened
from dcc.model.missing import why_missing
from dcc.runtime.workers import Runtime

MISSING = pa.schema({"variable": pa.string(), "reason": pa.string(), "cells": pa.int64()})


def _count(opened: Opened) -> dict[tuple[int, str], int]:
    return {
        (place, tally["values"]): tally["counts"]
        for place, column in enumerate(opened.dictionary)
        if column.readable
        for tally in pc.value_counts(why_missing(opened.batch, column.name).drop_null()).to_pylist()
    }


def count_missing(dataset: Dataset, runtime: Runtime) -> pa.Table:
    total, names = Counter[tuple[int, str]](), dataset.columns
    for counts in dataset.map(runtime, "Counting", _count):
        total.update(counts)
    rows = [
        {"variable": names[place], "reason": reason, "cells": cells}
        for (place, reason), cells in sorted(total.items())
    ]
    return pa.Table.from_pylist(rows, MISSING)
