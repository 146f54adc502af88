"""Heat maps of the GPU pairs: each peer mode's speed, and beside it the change."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from gpuxfer.model import in_order, words
from gpuxfer.output.plots import canvas
from gpuxfer.output.rows import Row

# Smaller changes stay pale, so that noise does not look like a fault.
_FULL_COLOUR = 0.2
_MOST_LABELLED = 8


class _Map(NamedTuple):
    title: str
    cells: dict[tuple[str, str], float]
    colours: str
    scale: Normalize
    form: Callable[[float], str]


def draw(modes: dict[str, list[Row]]) -> Figure:
    """Each mode comes with one row for each pair."""
    gpus = in_order(gpu for rows in modes.values() for r in rows for gpu in r.now.curve.gpus)
    compared = any(row.was for rows in modes.values() for row in rows)
    maps = [one for mode, rows in modes.items() for one in _maps(mode, rows)[: 1 + compared]]
    columns = 4 if len(gpus) <= _MOST_LABELLED else 2
    height = 1.2 + 0.2 * len(gpus)
    figure, panels = canvas.panels(len(maps), columns, height, left=0.3, bottom=0.6)
    for axes, one in zip(panels, maps):
        _panel(axes, one, gpus)
    where = 1 - 0.25 / figure.get_figheight()
    figure.text(0.99, where, "from the row's GPU to the column's", ha="right")
    return figure


def _maps(mode: str, rows: list[Row]) -> list[_Map]:
    by_pair = {(row.now.curve.src or "", row.now.curve.dst or ""): row for row in rows}
    speeds = {pair: row.now.gb_per_s or row.now.seconds * 1e6 for pair, row in by_pair.items()}
    changes = {pair: row.change for pair, row in by_pair.items() if row.change is not None}
    first = rows[0].now
    at = f" at {words.size(first.size)}" if first.size else ""
    reach = max([_FULL_COLOUR, *map(abs, changes.values())])
    return [
        _Map(
            f"{canvas.label(mode, 28)}\n{'GB/s' if first.gb_per_s else 'µs'}{at}",
            speeds,
            "cividis" if first.gb_per_s else "cividis_r",
            Normalize(0, max(speeds.values())),
            lambda value: f"{value:.0f}" if value >= 9.95 else f"{value:.1f}",
        ),
        _Map(
            "\nchange of speed, %",
            changes,
            "PuOr",
            Normalize(-reach * 1.4, reach * 1.4),
            lambda value: f"{round(value * 100):+}".replace("+0", "0"),
        ),
    ]


def _panel(axes: Axes, one: _Map, gpus: tuple[str, ...]) -> None:
    grid = np.array([[one.cells.get((src, dst), np.nan) for dst in gpus] for src in gpus])
    colours = colormaps[one.colours](one.scale(np.ma.masked_invalid(grid)))
    axes.imshow(colours, aspect="auto", interpolation="none")
    # Plain text is several times as fast to draw as ticks are.
    axes.set_axis_off()
    size = 7 if len(gpus) <= _MOST_LABELLED else 6
    for index, gpu in enumerate(gpus):
        number = gpu.removeprefix("gpu")
        axes.text(-0.6, index, number, ha="right", va="center", size=8, color="#555555")
        axes.text(index, len(gpus) - 0.35, number, ha="center", va="top", size=8, color="#555555")
    for row, column in np.argwhere(~np.isnan(grid)).tolist():
        text = one.form(grid[row, column])
        if text != "0":
            ink = "black" if colours[row, column, :3] @ (0.3, 0.6, 0.1) > 0.5 else "white"
            axes.text(column, row, text, ha="center", va="center", size=size, color=ink)
    axes.set_title(one.title, size=9)
