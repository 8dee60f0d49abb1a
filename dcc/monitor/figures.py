"""What a snapshot keeps of a column, and how two such records are compared."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from dcc.monitor.distributions import Summary
from dcc.monitor.values import ColumnType, exact, share


@dataclass(frozen=True, kw_only=True)
class Figures:
    type: ColumnType
    rows: int
    missing: int
    distinct: int
    # These are for numeric columns; the last four are over finite numbers.
    non_numeric: int | None = None
    mean: float | None = None
    sd: float | None = None
    min: float | None = None
    max: float | None = None
    distribution: Summary | None = None

    @property
    def missing_rate(self) -> Fraction:
        return share(self.missing, self.rows)

    @property
    def non_numeric_rate(self) -> Fraction:
        return share(self.non_numeric or 0, self.rows - self.missing)


def concealed(columns: Mapping[str, Figures], hidden: Collection[str]) -> dict[str, Figures]:
    """Without the figures that tell the values of a sensitive column."""
    return {
        name: replace(figures, mean=None, sd=None, min=None, max=None, distribution=None)
        if name in hidden
        else figures
        for name, figures in columns.items()
    }


def relative(old: float | None, new: float | None) -> float | None:
    """The change as a fraction of the old value; None if that is 0 or either is unknown."""
    return None if not old or new is None else (new - old) / abs(old)


def beyond(change: float | None, limit: float | None) -> bool:
    """Whether a relative change passes its limit, by more than the rounding of its terms."""
    return change is not None and limit is not None and round(abs(change), 12) > limit


def rises(old: Fraction, new: Fraction, limit_pp: float) -> bool:
    return 100 * (new - old) > exact(limit_pp)


def percent(rate: Fraction | float) -> str:
    return f"{100 * float(rate):.4g}%"
