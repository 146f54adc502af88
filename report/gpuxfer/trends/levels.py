"""Each night's speed against the node's own earlier level, as the fleet's picture shows it."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median

import numpy as np

from gpuxfer.model import Floats, Result
from gpuxfer.trends.episodes import episodes_of, size_of
from gpuxfer.trends.history import History
from gpuxfer.trends.series import SHORTEST_LEVEL

_EARLIER = 2 * SHORTEST_LEVEL - 1  # The runs that give the earlier level.


def levels(history: History) -> Floats:
    """By night, the largest loss of speed or else the largest gain: -0.5 is half as fast.

    It is 0 where nothing stands out. That takes a change that the report tells of, or one of a main
    copy that is never noise, so that a thousand healthy nodes leave the picture blank.
    """
    lags = np.array([np.zeros(len(history.nights)), *_told(history), *_gross(history)])
    slowest, fastest = np.nanmax(lags, 0), np.nanmin(lags, 0)
    speeds: Floats = np.expm1(-np.where(slowest > 0, slowest, fastest))
    return speeds


def _lags(history: History, column: int) -> Floats:
    """Rises in log time, since the first runs before any change."""
    last = max(len(history.nights) - 1, 1)
    first_change = min((max(step.night, 1) for step, _ in history.steps), default=last)
    logs = np.log(history.seconds[:, column])
    known = np.isfinite(logs)
    earlier = logs[:first_change][known[:first_change]][:_EARLIER].tolist()
    lags: Floats = logs - median(earlier or logs[known][:1].tolist() or [0])
    return lags


def _told(history: History) -> Iterator[Floats]:
    nights = np.arange(len(history.nights))
    for episode in episodes_of(history):
        change = episode.change
        if episode.is_bad_night:
            yield np.where(nights == episode.night, size_of(change), 0)
        else:
            lags = _lags(history, history.table.cases.column[change.now.case.name])
            least = size_of(change) / 2 if episode.until is None else size_of(change) / 4
            shown = (nights >= episode.night) & (np.abs(lags) >= least)
            if episode.left:
                shown |= nights >= (episode.ended or 0)
            yield np.where(shown, lags, 0)


def _gross(history: History) -> Iterator[Floats]:
    table = history.table
    most = history.thresholds(()).never_noise
    largest = [columns[-1] for columns in table.cases.curves.values()]
    main = [column for column in largest if table.cases[column].traits.main_copy] or largest
    logs = np.log(history.seconds[:, main])
    ranges = np.fmax.reduce(logs) - np.fmin.reduce(logs)
    for column in np.array(main)[ranges > most[main]].tolist():
        lags = _lags(history, column)
        yield np.where(np.abs(lags) > most[column], lags, 0)


def then_and_now(history: History) -> Iterator[tuple[Result, Result]]:
    """The earlier level and the last run of each main mode, on the path that has lost most."""
    table, worst = history.table, dict[str, tuple[float, int, float]]()
    largest = [columns[-1] for columns in table.cases.curves.values()]
    for column in [c for c in largest if table.cases[c].traits.leading] or largest:
        lags = _lags(history, column)
        if len(nights := np.flatnonzero(np.isfinite(lags))):
            mode, last = table.cases[column].curve.mode, nights[-1]
            one = float(lags[last]), column, float(history.seconds[last, column])
            worst[mode] = max(one, worst.get(mode, one))
    for lag, column, seconds in worst.values():
        yield table.result(column, seconds * np.exp(-lag)), table.result(column, seconds)
