"""Where on the drawing each finding belongs, and what it says there in a few words."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from gpuxfer.causes.catalogue import Cause
from gpuxfer.model import Change, Finding, Kind, Part, Run, RunReport, words
from gpuxfer.output.plots.culprits import at_fault
from gpuxfer.verdict.links import narrowest_uplink


class Spot(Enum):
    CPU = auto()
    UPLINK = auto()
    HOST_LINK = auto()
    GPU = auto()
    PEER_LINK = auto()
    NCCL = auto()


class Fault(NamedTuple):
    text: str
    fails: bool  # Or else it is a warning, or was waived.


Faults = dict[tuple[Spot, str], Fault]  # By GPU. NCCL belongs to none, and has "".

_OF_PCIE = (Cause.PCIE_LINK_NARROW, Cause.PCIE_LINK_SLOW, Cause.SLOW_LINK_ABOVE)
# A cause is marked at its source, and not on every path that it slows. Some have their own words.
_CAUSES: dict[str | None, tuple[Spot, str]] = {
    **dict.fromkeys(_OF_PCIE, (Spot.HOST_LINK, "")),
    Cause.PCIE_REPLAYS: (Spot.HOST_LINK, "resends packets"),
    Cause.FAR_NUMA_NODE: (Spot.HOST_LINK, "far NUMA node"),
    Cause.NVLINK_DOWN: (Spot.PEER_LINK, ""),
    Cause.PEER_ACCESS_LOST: (Spot.PEER_LINK, "no peer access"),
    Cause.PEER_ACCESS_MISSING: (Spot.PEER_LINK, "no peer access"),
    Cause.ACS_REDIRECT: (Spot.PEER_LINK, ""),
    Cause.DIRECT_SLOWER_THAN_STAGED: (Spot.PEER_LINK, "slower than via the host"),
    Cause.POWER_BRAKE: (Spot.GPU, "power brake"),
    Cause.OVERHEATING: (Spot.GPU, "overheating"),
    Cause.HARDWARE_SLOWDOWN: (Spot.GPU, "clocks slowed"),
    Cause.OTHER_PROCESS: (Spot.GPU, "in use by others"),
}
_PARTS: dict[Part | None, Spot] = {
    Part.LINK: Spot.HOST_LINK,
    Part.HOST_PATH: Spot.HOST_LINK,
    Part.HOST_MEMORY: Spot.CPU,
}
_PATHS = {"host": Spot.HOST_LINK, "peer": Spot.PEER_LINK, "collective": Spot.NCCL}
_KINDS = {
    Kind.WRONG_DATA: "wrong bytes",
    Kind.ERROR: "error",
    Kind.UNFINISHED: "hung",
    Kind.UNSTEADY: "unsteady",
}
_OF_NO_PART = (Kind.IMPROVEMENT, Kind.MISSING, Kind.INCOMPARABLE, Kind.NO_BASELINE, Kind.NOISY)


def faults_of(report: RunReport) -> Faults:
    faults: Faults = {}
    for finding in sorted(report.findings, key=_precedence):
        if finding.kind in _OF_NO_PART:
            continue
        spot, own_words = _CAUSES.get(finding.cause) or (_spot(finding, report.run), "")
        gpus = [""] if spot is Spot.NCCL else _gpus(finding, report.run)
        # Copies by all GPUs at once are slow if one is, and then say nothing of the others.
        explained = any(gpu in finding.devices and one.fails for (_, gpu), one in faults.items())
        if explained and _of_all_at_once(finding):
            continue
        fault = Fault(_KINDS.get(finding.kind) or own_words or _text(finding), finding.finds_fault)
        for name in gpus:
            gpu = report.run.machine.gpu(name)
            above = gpu and finding.cause in _OF_PCIE and narrowest_uplink(gpu, report.run)
            faults.setdefault((Spot.UPLINK if above else spot, name), fault)
    return faults


def _of_all_at_once(finding: Finding) -> bool:
    return bool(finding.changes) and not any(one.now.curve.gpus for one in finding.changes)


def _precedence(finding: Finding) -> tuple[object, ...]:
    clearest = min(map(_obscurity, finding.changes), default=())
    return not finding.finds_fault, -finding.verdict.rank, _of_all_at_once(finding), clearest


def _obscurity(change: Change) -> tuple[object, ...]:
    """The bandwidth of a plain copy to or from the host tells the story best."""
    traits = change.now.case.traits
    plain = traits.main_copy and not traits.by_kernel
    return not plain, change.of_latency, traits.path != "host", change.amount


def _spot(finding: Finding, run: Run) -> Spot:
    traits = run.traits_of(finding.mode or "")
    return _PARTS.get(finding.part) or _PATHS.get(traits.path or "", Spot.GPU)


def _gpus(finding: Finding, run: Run) -> Sequence[str]:
    slower = [change.now.curve for change in finding.changes]
    if not (slower and finding.devices[2:]):
        return finding.devices
    among = (curve for curve in run.cases.curves if curve.mode == finding.mode)
    return at_fault(slower, among) or finding.devices


def _text(finding: Finding) -> str:
    if not finding.changes:
        known = finding.cause in (*_OF_PCIE, Cause.NVLINK_DOWN)  # The link's name shows it.
        return "" if known else (finding.cause or finding.kind).replace("_", " ")
    change = min(finding.changes, key=_obscurity)
    if change.of_latency:
        was, now = (words.duration(one.seconds) for one in (change.was, change.now))
        return f"latency {was} → {now}"
    shown = not _obscurity(change)[0]  # The drawing has the speeds of plain copies.
    return change.in_words + ("" if shown else f" in {change.now.curve.mode}")
