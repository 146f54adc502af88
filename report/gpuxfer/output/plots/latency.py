"""The time of each mode's smallest operation, and its change, with a dot for each GPU or pair."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

from gpuxfer.model import words
from gpuxfer.output.plots.bandwidth import BASELINE, THIS_RUN
from gpuxfer.output.plots.chart import Chart, Frame, round_numbers
from gpuxfer.output.plots.culprits import Culprits, named
from gpuxfer.output.plots.picture import (
    BAND,
    GRID,
    HEADER,
    MUTED,
    WIDTH,
    Key,
    Picture,
    Stroke,
    Text,
    lettering,
)
from gpuxfer.output.plots.titles import route_of
from gpuxfer.output.rows import Row

_ROW = 22
_NAMES, _CHANGES = 400, 760  # Where the names end, and where the chart of changes begins.
_LEAST_REACH = 0.25  # Of the axis of changes, so that noise looks as small as it is.


def draw(modes: dict[str, list[Row]], culprits: Culprits) -> Picture:
    lines = list(modes.values())
    compared = any(row.was for rows in lines for row in rows)
    picture = Picture(HEADER + 52 + _ROW * len(lines), [THIS_RUN._replace(width=0)])
    picture.keys += [BASELINE] * compared
    times = _times(picture, lines, _CHANGES if compared else WIDTH)
    for place, (mode, rows) in enumerate(modes.items()):
        first, y = rows[0].now, times.y(place)
        size = f", {words.size(first.size)}" if first.size else ""
        route = route_of(first.case)
        picture.add(
            Text(4, y, mode + size).within(190 if route else _NAMES - 70),
            Text(198, y, route, MUTED, 10),
            Text(_NAMES - 4, y, words.duration(max(row.now.seconds for row in rows)), anchor=1),
        )
    picture.add(Text(_NAMES - 4, HEADER + 10, "slowest", MUTED, anchor=1))
    _dots(times, lines, culprits, lambda row: math.log10(row.now.seconds), names=not compared)
    if compared:
        judged = [[row for row in rows if row.was] for rows in lines]
        _dots(_changes(picture, judged), judged, culprits, _longer, names=True)
    return picture


def _longer(row: Row) -> float:
    return 1 / (1 + (row.change or 0)) - 1


def _chart(picture: Picture, cell: Frame, across: tuple[float, float], count: int) -> Chart:
    chart = Chart(picture, cell, cell.inset(14, 24, 14, 28), across, (count - 0.5, -0.5))
    for place in range(count):
        chart.level(place, GRID)
    return chart


def _times(picture: Picture, lines: Sequence[list[Row]], right: float) -> Chart:
    placed = [(place, row) for place, rows in enumerate(lines) for row in rows]
    logs = [math.log10(time) for _, row in placed for time in (row.now.seconds, *(row.band or ()))]
    low, high = min(logs) - 0.2, max(logs) + 0.2
    cell = Frame(_NAMES, HEADER, right, picture.height)
    chart = _chart(picture, cell, (low, high), len(lines))
    chart.title("Time for one operation")
    powers = range(math.floor(low), math.ceil(high))
    ticks = [step * 10.0**power for step in (1, 5, 2) for power in powers]
    inside = [tick for tick in ticks if low <= math.log10(tick) <= high]
    chart.x_axis(((math.log10(tick), words.duration(tick)) for tick in inside), grid=True)
    bands = [
        [(chart.x(math.log10(end)) + more, chart.y(place)) for end, more in zip(row.band, (-5, 5))]
        for place, row in placed
        if row.band
    ]
    picture.add(Stroke(bands, BAND, 11))
    return chart


def _changes(picture: Picture, lines: Sequence[list[Row]]) -> Chart:
    changes = [_longer(row) for rows in lines for row in rows]
    high = 1.15 * max(_LEAST_REACH, *changes)
    low = 1.15 * min(-high / 5, *changes)
    cell = Frame(_CHANGES, HEADER, WIDTH, picture.height)
    chart = _chart(picture, cell, (low, high), len(lines))
    chart.title("Change in time against the baseline")
    ticks = round_numbers(low, high, 6)
    chart.x_axis(((tick, f"{tick:+,.0%}" if tick else "0") for tick in ticks), grid=True)
    chart.upright(0, BAND, 4)
    return chart


def _dots(
    chart: Chart,
    lines: Sequence[list[Row]],
    culprits: Culprits,
    value: Callable[[Row], float],
    *,
    names: bool,
) -> None:
    for place, rows in enumerate(lines):
        groups: dict[Key, list[Row]] = defaultdict(list, {THIS_RUN: []})
        for row in rows:
            groups[culprits.key_of(row.now.case) or THIS_RUN].append(row)
        for key, some in groups.items():
            dots = chart.at((value(row), place) for row in some)
            chart.picture.dots(dots, key.colour, key.marker, 2 * key.width)
            if names and key is not THIS_RUN:
                _name(chart, key, some, [x for x, _ in dots], chart.y(place))


def _name(chart: Chart, key: Key, rows: Sequence[Row], xs: Sequence[float], y: float) -> None:
    worst = max(rows, key=lambda row: abs(_longer(row)))
    how = words.duration(max(row.now.seconds for row in rows))
    if worst.was:
        how = f"{words.duration(worst.now.seconds)}, was {words.duration(worst.was.seconds)}"
    text = Text(0, y, "", lettering(key.colour), 10, bold=True)
    places = [
        text._replace(text=wording, x=x, anchor=anchor)
        for wording in (named(key, how), key.name)
        for x, anchor in ((max(xs) + 9, 0), (min(xs) - 9, 1))
    ]
    chart.label(places, backed=True)
