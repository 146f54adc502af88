"""A soak over time: each path's speed, the temperatures, and what went wrong."""

from __future__ import annotations

from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING

from gpuxfer.causes.soaking import cause_of_spell
from gpuxfer.model import Run, in_order
from gpuxfer.model.soak import Soak, Track
from gpuxfer.output.plots.drawing import Drawing
from gpuxfer.output.plots.picture import INK, MUTED, NOW, SLOWER
from gpuxfer.output.text import publishable
from gpuxfer.verdict.dips import dips_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TITLES = {"host": "To and from the host", "local": "Within GPU memory", "peer": "Between GPUs"}
_UNITS = ((3600, "Hours"), (60, "Minutes"), (1, "Seconds"))
_PANEL = 135
_MOST_NAMED = 6


def draw(run: Run, soak: Soak) -> Drawing:
    paths = [path for path in _TITLES if any(track.path == path for track in soak.tracks)]
    height = 70 + _PANEL * (len(paths) + 2)
    return Drawing(height, paint=partial(_paint, run, soak, paths, height))


def _paint(run: Run, soak: Soak, paths: list[str], height: float, figure: Figure) -> None:
    spacing = {"left": 0.16, "right": 0.98, "top": 1 - 52 / height, "bottom": 44 / height}
    panels = figure.subplots(len(paths) + 2, sharex=True, gridspec_kw={**spacing, "hspace": 0.4})
    unit, name = next((one for one in _UNITS if soak.seconds > 3 * one[0]), _UNITS[-1])
    for axes, path in zip(panels, paths):
        _speeds(axes, soak, path, unit)
    for gpu, degrees in soak.temperatures.items():
        known = {(step + 0.5) * soak.step / unit: one for step, one in enumerate(degrees) if one}
        panels[-2].plot([*known], [*known.values()], color=NOW, lw=1, label=gpu)
    panels[-2].set_ylabel("°C")
    _errors(panels[-1], run, soak, unit)
    titles = [*map(_TITLES.get, paths), "Temperature of each GPU", "Errors, throttling and links"]
    for axes, title in zip(panels, titles):
        axes.set_title(title, loc="left", size=12, weight="bold")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#e8e8e8")
    began = f"{soak.date_of(0):%Y-%m-%d %H:%M:%S} UTC"
    panels[-1].set(xlim=(0, max(soak.seconds, 1) * 1.01 / unit), xlabel=f"{name} since {began}")


def _speeds(axes: Axes, soak: Soak, path: str, unit: int) -> None:
    """A step may be far longer than a dip, so each dip also gets a mark."""
    dips = [dip for dip in dips_of(soak) if dip.track.path == path]
    for track in (track for track in soak.tracks if track.path == path):
        known = [(step, one) for step, one in enumerate(track.stretches) if one]
        times = [(step + 0.5) * soak.step / unit for step, _ in known]
        speeds = [one.mean for _, one in known]
        slow = any(dip.track is track for dip in dips)
        axes.plot(times, speeds, lw=1, color=SLOWER if slow else NOW, zorder=2 + slow)
    axes.plot([dip.since / unit for dip in dips], [dip.low for dip in dips], "v", color=SLOWER)
    if dips:
        names = ", ".join([*dict.fromkeys(_name_of(dip.track) for dip in dips)][:_MOST_NAMED])
        axes.set_title(publishable(f"Slow: {names}"), loc="right", size=10, color=SLOWER)
    axes.set(ylabel="GB/s", ylim=(0, 1.1 * axes.get_ylim()[1]))


def _name_of(track: Track) -> str:
    return track.src if track.src == track.dst else f"{track.src} → {track.dst}"


def _errors(axes: Axes, run: Run, soak: Soak, unit: int) -> None:
    """A row for each kind. A power cap is normal under load, and so is grey."""
    rows: dict[str, list[tuple[float, float, str]]] = defaultdict(list)
    gpus: dict[str, list[str]] = defaultdict(list)
    for spell in soak.spells:
        what = f"Xid {spell.value}" if spell.what == "xid" else spell.what.replace("_", " ")
        rows[what].append((spell.since, spell.until, SLOWER if cause_of_spell(spell) else MUTED))
        gpus[what].append(spell.gpu)
    for wrong in (failure.wrong for failure in run.failures if failure.wrong):
        rows["wrong data"].append((wrong.seconds or 0, wrong.seconds or 0, INK))
        gpus["wrong data"] += {wrong.src, wrong.dst} - {"host"}
    for row, spans in enumerate(rows.values()):
        for since, until, colour in spans:
            axes.plot([since / unit, until / unit], [row] * 2, "s-", color=colour, lw=6, ms=6)
    labels = []
    for what in rows:
        names = in_order(gpus[what])
        labels.append(f"{what} ({f'{len(names)} GPUs' if names[1:] else ''.join(names)})")
    axes.set_yticks(range(len(rows)), [*map(publishable, labels)], size=10)
    axes.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    if not rows:
        axes.text(0.5, 0.5, "None", transform=axes.transAxes, ha="center", color=MUTED)
