"""The time of each mode's smallest operation, with a dot for each GPU or pair."""

import math

from matplotlib.figure import Figure

from gpuxfer.model import words
from gpuxfer.output.plots import bandwidth, canvas
from gpuxfer.output.rows import Row


def draw(modes: dict[str, list[Row]]) -> Figure:
    figure, (axes,) = canvas.panels(1, 1, 0.7 + 0.2 * len(modes), left=2.9, bottom=0.35)
    placed = [(place, row) for place, rows in enumerate(modes.values()) for row in rows]
    bands = [(place, *map(math.log10, row.band)) for place, row in placed if row.band]
    if bands:
        places, fastest, slowest = zip(*bands)
        axes.hlines(places, fastest, slowest, canvas.BAND, linewidth=9, capstyle="projecting")
    for status, (colour, marker) in {"": (canvas.NOW, "o"), **bandwidth.MARKS}.items():
        dots = {
            (round(math.log10(row.now.seconds), 3), place)
            for place, row in placed
            if (row.status if row.moved else "") == status
        }
        if dots:
            axes.plot(*zip(*sorted(dots)), marker, color=colour, markersize=5)
    axes.hlines(range(len(modes)), 0, 1, "#eeeeee", transform=axes.get_yaxis_transform(), zorder=0)
    for place, (mode, rows) in enumerate(modes.items()):
        size = f", {words.size(rows[0].now.size)}" if rows[0].now.size else ""
        slowest_time = words.duration(max(row.now.seconds for row in rows))
        text = f"{canvas.label(mode, 22)}{size}:  {slowest_time}"
        where = axes.get_yaxis_transform()
        axes.text(-0.01, place, text, transform=where, ha="right", va="center", size=8)

    logs = [math.log10(row.now.seconds) for _, row in placed] + [x for b in bands for x in b[1:]]
    low, high = min(logs) - 0.2, max(logs) + 0.2
    steps = (1, 2, 5) if high - low < 4 else (1,)
    ticks = [
        step * 10.0**power for power in range(math.floor(low), math.ceil(high)) for step in steps
    ]
    axes.set_xticks([math.log10(tick) for tick in ticks], [words.duration(tick) for tick in ticks])
    axes.set(xlim=(low, high), ylim=(len(modes) - 0.4, -0.6), yticks=[])
    axes.grid(axis="x")
    canvas.unit(axes, "the slowest GPU or pair" if len(placed) > len(modes) else "")
    canvas.legend(figure, bandwidth.keys([row for _, row in placed]))
    return figure
