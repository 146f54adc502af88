"""Holds each path against what its hardware should reach. This needs no baseline."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from gpuxfer.model import Case, Change, Expectation, Machine, PathSpeed, Result, Run, words
from gpuxfer.verdict import noise
from gpuxfer.verdict.changes import below
from gpuxfer.verdict.links import (
    as_it_should_be,
    hides_its_uplinks,
    narrowest_uplink,
    nvlink_gb_per_s,
)
from gpuxfer.verdict.parts import downloads_stay_in_cache, shows_the_link

_COHERENT_GB_PER_S = 450  # NVLink-C2C, between Grace and one GPU.
_ENCRYPTED_GB_PER_S = 4  # What NVIDIA gives for an H100, whose copies the CPU encrypts.
_OVER_THE_UPLINK = ("host", "link")


def path_speeds(run: Run, expect: Expectation, *, repaired: bool = False) -> list[PathSpeed]:
    """Each main path at its largest size, by the links as they ran or else as they should be."""
    as_ran = run.knows.links and not repaired
    machine = run.machine if as_ran else as_it_should_be(run.machine, expect)
    pcie = {gpu.name: gpu.link.gb_per_s for gpu in machine.gpus}
    for gpu in run.machine.gpus:
        if uplink := narrowest_uplink(gpu, run):
            pcie[gpu.name] = min(pcie[gpu.name], (uplink.link if as_ran else uplink.most).gb_per_s)

    results, found, hidden = [*_largest(run)], [], hides_its_uplinks(machine)
    on_host = [result for result in results if result.case.traits.path == "host"]
    for result in results:
        path, wire = _path_and_wire(result, machine, pcie)
        if path == "duplex":
            wire = _slower_direction(result, on_host)
        if path and (run.knows.links or not path.endswith("_peer")):
            limit, size = noise.LIMITS[path], result.size
            start = limit.start + noise.ENCRYPTED_START * bool(machine.confidential)
            wire /= 1 + start * wire * 1e9 / size if size else 1
            least = wire * (noise.HIDDEN_UPLINK if hidden and path in _OVER_THE_UPLINK else 1)
            found.append(PathSpeed(path, result, limit.warn_below * wire, limit.fail_below * least))
    return found


def expected_speeds(run: Run, expect: Expectation) -> list[PathSpeed]:
    """Each main path beside what healthy links reach, or what the user expects if that is more."""
    return [
        path._replace(should_reach=max(path.should_reach, expect.least(path.result)))
        for path in path_speeds(run, expect, repaired=True)
    ]


def collapses(run: Run) -> Iterator[Change]:
    """The collectives that are far slower at their largest size than at a smaller one.

    Below JUDGED_FROM, healthy ones dip where NCCL changes its protocol.
    """
    for curve, columns in run.cases.curves.items():
        if run.cases[columns[0]].traits.collective and curve.ranks != 1:
            results = [run.results[column] for column in columns]
            last, best = results[-1], max(results, key=lambda result: result.gb_per_s)
            if last.gb_per_s < noise.COLLAPSED * best.gb_per_s and _is_large(last):
                yield below(last, best.gb_per_s, f"at {words.size(best.size or 0)}")


def _is_large(result: Result) -> bool:
    return (result.size or noise.JUDGED_FROM) >= noise.JUDGED_FROM


def _largest(run: Run) -> Iterator[Result]:
    """Of each curve of flat copies by the copy engines, and of the link control."""
    for curve, columns in run.cases.curves.items():
        case = run.cases[columns[-1]]
        if curve.gpus and (_is_judged(case) or (case.traits.control and shows_the_link(case))):
            result = run.results[columns[-1]]
            if result.payload and (_is_large(result) or case.traits.control):
                yield result
        elif case.traits.collective:
            yield run.results[columns[-1]]


def _is_judged(case: Case) -> bool:
    """Kernels read the host's memory at half of the wire rate on some healthy hosts."""
    traits = case.traits
    if traits.engine != "memcpy" or traits.scripted:
        return False
    if traits.path == "peer":
        return traits.core or (traits.duplex and bool(traits.peer_access))
    return traits.core and (traits.plain or traits.duplex)


def _path_and_wire(
    result: Result, machine: Machine, pcie: Mapping[str, float]
) -> tuple[str | None, float]:
    traits = result.case.traits
    if traits.collective:
        wire = _wire_of_an_all_reduce(result, machine)
        return "nvswitch_all_reduce" if wire else "collective", wire
    gpus = [gpu for gpu in machine.gpus if gpu.name in result.curve.gpus]
    if not gpus:
        return None, 0
    first, last = gpus[0], gpus[-1]
    if traits.path == "local":  # A MIG instance gets a share of the memory's bandwidth.
        return "gpu_memory", 0 if first.mig else result.ceiling
    if traits.path == "host" and machine.confidential:
        return "encrypted_host" if traits.main_copy else None, _ENCRYPTED_GB_PER_S
    if traits.path == "host" and traits.control:
        judged = first.host_link_is_pcie and downloads_stay_in_cache(machine)
        return "link" if judged else None, pcie[first.name]
    if traits.path == "host" and traits.duplex:
        return "duplex", 0
    if traits.path == "host" and first.host_link_is_pcie:
        return "host", pcie[first.name]
    if traits.path == "host" and first.properties.get("integrated"):
        return "coherent_host", first.memory_gb_per_s / 2  # One memory is both read and written.
    if traits.path == "host":
        return "coherent_host", _COHERENT_GB_PER_S * (first.architecture >= 90)
    if not traits.peer_access:
        return "staged_peer" if first.denies(last.name) else None, 0
    if links := min(first.nvlinks_to(last), last.nvlinks_to(first)):
        wire = links * nvlink_gb_per_s(first)
        return ("nvlink_duplex", 2 * wire) if traits.duplex else ("nvlink", wire)
    plain = traits.plain and not traits.pulled and not machine.confidential
    return "pcie_peer" if plain else None, min(pcie[first.name], pcie[last.name])


def _wire_of_an_all_reduce(result: Result, machine: Machine) -> float:
    """Only through NVSwitches is it known which links NCCL's rings can use."""
    gpus = [gpu for gpu in machine.gpus if result.curve.touches(gpu.name)]
    links = [sum(link.remote == "switch" for link in gpu.nvlinks or []) for gpu in gpus]
    judged = result.case.traits.bus_passes == 2 and result.curve.nodes == 1 and _is_large(result)
    if not (judged and gpus and result.bus_gb_per_s):
        return 0
    return min(links) * nvlink_gb_per_s(gpus[0]) * result.gb_per_s / result.bus_gb_per_s


def _slower_direction(duplex: Result, on_host: list[Result]) -> float:
    one_way = (
        result.gb_per_s
        for result in on_host
        if result.case.traits.main_copy
        if (result.curve.gpus, result.curve.tool) == (duplex.curve.gpus, duplex.curve.tool)
    )
    return min(one_way, default=0)
