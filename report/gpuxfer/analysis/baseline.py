"""Finds the curves that are slower or faster than their baseline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from gpuxfer.analysis import noise
from gpuxfer.analysis.align import Reference
from gpuxfer.analysis.statistics import WindowTest, window_test, windows
from gpuxfer.model import Case, Change, Floats, Result, Run, Tolerance, stacked


@dataclass(frozen=True)
class Speeds:
    slower: list[Change] = field(default_factory=list)
    faster: list[Change] = field(default_factory=list)
    unconfirmed: list[Change] = field(default_factory=list)
    detectable: dict[str, float] = field(default_factory=dict)


def compare_speeds(
    run: Run, baseline: Reference, shared: Sequence[Case], rules: Sequence[Tolerance]
) -> Speeds:
    methods = {case.name: case.traits.method for case in shared}
    tables = [
        side.table.where(lambda case: methods.get(case.name) == case.traits.method)
        for side in (run, *baseline.runs)
    ]
    table, together, unseen = tables[0], stacked(tables), not baseline.own_history
    least = noise.thresholds(table, rules, run, baseline.across_tools)[int(unseen)]
    scatter = together.details["scatter"].tolist()  # The run's cases come first there.
    usual = replace(together, seconds=together.seconds[len(table.seconds) :]).medians
    assumed = np.array([*map(noise.assumed_spread, table.results, scatter)])
    logs = [np.log(side.aligned(table.cases.column)) for side in tables]
    confirming = np.array([process.confirming for process in run.processes])

    by_length: dict[int, list[list[int]]] = defaultdict(list)
    for curve in sorted(table.cases.curves.values(), key=lambda c: table.cases[c[0]].size or 0):
        by_length[len(curve)].append(curve)
    tests = sum(windows(length).shape[1] * len(some) for length, some in by_length.items())
    speeds = Speeds()

    def compare(curves: NDArray[np.int_]) -> None:
        """Curves with the same number of sizes are tested together, as arrays."""
        (now, *before), matrix = (side[:, curves] for side in logs), windows(curves.shape[1])
        needed = noise.window_thresholds(least[curves], matrix)

        def margin(rows: Floats, among: int) -> tuple[Floats, WindowTest]:
            """The change in each window, with 0 for one that is within the noise or too small."""
            test = window_test(before, rows, assumed[curves], among, unseen)
            return test.change * (abs(test.change) > np.maximum(test.noise, needed)), test

        def change(index: int, found: NDArray[np.bool_], sign: int) -> Change:
            was = usual[curves[index]]
            curve = [table.results[column] for column in curves[index]]
            return _change(curve, was, matrix @ found > 0, sign, least[curves[index]].min())

        moved, first = margin(now if confirming.all() else now[~confirming], tests)
        held = slower = moved > 0
        faster = (moved < 0) & ~slower.any(1, keepdims=True)
        drops = (-np.expm1(-np.maximum(first.detectable, needed).min(1))).tolist()
        speeds.detectable.update(
            (table.cases[c].name, d) for d, cs in zip(drops, curves) for c in cs
        )
        if confirming.any() and slower.any():
            # The first processes chose the suspects, so only the fresh ones can convict them. All
            # together must still pass the test for the whole run, as the baseline is the same.
            held = slower & (margin(now[confirming], int(slower.sum()))[0] > 0)
            held &= margin(now, tests)[0] > 0
        for index in np.flatnonzero(slower.any(1)).tolist():
            more = int(np.isfinite(now[confirming, index, 0]).sum())
            if more and not held[index].any():
                speeds.unconfirmed.append(change(index, slower[index], 1))
            else:
                found = change(index, (held if more else slower)[index], 1)
                speeds.slower.append(replace(found, confirmed_in=more))
        for index in np.flatnonzero(faster.any(1)).tolist():
            speeds.faster.append(change(index, faster[index], -1))

    for some in by_length.values():
        compare(np.array(some))
    return speeds


def _change(
    curve: list[Result], was: Floats, flagged: NDArray[np.bool_], sign: int, least: float
) -> Change:
    now = np.array([result.seconds for result in curve])
    # A wide window is carried by its worst sizes, and may reach over some that did not move.
    change = np.where(flagged, sign * np.log(now / was), -np.inf)
    moved = np.flatnonzero(change >= min(change.max(), max(change.max() / 5, least / 2)))
    best = np.flatnonzero(change >= change.max() - abs(change.max()) / 5)[-1]
    sizes = np.array([result.case.size or 0 for result in curve], dtype=float)
    return Change(
        was=curve[best]._replace(seconds=float(was[best])),
        now=curve[best],
        cases=tuple(curve[index].case for index in moved),
        to_the_end=bool(moved[-1] == len(curve) - 1),
        moved=_what_moved(sizes, was, now) if curve[best].payload and sizes.all() else None,
    )


def _what_moved(sizes: Floats, was: Floats, now: Floats) -> str | None:
    """Fits time = latency + size / bandwidth to the baseline, and then a factor for each term.

    Gives None when the sizes do not reach from where one term rules to where the other does.
    """
    if len(sizes) < 3:
        return None
    terms = np.column_stack([np.ones_like(sizes), sizes / sizes.max()]) / was[:, None]
    shares = terms * np.linalg.lstsq(terms, np.ones_like(was), rcond=None)[0]
    shares /= shares.sum(1, keepdims=True)
    if shares.min() < 0 or shares.max(0).min() < 0.5:
        return None
    latency, bandwidth = abs(np.linalg.lstsq(shares, now / was - 1, rcond=None)[0])
    if latency > 3 * bandwidth:
        return "latency"
    return "bandwidth" if bandwidth > 3 * latency else "latency and bandwidth"
