"""What a machine's links could do, and which way its peer copies were seen to go."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gpuxfer.model import Case, Expectation, Gpu, Machine, PcieLink, PeerRoute, Result, Run
from gpuxfer.model.cases import BULK
from gpuxfer.model.evidence import NvLink
from gpuxfer.model.parts import shows_the_link
from gpuxfer.model.table import Cases

HEALTHY_SHARE = 0.70  # Of a PCIe link's wire rate, which copies reach on a healthy host.
_OLDEST_HOST = 3  # The PCIe generation.
# By architecture, for a GPU of which NVML lists no link at all.
_LINKS_TO_SWITCHES = {70: 6, 80: 12, 90: 18, 100: 18, 103: 18}


class Uplink(NamedTuple):
    """A link between two bridges above a GPU."""

    address: str
    link: PcieLink
    most: PcieLink  # What both of its ends can do.


def slot_width(gpu: Gpu, machine: Machine) -> int | None:
    """What card and slot both allow. NVML says 16 for any slot, and a VM's ports are made up."""
    widths = [end.most.width or 0 for end in gpu.pcie_path[:2]]
    return (min(widths) or None) if widths[1:] and not machine.virtualized else None


def possible_link(gpu: Gpu, machine: Machine) -> PcieLink:
    """Where the slot is unknown, most of the GPUs of its model stand in for it."""
    links = [other.link for other in machine.gpus if other.model == gpu.model]
    width = slot_width(gpu, machine) or _of_most([link.width for link in links])
    generation = gpu.best_link.generation
    if machine.virtualized:  # There NVML may give the card's generation for the slot's.
        usual = _of_most([link.generation for link in links]) or 0
        generation = max(usual, min(generation or 0, _OLDEST_HOST))
    return _at_least(gpu.link, generation, width)


def _of_most(values: Sequence[int | None]) -> int | None:
    return next((one for one, count in Counter(values).items() if 2 * count > len(values)), None)


def _at_least(link: PcieLink, generation: int | None, width: int | None) -> PcieLink:
    return PcieLink(
        generation=link.generation and max(link.generation, generation or 0),
        width=link.width and max(link.width, width or 0),
    )


def narrowest_uplink(gpu: Gpu, run: Run) -> Uplink | None:
    """The one that limits the GPU, if any does. Some bridges claim less than they carry."""
    found = _narrower_uplinks(gpu)
    if run.machine.virtualized:
        found = [one._replace(most=one.link) for one in found if _is_borne_out(one.link, run)]
    true = [uplink for uplink in found if uplink.link.gb_per_s >= link_carries(run, gpu.name)]
    return min(true, key=lambda uplink: uplink.link.gb_per_s, default=None)


def _narrower_uplinks(gpu: Gpu) -> list[Uplink]:
    path, found = gpu.pcie_path, []
    for below, above in zip(path[2::2], path[3::2]):
        generation = min(below.most.generation or 0, above.most.generation or 0)
        most = _at_least(below.link, generation, min(below.most.width or 0, above.most.width or 0))
        if 0 < below.link.gb_per_s < gpu.link.gb_per_s:
            found.append(Uplink(below.address, below.link, most))
    return found


def _is_borne_out(link: PcieLink, run: Run) -> bool:
    """A hypervisor may make its bridges up, so most GPUs must have that link, and one fill it."""
    gpus = run.machine.gpus
    behind = [gpu for gpu in gpus if link in [one.link for one in _narrower_uplinks(gpu)]]
    full = HEALTHY_SHARE * link.gb_per_s
    return 2 * len(behind) > len(gpus) and any(link_carries(run, g.name) >= full for g in behind)


def hides_its_uplinks(machine: Machine) -> bool:
    """Such a VM's GPUs may sit on PCIe switches whose links to the CPU are far slower."""
    seen = any(gpu.pcie_path[3:] for gpu in machine.gpus)
    return bool(machine.virtualized and machine.gpus[1:]) and not seen


def needs_a_fabric(gpu: Gpu, machine: Machine) -> bool:
    """In MIG mode, in most confidential modes, or alone in a VM, a GPU's NVLinks are off."""
    several = max(len(machine.gpus), machine.installed_gpus or 0) > 1
    return several and not gpu.mig and (machine.confidential_nvlink or not machine.confidential)


def on_nvswitch(gpu: Gpu, machine: Machine) -> bool:
    """Whether its NVLinks should be up. From Blackwell on, sysfs lists no NVSwitch."""
    if gpu.nvlinks is None or not (gpu.nvlinks or gpu.architecture in _LINKS_TO_SWITCHES):
        return False
    switched = machine.nvswitches or gpu.fabric or sees_a_switch(gpu, machine)
    return bool(switched) and needs_a_fabric(gpu, machine)


def links_to_switches(gpu: Gpu, machine: Machine) -> int:
    """As many as should be active. Before Hopper, a VM gets its share of a board's six switches."""
    wired = wired_nvlinks(gpu, len(gpu.nvlinks or []) or _LINKS_TO_SWITCHES[gpu.architecture])
    part = machine.virtualized and wired in (6, 12) and machine.nvswitches
    return wired * min(part or 6, 6) // 6


