"""Bandwidth against size: a panel for each mode, with the baseline's band and the ceiling."""

from __future__ import annotations

import math
from collections import defaultdict

from gpuxfer.model import Curve, words
from gpuxfer.output.plots.chart import LINE, Chart, Frame, cells
from gpuxfer.output.plots.culprits import Culprits, named
from gpuxfer.output.plots.picture import (
    BAND,
    DOTTED,
    INK,
    MUTED,
    NOW,
    Area,
    Key,
    Picture,
    Point,
    Stroke,
    Text,
    lettering,
)
from gpuxfer.output.plots.titles import route_of
from gpuxfer.output.rows import Row

THIS_RUN = Key("this run", NOW, "round")
BASELINE = Key("baseline", BAND, width=8)
_LIMIT = Key("hardware limit", INK, width=1, dashes=DOTTED)


def draw(modes: dict[str, dict[Curve, list[Row]]], culprits: Culprits) -> Picture:
    columns = 4 if len(modes) > 9 or len(modes) in (4, 7, 8) else max(2, min(3, len(modes)))
    picture, frames = cells(len(modes), columns, 220 if columns == 4 else 250)
    rows = [row for curves in modes.values() for curve in curves.values() for row in curve]
    picture.keys += [THIS_RUN, *[BASELINE] * any(row.band for row in rows)]
    picture.keys += [_LIMIT] * any(row.now.ceiling for row in rows)
    for cell, curves in zip(frames, modes.values()):
        _panel(picture, cell, list(curves.values()), culprits)
    return picture


def _point(row: Row, seconds: float | None = None) -> Point:
    speed = row.now.shown_gb_per_s * row.now.seconds / (seconds or row.now.seconds)
    return math.log2(row.now.size or 1), speed


def _panel(picture: Picture, cell: Frame, curves: list[list[Row]], culprits: Culprits) -> None:
    rows = [row for curve in curves for row in curve]
    bands = [
        [_point(row, row.band[0]) for row in curve if row.band]
        + [_point(row, row.band[1]) for row in curve[::-1] if row.band]
        for curve in curves
        if any(row.band for row in curve)
    ]
    first, ceiling = rows[0].now, max(row.now.ceiling for row in rows)
    top = max(ceiling, *(_point(row)[1] for row in rows), *(y for band in bands for _, y in band))
    sizes = sorted({row.now.size or 0 for row in rows})
    low, high = (math.log2(size or 1) for size in (sizes[0], sizes[-1]))
    frame = cell.inset(56, 38, 14, 34)
    chart = Chart(picture, cell, frame, (low - 0.6, high + 0.6), (0, top * 1.25))
    chart.title(first.curve.mode, route_of(first.case))
    chart.y_axis(first.unit)
    middle = min(sizes, key=lambda size: abs(math.log2(size or 1) - (low + high) / 2))
    chart.x_axis(
        (math.log2(size or 1), words.size(size) if size else "size not given")
        for size in (sizes[-1], sizes[0], middle)
    )
    # The edge keeps a band visible that is narrower than the line on top of it.
    picture.add(Area([chart.at(band) for band in bands], BAND, BAND, 5))
    if ceiling:
        chart.level(ceiling, INK, DOTTED)

    groups: dict[Key, list[list[Row]]] = defaultdict(list, {THIS_RUN: []})
    for curve in curves:
        groups[culprits.keys.get(curve[0].now.curve, THIS_RUN)].append(curve)
    drawn: list[list[Point]] = []
    for key, some in groups.items():
        lines = [chart.at(map(_point, curve)) for curve in some]
        drawn += {round(line[-1][1] / 4): line for line in lines}.values()  # Most coincide.
        picture.add(Stroke(lines, key.colour, key.width))
        marked = [r for c in some for r in c if key is THIS_RUN or culprits.key_of(r.now.case)]
        picture.dots(chart.at(map(_point, marked)), key.colour, key.marker, 1 + key.width)
    _caption(chart, groups.pop(THIS_RUN) or curves)
    for key, some in groups.items():
        _name(chart, key, some, culprits, drawn)
    cached = max((row for row in rows if row.now.in_l2), key=lambda r: _point(r)[1], default=None)
    if cached and 0 < ceiling < _point(cached)[1]:
        x, y = chart.at([_point(cached)])[0]
        text = Text(x - 7, y - 3, "in L2 cache", MUTED, 10, 1)
        chart.label([text, *chart.near(text)])


def _caption(chart: Chart, curves: list[list[Row]]) -> None:
    largest = max(curve[-1].now.size or 0 for curve in curves)
    speeds = [_point(curve[-1])[1] for curve in curves if (curve[-1].now.size or 0) == largest]
    text = f"{words.span(speeds, words.number)} {curves[0][0].now.unit}"
    text += f" at {words.size(largest)}" if largest else ""
    left, top, right, _ = chart.frame
    chart.label([Text(left + 3, top + 4, text).within(right - left)], backed=True)


def _name(
    chart: Chart, key: Key, curves: list[list[Row]], culprits: Culprits, lines: list[list[Point]]
) -> None:
    """Beside the line, at the size that shows the change best."""
    pairs = [(culprits.changes[curve[0].now.curve], curve) for curve in curves]
    change, curve = max(pairs, key=lambda pair: abs(pair[0].amount))
    row = next((row for row in curve if row.now.size == change.now.size), curve[-1])
    x, y = chart.at([_point(row)])[0]
    text = Text(x + 6, y, named(key, change.in_words), lettering(key.colour), 11, 1, True)
    places = [*chart.near(text), *chart.near(text._replace(x=chart.frame.right))]
    # Unless it is the largest, the size goes on a second line.
    at = f"at {words.size(row.now.size)}" if row.now.size and row is not curve[-1] else ""
    places = [one for one in places if not at or one.y + LINE < chart.frame.bottom - 4]
    if (first := chart.label(chart.clear_first(places, lines), backed=True)) and at:
        chart.label([first._replace(text=at, y=first.y + LINE, bold=False)], backed=True)
