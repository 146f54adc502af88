"""The workflow that tests a cluster's network, with its nodes in pairs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path
from threading import Event

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.notes import odd_drivers
from gpuxfer.choices import PROCESSES
from gpuxfer.fleets.drain import command_for
from gpuxfer.fleets.hosts import HostFiles
from gpuxfer.fleets.pair_verdicts import (
    judge_by_pairs,
    judged_pair,
    trial_of,
    trial_without_a_result,
)
from gpuxfer.fleets.pairs import (
    MOST_ROUNDS,
    Evidence,
    NetworkReport,
    Pair,
    Trial,
    compared,
    next_pairs,
    unfinished,
)
from gpuxfer.fleets.roster import absent_node, with_nodes
from gpuxfer.fleets.schedulers.follower import CheckJob, Follower
from gpuxfer.fleets.schedulers.state import JOINT, NetworkState, SweepState
from gpuxfer.fleets.schedulers.sweep import check_accepted, chosen, reserved
from gpuxfer.measuring.options import BenchOptions
from gpuxfer.model import Asked, Config, GpuxferError, Run
from gpuxfer.store import baselines as store
from gpuxfer.store.folders import read_groups
from gpuxfer.store.places import config_file, read_config
from gpuxfer.store.results_folder import new_folder

# Slurm has taken such a node out already, or nothing is known against it.
_NO_REASON_TO_DRAIN = (Cause.NODE_DOWN, Cause.NODE_DIED, Cause.NETWORK_UNDECIDED)
Play = Callable[[SweepState, Sequence[Pair]], None]


def on_a_cluster(
    follow: Callable[[CheckJob], Follower], job: CheckJob, stop: Event
) -> NetworkReport:
    rules, candidates = read_config(job.config, expecting=True), store.all_runs(job.baselines)
    follower = follow(
        replace(job, bench=_for_pairs(job.bench, rules), config=config_file(job.config))
    )
    hosts, notes = chosen(follower)
    by_name, kinds = {host.name: host for host in hosts}, defaultdict(list)
    for host in (host for host in hosts if not host.trouble):
        kinds[host.partition, host.kind].append(host.name)

    def play(swept: SweepState, pairs: Sequence[Pair]) -> None:
        swept.measuring = follower.measuring()
        follower.play(swept, [(by_name[one], by_name[other]) for one, other in pairs])
        check_accepted(swept.nodes.values() if swept.folder == state.folder_of(1) else [])

    with reserved(follower.plan.results):
        follower.cancel_abandoned()
        state = NetworkState(
            started=datetime.now(timezone.utc),
            scheduler=follower.scheduler,
            nodes={host.name: host.trouble for host in hosts},
            out_of_service=[host.name for host in hosts if host.out_of_service],
            folder=new_folder(follower.plan.results),
        )
        state.save()
        trials = in_rounds(state, [*kinds.values()], play, candidates, rules, stop)
    return report_of(state, trials, rules).plus(*notes, *follower.notes)


def _for_pairs(options: BenchOptions, rules: Config) -> BenchOptions:
    if not all(mode.startswith("nccl_") for mode in options.modes):
        raise GpuxferError("With --network, --modes can name only nccl_* modes.")
    rules.check_modes()
    stated = (mode for table in rules.expect for mode in table.network_bus_gb_per_s)
    return options.but(
        modes=options.modes or tuple(dict.fromkeys(["nccl_all_reduce", *stated])),
        sizes=options.sizes or ("256MiB", "1GiB"),
        processes=options.processes or PROCESSES["quick"],
    )


def in_rounds(
    state: NetworkState,
    kinds: Sequence[Sequence[str]],
    play: Play,
    candidates: Sequence[Run],
    rules: Config,
    stop: Event,
) -> list[Trial]:
    """Only nodes of one kind are paired. `play` runs a round's jobs, and fills in its state."""
    state.kinds = [list(nodes) for nodes in kinds]
    state.save()
    trials: list[Trial] = []
    for number in range(1, MOST_ROUNDS + 1):
        known = compared(trials)
        pairs = [pair for nodes in kinds for pair in next_pairs(nodes, known)]
        if stop.is_set() or not pairs:
            break
        swept = SweepState(started=state.started, measuring=[], folder=state.folder_of(number))
        swept.save()
        play(swept, pairs)
        trials += _trials_of(number, swept, candidates, rules)
    return trials


def read(state: NetworkState, baselines: Path, rules: Config) -> NetworkReport:
    candidates, rounds = store.all_runs(baselines), enumerate(state.rounds(), 1)
    trials = [
        one for number, swept in rounds for one in _trials_of(number, swept, candidates, rules)
    ]
    return report_of(state, trials, rules)


def of_gathered(
    hosts: Sequence[HostFiles],
    baselines: Path,
    rules: Config,
    *,
    expected: Sequence[str],
    left_out: Collection[str],
    max_age: timedelta | None,
) -> NetworkReport | None:
    """Judges a folder's files as pairs, unless they are the results of single nodes."""
    return None


def _trials_of(
    number: int, swept: SweepState, candidates: Sequence[Run], rules: Config
) -> Iterator[Trial]:
    jobs = [swept.files_of(name) for name in swept.nodes]
    keep = partial(judged_pair, candidates=candidates, config=rules)
    for job, (report, bad) in zip(jobs, read_groups([j.files for j in jobs], keep, parallel=False)):
        one, _, other = job.name.partition(JOINT)
        if report:
            yield trial_of(number, (one, other), report)
        else:
            state, detail = job.absence or ("unreadable", " ".join(bad.values()))
            blamed = swept.nodes[job.name].blamed
            yield trial_without_a_result(number, (one, other), state, detail, blamed)


def report_of(state: NetworkState, trials: Sequence[Trial], rules: Config) -> NetworkReport:
    trials = compared(trials)
    evidence, nodes = Evidence(trials), []
    waiting = unfinished(state.kinds or [[n for n in state.nodes if evidence.of[n]]], trials)
    for name, trouble in state.nodes.items():
        if trouble:
            why = "out_of_service" if name in state.out_of_service else "down"
            nodes.append(absent_node(name, why, f"the node is {trouble}", state.scheduler, rules))
            continue
        node, at_fault = judge_by_pairs(name, evidence, rules, unfinished=name in waiting)
        faults = [
            finding
            for finding in node.findings
            if finding.finds_fault
            if at_fault and finding.cause not in _NO_REASON_TO_DRAIN
        ]
        nodes.append(replace(node, drain=command_for(node, faults, state.scheduler)))
    report = with_nodes(NetworkReport(notes=[*odd_drivers(nodes)], trials=trials), nodes)
    rounds = (Asked("round", str(number)) for number in sorted({one.round for one in trials}))
    return report.asking(rounds).plus(sweep=state.folder)
