"""How the host differs from the reference's: its memory, and the other work on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from gpuxfer.model import Case, Floats, Machine, Result, Run, Table
from gpuxfer.model.cases import BULK
from gpuxfer.verdict import noise
from gpuxfer.verdict.parts import (
    crosses_pcie,
    depends_on_the_cpu,
    downloads_stay_in_cache,
    share_of_memory,
    shows_the_link,
)

_ANY_DROP = 1e3


@dataclass(frozen=True)
class Host:
    """Slowdowns are differences of logarithms of time."""

    memory: float = 0  # How much slower it is.
    measured: bool = False  # By the controls. If not, `memory` is an estimate.
    latency: tuple[Result, Result] | None = None  # The control's, before and now.
    machine: Machine = field(default_factory=Machine)
    other_cpus: float = 0  # Those that other work kept busy, if that is what slows the memory.
    busy_gpus: Sequence[str] = ()  # Outside the job, and idle in the reference.
    idle_bare_metal: bool = False
    unseen: bool = False  # Whether the reference is of other machines.
    other_cpu: bool = False  # Whether those all have another model of CPU under this one's name.

    @property
    def cached(self) -> bool:
        """Whether short downloads measure the link alone on this CPU."""
        return downloads_stay_in_cache(self.machine)

    @property
    def busy(self) -> bool:
        return bool(self.other_cpus or self.busy_gpus)

    @property
    def slower(self) -> bool:
        """Whether its memory is slower by more than comes and goes on such a host."""
        return self.memory >= (noise.MEMORY_MOVED if self.idle_bare_metal else noise.MEMORY_SLOWER)

    def explains(self, case: Case) -> float:
        """The slowdown that its memory accounts for."""
        return self.memory * share_of_memory(case, self.machine)

    def allowance(self, case: Case) -> float:
        """Other work that is known to be there, or another CPU, can cause any slowdown."""
        # Another GPU may share this one's PCIe uplink.
        on_the_link = self.busy_gpus and crosses_pcie(case, self.machine)
        if on_the_link or (self.busy and share_of_memory(case, self.machine)):
            return _ANY_DROP
        if self.other_cpu and depends_on_the_cpu(case):
            return _ANY_DROP
        if self.idle_bare_metal and not self.slower:
            return 0
        # Where the run gets no verdict anyway, it is better to put too much down to the host.
        return self.explains(case) * (2 if self.slower and not self.unseen else 1)


def other_work(machine: Machine) -> Host:
    """What can be said of it without a reference."""
    cpus = machine.other_cpus or 0
    return Host(other_cpus=cpus * (cpus >= noise.BUSY_CPUS), busy_gpus=machine.busy_gpus or [])


def may_be_shared(machine: Machine) -> bool:
    """A virtual machine cannot see what else its host is doing."""
    return bool(machine.virtualized) or other_work(machine).busy


def host_against(run: Run, bases: Sequence[Run], *, unseen: bool) -> Host:
    """Other programs' files have neither controls nor the facts to do without them."""
    if not (run.knows.links and run.cases and all(base.knows.links for base in bases)):
        return Host(machine=run.machine)
    machine, table = run.machine, run.table
    before = np.array([_log_medians(base.table, table) for base in bases])
    known = np.isfinite(before)
    usual = np.where(known, before, 0).sum(0) / np.maximum(known.sum(0), 1)
    slowdowns = np.where(known.any(0), np.log(table.medians) - usual, np.nan)

    controls = [c for c in _controls(table) if known[:, c].all()]
    memory = _measured(table, slowdowns, controls) if controls else _estimated(table, slowdowns)
    if unseen and machine.virtualized:
        memory = max(memory, _hidden_distance(table, slowdowns))
    latencies = [c for c in controls if table.cases[c].traits.metric == "latency"]
    worst = max(latencies, key=lambda column: slowdowns[column], default=None)

    others = machine.other_cpus or 0
    more = others - fmean(base.machine.other_cpus or 0 for base in bases)
    felt = not controls or memory >= noise.MEMORY_MOVED or more >= machine.cpus / 2
    loaded = more >= noise.BUSY_CPUS and felt
    usually_busy = all(base.machine.busy_gpus for base in bases)
    busy_gpus = [] if usually_busy else machine.busy_gpus or []
    return Host(
        memory=memory,
        measured=bool(controls),
        latency=None
        if worst is None
        else (table.result(worst, np.exp(usual[worst])), table.result(worst)),
        machine=machine,
        other_cpus=others * loaded,
        busy_gpus=busy_gpus,
        unseen=unseen,
        other_cpu=unseen and all(base.machine.has_another_cpu_than(machine) for base in bases),
        idle_bare_metal=machine.virtualized is False and not (loaded or busy_gpus),
    )


