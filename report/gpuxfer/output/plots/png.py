"""Paints a picture as PNG, and holds the style of all that matplotlib draws."""

import io
import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import text
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D
from PIL import Image

from gpuxfer.collector import collector_paused
from gpuxfer.output.plots.picture import PAPER, WIDTH, Discs, Mark, Picture, Stroke, Text

_SCALE = 1.2
_POINTS = 72  # In an inch. A picture's pixel is drawn as one point.
_STYLE: dict[Any, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.parse_math": False,  # Names from files are text.
    "text.usetex": False,
    "lines.scale_dashes": False,
    "svg.fonttype": "none",  # Text stays text.
    "svg.hashsalt": "gpuxfer",  # So that one picture always gives the same bytes.
    "svg.image_inline": True,
}
_ANCHORS = {0: "left", 0.5: "center", 1: "right"}
_ONE_AT_A_TIME = threading.Lock()  # matplotlib's style is global.
logging.getLogger("matplotlib").setLevel(logging.ERROR)


@contextmanager
def styled() -> Iterator[None]:
    with (
        _ONE_AT_A_TIME,
        matplotlib.rc_context(_STYLE),
        warnings.catch_warnings(),
        collector_paused(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def image_of(picture: Picture) -> bytes:
    with styled():
        size = WIDTH / _POINTS, picture.height / _POINTS
        figure = Figure(size, _POINTS * _SCALE, facecolor=PAPER)
        from_the_top = Affine2D().translate(0, -picture.height).scale(_SCALE, -_SCALE)
        for mark in picture.marks:
            figure.add_artist(_artist(mark)).set(transform=from_the_top, zorder=1)
        pixels, shape = FigureCanvasAgg(figure).print_to_buffer()  # type: ignore[no-untyped-call]
    # A plot has few colours, and with a palette it takes a quarter of the bytes.
    colours, image = Image.frombytes("RGBA", shape, pixels).convert("RGB"), io.BytesIO()
    colours.quantize(256, Image.Quantize.MAXCOVERAGE).save(image, "png")
    return image.getvalue()


def _artist(mark: Mark) -> Artist:
    if isinstance(mark, Text):
        look: dict[str, Any] = {"ha": _ANCHORS[mark.anchor], "weight": 700 if mark.bold else 400}
        return text.Text(
            mark.x, mark.baseline, mark.text, color=mark.colour, size=mark.size, **look
        )
    if isinstance(mark, Discs):
        xs, ys = zip(*mark.centres)
        return Line2D(xs, ys, color=mark.colour, ls="", marker="o", ms=2 * mark.radius, mew=0)
    paths = [np.asarray(path) for path in mark.paths]
    if isinstance(mark, Stroke):
        dashes = (0, mark.dashes) if mark.dashes else "solid"
        return LineCollection(paths, color=mark.colour, linewidth=mark.width, linestyle=dashes)
    edge = {"edgecolor": mark.edge or "none", "linewidth": mark.width, "joinstyle": "round"}
    return PolyCollection(paths, facecolor=mark.fill, alpha=mark.opacity, **edge)  # type: ignore[arg-type]
