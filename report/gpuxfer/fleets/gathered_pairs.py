"""Judges a folder of logs or runs of pairs of nodes, which someone else has measured."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from itertools import combinations
from pathlib import Path

from gpuxfer.causes.confirming import BY_CHECK
from gpuxfer.fleets.hosts import HostFiles, is_among, with_absent
from gpuxfer.fleets.judging import FleetJudge
from gpuxfer.fleets.pair_files import may_hold_pairs, trials_in
from gpuxfer.fleets.pair_speeds import compared
from gpuxfer.fleets.pair_verdicts import report_on
from gpuxfer.fleets.pairs import NetworkReport, Series, Trial
from gpuxfer.fleets.roster import absent_node, with_nodes
from gpuxfer.fleets.trials import trial_without_a_result
from gpuxfer.model import Asked, Config, FleetReport, GpuxferError, Node, words
from gpuxfer.model.report import MEASURED, MISSED_A_NIGHT
from gpuxfer.model.settings import by_name
from gpuxfer.store import baselines as store


def of_gathered(
    hosts: Sequence[HostFiles],
    baselines: Path,
    rules: Config,
    *,
    expected: Sequence[str],
    left_out: Collection[str],
    max_age: timedelta | None,
) -> NetworkReport | None:
    """It is None if no file is of a pair. The folder's other files are judged as usual."""
    if not may_hold_pairs(hosts):
        return None
    bases = store.all_runs(baselines)
    trials, others = trials_in(hosts, bases, rules, expected)
    if not trials:
        return None
    paired = [HostFiles(name, ()) for name in by_name({n for t in trials for n in t.nodes})]
    every = with_absent([*paired, *others], expected)
    dropped = {host.name for host in every if is_among(host, left_out)}
    names = [host.name for host in paired if host.name not in dropped]
    others = [host for host in every[len(paired) :] if host.name not in dropped]
    if not (names or others):
        raise GpuxferError("--exclude leaves no node.")

    trials = [_unless_too_old(one, max_age) for one in trials if dropped.isdisjoint(one.nodes)]
    stale = [] if max_age else [*_left_behind(trials, rules)]
    names = [name for name in names if all(name != node.name for node in stale)]
    report = report_on(names, compared(trials, rules), rules, "Slurm", absent=stale)
    if others:
        report = _with(
            report, FleetJudge(bases, rules, BY_CHECK, False, max_age).of_a_folder(others)
        )
    asked = (Asked("node", name, "options") for name in by_name(dropped))
    return report.asking(asked).plus(*_gaps(trials))


def _unless_too_old(trial: Trial, max_age: timedelta | None) -> Trial:
    made = trial.run.date
    if not max_age or trial.state or (made and datetime.now(timezone.utc) - made <= max_age):
        return trial
    when = f"was measured on {made:%Y-%m-%d %H:%M}" if made else "has no date"
    return trial_without_a_result(0, trial.nodes, "stale", f"{trial.run.source} {when}")


def _left_behind(trials: Sequence[Trial], rules: Config) -> Iterator[Node]:
    """The nodes that did nothing wrong, but only nights before the others were measured."""
    dated = sorted((t.run.date, t.nodes) for t in trials if t.run.date)
    last = {node: date for date, nodes in dated for node in nodes}
    suspects = {node for trial in trials if trial.bad for node in trial.nodes}
    for name, made in last.items():
        if (newest := dated[-1][0]) - made > MISSED_A_NIGHT and name not in suspects:
            when = f"it was measured on {made:%Y-%m-%d %H:%M}, and other nodes on {newest:%F}"
            yield absent_node(name, "stale", when, None, rules)


def _gaps(trials: Sequence[Trial]) -> Iterator[str]:
    """Where nearly every pair was tried, the rest may be the ones that failed."""
    routes: dict[Series, set[frozenset[str]]] = {}
    for trial in trials:
        routes.setdefault(Series(trial.series.gpus), set()).add(trial.route)
    unknown = routes.pop(Series(), set())
    for series, some in routes.items():
        nodes, tried = by_name({node for route in some for node in route}), some | unknown
        if 4 * len(some) > 3 * len(nodes) * (len(nodes) - 1) / 2:
            pairs = (one for one in combinations(nodes, 2) if frozenset(one) not in tried)
            if lacking := [" + ".join(one) for one in pairs]:
                yield (
                    f"With {words.counted(series.gpus, 'GPU')} a node, the folder has a result for "
                    f"every pair but {words.listed(lacking, 6)}."
                )


def _with(pairs: NetworkReport, singles: FleetReport) -> NetworkReport:
    """Each node once, with what its own runs and its pairs have shown."""
    nodes = {node.name: node for node in pairs.nodes}
    for node in singles.nodes:
        if paired := nodes.get(node.name):
            nodes[node.name] = replace(
                node if node.state == MEASURED else paired,
                findings=[*node.findings, *paired.findings],
                notes=[*node.notes, *paired.notes],
                headlines=[*node.headlines, *paired.headlines],
                drain=node.drain or paired.drain,
            )
        else:
            nodes[node.name] = node
    notes = [*dict.fromkeys([*pairs.notes, *singles.notes])]
    return with_nodes(NetworkReport(notes=notes, trials=pairs.trials), nodes.values())
