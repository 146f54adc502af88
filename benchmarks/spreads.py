"""Writes the spreads from which gpuxfer takes its thresholds.

Usage: python benchmarks/spreads.py report/tests/measured

The folder, and calibration/ in it, have archives as for machines.py. A spread is the standard
deviation of what is left of one check's slowdown against another, once the host's memory has
been allowed for.
"""

from __future__ import annotations

import json
import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations, product
from pathlib import Path

import numpy as np

from gpuxfer.model import Case, Run
from gpuxfer.verdict.host import host_against, log_medians
from gpuxfer.verdict.spreads import MEASURED, Spread, key_of
from machines import Machine, load

_CHECKS = 5  # Of each machine, so that none outweighs the others.


def slowdowns(base: Run, run: Run, unseen: bool) -> Iterator[tuple[Case, float]]:
    """Only a slowdown raises an alarm, so each counts twice in the variance, and a gain not."""
    host = host_against(run, [base], unseen=unseen)
    lags = np.log(run.table.medians) - log_medians(base.table, run.table)
    for case, lag in zip(run.cases, lags.tolist()):
        if not math.isnan(lag):
            yield case, 2 * max(lag - host.leeway(case), 0) ** 2


def variances(machines: Sequence[Machine]) -> Iterator[tuple[str, Case, float]]:
    """Each with the field of Spread that it counts towards."""
    for one, other in product(machines, repeat=2):
        bases, runs = one.quiet[:_CHECKS], other.quiet[:_CHECKS]
        if bases[0].hardware != runs[0].hardware:
            continue
        for base, run in permutations(bases, 2) if one is other else product(bases[:2], runs[:2]):
            host = host_against(run, [base], unseen=one is not other)
            field = "runs" if one is other else "machines"
            field += "_held_back" if host.held_back else ""
            field = "other_cpu" if host.other_cpu else field
            yield from ((field, *found) for found in slowdowns(base, run, one is not other))
    for run in (run for machine in machines for run in machine.quiet[:_CHECKS]):
        within = np.nanvar(np.log(run.table.seconds), axis=0, ddof=1)
        yield from (("launches", *found) for found in zip(run.cases, within.tolist()))


def spreads(machines: Sequence[Machine]) -> dict[str, dict[int, list[float]]]:
    seen: dict[tuple[str, int], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for field, case, variance in variances(machines):
        seen[key_of(case), case.size or 0][field].append(variance)
    percent: dict[str, dict[int, list[float]]] = defaultdict(dict)
    for (key, size), fields in sorted(seen.items()):
        deviations = (math.sqrt(np.mean(fields[field])) for field in Spread._fields)
        percent[key][size] = [round(100 * deviation, 2) for deviation in deviations]
    return percent


def text_of(folder: Path) -> str:
    machines = [
        machine
        for machine in load([*folder.glob("*.tar.xz"), *folder.glob("calibration/*.tar.xz")])
        if any(case.traits.control for case in machine.quiet[0].cases)
    ]
    controls: dict[str, float] = {}
    for result in (r for machine in machines for run in machine.quiet for r in run.results):
        if result.case.traits.control == "host_memory":
            mode = result.curve.mode
            controls[mode] = min(float(f"{result.seconds:.3g}"), controls.get(mode, math.inf))
    head = {
        "made_by": "benchmarks/spreads.py",
        "machines": len(machines),
        "host_memory_seconds": controls,
        "columns": Spread._fields,
    }
    lines = [f"{json.dumps(key)}: {json.dumps(value)}," for key, value in head.items()]
    kinds = (
        f"{json.dumps(key)}: {{\n"
        + ",\n".join(f' "{size}": {json.dumps(row)}' for size, row in by_size.items())
        + "}"
        for key, by_size in spreads(machines).items()
    )
    return "\n".join(["{", *lines, '"percent": {', ",\n".join(kinds), "}}", ""])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    MEASURED.write_text(text_of(Path(sys.argv[1])))
