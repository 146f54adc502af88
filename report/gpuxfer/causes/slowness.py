"""Gives each slow curve to the first cause that explains it, and makes a finding for each mode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gpuxfer.causes import collectives, host, links, network, peers, system
from gpuxfer.causes.confirming import with_commands
from gpuxfer.causes.parts import Parts
from gpuxfer.causes.situation import Diagnosis, Situation
from gpuxfer.model import Change, Curve, Finding, Kind, Machine, Part, Verdict, in_order, words

# Facts come before inferences, and the particular before the general.
DIAGNOSES = (
    peers.peer_access_lost,
    peers.peer_access_missing,
    links.pcie_trained_low,
    links.uplink_trained_low,
    links.nvlinks_down,
    system.clock_events,
    links.far_numa_node,
    links.pcie_replays,
    peers.acs_redirect,
    peers.direct_slower_than_staged,
    peers.shared_uplink,
    system.compiled_from_ptx,
    system.fewer_cpus,
    host.busy_node,
    network.diagnoses,
    collectives.fallback,
    collectives.variable,
    collectives.version,
    system.cuda_variable,
    system.software_change,
    collectives.nccl_itself,
)


def diagnose(situation: Situation) -> list[Diagnosis]:
    found: list[Diagnosis] = []
    for diagnosis in (one for find in DIAGNOSES for one in find(situation)):
        # A pair's speed is no second fault when a fault of its GPUs is known already.
        blamed = {device for known in found if known.fault for device in known.devices}
        believed = blamed.isdisjoint(diagnosis.devices) and not situation.run.disturbed
        if believed or not diagnosis.by_speed:
            found.append(diagnosis)
    return found


class _Group(NamedTuple):
    """What the changes of one finding have in common."""

    why: Diagnosis | None
    kind: Kind
    mode: str | None = None
    part: Part | None = None
    latency: bool = False


def speed_findings(
    situation: Situation, diagnoses: Sequence[Diagnosis], changes: Sequence[Change]
) -> list[Finding]:
    """Those of the changes, and one for each fault that explains none of them."""
    groups: dict[_Group, list[Change]] = defaultdict(list)
    parts, evidence = Parts(situation, changes), dict[_Group, str]()
    for change in changes:
        why, kind = None, Kind.IMPROVEMENT
        if change.amount < 0:
            why = next((one for one in diagnoses if one.explains(change, situation.host)), None)
            kind = (why and why.kind) or (Kind.OUTLIER if change.against else Kind.REGRESSION)
        part, seen = parts.of(change, why)
        group = _Group(why, kind, change.now.curve.mode, part, change.of_latency)
        groups[group].append(change)
        evidence.setdefault(group, seen)
    used = {group.why for group in groups}
    kind = Kind.OUTLIER if situation.node else Kind.REGRESSION
    faults = [why for why in diagnoses if why.fault and why not in used]
    groups.update({_Group(why, why.kind or kind): [] for why in faults})

    # Across nodes, the first node's GPUs are no more to blame than the others'.
    one_node = situation.run.hardware.nodes == 1
    everyone = in_order(gpu.name for gpu in situation.run.measured_gpus if one_node)
    findings = []
    for group, some in groups.items():
        finding = Finding(
            group.kind,
            Verdict.PASS if group.kind is Kind.IMPROVEMENT else Verdict.REGRESSION,
            _describe(some, situation.run.machine) if some else "",
            group.mode,
            devices_of([curve for one in some for curve in parts.curves_of(one)]) or everyone,
            changes=tuple(some),
            part=group.part,
            part_evidence=evidence.get(group, ""),
        )
        findings.append(_explained(finding, group.why, situation.node) if group.why else finding)
    order: list[str | None] = [*(one.cause for one in diagnoses), None]
    findings.sort(key=lambda finding: order.index(finding.cause))
    return with_commands(situation.run, findings)


def _explained(finding: Finding, why: Diagnosis, node: str | None) -> Finding:
    return replace(
        finding,
        verdict=why.verdict or why.cause.verdict,
        devices=why.devices or finding.devices,
        cause=why.cause,
        explanation=why.evidence,
        remedy=why.remedy or why.cause.remedy(node),
        command=why.command,
        lost=why.lost,
        host=why.host,
    )


def devices_of(curves: Sequence[Curve]) -> tuple[str, ...]:
    """When every slow pair has one GPU in common, that is the one to look at."""
    named = [gpus for curve in curves if (gpus := curve.gpus.union(curve.on))]
    return in_order(frozenset.intersection(*named) or frozenset.union(*named)) if named else ()


def _describe(changes: Sequence[Change], machine: Machine) -> str:
    worst, others = max(changes, key=lambda change: abs(change.amount)), len(changes) - 1
    seen = f"{machine.transfer(worst.now.curve)} is {worst.in_words}: {worst.figures}."
    too = f"The same mode changed on {words.counted(others, 'other path')} too."
    return " ".join([seen, *worst.details, *[too] * bool(others)])
