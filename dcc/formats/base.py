"""What the engine asks of a format."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from dcc.errors import InputError
from dcc.formats.blob import Blob
from dcc.model.arrays import Mask
from dcc.model.batch import Block, Overlay
from dcc.model.dictionary import MAX_COLUMNS, Column, Dictionary
from dcc.model.options import VALUE_OPTIONS, ReadOptions
from dcc.model.provenance import Diagnostic, Provenance
from dcc.runtime.output import Sink
from dcc.runtime.store import Store

MAX_RECORD = 64 << 20
_MOST_EXPANSION, _MOST_EXPANDED = 1000, 1 << 30


class Rendered(NamedTuple):
    """One partition's share of the two output files, in the form that the format's writer takes."""

    cleaned: Any
    excluded: Any


class Partition(ABC):
    """A small picklable description of some consecutive records."""

    @abstractmethod
    def load(self) -> Block: ...

    def outline(self) -> Block:
        """A block that is checked like any other, but will not be asked for cells."""
        return self.load()

    def knowing(self, block: Block, store: Store) -> Partition:
        """This partition with whatever its block found out that saves `render` some work."""
        return self

    @abstractmethod
    def render(self, dictionary: Dictionary, overlay: Overlay) -> Rendered:
        """The kept records with the columns of `schema`, and the excluded ones as they were."""

    def unfit(self, column: Column, text: pa.Array) -> tuple[Mask, str] | None:
        """Which new values the file cannot hold, apart from the column's type, and why."""
        return None


class Writer(Protocol):
    def write(self, part: Any) -> None: ...

    def close(self) -> str:
        """Finish the file, and give its content hash."""


class Source(ABC):
    """An input whose layout is known. Opening one reads as little as the format allows."""

    name: str
    # The cleaned file's extension, with its dot.
    suffix: str
    columns: tuple[Column, ...]
    # Every decision about the layout, such that reading with these options needs no guess.
    options: ReadOptions
    diagnostics: tuple[Diagnostic, ...] = ()
    # See `Dictionary.elsewhere`.
    elsewhere: Mapping[str, int] = {}
    # Whether equal content means equal bytes, whatever the library versions.
    spliced = False
    # Whether a record with no values reads as no record.
    skips_empty_rows = False
    # Whether a loaded column costs enough to be worth keeping for a second pass.
    slow_to_load = True
    # The distributions, besides pyarrow, that read or write this format.
    libraries: tuple[str, ...] = ()

    @abstractmethod
    def partitions(self, chunk_size: int | None, store: Store) -> Iterator[Partition]:
        """At least one partition, of `chunk_size` records each where that is given."""

    @abstractmethod
    def provenance(self) -> Provenance:
        """The identity of the bytes or values that `partitions` handed out."""

    @abstractmethod
    def writer(self, sink: Sink, dictionary: Dictionary, timestamp: datetime) -> Writer:
        """A writer for the parts that this source's partitions render."""

    def reopen(self, options: ReadOptions) -> Source:
        """The same input under other layout options. What is not a file has no layout."""
        return self

    def typed_schema(self, dictionary: Dictionary) -> pa.Schema | None:
        """The Arrow schema for the columns of `schema`, if the source is one of typed columns."""
        return None

    @property
    def dictionary(self) -> Dictionary:
        return Dictionary(self.columns, len(self.columns), elsewhere=self.elsewhere)


def refuse_options(options: ReadOptions, name: str, *allowed: str) -> None:
    """An option that a format would ignore is a mistake worth telling."""
    if foreign := sorted(options.given().keys() - VALUE_OPTIONS - {"format", *allowed}):
        raise InputError(f"the read option `{foreign[0]}` does not apply to {name}.", "OPTION")


def check_width(count: int, name: str) -> None:
    if count > MAX_COLUMNS:
        message = f"{name} has {count:,} columns; the limit is {MAX_COLUMNS:,}."
        raise InputError(message, "LIMIT_EXCEEDED")


def check_expansion(size: int, packed: Blob) -> None:
    if size > max(_MOST_EXPANDED, _MOST_EXPANSION * packed.size):
        raise InputError(
            f"{packed.name} expands more than {_MOST_EXPANSION:,}-fold and past 1 GB, which is the "
            "limit. Unpack it yourself, or in a workbook clear any stray cell far from the table.",
            "LIMIT_EXCEEDED",
        )


def file_provenance(blob: Blob, sha256: str, options: ReadOptions) -> Provenance:
    """`options` are a source's own, which name its format."""
    return Provenance(
        kind="file",
        format=options.format or "",
        path=blob.path,
        sha256=sha256,
        size=blob.size,
        options=options,
    )


def format_loss(message: str, column: str | None = None) -> Diagnostic:
    """Something in the input that the cleaned file will lack. The audit log records it."""
    return Diagnostic("FORMAT_LOSS", message, "warn", column)


def name_diagnostics(written: Sequence[str], names: Sequence[str]) -> list[Diagnostic]:
    """What was done about blank and repeated names."""
    found = []
    for place, (was, name) in enumerate(zip(written, names, strict=True), 1):
        if not was.strip():
            found.append(
                Diagnostic(
                    "BLANK_NAME",
                    f"Column {place} has no name; it is called '{name}'.",
                    "warn",
                    name,
                )
            )
        elif was.strip() != name:
            found.append(
                Diagnostic(
                    "REPEATED_NAME",
                    f"Column {place} repeats the name '{was.strip()}'; it is called '{name}'.",
                    "warn",
                    name,
                )
            )
    if len(names) == 1:
        found.append(Diagnostic("ONE_COLUMN", "The table has only one column.", "warn"))
    return found
