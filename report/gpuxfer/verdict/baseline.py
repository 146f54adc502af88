"""Finds the curves that are slower or faster than their baseline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from gpuxfer.model import Case, Change, Floats, Part, Result, Run, Tolerance, stacked
from gpuxfer.verdict import noise
from gpuxfer.verdict.align import Reference
from gpuxfer.verdict.changes import changes_of
from gpuxfer.verdict.host import Host, host_against
from gpuxfer.verdict.parts import part_of, shows_the_link
from gpuxfer.verdict.statistics import SEVERAL, WindowTest, pieces, window_test, windows

_LARGE = 16 * 2**20  # A path's detectable drop is stated for the sizes from here up.
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Speeds:
    host: Host = field(default_factory=Host)
    slower: list[Change] = field(default_factory=list)
    by_host: list[Change] = field(
        default_factory=list
    )  # Slower, but no more than the host explains.
    faster: list[Change] = field(default_factory=list)
    unconfirmed: list[Change] = field(default_factory=list)
    detectable: dict[str, float] = field(default_factory=dict)
    detectable_by_path: dict[Part, float] = field(default_factory=dict)


def compare_speeds(
    run: Run,
    baseline: Reference,
    shared: Sequence[Case],
    rules: Sequence[Tolerance],
    widened: float = 1,
) -> Speeds:
    """`widened` multiplies the thresholds."""
    comparison = _Comparison(run, baseline, shared, rules, widened)
    for curves in comparison.by_length.values():
        comparison.test(np.array(curves))
    return comparison.speeds


def creep(
    run: Run, baseline: Reference, shared: Sequence[Case], rules: Sequence[Tolerance]
) -> list[Change]:
    """What is slower than where the baseline began, if its later runs lean the same way."""
    first, later = baseline.runs[0], baseline.runs[len(baseline.runs) // 2 :]
    if len(later) < 2:
        return []
    origin = replace(baseline, runs=[first])
    old = [case for case in shared if case.name in first.cases.column]

    def leans(change: Change) -> bool:
        times = np.array([np.median(one.table.aligned([change.now.case.name])) for one in later])
        on_the_way = change.was.seconds + (change.now.seconds - change.was.seconds) / 4
        return not (times < on_the_way).any()

    return [*filter(leans, compare_speeds(run, origin, old, rules, noise.CREEP).slower)]


class _Comparison:
    def __init__(
        self,
        run: Run,
        baseline: Reference,
        shared: Sequence[Case],
        rules: Sequence[Tolerance],
        widened: float,
    ) -> None:
        methods = {case.name: case.traits.method for case in shared}
        tables = [
            side.table.where(lambda case: methods.get(case.name) == case.traits.method)
            for side in (run, *baseline.runs)
        ]
        table, together = tables[0], stacked(tables)
        self.table, self.machine, self.unseen = table, run.machine, not baseline.own_history
        thresholds = noise.thresholds(table, rules, run, baseline.across_tools)
        self.least, self.most = widened * thresholds[int(self.unseen)], thresholds[-1]
        scatter = together.details["scatter"].tolist()  # The run's cases come first there.
        self.usual = replace(together, seconds=together.seconds[len(table.seconds) :]).medians
        self.assumed = np.array([*map(noise.assumed_spread, table.results, scatter)])
        self.logs = [np.log(side.aligned(table.cases.column)) for side in tables]
        self.confirming = np.array([process.confirming for process in run.processes])

        self.speeds = Speeds(host_against(run, baseline.runs, unseen=self.unseen))
        self.allowance = np.array([*map(self.speeds.host.allowance, table.cases)])
        self.parts: dict[object, Part | None] = {}  # Finding a pair's link takes time.
        self.by_length: dict[int, list[list[int]]] = defaultdict(list)
        for curve in sorted(table.cases.curves.values(), key=lambda c: table.cases[c[0]].size or 0):
            for piece in pieces(curve):
                self.by_length[len(piece)].append(piece)
        self.tests = sum(windows(n).shape[1] * len(some) for n, some in self.by_length.items())

    def test(self, curves: NDArray[np.int_]) -> None:
        """Curves with the same number of sizes are tested together, as arrays."""
        (now, *before), matrix = (side[:, curves] for side in self.logs), windows(curves.shape[1])
        needed = noise.window_thresholds(self.least[curves], matrix)
        allowed, confirming, speeds = self.allowance[curves] @ matrix, self.confirming, self.speeds

        def tested(rows: Floats, among: int) -> tuple[WindowTest, Floats]:
            """With the bar that a change must pass in each window."""
            test = window_test(
                before, rows, self.assumed[curves], self.most[curves], among, self.unseen
            )
            return test, np.maximum(test.noise, needed)

        def beyond_the_host(test: WindowTest, bar: Floats) -> Mask:
            found: Mask = test.change > bar + allowed
            return found

        def changes(index: int, found: Mask, sign: int = 1) -> list[Change]:
            columns = curves[index]
            if sign > 0 and not (speeds.host.slower or speeds.host.busy):
                found = found | (at_all[index] & (allowed[index] > 0))  # The whole of the drop.
            curve = [self.table.results[column] for column in columns]
            return changes_of(
                curve, self.usual[columns], matrix @ found > 0, sign, self.least[columns]
            )

        first, bar = tested(now if confirming.all() else now[~confirming], self.tests)
        self._state_what_is_detectable(curves, -np.expm1(-(bar + allowed + first.headroom)))
        at_all, slower = first.change > bar, beyond_the_host(first, bar)
        held = slower
        if confirming.any() and slower.any():
            # The first processes chose the suspects, so only the fresh ones can convict them. All
            # together must still pass the test for the whole run, as the baseline is the same.
            held = slower & beyond_the_host(*tested(now[confirming], int(slower.sum())))
            held &= beyond_the_host(*tested(now, self.tests))
        for index in np.flatnonzero(slower.any(1)).tolist():
            more = int(np.isfinite(now[confirming, index, 0]).sum())
            if more and held[index].any():
                found = changes(index, held[index])
                speeds.slower.extend(replace(one, confirmed_in=more) for one in found)
            else:  # One or two good processes do not outweigh several slow ones.
                acquitted = more >= max(1, min(SEVERAL, (~confirming).sum()))
                (speeds.unconfirmed if acquitted else speeds.slower).extend(
                    changes(index, slower[index])
                )
        for index in np.flatnonzero(at_all.any(1) & ~slower.any(1)).tolist():
            speeds.by_host.extend(changes(index, at_all[index]))
        faster = (first.change < -bar) & ~at_all.any(1, keepdims=True)
        for index in np.flatnonzero(faster.any(1)).tolist():
            speeds.faster.extend(changes(index, faster[index], -1))

    def _state_what_is_detectable(self, curves: NDArray[np.int_], drops: Floats) -> None:
        """For a path, it is the drop that would be found in any one of its main curves."""
        starts, by_path = (windows(curves.shape[1]) > 0).argmax(0), self.speeds.detectable_by_path
        windows_from = [np.flatnonzero(starts >= n).tolist() for n in range(curves.shape[1])]
        names = [self.table.cases[column].name for column in curves.ravel().tolist()]
        # The first windows are the single sizes.
        self.speeds.detectable.update(zip(names, drops[:, : curves.shape[1]].ravel().tolist()))
        results = self.table.results
        for columns, found in zip(curves.tolist(), drops.tolist()):
            if path := self._path_of(results[columns[-1]]):
                sized = [] if path is Part.LINK else columns
                small = sum((results[column].size or 0) < _LARGE for column in sized)
                drop = min(found[window] for window in windows_from[small])
                by_path[path] = max(by_path.get(path, 0), drop)

    def _path_of(self, largest: Result) -> Part | None:
        case = largest.case
        if case.traits.control and shows_the_link(case):
            return Part.LINK
        main = case.traits.main_copy and (largest.size or 0) >= _LARGE
        if not main:
            return None
        key = (case.curve.gpus, case.traits.path, case.traits.peer_access)
        if key not in self.parts:
            self.parts[key] = part_of(case, self.machine)
        return self.parts[key]
