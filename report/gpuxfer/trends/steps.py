"""Holds each night against the earlier ones, and tells each step or drift once for its mode."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from gpuxfer.model import Change, Floats, Tolerance
from gpuxfer.model.parts import share_of_memory
from gpuxfer.trends.history import History, Step
from gpuxfer.trends.series import NEARBY, Move, moves
from gpuxfer.verdict.host import MEMORY_SLOWER, memory_slowdown
from gpuxfer.verdict.spreads import window_thresholds
from gpuxfer.verdict.statistics import pieces, windows

# Curves of one mode that step one way within this many nights of each other took the same step.
_SAME_STEP = 2
CLEAR = 0.7  # A case with this share of the largest change shows it about as well.


class _Sighting(NamedTuple):
    move: Move  # With nights in place of positions in the series.
    previous: int  # The last night with a measurement before the move.
    columns: tuple[int, ...]


def steps_in(history: History, tolerances: Sequence[Tolerance]) -> list[Step]:
    least = history.least(tolerances)
    alike = defaultdict(list)
    for curve, columns in history.table.cases.curves.items():
        sightings = [s for some in pieces(columns) for s in _search(history, some, least[:, some])]
        for seen in sightings:
            if not _is_blurred_step(seen, sightings):
                # A gain must not hide a loss at another size or on another GPU.
                alike[curve.mode, seen.move.end is None, seen.move.size > 0].append(seen)
    # A series with a gap may have stepped on any night of it.
    steps = (seen for some in alike.values() for seen in some if seen.move.end is None)
    votes = Counter(night for s in steps for night in range(s.previous + 1, s.move.start + 1))
    found = []
    for (_, stepped, _), sightings in alike.items():
        groups = list(_by_night(sightings)) if stepped else [sightings]
        found += [_step(history, group, votes) for group in groups]
    return sorted(found, key=lambda step: (step.night, step.change.amount))


def _search(history: History, columns: list[int], by_size: Floats) -> Iterator[_Sighting]:
    """Searches pairs of neighbouring sizes and single ones, with the thresholds of `check`."""
    logs, matrix = np.log(history.seconds[:, columns]), windows(len(columns))
    least = window_thresholds(by_size, matrix)
    spans = [np.flatnonzero(weights) for weights in matrix.T]
    for index in (i for width in (2, 1) for i, span in enumerate(spans) if len(span) == width):
        window = spans[index]
        series = logs[:, window].mean(1)
        nights = np.flatnonzero(~np.isnan(series))
        for move in moves(series[nights], least[0, index]):
            start, previous = int(nights[move.start]), int(nights[max(move.start - 1, 0)])
            end = None if move.end is None else int(nights[move.end])
            unseen = not history.nights[previous].same_machine(history.nights[end or start])
            # In a pair, one size may have carried the other.
            cut = move.start if end is None else (move.start + len(nights)) // 2
            own = np.median(logs[nights[cut:][:5]][:, window], 0)
            own -= np.median(logs[nights[: max(move.start, 1)][-5:]][:, window], 0)
            whole = len(window) == 1 or (own / move.size > 0.4).all()
            chosen = tuple(columns[size] for size in window)
            by_host = _share_of_the_host(history, chosen, int(nights[cut]), move.size > 0)
            if whole and abs(move.size) - by_host >= least[int(unseen), index]:
                yield _Sighting(move._replace(start=start, end=end), previous, chosen)


def _share_of_the_host(history: History, columns: Sequence[int], night: int, slower: bool) -> float:
    """As in `check`, what comes and goes with a shared host's memory is no change."""
    run, table = history.nights[night], history.table
    share = fmean(share_of_memory(table.cases[column], run.machine) for column in columns)
    if not (share and run.knows.links) or run.machine.virtualized is False:
        return 0
    sides = history.seconds[:night][-NEARBY:], history.seconds[night:][:NEARBY]
    before, after = (np.log(replace(table, seconds=side).medians) for side in sides)
    memory = memory_slowdown(table, after - before if slower else before - after)
    return share * memory if memory < MEMORY_SLOWER else 0


def _is_blurred_step(drift: _Sighting, on_curve: Sequence[_Sighting]) -> bool:
    """At a noisy size, the step that its neighbours show can pass for a drift."""
    if drift.move.end is None:
        return False
    steps = [seen for seen in on_curve if seen.move.end is None]
    return not any(step.columns == drift.columns for step in steps) and any(
        step.move.start >= drift.move.start and step.move.size / drift.move.size > 0.4
        for step in steps
    )


def _by_night(sightings: Sequence[_Sighting]) -> Iterator[list[_Sighting]]:
    group: list[_Sighting] = []
    for seen in sorted(sightings, key=lambda seen: seen.move.start):
        if group and seen.previous >= group[-1].move.start + _SAME_STEP:
            yield group
            group = []
        group.append(seen)
    yield group


def _step(history: History, group: Sequence[_Sighting], votes: Counter[int]) -> Step:
    """Where its sizes disagree on the night, it is the one on which most series of all stepped."""
    starts = sorted(seen.move.start for seen in group)
    night = starts[len(starts) // 2]
    if group[0].move.end is None:
        night = max(starts, key=lambda start: (votes[start], start == starts[len(starts) // 2]))
    largest = max(abs(seen.move.size) for seen in group)
    latest = history.latest
    # Of those that show it about as well as any, the largest size is the steadiest.
    clear = [seen for seen in group if abs(seen.move.size) >= CLEAR * largest]
    best = max(
        clear, key=lambda s: (latest[s.columns[-1]].size or 0, -len(s.columns), abs(s.move.size))
    )
    move, logs = best.move, np.log(history.seconds[:, best.columns])
    offset = float(np.nanmedian(logs[:, -1] - logs.mean(1)))
    was, now = (
        latest[best.columns[-1]]._replace(seconds=math.exp(level + offset))
        for level in (move.before, move.after)
    )
    cases = tuple(latest[column].case for seen in group for column in seen.columns)
    since = min(seen.previous for seen in group if seen.move.start == night) + 1
    events = [e for n in range(since, (move.end or night) + 1) for e in history.events.get(n, [])]
    return Step(night, move.end, Change(was, now, cases), events)