def sees_a_switch(gpu: Gpu, machine: Machine) -> bool:
    """Whether it or another GPU of its model has a link to an NVSwitch."""
    alike = (other for other in machine.gpus if other.model == gpu.model)
    return any(link.remote == "switch" for other in alike for link in other.nvlinks or [])


def wired_nvlinks(gpu: Gpu, listed: int) -> int:
    """The A800 and the H800 are sold with all but eight of their links switched off."""
    return min(listed, 8) if re.search("[AH]800", gpu.model) else listed


def nvlink_gb_per_s(gpu: Gpu) -> float:
    """Of one link in one direction. Where that is not recorded, the architecture gives it."""
    usual = 20 if gpu.architecture < 70 else 50 if gpu.architecture >= 100 else 25
    recorded = [link.gb_per_s for link in gpu.nvlinks or [] if link.gb_per_s]
    return min(recorded, default=14 if gpu.architecture == 86 else usual)


def as_expected(link: PcieLink, expect: Expectation) -> PcieLink:
    generation = max(link.generation or 0, expect.pcie_generation or 0) or None
    width = max(link.width or 0, expect.pcie_width or 0) or None
    return PcieLink(generation=generation, width=width)


def as_it_should_be(machine: Machine, expect: Expectation) -> Machine:
    """With every link at the most that the facts or the user's expectation give it."""
    gpus = []
    for gpu in machine.gpus:
        update: dict[str, object] = {"link": as_expected(possible_link(gpu, machine), expect)}
        if on_nvswitch(gpu, machine):
            one = NvLink(index=0, active=True, remote="switch", gb_per_s=nvlink_gb_per_s(gpu))
            update["nvlinks"] = [one] * links_to_switches(gpu, machine)
        gpus.append(gpu.model_copy(update=update))
    return machine.model_copy(update={"gpus": gpus})


def link_carries(run: Run, gpu: str) -> float:
    """The GB/s of its fastest plain copy to or from the host, which the link can do at least."""
    return max(
        (
            result.gb_per_s
            for result in run.results
            if gpu in result.curve.gpus and result.case.traits.path == "host"
            if result.case.traits.plain or shows_the_link(result.case)
        ),
        default=0,
    )


Pair = tuple[str, str]
_SAME_PATH = 0.07  # An estimate. Two times this close are taken to be of the same path.


def peer_routes(run: Run) -> list[PeerRoute]:
    bulk, latency = _by_access(run, "memcpy"), _by_access(run, "synchronized")
    routes, measured = [], {*bulk, *latency}
    for source in run.measured_gpus:
        for destination in run.measured_gpus:
            pair = (source.name, destination.name)
            if pair not in measured:
                continue
            untold = destination.name not in source.can_access and not source.denies(pair[1])
            claimed = untold or (
                destination.name in source.can_access and source.name in destination.can_access
            )
            speeds, delays = _both_ways(bulk[pair])[-1:], _both_ways(latency[pair])[:1]
            # A direct path can be as fast as a staged one, but it is not also as slow to start.
            alike = [abs(a.seconds / b.seconds - 1) < _SAME_PATH for a, b in (*speeds, *delays)]
            route = None
            if not claimed or (delays and all(alike)):
                route = "through_host"
            elif not all(alike):
                route = "direct"
            if untold and route != "direct":  # Only a difference shows that there is peer access.
                continue
            staged = bulk[pair][False]
            direct, slow = speeds[0] if speeds else (None, staged.get(max(staged, default=0)))
            routes.append(
                PeerRoute(
                    *pair, claimed, route, *(r.gb_per_s if r else None for r in (direct, slow))
                )
            )
    return routes


def _by_access(run: Run, engine: str) -> dict[Pair, dict[bool, dict[int, Result]]]:
    """Pushed, unshaped copies between two GPUs, by whether peer access was on and by size."""
    found: dict[Pair, dict[bool, dict[int, Result]]] = defaultdict(lambda: {True: {}, False: {}})
    results = run.results
    for column, pair, access in _one_way_copies(run.cases, engine):
        found[pair][access][results[column].size or 0] = results[column]
    return found


@lru_cache(16)
def _one_way_copies(cases: Cases, engine: str) -> list[tuple[int, Pair, bool]]:
    """Those of bandwidth only if they are large."""

    def is_one(case: Case) -> bool:
        traits = case.traits
        one_way = traits.path == "peer" and not (traits.concurrent or traits.pulled)
        usual = "/shape:" not in case.name and "by:dst" not in case.curve.keys
        large = (case.size or BULK) >= BULK or traits.metric != "bandwidth"
        return one_way and traits.engine == engine and usual and large

    return [
        (column, (curve.src, curve.dst), bool(cases[column].traits.peer_access))
        for curve, columns in cases.curves.items()
        for column in columns
        if curve.src and curve.dst and is_one(cases[column])
    ]


def _both_ways(results: dict[bool, dict[int, Result]]) -> list[tuple[Result, Result]]:
    """With and without peer access, at each size that has both."""
    direct, staged = results[True], results[False]
    return [(direct[size], staged[size]) for size in sorted(direct.keys() & staged.keys())]
