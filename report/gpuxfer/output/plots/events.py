"""Marks on a trend's panels the nights on which the machine changed."""

from __future__ import annotations

import math

import numpy as np

from gpuxfer.model import Floats
from gpuxfer.output.plots.chart import LINE, Chart
from gpuxfer.output.plots.picture import DASHED, EVENT, HEADER, WIDTH, Key, Picture, Text
from gpuxfer.trends.history import History

MARGINS = (60, 52, 14, 34)  # Of a panel. The names of the changes go just above its frame.
_FEW = 5
_MOST_LISTED = 24
_COLUMNS = 3


class Events:
    """Each is named at its line. Where names would collide, they are numbered and listed."""

    def __init__(self, history: History, times: Floats) -> None:
        self.history, self.times, self.names = history, times, {}
        for night, events in history.events.items():
            upgrades = history.upgrades(events)
            # Where a fact flickers from night to night, its marks would bury the upgrades.
            if upgrades or len(history.events) <= _FEW:
                first = (upgrades or events)[0]
                self.names[night] = f"{first.fact} {first.now}"
        width = WIDTH / 2 - MARGINS[0] - MARGINS[2]
        shares = (times - times[0]) / (np.ptp(times) or 1)
        texts = [
            _label(width * (0.02 + 0.96 * shares[night]), 0, name, 0, width)
            for night, name in self.names.items()
        ]
        crowded = any(a.overlaps(b) for a, b in zip(texts, texts[1:]))
        self.numbered = [*self.names][-_MOST_LISTED:] if crowded else []

    @property
    def height(self) -> float:
        """Of the list."""
        return LINE * (math.ceil(len(self.numbered) / _COLUMNS) + bool(self.numbered))

    def explain(self, picture: Picture) -> None:
        picture.keys += [Key("machine changed", EVENT, width=1, dashes=DASHED)] * bool(self.names)
        rows, width = math.ceil(len(self.numbered) / _COLUMNS), (WIDTH - MARGINS[0]) / _COLUMNS
        for place, night in enumerate(self.numbered):
            entry = f"{place + 1}: {self.names[night]}, on {self.history.when(night)}"
            x, y = MARGINS[0] + place // rows * width, HEADER + 6 + place % rows * LINE
            picture.add(Text(x, y, entry, EVENT).within(width - 10))

    def mark(self, chart: Chart) -> None:
        left, top, right, _ = chart.frame
        for night in self.names:
            chart.upright(self.times[night], EVENT, dashes=DASHED)
        numbers = {night: str(place + 1) for place, night in enumerate(self.numbered)}
        for night, name in reversed((numbers or self.names).items()):
            chart.label([_label(chart.x(self.times[night]), top - 8, name, left, right)])


def _label(x: float, y: float, name: str, left: float, right: float) -> Text:
    text = Text(x, y, name, EVENT, 10, 0.5).within(200)
    return text._replace(x=min(max(x, left + text.width / 2), right - text.width / 2))
