"""Holds a machine's parts to [expect]: its GPUs, memory, ports and driver."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gpuxfer.diagnose.causes import Cause
from gpuxfer.model import Expectation, Finding, Kind, Machine, Run, words
from gpuxfer.model.evidence import UNKNOWN_GPU
from gpuxfer.model.network import Port


def other_than_ordered(run: Run, expect: Expectation) -> Iterator[Finding]:
    def short(has: str, asked: str, *gpus: str) -> Finding:
        named, why = gpus or [gpu.name for gpu in run.measured_gpus], f"[expect] asks for {asked}."
        return Cause.NOT_AS_EXPECTED.finding(Kind.UNHEALTHY, f"{has}.", named, why)

    machine = run.machine
    if (found := gpu_count(run)) is not None and found < (expect.gpus or 0):
        fewer = short(f"The machine has {words.counted(found, 'GPU')}", str(expect.gpus))
        lost = Cause.GPU_MISSING
        remedy = f"If the machine is meant to have fewer, correct [expect]. {lost.remedy()}"
        yield replace(fewer, remedy=remedy, command=lost.command)
    wrong: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for gpu in run.measured_gpus:
        if gpu.model != UNKNOWN_GPU and not expect.allows_model(gpu.model):
            wrong["model", gpu.model, " or ".join(expect.model or ())].append(gpu.name)
        if expect.gpu_memory and 0 < gpu.memory < expect.gpu_memory:
            wrong["memory", _gib(gpu.memory), _gib(expect.gpu_memory)].append(gpu.name)
    for (fact, value, asked), gpus in wrong.items():
        yield short(f"The {fact} of {machine.named(gpus)} is {value}", asked, *gpus)
    if expect.host_memory and machine.memory and machine.memory < expect.host_memory:
        yield short(f"The host has {_gib(machine.memory)} of memory", _gib(expect.host_memory))
    if machine.driver and not expect.allows_driver(machine.driver):
        yield short(f"The driver is {machine.driver}", " or ".join(expect.driver or ()))
    if (expect.ports or expect.port_gbit_per_s) and (ports := active_ports(machine)) is not None:
        rate, count = expect.port_gbit_per_s or 0, expect.ports or len(ports) or 1
        slow = [port for port in ports if (port.gbit_per_s or 0) < rate]
        if (fast := len(ports) - len(slow)) < count:
            at = f" at {rate:g} Gb/s or more" * bool(rate)
            others = f", and {words.listed((f'{p.name} at {p}' for p in slow), 8)}" * bool(slow)
            has = f"The machine has {words.counted(fast, 'active RDMA port')}{at}{others}"
            yield short(has, f"{count}{at}")


def unrecorded(run: Run, expect: Expectation) -> list[str]:
    """The keys that the run cannot be held to."""
    machine, gpus = run.machine, run.measured_gpus
    known = {
        "gpus": gpu_count(run) is not None or len(machine.gpus) >= (expect.gpus or 0),
        "model": gpus and all(gpu.model != UNKNOWN_GPU for gpu in gpus),
        "gpu_memory": gpus and all(gpu.memory for gpu in gpus),
        "host_memory": machine.memory,
        "driver": machine.driver,
        **dict.fromkeys(("ports", "port_gbit_per_s"), active_ports(machine) is not None),
    }
    return [key for key, fact in known.items() if getattr(expect, key) and not fact]


def gpu_count(run: Run) -> int | None:
    """None where the run may have been given only some of the machine's GPUs."""
    machine = run.machine
    if not (run.knows.every_gpu and machine.gpus) or machine.narrowed:
        return None
    return machine.installed_gpus if run.hardware.mig else len(machine.gpus)


def active_ports(machine: Machine) -> list[Port] | None:
    """Those for RDMA. In a job between nodes, they are the first node's, like its other facts."""
    ports = machine.members[0].ports if machine.members and machine.toolkit else machine.ports
    return None if ports is None else [port for port in ports if port.rdma and port.up]


def _gib(count: int) -> str:
    return f"{round(count / 2**30, 2):g} GiB"
