"""Charts as inline SVG, from plain numbers. All text is escaped, and page.html has the colours.

Horizontal positions are percentages, so a chart fills any width while its text keeps its size.
`title` is what a screen reader says first; the page gives the visible heading.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import pairwise

from markupsafe import Markup, escape

from dcc.model.display import clipped

_TOP, _BASE, _HEIGHT = 22, 112, 132
_BAR_PITCH = 38
_MOST_SPOKEN = 40
_MOST_DOTS = 60
_LABEL_LETTERS = 44


def number(value: float) -> str:
    """Short enough for an axis: 12,345 or 0.1235 or 1.2e+15."""
    if 1000 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:.4g}"


def _svg(title: str, facts: Sequence[str], parts: Iterable[str], height: int = _HEIGHT) -> Markup:
    spoken = "; ".join(facts[:_MOST_SPOKEN]) + ("; …" if len(facts) > _MOST_SPOKEN else "")
    return Markup(
        f'<svg class="chart" role="img" width="100%" height="{height}" '
        f'aria-label="{escape(title)}. {escape(spoken)}">{"".join(parts)}</svg>'
    )


def _text(x: float, y: float, text: str, anchor: str = "start", kind: str = "") -> str:
    shown = escape(clipped(text, _LABEL_LETTERS))
    return f'<text x="{x:.4g}%" y="{y:.4g}" class="{anchor} {kind}">{shown}</text>'


def _rule(y: float, kind: str) -> str:
    return f'<line class="{kind}" x2="100%" y1="{y:.4g}" y2="{y:.4g}"/>'


def _anchor(x: float) -> str:
    return "start" if x < 8 else "end" if x > 92 else "middle"


def _column(x: float, width: float, count: float, top: float, kind: str, fact: str) -> str:
    if not count:
        return ""
    # A single record must stay visible beside a million.
    height = max(2.0, (_BASE - _TOP) * count / top)
    return (
        f'<rect class="{kind}" x="{x:.4g}%" width="{width:.4g}%" y="{_BASE - height:.4g}" '
        f'height="{height:.4g}"><title>{escape(fact)}</title></rect>'
    )


def _frame(top: float) -> list[str]:
    return [_rule(_TOP, "guide"), _text(0, _TOP - 5, number(top)), _rule(_BASE, "axis")]


def _spans(edges: Sequence[float]) -> list[str]:
    return [f"{number(low)} – {number(high)}" for low, high in pairwise(edges)]


def _edge_ticks(edges: Sequence[float]) -> list[str]:
    bins = max(len(edges) - 1, 1)
    places = sorted({round(quarter * bins / 4) for quarter in range(5)}) if len(edges) > 1 else []
    return [
        _text(100 * at / bins, _BASE + 15, number(edges[at]), _anchor(100 * at / bins))
        for at in places
    ]


def _label_ticks(labels: Sequence[str]) -> list[str]:
    """Under each column, or under every few if they would collide on a phone."""
    letters = min(max(map(len, labels), default=1), 12)
    every = max(1, math.ceil(len(labels) * (letters + 1) / 48))
    return [
        _text(100 * (at + 0.5) / len(labels), _BASE + 15, clipped(labels[at], 12), "middle")
        for at in range(0, len(labels), every)
    ]


def _bins(bins: Sequence[float] | Sequence[str]) -> tuple[list[str], list[str]]:
    """Each bin's name, and the ticks of the axis."""
    if labels := [label for label in bins if isinstance(label, str)]:
        return labels, _label_ticks(labels)
    edges = [float(edge) for edge in bins]
    return _spans(edges), _edge_ticks(edges)


def trend(
    points: Sequence[tuple[str, float | None]], *, title: str, marked: Collection[int] = ()
) -> Markup:
    """A line over labelled points. None leaves a gap; the points at `marked` places are red."""
    known = {at: y for at, (_, y) in enumerate(points) if y is not None and math.isfinite(y)}
    low, high = min([0, *known.values()]), max([0, *known.values()])
    high = high if high > low else 1
    spots = {
        at: (
            2 + 96 * at / (len(points) - 1) if len(points) > 1 else 50,
            _BASE - (_BASE - _TOP) * (value - low) / (high - low),
        )
        for at, value in known.items()
    }
    facts = {at: f"{points[at][0]}: {number(value)}" for at, value in known.items()}
    path = "".join(
        f"{'L' if at - 1 in spots else 'M'}{x:.4g} {y:.4g}" for at, (x, y) in spots.items()
    )
    parts = [
        *_frame(high),
        _text(0, _BASE - 4, number(low)) if low else "",
        f'<svg viewBox="0 0 100 {_HEIGHT}" preserveAspectRatio="none">'
        f'<path class="line" d="{path}"/></svg>',
    ]
    for at, (x, y) in spots.items():
        radius = 4.5 if at in marked else 3 if len(points) <= _MOST_DOTS else 1.5
        parts.append(
            f'<circle class="{"hit" if at in marked else "after"}" cx="{x:.4g}%" cy="{y:.4g}" '
            f'r="{radius}"><title>{escape(facts[at])}</title></circle>'
        )
    if len(points) > 1:
        parts.append(_text(0, _BASE + 15, clipped(points[0][0], 22)))
        parts.append(_text(100, _BASE + 15, clipped(points[-1][0], 22), "end"))
    elif points:
        parts.append(_text(50, _BASE + 15, points[0][0], "middle"))
    return _svg(title, list(facts.values()), parts)


