"""A fleet's speeds: a panel for each main mode, with a dot for each node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import median
from typing import NamedTuple

from gpuxfer.model import Hardware, Kind, Node, Result, words
from gpuxfer.output.plots.chart import Chart, Frame, cells
from gpuxfer.output.plots.picture import (
    DASHED,
    INK,
    MUTED,
    NOW,
    SLOWER,
    Key,
    Picture,
    Stroke,
    Text,
)
from gpuxfer.output.plots.titles import route_of

_NODE, _SLOW = Key("a node's slowest GPU or pair", NOW, "round", 0), Key("slow", SLOWER, "down", 0)
_WRONG = Key("wrong data", INK, "square", 0)
_MEDIAN = Key("median of the same hardware", MUTED, width=1, dashes=DASHED)
_MOST_NAMED = 8  # In one panel.
_MOST_TICKS = 8


class Speed(NamedTuple):
    """A node's slowest measurement of one mode, at its largest size."""

    node: Node
    result: Result
    slow: bool


def draw(modes: Mapping[str, Sequence[Speed]]) -> Picture:
    picture, frames = cells(len(modes), 2 if len(modes) in (1, 2, 4) else 3, 190)
    picture.keys += [_NODE, _MEDIAN]
    for cell, speeds in zip(frames, modes.values()):
        _panel(picture, cell, _by_hardware(speeds))
    return picture


def _by_hardware(speeds: Sequence[Speed]) -> list[list[Speed]]:
    """The commonest first, and each by name, so that a slow rack shows as a dip."""
    kinds: dict[Hardware, list[Speed]] = defaultdict(list)
    for one in sorted(speeds, key=lambda one: (len(one.node.name), one.node.name)):
        kinds[one.node.run.hardware].append(one)
    return sorted(kinds.values(), key=len, reverse=True)


def _panel(picture: Picture, cell: Frame, kinds: Sequence[Sequence[Speed]]) -> None:
    speeds = [one for kind in kinds for one in kind]
    first, timed = speeds[0].result, not all(one.result.payload for one in speeds)
    values = [one.result.seconds * 1e6 if timed else one.result.shown_gb_per_s for one in speeds]
    margin = 0.5 + len(speeds) / 50
    across, up = (-margin, len(speeds) - 1 + margin), (0, 1.15 * max(values))
    chart = Chart(picture, cell, cell.inset(56, 38, 14, 28), across, up)
    sizes = [one.result.size for one in speeds if one.result.size]
    at = words.span(sizes, lambda size: words.size(int(size)))
    chart.title(first.curve.mode, ", ".join(filter(None, [route_of(first.case), at])))
    chart.y_axis("µs" if timed else first.unit)
    last = len(speeds) - 1
    ticks = dict.fromkeys([0, last, *range(0, last, 1 + last // _MOST_TICKS)])
    chart.x_axis((n, Text(0, 0, speeds[n].node.name).within(120).text) for n in ticks)

    points = [*enumerate(values)]
    wrong = [
        p for p in points if any(f.kind is Kind.WRONG_DATA for f in speeds[p[0]].node.findings)
    ]
    healthy = [point for point in points if not (speeds[point[0]].slow or point in wrong)]
    picture.dots(chart.at(healthy), NOW, radius=3.5 if len(speeds) < 100 else 1.5)
    for kind, end in zip(kinds, accumulate(map(len, kinds))):
        level = median(values[end - len(kind) : end])
        ends = chart.at([(end - len(kind) - 0.4, level), (end - 0.6, level)])
        picture.add(Stroke([ends], MUTED, 1, DASHED))
    slow = [point for point in points if speeds[point[0]].slow and point not in wrong]
    slow.sort(key=lambda point: point[1], reverse=timed)
    picture.dots(chart.at(slow), SLOWER, _SLOW.marker, 4)
    picture.dots(chart.at(wrong), INK, _WRONG.marker, 5)
    picture.keys += [key for key, some in ((_SLOW, slow), (_WRONG, wrong)) if some]
    for n, value in slow[:_MOST_NAMED]:
        told = f"{speeds[n].node.name}: {words.number(value)}"
        text = Text(chart.x(n), chart.y(value), told, SLOWER, 10, 0.5, True)
        chart.label(chart.near(text), backed=True)
