"""Judges each node by itself and against the others. docs/fleet.md gives the reasons.

Until they are joined at the end, a node with several runs is several Nodes of one name.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gpuxfer.causes import missing
from gpuxfer.causes.catalogue import KUBERNETES_NODE, Cause
from gpuxfer.causes.confirming import filled, with_commands
from gpuxfer.causes.situation import Situation
from gpuxfer.causes.slowness import diagnose, speed_findings
from gpuxfer.judge.run import judge
from gpuxfer.model import (
    Change,
    Config,
    Finding,
    Floats,
    Hardware,
    Kind,
    Machine,
    Node,
    Run,
    RunReport,
    Table,
    Tolerance,
    Verdict,
    stacked,
    words,
)
from gpuxfer.model.parts import depends_on_the_cpu
from gpuxfer.model.report import MEASURED
from gpuxfer.model.table import EMPTY
from gpuxfer.verdict import noise
from gpuxfer.verdict.align import pair_gpus, same_slots
from gpuxfer.verdict.coverage import coverage_of
from gpuxfer.verdict.facts import differences
from gpuxfer.verdict.statistics import SEVERAL

_KINDS = dict.fromkeys(("died", "hung", "preempted", "cancelled", "evicted"), Kind.UNFINISHED)
_KINDS |= dict.fromkeys(("refused", "unreadable", "oom_killed", "unpullable"), Kind.ERROR)


def no_result(state: str, detail: str, scheduler: str = "Slurm", node: str = "") -> Finding:
    """`node` is given where the scheduler knows it by that name."""
    cause = Cause[f"NODE_{state.upper()}"]
    told = ": ".join(filter(None, (cause.meaning.rstrip("."), detail.rstrip("."))))
    command = (
        KUBERNETES_NODE if scheduler == "Kubernetes" and "NODE" in cause.command else cause.command
    )
    found = cause.finding(_KINDS.get(state, Kind.MISSING), f"{told}.")
    return replace(found, command=filled(command, node=node))


def judge_node(runs: Sequence[Run], candidates: Sequence[Run], config: Config) -> list[Node]:
    """Newest first, without the runs whose GPUs and cases a later one has measured again."""
    kept: list[Run] = []
    for run in reversed(runs):
        if not any(_replaces(later, run) for later in kept):
            kept.append(run)
    return [_as_node(judge(run, candidates, config)) for run in kept]


def _replaces(later: Run, run: Run) -> bool:
    again = not run.cases or not later.cases.column.keys().isdisjoint(run.cases.column)
    return again and later.date != run.date and later.same_machine(run)


def _as_node(report: RunReport) -> Node:
    baseline = [base.summarised(EMPTY, None) for base in report.baseline[-1:]]
    brief = replace(report, run=report.run.condensed(), baseline=baseline, detectable={})
    headlines, usual = report.run.headlines, {}
    if judged := [one.case.name for one in headlines if one.case.name in report.detectable]:
        table = stacked([base.table for base in report.baseline])
        usual = {name: table.result(table.cases.column[name]).seconds for name in judged}
    return Node(**vars(replace(brief, differences=())), headlines=headlines, usual=usual)


# Where healthy nodes differ widely, the threshold rises with their spread, up to FAR_BELOW.
_SPREADS = 5
_NODES_FOR_A_SPREAD = 8
_QUARTILE = 0.6745


def against_other_nodes(
    runs: Sequence[Run], nodes: Sequence[str], config: Config
) -> Iterator[tuple[int, list[Change]]]:
    """For each condensed run: how many other nodes it was held against, and where it is slow."""
    table = stacked([run.table for run in runs], lambda case: (case.name, case.traits.method))
    times, measured = np.log(table.seconds), np.isfinite(table.seconds)
    linked = runs[most_typical(runs)]
    by_cpu = np.array([*map(depends_on_the_cpu, table.cases)])

    @cache
    def reference(cpu_cache: int | None) -> tuple[Floats, Floats]:
        mine = Machine(cpu_cache=cpu_cache)
        unlike = np.outer([run.machine.has_another_cpu_than(mine) for run in runs], by_cpu)
        return _usual(np.where(unlike, np.nan, times))

    @cache
    def least(rules: tuple[Tolerance, ...]) -> Floats:
        return noise.thresholds(table, rules, linked)[2:4]

    has: dict[str, NDArray[np.bool_]] = defaultdict(lambda: np.zeros(len(table.cases), bool))
    for node, row in zip(nodes, measured):
        has[node] |= row
    nodes_with = np.sum(list(has.values()), axis=0)  # Two runs of one node are no second opinion.
    for run, row, own in zip(runs, times, measured):
        shared = own & (nodes_with > 1)
        usual, by_spread = reference(run.machine.cpu_cache)
        bar = least(config.tolerances_on(run.host))[int(len(run.processes) < SEVERAL)]
        slow = shared & (row - usual > np.maximum(bar, by_spread))
        changes = list(_changes(table, row, usual, shared, slow)) if slow.any() else []
        yield int(nodes_with[own].max()) - 1, changes


def _usual(times: Floats) -> tuple[Floats, Floats]:
    """What a quarter of the nodes reach, which holds even if most are slow, and its leeway."""
    count = np.isfinite(times).sum(0)
    usual, median = np.take_along_axis(np.sort(times, 0), np.array([count // 4, count // 2]), 0)
    spread = np.where(count >= _NODES_FOR_A_SPREAD, (median - usual) / _QUARTILE, 0)
    return usual, np.minimum(_SPREADS * spread, -np.log(noise.FAR_BELOW))


def _changes(
    table: Table, row: Floats, usual: Floats, shared: NDArray[np.bool_], slow: NDArray[np.bool_]
) -> Iterator[Change]:
    for columns in table.cases.curves.values():
        curve = [column for column in columns if shared[column]]
        below = [column for column in curve if slow[column]]
        # One size alone is believed only if it is the largest, which is the steadiest.
        if below[1:] or (below and below == curve[-1:]):
            was, now = (table.result(below[-1], np.exp(logs[below[-1]])) for logs in (usual, row))
            cases = tuple(table.cases[column] for column in below)
            yield Change(was, now, cases, "on other nodes", below[-1] == curve[-1])


def links_of(run: Run) -> tuple[int, ...]:
    """The same on nodes that are connected alike."""
    return tuple(
        fact or 0
        for gpu in run.machine.gpus
        for fact in (gpu.link.width, gpu.link.generation, gpu.active_nvlinks, len(gpu.can_access))
    )


def most_typical(runs: Sequence[Run]) -> int:
    """The place of one with the commonest links, driver and cases. In a tie, that with most."""
    names = {cases: frozenset(cases.column) for cases in {run.cases for run in runs}}
    keys = [(links_of(run), run.machine.driver, names[run.cases]) for run in runs]
    counts = Counter(keys)
    return max(range(len(runs)), key=lambda n: (counts[keys[n]], sum(keys[n][0]), len(keys[n][2])))


def judge_together(runs: Sequence[Node], config: Config, *, whole_nodes: bool) -> list[Node]:
    """With `whole_nodes`, each job asked for all of its node's GPUs, so none was narrowed."""
    kinds: dict[tuple[Hardware, bool], list[Node]] = defaultdict(list)
    for node in runs:
        kinds[node.run.hardware, node.run.knows.every_gpu].append(node)
    complete = {kind: some for (kind, every_gpu), some in kinds.items() if every_gpu}
    by_name: dict[str, list[Node]] = defaultdict(list)
    for some in kinds.values():
        counted = [
            _with(node, list(_lost_gpus(node, complete, whole_nodes)), config) for node in some
        ]
        # The speeds of a broken or disturbed run neither convict it nor count against others.
        healthy = [node for node in counted if node.run.cases and _is_usable(node)]
        others = [node for node in counted if not (node.run.cases and _is_usable(node))]
        for node in (*_compared(healthy, config), *others):
            by_name[node.name].append(node)
    return [_joined(some) for some in by_name.values()]


