"""Holds a run to the user's [expect]."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpuxfer.analysis.changes import below
from gpuxfer.analysis.host import other_work
from gpuxfer.analysis.parts import share_of_memory
from gpuxfer.diagnose.causes import Cause
from gpuxfer.diagnose.host import load_on
from gpuxfer.diagnose.links import active_nvlinks, share_lost, short_of
from gpuxfer.diagnose.ordered import other_than_ordered, unrecorded
from gpuxfer.diagnose.peers import no_access, without_access
from gpuxfer.diagnose.situation import Diagnosis, Situation, of_each_gpu
from gpuxfer.diagnose.slowness import speed_findings
from gpuxfer.model import (
    Case,
    Expectation,
    Finding,
    Gpu,
    Kind,
    PcieLink,
    Result,
    Run,
    in_order,
    words,
)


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