def bars(rows: Sequence[tuple[str, float]], *, title: str, marked: Collection[int] = ()) -> Markup:
    """A horizontal bar for each (label, size). The bars at `marked` places are red."""
    top = max((size for _, size in rows), default=0)
    parts = []
    for at, (label, size) in enumerate(rows):
        y, width = at * _BAR_PITCH, max(0.4, 100 * size / top) if size > 0 else 0
        parts += [
            _text(0, y + 14, label, kind="strong"),
            _text(100, y + 14, number(size), "end", "strong"),
            f'<rect class="track" y="{y + 20}" width="100%" height="9" rx="2"/>'
            f'<rect class="{"hit" if at in marked else "after"}" y="{y + 20}" '
            f'width="{width:.4g}%" height="9" rx="2"/>',
        ]
    facts = [f"{label}: {number(size)}" for label, size in rows]
    return _svg(title, facts, parts, _BAR_PITCH * len(rows))


def before_after(
    bins: Sequence[float] | Sequence[str],
    before: Sequence[float],
    after: Sequence[float],
    *,
    title: str,
    names: tuple[str, str] = ("Before", "After"),
) -> Markup:
    """Two histograms, bin by bin. `bins` is a label for each count, or the edges (one more)."""
    labels, ticks = _bins(bins)
    top, width = max([*before, *after], default=0), 100 / max(len(labels), 1)
    parts, facts = [*_frame(top), *ticks], []
    for at, (label, old, new) in enumerate(zip(labels, before, after, strict=True)):
        facts.append(f"{label}: {number(old)} → {number(new)}")
        parts.append(_column((at + 0.1) * width, 0.39 * width, old, top, "before", facts[-1]))
        parts.append(_column((at + 0.51) * width, 0.39 * width, new, top, "after", facts[-1]))
    parts.append(
        f'<text x="100%" y="{_TOP - 5}" class="end"><tspan class="before">■</tspan> '
        f'{escape(names[0])} <tspan class="after" dx="6">■</tspan> {escape(names[1])}</text>'
    )
    return _svg(f"{title} ({names[0]} → {names[1]})", facts, parts)


def histogram(
    bins: Sequence[float] | Sequence[str],
    counts: Sequence[float],
    *,
    title: str,
    cutoffs: Sequence[tuple[float, str]] = (),
    marked: Collection[int] = (),
) -> Markup:
    """Counts per bin, with a line at each (value, label) and the bins at `marked` places red.

    `bins` is evenly spaced edges (one more than the counts), or a label for each count. With
    labels, a cut-off's value is a number of bins from the left.
    """
    labels, ticks = _bins(bins)
    top, width = max(counts, default=0), 100 / max(len(labels), 1)
    facts = [f"{label}: {number(count)}" for label, count in zip(labels, counts, strict=True)]
    parts = [*_frame(top), *ticks]
    for at, count in enumerate(counts):
        kind = "hit" if at in marked else "after"
        parts.append(_column((at + 0.06) * width, 0.88 * width, count, top, kind, facts[at]))
    low, high = (0, len(bins)) if len(bins) == len(counts) else (float(bins[0]), float(bins[-1]))
    for order, (value, label) in enumerate(sorted(cutoffs)):
        x = min(100, max(0, 100 * (value - low) / (high - low))) if high > low else 50
        # Labels of neighbouring lines take turns in height.
        y = _TOP + 14 * (1 + order % 2)
        parts.append(f'<line class="cut" x1="{x:.4g}%" x2="{x:.4g}%" y1="{_TOP}" y2="{_BASE}"/>')
        side, shift = ("start", 1.2) if x < 70 else ("end", -1.2)
        parts.append(_text(x + shift, y, label, side, "cut-label"))
    return _svg(title, [*(label for _, label in cutoffs), *facts], parts)
