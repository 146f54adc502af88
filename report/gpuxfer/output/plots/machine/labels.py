"""What is written on each part of the drawing: what it is, and its speed beside the expected."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuxfer.causes.catalogue import Cause
from gpuxfer.model import Gpu, PathSpeed, PcieLink, Run, RunReport, in_order, words
from gpuxfer.output.plots.machine.faults import Fault, Spot, faults_of
from gpuxfer.output.plots.machine.wiring import NVLINK, NVSWITCH, PCIE, Slot
from gpuxfer.output.rows import Row
from gpuxfer.verdict.limits import expected_speeds
from gpuxfer.verdict.links import as_it_should_be

_UNMEASURED = "no large copies measured"


class Label(NamedTuple):
    name: str
    speed: str = ""
    fault: Fault | None = None

    @property
    def title(self) -> str:
        return ": ".join(filter(None, [self.name, self.fault and self.fault.text]))


class Labels:
    def __init__(self, report: RunReport, rows: Sequence[Row]) -> None:
        run = self._run = report.run
        self._rows, self._faults = rows, faults_of(report)
        self._paths = expected_speeds(run, report.expectation)
        self._paths += _without_a_limit(run, self._paths)
        changes = (one for finding in report.findings for one in finding.changes if one.amount < 0)
        self._slow = {case.name for change in changes for case in change.cases}
        lost = any(one.cause is Cause.GPU_MISSING and not one.waived for one in report.findings)
        self._lacks_a_gpu = lost and not report.absent  # Those that are known have a line.
        self._ideal = as_it_should_be(run.machine, report.expectation)
        self._before = report.baseline[-1].machine if report.baseline else self._ideal

    def cpu(self, slots: Sequence[Slot]) -> Label:
        node = slots[0].gpu.numa_node
        name = "Host" if not self._run.knows.links else "CPU"
        return Label(name, "" if node is None else f"NUMA node {node}", self._of(Spot.CPU, slots))

    def uplink(self, slots: Sequence[Slot]) -> Label:
        switch, fault = slots[0].switch, self._of(Spot.UPLINK, slots)
        if not (switch and switch.link.gb_per_s):
            return Label("")
        most = switch.bottleneck.most if switch.bottleneck else switch.link
        below = f"can do {_lacking(switch.link, most)}" if most != switch.link else ""
        return Label(str(switch.link), below, fault and fault._replace(text=""))

    def host_link(self, gpu: Gpu) -> Label:
        name = str(gpu.link) if gpu.link.gb_per_s else "link unknown"
        fault = self._faults.get((Spot.HOST_LINK, gpu.name))
        better = [
            one.link for one in self._references(gpu) if one.link.gb_per_s > gpu.link.gb_per_s
        ]
        if not gpu.host_link_is_pcie:
            name = "NVLink-C2C"
        elif fault and better and gpu.link.gb_per_s:
            name += f", not {_lacking(gpu.link, better[0])}"
        return self._label(name, self._on(gpu, "host", "coherent_host", "encrypted_host"), fault)

    def gpu(self, gpu: Gpu) -> Label:
        fault = self._faults.get((Spot.GPU, gpu.name))
        paths = self._on(gpu, "gpu_memory")
        label = self._label(gpu.name, paths, fault)
        return label._replace(speed=f"memory {label.speed}" if paths else "")

    def peer_link(self, slot: Slot) -> Label:
        gpu, kind = slot.gpu, slot.fabric.kind if slot.fabric else ""
        fault = self._faults.get((Spot.PEER_LINK, gpu.name))
        staged = self._on(gpu, "staged_peer")
        paths = self._on(gpu, "nvlink") or self._on(gpu, "pcie_peer", "peer") or staged
        if fault:
            paths = self._slower(self._on(gpu, "nvlink", "pcie_peer", "peer")) or paths
        else:  # A faulty GPU is at the far end of one path of every healthy GPU.
            faulty = {other for _, other in self._faults} - {gpu.name}
            paths = [p for p in paths if faulty.isdisjoint(p.result.curve.gpus)] or paths
        peers = in_order(one for p in paths for one in p.result.curve.gpus - {gpu.name})
        alone = len(peers) == 1 and (fault or len(self._run.machine.gpus) == 2)
        name = f"to {peers[0] if alone else 'other GPUs'}"
        routes = {path.path for path in paths}
        active = gpu.active_nvlinks
        most = max((one.active_nvlinks or 0 for one in self._references(gpu)), default=0)
        if active is not None and active < most:
            name = f"{active} of {most} NVLinks"
        elif kind in (NVSWITCH, NVLINK) and routes != {"pcie_peer"}:
            name = words.counted(active or 0, "NVLink") + (f" {name}" if alone else "")
        elif not fault:
            name += (
                " through the host" if routes == {"staged_peer"} else " over PCIe" * (kind == PCIE)
            )
        return self._label(name, paths, fault)

    def of_the_whole(self) -> Iterator[Label]:
        """What belongs to no one GPU. The all-reduce of the most ranks stands for all of NCCL."""
        if self._lacks_a_gpu:
            yield Label("Not every GPU was found", "", Fault("", fails=True))
        paths = [path for path in self._paths if path.result.case.traits.collective]
        paths.sort(key=lambda p: (-(p.result.curve.ranks or 0), -p.result.case.traits.bus_passes))
        fault = self._faults.get((Spot.NCCL, ""))
        for path in paths[:1]:
            curve = path.result.curve
            fault = fault and fault._replace(text=fault.text.removesuffix(f" in {curve.mode}"))
            yield self._label(f"{curve.mode} {curve.ends}", [path], fault)
        if fault and not paths:
            yield Label("NCCL", "", fault)

    def _of(self, spot: Spot, slots: Sequence[Slot]) -> Fault | None:
        return next(filter(None, (self._faults.get((spot, s.gpu.name)) for s in slots)), None)

    def _references(self, gpu: Gpu) -> list[Gpu]:
        return [*filter(None, (machine.gpu(gpu.name) for machine in (self._before, self._ideal)))]

    def _on(self, gpu: Gpu, *kinds: str) -> list[PathSpeed]:
        return [p for p in self._paths if p.path in kinds and gpu.name in p.result.curve.gpus]

    def _slower(self, paths: Sequence[PathSpeed]) -> list[PathSpeed]:
        return [path for path in paths if path.result.case.name in self._slow]

    def _label(self, name: str, paths: Sequence[PathSpeed], fault: Fault | None) -> Label:
        if not paths:
            return Label(name, "" if fault else _UNMEASURED, fault)
        speeds = [path.result.shown_gb_per_s for path in paths]
        least = [p.result.at(p.should_reach).shown_gb_per_s for p in paths if p.should_reach]
        rows = [self._rows[self._run.cases.column[path.result.case.name]] for path in paths]
        before = [row.was.shown_gb_per_s for row in rows if row.was and row.moved]
        told = [f"{words.span(speeds, words.number)} {paths[0].result.unit}"]
        told += [f"was {words.number(max(before))}"] if before else []
        told += [f"expected ≥ {words.number(min(least))}"] if least else []
        short = any(path.result.gb_per_s < path.should_reach for path in paths)
        if (short or self._slower(paths)) and not (fault or self._run.disturbed):
            fault = Fault("slow", fails=False)  # Its cause is marked elsewhere, or it passes.
        return Label(name, ", ".join(told), fault)


def _without_a_limit(run: Run, limited: Sequence[PathSpeed]) -> list[PathSpeed]:
    """The plain copies of each path that has no expectation, as between the GPUs of a log."""
    kinds = {"host": "host", "local": "gpu_memory", "peer": "peer"}
    for path in limited:
        kinds.pop(path.result.case.traits.path or "", None)
    return [
        PathSpeed(kinds[traits.path], result)
        for result in run.largest
        if (traits := result.case.traits).path in kinds and result.bulk and result.payload
        if traits.path and traits.main_copy
    ]


def _lacking(link: PcieLink, better: PcieLink) -> str:
    if link.generation == better.generation:
        return f"x{better.width}"
    return f"PCIe {better.generation}" if link.width == better.width else str(better)
