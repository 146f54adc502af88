"""Gives each slow curve to the first cause that explains it, and makes a finding for each mode."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from gpuxfer.diagnose import links, peers, system
from gpuxfer.diagnose.situation import Diagnosis, Situation
from gpuxfer.model import Change, Curve, Finding, Kind, Verdict, in_order, words

# Facts come before inferences, and the particular before the general.
DIAGNOSES = (
    peers.peer_access_lost,
    links.pcie_trained_low,
    links.nvlinks_down,
    system.clock_events,
    links.far_numa_node,
    links.pcie_replays,
    peers.acs_redirect,
    peers.direct_slower_than_staged,
    peers.shared_uplink,
    system.compiled_from_ptx,
    system.fewer_cpus,
    system.software_change,
)


def diagnose(situation: Situation) -> list[Diagnosis]:
    found: list[Diagnosis] = []
    for diagnosis in (one for find in DIAGNOSES for one in find(situation)):
        # A pair's speed is no second fault when a fault of its GPUs is known already.
        blamed = {device for known in found if known.fault for device in known.devices}
        if not diagnosis.by_speed or blamed.isdisjoint(diagnosis.devices):
            found.append(diagnosis)
    return found


def speed_findings(
    situation: Situation, diagnoses: Sequence[Diagnosis], changes: Sequence[Change]
) -> list[Finding]:
    """Those of the changes, and one for each fault that explains none of them."""
    groups: dict[tuple[Diagnosis | None, Kind, str | None], list[Change]] = defaultdict(list)
    for change in changes:
        kind = Kind.OUTLIER if change.against else Kind.REGRESSION
        why = next((one for one in diagnoses if one.explains(change.now.case)), None)
        key = (why, kind) if change.amount < 0 else (None, Kind.IMPROVEMENT)
        groups[(*key, change.now.curve.mode)].append(change)
    used = {why for why, _, _ in groups}
    kind = Kind.OUTLIER if situation.node else Kind.REGRESSION
    groups.update({(why, kind, None): [] for why in diagnoses if why.fault and why not in used})

    findings = []
    for (why, kind, mode), some in groups.items():
        devices = (why and why.devices) or devices_of([change.now.curve for change in some])
        findings.append(
            Finding(
                kind,
                Verdict.PASS if kind is Kind.IMPROVEMENT else Verdict.REGRESSION,
                _describe(some) if some else "",
                mode,
                devices or in_order(gpu.name for gpu in situation.run.measured_gpus),
                why.cause if why else None,
                f"{why.evidence} {why.cause.advice(situation.node, **why.facts)}" if why else "",
                tuple(some),
            )
        )
    order: list[str | None] = [*(one.cause for one in diagnoses), None]
    return sorted(findings, key=lambda finding: order.index(finding.cause))


def devices_of(curves: Sequence[Curve]) -> tuple[str, ...]:
    """When every slow pair has one GPU in common, that is the one to look at."""
    named = [gpus for curve in curves if (gpus := curve.gpus.union(curve.on))]
    return in_order(frozenset.intersection(*named) or frozenset.union(*named)) if named else ()


def _describe(changes: Sequence[Change]) -> str:
    worst = max(changes, key=lambda change: abs(change.amount))
    what = f"{worst.now.curve.mode} {worst.now.curve.ends}".rstrip()
    how = f"{words.percent(abs(worst.amount))} {'slower' if worst.amount < 0 else 'faster'}"
    others = [f"and {words.counted(len(changes) - 1, 'more curve')}"] * bool(changes[1:])
    return f"{what} is {how}: {', '.join([worst.figures, *worst.details, *others])}."
