"""Each curve's bandwidth and latency over time, beside the baseline, with steps and upgrades."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuxfer.model import Floats, Run, stacked, words
from gpuxfer.model.cases import SMALL
from gpuxfer.output.plots import events
from gpuxfer.output.plots.chart import LINE, Chart, Frame, cells
from gpuxfer.output.plots.culprits import Culprits, named
from gpuxfer.output.plots.picture import (
    BAND,
    FASTER,
    HEADER,
    NOW,
    SLOWER,
    Area,
    Key,
    Picture,
    Stroke,
    Text,
    lettering,
    rectangle,
    tint,
)
from gpuxfer.output.plots.titles import route_of
from gpuxfer.trends.history import History, Step
from gpuxfer.trends.series import SHORTEST_LEVEL

_MOST_DOTS = 200
_EACH_RUN = Key("each run", NOW, "round", 1.2)


class _Panel(NamedTuple):
    columns: list[int]  # One for each curve.
    speed: bool  # Bandwidth, or else time.
    steps: list[Step]


class _Shared(NamedTuple):
    history: History
    culprits: Culprits
    times: Floats
    reference: Floats  # The seconds of each case in each process of the baseline.
    events: events.Events


def draw(
    history: History, baseline: Sequence[Run], modes: Sequence[str], culprits: Culprits
) -> Picture:
    """A line of two panels for each mode."""
    dates = [night.date for night in history.nights]
    times = np.array([date.timestamp() if date else 0.0 for date in dates])
    if not np.ptp(times):
        times = np.arange(len(times), dtype=float)
    marked = events.Events(history, times)
    wanted = [panel for mode in modes for panel in _panels(history, mode)]
    picture, frames = cells(len(wanted), 2, 210, HEADER + marked.height)
    name, reference = _reference(history, baseline)
    picture.keys += [_EACH_RUN, Key(name, tint(BAND, 0.7), width=8)]
    marked.explain(picture)
    for cell, panel in zip(frames, wanted):
        if panel:
            _panel(picture, cell, panel, _Shared(history, culprits, times, reference, marked))
    return picture


def _reference(history: History, baseline: Sequence[Run]) -> tuple[str, Floats]:
    """Without a stored baseline, the first runs show where the history began."""
    if not baseline:
        first = history.seconds[:SHORTEST_LEVEL]
        return f"first {words.counted(len(first), 'run')} (no baseline found)", first
    table, date = stacked([run.table for run in baseline]), baseline[-1].date
    cases = history.table.cases
    methods = {case.name: case.traits.method for case in table.cases}
    names = [case.name * (methods.get(case.name) == case.traits.method) for case in cases]
    return f"baseline of {date:%F}" if date else "baseline", table.aligned(names)


def _panels(history: History, mode: str) -> list[_Panel | None]:
    curves = [
        columns for curve, columns in history.table.cases.curves.items() if curve.mode == mode
    ]
    sizes = sorted({history.latest[column].size or 0 for columns in curves for column in columns})
    has_speed = all(history.latest[column].gb_per_s for columns in curves for column in columns)
    mine = [step for step, finding in history.steps if finding.mode == mode]
    found: list[_Panel | None] = []
    for large in (True, False):
        shown = [s for s in mine if len(sizes) == 1 or ((s.change.now.size or 0) > SMALL) == large]
        # A step between the ends is shown at its own size.
        clearest = max(
            (s.change for s in shown), key=lambda change: abs(change.amount), default=None
        )
        size = (clearest.now.size or 0) if clearest else sizes[-1 if large else 0]
        columns = [c for curve in curves for c in curve if (history.latest[c].size or 0) == size]
        repeats = not large and len(sizes) == 1 and not (has_speed and size)
        marked = [s for s in mine if s in shown or size in {case.size for case in s.change.cases}]
        found.append(None if repeats else _Panel(columns, large and has_speed, marked))
    return found


def _panel(picture: Picture, cell: Frame, panel: _Panel, shared: _Shared) -> None:
    history, times = shared.history, shared.times
    latest = [history.latest[column] for column in panel.columns]
    gigabytes = np.array([result.shown_gb_per_s * result.seconds for result in latest])
    values, reference = (
        gigabytes / seconds[:, panel.columns] if panel.speed else seconds[:, panel.columns] * 1e6
        for seconds in (history.seconds, shared.reference)
    )
    every = np.concatenate([values, reference])
    low, high = (np.nanmin(every), np.nanmax(every)) if np.isfinite(every).any() else (1, 1)
    # At least a tenth of the value, so that noise looks as small as it is.
    room, middle, margin = max(high - low, (high + low) / 20), (high + low) / 2, np.ptp(times) / 50
    across = times[0] - (margin or 1), times[-1] + (margin or 1)
    up = max(0, middle - 0.7 * room), middle + 0.7 * room
    chart = Chart(picture, cell, cell.inset(*events.MARGINS), across, up)
    first = latest[0]
    at = f" at {words.size(first.size)}" if first.size else ""
    what = "bandwidth, higher is better" if panel.speed else "time, lower is better"
    chart.title(first.curve.mode + at, ": ".join(filter(None, [route_of(first.case), what])))
    chart.y_axis(first.unit if panel.speed else "µs")
    ticks = (int(np.abs(times - time).argmin()) for time in np.linspace(times[-1], times[0], 4))
    chart.x_axis((times[night], history.when(night)) for night in ticks)

    bands = [
        (chart.y(np.nanmax(some)) - 2, chart.y(np.nanmin(some)) + 2)
        for some in reference.T
        if np.isfinite(some).any()
    ]
    left, _, right, _ = chart.frame
    boxes = [rectangle(left, top, right - left, bottom - top) for top, bottom in bands]
    picture.add(Area(boxes, tint(BAND, 0.7)))
    shared.events.mark(chart)
    for step in panel.steps:
        _mark(chart, times, step)
    groups: dict[Key, list[Floats]] = defaultdict(list, {_EACH_RUN: []})
    for result, series in zip(latest, values.T):
        line = np.column_stack([chart.x(times), chart.y(series)])[np.isfinite(series)]
        groups[shared.culprits.key_of(result.case) or _EACH_RUN] += [line] * bool(len(line))
    for key, lines in groups.items():
        picture.add(Stroke([line.tolist() for line in lines], key.colour, key.width))
        if lines and len(lines) * len(times) <= _MOST_DOTS:
            picture.dots(np.concatenate(lines).tolist(), key.colour, key.marker, 1 + key.width)
    told_of = _tell(chart, times, panel, first.size, shared.culprits)
    for key, lines in groups.items():
        if lines and key is not _EACH_RUN and key not in told_of:
            x, y = max(lines[0].tolist(), key=lambda point: point[1] * (1 if panel.speed else -1))
            text = Text(x, y, key.name, lettering(key.colour), 11, 0.5, True)
            chart.label(chart.near(text), backed=True)


def _mark(chart: Chart, times: Floats, step: Step) -> None:
    colour, (_, top, _, bottom) = SLOWER if step.change.amount < 0 else FASTER, chart.frame
    if step.until is None:
        chart.upright(times[step.night], tint(colour, 0.45), 2)
    else:
        left, right = chart.x(times[step.night]), chart.x(times[step.until])
        chart.picture.add(
            Area([rectangle(left, top, right - left, bottom - top)], colour, opacity=0.1)
        )


def _tell(
    chart: Chart, times: Floats, panel: _Panel, size: int | None, culprits: Culprits
) -> set[Key]:
    """The largest steps first. The page lists them all, so one without room goes unlabelled."""
    done, marks = set(), [chart.x(times[step.night]) for step in panel.steps]
    for step in sorted(panel.steps, key=lambda step: -abs(step.change.amount)):
        change = step.change
        if change.now.size != size:  # Its percentage is of another size.
            continue
        key, slower = culprits.keys[change.now.curve], change.amount < 0
        how = change.in_words + ", gradually" * (step.until is not None)
        text = Text(0, 0, "", lettering(key.colour if slower else FASTER), 11, bold=True)
        x, middle = chart.x(times[step.night]), (chart.frame.top + chart.frame.bottom) / 2
        places = [
            text._replace(text=wording, x=x + shift, y=middle + lines * LINE, anchor=anchor)
            for wording in (named(key, how), how)
            for lines in (0, 1, -1, 2, -2)
            for shift, anchor in ((5, 0), (-5, 1))
        ]
        # A label that crosses another step's line could be taken for that step's.
        places.sort(key=lambda one: any(0 < mark - one.left < one.width for mark in marks))
        written = chart.label((one for one in places if one.left > chart.frame.left), backed=True)
        if written and written.text != how:
            done.add(key)
    return done
