"""A fleet's nodes, grouped by what is wrong with them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from gpuxfer.causes.catalogue import Cause
from gpuxfer.model import Finding, Kind, Node, Part, Verdict, words
from gpuxfer.model.report import MEASURED
from gpuxfer.model.settings import host_list
from gpuxfer.output.view import TONES
from gpuxfer.output.views.findings import headline
from gpuxfer.output.views.verdict import title_of

WRONG_DATA = "wrong data"
_SLOW_PARTS = {
    Part.LINK: "The host link is",
    Part.HOST_MEMORY: "Host copies are",
    Part.HOST_PATH: "Host copies are",
    Part.GPU_MEMORY: "GPU memory is",
    Part.NVLINK: "NVLink is",
    Part.PCIE_PEER: "Peer copies are",
    Part.DRIVER_CALLS: "Calls to the driver are",
}


class Problem(NamedTuple):
    """One cause, with its findings on each node that has it. The worst node comes first."""

    nodes: Sequence[Node]
    findings: Sequence[Sequence[Finding]]

    @property
    def hosts(self) -> str:
        return host_list(node.name for node in self.nodes)

    @property
    def first(self) -> Node:
        """As if that node had no other findings."""
        return replace(self.nodes[0], findings=self.findings[0])

    @property
    def gist(self) -> str:
        """What was seen, why, and the first thing to do."""
        return f"{self._diagnosis()} {_first_sentence(self.findings[0][0].remedy)}".strip()

    def _diagnosis(self) -> str:
        first = self.findings[0][0]
        cause = Cause.named(first.cause).meaning if first.cause else ""
        if first.cause is Cause.NOT_AS_EXPECTED:
            keys = (key for some in self.findings for one in some for key in one.expected)
            cause = f"{cause.rstrip('.')}, in {words.listed(keys)}."
        measured = [some for some in self.findings if any(one.changes for one in some)]
        if not measured:
            return cause or _first_sentence(first.observation)
        changes = [headline(some) for some in measured]
        shown = next(one for one in measured[0] if changes[0] in one.changes)
        subject = _SLOW_PARTS.get(shown.part) if shown.part else None
        amounts = [abs(change.amount) for change in changes]
        alike = max(amounts) < 1.25 * min(amounts)
        drops = words.span([median(amounts)] if alike else amounts, words.percent)
        way = "slower" if changes[0].amount < 0 else "faster"
        return f"{subject or f'{shown.mode} is'} {drops} {way}. {cause or 'The cause is unknown.'}"


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) ", text)[0]


def problems_of(nodes: Iterable[Node]) -> list[Problem]:
    """Worst first, like the nodes. A fault hides the doubts of its node."""
    groups: dict[object, dict[str, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    by_name = {node.name: node for node in nodes}
    for node in by_name.values():
        standing = [one for one in node.findings if one.prevents_a_pass]
        standing = [one for one in standing if one.finds_fault] or standing
        standing.sort(key=lambda one: (one.kind is not Kind.WRONG_DATA, not one.cause))
        for finding in standing:
            groups[_subject(finding, standing)][node.name].append(finding)
    problems = [Problem([by_name[n] for n in some], [*some.values()]) for some in groups.values()]
    return sorted(problems, key=lambda problem: -problem.first.verdict.rank)


def _subject(finding: Finding, beside: Sequence[Finding]) -> object:
    """A finding without a cause goes with one of its node's that has a cause, and fits."""
    if not finding.cause:
        fitting = (
            one
            for one in beside
            if (one.cause or one.kind is Kind.WRONG_DATA)
            and (one.verdict, one.part) == (finding.verdict, finding.part)
        )
        finding = next(fitting, finding)
    unknown = (finding.part or finding.kind) if not finding.cause else None
    return finding.verdict, finding.kind is Kind.WRONG_DATA, finding.cause, unknown


def status_of(node: Node) -> str:
    """Its verdict in the words of its heading, or why it has none."""
    if node.left_out:
        return "out of service"
    if any(finding.kind is Kind.WRONG_DATA for finding in node.findings):
        return WRONG_DATA
    unmeasured = node.state != MEASURED and node.verdict is Verdict.NO_VERDICT
    return "no result" if unmeasured else title_of(node).lower()


def tone_of(node: Node) -> str:
    """One of TONES, unless the node has to look unlike a slow one."""
    if node.left_out:
        return "waived"
    if node.verdict is Verdict.BROKEN:
        return "wrong" if status_of(node) == WRONG_DATA else "broken"
    return TONES[node.verdict]
