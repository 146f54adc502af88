"""A picture as a list of marks, in pixels from the top left, and the colours that plots share."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib import import_module
from typing import NamedTuple, Union

from gpuxfer.output.text import publishable

# From Okabe and Ito's palette for colour-blind readers. Shapes and words repeat what they say.
NOW = "#0072b2"
SLOWER = "#d55e00"
FASTER = "#009e73"
WARNING = "#e69f00"
PURPLE = "#cc79a7"
EVENT = "#7a4f8f"
BAND = "#c4c4c4"
GRID = "#e8e8e8"
MUTED = "#666666"
INK = "#222222"
PAPER = "#ffffff"

WIDTH = 1150
HEADER = 34  # The first line, with the picture's subject and its legend.
DOTTED, DASHED = (1.5, 3.0), (5.0, 4.0)
# The corners of each marker but the round one, in radii.
MARKERS = {
    "down": ((-1.2, -0.9), (1.2, -0.9), (0, 1.3)),
    "up": ((-1.2, 0.9), (1.2, 0.9), (0, -1.3)),
    "square": ((-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9)),
    "diamond": ((-1.3, 0), (0, -1.3), (1.3, 0), (0, 1.3)),
}
# Upper bounds in ems for DejaVu Sans, which is as wide as any font that stands in for it.
_WIDTHS = (
    (re.compile(r"[iljI .,:;'/|·]"), 0.34),
    (re.compile(r"[tfr()\-]"), 0.42),
    (re.compile(r"[a-ln-vx-z0-9_µ–?]"), 0.64),
    (re.compile(r"[A-LN-VX-Z]"), 0.78),
)

Point = tuple[float, float]
Path = Sequence[Sequence[float]]


class Stroke(NamedTuple):
    paths: Sequence[Path]
    colour: str
    width: float = 1
    dashes: tuple[float, ...] = ()


class Area(NamedTuple):
    paths: Sequence[Path]
    fill: str
    edge: str = ""
    width: float = 1
    opacity: float = 1


class Discs(NamedTuple):
    centres: Path
    colour: str
    radius: float


class Text(NamedTuple):
    x: float
    y: float  # Of the middle of the line.
    text: str
    colour: str = INK
    size: float = 11
    anchor: float = 0  # The share of its width that lies to the left of x: 0, 0.5 or 1.
    bold: bool = False

    @property
    def baseline(self) -> float:
        return self.y + 0.35 * self.size

    @property
    def width(self) -> float:
        return _ems(self.text) * self.size * (1.15 if self.bold else 1)

    @property
    def left(self) -> float:
        return self.x - self.anchor * self.width

    def overlaps(self, other: Text) -> bool:
        if abs(self.y - other.y) >= 0.6 * (self.size + other.size):
            return False
        return self.left < other.left + other.width + 4 and other.left < self.left + self.width + 4

    def within(self, width: float) -> Text:
        """Cut short where it would be wider."""
        cut = self._replace(text=self.text[: int(width)])
        while cut.width > width and cut.text[1:]:
            cut = cut._replace(text=f"{cut.text[:-2]}…")
        return cut


@lru_cache(2**12)
def _ems(text: str) -> float:
    return sum(next((ems for kind, ems in _WIDTHS if kind.match(one)), 1.0) for one in text)


Mark = Union[Stroke, Area, Discs, Text]


class Key(NamedTuple):
    """An entry of a legend, and so the look of a line."""

    name: str
    colour: str
    marker: str = ""  # "round", or one of MARKERS.
    width: float = 1.5  # Of its line, or 0 for none.
    dashes: tuple[float, ...] = ()


@dataclass
class Picture:
    height: float
    keys: list[Key] = field(default_factory=list)  # The legend.
    marks: list[Mark] = field(default_factory=list)  # In the order in which they are painted.
    focus: float = 0  # The x that a narrow screen scrolls to.

    def add(self, *marks: Mark) -> None:
        self.marks += marks

    def box(self, x: float, y: float, width: float, height: float, fill: str) -> None:
        self.add(Area([rectangle(x, y, width, height)], fill))

    def dots(self, centres: Path, colour: str, marker: str = "round", radius: float = 3) -> None:
        distinct = [*dict.fromkeys((round(x, 1), round(y, 1)) for x, y in centres)]
        if marker == "round":
            self.add(Discs(distinct, colour, radius))
        else:
            corners = [(dx * radius, dy * radius) for dx, dy in MARKERS[marker]]
            self.add(Area([[(x + dx, y + dy) for dx, dy in corners] for x, y in distinct], colour))

    def legend(self, keys: Iterable[Key], left: float, y: float) -> None:
        for key in keys:
            if key.width:
                self.add(Stroke([[(left, y), (left + 20, y)]], key.colour, key.width, key.dashes))
            if key.marker:
                self.dots([(left + 10, y)], key.colour, key.marker)
            self.add(Text(left + 27, y, key.name))
            left += legend_width([key])

    def finished(self, subject: str) -> Picture:
        """With its first line, and without characters that cannot be shown."""
        keys = [*dict.fromkeys(self.keys)]
        while legend_width(keys) > 0.7 * WIDTH:  # The lines are also named where they are drawn.
            keys.pop()
        left, whole = WIDTH - legend_width(keys), replace(self, keys=keys, marks=[*self.marks])
        whole.legend(keys, left, 14)
        whole.add(Text(4, 14, subject, size=12).within(left - 16))
        whole.marks = [
            mark._replace(text=publishable(mark.text)) if isinstance(mark, Text) else mark
            for mark in whole.marks
            if (mark.text if isinstance(mark, Text) else len(mark[0]))
        ]
        return whole

    def image(self, kind: str) -> bytes:
        """As "svg" or "png". Only the second loads matplotlib."""
        image: bytes = import_module(f"gpuxfer.output.plots.{kind}").image_of(self)
        return image


def legend_width(keys: Iterable[Key]) -> float:
    return sum(40 + Text(0, 0, key.name).width for key in keys)


def rectangle(x: float, y: float, width: float, height: float) -> list[Point]:
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height)]


def tint(colour: str, share: float) -> str:
    """That share of the colour, on white."""
    parts = (255 - share * (255 - part) for part in bytes.fromhex(colour[1:]))
    return f"#{bytes(map(round, parts)).hex()}"


def lettering(colour: str) -> str:
    """A shade of a light colour that is dark enough to read."""
    return {WARNING: "#946200", PURPLE: "#a3477c", FASTER: "#007a59"}.get(colour, colour)
