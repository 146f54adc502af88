"""Warnings about links that give less than the card can, and may be meant to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuxfer.analysis.links import (
    narrowest_uplink,
    needs_a_fabric,
    on_nvswitch,
    slot_width,
    wired_nvlinks,
)
from gpuxfer.analysis.noise import SOMEWHAT_BELOW
from gpuxfer.diagnose.causes import READ_LINK, Cause
from gpuxfer.diagnose.confirming import filled
from gpuxfer.diagnose.links import bridge, short_of
from gpuxfer.diagnose.peers import direct_slower_than_staged
from gpuxfer.diagnose.situation import EVERY_GPU, Diagnosis, Situation, of_each_gpu
from gpuxfer.model import Finding, Gpu, PcieLink, words


def design_warnings(situation: Situation, diagnoses: Sequence[Diagnosis]) -> Iterator[Finding]:
    found = [one for find in (_slot, _uplink, _inactive_nvlinks) for one in find(situation)]
    if not (situation.run.disturbed or any(one.fault for one in diagnoses)):
        found += direct_slower_than_staged(situation, SOMEWHAT_BELOW)
    return map(Diagnosis.as_warning, found)


def _by_design(cause: Cause, gpu: Gpu, evidence: str, where: str) -> Diagnosis:
    remedy = f"If this is by design, do nothing. Otherwise check {where}."
    return Diagnosis(cause, (gpu.name,), evidence, remedy=remedy)


@of_each_gpu
def _slot(situation: Situation, gpu: Gpu, _: Gpu | None, who: str) -> Diagnosis | None:
    width = gpu.pcie_path[0].most.width if gpu.pcie_path else None
    card = PcieLink(generation=gpu.card_generation, width=width or gpu.best_link.width)
    if not (gpu.host_link_is_pcie and (short := short_of(gpu.link, card))):
        return None
    cause, now, more = short
    why = f"the card may support {more}."
    machine = situation.run.machine
    if not machine.virtualized and (cause is Cause.PCIE_LINK_SLOW or slot_width(gpu, machine)):
        named = gpu.pcie_path[1:] and who != EVERY_GPU
        port = f" (the bridge {gpu.pcie_path[1].address})" if named else ""
        why = f"its slot{port} allows no more. The card supports {more}."
    where = "the PCIe settings in the BIOS" + ", and try another slot" * (who != EVERY_GPU)
    return _by_design(cause, gpu, f"{who}'s PCIe link ran at {now}, and {why}", where)


@of_each_gpu
def _uplink(situation: Situation, gpu: Gpu, _: Gpu | None, who: str) -> Diagnosis | None:
    uplink = narrowest_uplink(gpu, situation.run)
    if not (uplink and (short := short_of(uplink.link, gpu.link))):
        return None
    evidence = (
        f"{who} is behind {bridge(uplink, who)} whose link to the CPU is only {uplink.link}. The "
        f"GPU's own link is {gpu.link}."
    )
    found = _by_design(short[0], gpu, evidence, "the PCIe settings in the BIOS")
    return replace(found, command=filled(READ_LINK, address=uplink.address))


@of_each_gpu
def _inactive_nvlinks(situation: Situation, gpu: Gpu, _: Gpu | None, who: str) -> Diagnosis | None:
    machine, active = situation.run.machine, gpu.active_nvlinks or 0
    wired = wired_nvlinks(gpu, len(gpu.nvlinks or []))
    bridged = machine.gpus[1:] and needs_a_fabric(gpu, machine) and not on_nvswitch(gpu, machine)
    if not (wired and bridged) or 2 * active > wired:
        return None
    evidence = (
        f"{who} has {words.counted(wired, 'NVLink')}, of which {active or 'none'} are active."
    )
    return _by_design(
        Cause.NVLINK_DOWN, gpu, evidence, "that the NVLink bridges are fitted and seated"
    )
