"""Holds each node of one hardware against the others. docs/fleet.md gives the reasons."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gpuxfer.analysis import noise
from gpuxfer.analysis.parts import depends_on_the_cpu
from gpuxfer.analysis.statistics import SEVERAL
from gpuxfer.model import Change, Config, Floats, Machine, Run, Table, Tolerance, stacked

# Where healthy nodes differ widely, the threshold rises with their spread, up to FAR_BELOW.
_SPREADS = 5
_NODES_FOR_A_SPREAD = 8
_QUARTILE = 0.6745


def against_other_nodes(
    runs: Sequence[Run], nodes: Sequence[str], config: Config
) -> Iterator[tuple[int, list[Change]]]:
    """For each condensed run: how many other nodes it was held against, and where it is slow."""
    table = stacked([run.table for run in runs], lambda case: (case.name, case.traits.method))
    times, measured = np.log(table.seconds), np.isfinite(table.seconds)
    linked = runs[most_typical(runs)]
    by_cpu = np.array([*map(depends_on_the_cpu, table.cases)])

    @cache
    def reference(cpu_cache: int | None) -> tuple[Floats, Floats]:
        mine = Machine(cpu_cache=cpu_cache)
        unlike = np.outer([run.machine.has_another_cpu_than(mine) for run in runs], by_cpu)
        return _usual(np.where(unlike, np.nan, times))

    @cache
    def least(rules: tuple[Tolerance, ...]) -> Floats:
        return noise.thresholds(table, rules, linked)[2:4]

    has: dict[str, NDArray[np.bool_]] = defaultdict(lambda: np.zeros(len(table.cases), bool))
    for node, row in zip(nodes, measured):
        has[node] |= row
    nodes_with = np.sum(list(has.values()), axis=0)  # Two runs of one node are no second opinion.
    for run, row, own in zip(runs, times, measured):
        shared = own & (nodes_with > 1)
        usual, by_spread = reference(run.machine.cpu_cache)
        bar = least(config.tolerances_on(run.host))[int(len(run.processes) < SEVERAL)]
        slow = shared & (row - usual > np.maximum(bar, by_spread))
        changes = list(_changes(table, row, usual, shared, slow)) if slow.any() else []
        yield int(nodes_with[own].max()) - 1, changes


def _usual(times: Floats) -> tuple[Floats, Floats]:
    """What a quarter of the nodes reach, which holds even if most are slow, and its leeway."""
    count = np.isfinite(times).sum(0)
    usual, median = np.take_along_axis(np.sort(times, 0), np.array([count // 4, count // 2]), 0)
    spread = np.where(count >= _NODES_FOR_A_SPREAD, (median - usual) / _QUARTILE, 0)
    return usual, np.minimum(_SPREADS * spread, -np.log(noise.FAR_BELOW))


def _changes(
    table: Table, row: Floats, usual: Floats, shared: NDArray[np.bool_], slow: NDArray[np.bool_]
) -> Iterator[Change]:
    for columns in table.cases.curves.values():
        curve = [column for column in columns if shared[column]]
        below = [column for column in curve if slow[column]]
        # One size alone is believed only if it is the largest, which is the steadiest.
        if below[1:] or (below and below == curve[-1:]):
            was, now = (table.result(below[-1], np.exp(logs[below[-1]])) for logs in (usual, row))
            cases = tuple(table.cases[column] for column in below)
            yield Change(was, now, cases, "on other nodes", below[-1] == curve[-1])


def links_of(run: Run) -> tuple[int, ...]:
    """The same on nodes that are connected alike."""
    return tuple(
        fact or 0
        for gpu in run.machine.gpus
        for fact in (gpu.link.width, gpu.link.generation, gpu.active_nvlinks, len(gpu.can_access))
    )


def most_typical(runs: Sequence[Run]) -> int:
    """The place of one with the commonest links, driver and cases. In a tie, that with most."""
    names = {cases: frozenset(cases.column) for cases in {run.cases for run in runs}}
    keys = [(links_of(run), run.machine.driver, names[run.cases]) for run in runs]
    counts = Counter(keys)
    return max(range(len(runs)), key=lambda n: (counts[keys[n]], sum(keys[n][0]), len(keys[n][2])))
