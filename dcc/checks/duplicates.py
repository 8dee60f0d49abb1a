"""The check for records that repeat a key."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.checks.base import Check, Context, Fault, Names, listing
from dcc.checks.by_row import ByRow, positions
from dcc.checks.reading import filled
from dcc.checks.results import Hits, Unjudged, Yield
from dcc.model import arrays
from dcc.model.arrays import Mask, from_numpy, number_text, to_numpy
from dcc.model.batch import Batch
from dcc.model.dictionary import Dictionary
from dcc.model.keys import (
    BLANK,
    escape_part,
    hash_texts,
    join_digits,
    join_escaped,
    repeated_hashes,
)
from dcc.model.options import doc
from dcc.runtime.summaries import Summaries


class Unique(Check, frozen=True, kw_only=True, tag="unique"):
    """Finds records that repeat another's key. A key that is wholly missing repeats nothing."""

    variables: Annotated[
        Names | None, doc("The columns that together make the key; by default all.")
    ] = None
    variable: Annotated[str | None, doc("The key, where it is one column.")] = None
    keep: Annotated[
        Literal["first", "last", "none"], doc("Which record of each key is no finding.")
    ] = "first"

    default_dimension: ClassVar[str] = "uniqueness"
    column_keys: ClassVar[tuple[str, ...]] = ("variable", "variables")

    @property
    def cross_record(self) -> bool:
        return True

    def faults(self) -> Iterator[Fault]:
        if self.variable is not None and self.variables is not None:
            yield "variables", "give `variable` or `variables`, not both"

    def bind(self, dictionary: Dictionary) -> list[Self]:
        (bound,) = super().bind(dictionary)
        names = bound.variables or (
            (bound.variable,) if bound.variable else tuple(dictionary.names)
        )
        return [bound.but(variable=None, variables=names)]

    def describe(self) -> str:
        return f"repeats another record's {listing(self.variables or (), 4)}"

    def _keyless(self, batch: Batch, tokens_too: bool = False) -> Mask:
        keyless = np.ones(batch.size, bool)
        for name in self.variables or ():
            if keyless.any():
                keyless &= batch[name].missing if tokens_too else ~filled(batch[name])
        return keyless

    def _keys(self, batch: Batch) -> pa.Array:
        parts = []
        for of_digits, run in groupby(self.variables or (), lambda name: batch[name].only_digits):
            if of_digits:
                parts.append(join_digits([batch[name].numbers for name in run]))
            else:
                parts += [escape_part(batch.key(name)) for name in run]
        return join_escaped(parts, BLANK)

    def summarise(self, batch: Batch, context: Context) -> pa.Table:
        keys, places = self._keys(batch), np.flatnonzero(~self._keyless(batch))
        keys = keys if len(places) == batch.size else arrays.take(keys, places)
        hashes = from_numpy(hash_texts(keys))
        return pa.table({"hash": hashes, "key": keys, "position": positions(batch, places)})

    def fit(self, summaries: Summaries) -> ByRow:
        return ByRow.of(map(self._repeats, summaries.buckets("hash")), summaries.store)

    def _repeats(self, table: pa.Table) -> pa.Table:
        """Hashes name the suspects, and the keys themselves decide."""
        repeated = from_numpy(repeated_hashes(map(to_numpy, table["hash"].chunks)))
        suspects = table.select(["key", "row"]).filter(pc.is_in(table["hash"], repeated))
        codes, keys = arrays.encode(suspects["key"])
        rows = to_numpy(suspects["row"])
        del suspects  # One key may be in every record, and a bucket is then as long as the data.
        first, last = np.full(len(keys), np.iinfo(np.int64).max), np.zeros(len(keys), np.int64)
        np.minimum.at(first, codes, rows)
        np.maximum.at(last, codes, rows)
        other = (last if self.keep == "last" else first)[codes]
        if self.keep == "none":
            other[np.searchsorted(rows, first)] = last
        found = other != rows
        return pa.table({"row": from_numpy(rows[found]), "other": from_numpy(other[found])})

    def evaluate(self, batch: Batch, context: Context) -> Iterator[Yield]:
        places, verdicts = context.fitted.within(batch)
        yield Unjudged(int(np.count_nonzero(self._keyless(batch))))
        yield Hits(
            places=places,
            code="DUPLICATE",
            evidence=arrays.concat(
                f"same {listing(self.variables or (), 4)} as row ",
                number_text(to_numpy(verdicts["other"])),
            ),
            # Two people who both gave `NA` as their address need not be one person.
            doubtful=self._keyless(batch.take(places), tokens_too=True),
        )