def memory_slowdown(table: Table, slowdowns: Floats) -> float:
    """From each case's slowdown, as between two processes or two nights."""
    controls = [column for column in _controls(table) if np.isfinite(slowdowns[column])]
    return _measured(table, slowdowns, controls) if controls else _estimated(table, slowdowns)


def _log_medians(base: Table, like: Table) -> Floats:
    columns = [base.cases.column.get(name, -1) for name in like.cases.column]
    logs: Floats = np.log(np.append(base.medians, np.nan))[columns]
    return logs


def _controls(table: Table) -> list[int]:
    return [c for c, case in enumerate(table.cases) if case.traits.control == "host_memory"]


def _measured(table: Table, slowdowns: Floats, controls: Sequence[int]) -> float:
    """Latency and bandwidth together, on the NUMA node that has lost most."""
    nodes: dict[object, list[float]] = {}
    for column in controls:
        nodes.setdefault(table.cases[column].curve.keys, []).append(slowdowns[column])
    return max(0, *map(fmean, nodes.values()))


def _estimated(table: Table, slowdowns: Floats) -> float:
    """Large pageable copies are the CPU's work on host memory, so they stand in for the controls.

    They count only as far as most of those modes agree, they and pinned copies bear each other
    out, and short downloads are spared.
    So neither one slow mode nor a slow link passes for slow memory.
    """
    by_cpu: dict[str, list[float]] = {}
    pinned: list[float] = []
    link: list[float] = []
    for case, slowdown in zip(table.cases, slowdowns.tolist()):
        traits = case.traits
        if traits.path != "host" or traits.scripted or np.isnan(slowdown):
            continue
        if shows_the_link(case):
            link.append(slowdown)
        elif (case.size or 0) >= BULK and traits.metric == "bandwidth":
            by_host = traits.clock == "host"
            (by_cpu.setdefault(case.curve.mode, []) if by_host else pinned).append(slowdown)
    if len(by_cpu) < 2 or not pinned:
        return 0
    shared = max(0, float(np.median(link or [0])))
    of_cpu = sorted(map(fmean, by_cpu.values()))[(len(by_cpu) - 1) // 2] - shared
    of_pinned = float(np.quantile(pinned, 0.75)) - shared
    borne_out = (
        min(of_cpu, noise.PAGEABLE_PER_PINNED * of_pinned),
        min(of_pinned, noise.PINNED_PER_PAGEABLE * of_cpu),
    )
    return min(max(0, *borne_out), noise.MOST_ESTIMATED)


def _hidden_distance(table: Table, slowdowns: Floats) -> float:
    """A virtual machine hides that its memory is on another socket than the GPU.

    Uploads that the cache should serve then cross the sockets too, and downloads hardly notice.
    """
    up, down = (
        [
            slowdown
            for case, slowdown in zip(table.cases, slowdowns.tolist())
            if case.traits.control == "link" and shows_the_link(case) == wanted
            if np.isfinite(slowdown)
        ]
        for wanted in (False, True)
    )
    return min(fmean(up) - fmean(down), noise.MOST_DISTANCE) if up and down else 0
