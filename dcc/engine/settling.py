"""Consults whole columns about their spelling of numbers and dates, when a cell calls for it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeVar

from dcc.engine.dataset import Dataset
from dcc.engine.pieces import Opened
from dcc.model import spelling
from dcc.model.dates import ISO
from dcc.model.schema import Schema
from dcc.runtime.workers import Runtime

R = TypeVar("R")


def _votes(aspect: spelling.Aspect, names: list[str], opened: Opened) -> list[Counter[str]]:
    columns = (opened.batch[name] for name in names)
    return [
        Counter() if cells.only_digits else spelling.votes(aspect, cells.text) for cells in columns
    ]


def settle(
    dataset: Dataset, aspect: spelling.Aspect, names: Iterable[str], runtime: Runtime
) -> Dataset:
    """The dataset with that aspect of these columns decided."""
    schema = dataset.schema
    tallies = {name: Counter[str]() for name in names if getattr(schema[name], aspect) is None}
    for votes in dataset.map(runtime, "Reading", partial(_votes, aspect, list(tallies))):
        for tally, more in zip(tallies.values(), votes, strict=True):
            tally.update(more)
    settled = (spelling.settle(aspect, schema[name], tally) for name, tally in tallies.items())
    return replace(dataset, schema=schema.updated(settled))


def settling(
    work: Callable[[Dataset], R], dataset: Dataset, used: Iterable[str], runtime: Runtime
) -> R:
    """`work(dataset)`, started again whenever one of the `used` columns needs settling first."""
    textual = [name for name in used if dataset.schema[name].holds_text]
    while True:
        try:
            return work(dataset)
        except spelling.Unsettled as need:
            # Where one column has decimal commas, others will: one pass settles them all.
            names = [
                dataset.schema.by_key[need.key].name,
                *(textual if need.aspect == "decimal" else ()),
            ]
            dataset = settle(dataset, need.aspect, names, runtime)


def carried_over(settled: Schema, original: Schema) -> Schema:
    """Keeps the spellings that were found, and reopens columns that the next step may see anew."""
    undecided = (spelling.PLAIN, spelling.AMBIGUOUS, ISO)
    for aspect in ("decimal", "date_format"):
        reopened = [
            column.but(**{aspect: getattr(original.by_key[column.key], aspect)})
            for column in settled
            if getattr(column, aspect) in undecided
        ]
        settled = settled.updated(reopened) if reopened else settled
    return settled
