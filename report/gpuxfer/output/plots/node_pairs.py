"""The speed of each pair of nodes, drawn above both. A bad node's column is low throughout."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from gpuxfer.fleets.pairs import Trial
from gpuxfer.model.settings import by_name
from gpuxfer.output.plots.chart import Chart, Frame, cells
from gpuxfer.output.plots.picture import DASHED, MUTED, NOW, SLOWER, Key, Picture, Text

_HEALTHY, _BAD = Key("healthy pair", NOW, "round", 0), Key("slow or failed", SLOWER, "down", 0)
_THRESHOLD = Key("a node is slow if all its pairs are below", MUTED, width=1, dashes=DASHED)
_MOST_PANELS, _MOST_NAMED, _MOST_TICKS = 12, 8, 20


def draw(panels: Mapping[str, Sequence[Trial]]) -> Picture:
    """The panels go by their titles."""
    titles = sorted(panels, key=lambda title: not any(t.bad for t in panels[title]))[:_MOST_PANELS]
    picture, frames = cells(len(titles), min(2, len(titles)), 240 if titles[1:] else 320)
    picture.keys += [_HEALTHY, _BAD, _THRESHOLD]
    for title, cell in zip(titles, frames):
        _panel(picture, cell, title, panels[title])
    return picture


def _panel(picture: Picture, cell: Frame, title: str, trials: Sequence[Trial]) -> None:
    nodes = by_name({node for trial in trials for node in trial.nodes})
    place, margin = {node: x for x, node in enumerate(nodes)}, 0.5 + len(nodes) / 50
    across, up = (-margin, len(nodes) - 1 + margin), (0, 1.1 * max(t.speed for t in trials))
    chart = Chart(picture, cell, cell.inset(56, 38, 14, 28), across, up)
    chart.title(title, "A dot for each partner of a node")
    chart.y_axis("bus GB/s")
    ticks = range(0, len(nodes), 1 + len(nodes) // _MOST_TICKS)
    chart.x_axis((x, Text(0, 0, nodes[x]).within(120).text) for x in ticks)
    for level in {t.usual * (1 - t.limits.node) for t in trials if t.limits}:
        chart.level(level, MUTED, DASHED)
    good = [(place[n], t.speed) for t in trials if t.timed and not t.bad for n in t.nodes]
    bad = [(place[n], t.speed) for t in trials if t.bad for n in t.nodes]
    picture.dots(chart.at(good), NOW, radius=3 if len(nodes) < 100 else 1.5)
    picture.dots(chart.at(bad), SLOWER, _BAD.marker, 4)
    fast = {x for x, _ in good}
    never_fast = {x: speed for x, speed in sorted(bad) if x not in fast}
    for x, speed in [*never_fast.items()][:_MOST_NAMED]:
        text = Text(chart.x(x), chart.y(speed), nodes[x], SLOWER, 10, 0.5, True)
        chart.label(chart.near(text), backed=True)
