"""Findings for the bad pairs that neither of their nodes is known to have caused."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gpuxfer.causes.catalogue import Cause
from gpuxfer.fleets.pairs import Evidence, Trial
from gpuxfer.model import Change, Finding, Kind, Part, words
from gpuxfer.model.settings import by_name, host_list

Route = frozenset[str]
WHAT_HAPPENED = {"slow": "was slow", "failed": "failed", "wrong_data": "gave wrong values"}
_MOST_GROUPS = 4


def fault_findings(trials: Sequence[Trial], cause: Cause, why: str) -> Iterator[Finding]:
    """One for each collective, from trials with the same outcome."""
    if trials[0].outcome != "slow":
        troubles = {trial.trouble.mode: trial.trouble for trial in trials if trial.trouble}
        for one in troubles.values():
            blameless = replace(one, devices=(), command="")
            yield replace(blameless, cause=cause, explanation=why, remedy=cause.remedy())
        return
    by_mode: dict[str, list[Change]] = defaultdict(list)
    for change in (change for trial in trials for change in trial.changes):
        by_mode[change.now.curve.mode].append(change)
    for mode, changes in by_mode.items():
        worst = min(changes, key=lambda change: change.amount)
        seen = f"{mode} {worst.now.curve.ends} is {worst.in_words}: {worst.figures}."
        found = cause.finding(Kind.OUTLIER, seen)
        yield replace(found, mode=mode, changes=(worst,), explanation=why, part=Part.COLLECTIVE)


def unexplained(trials: Sequence[Trial], evidence: Evidence) -> dict[str, list[Finding]]:
    """By node. All the nodes that one trouble touches get the same words for it."""
    routes: dict[tuple[str, Route], list[Trial]] = defaultdict(list)
    for trial in trials:
        if trial.bad and not evidence.is_explained(trial):
            routes[trial.outcome, trial.route].append(trial)
    findings: dict[str, list[Finding]] = defaultdict(list)
    kinds: dict[tuple[str, bool], dict[Route, list[Trial]]] = defaultdict(dict)
    for (outcome, route), some in routes.items():
        both_well = all(evidence.is_clear(node, trial) for trial in some for node in route)
        if both_well and outcome == "slow" and _has_passed(some, evidence):
            both = words.listed(by_name(route))
            why = f"{both} were slow together once, and both were fast otherwise."
            for found in fault_findings(some, Cause.NETWORK_PATH_SLOW, why):
                for node in route:
                    findings[node].append(found.as_warning())
        else:
            kinds[outcome, both_well][route] = some

    for (_, both_well), alike in kinds.items():
        ends = Counter(node for route in alike for node in route)
        tangled, bad = max(ends.values()) > 1, [one for some in alike.values() for one in some]
        shared = _of_several(bad, trials, both_well) if tangled else None
        by_node: dict[str, list[Trial]] = defaultdict(list)
        for route, some in alike.items():
            for node in route:
                by_node[node] += some
        for node, own in by_node.items():
            findings[node] += fault_findings(own, *(shared or _of_one(own[0], both_well)))
    return findings


def _has_passed(slow: Sequence[Trial], evidence: Evidence) -> bool:
    """A sweep repeats a slow route. Among gathered logs, one job may be all that there is."""
    if len({trial.series for trial in slow}) < len(slow):
        return False
    again = (trial for trial in evidence.of[slow[0].nodes[0]] if trial.route == slow[0].route)
    fast = {trial.series for trial in again if trial.outcome == "healthy"}
    return all(trial.round or trial.series in fast for trial in slow)


def _of_one(trial: Trial, both_well: bool) -> tuple[Cause, str]:
    one, other = by_name(trial.nodes)
    if both_well and trial.outcome == "slow":
        why = f"{one} and {other} are slow together, although both are fast with other nodes."
        return Cause.NETWORK_PATH_SLOW, why
    job = f"The job of {one} and {other} {WHAT_HAPPENED[trial.outcome]}"
    if both_well:
        why = "although both worked with other nodes. Suspect the route between them."
        return Cause.NETWORK_UNDECIDED, f"{job}, {why}"
    why = f"The measurements do not show whether {one} or {other} is at fault."
    return Cause.NETWORK_UNDECIDED, f"{job}. {why}"


def _of_several(bad: Sequence[Trial], every: Sequence[Trial], all_well: bool) -> tuple[Cause, str]:
    routes = [*dict.fromkeys(trial.route for trial in bad)]
    ends = Counter(node for route in routes for node in route)
    what = WHAT_HAPPENED[bad[0].outcome].replace("was", "were")
    counted = f"{len(routes):,} of {len({trial.route for trial in every}):,} pairs {what}"
    named = words.listed(" + ".join(by_name(route)) for route in routes)
    if not all_well:
        why = "Too few of their nodes did well with others to tell which are at fault."
        return Cause.NETWORK_UNDECIDED, f"{counted}: {named}. {why}"
    each = words.span([*ends.values()], "{:,}".format)
    why = (
        f"No one node explains it: {counted}. Each of their {len(ends):,} nodes is in {each} of "
        "them, and did well with other partners."
    )
    groups = next(_between_groups(bad, every), f"The pairs are {named}.")
    return Cause.NETWORK_FABRIC, f"{why} {groups}"


def _between_groups(bad: Sequence[Trial], every: Sequence[Trial]) -> Iterator[str]:
    """As where the uplink of a switch is at fault."""
    for series, _ in Counter(trial.series for trial in bad).most_common():
        good = (t.route for t in every if t.series == series and t.outcome == "healthy")
        groups, routes = _groups_of(good), {t.route for t in bad if t.series == series}
        sizes = [*map(len, groups)]
        crossing = (sum(sizes) ** 2 - sum(size**2 for size in sizes)) / 2
        within = any(route <= group for route in routes for group in groups)
        if 1 < len(groups) <= _MOST_GROUPS and not within and 2 * len(routes) > crossing:
            jobs = f"{series.mode or 'jobs'} with {words.counted(series.gpus, 'GPU')} a node"
            yield (
                f"Pairs did well{f' in {jobs}' if series.gpus else ''} only within a group, so "
                f"look at the links between these groups: {'; '.join(map(host_list, groups))}."
            )


def _groups_of(routes: Iterable[Route]) -> list[set[str]]:
    groups: list[set[str]] = []
    for route in routes:
        touched = [group for group in groups if group & route]
        groups = [*(g for g in groups if not g & route), set(route).union(*touched)]
    return sorted(groups, key=lambda group: (-len(group), min(group)))
