"""What the plots share: colours, a grid of panels, and turning a figure into an image."""

import io
import logging
import math
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gpuxfer.collector import collector_paused
from gpuxfer.output.view import Plot, printable

# From Okabe and Ito's palette for colour-blind readers. Shapes and words repeat what they say.
NOW = "#0072b2"
SLOWER = "#d55e00"
FASTER = "#009e73"
EVENT = "#7a4f8f"
BAND = "#c4c4c4"
INK = "#222222"

WIDTH = 11.5  # All lengths are in inches.
_HEADER = 0.5
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.parse_math": False,  # Names from files are text.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "gpuxfer",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#888888",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,  # Left to itself, each title would measure its whole panel.
    "grid.color": "#e8e8e8",
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.frameon": False,
}

_ONE_AT_A_TIME = threading.Lock()  # matplotlib's style is global.
logging.getLogger("matplotlib").setLevel(logging.ERROR)


def image_of(plot: Plot, kind: str) -> bytes:
    if kind in plot.images:
        return plot.images[kind]
    with (
        _ONE_AT_A_TIME,
        matplotlib.rc_context(_STYLE),
        warnings.catch_warnings(),
        collector_paused(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, image = plot.draw(), io.BytesIO()
        figure.text(0.008, 1 - 0.25 / figure.get_figheight(), label(plot.subject, 75), color=INK)
        figure.savefig(
            image, format=kind, dpi=120, metadata={"Date": None} if kind == "svg" else {}
        )
    return plot.images.setdefault(kind, image.getvalue())


def label(text: str, most: int = 30) -> str:
    return printable(text if len(text) <= most else f"{text[: most - 1]}…")


def panels(
    count: int, columns: int, height: float, left: float = 0.6, bottom: float = 0.45
) -> tuple[Figure, list[Axes]]:
    """Placed by arithmetic, as a layout engine would draw everything twice."""
    total = _HEADER + math.ceil(count / columns) * height
    figure = Figure(figsize=(WIDTH, total))
    cell = (WIDTH - 0.1) / columns
    boxes = [
        (
            (index % columns * cell + left) / WIDTH,
            (total - _HEADER - (index // columns + 1) * height + bottom) / total,
            (cell - left - 0.2) / WIDTH,
            (height - bottom - 0.3) / total,
        )
        for index in range(count)
    ]
    return figure, [figure.add_axes(box) for box in boxes]


def legend(figure: Figure, keys: Sequence[Artist]) -> None:
    figure.legend(
        handles=keys, loc="upper right", ncols=len(keys), columnspacing=1, handlelength=1.5
    )


def unit(axes: Axes, text: str) -> None:
    """Where an axis label would be, without the measuring that placing one takes."""
    axes.annotate(
        text,
        (0, 1),
        (-7, 7),
        xycoords="axes fraction",
        textcoords="offset points",
        ha="right",
        size=8,
    )
    axes.xaxis.set_label_coords(0.5, -0.2)
    axes.yaxis.set_label_coords(-0.2, 0.5)
