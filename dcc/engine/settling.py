"""Consults whole columns about their spelling of numbers and dates, when a cell calls for it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from dcc.engine.dataset import Dataset
from dcc.engine.pieces import Opened
from dcc.model import arrays
from dcc.model.dictionary import Dictionary
from dcc.model.values import formats
from dcc.model.values.cells import Cells
from dcc.model.values.dates import ISO
from dcc.runtime.store import Store, Stored
from dcc.runtime.workers import Runtime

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
    aspect: formats.Aspect, names: list[str], kept: Sequence[int], store: Store, opened: Opened
) -> tuple[list[Counter[str]], Stored | None]:
    return [_votes_of(aspect, opened.batch[name]) for name in names], opened.keep(kept, store)


def settle(
    dataset: Dataset,
    aspect: formats.Aspect,
    names: Iterable[str],
    runtime: Runtime,
    kept: Sequence[int] = (),
) -> Dataset:
    """The dataset with that aspect of these columns decided, and the columns `kept` at hand."""
    dictionary, caches = dataset.dictionary, []
    tallies = {name: Counter[str]() for name in names if getattr(dictionary[name], aspect) is None}
    task = partial(_votes, aspect, list(tallies), kept, runtime.store)
    for votes, cache in dataset.map(runtime, "Reading", task):
        caches.append(cache)
        for tally, more in zip(tallies.values(), votes, strict=True):
            tally.update(more)
    settled = (formats.infer(aspect, dictionary[name], tally) for name, tally in tallies.items())
    return replace(
        dataset.with_caches(caches, runtime.store), dictionary=dictionary.updated(settled)
    )


def settling(
    work: Callable[[Dataset], R], dataset: Dataset, used: Iterable[str], runtime: Runtime
) -> R:
    """`work(dataset)`, started again whenever one of the `used` columns needs settling first."""
    textual = [name for name in used if dataset.dictionary[name].holds_text]
    while True:
        try:
            return work(dataset)
        except formats.FormatUnknown as need:
            # Where one column has decimal commas, others will: one pass settles them all.
            names = [
                dataset.dictionary.by_key[need.key].name,
                *(textual if need.aspect == "decimal" else ()),
            ]
            keys = [
                *(dataset.dictionary[name].key for name in textual),
                *dataset.dictionary.id_keys,
            ]
            dataset = settle(dataset, need.aspect, names, runtime, dataset.worth_keeping(keys))


def carried_over(settled: Dictionary, original: Dictionary) -> Dictionary:
    """Keeps the spellings that were found, and reopens columns that the next step may see anew."""
    undecided = (formats.PLAIN, formats.AMBIGUOUS, ISO)
    for aspect in ("decimal", "date_format"):
        reopened = [
            column.but(**{aspect: getattr(original.by_key[column.key], aspect)})
            for column in settled
            if getattr(column, aspect) in undecided
        ]
        settled = settled.updated(reopened) if reopened else settled
    return settled
