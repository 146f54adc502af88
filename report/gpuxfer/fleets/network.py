"""The workflow that tests a cluster's network, with its nodes in pairs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path
from threading import Event

from gpuxfer.choices import PROCESSES
from gpuxfer.fleets.pair_speeds import compared
from gpuxfer.fleets.pair_verdicts import report_on
from gpuxfer.fleets.pairing import MOST_ROUNDS, next_pairs, unfinished
from gpuxfer.fleets.pairs import NetworkReport, Pair, Trial
from gpuxfer.fleets.roster import absent_node
from gpuxfer.fleets.schedulers.follower import CheckJob, Follower
from gpuxfer.fleets.schedulers.state import JOINT, NetworkState, SweepState
from gpuxfer.fleets.schedulers.sweep import check_accepted, chosen, reserved
from gpuxfer.fleets.trials import trial_of, trial_without_a_result
from gpuxfer.measuring.options import BenchOptions
from gpuxfer.model import Asked, Config, GpuxferError, Run
from gpuxfer.model.report import OUT_OF_SERVICE
from gpuxfer.store import baselines as store
from gpuxfer.store.folders import read_groups
from gpuxfer.store.places import config_file, read_config
from gpuxfer.store.results_folder import new_folder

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
        if any(not entry.run for entry in swept.nodes.values()):
            _note_those_taken_out(follower, state)

    with reserved(follower.plan.results):
        follower.cancel_abandoned()
        state = NetworkState(
            started=datetime.now(timezone.utc),
            scheduler=follower.scheduler,
            where=follower.where,
            nodes={host.name: host.trouble for host in hosts},
            out_of_service=[host.name for host in hosts if host.out_of_service],
            folder=new_folder(follower.plan.results),
        )
        state.save()
        trials = in_rounds(state, [*kinds.values()], play, candidates, rules, stop)
    return report_of(state, trials, rules).plus(*notes, *follower.notes)


def _note_those_taken_out(follower: Follower, state: NetworkState) -> None:
    """A node may be drained or cordoned while the sweep is under way."""
    with suppress(GpuxferError):  # Its jobs then count as lost.
        for name, host in follower.hosts().items():
            if host.out_of_service and name in state.nodes and name not in state.out_of_service:
                state.nodes[name] = host.trouble
                state.out_of_service.append(name)
    state.save()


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
        known = compared(_that_count(trials, state), rules)
        pairs = [pair for nodes in _in_service(kinds, state) for pair in next_pairs(nodes, known)]
        if stop.is_set() or not pairs:
            break
        place = {"scheduler": state.scheduler, "folder": state.folder_of(number)}
        swept = SweepState.model_validate({"started": state.started, "measuring": [], **place})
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


def _in_service(kinds: Sequence[Sequence[str]], state: NetworkState) -> list[list[str]]:
    return [[node for node in kind if not state.nodes.get(node)] for kind in kinds]


def _that_count(trials: Sequence[Trial], state: NetworkState) -> list[Trial]:
    """A job that was lost because one node was taken out says nothing of the other."""
    out = set(state.out_of_service)
    return [one for one in trials if one.outcome != "not_run" or out.isdisjoint(one.nodes)]


def _trials_of(
    number: int, swept: SweepState, candidates: Sequence[Run], rules: Config
) -> Iterator[Trial]:
    jobs = [swept.files_of(name) for name in swept.nodes]
    for job, (runs, bad) in zip(jobs, read_groups([j.files for j in jobs], list, parallel=False)):
        one, _, other = job.name.partition(JOINT)
        if runs:
            yield trial_of(number, (one, other), runs[-1], candidates, rules)
        else:
            state, detail = job.absence or ("unreadable", " ".join(bad.values()))
            # Which of the two was taken out is not known from the job.
            state = "refused" if state == OUT_OF_SERVICE else state
            blamed = swept.nodes[job.name].blamed
            yield trial_without_a_result(number, (one, other), state, detail, blamed)


def report_of(state: NetworkState, trials: Sequence[Trial], rules: Config) -> NetworkReport:
    trials = compared(_that_count(trials, state), rules)
    tried = {node for trial in trials for node in trial.nodes}
    kinds = _in_service(state.kinds or [[node for node in state.nodes if node in tried]], state)
    absent = [
        absent_node(name, why, f"the node is {trouble}", state.scheduler, rules)
        for name, trouble in state.nodes.items()
        if trouble
        for why in [OUT_OF_SERVICE if name in state.out_of_service else "down"]
    ]
    names = [name for name, trouble in state.nodes.items() if not trouble]
    waiting = unfinished(kinds, trials)
    report = report_on(names, trials, rules, state.scheduler, absent=absent, unfinished=waiting)
    rounds = (Asked("round", str(number)) for number in sorted({one.round for one in trials}))
    return report.asking(rounds).plus(sweep=state.folder)
