"""The workflows on many machines."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from gpuxfer.fleets.gathered_pairs import of_gathered
from gpuxfer.fleets.hosts import ONE_NIGHT, files_by_host, is_among, with_absent
from gpuxfer.fleets.judging import FleetJudge
from gpuxfer.fleets.network import read as read_pairs
from gpuxfer.fleets.schedulers.follower import CheckJob, Follower
from gpuxfer.fleets.schedulers.state import SweepState, network_sweeps_in, sweeps_in
from gpuxfer.fleets.schedulers.sweep import measure_again, sweep
from gpuxfer.measuring.confirm import by_check
from gpuxfer.model import Asked, FleetReport, GpuxferError, words
from gpuxfer.model.settings import expanded, host_forms
from gpuxfer.store import baselines as store
from gpuxfer.store.folders import read_runs
from gpuxfer.store.places import AnyPath, Place, config_file, place, read_config


def fleet(
    folder: AnyPath,
    *,
    baselines: Place = None,
    config: Place = None,
    max_age: timedelta | None = None,
    nodes: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    parallel: bool = False,
    network: bool = False,
) -> FleetReport:
    """Judges each node in a folder of runs, or in a sweep's, against its baseline and the others.

    An older result than `max_age` counts as none. `nodes` lists those that must have a result, as
    in "n[0-19]", and `exclude` those to leave out. `parallel` reads in several processes.
    With `network`, it takes the folder's newest sweep of pairs.
    """
    rules, stored = read_config(config, expecting=True), place("baselines", baselines)
    swept = next(sweeps_in(Path(folder)), None)
    if paired := next(network_sweeps_in(Path(folder), within=network or not swept), None):
        if nodes or exclude or max_age:
            raise GpuxferError(
                f"{paired.folder}: the results of --network are judged as a whole, so --nodes, "
                "--exclude and --max-age do not apply."
            )
        return read_pairs(paired, stored, rules)
    expected, left_out = _names(nodes), set(_names(exclude))
    passed_over: list[str] = []
    if swept:
        hosts = [*map(swept.files_of, swept.nodes)]
    else:
        hosts, passed_over = files_by_host(Path(folder), stored, may_be_empty=bool(expected))
    asked = [Asked("file", name, "not_a_run") for name in passed_over]
    notes = [f"These files hold no run or log: {words.listed(passed_over, 8)}."] if asked else []
    if not swept and (
        pairs := of_gathered(
            hosts, stored, rules, expected=expected, left_out=left_out, max_age=max_age
        )
    ):
        return pairs.asking(asked).plus(*notes)
    if network:
        raise GpuxferError(f"{folder}: the folder has no results of pairs of nodes.")
    asked += [Asked("node", host.name, "options") for host in hosts if is_among(host, left_out)]
    hosts = [host for host in with_absent(hosts, expected) if not is_among(host, left_out)]
    if exclude and not hosts:
        raise GpuxferError("--exclude leaves no node.")
    judge = FleetJudge(store.all_runs(stored), rules, by_check(stored, config), parallel, max_age)
    if swept:
        report = judge.of_a_sweep(swept, hosts, lambda _: swept.second_round())
    else:
        known = [b for b in judge.baselines if left_out.isdisjoint(host_forms(b.host or ""))]
        report = judge.of_a_folder(hosts, () if expected else known)
    if not (swept or expected) and all(node.state == "unreadable" for node in report.nodes):
        read_runs(file for host in hosts for file in host.files)  # It says what is wrong.
        raise GpuxferError(f"{folder}: the folder has no runs.")
    return report.asking(asked).plus(*notes)


def _names(given: str | Iterable[str] | None) -> list[str]:
    text = given if isinstance(given, str) else ",".join(map(str, given or ()))
    return expanded(text) if text else []


def on_a_cluster(
    follow: Callable[[CheckJob], Follower], job: CheckJob, max_age: timedelta | None
) -> FleetReport:
    rules = read_config(job.config, expecting=True)
    rules.check_modes()
    baselines = store.all_runs(job.baselines)  # A damaged one should not cost a sweep to find.
    judge = FleetJudge(baselines, rules, by_check(job.baselines, job.config, *job.build()), True)
    follower = follow(replace(job, config=config_file(job.config)))
    with sweep(follower, max_age or ONE_NIGHT) as (swept, hosts):

        def again(suspects: Sequence[str]) -> SweepState | None:
            return measure_again(follower, swept, [h for h in hosts if h.name in suspects])

        report = judge.of_a_sweep(swept, [swept.files_of(host.name) for host in hosts], again)
    return report.plus(*follower.notes)
