"""Measures how healthy pairs of nodes vary, and how often a node that is slowed is then named.

Usage: python benchmarks/network_rates.py FOLDER

FOLDER holds logs of every pair of some healthy nodes. Each kind of job in it is judged by itself:
whole, and as the sweeps that `fleet --network` would make of the nodes in shuffled orders.
"""

from __future__ import annotations

import random
import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpuxfer.fleets.hosts import files_by_host
from gpuxfer.fleets.pair_files import trials_in
from gpuxfer.fleets.pair_speeds import compared
from gpuxfer.fleets.pair_verdicts import report_on
from gpuxfer.fleets.pairing import MOST_ROUNDS, next_pairs
from gpuxfer.fleets.pairs import NetworkReport, Series, Trial
from gpuxfer.model import Config

DROPS = (0, 0.10, 0.15, 0.21, 0.30)


def measured_trials(folder: Path) -> list[Trial]:
    hosts, _ = files_by_host(folder, Path("baselines"), may_be_empty=False)
    return trials_in(hosts, [], Config(), ())[0]


def _slowed(trial: Trial, node: str, drop: float) -> Trial:
    if node not in trial.nodes:
        return trial
    table = replace(trial.run.table, seconds=trial.run.table.seconds / (1 - drop))
    return replace(trial, run=replace(trial.run, table=table))


def with_a_slow_node(trials: Sequence[Trial], node: str, drop: float) -> NetworkReport:
    nodes = sorted({one for trial in trials for one in trial.nodes})
    return report_on(nodes, compared([_slowed(t, node, drop) for t in trials]), Config(), "Slurm")


def _as_a_sweep(
    trials: Sequence[Trial], order: Sequence[str], node: str, drop: float
) -> list[Trial]:
    by_route, played = {trial.route: trial for trial in trials}, list[Trial]()
    for number in range(1, MOST_ROUNDS + 1):
        pairs = next_pairs(order, compared([_slowed(trial, node, drop) for trial in played]))
        found = filter(None, (by_route.get(frozenset(pair)) for pair in pairs))
        played += [replace(trial, round=number) for trial in found]
    return played


def main() -> None:
    kinds: dict[Series, list[Trial]] = defaultdict(list)
    for trial in compared(every := measured_trials(Path(sys.argv[1]))):
        kinds[trial.series].append(trial)
    for series, some in sorted(kinds.items()):
        drops = [(node, 1 - trial.speed / trial.usual) for trial in some for node in trial.nodes]
        best = dict(sorted(drops, key=lambda one: -one[1]))
        print(
            f"{series.mode}, {series.gpus} GPUs a node: the slowest pair is "
            f"{max(drop for _, drop in drops):.1%} below the standard, and the slowest node "
            f"{max(best.values()):.1%}"
        )
    chance = random.Random(1)
    for drop in DROPS:
        counts: Counter[str] = Counter()
        for series in kinds:
            own = [trial for trial in every if trial.series == series]
            nodes = sorted({node for trial in own for node in trial.nodes})
            for node in nodes:
                sweep = _as_a_sweep(own, chance.sample(nodes, len(nodes)), node, drop)
                for how, trials in (("all pairs", own), ("a sweep", sweep)):
                    report = with_a_slow_node(trials, node, drop)
                    failed = {one.name for one in report.nodes if one.exit_status}
                    counts[f"named by {how}"] += node in failed
                    counts[f"another node failed in {how}"] += bool(failed - {node})
                counts["tries"] += 1
        print(f"A node {drop:.0%} slower: {dict(counts)}")


if __name__ == "__main__":
    main()
