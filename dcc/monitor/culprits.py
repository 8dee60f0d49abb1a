"""The rows behind a result: how many there are, which they are, and what they hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.model import arrays
from dcc.model.arrays import Ints, Mask
from dcc.model.cells import MASKED
from dcc.model.dictionary import Column
from dcc.model.display import clipped
from dcc.model.keys import hash_texts, join_keys
from dcc.monitor.profiles import Delivery, hash_buckets
from dcc.monitor.scan import Part
from dcc.monitor.values import Values
from dcc.runtime.store import Store, Stored
from dcc.runtime.summaries import Summaries

_EXAMPLES = 5
_STIR = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Culprits:
    delivery: Delivery
    count: int
    # Gives their ascending positions in a part.
    positions: Callable[[Part], Ints]
    # The columns whose text is shown with each row.
    names: Sequence[str] = ()

    def pages(self) -> Iterator[tuple[Ints, pa.Array]]:
        """Rows with their exact text, which is masked if it is sensitive."""
        dictionary = self.delivery.scan.dataset.dictionary
        for part in self.delivery.scan.parts if self.count else ():
            if not len(found := self.positions(part)):
                continue
            texts = [
                arrays.take(part.values(dictionary[name]).raw, part.codes(dictionary[name])[found])
                for name in self.names
            ]
            shown = join_keys(texts) if texts else pa.nulls(len(found), arrays.TEXT)
            if self.delivery.hidden.intersection(self.names):
                shown = pc.if_else(shown.is_valid(), MASKED, shown)
            yield found + part.first_row, shown

    def examples(self) -> str:
        """A sentence that names the first few."""
        shown: list[str] = []
        for rows, texts in self.pages():
            shown += [
                str(row) if text is None else f"{row} ({clipped(text, 60)!r})"
                for row, text in zip(rows[:_EXAMPLES], texts[:_EXAMPLES].to_pylist(), strict=True)
            ]
            if len(shown) >= min(_EXAMPLES, self.count):
                break
        more = f" and {self.count - _EXAMPLES:,} more" if self.count > _EXAMPLES else ""
        return f"{'Row' if self.count == 1 else 'Rows'} {', '.join(shown[:_EXAMPLES])}{more}."


def cells_where(
    delivery: Delivery, name: str, test: Callable[[Values], Mask], count: int | None = None
) -> Culprits:
    """The cells of a column whose text meets a test. `count` saves counting them again."""
    column = delivery.scan.dataset.dictionary[name]

    def positions(part: Part) -> Ints:
        met = test(part.values(column))
        return np.flatnonzero(met[part.codes(column)] if met.any() else met)

    if count is None:
        count = sum(values.count(test(values)) for values in delivery.scan.values(name))
    return Culprits(delivery, count, positions, [name])


def rows_at(delivery: Delivery, rows: Ints, names: Sequence[str] = ()) -> Culprits:
    def positions(part: Part) -> Ints:
        start, stop = rows.searchsorted([part.first_row, part.first_row + part.size])
        return rows[start:stop] - part.first_row

    return Culprits(delivery, len(rows), positions, names)


def _row_hashes(columns: Sequence[Column], store: Store, part: Part) -> Stored:
    hashes = np.zeros(part.size, np.uint64)
    for column in columns:
        hashes *= _STIR
        hashes += hash_texts(part.values(column).filled)[part.codes(column)]
    return store.put(pa.table({"hash": arrays.from_numpy(hashes)}))


def _suspects(
    columns: Sequence[Column], suspect: Ints, store: Store, item: tuple[Part, Stored]
) -> Stored:
    part, hashes = item
    found = np.flatnonzero(arrays.locate(suspect, arrays.to_numpy(hashes.get()["hash"]))[1])
    texts = [
        arrays.take(part.values(column).filled, part.codes(column)[found])
        for column in (columns if len(found) else ())
    ]
    keys = join_keys(texts) if texts else arrays.texts([])
    return store.put(pa.table({"key": keys, "position": arrays.from_numpy(found)}))


def repeated_rows(delivery: Delivery, names: Sequence[str]) -> Ints:
    """The ascending rows that equal an earlier one in these columns. Missing is a value."""
    scan, none = delivery.scan, np.empty(0, np.int64)
    runtime, dictionary, store = scan.runtime, scan.dataset.dictionary, scan.runtime.store
    variety = {name: delivery.columns[name].figures.distinct for name in names}
    if delivery.rows in variety.values():
        return none
    # The most varied columns tell nearly all rows apart. Only the rest have their text compared.
    telling, combinations = [], 1
    for name in sorted(names, key=lambda name: -variety[name]):
        if combinations <= delivery.rows**2:
            telling.append(dictionary[name])
            combinations *= max(variety[name], 1)
    hashes = list(runtime.map("Comparing rows", partial(_row_hashes, telling, store), scan.parts))
    ordered = (np.sort(arrays.to_numpy(bucket["hash"])) for bucket in hash_buckets(hashes, store))
    suspect = np.sort(np.concatenate([some[~arrays.run_starts(some)] for some in ordered]))
    if not len(suspect):
        return none
    task = partial(_suspects, [dictionary[name] for name in names], suspect, store)
    keys = runtime.map("Comparing rows", task, list(zip(scan.parts, hashes, strict=True)))
    parts = [(stored, part.first_row) for stored, part in zip(keys, scan.parts, strict=True)]
    found = [
        arrays.to_numpy(bucket["row"])[arrays.occurrence(arrays.encode(bucket["key"])[0]) > 0]
        for bucket in Summaries(parts, store).buckets("key")
    ]
    return np.sort(np.concatenate(found))
