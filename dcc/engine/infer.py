"""Infers a column's number or date format from all its cells, once some cell calls for it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from dcc.model import arrays
from dcc.model.dictionary import Dictionary
from dcc.model.values import formats
from dcc.model.values.cells import Cells
from dcc.model.values.dates import ISO
from dcc.runtime.store import Store, Stored
from dcc.runtime.workers import Runtime
from dcc.table import OpenChunk, Table

R = TypeVar("R")


def _votes_of(aspect: formats.Aspect, cells: Cells) -> Counter[str]:
    if cells.only_digits:
        return Counter()
    codes, text = (
        arrays.encode(cells.text)
        if cells.coded is None
        else (cells.coded.codes, cells.distinct.text)
    )
    return formats.votes(aspect, text, np.bincount(codes, minlength=len(text)))


def _votes(
    aspect: formats.Aspect, names: list[str], cached: Sequence[int], store: Store, opened: OpenChunk
) -> tuple[list[Counter[str]], Stored | None]:
    return [_votes_of(aspect, opened.batch[name]) for name in names], opened.cache(cached, store)


def infer_formats(
    table: Table,
    aspect: formats.Aspect,
    names: Iterable[str],
    runtime: Runtime,
    cached: Sequence[int] = (),
) -> Table:
    """The table with that aspect of these columns decided, and the columns `cached` at hand."""
    dictionary, caches = table.dictionary, []
    tallies = {name: Counter[str]() for name in names if getattr(dictionary[name], aspect) is None}
    task = partial(_votes, aspect, list(tallies), cached, runtime.store)
    for votes, cache in table.map(runtime, "Reading", task):
        caches.append(cache)
        for tally, more in zip(tallies.values(), votes, strict=True):
            tally.update(more)
    inferred = (formats.infer(aspect, dictionary[name], tally) for name, tally in tallies.items())
    return replace(
        table.with_caches(caches, runtime.store), dictionary=dictionary.updated(inferred)
    )


def inferring(work: Callable[[Table], R], table: Table, used: Iterable[str], runtime: Runtime) -> R:
    """`work(table)`, started again whenever one of the `used` columns needs its format inferred."""
    textual = [name for name in used if table.dictionary[name].holds_text]
    while True:
        try:
            return work(table)
        except formats.FormatUnknown as need:
            # Where one column has decimal commas, others will: one pass infers them all.
            names = [
                table.dictionary.by_key[need.key].name,
                *(textual if need.aspect == "decimal" else ()),
            ]
            keys = [
                *(table.dictionary[name].key for name in textual),
                *table.dictionary.id_keys,
            ]
            table = infer_formats(table, need.aspect, names, runtime, table.worth_keeping(keys))


def carried_over(inferred: Dictionary, original: Dictionary) -> Dictionary:
    """Keeps the formats that were found, and reopens columns that the next step may see anew."""
    undecided = (formats.PLAIN, formats.AMBIGUOUS, ISO)
    for aspect in ("decimal", "date_format"):
        reopened = [
            column.but(**{aspect: getattr(original.by_key[column.key], aspect)})
            for column in inferred
            if getattr(column, aspect) in undecided
        ]
        inferred = inferred.updated(reopened) if reopened else inferred
    return inferred
