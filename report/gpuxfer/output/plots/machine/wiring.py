"""What each GPU is connected to, as far as the file records it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from gpuxfer.model import Gpu, Machine, PcieLink, Run, RunReport, in_order
from gpuxfer.verdict.links import Uplink, narrowest_uplink, on_nvswitch

NVSWITCH, NVLINK, PCIE = "NVSwitch", "NVLink", "PCIe"
_BEHIND_A_SWITCH = 4  # Devices on the way up: the GPU, the switch's two ports and the CPU's.


class Switch(NamedTuple):
    gpus: tuple[str, ...]  # All those behind it.
    link: PcieLink  # Towards the CPU.
    bottleneck: Uplink | None  # Set where that link is slower than the GPU's.


class Fabric(NamedTuple):
    """What carries copies between GPUs."""

    kind: str
    gpus: tuple[str, ...] = ()  # Those that NVLinks join without a switch.


class Slot(NamedTuple):
    gpu: Gpu
    switch: Switch | None = None
    fabric: Fabric | None = None
    missing: bool = False


def slots_of(report: RunReport) -> list[Slot]:
    """The GPUs of one CPU, and those of one switch, are next to each other."""
    run, machine = report.run, report.run.machine
    slots = [Slot(gpu, _switch(gpu, run), _fabric(gpu, run)) for gpu in machine.gpus]
    place = {name: n for n, name in enumerate(in_order(gpu.name for gpu in machine.gpus))}

    def position(slot: Slot) -> tuple[int, ...]:
        first = slot.switch.gpus[0] if slot.switch else slot.gpu.name
        return slot.gpu.numa_node or 0, place.get(first, 0), place[slot.gpu.name]

    slots.sort(key=position)
    for gpu in () if machine.narrowed else report.absent:
        before = [n for n, slot in enumerate(slots) if slot.gpu.pci_address < gpu.pci_address]
        shared = {slot.fabric for slot in slots}  # Its gap should not cut an NVSwitch in two.
        fabric = None if len(shared) > 1 else shared.pop()
        slots.insert(max(before, default=-1) + 1, Slot(gpu, None, fabric, missing=True))
    return slots


def _switch(gpu: Gpu, run: Run) -> Switch | None:
    gpus = _joined(gpu, run.machine, lambda a, b: a.pcie_to.get(b.name) in ("switch", "switches"))
    # The bridges that a virtual machine shows are made up.
    bridged = len(gpu.pcie_path) >= _BEHIND_A_SWITCH and not run.machine.virtualized
    if not (gpu.host_link_is_pcie and (bridged or gpus[1:])):
        return None
    bottleneck = narrowest_uplink(gpu, run)
    link = bottleneck.link if bottleneck else gpu.pcie_path[-2].link if bridged else PcieLink()
    return Switch(gpus, link, bottleneck)


def _fabric(gpu: Gpu, run: Run) -> Fabric | None:
    machine = run.machine
    if len(machine.gpus) < 2:
        return None
    if on_nvswitch(gpu, machine):
        return Fabric(NVSWITCH)
    linked = _joined(gpu, machine, lambda a, b: bool(a.nvlinks_to(b) or b.nvlinks_to(a)))
    if linked[1:]:
        return Fabric(NVLINK, linked)
    return Fabric(PCIE if run.knows.links and gpu.nvlinks is not None else "")


def _joined(gpu: Gpu, machine: Machine, near: Callable[[Gpu, Gpu], bool]) -> tuple[str, ...]:
    """The GPUs that can be reached from this one in any number of steps."""
    found = {gpu.name}
    newest: Iterable[Gpu] = [gpu]
    while newest := [
        b for b in machine.gpus if b.name not in found and any(near(a, b) for a in newest)
    ]:
        found.update(one.name for one in newest)
    return in_order(found)
