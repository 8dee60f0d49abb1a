"""Scores answers against a key."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.checks.base import Context
from dcc.checks.results import NotAdministered
from dcc.errors import plural
from dcc.formats.side_table import SideTable
from dcc.model import arrays
from dcc.model.arrays import Numbers
from dcc.model.batch import Batch
from dcc.model.dictionary import Column, Dictionary
from dcc.model.keys import duplicated
from dcc.model.options import doc
from dcc.model.provenance import SideFile
from dcc.model.values.cells import Cells
from dcc.model.values.numbers import typed_number
from dcc.steps import side_columns
from dcc.steps.base import (
    Compiled,
    Effect,
    NewColumn,
    NewValues,
    Reshape,
    Step,
    Transform,
    distinct,
)

OmitPolicy: TypeAlias = Literal["zero", "na"]
TOTAL = "total_score"
_SEPARATOR = re.compile(r"[\s,;|]+")
# Enough for any score, and few enough that 0.1 + 0.2 is 0.3.
_DIGITS = 10


class Item(NamedTuple):
    name: str
    key: str
    multiple: bool
    points: float
    partial: bool

    @property
    def column(self) -> str:
        return f"{self.name}_score"

    def earned(self, cells: Cells) -> Numbers:
        if not self.multiple and (number := typed_number(self.key)) is not None:
            return cells.among([number]) * self.points
        codes, answers = distinct(cells)
        return np.round(self.points * self._credit(answers), _DIGITS).take(codes)

    def _credit(self, answers: Cells) -> Numbers:
        """The share of the points that each answer earns."""
        if not self.multiple:
            return arrays.to_mask(pc.equal(pc.utf8_lower(answers.text), self.key.lower()))
        key = _picks(self.key, True)
        by_letter = all(len(option) == 1 for option in key)
        picked = [_picks(answer or "", by_letter) for answer in answers.text.to_pylist()]
        if not self.partial:
            return np.array([picks == key for picks in picked], np.float64)
        net = np.array([len(picks & key) - len(picks - key) for picks in picked], np.float64)
        return np.maximum(net / len(key), 0)


def _picks(text: str, by_letter: bool) -> set[str]:
    """The options in `A,C` or `A C`; with `by_letter`, also in `AC`."""
    parts = [part for part in _SEPARATOR.split(text.lower()) if part]
    return set(parts[0] if by_letter and len(parts) == 1 else parts)


class Scoring(Transform, frozen=True, kw_only=True, tag="score"):
    """Fills the score of each item, and their total."""

    file: SideFile
    items: tuple[Item, ...]
    omit_policy: OmitPolicy

    def columns(self) -> tuple[str, ...]:
        return tuple(item.name for item in self.items)

    def describe(self) -> str:
        return f"{plural(len(self.items), 'item')} scored by {PurePosixPath(self.file.name).name}"

    def apply(self, batch: Batch, context: Context) -> Iterator[Effect]:
        total, any_scored = np.zeros(batch.size), np.zeros(batch.size, bool)
        for item in self.items:
            points, scored = item.earned(batch[item.name]), np.ones(batch.size, bool)
            if self.omit_policy == "na":
                # An answer such as `NA` is one where the key says so.
                scored = ~batch[item.name].missing | (points > 0)
            if (skipped := batch.not_administered(item.name)) is not None:
                scored &= ~skipped
                points[skipped] = 0
                yield NotAdministered(item.column, skipped)
            total += points
            any_scored |= scored
            yield NewValues(item.column, arrays.from_numpy(points, scored))
        yield NewValues(TOTAL, arrays.from_numpy(np.round(total, _DIGITS - 1), any_scored))


def _items(file: SideFile, dictionary: Dictionary) -> list[Item]:
    table = SideTable(file)
    table.require(["item", "key"])
    side_columns.refuse_empty(table)
    names = side_columns.data_columns(table, "item", dictionary)
    table.fault(duplicated(arrays.texts(names)), "item", "this item is already listed")
    keys = side_columns.filled(table, "key").to_pylist()
    multiple = side_columns.choice(table, "type", ("single", "multiple"), "single") == 1
    table.fault(
        multiple & np.array([k is not None and not _picks(k, True) for k in keys], bool),
        "key",
        "it names no option",
    )
    if table.values("key").column.locale in ("comma", "unsure"):
        keys = [
            k if several or k is None else re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", k)
            for k, several in zip(keys, multiple, strict=True)
        ]
    written = table.values("points") if table.has("points") else table.optional("points")
    points = np.where(written.missing, 1, written.numbers.floats())
    table.fault(~(points >= 0), "points", "expected a number, 0 or more")
    partial = side_columns.flags(table, "partial")
    table.fault(partial & ~multiple, "partial", "only an item of the type multiple has parts")
    table.finish()
    rows = zip(names, keys, multiple.tolist(), points.tolist(), partial.tolist(), strict=True)
    return [Item(*row) for row in rows]  # type: ignore[arg-type]


class Score(Step, frozen=True, kw_only=True):
    """Adds `ITEM_score` for each item of a key, and `total_score`."""

    score: Annotated[
        SideFile, doc("The key: a table of `item`, `key`, `type`, `points` and `partial`.")
    ]
    omit_policy: Annotated[
        OmitPolicy, doc("What an item earns that was administered and not answered.")
    ] = "zero"

    kind: ClassVar[str] = "score"

    def compile(self, dictionary: Dictionary, number: int) -> Compiled:
        items = tuple(_items(self.score, dictionary))
        scoring = Scoring(
            id=f"score{number}", file=self.score, items=items, omit_policy=self.omit_policy
        )

        def new(name: str, inputs: tuple[str, ...], method: str) -> NewColumn:
            column = Column(key=-1, name=name, stored_as=pa.field(name, pa.float64()))
            return NewColumn(column, inputs, method, scoring.id)

        added = [
            new(item.column, (item.name,), f"{item.name} by the key, out of {item.points:g}")
            for item in items
        ]
        total = new(TOTAL, scoring.columns(), f"the sum over {plural(len(items), 'item')}")
        return Compiled((scoring,), Reshape(add=(*added, total)))
