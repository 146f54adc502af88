"""A panel with two axes, whose labels keep out of each other's way."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from gpuxfer.model import Floats
from gpuxfer.output.plots.picture import (
    GRID,
    HEADER,
    MUTED,
    PAPER,
    WIDTH,
    Area,
    Picture,
    Point,
    Stroke,
    Text,
    rectangle,
)

_Value = TypeVar("_Value", float, Floats)
LINE = 14  # From one line of labels to the next.


class Frame(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    def inset(self, left: float, top: float, right: float, bottom: float) -> Frame:
        return Frame(self.left + left, self.top + top, self.right - right, self.bottom - bottom)


def cells(
    count: int, columns: int, height: float, top: float = HEADER
) -> tuple[Picture, list[Frame]]:
    """A picture with room for that many panels."""
    width = WIDTH / columns
    corners = [(n % columns * width, top + n // columns * height) for n in range(count)]
    frames = [Frame(x, y, x + width, y + height) for x, y in corners]
    return Picture(top + math.ceil(count / columns) * height), frames


def round_numbers(low: float, high: float, most: int = 4) -> list[float]:
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(power * n for n in (1, 2, 2.5, 5, 10, 20) if (high - low) / (power * n) <= most)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


@dataclass
class Chart:
    picture: Picture
    cell: Frame  # All of the panel, with its titles and ticks.
    frame: Frame  # Where the data goes.
    across: tuple[float, float]  # The values at the left and the right.
    up: tuple[float, float]  # Those at the bottom and the top.
    labels: list[Text] = field(default_factory=list)

    def x(self, value: _Value) -> _Value:
        (low, high), frame = self.across, self.frame
        return frame.left + (value - low) / (high - low) * (frame.right - frame.left)

    def y(self, value: _Value) -> _Value:
        (low, high), frame = self.up, self.frame
        return frame.bottom - (value - low) / (high - low) * (frame.bottom - frame.top)

    def at(self, points: Iterable[Point]) -> list[Point]:
        return [(self.x(x), self.y(y)) for x, y in points]

    def level(self, value: float, colour: str, dashes: tuple[float, ...] = ()) -> None:
        ends = [(self.frame.left, self.y(value)), (self.frame.right, self.y(value))]
        self.picture.add(Stroke([ends], colour, 1, dashes))

    def upright(
        self, value: float, colour: str, width: float = 1, dashes: tuple[float, ...] = ()
    ) -> None:
        ends = [(self.x(value), self.frame.top), (self.x(value), self.frame.bottom)]
        self.picture.add(Stroke([ends], colour, width, dashes))

    def title(self, title: str, subtitle: str = "") -> None:
        left, top = self.frame.left, self.cell.top
        room = self.cell.right - left - 4
        large = Text(left, top + 10, title, size=13, bold=True)
        self.label([large if large.width <= room else large._replace(size=10).within(room)])
        self.label([Text(left, top + 26, subtitle, MUTED).within(room)])

    def y_axis(self, unit: str) -> None:
        left = self.frame.left - 6
        self.label([Text(left, self.cell.top + 26, unit, MUTED, 10, 1)])
        for value in round_numbers(*self.up):
            self.level(value, GRID)
            self.label([Text(left, self.y(value), f"{value:,.6g}", MUTED, 10, 1)])

    def x_axis(self, ticks: Iterable[tuple[float, str]], *, grid: bool = False) -> None:
        """A tick whose label has no room beside the earlier ones is left out."""
        left, _, right, bottom = self.frame
        lines = [[(left, bottom), (right, bottom)]]
        for value, name in ticks:
            x = self.x(value)
            text = Text(x, bottom + 13, name, MUTED, 10, 0.5)
            inward = min(x, self.cell.right - text.width / 2 - 1)
            if self.label([text._replace(x=inward)]):
                lines.append([(x, bottom), (x, bottom + 4)])
                if grid:
                    self.upright(value, GRID)
        self.picture.add(Stroke(lines, "#888888"))

    def fits(self, text: Text) -> bool:
        inside = self.cell.left <= text.left <= self.cell.right - text.width
        return inside and not any(map(text.overlaps, self.labels))

    def label(self, places: Iterable[Text], *, backed: bool = False) -> Text | None:
        """Writes it at the first place that is free, if there is one. A backing hides lines."""
        text = next(filter(self.fits, places), None)
        if text and text.text:
            if backed:
                behind = rectangle(text.left - 1, text.y - 6, text.width + 2, 12)
                self.picture.add(Area([behind], PAPER, opacity=0.8))
            self.labels.append(text)
            self.picture.add(text)
        return text

    def clear_first(self, places: Iterable[Text], lines: Sequence[Sequence[Point]]) -> list[Text]:
        """The places that no line runs through come first. Each line runs from left to right."""
        columns = [np.array(line).T for line in lines]

        def is_crossed(text: Text) -> bool:
            xs = np.linspace(text.left, text.left + text.width, 12)
            heights = (np.interp(xs, x, y, np.inf, np.inf) for x, y in columns)
            return any(np.abs(ys - text.y).min() < 8 for ys in heights)

        return sorted(places, key=is_crossed)

    def near(self, text: Text) -> Iterator[Text]:
        """Places below and above a point, nearest first, and moved sideways into the frame."""
        left, top, right, bottom = self.frame
        text = text.within(right - left - 4)
        x = text.x + max(0, left + 3 - text.left) - max(0, text.left + text.width - right)
        for lines in (1, -1, 2, -2, 3, -3, 4, -4):
            if top + 5 <= text.y + lines * LINE <= bottom - 6:
                yield text._replace(x=x, y=text.y + lines * LINE)
