"""Finds GPUs and pairs that are far slower than their like. This needs no baseline."""

from __future__ import annotations

from collections import defaultdict
from functools import cache, partial

from gpuxfer.analysis.noise import FAR_BELOW, ONE_WAY_BELOW
from gpuxfer.model import Change, Machine, Result, Run, in_order


def outliers(run: Run) -> list[Change]:
    """Looks only at plain copies: GPUs share uplinks, so healthy ones differ in all the others."""
    connection = cache(partial(_connection, run.machine))
    groups: dict[object, dict[int, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for curve, columns in run.cases.curves.items():
        traits = run.cases[columns[0]].traits
        if traits.plain and traits.core and curve.gpus:
            by_size = groups[curve.mode, curve.keys, connection(curve.src, curve.dst)]
            for result in (run.results[column] for column in columns):
                if result.bulk and result.payload:
                    by_size[result.size or 0].append(result)

    found = []
    for by_size in filter(None, groups.values()):
        _, results = max(by_size.items(), key=lambda item: (len(item[1]), item[0]))
        if len(results[0].curve.gpus) == 2 and not run.knows.links:
            found += _among_unknown_links(results)
            continue
        best = max(result.gb_per_s for result in results)
        slow = [result for result in results if result.gb_per_s < FAR_BELOW * best]
        found += [_below(result, best, "on the fastest like it") for result in slow]
    return found


def _among_unknown_links(results: list[Result]) -> list[Change]:
    """Healthy pairs may differ tenfold by how they are connected.

    What is left is a pair that is far slower one way than the other, and one GPU that is far slower
    with every peer than the slowest pair of three or more others.
    """
    speeds = {(result.curve.src, result.curve.dst): result.gb_per_s for result in results}
    found = {}
    for result in results:
        back = speeds.get((result.curve.dst, result.curve.src), 0)
        if result.gb_per_s < ONE_WAY_BELOW * back:
            found[result] = _below(result, back, "the other way")
    for gpu in in_order(gpu for result in results for gpu in result.curve.gpus):
        rest = [speed for pair, speed in speeds.items() if gpu not in pair]
        own = [result for result in results if gpu in result.curve.gpus]
        if len(rest) >= 6 and max(result.gb_per_s for result in own) < FAR_BELOW * min(rest):
            found.update({r: _below(r, min(rest), "or more between the others") for r in own})
    return list(found.values())


def _below(result: Result, gb_per_s: float, against: str) -> Change:
    was = result._replace(seconds=result.payload / gb_per_s / 1e9)
    return Change(was, result, (result.case,), against)


def _connection(machine: Machine, src: str | None, dst: str | None) -> tuple[object, ...]:
    """The same for transfers between the same models, connected alike."""
    source, destination = machine.gpu(src), machine.gpu(dst)
    models = tuple(gpu.model if gpu else None for gpu in (source, destination))
    if source is None or destination is None or source is destination:
        return models
    return (*models, source.nvlinks_to(destination) or source.pcie_to.get(destination.name))
