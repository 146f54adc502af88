"""Holds a run to the user's [expect]."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.host import load_on
from gpuxfer.causes.links import active_nvlinks, share_lost, short_of
from gpuxfer.causes.peers import no_access, without_access
from gpuxfer.causes.situation import Diagnosis, Situation, of_each_gpu
from gpuxfer.causes.slowness import speed_findings
from gpuxfer.model import (
    Case,
    Expectation,
    Finding,
    Gpu,
    Kind,
    Machine,
    PcieLink,
    Result,
    Run,
    in_order,
    words,
)
from gpuxfer.model.evidence import UNKNOWN_GPU
from gpuxfer.model.network import Port
from gpuxfer.verdict.changes import below
from gpuxfer.verdict.host import other_work
from gpuxfer.verdict.parts import share_of_memory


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


def expectation_findings(run: Run, expect: Expectation) -> list[Finding]:
    if not (expect.model_fields_set and run.cases):
        return []
    situation = Situation(run, [])
    faults = [replace(one, fault=True, kind=Kind.UNHEALTHY) for one in _facts(situation, expect)]
    return [
        *other_than_ordered(run, expect),
        *speed_findings(situation, faults, []),
        *_speeds(situation, expect),
        *_unchecked(run, expect),
    ]


def _facts(situation: Situation, expect: Expectation) -> Iterator[Diagnosis]:
    gpus = situation.run.measured_gpus
    wanted = PcieLink(generation=expect.pcie_generation, width=expect.pcie_width)

    def link(_: Situation, gpu: Gpu, __: Gpu | None, who: str) -> Diagnosis | None:
        if not (gpu.host_link_is_pcie and (short := short_of(gpu.link, wanted))):
            return None
        evidence = f"{who}'s PCIe link ran at {short[1]} under load. [expect] asks for {short[2]}."
        return Diagnosis(short[0], (gpu.name,), evidence, lost=share_lost(gpu.link, wanted))

    def nvlinks(_: Situation, gpu: Gpu, __: Gpu | None, who: str) -> Diagnosis | None:
        if gpu.active_nvlinks is None or gpu.active_nvlinks >= (count := expect.nvlinks or 0):
            return None
        evidence = f"{active_nvlinks(who, gpu.active_nvlinks)} [expect] asks for {count}."
        return Diagnosis(
            Cause.NVLINK_DOWN, (gpu.name,), evidence, lost=1 - gpu.active_nvlinks / count
        )

    yield from of_each_gpu(link)(situation)
    yield from of_each_gpu(nvlinks)(situation)
    if expect.peer_access and (pairs := without_access(gpus)):
        evidence = f"[expect] asks for peer access, but {no_access(pairs, gpus)}"
        yield Diagnosis(Cause.PEER_ACCESS_MISSING, in_order(g for p in pairs for g in p), evidence)


def largest_of(run: Run, mode: str) -> list[Result]:
    """Each curve of that mode at its largest size."""
    ends = (run.results[cs[-1]] for curve, cs in run.cases.curves.items() if curve.mode == mode)
    return [result for result in ends if result.payload]


def _speeds(situation: Situation, expect: Expectation) -> list[Finding]:
    run, busy = situation.run, other_work(situation.run.machine)
    changes = [
        below(result, expect.least(result), "in [expect]")
        for mode in dict.fromkeys((*expect.modes, *expect.network_bus_gb_per_s))
        for result in largest_of(run, mode)
        if result.gb_per_s < expect.least(result) and not run.disturbed
    ]

    def touched(case: Case) -> bool:
        return busy.busy and bool(share_of_memory(case, run.machine))

    causes = [
        Diagnosis(Cause.HOST_BUSY, (), load_on(busy), touched, kind=Kind.DISTURBED),
        Diagnosis(Cause.NOT_AS_EXPECTED, (), "", kind=Kind.UNHEALTHY),
    ]
    return speed_findings(situation, causes, changes)


def _unchecked(run: Run, expect: Expectation) -> Iterator[Finding]:
    """What a whole run cannot show leaves it without a verdict. A log or a part cannot show all."""
    gpus, request = run.measured_gpus, run.evidence.request if run.evidence else None
    unknown = {
        "pcie_generation": expect.pcie_generation
        and not (gpus and all(g.link.generation for g in gpus)),
        "pcie_width": expect.pcie_width and not (gpus and all(gpu.link.width for gpu in gpus)),
        "nvlinks": expect.nvlinks and not (gpus and all(gpu.nvlinks is not None for gpu in gpus)),
        **{f"gb_per_s.{mode}": not largest_of(run, mode) for mode in expect.gb_per_s},
        **{
            f"bus_gb_per_s.{mode}": not any(one.bus_gb_per_s for one in largest_of(run, mode))
            for mode in expect.bus_gb_per_s
        },
    }
    if keys := [*unrecorded(run, expect), *(key for key, lacking in unknown.items() if lacking)]:
        chosen = request and (request.modes or request.devices or request.profile == "quick")
        no_nccl = expect.bus_gb_per_s and any(skip.cause == "no_nccl" for skip in run.skips)
        excused = (chosen or run.machine.narrowed or not run.knows.links) and not no_nccl
        seen = f"[expect] asks for {words.listed(keys, 8)}, which this run did not record."
        remedy = (
            "Measure the whole machine with `gpuxfer health`. If that cannot record it either, "
            "take it out of [expect]."
        )
        cause, remedy = (Cause.NO_NCCL, "") if no_nccl else (Cause.TOO_FEW_FACTS, remedy)
        found = cause.finding(Kind.INCOMPARABLE, seen, remedy=remedy)
        yield found.as_warning() if excused else found
