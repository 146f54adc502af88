"""The facts that differ between a reference's machine and a run's."""

from __future__ import annotations

from collections.abc import Mapping

from gpuxfer.model import Difference, Gpu, Machine, words
from gpuxfer.model.network import Nccl

_ACCESS = "peer access"
NCCL_VERSION = "NCCL"


def differences(was: Machine, now: Machine) -> list[Difference]:
    """Peer access comes first, as it explains more than any figure."""
    shared = [(before, gpu) for gpu in now.gpus if (before := was.gpu(gpu.name))]
    present = {gpu.name for _, gpu in shared}
    gpus_with: dict[Difference, list[str]] = {}
    for before, gpu in shared:
        for difference in between(_gpu_facts(before, present), _gpu_facts(gpu, present)):
            gpus_with.setdefault(difference, []).append(gpu.name)
    found: list[list[Difference]] = [[], between(_machine_facts(was), _machine_facts(now))]
    for one, gpus in gpus_with.items():
        found[one.fact != _ACCESS].append(one._replace(fact=f"{one.fact} of {words.listed(gpus)}"))
    return [
        *found[0],
        *found[1],
        *variables_between(was, now),
        *_in_nccl(was.nccl, now.nccl),
        *_in_members(was, now),
    ]


def between(was: Mapping[str, object], now: Mapping[str, object]) -> list[Difference]:
    return [
        Difference(fact, str(was[fact]), str(value))
        for fact, value in now.items()
        if value is not None and was.get(fact) not in (None, value)
    ]


def variables_between(was: Machine, now: Machine) -> list[Difference]:
    return settings_between(was.cuda_variables, now.cuda_variables)


def settings_between(was: dict[str, str] | None, now: dict[str, str] | None) -> list[Difference]:
    if was is None or now is None:
        return []
    unset = dict.fromkeys(sorted({*was, *now}), "unset")
    return between(unset | was, unset | now)


def _in_nccl(was: Nccl | None, now: Nccl | None) -> list[Difference]:
    def facts(nccl: Nccl) -> dict[str, object]:
        used = {True: "used", False: "not used", None: None}
        return {
            NCCL_VERSION: nccl.version,
            "NCCL's network": nccl.network,
            "NVLS": used[nccl.nvls],
            "peer access in NCCL": used[nccl.peer_access],
            "GPUDirect RDMA": used[nccl.gpudirect],
            **{
                f"RDMA adapters of {host}": " ".join(sorted(names)) or "none"
                for host, names in (nccl.adapters or {}).items()
            },
        }

    if not (was and now):
        return []
    return [*between(facts(was), facts(now)), *settings_between(was.variables, now.variables)]


def _in_members(was: Machine, now: Machine) -> list[Difference]:
    def facts(machine: Machine) -> dict[str, object]:
        ports = {f"{p.name} of {m.name}": str(p) for m in machine.members for p in m.ports}
        return ports | {f"driver of {member.name}": member.driver for member in machine.members[1:]}

    return between(facts(was), facts(now))


def _machine_facts(machine: Machine) -> dict[str, object]:
    unset = "none" if machine.cpus and machine.limits_read else None
    injected = machine.injected_libraries
    return {
        **machine.software,
        "injected libraries": None if injected is None else ", ".join(injected) or "none",
        "CPU cache": machine.cpu_cache and words.size(machine.cpu_cache),
        "usable CPUs": machine.cpus or None,
        "CPU quota": machine.cpu_quota or unset,
        "memory limit": words.size(machine.memory_limit) if machine.memory_limit else unset,
        "NUMA nodes": len(machine.numa_nodes) or None,
    }


def _gpu_facts(gpu: Gpu, present: set[str]) -> dict[str, object]:
    peers = [peer for peer in gpu.can_access if peer in present]
    code = {True: "compiled from PTX", False: "machine code", None: None}
    access = "all" if len(peers) == len(present) - 1 else ", ".join(peers) or "none"
    known = gpu.access_told is None or present <= {gpu.name, *gpu.access_told}
    return {
        _ACCESS: access if known else None,
        "link": gpu.link if gpu.link.width else None,
        "active NVLinks": gpu.active_nvlinks,
        "IOMMU": gpu.iommu,
        "BAR1": gpu.bar1 and words.size(gpu.bar1),
        "buffers' NUMA node": gpu.buffer_node,
        "kernels": code[gpu.compiled_from_ptx],
        "ECC": gpu.properties.get("ecc"),
        "memory clock in kHz": gpu.properties.get("memory_clock_khz"),
    }
