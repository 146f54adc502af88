"""Where a job's time goes, and its speed-up against the size of the problem."""

import math

import numpy as np

from gpuxfer.model import words
from gpuxfer.output.plots.chart import Chart, Frame, cells, round_numbers
from gpuxfer.output.plots.picture import (
    BAND,
    DASHED,
    DOTTED,
    EVENT,
    FASTER,
    INK,
    NOW,
    PURPLE,
    SLOWER,
    WARNING,
    Area,
    Key,
    Picture,
    Stroke,
    Text,
)
from gpuxfer.output.views import replay as told
from gpuxfer.replay.study import Answer

_COLOURS = {
    "start_up": "#555555",
    "allocate": WARNING,
    "upload": "#56b4e9",
    "exchange": SLOWER,
    "write_back": FASTER,
    "free": "#f0e442",
    "other": PURPLE,
    "compute": BAND,
}
_LINES = (NOW, SLOWER, FASTER, EVENT, WARNING, "#56b4e9", INK)
_MARGINS = (72, 38, 20, 96)


def draw(answer: Answer) -> Picture:
    swept = bool(answer.splits[1:])
    picture, frames = cells(1 + swept, 1 + swept, 450)
    _draw_phases(picture, frames[0], answer)
    if swept:
        _draw_speed_ups(picture, frames[1], answer)
    return picture


def _keys_below(chart: Chart, keys: list[Key]) -> None:
    left, _, _, bottom = chart.frame
    for place, key in enumerate(keys):
        chart.picture.legend([key], left + place % 3 * 165, bottom + 36 + place // 3 * 16)


def _draw_phases(picture: Picture, cell: Frame, answer: Answer) -> None:
    splits, phases = answer.splits, told.phases_of(answer)
    longest = 1.05 * max(split.in_turn.seconds[2] for split in splits) or 1
    chart = Chart(picture, cell, cell.inset(*_MARGINS), (0, longest), (len(splits) - 0.4, -0.6))
    chart.title("Seconds by phase", "The black line spans the likely total")
    chart.x_axis(((tick, f"{tick:,.6g}") for tick in round_numbers(0, longest, 6)), grid=True)
    for place, split in enumerate(splits):
        start, top, bottom = 0.0, chart.y(place - 0.3), chart.y(place + 0.3)
        for phase in (phase for phase in phases if phase in split.phases):
            left, start = chart.x(start), start + split.phases[phase].value
            picture.box(left, top, chart.x(start) - left, bottom - top, _COLOURS[phase])
        picture.add(Stroke([chart.at((end, place) for end in split.in_turn.seconds[1:])], INK, 2))
        picture.dots([(chart.x(split.overlapped.seconds.value), top - 5)], INK, "down", 4)
        name = words.counted(split.gpus, "GPU")
        chart.label([Text(chart.frame.left - 6, chart.y(place), name, anchor=1)])
    keys = [Key(told.phase_name(phase), _COLOURS[phase], width=10) for phase in phases]
    _keys_below(chart, [*keys, Key("with overlap", INK, "down", 0)])


def _draw_speed_ups(picture: Picture, cell: Frame, answer: Answer) -> None:
    stated, splits = answer.workload.size or 1, told.main_splits(answer)[1:]
    sizes = np.log2(answer.scales * stated).tolist()
    top = max([1, *(max(*s.in_turn.band[1], *s.overlapped.curve) for s in splits)])
    chart = Chart(picture, cell, cell.inset(*_MARGINS), (sizes[0], sizes[-1]), (0, 1.05 * top))
    chart.title("Speed-up over one GPU, by size of problem", "Above 1, more GPUs finish sooner")
    chart.y_axis("times")
    step = max(1, math.ceil((sizes[-1] - sizes[0]) / 6))
    ticks = range(math.ceil(sizes[0]), math.floor(sizes[-1]) + 1, step)
    names = (words.size(2**tick) if stated > 1 else f"{2**tick:.2g} ×" for tick in ticks)
    chart.x_axis(zip(ticks, names), grid=True)
    chart.level(1, INK)
    chart.upright(math.log2(stated), INK, dashes=DOTTED)
    keys = []
    for split, colour in zip(splits, _LINES):
        low, high = (chart.at(zip(sizes, edge)) for edge in split.in_turn.band)
        picture.add(
            Area([low + high[::-1]], colour, opacity=0.15),
            Stroke([chart.at(zip(sizes, split.in_turn.curve))], colour, 2),
            Stroke([chart.at(zip(sizes, split.overlapped.curve))], colour, 1, DASHED),
        )
        if scale := split.in_turn.break_even.scale:
            picture.dots(chart.at([(math.log2(scale * stated), 1)]), colour, radius=4)
        keys.append(Key(f"{split.gpus} GPUs", colour, width=2))
    keys += [
        Key("with overlap", INK, width=1, dashes=DASHED),
        Key("break-even", INK, "round", 0),
        Key("the workload's size", INK, width=1, dashes=DOTTED),
    ]
    _keys_below(chart, keys)
