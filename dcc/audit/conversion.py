"""Writes the cleaned data in another format than the input's.

Text columns get the types that `Dataset.table` would give them, less any that would lose a value.
They follow from the data and the read options alone, so `verify` arrives at the same ones.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

import pyarrow as pa

from dcc.engine import Dataset, OutputFile, column_kinds
from dcc.errors import plural
from dcc.formats.base import Rendered, Source, Target, format_loss
from dcc.formats.parquet import ParquetWriter
from dcc.formats.registry import target_for, written_format
from dcc.model import arrays
from dcc.model.batch import Batch, Overlay
from dcc.model.dictionary import Column, Dictionary
from dcc.model.options import ReadOptions
from dcc.model.provenance import Diagnostic
from dcc.model.values import inference
from dcc.model.values.cells import TOKENS
from dcc.model.values.inference import ARROW_TYPES, Kind
from dcc.runtime.workers import Runtime
from dcc.table import Chunk, OpenChunk


def target_of(pinned: ReadOptions, out_format: str | None) -> Target | None:
    """None if the input is in that format already, and so keeps its bytes."""
    if out_format is None:
        return None
    target = target_for(out_format)
    is_same = written_format(pinned) == target.name and pinned.delimiter in (None, ",")
    return None if is_same else target


def excludes_to_parquet(pinned: ReadOptions, target: Target | None) -> bool:
    """Writing SPSS or Stata needs an extra, which whoever converts from them need not have."""
    needs_extra = ("sav", "dta")
    return bool(target and written_format(pinned) in needs_extra and target.name not in needs_extra)


def _undeclared(source: Source, target: Target) -> list[Diagnostic]:
    """What the input says besides its values, and the target will not."""
    found = []
    for what, keeps in (("labels", target.keeps_labels), ("missing codes", target.keeps_codes)):
        if lost := [column.name for column in source.columns if not keeps(column)]:
            names = ", ".join(lost[:10]) + ", ..." * (len(lost) > 10)
            found.append(
                f"The {target.name} file does not declare the {what} in full for: {names}."
            )
    if skip := source.options.skip:
        found.append(f"The {target.name} file lacks the {plural(skip, 'line')} above the header.")
    return list(map(format_loss, found))


def _emptied(tokens: dict[str, int], target: Target) -> list[Diagnostic]:
    return [
        format_loss(
            f"The {target.name} file leaves {plural(count, 'cell')} of '{name}' empty that held "
            "a token such as NA.",
            name,
        )
        for name, count in tokens.items()
        if count
    ]


@dataclass(frozen=True)
class Conversion:
    target: Target
    # How the cells are read, and what each column of text becomes.
    dictionary: Dictionary
    kinds: dict[str, Kind]
    # The columns as they are written.
    columns: tuple[Column, ...]
    original: Dictionary
    # What the input holds and the new file lacks. The audit log records it.
    losses: tuple[Diagnostic, ...]

    def values(self, batch: Batch, column: Column) -> pa.Array:
        cells, kind = batch[column.name], self.kinds.get(column.name)
        return inference.convert(cells, kind) if kind in ARROW_TYPES else cells.stored

    def as_read(self, batch: Batch, name: str) -> pa.Array:
        column = next(column for column in self.columns if column.name == name)
        return self.target.as_read(self.values(batch, column), column)

    def files(self, source: Source, timestamp: datetime, excluded: OutputFile) -> list[OutputFile]:
        """The name of the cleaned and of the excluded file, and how each is opened."""
        cleaned = partial(self.target.open, columns=self.columns, timestamp=timestamp)
        if excludes_to_parquet(source.options, self.target):
            stored = source.output_schema(self.original)
            writer = partial(ParquetWriter, schema=stored, columns=source.columns)
            excluded = OutputFile("excluded.parquet", writer)
        return [OutputFile(f"cleaned{self.target.suffix}", cleaned), excluded]

    def render(self, chunk: Chunk) -> Rendered:
        with OpenChunk(chunk, self.dictionary) as opened:
            batch, gone = opened.batch, Overlay(opened.overlay.excluded)
            table = pa.table([self.values(batch, c) for c in self.columns], self.dictionary.names)
            cleaned = self.target.encode(table, self.columns, batch.rows)
            return Rendered(cleaned, chunk.partition.render(self.original, gone).excluded)


def conversion(dataset: Dataset, out_format: str | None, runtime: Runtime) -> Conversion | None:
    """None where the cleaned file keeps the input's format."""
    if (target := target_of(dataset.source.options, out_format)) is None:
        return None
    first = dataset.history[0].table if dataset.history else dataset
    as_given = dataset.source.dictionary.with_options(dataset.provenance.options).by_key

    def as_read(column: Column) -> Column:
        given = as_given.get(column.key, column)
        # A declared code stays in the data. Only the likes of `NA` become a typed column's null.
        tokens = given.missing and tuple(word for word in given.missing if word in TOKENS)
        is_text = given.declared_type == "text" or column.key in first.dictionary.id_keys
        return given.but(
            name=column.name,
            missing=tokens,
            codes={},
            code_range=None,
            declared_type="text" if is_text else None,
        )

    dictionary = replace(dataset.dictionary, columns=tuple(map(as_read, dataset.dictionary)))
    kinds: dict[str, Kind] = {}
    losses = _undeclared(dataset.source, target)
    if target.name != "csv":
        dictionary, kinds, tokens = column_kinds(dataset.with_dictionary(dictionary), runtime)
        losses += _emptied(tokens, target)
    columns = tuple(
        column.but(
            stored_as=pa.field(
                column.name, ARROW_TYPES.get(kinds.get(column.name, "text"), arrays.TEXT)
            )
            if column.stored_as is None
            else column.stored_as.with_name(column.name)
        )
        for column in dataset.dictionary
    )
    return Conversion(target, dictionary, kinds, columns, dataset.source.dictionary, tuple(losses))
