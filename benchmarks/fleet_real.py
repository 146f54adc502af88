"""Prints how often `gpuxfer fleet` is right on fleets drawn from real machines' runs.

Usage: python benchmarks/fleet_real.py FOLDER

FOLDER has the archives of verdicts.py, unpacked. In each trial, every machine is one node with
some of its consecutive processes. Slowdowns are planted by scaling one node's times.
"""

from __future__ import annotations

import random
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import gpuxfer
from gpuxfer.model import Run, Verdict, pooled
from gpuxfer.store.folders import read_run
from gpuxfer.store.run_file import write_run

TRIALS = 200
PLANTED = {
    "Unchanged: passes": ("", 0.0),
    "One host-link mode halved: found": ("h2d_pinned", 0.5),
    "One host-link mode 30% slower: found": ("h2d_pinned", 0.3),
    "One host-link mode 20% slower: found": ("h2d_pinned", 0.2),
    "One local mode 12% slower: found": ("d2d_memcpy", 0.12),
}


def slowed(run: Run, mode: str, drop: float) -> Run:
    seconds = run.table.seconds / [1 - drop * case.name.startswith(mode) for case in run.cases]
    return replace(run, table=replace(run.table, seconds=seconds))


def is_right(machines: list[list[Run]], count: int, mode: str, drop: float, trial: int) -> bool:
    chance = random.Random(trial)
    starts = [chance.randrange(len(runs) - count + 1) for runs in machines]
    nodes = [pooled(runs[start : start + count]) for runs, start in zip(machines, starts)]
    victim = trial % len(nodes)
    nodes[victim] = slowed(nodes[victim], mode, drop)
    with tempfile.TemporaryDirectory() as folder:
        for run in nodes:
            write_run(run, Path(folder) / f"{run.host}.json")
        fleet = gpuxfer.fleet(folder, baselines=Path(folder) / "none")
    named = [node.name for node in fleet.nodes if node.verdict is not Verdict.PASS]
    return named == ([nodes[victim].host] if drop else [])


def main(folder: Path) -> None:
    machines = [
        [read_run(file) for file in sorted(quiet.glob("*.json"))]
        for quiet in sorted(folder.glob("*/quiet"))
    ]
    print("| | 1 process a node | 3 processes |\n|---|--:|--:|")
    for title, (mode, drop) in PLANTED.items():
        rates = [
            sum(is_right(machines, count, mode, drop, trial) for trial in range(TRIALS)) / TRIALS
            for count in (1, 3)
        ]
        print(f"| {title} | {rates[0]:.1%} | {rates[1]:.1%} |", flush=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
