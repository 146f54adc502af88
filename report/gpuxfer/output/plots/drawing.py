"""A picture that matplotlib lays out with its own axes, and saves as SVG or PNG."""

from __future__ import annotations

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gpuxfer.output.plots.picture import INK, WIDTH, Picture
from gpuxfer.output.text import publishable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS = 72  # In an inch. A picture's pixel is drawn as one point.


@dataclass
class Drawing(Picture):
    paint: Callable[[Figure], None] = lambda _: None
    subject: str = ""

    def finished(self, subject: str) -> Drawing:
        return replace(self, subject=publishable(subject))

    def image(self, kind: str) -> bytes:
        from matplotlib.figure import Figure

        from gpuxfer.output.plots.png import styled

        image = io.BytesIO()
        with styled():
            figure = Figure((WIDTH / _POINTS, self.height / _POINTS), 1.5 * _POINTS)
            figure.text(4 / WIDTH, 1 - 18 / self.height, self.subject, size=12, color=INK)
            self.paint(figure)
            figure.savefig(image, format=kind, metadata={"Date": None} if kind == "svg" else None)
        return image.getvalue()
