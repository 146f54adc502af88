"""Finds GPUs and pairs that are far slower than their like. This needs no baseline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial

from gpuxfer.model import Case, Change, Gpu, Machine, Result, Run, Tolerance, in_order
from gpuxfer.model.traits import TOOLS, Tool
from gpuxfer.verdict import noise
from gpuxfer.verdict.changes import below
from gpuxfer.verdict.host import may_be_shared
from gpuxfer.verdict.links import narrowest_uplink, possible_link
from gpuxfer.verdict.parts import downloads_stay_in_cache, shows_the_link


def outliers(run: Run, rules: Sequence[Tolerance] = ()) -> list[Change]:
    """A tolerance can only widen the margin."""
    links = {gpu.name: _host_link(gpu, run) for gpu in run.machine.gpus}
    connection = cache(partial(_connection, run.machine, links))
    groups: dict[object, dict[int, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for curve, columns in run.cases.curves.items():
        case = run.cases[columns[-1]]
        if curve.gpus and _is_comparable(case):
            key = connection(curve.src, curve.dst, bool(case.traits.peer_access))
            by_size = groups[curve.mode, curve.keys, key]
            for result in (run.results[column] for column in columns):
                if result.payload and (result.bulk or case.traits.control):
                    by_size[result.size or 0].append(result)

    found = []
    for by_size in filter(None, groups.values()):
        _, results = max(by_size.items(), key=lambda item: (len(item[1]), item[0]))
        share = _share_of_the_fastest(results[0], run)
        if results[0].case.traits.peer_access and not run.knows.links:
            found += _among_unknown_links(results, min(share, noise.FAR_BELOW))
            continue
        best = max(result.gb_per_s for result in results)
        slow = [result for result in results if result.gb_per_s < share * best]
        found += [below(result, best, "on the fastest comparable path") for result in slow]
    return [change for change in found if not _is_tolerated(change, rules)]


def _is_tolerated(change: Change, rules: Sequence[Tolerance]) -> bool:
    chosen = [rule for rule in rules if rule.matches(change.now.case)]
    return bool(chosen) and -change.amount <= chosen[-1].percent / 100


def _is_comparable(case: Case) -> bool:
    """Pageable copies vary with the CPU that happens to run them."""
    traits = case.traits
    if traits.scripted or traits.metric != "bandwidth":
        return False
    if traits.control:
        return shows_the_link(case)
    staged = traits.engine == "staged" or (traits.core and traits.peer_access is False)
    return traits.main_copy or traits.duplex or staged


def _share_of_the_fastest(result: Result, run: Run) -> float:
    traits, machine = result.case.traits, run.machine
    far = any(gpu.buffers_are_far for gpu in machine.gpus if gpu.name in result.curve.gpus)
    if traits.control:
        alone = downloads_stay_in_cache(machine) and not (far or machine.busy_gpus)
        return noise.SIBLING_ON_THE_LINK if alone else noise.FAR_BELOW
    if not traits.plain:
        return noise.SIBLING_SHARING_A_PATH
    if traits.path == "local":
        steady = not result.curve.tool or TOOLS.get(result.curve.tool, Tool()).gated
        share = noise.SIBLING_IN_MEMORY if steady else noise.SIBLING_IN_ONE_SAMPLE
        return 0 if run.hardware.mig else share  # Instances of a GPU may differ in size.
    if traits.path == "peer":
        nvlink = machine.wiring.over_nvlink(result.curve)
        return noise.SIBLING_ON_NVLINK if nvlink else noise.FAR_BELOW
    if traits.by_kernel or may_be_shared(machine) or far:
        return noise.FAR_BELOW
    return noise.SIBLING_DOWNLOAD if result.curve.dst == "host" else noise.SIBLING_UPLOAD


def _among_unknown_links(results: list[Result], share: float) -> list[Change]:
    """Healthy pairs may differ tenfold by how they are connected.

    What is left is a pair that is far slower one way than the other, and one GPU that is far slower
    with every peer than the slowest pair of three or more others.
    """
    speeds = {(result.curve.src, result.curve.dst): result.gb_per_s for result in results}
    found = {}
    for result in results:
        back = speeds.get((result.curve.dst, result.curve.src), 0)
        if result.gb_per_s < min(share, noise.ONE_WAY_BELOW) * back:
            found[result] = below(result, back, "in the opposite direction")
    for gpu in in_order(gpu for result in results for gpu in result.curve.gpus):
        rest = [speed for pair, speed in speeds.items() if gpu not in pair]
        own = [result for result in results if gpu in result.curve.gpus]
        if len(rest) >= 6 and max(result.gb_per_s for result in own) < share * min(rest):
            found.update({r: below(r, min(rest), "or more between the other GPUs") for r in own})
    return list(found.values())


def _host_link(gpu: Gpu, run: Run) -> float:
    """A GPU whose slot gives less by design is no sibling of the others."""
    uplink, own = narrowest_uplink(gpu, run), possible_link(gpu, run.machine).gb_per_s
    return min(own, uplink.most.gb_per_s) if uplink else own


def _connection(
    machine: Machine, links: Mapping[str, float], src: str | None, dst: str | None, direct: bool
) -> tuple[object, ...]:
    """The same for transfers between the same models, connected alike."""
    source, destination = machine.gpu(src), machine.gpu(dst)
    models = tuple(gpu.model if gpu else None for gpu in (source, destination))
    if source is destination:
        return models
    if source and destination and direct and (nvlinks := source.nvlinks_to(destination)):
        return (*models, nvlinks)
    level: object = None
    if source and destination:  # A copy through the host is far slower across its sockets.
        apart = source.numa_node != destination.numa_node
        level = source.pcie_to.get(destination.name) if direct else apart
    far = [not direct and gpu.buffers_are_far for gpu in (source, destination) if gpu]
    return (*models, level, *far, links.get(src or ""), links.get(dst or ""))
