"""A delivery's statistics, column by column, from its scan."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.keys import hash_texts
from dcc.monitor.config import Config
from dcc.monitor.distributions import Counted, Levels
from dcc.monitor.figures import Figures, concealed
from dcc.monitor.scan import Scan
from dcc.monitor.values import Census
from dcc.runtime.store import Store, Stored
from dcc.runtime.summaries import Summaries

# A text column with more distinct values than this is no set of categories.
_MOST_CATEGORIES = 10_000
_FEWEST_FOR_OUTLIERS = 4


@dataclass(frozen=True)
class Profile:
    figures: Figures
    census: Census
    # The hashes of the values, some of them more than once.
    hashes: Sequence[Stored]
    # None where there are too few numbers to call any an outlier.
    quartiles: tuple[float, float] | None = None


@dataclass(frozen=True)
class Delivery:
    """A file that has been read, and the config under its spelling of the names."""

    scan: Scan
    config: Config
    columns: Mapping[str, Profile]
    hidden: frozenset[str]
    rows: int

    @property
    def figures(self) -> dict[str, Figures]:
        return {name: profile.figures for name, profile in self.columns.items()}

    @property
    def public_figures(self) -> dict[str, Figures]:
        return concealed(self.figures, self.hidden)


def hash_buckets(tables: Sequence[Stored], store: Store) -> Iterator[pa.Table]:
    """Tables with a column `hash`, dealt into shares that fit in memory."""
    if tables:
        yield from Summaries([(stored, 0) for stored in tables], store).buckets("hash")


def distinct(hashes: Ints) -> Ints:
    ordered = np.sort(hashes)
    return ordered[arrays.run_starts(ordered)]


def _levels(scan: Scan, name: str) -> Levels:
    counts = Counter[str]()
    for values in scan.values(name):
        codes, texts = arrays.encode(values.filled)
        sums = np.bincount(codes, values.counts).astype(np.int64)
        counts.update(dict(zip(texts.to_pylist(), sums.tolist(), strict=True)))
    return Levels.of({text: count for text, count in counts.items() if text is not None})


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def _profile(scan: Scan, config: Config, rows: int, name: str) -> Profile:
    pin, store = config.keys.column_types.get(name), scan.runtime.store
    census, hashes, numbers, weights = Census(counts_all_dates=pin == "date"), [], [], []
    for values in scan.values(name):
        census.add(values)
        seen = hash_texts(values.filled)[~values.missing]
        hashes.append(store.put(pa.table({"hash": arrays.from_numpy(seen)})))
        if pin in (None, "numeric"):
            finite = values.numbers.valid & np.isfinite(values.numbers.values)
            numbers.append(values.numbers.values[finite])
            weights.append(values.counts[finite])
    figures = Figures(
        type=pin or census.inferred(config.rules.type_inference_threshold),
        rows=rows,
        missing=rows - census.filled,
        distinct=sum(
            len(distinct(arrays.to_numpy(b["hash"]))) for b in hash_buckets(hashes, store)
        ),
    )
    if figures.type == "character" and figures.distinct < min(census.filled, _MOST_CATEGORIES):
        figures = replace(figures, distribution=_levels(scan, name))
    if figures.type == "numeric":
        figures = replace(figures, non_numeric=census.filled - census.numbers)
    if figures.type != "numeric" or not any(map(len, numbers)):
        return Profile(figures, census, hashes)
    counted = Counted.of(np.concatenate(numbers), np.concatenate(weights))
    figures = replace(
        figures,
        mean=_finite(counted.mean),
        sd=_finite(counted.sd),
        min=float(counted.values[0]),
        max=float(counted.values[-1]),
        distribution=counted.summary(),
    )
    quartiles = counted.quantile(0.25), counted.quantile(0.75)
    return Profile(
        figures, census, hashes, quartiles if counted.size >= _FEWEST_FOR_OUTLIERS else None
    )


def profile(scan: Scan, config: Config) -> Delivery:
    dictionary, rows = scan.dataset.dictionary, scan.dataset.source_rows
    config = config.bound(dictionary)
    found = scan.runtime.map("Profiling", partial(_profile, scan, config, rows), dictionary.names)
    columns = dict(zip(dictionary.names, found, strict=True))
    return Delivery(scan, config, columns, config.hidden(dictionary), rows)
