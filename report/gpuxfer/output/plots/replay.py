"""Where a job's time goes, and its speed-up against the size of the problem."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from gpuxfer.model import words
from gpuxfer.output.plots import canvas
from gpuxfer.output.views import replay as told
from gpuxfer.replay.answer import Answer

_COLOURS = {
    "start_up": "#555555",
    "allocate": "#e69f00",
    "upload": "#56b4e9",
    "exchange": canvas.SLOWER,
    "write_back": canvas.FASTER,
    "free": "#f0e442",
    "other": "#cc79a7",
    "compute": canvas.BAND,
}
_LINES = (canvas.NOW, canvas.SLOWER, canvas.FASTER, canvas.EVENT, "#e69f00", "#56b4e9", canvas.INK)


def draw(answer: Answer) -> Figure:
    swept = bool(answer.splits[1:])
    figure, panels = canvas.panels(1 + swept, 1 + swept, 4.4, left=0.75, bottom=0.95)
    _draw_phases(panels[0], answer)
    if swept:
        _draw_speed_ups(panels[1], answer)
    return figure


def _keys_below(axes: Axes, keys: list[Artist]) -> None:
    axes.legend(
        handles=keys, loc="upper left", bbox_to_anchor=(0, -0.1), ncols=4, columnspacing=1.2
    )


def _draw_phases(axes: Axes, answer: Answer) -> None:
    splits = answer.splits
    places, ends = np.arange(len(splits)), np.zeros(len(splits))
    keys: list[Artist] = []
    for phase in told.phases_of(answer):
        times = [split.phases[phase].value if phase in split.phases else 0 for split in splits]
        axes.barh(places, times, 0.6, ends, color=_COLOURS[phase])
        ends = ends + times
        keys.append(Patch(color=_COLOURS[phase], label=told.phase_name(phase)))
    lows, highs = zip(*(split.in_turn.seconds[1:] for split in splits))
    axes.hlines(places, lows, highs, canvas.INK)
    overlapped = [split.overlapped.seconds.value for split in splits]
    keys += axes.plot(overlapped, places - 0.36, "v", color=canvas.INK, label="with overlap")
    axes.set_yticks(places, [words.counted(split.gpus, "GPU") for split in splits])
    axes.set(title="Seconds by phase", ylim=(len(splits) - 0.4, -0.6), xlim=(0, 1.05 * max(highs)))
    axes.grid(axis="x")
    _keys_below(axes, keys)


def _draw_speed_ups(axes: Axes, answer: Answer) -> None:
    stated = answer.workload.size or 1
    sizes = np.log2(answer.scales * stated)
    keys: list[Artist] = []
    for split, colour in zip(told.main_splits(answer)[1:], _LINES):
        keys += axes.plot(sizes, split.in_turn.curve, color=colour, label=f"{split.gpus} GPUs")
        axes.plot(sizes, split.overlapped.curve, "--", color=colour, linewidth=1)
        axes.fill_between(sizes, *split.in_turn.band, color=colour, alpha=0.15, linewidth=0)
        if scale := split.in_turn.break_even.scale:
            axes.plot(math.log2(scale * stated), 1, "o", color=colour, zorder=3)
    axes.axhline(1, color=canvas.INK, linewidth=0.8)
    axes.axvline(math.log2(stated), color=canvas.INK, linestyle=":")
    keys += [
        Line2D([], [], color=canvas.INK, linestyle="--", linewidth=1, label="with overlap"),
        Line2D([], [], color=canvas.INK, marker="o", linestyle="", label="break-even"),
        Line2D([], [], color=canvas.INK, linestyle=":", label="as stated"),
    ]
    step = max(1, math.ceil((sizes[-1] - sizes[0]) / 6))
    ticks = range(math.ceil(sizes[0]), math.floor(sizes[-1]) + 1, step)
    axes.set_xticks(ticks, [words.size(2**t) if stated > 1 else f"{2**t:.2g} ×" for t in ticks])
    axes.set(title="Speed-up over one GPU, by size of problem", xlim=sizes[[0, -1]])
    axes.set_ylim(bottom=0)
    axes.grid()
    _keys_below(axes, keys)
