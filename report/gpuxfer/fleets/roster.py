"""Accounts for every node of a fleet, with or without a result."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.confirming import filled
from gpuxfer.fleets.schedulers import SCHEDULERS
from gpuxfer.model import Asked, Config, Finding, FleetReport, Kind, Node, Verdict
from gpuxfer.model.report import MEASURED, OUT_OF_SERVICE
from gpuxfer.model.settings import by_name

AnyFleet = TypeVar("AnyFleet", bound=FleetReport)
_KINDS = dict.fromkeys(("died", "hung", "preempted", "cancelled", "evicted"), Kind.UNFINISHED)
_KINDS |= dict.fromkeys(("refused", "unreadable", "oom_killed", "unpullable"), Kind.ERROR)
_KINDS[OUT_OF_SERVICE] = Kind.WARNING


def no_result(state: str, detail: str, scheduler: str = "Slurm", node: str = "") -> Finding:
    """`node` is given where the scheduler knows it by that name."""
    cause = Cause[f"NODE_{state.upper()}"]
    seen = ": ".join(filter(None, (cause.meaning.rstrip("."), detail.rstrip("."))))
    command = SCHEDULERS[scheduler].show_node if "NODE" in cause.command else cause.command
    found = cause.finding(_KINDS.get(state, Kind.MISSING), f"{seen}.")
    return replace(found, command=filled(command, node=node))


def absent_node(name: str, state: str, detail: str, scheduler: str | None, rules: Config) -> Node:
    """`scheduler` is None for a node of a folder, which no scheduler need know by that name."""
    why = no_result(state, detail, scheduler or "Slurm", name if scheduler else "")
    return Node([rules.waived(why, name)], name=name, state=state)


def with_nodes(report: AnyFleet, nodes: Iterable[Node]) -> AnyFleet:
    """Adds the nodes, worst first, with their findings."""
    nodes = _worst_first([*nodes])
    findings = [replace(finding, host=node.name) for node in nodes for finding in node.findings]
    if all(node.left_out for node in nodes):
        nothing = "Every node is out of service, so nothing was measured."
        findings.append(Finding(Kind.MISSING, Verdict.NO_VERDICT, nothing))
    report = replace(report, findings=[*findings, *report.findings], nodes=nodes)
    return report.asking(Asked("node", node.name, node.left_out) for node in nodes)


def _worst_first(nodes: Sequence[Node]) -> list[Node]:
    def badness(node: Node) -> tuple[int, bool, bool, float]:
        standing = [finding for finding in node.findings if not finding.waived]
        corrupts = any(finding.kind is Kind.WRONG_DATA for finding in standing)
        drop = max([0, *(-(finding.change or 0) for finding in standing)])
        rank = -1 if node.left_out else node.verdict.rank
        return rank, corrupts, node.state == MEASURED, drop

    places = {name: n for n, name in enumerate(by_name(node.name for node in nodes))}
    return sorted(sorted(nodes, key=lambda node: places[node.name]), key=badness, reverse=True)
