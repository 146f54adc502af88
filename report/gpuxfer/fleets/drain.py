"""Words the command that would drain or cordon a node. Nothing in gpuxfer runs it."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from gpuxfer.causes.catalogue import Cause
from gpuxfer.fleets.schedulers import SCHEDULERS
from gpuxfer.model import Finding, Kind, Node, Verdict, words

# These findings name every GPU, so that they can be waived, but blame none.
_OF_THE_HOST = frozenset(("gpus", "host_memory", "driver", "ports"))


def drain_command(node: Node, scheduler: str) -> str | None:
    """Of a job on several nodes, nothing says which is at fault."""
    faults = [finding for finding in node.findings if _blames_the_node(finding, node)]
    return None if node.run.hardware.nodes > 1 else command_for(node, faults, scheduler)


def command_for(node: Node, faults: Sequence[Finding], scheduler: str) -> str | None:
    # scontrol would take these for several nodes.
    several = node.name.upper() == "ALL" or not set(node.name).isdisjoint("[,")
    if not faults or several or not node.name.isprintable():
        return None
    worst = max(faults, key=lambda f: (f.verdict.rank, f.kind is Kind.WRONG_DATA, bool(f.cause)))
    reason = "gpuxfer (SIMULATED)" if node.run.simulated else "gpuxfer"
    reason += f": {worst.cause or worst.kind}"
    if worst.devices and _OF_THE_HOST.isdisjoint(worst.expected):
        reason += f" on {words.listed(worst.devices)}"
    if not reason.isprintable():
        reason = "gpuxfer"
    command = SCHEDULERS[scheduler].drain
    return shlex.join(word.format(node=node.name, reason=reason) for word in command)


def _blames_the_node(finding: Finding, node: Node) -> bool:
    """A job that was stopped, or a file that was cut short, says nothing against a node."""
    if finding.waived or finding.verdict not in (Verdict.REGRESSION, Verdict.BROKEN):
        return False
    if finding.cause is Cause.NODE_UNREADABLE or not node.run.processes:
        return finding.cause is Cause.NODE_HUNG
    hung = any(failure.kind == "hang" for failure in node.run.failures)
    return finding.kind is not Kind.UNFINISHED or hung
