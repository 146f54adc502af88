"""Prints how often `compare` is right on logs of nccl-tests from healthy nodes.

Usage: python benchmarks/collectives.py FOLDER

FOLDER holds logs at any depth. Those with the same hardware and cases form a group, in which
every ordered pair is compared. Drops are planted by scaling the times of one collective.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from pathlib import Path

from gpuxfer.judge.run import judge
from gpuxfer.model import Config, Run
from gpuxfer.store.folders import files_in, read_run

DROPS = (0, 0.1, 0.3)


def planted(run: Run, drop: float) -> Run:
    """The run with its first collective that much slower, at every size."""
    first = run.cases[0].curve
    factors = [1 / (1 - drop * (case.curve == first)) for case in run.cases]
    table = replace(run.table, seconds=run.table.seconds * factors)
    return replace(run, table=table, with_parts=None)


def groups_in(folder: Path) -> Iterator[list[Run]]:
    groups: dict[object, list[Run]] = defaultdict(list)
    for run in map(read_run, files_in(folder)):
        groups[run.hardware, tuple(run.cases.column)].append(run)
    return (runs for runs in groups.values() if runs[1:])


def main(folder: Path) -> None:
    print("| Job | Logs | Pairs | Unchanged: exit 1 | 10% slower: exit 1 | 30% slower: exit 1 |")
    print("|---|--:|--:|--:|--:|--:|")
    for runs in sorted(groups_in(folder), key=lambda runs: runs[0].hardware.nodes):
        pairs = [*permutations(runs, 2)]
        failed = [
            sum(judge(planted(new, drop), [base], Config()).exit_status == 1 for base, new in pairs)
            for drop in DROPS
        ]
        counts = " | ".join(f"{count:,}" for count in (len(runs), len(pairs), *failed))
        print(f"| {runs[0].hardware} | {counts} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
