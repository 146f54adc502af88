"""The references that a baseline gives: all its runs, and its first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gpuxfer.model import Case, Part, Run, Tolerance, stacked
from gpuxfer.model.parts import part_of, shows_the_link
from gpuxfer.verdict.align import Baseline
from gpuxfer.verdict.host import Host, host_against
from gpuxfer.verdict.reference import Comparison, Deviation, Label, Reference, Source, compare
from gpuxfer.verdict.spreads import assumed_spread, thresholds
from gpuxfer.verdict.statistics import Launches

_LARGE = 16 * 2**20  # A path's detectable drop is stated for the sizes from here up.
_CREEP = 2  # Against a baseline's first run, the thresholds are this many times as large.


def reference_of(
    run: Run, baseline: Baseline, shared: Sequence[Case], rules: Sequence[Tolerance], host: Host
) -> Reference:
    methods = {case.name: case.traits.method for case in shared}
    table, *before = tables = [
        side.table.where(lambda case: methods.get(case.name) == case.traits.method)
        for side in (run, *baseline.runs)
    ]
    together, unseen = stacked(tables), not baseline.own_history  # The run's cases come first.
    least = thresholds(
        table,
        rules,
        run.machine,
        controlled=host.measured,
        held_back=host.held_back,
        converted=baseline.across_tools,
    )
    excused = np.array([*map(host.excuses, table.cases)])
    assumed = map(assumed_spread, table.results, together.details["scatter"].tolist())
    logs = [np.log(side.aligned(table.cases.column)) for side in before]
    return Reference(
        Source.BASELINE,
        table,
        expected=replace(together, seconds=together.seconds[len(table.seconds) :]).medians,
        threshold=least.machines if unseen else least.runs,
        excused=excused + least.other_cpu - least.machines if host.other_cpu else excused,
        doubted=np.array([*map(host.doubts, table.cases)]),
        launches=Launches(logs, np.array([*assumed]), least.never_noise, least.measured, unseen),
    )


def creep(
    run: Run, baseline: Baseline, shared: Sequence[Case], rules: Sequence[Tolerance]
) -> list[Deviation]:
    """What is slower than where the baseline began, if its later runs lean the same way."""
    first, later = baseline.runs[0], baseline.runs[len(baseline.runs) // 2 :]
    if len(later) < 2:
        return []

    def leans(deviation: Deviation) -> bool:
        was, now = deviation.change.was, deviation.change.now
        times = np.array([np.median(one.table.aligned([now.case.name])) for one in later])
        on_the_way = was.seconds + (now.seconds - was.seconds) / 4
        return deviation.label is Label.SLOWER and not (times < on_the_way).any()

    old = [case for case in shared if case.name in first.cases.column]
    host = host_against(run, [first], unseen=not baseline.own_history)
    usual = reference_of(run, replace(baseline, runs=[first]), old, rules, host)
    widened = replace(usual, source=Source.FIRST_RUN, threshold=_CREEP * usual.threshold)
    return [*filter(leans, compare(run, widened).deviations)]


def detectable_by_path(run: Run, comparison: Comparison) -> dict[Part, float]:
    """The drop that would be found in any one of a path's main curves."""
    found: dict[Part, float] = {}
    parts: dict[object, Part | None] = {}  # Finding a pair's link takes time.
    for curve, columns in run.cases.curves.items():
        case = run.cases[columns[-1]]
        part: Part | None
        if case.traits.control and shows_the_link(case):
            part, least = Part.LINK, 0
        elif case.traits.main_copy:
            key = (curve.gpus, case.traits.path, case.traits.peer_access)
            if key not in parts:
                parts[key] = part_of(case, run.machine)
            part, least = parts[key], _LARGE
        else:
            continue
        names = (run.cases[c].name for c in columns if (run.results[c].size or 0) >= least)
        drop = next(filter(None, map(comparison.detectable_onwards.get, names)), None)
        if part and drop:
            found[part] = max(found.get(part, 0), drop)
    return found
