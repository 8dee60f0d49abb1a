"""Decides the type of each column of text, for `Dataset.table`, `--format` and a lake alike.

A declared type wins. Any other must hold every value, and keep different texts different.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from dcc.engine.infer import inferring
from dcc.errors import InputError
from dcc.model import arrays
from dcc.model.dictionary import Column
from dcc.model.keys import hash_texts
from dcc.model.values import lossless
from dcc.model.values.casts import MOST_DIGITS, Cast, cast_values, decimal_places, misfits
from dcc.model.values.cells import TOKENS, Cells
from dcc.model.values.dates import ISO
from dcc.model.values.lossless import Survey
from dcc.model.values.numbers import typed_number
from dcc.runtime.store import Store, Stored
from dcc.runtime.summaries import Summaries
from dcc.runtime.workers import Runtime
from dcc.table import OpenChunk, Table

R = TypeVar("R")
_NUMERIC = ("integer", "number", "decimal")
# The stored types that need no cast to be of a declared type.
_ALREADY: dict[str, Callable[[pa.DataType], bool]] = {
    "number": lambda kind: pa.types.is_floating(kind) or pa.types.is_decimal(kind),
    "boolean": pa.types.is_boolean,
    "date": pa.types.is_date,
    "datetime": pa.types.is_timestamp,
}


@dataclass(frozen=True, kw_only=True)
class Destination:
    """What the values are wanted for."""

    # Whether a missing code that is a value of its column's type stays, and is not emptied.
    keeps_codes: bool = False
    # Whether undeclared times that share one offset become times in that zone, and not text.
    keeps_zones: bool = False
    # Whether spaces group thousands without a declaration, as they did in 0.2.0.
    takes_spaces: bool = False
    # The columns of numbers that are to be decimals in any case.
    decimals: Collection[str] = ()


@dataclass(frozen=True)
class Typing:
    # The table with the formats that were inferred.
    table: Table
    # By column; one that stays as it is has none.
    casts: dict[str, Cast]
    surveys: dict[str, Survey]
    # The casts that were turned down because they would make one value of two texts.
    merging: dict[str, Cast]


def needs_cast(column: Column) -> bool:
    if column.storage is None or not column.declared_type:
        return column.storage is None
    if column.declared_type == "text":
        return column.readable and not column.holds_text
    return not _ALREADY.get(column.declared_type, lambda _: False)(column.storage)


def by_column(
    task: Callable[[Cells, Any], R], table: Table, wanted: Mapping[str, Any], runtime: Runtime
) -> dict[str, list[R]]:
    """`task(cells, wanted[name])` for each chunk of each wanted column."""
    parts = list(table.map(runtime, "Reading", partial(_each, task, wanted))) if wanted else []
    return {name: [part[place] for part in parts] for place, name in enumerate(wanted)}


def _each(task: Callable[[Cells, Any], R], wanted: Mapping[str, Any], opened: OpenChunk) -> list[R]:
    return [task(opened.batch[name], given) for name, given in wanted.items()]


def with_ids_as_text(table: Table) -> Table:
    """An id is text unless it is declared otherwise: 1.1 and 1.10 are two, and 007 keeps its zeros."""
    ids = (table.dictionary.by_key[key] for key in table.dictionary.id_keys)
    texts = (c.but(declared_type="text") for c in ids if not (c.declared_type or c.stored_as))
    return table.with_dictionary(table.dictionary.updated(texts))


def _survey(cells: Cells, _: None) -> Survey:
    return lossless.survey(lossless.with_digits(cells))


def column_casts(table: Table, destination: Destination, runtime: Runtime) -> Typing:
    """It keeps no values, so the table may be of any size."""
    table = with_ids_as_text(table)
    wanted = dict.fromkeys(column.name for column in table.dictionary if needs_cast(column))
    table, found = inferring(
        lambda one: (one, by_column(_survey, one, wanted, runtime)), table, (), runtime
    )
    return decide(table, found, destination, runtime)


def decide(
    table: Table, found: Mapping[str, Iterable[Survey]], destination: Destination, runtime: Runtime
) -> Typing:
    """From the survey of each chunk. The few columns that this leaves in doubt are read again."""
    surveys, casts, dictionary = {name: Survey() for name in found}, {}, table.dictionary
    for name, total in surveys.items():
        for part in found[name]:
            total.add(part)
        column = dictionary[name]
        if column.declared_type:
            _require_fit(column, total)
        _narrow(column, total, destination, isinstance(table.options.decimal, Mapping))
        cast = _cast(column, total, destination)
        if cast.type != "text" or cast.emptied or column.stored_as is not None:
            casts[name] = cast
    exact = {name: cast for name, cast in casts.items() if cast.type == "decimal"}
    for name, places in by_column(_places, table, exact, runtime).items():
        casts[name] = replace(exact[name], scale=min(max(places, default=0), MOST_DIGITS))
    doubtful = {
        name: cast
        for name, cast in casts.items()
        if cast.type != "text" and surveys[name].styles == set()
        # JSON says itself that 1.0 is the number 1.
        if not (dictionary[name].declared_type or dictionary[name].held_as == "bare")
    }
    task = partial(_spellings, runtime.store, doubtful)
    spelled = list(table.map(runtime, "Reading", task)) if doubtful else []
    merging = {
        name: casts.pop(name)
        for name in doubtful
        if any(
            _merges(some, runtime.store) for some in zip(*(p[name] for p in spelled), strict=True)
        )
    }
    for name in merging:
        if emptied := _emptied(dictionary[name], surveys[name], _as_text(name), destination):
            casts[name] = replace(_as_text(name), emptied=emptied)
    return Typing(table, {name: casts[name] for name in found if name in casts}, surveys, merging)


def _as_text(name: str) -> Cast:
    return Cast(column=name, type="text")


def _require_fit(column: Column, found: Survey) -> None:
    kind = column.declared_type
    if found.misfit:
        noun = "an integer" if kind == "integer" else f"a {kind}"
        formats = {"date": "date_format", "datetime": "date_format", "boolean": ""}
        option = formats.get(str(kind), "decimal")
        raise InputError(
            f"column '{column.name}' is declared as {kind}, but {found.misfit} is not {noun}. "
            + (f"Say how it is written with `{option}`, list" if option else "List")
            + " that value under `missing`, clean it first, or leave the column as text.",
            "TYPE_MISMATCH",
        )
    if None in found.zones and len(found.zones) > 1:
        raise InputError(
            f"column '{column.name}' is declared as {kind}, but only some of its times have an "
            "offset. Clean it first, or make it text under `types`.",
            "TYPE_MISMATCH",
        )


def _narrow(column: Column, found: Survey, destination: Destination, per_column: bool) -> None:
    """Takes out the types that only the whole column rules out."""
    codes = [typed_number(code) for code in found.missing]
    if found.types is None:
        kind = column.declared_type
        is_numeric = column.holds_doubles or any(code is not None for code in codes)
        found.types = {kind} if kind else {"integer", "number"} if is_numeric else set()
    if column.name in destination.decimals:
        found.types = {"decimal"}
    if column.declared_type:
        return
    # A decimal mark that is declared for the whole file does not make a number of a phone number.
    is_declared = column.decimal in (".", ",") and "decimal" not in column.inferred
    takes_spaces = destination.takes_spaces or (
        is_declared and (per_column or found.has_decimal_mark)
    )
    if found.has_spaces and not takes_spaces:
        found.types -= {"integer", "number"}
    if found.zone and not (destination.keeps_zones and len(found.zones) == 1):
        found.types.discard("datetime")
    if "number" in found.types and any(code and code % 1 for code in codes):
        found.types.discard("integer")


def _cast(column: Column, found: Survey, destination: Destination) -> Cast:
    cast = Cast(column=column.name, type=found.best)
    if cast.type in _NUMERIC and column.holds_text and column.decimal in (".", ","):
        cast = replace(cast, decimal=column.decimal)
    elif cast.type in _NUMERIC and found.has_decimal_mark:
        cast = replace(cast, decimal=".")
    elif cast.type in ("date", "datetime"):
        written, cutoff = lossless.date_format_of(column)
        cutoff = cutoff if "%y" in (written or ISO) else None
        zone = found.zone if cast.type == "datetime" else None
        cast = replace(cast, date_format=written or ISO, year_cutoff=cutoff, zone=zone)
    return replace(cast, emptied=_emptied(column, found, cast, destination))


def _emptied(column: Column, found: Survey, cast: Cast, to: Destination) -> tuple[str, ...]:
    texts = sorted(found.missing)
    if cast.type == "text":
        said = (*(column.missing or ()), *column.codes)
        return tuple(t for t in texts if not to.keeps_codes and (t not in TOKENS or t in said))
    if not to.keeps_codes or cast.type == "boolean":
        return tuple(texts)
    cells = Cells.of(arrays.texts(texts), cast.reading(column).but(stored_as=None))
    lost = misfits(cells, cast_values(cells, cast))
    if cast.type in _NUMERIC:  # As a number, the code 00 would be the answer 0.
        lost |= lossless.codes_among(cells.text)
    return tuple(text for text, is_lost in zip(texts, lost, strict=True) if is_lost)


def _places(cells: Cells, _: Cast) -> int:
    return decimal_places(cells)


def _spellings(
    store: Store, casts: Mapping[str, Cast], opened: OpenChunk
) -> dict[str, list[Stored]]:
    """Of the source's cells, and of those that a rule wrote: its `100` is no rival of `100.00`."""
    found, batch = dict[str, list[Stored]](), opened.batch
    positions = batch.positions_of(np.arange(batch.size))
    for name, cast in casts.items():
        changed = batch.overlay.changed.get(batch.dictionary[name].key)
        is_new = np.isin(positions, changed[0] if changed else [])
        for where in (~is_new, is_new):
            texts = lossless.spellings(batch[name].take(np.flatnonzero(where)), cast)
            hashes = [arrays.from_numpy(hash_texts(one)) for one in texts]
            found.setdefault(name, []).append(store.put(pa.table(hashes, ["value", "text"])))
    return found


def _merges(parts: Iterable[Stored], store: Store) -> bool:
    """Whether any value has two texts."""
    for bucket in Summaries([(part, 0) for part in parts], store).buckets("value"):
        values, texts = (arrays.to_numpy(bucket[name]) for name in ("value", "text"))
        order = np.argsort(values)
        if (arrays.run_starts(texts[order]) & ~arrays.run_starts(values[order])).any():
            return True
    return False


def checked_values(cells: Cells, cast: Cast) -> pa.Array:
    """The values of cells that are read as `cast.reading` says. Raises if one would be lost."""
    values = cast_values(cells, cast)
    if cast.type != "text" and values.null_count and (lost := misfits(cells, values)).any():
        message = f"column '{cast.column}': {cells.example(lost)} cannot be {cast.describe()}."
        advice = " Clean it first, or make the column text under `types`."
        raise InputError(message + advice, "TYPE_MISMATCH")
    return values


def under_casts(table: Table, casts: Iterable[Cast]) -> Table:
    """The table with these columns read as their casts say."""
    known = table.dictionary
    return table.with_dictionary(known.updated(c.reading(known[c.column]) for c in casts))