def worst_first(nodes: Sequence[Node]) -> list[Node]:
    def badness(node: Node) -> tuple[int, bool, bool, float]:
        standing = [finding for finding in node.findings if not finding.waived]
        corrupts = any(finding.kind is Kind.WRONG_DATA for finding in standing)
        drop = max([0, *(-(finding.change or 0) for finding in standing)])
        return node.verdict.rank, corrupts, node.state == MEASURED, drop

    by_name = sorted(nodes, key=lambda node: (len(node.name), node.name))
    return sorted(by_name, key=badness, reverse=True)


def _is_usable(node: Node) -> bool:
    unsure = any(finding.kind in (Kind.DISTURBED, Kind.NOISY) for finding in node.findings)
    return not (unsure or node.run.stopped) and node.verdict is not Verdict.BROKEN


def _with(node: Node, findings: Sequence[Finding], config: Config) -> Node:
    """A node's own outliers and warnings give way to the same among the nodes."""
    told = {(finding.kind, finding.mode, finding.cause) for finding in findings}
    subjects = {subject for one in findings for subject in (one.mode, one.cause) if subject}
    own = [f for f in node.findings if (f.kind, f.mode, f.cause) not in told]
    own = [f for f in own if f.kind is not Kind.WARNING or (f.mode or f.cause) not in subjects]
    new = [config.waived(one, node.run.host) for one in with_commands(node.run, findings)]
    return replace(node, findings=[*own, *new])


