"""Bins a sample into the report's charts. They show counts, and only text that the log has too."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from markupsafe import Markup

from dcc.audit.run import Run
from dcc.checks.results import Measure
from dcc.model import arrays
from dcc.model.arrays import Numbers
from dcc.model.dictionary import Column
from dcc.model.findings import Status
from dcc.reports import charts
from dcc.reports.html import clip
from dcc.reports.language import Language
from dcc.reports.run.sampling import BeforeAfter, SampledCells, has_measure, sample
from dcc.reports.run.tables import CheckRow, label_of, most_important, shown_value

MOST_DETECTORS, MOST_COLUMNS = 12, 6
_MOST_NAMED = 6
# Past these, a whole number is more likely someone's own than a point on a scale.
_LARGEST_POINT = 10_000
_LARGEST_DRAWN = 1e150
MEASURES = {
    "seconds": "Time in seconds",
    "missing_share": "Share of items missing",
    "longest_run": "Longest run of equal answers",
    "failed_traps": "Attention checks failed",
    "z_score": "Standard deviations from the mean",
    "score": "Score",
    "iqrs_from_middle": "IQRs from the middle of the group",
    "irv": "Variability of answers (IRV)",
    "even_odd": "Even-odd consistency",
    "synonyms": "Correlation across synonym pairs",
    "antonyms": "Correlation across antonym pairs",
    "mahalanobis": "Squared Mahalanobis distance",
}


class ChartCard(NamedTuple):
    title: str
    subtitle: str
    chart: Markup
    notes: Sequence[str]


@dataclass(frozen=True)
class RunCharts:
    # The number of records that the charts rest on.
    records: int
    columns: Sequence[ChartCard]
    detectors: Sequence[ChartCard]
    detectors_left_out: int


@dataclass(frozen=True)
class Bins:
    """Equal bins on round numbers; or one for each whole number, where they are few."""

    start: float
    step: float
    size: int
    whole: bool = False

    @classmethod
    def over(cls, values: Numbers, about: int, cutoffs: Sequence[float] = ()) -> Bins:
        """Bins for the bulk of the values and the cut-offs, which a stray value cannot squash."""
        ordered = np.sort(values)
        tail, least, most = len(values) // 20, float(ordered[0]), float(ordered[-1])
        low, high = min([float(ordered[tail]), *cutoffs]), max([float(ordered[~tail]), *cutoffs])
        whole = bool((values == np.floor(values)).all())
        reach = math.inf if whole and most - least < about else (high - low) / 2 or math.inf
        low, high = min(low, max(least, low - reach)), max(high, min(most, high + reach))
        if whole and high - low < about and max(-low, high) < _LARGEST_POINT:
            return cls(math.floor(low) - 0.5, 1, math.ceil(high) - math.floor(low) + 1, True)
        rough = max((high - low) / about, abs(high) / 1000) if high > low else abs(high) / 10
        power = 10.0 ** math.floor(math.log10(rough := max(rough, 1 if whole else 1e-9)))
        step = next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= rough)
        first = math.floor(low / step)
        return cls(first * step, step, max(1, math.ceil(high / step) - first))

    @property
    def stop(self) -> float:
        return self.start + self.size * self.step

    @property
    def ends(self) -> tuple[str, str]:
        inset = 0.5 * self.whole
        return charts.number(self.start + inset), charts.number(self.stop - inset)

    @property
    def axis(self) -> Sequence[float] | Sequence[str]:
        if self.whole:
            return [str(round(self.start + 0.5) + place) for place in range(self.size)]
        return [round(self.start / self.step + place) * self.step for place in range(self.size + 1)]

    def counts(self, values: Numbers) -> list[int]:
        """Values beyond the ends count in the end bins."""
        places = np.clip((values - self.start) / self.step + 1e-9, 0, self.size - 1).astype(int)
        counts: list[int] = np.bincount(places, minlength=self.size).tolist()
        return counts


def _drawable(values: Numbers) -> Numbers:
    return np.clip(values[~np.isnan(values)], -_LARGEST_DRAWN, _LARGEST_DRAWN)


def _distribution(row: CheckRow, measure: Measure | None, say: Language) -> ChartCard | None:
    if measure is None or not len(values := _drawable(measure.values)):
        return None
    limits = {
        sign: float(limit)
        for sign, limit in (("<", measure.low), (">", measure.high))
        if limit is not None and abs(limit) < _LARGEST_DRAWN
    }
    bins = Bins.over(values, 32, list(limits.values()))
    past = values[(values < limits.get("<", -np.inf)) | (values > limits.get(">", np.inf))]
    cutoffs = []
    for sign, limit in limits.items():
        if bins.whole:
            edge = math.floor(limit) + 0.5 if sign == ">" else math.ceil(limit) - 0.5
            label = f"≥ {math.ceil(edge)}" if sign == ">" else f"≤ {math.floor(edge)}"
            cutoffs.append((edge - bins.start, label))
        else:
            cutoffs.append((limit, f"{sign} {charts.number(limit)}"))
    name = say(MEASURES.get(measure.name, "The detector's index"))
    chart = charts.histogram(
        bins.axis, bins.counts(values), title=name, cutoffs=cutoffs, hits=bins.counts(past)
    )
    notes = [
        say("{past} of {n:record} past the cut-off.", past=len(past), n=len(values))
        if limits
        else say("The cut-off differs from record to record."),
        say("The end bars include values beyond the axis.")
        if values.min() < bins.start or values.max() > bins.stop
        else "",
    ]
    return ChartCard(row.name, name, chart, [note for note in notes if note])


def _numeric(column: Column, pair: BeforeAfter, say: Language) -> tuple[Markup, list[str]]:
    sides = [_drawable(pair.before.numbers), _drawable(pair.after.numbers)]
    bins = Bins.over(sides[1] if len(sides[1]) else sides[0], 14)
    low, high = bins.ends
    apart = {
        f"<{low}": [np.count_nonzero(side < bins.start) for side in sides],
        f">{high}": [np.count_nonzero(side > bins.stop) for side in sides],
        say("text"): [np.count_nonzero(np.isnan(v.numbers) & ~v.missing) for v in pair[:2]],
        say("missing"): [np.count_nonzero(v.missing) for v in pair[:2]],
    }
    extras = [(name, int(old), int(new)) for name, (old, new) in apart.items() if old or new]
    before, after = (bins.counts(s[(s >= bins.start) & (s <= bins.stop)]) for s in sides)
    names = say("Before"), say("After")
    lower = any(apart[f"<{low}"])
    chart = charts.before_after(
        bins.axis,
        before,
        after,
        title=clip(column.name, 60),
        names=names,
        left=extras[:lower],
        right=extras[lower:],
    )
    # These bars are what cleaning is about, and often too small to read.
    notes = [say("{name}: {old} → {new}", name=name, old=old, new=new) for name, old, new in extras]
    labels = column.value_labels if bins.whole else {}
    notes += [f"{at} = {clip(labels[at], 40)}" for at in map(str, bins.axis) if at in labels]
    return chart, notes


def _textual(column: Column, pair: BeforeAfter, say: Language) -> tuple[Markup, list[str]]:
    tally = pa.Table.from_struct_array(pc.value_counts(pair.named))
    commonest = tally.sort_by([("counts", "descending"), ("values", "ascending")])
    named = commonest["values"][:_MOST_NAMED].to_pylist()

    def counts(side: SampledCells) -> list[int]:
        """Of each named value, then of the missing cells, then of the rest."""
        places = arrays.to_numpy(pc.index_in(side.text, arrays.texts(named)).fill_null(len(named)))
        places = places + (~side.missing & (places == len(named)))
        found: list[int] = np.bincount(places, minlength=len(named) + 2).tolist()
        return found

    labels = [*(shown_value(text, column, say) for text in named), say("(missing)")]
    (*before, rest_before), (*after, rest_after) = counts(pair.before), counts(pair.after)
    chart = charts.paired_bars(
        [row for row in zip(labels, before, after, strict=True) if row[1] or row[2]],
        title=clip(column.name, 60),
        names=(say("Before"), say("After")),
    )
    # As a bar, the rest would dwarf the values that were changed.
    rest = say("{name}: {old} → {new}", name=say("other values"), old=rest_before, new=rest_after)
    return chart, [rest] if rest_before or rest_after else []


def _is_numeric(values: SampledCells) -> bool:
    return bool(2 * np.count_nonzero(~np.isnan(values.numbers)) > np.count_nonzero(~values.missing))


def _comparison(
    column: Column, cells: int, pair: BeforeAfter | None, say: Language
) -> ChartCard | None:
    if pair is None:
        return None
    if _is_numeric(pair.before if pair.after.missing.all() else pair.after):
        chart, notes = _numeric(column, pair, say)
    elif pair.before.text is not None and len(pair.named):
        chart, notes = _textual(column, pair, say)
    else:
        return None
    subtitle = [label_of(column), say("{n:cell} changed", n=cells)]
    return ChartCard(clip(column.name, 60), " · ".join(filter(None, subtitle)), chart, notes)


def figures(
    run: Run, checks: Sequence[CheckRow], changed: Sequence[tuple[Column, int]], say: Language
) -> RunCharts:
    dictionary = run.output.dictionary
    # The log masks what a check wrote after reading a sensitive column, so no chart may name it.
    tainted = (
        row.step.before[name].key
        for row in checks
        if row.masked and row.count(Status.changed)
        for unit in row.units
        for name in unit.columns()
    )
    private = dictionary.sensitive.union(dictionary.id_keys, tainted)
    changed = [(c, n) for c, n in changed if c.key in dictionary.by_key and c.key not in private]
    changed = changed[:MOST_COLUMNS]
    detectors = [row for row in checks if has_measure(row)]
    chosen = most_important([row for row in detectors if not row.masked], MOST_DETECTORS)
    read = sample(run, chosen, [column for column, _ in changed])
    with np.errstate(all="ignore"):
        pairs = zip(changed, read.columns, strict=True)
        columns = [_comparison(column, cells, pair, say) for (column, cells), pair in pairs]
        measures = zip(chosen, read.measures, strict=True)
        drawn = [f for row, measure in measures if (f := _distribution(row, measure, say))]
    return RunCharts(read.records, [f for f in columns if f], drawn, len(detectors) - len(drawn))
