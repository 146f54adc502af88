"""Decides which failures are a node's own, and which of those are certain enough to drain it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuxfer.causes.catalogue import UNEXPLAINED_SLOWDOWN, Cause
from gpuxfer.fleets.nodes import slower_than_the_rest
from gpuxfer.model import Config, Finding, Hardware, Kind, Node, Verdict, words
from gpuxfer.model.report import MEASURED
from gpuxfer.model.settings import host_list

_VERSIONS = (Cause.DRIVER_CHANGE, Cause.TOOLKIT_CHANGE, Cause.KERNEL_CHANGE, Cause.SOFTWARE_CHANGE)
# What an upgrade can bring about, and shows in more than timings.
_OF_THE_SOFTWARE = (
    *(Cause.PEER_ACCESS_LOST, Cause.NO_DRIVER, Cause.DRIVER_MISMATCH, Cause.FABRIC_MANAGER),
    *(Cause.CALL_REFUSED, Cause.NOT_LICENSED),
)
# An estimate. The only false alarms that came near it were in transfers that the host times.
_BEYOND_DOUBT = 0.25
_NOT_THE_SOFTWARE = "Other nodes with the same driver, toolkit and kernel are faster."


def faults_of(node: Node) -> list[Finding]:
    """A job that was stopped, or a file that was cut short, says nothing against a node."""
    faults = [one for one in node.findings if one.finds_fault and not one.shared]
    if not node.run.processes:
        return [one for one in faults if one.cause is Cause.NODE_HUNG]
    hung = any(failure.kind == "hang" for failure in node.run.failures)
    return [one for one in faults if hung or one.kind is not Kind.UNFINISHED]


def is_suspect(node: Node) -> bool:
    """Whether only its timings speak against it."""
    return bool(faults := faults_of(node)) and all(map(_rests_on_timings, faults))


def is_certain(fault: Finding) -> bool:
    """Whether it cannot be one of the false alarms that a large fleet has every night."""
    if fault.kind is Kind.UNHEALTHY or not _rests_on_timings(fault):
        return True
    return any(
        one.confirmed_in or (-one.amount >= _BEYOND_DOUBT and one.now.case.traits.clock != "host")
        for one in fault.changes
    )


def _rests_on_timings(finding: Finding) -> bool:
    return finding.of_speed and not finding.by_fact


def measured_twice(first: Node, second: Node) -> Node:
    """The second job decides, unless it shows nothing."""
    before = faults_of(first)
    if second.verdict is Verdict.NO_VERDICT:
        return first
    if second.verdict is Verdict.PASS:
        slow = words.listed(one.mode for one in before if one.mode) or "A transfer"
        text = f"{slow} looked slow in the node's first check, but not when it was measured again."
        once = Cause.UNSTEADY.finding(Kind.WARNING, text)
        return replace(second, findings=[*second.findings, once.as_warning()])
    modes, launches = {one.mode for one in before}, len(second.run.processes)
    findings = [
        replace(one, changes=tuple(replace(c, confirmed_in=launches) for c in one.changes))
        if one.mode in modes and one.finds_fault
        else one
        for one in second.findings
    ]
    return replace(second, findings=findings)


def with_shared_marked(nodes: Sequence[Node], config: Config) -> list[Node]:
    """Marks what a node has in common with those like it. Draining them would cure nothing."""
    measured = [node for node in nodes if node.state == MEASURED]
    alike: dict[tuple[Hardware, object], list[Node]] = defaultdict(list)
    for node in measured:
        alike[node.run.hardware, tuple(node.run.machine.software.values())].append(node)
    marked = {
        node.name: node
        for (hardware, _), some in alike.items()
        # A run that could not start does not say what hardware it has.
        for node in _marked(some, len(some if hardware.gpus else measured), len(measured), config)
    }
    return [marked.get(node.name, node) for node in nodes]


def _marked(nodes: Sequence[Node], alike: int, whole: int, config: Config) -> Iterator[Node]:
    """The nodes have the same hardware and software."""
    having = Counter(
        subject for n in nodes for subject in {_subject(f) for f in n.findings if f.finds_fault}
    )
    if not having:
        return
    slower = slower_than_the_rest(nodes, config)

    def marked(node: Node, finding: Finding) -> Finding:
        if not finding.finds_fault:
            return finding
        stands_out = any(one.mode in slower[node.name] for one in _like(finding, node))
        if finding.cause in _VERSIONS and stands_out:
            own = replace(finding, cause=None, explanation=_NOT_THE_SOFTWARE)
            return replace(own, remedy=UNEXPLAINED_SLOWDOWN)
        if finding.cause in _VERSIONS:
            return replace(finding, shared=alike > 1 or whole == 1)
        software = finding.cause in _OF_THE_SOFTWARE or finding.expected == ("driver",)
        most = having[_subject(finding)] > max(1, alike / 2)
        timed = _rests_on_timings(finding) and not stands_out
        return replace(finding, shared=most and (software or timed))

    for node in nodes:
        yield replace(node, findings=[marked(node, finding) for finding in node.findings])


def _subject(finding: Finding) -> object:
    return finding.cause, finding.part, finding.expected


def _like(finding: Finding, node: Node) -> list[Finding]:
    """Those of the other modes in which the same thing shows."""
    return [one for one in node.findings if _subject(one) == _subject(finding)]


def blame_notes(nodes: Sequence[Node]) -> Iterator[str]:
    """Why a node that failed has no drain command."""
    spared = [node for node in nodes if not node.drain]
    if sharing := [node.name for node in spared if any(one.shared for one in node.findings)]:
        yield (
            f"Draining {host_list(sharing)} would not help, because the nodes with this hardware "
            "and software are affected alike."
        )
    unsure = [node for node in spared if is_suspect(node)]
    if names := [node.name for node in unsure if not any(map(is_certain, faults_of(node)))]:
        yield (
            f"The slowdown of {host_list(names)} was measured only once. Check "
            f"{words.agreeing(len(names), 'the node', 'these nodes')} again before you drain "
            f"{words.agreeing(len(names), 'it', 'them')}."
        )