def _lost_gpus(node: Node, kinds: dict[Hardware, list[Node]], whole: bool) -> Iterator[Finding]:
    """Tells a node that has lost GPUs from one that was built with fewer."""
    machine, kind, has = node.run.machine, node.run.hardware, len(node.run.machine.gpus)
    # The other nodes may give a name to a GPU that this one knows only by its address.
    own = [finding for finding in node.findings if finding.cause is Cause.GPU_MISSING]
    known = any(finding.devices or not machine.lost_gpus for finding in own)
    if known or not (has and node.run.knows.every_gpu) or (machine.narrowed and not whole):
        return
    if kind.mig:  # How many instances a process sees depends on the driver and the partitioning.
        return
    larger = [some for k, some in kinds.items() if len(k.gpus) > has and kind.is_part_of(k)]
    if machine.allocation and not machine.narrowed:
        given = words.counted(machine.allocation.gpus, "GPU")
        yield missing.lost_gpus(machine, [], f"The job was given {given}, but found only {has}.")
    elif node.absent:
        yield missing.lost_gpus(machine, node.absent)
    elif larger and not node.baseline:
        # Nodes are built with a half or a quarter of others' GPUs, and then not just a few of them.
        count, full = max(map(len, larger)), max(larger, key=len)[0].run.machine
        divides = len(full.gpus) % has == 0
        enough = min(count, max(3, count / 10)) if divides else max(3, count + 1)
        others = f"{words.counted(count, 'similar node')} {words.agreeing(count, 'has', 'have')}"
        text = f"This node has {words.counted(has, 'GPU')}, and {others} {len(full.gpus)}."
        if len(kinds[kind]) < enough and divides and len(full.gpus) - has > 1:
            yield Cause.FEWER_GPUS.finding(Kind.INCOMPARABLE, text)
        elif len(kinds[kind]) < enough:
            gone = [gpu for gpu in full.gpus if gpu.name not in pair_gpus(full, machine)]
            yield missing.lost_gpus(machine, gone if same_slots(full, machine) else [], text)


def _compared(nodes: Sequence[Node], config: Config) -> Iterator[Node]:
    if not nodes:
        return
    runs, names = [node.run for node in nodes], [node.name for node in nodes]
    found = list(against_other_nodes(runs, names, config))
    fast = [node for node, (_, slow) in zip(nodes, found) if not slow] or nodes
    typical = fast[most_typical([node.run for node in fast])]
    by_majority = 2 * sum(run.cases.column == typical.run.cases.column for run in runs) > len(runs)
    for node, (peers, slow) in zip(nodes, found):
        findings = [*_slow_or_faulty(node, typical, slow), *_lacking(node, typical, by_majority)]
        unlike = differences(typical.run.machine, node.run.machine) if findings else []
        judged = replace(
            _with(node, findings, config), peers=peers, differences=unlike, typical=typical.name
        )
        yield judged if peers else node


def _slow_or_faulty(node: Node, typical: Node, slow: Sequence[Change]) -> list[Finding]:
    """Its slow curves with their causes, and the typical node's links and paths that it lacks."""
    if not slow and links_of(node.run) == links_of(typical.run):
        return []
    cases = [change.now.case for change in slow]
    situation = Situation(node.run, node.routes, cases, typical.run.machine, typical.name)
    known = {one.cause for one in node.findings if one.verdict is not Verdict.PASS}
    findings = speed_findings(situation, diagnose(situation), slow)
    return [finding for finding in findings if finding.changes or finding.cause not in known]


def _lacking(node: Node, typical: Node, by_majority: bool) -> Iterator[Finding]:
    """The cases that the typical node has, and that this one did not leave out on purpose."""
    if node.compared or node.run.cases.column == typical.run.cases.column:
        return
    coverage = coverage_of(node.run, [typical.run])
    for finding in (
        missing.missing_cases(node.run, coverage, typical.name) if coverage.shared else ()
    ):
        # Another program's file does not say what it was asked for.
        sure = by_majority or node.run.evidence
        yield finding if sure else replace(finding, verdict=Verdict.NO_VERDICT)


def _joined(runs: Sequence[Node]) -> Node:
    """Other nodes can stand in for a baseline that is not there, or has nothing in common."""
    judged = any(node.peers or node.compared for node in runs)
    findings = []
    for node, finding in ((run, one) for run in runs for one in run.findings):
        # Another tool's file beside a judged run does not take its verdict away.
        covered = node.peers or (judged and not node.run.knows.links) or not _is_usable(node)
        if finding.kind is not Kind.NO_BASELINE and (
            finding.kind is not Kind.INCOMPARABLE or finding.cause
        ):
            findings.append(finding)
        elif not covered:
            alone = "No other healthy node with this hardware made the same measurements."
            findings.append(replace(finding, observation=f"{finding.observation} {alone}"))
    return replace(
        max(runs, key=lambda node: (node.verdict.rank, len(node.run.cases))),
        findings=list(dict.fromkeys(findings)),
        headlines=[result for node in runs for result in node.headlines],
        usual={name: seconds for node in runs for name, seconds in node.usual.items()},
        peers=max(node.peers for node in runs),
    )
