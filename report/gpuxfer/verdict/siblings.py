"""The reference that a machine's GPUs and pairs are for each other. It needs no baseline."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial

from gpuxfer.model import Case, Gpu, Machine, Result, Run, Tolerance, in_order
from gpuxfer.model.cases import BULK
from gpuxfer.model.parts import downloads_stay_in_cache, shows_the_link
from gpuxfer.model.table import Cases
from gpuxfer.model.traits import TOOLS, Tool
from gpuxfer.verdict.host import Host, may_be_shared
from gpuxfer.verdict.links import narrowest_uplink, possible_link
from gpuxfer.verdict.reference import Bar, Reference, Source
from gpuxfer.verdict.spreads import log_time

# Shares of the fastest sibling's speed, estimated from published measurements.
_STEADY, _USUAL = 0.85, 0.8
_UPLOAD = 0.74  # Uploads differ more, by the host's memory.
_SHARING_A_PATH = 0.25  # Healthy GPUs differ twofold in duplex and staged copies.
FAR_BELOW = 0.6  # A link of half the width gives 0.5.
_ONE_WAY = 0.5  # Healthy pairs reach 0.64 of their other direction, and faulty ones 0.42.


def siblings(run: Run, rules: Sequence[Tolerance], host: Host) -> Reference:
    """A tolerance can only widen the margin."""

    def widened(bar: Bar) -> Bar:
        chosen = [log_time(rule.percent / 100) for rule in rules if rule.matches(bar.result.case)]
        doubted = host.doubts(bar.result.case) if host.mig else 0
        return bar._replace(threshold=max([bar.threshold, *chosen[-1:]]), doubted=doubted)

    return Reference.of(Source.SIBLINGS, map(widened, _bars(run)))


def _bars(run: Run) -> Iterator[Bar]:
    links = {gpu.name: _host_link(gpu, run) for gpu in run.machine.gpus}
    connection = cache(partial(_connection, run.machine, links))
    groups: dict[object, dict[int, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for columns in _comparable(run.cases):
        curve, traits = run.cases[columns[-1]].curve, run.cases[columns[-1]].traits
        key = connection(curve.src, curve.dst, bool(traits.peer_access))
        by_size = groups[curve.mode, curve.keys, key]
        for result in (run.results[column] for column in columns):
            if result.payload and (result.bulk or traits.control):
                by_size[result.size or 0].append(result)
    for by_size in filter(None, groups.values()):
        _, results = max(by_size.items(), key=lambda item: (len(item[1]), item[0]))
        share = _share_of_the_fastest(results[0], run)
        if results[0].case.traits.peer_access and not (
            run.knows.links or results[0].curve.over_the_fabric
        ):
            yield from _among_unknown_links(results, min(share, FAR_BELOW))
            continue
        speeds = [result.gb_per_s for result in results]
        if min(speeds) < share * (best := max(speeds)):  # Most groups need no closer look.
            margin = -math.log(share)
            yield from (Bar(one, best, "on the fastest comparable path", margin) for one in results)


@lru_cache(16)
def _comparable(cases: Cases) -> list[list[int]]:
    """The columns of each curve that may be large enough."""
    return [
        [c for c in columns if (cases[c].size or BULK) >= BULK or cases[c].traits.control]
        or columns
        for curve, columns in cases.curves.items()
        if curve.gpus and _is_comparable(cases[columns[-1]])
    ]


def _is_comparable(case: Case) -> bool:
    """Pageable copies vary with the CPU that happens to run them."""
    traits = case.traits
    if traits.scripted or traits.metric != "bandwidth":
        return False
    if case.curve.over_the_fabric:
        return True
    if traits.control:
        return shows_the_link(case)
    staged = traits.engine == "staged" or (traits.core and traits.peer_access is False)
    return traits.main_copy or traits.duplex or staged


def _share_of_the_fastest(result: Result, run: Run) -> float:
    traits, machine = result.case.traits, run.machine
    far = any(gpu.buffers_are_far for gpu in machine.gpus if gpu.name in result.curve.gpus)
    if traits.control:
        alone = downloads_stay_in_cache(machine) and not (far or machine.busy_gpus)
        return _STEADY if alone else FAR_BELOW
    if result.curve.over_the_fabric:
        return _USUAL if traits.plain else FAR_BELOW
    if not traits.plain:
        return _SHARING_A_PATH
    if traits.path == "local":
        steady = not result.curve.tool or TOOLS.get(result.curve.tool, Tool()).gated
        share = _STEADY if steady else _USUAL
        return 0 if run.hardware.mig else share  # Instances of a GPU may differ in size.
    if traits.path == "peer":
        nvlink = machine.wiring.over_nvlink(result.curve)
        return _USUAL if nvlink else FAR_BELOW
    if traits.by_kernel or may_be_shared(machine) or far:
        return FAR_BELOW
    return _USUAL if result.curve.dst == "host" else _UPLOAD


def _among_unknown_links(results: list[Result], share: float) -> list[Bar]:
    """Healthy pairs may differ tenfold by how they are connected.

    What is left is a pair that is far slower one way than the other, and one GPU that is far slower
    with every peer than the slowest pair of three or more others.
    """
    speeds = {(result.curve.src, result.curve.dst): result.gb_per_s for result in results}
    found = {}
    for result in results:
        if back := speeds.get((result.curve.dst, result.curve.src)):
            margin = -math.log(min(share, _ONE_WAY))
            found[result] = Bar(result, back, "in the opposite direction", margin)
    for gpu in in_order(gpu for result in results for gpu in result.curve.gpus):
        rest = [speed for pair, speed in speeds.items() if gpu not in pair]
        own = [result for result in results if gpu in result.curve.gpus]
        if len(rest) >= 6 and max(result.gb_per_s for result in own) < share * min(rest):
            found.update({r: Bar(r, min(rest), "or more between the other GPUs") for r in own})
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
