"""Diagnoses of one GPU's links."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from gpuxfer.explain.cause import Cause, Situation
from gpuxfer.results import words
from gpuxfer.results.evidence import Gpu, Mode
from gpuxfer.results.names import Curve

_RESEAT = "Reseat the card, or check the riser and the slot."


def pcie_trained_low(situation: Situation) -> Iterator[Cause]:
    for gpu, before in situation.gpus():
        for cause, fact, form in (
            ("pcie_link_narrow", "width", "x{}"),
            ("pcie_link_slow", "generation", "generation {}"),
        ):
            now, was = getattr(gpu.link, fact), before and getattr(before.link, fact)
            wanted = was or getattr(gpu.best_link, fact)
            if gpu.host_link_is_pcie and now and wanted and now < wanted:
                yardstick = "the baseline had" if was else "the card and the slot can do"
                yield Cause(
                    cause,
                    (gpu.name,),
                    f"{gpu.name}'s PCIe link ran at {form.format(now)} under load; "
                    f"{yardstick} {form.format(wanted)}.",
                    _RESEAT,
                    situation.over_pcie(gpu),
                    fault=True,
                )
                break


def pcie_replays(situation: Situation) -> Iterator[Cause]:
    for gpu, before in situation.gpus():
        usual = (before.replays if before else 0) or 0
        if gpu.replays and gpu.replays > 10 * (usual + 1):
            yield Cause(
                "pcie_replays",
                (gpu.name,),
                f"{gpu.name}'s PCIe link sent {words.counted(gpu.replays, 'packet')} again during "
                "the run, so its signal is likely poor.",
                _RESEAT,
                situation.over_pcie(gpu),
            )


def nvlinks_down(situation: Situation) -> Iterator[Cause]:
    for gpu, before in situation.gpus():
        was = before.active_nvlinks if before else None
        wanted = _nvlinks_of_siblings(situation, gpu) if was is None else was
        if gpu.active_nvlinks is not None and gpu.active_nvlinks < wanted:
            yardstick = "its siblings have" if was is None else "the baseline had"
            yield Cause(
                "nvlink_down",
                (gpu.name,),
                f"{gpu.name} has {words.counted(gpu.active_nvlinks, 'active NVLink')}; "
                f"{yardstick} {wanted}.",
                "Reseat the bridge or the module, and read the kernel's log for NVLink errors.",
                _direct_copies_of(gpu),
                fault=True,
            )


def _nvlinks_of_siblings(situation: Situation, gpu: Gpu) -> int:
    """Some cards have inactive links by design, and one without a bridge has no active ones."""
    siblings = [other for other in situation.run.machine.gpus if other.model == gpu.model]
    switched = any(link.remote == "switch" for other in siblings for link in other.nvlinks or [])
    return (
        max(other.active_nvlinks or 0 for other in siblings)
        if switched or gpu.active_nvlinks
        else 0
    )


def _direct_copies_of(gpu: Gpu) -> Callable[[Curve, Mode], bool]:
    return lambda curve, mode: bool(mode.peer_access) and curve.touches([gpu.name])


def far_numa_node(situation: Situation) -> Iterator[Cause]:
    for gpu, before in situation.gpus():
        if _is_far(gpu) and not (before and _is_far(before)):
            yield Cause(
                "far_numa_node",
                (gpu.name,),
                f"The host buffers for {gpu.name} lay on NUMA node {gpu.buffer_node}, and the GPU "
                f"is on node {gpu.numa_node}.",
                f"Let the job use node {gpu.numa_node}: look at numactl and at its cpuset.",
                situation.over_pcie(gpu),
            )


def _is_far(gpu: Gpu) -> bool:
    return None not in (gpu.buffer_node, gpu.numa_node) and gpu.buffer_node != gpu.numa_node
