"""The workflows on many machines."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path

from gpuxfer.causes.confirming import Rerun
from gpuxfer.causes.notes import odd_drivers
from gpuxfer.causes.rules import rule_notes
from gpuxfer.fleets.drain import drain_command
from gpuxfer.fleets.hosts import ONE_NIGHT, HostFiles, files_by_host, is_among, with_absent
from gpuxfer.fleets.network import of_gathered
from gpuxfer.fleets.network import read as read_pairs
from gpuxfer.fleets.nodes import Candidate, judge_node, judge_together
from gpuxfer.fleets.roster import absent_node, no_result, with_nodes
from gpuxfer.fleets.schedulers.follower import CheckJob, Follower
from gpuxfer.fleets.schedulers.state import SweepState, network_sweeps_in, sweeps_in
from gpuxfer.fleets.schedulers.sweep import sweep
from gpuxfer.measuring.confirm import by_check
from gpuxfer.model import Asked, Config, FleetReport, GpuxferError, Verdict, of_one_machine, words
from gpuxfer.model.settings import expanded
from gpuxfer.store import baselines as store
from gpuxfer.store.folders import read_groups, read_runs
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
    report = _report(hosts, stored, rules, max_age, parallel, swept, by_check(stored, config))
    report = report.asking(asked).plus(*notes)
    if not (swept or expected) and all(node.state == "unreadable" for node in report.nodes):
        read_runs(file for host in hosts for file in host.files)  # It says what is wrong.
        raise GpuxferError(f"{folder}: the folder has no runs.")
    return report.plus(sweep=swept.folder) if swept else report


def _names(given: str | Iterable[str] | None) -> list[str]:
    text = given if isinstance(given, str) else ",".join(map(str, given or ()))
    return expanded(text) if text else []


def on_a_cluster(
    follow: Callable[[CheckJob], Follower], job: CheckJob, max_age: timedelta | None
) -> FleetReport:
    rules = read_config(job.config, expecting=True)
    rules.check_modes()
    store.load(job.baselines)  # A damaged baseline should not cost a whole sweep to find.
    follower = follow(replace(job, config=config_file(job.config)))
    swept, names, notes = sweep(follower, max_age or ONE_NIGHT)
    hosts = [*map(swept.files_of, names)]
    rerun = by_check(job.baselines, job.config, *job.build())
    report = _report(hosts, job.baselines, rules, None, True, swept, rerun)
    return report.plus(*notes, sweep=swept.folder)


def _report(
    hosts: Sequence[HostFiles],
    baselines: Path,
    rules: Config,
    max_age: timedelta | None,
    parallel: bool,
    swept: SweepState | None,
    rerun: Rerun,
) -> FleetReport:
    scheduler = swept.scheduler if swept else "Slurm"
    keep = partial(judge_node, candidates=store.all_runs(baselines), config=rules, rerun=rerun)
    read = read_groups([host.files for host in hosts], keep, parallel=parallel)
    nodes, damage, judged = [], {}, {}
    for (runs, bad), host in zip(read, hosts):
        damage[host.name] = [no_result("unreadable", message) for message in bad.values()]
        made, absence = runs and runs[0].run.date, host.absence
        if not runs:
            absence = absence or ("unreadable", " ".join(bad.values()))
        elif max_age and not (made and datetime.now(timezone.utc) - made <= max_age):
            absence = (
                "stale",
                f"it was measured on {made:%Y-%m-%d %H:%M}" if made else "it has no date",
            )
        if absence:
            node = absent_node(host.name, *absence, scheduler if swept else None, rules)
            if not swept and node.state == "silent":  # As with a case that --modes names.
                missed = [replace(one, verdict=Verdict.BROKEN) for one in node.findings]
                node = replace(node, findings=missed)
            nodes.append(node)
        else:
            judged[host] = [replace(run, name=host.name) for run in runs]

    every = [run for runs in judged.values() for run in runs]
    for node in judge_together(every, rules, rerun, whole_nodes=bool(swept)):
        nodes.append(replace(node, findings=[*node.findings, *damage[node.name]]))
    named = {host.name for host in hosts if host.named}
    nodes = [replace(n, drain=drain_command(n, scheduler)) if n.name in named else n for n in nodes]
    on_rules = rule_notes(rules, [(n.run.named(n.name), n.findings) for n in nodes])
    return with_nodes(FleetReport(notes=[*_notes(judged), *odd_drivers(nodes), *on_rules]), nodes)


def _notes(judged: dict[HostFiles, list[Candidate]]) -> Iterator[str]:
    dates = {host.name: date for host, runs in judged.items() if (date := runs[0].run.date)}
    newest = max(dates.values(), default=None)
    if old := [name for name, made in dates.items() if newest and newest - made > timedelta(1)]:
        yield (
            f"The results of {words.listed(old)} are more than a day older than the newest. With "
            "--max-age, an old result counts as missing."
        )
    known = {h.name: [n.run for n in runs if n.run.gpu_ids] for h, runs in judged.items()}
    shared = [n for n, runs in known.items() if not of_one_machine(runs)]
    if shared:
        yield (
            f"The runs of {words.listed(shared)} have one host name but different GPUs. Each "
            "was judged, and they are listed as one node."
        )
    by_file = {host.name: runs[0].run for host, runs in judged.items() if not host.named}
    if nameless := [name for name, run in by_file.items() if not run.machine.nodes]:
        yield (
            "These nodes are named after their files, which give no host name: "
            f"{words.listed(nameless)}."
        )
    if repeated := [name for name, run in by_file.items() if run.machine.nodes]:
        yield (
            "These nodes are named after their files, because their host has several undated "
            "logs of the same measurements: "
            f"{words.listed(repeated)}."
        )
