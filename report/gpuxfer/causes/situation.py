"""What a diagnosis of slowness is given, and what it gives."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median

from gpuxfer.causes.catalogue import Cause
from gpuxfer.model import (
    Case,
    Change,
    Difference,
    Expectation,
    Gpu,
    Kind,
    Machine,
    Part,
    PathSpeed,
    PeerRoute,
    Run,
)
from gpuxfer.model.parts import is_direct, part_of
from gpuxfer.verdict.host import Host
from gpuxfer.verdict.limits import path_speeds

# Estimates.
BEYOND_A_CAUSE = 0.3  # A drop may go this much further than its cause explains.
_CALLS_IN_A_COPY = 4


@dataclass(frozen=True)
class Situation:
    """A run beside one reference."""

    run: Run
    routes: Sequence[PeerRoute] = ()
    bases: Sequence[Run] = ()  # The reference's runs, oldest first, in this run's names.
    host: Host = field(default_factory=Host)
    node: str | None = None  # Given where the reference is another node.
    expect: Expectation = field(default_factory=Expectation)
    changes: Sequence[Change] = ()  # What is slow against it.

    @property
    def before(self) -> Machine | None:
        return self.bases[-1].machine if self.bases else None

    @cached_property
    def slow(self) -> list[Case]:
        return [change.now.case for change in self.changes]

    @cached_property
    def paths(self) -> dict[Case, PathSpeed]:
        return {path.result.case: path for path in path_speeds(self.run, self.expect)}

    @cached_property
    def delayed(self) -> frozenset[Case]:
        """The slow cases that a fixed delay in each call to the driver accounts for.

        Calls that never touch the host link must be slower too, or it may be the link's latency.
        """
        machine = self.run.machine
        calls = [
            c for c in self.changes if part_of(c.now.case, machine.wiring) is Part.DRIVER_CALLS
        ]
        cases = {change.now.case for change in calls}
        if not any(case.traits.path == "local" for case in cases):
            return frozenset(cases if len(calls) == len(self.changes) else ())
        single = [c for c in calls if c.now.case.traits.engine in ("synchronized", "memcpy")]
        most = _CALLS_IN_A_COPY * median([c.now.seconds - c.was.seconds for c in single] or [0])
        others = (
            c for c in self.changes if c.moved == "latency" or c.now.seconds - c.was.seconds <= most
        )
        return frozenset({*cases, *(change.now.case for change in others)})

    @property
    def reference_has(self) -> str:
        return f"{self.node} has" if self.node else "the baseline had"

    @property
    def opening_reference_has(self) -> str:
        """To begin a sentence with. A node's name keeps its case."""
        return self.reference_has if self.node else "The baseline had"

    @property
    def reference_run(self) -> str:
        return f"{self.node}'s run" if self.node else "the baseline"

    def on_variables(self, changes: Sequence[Difference]) -> str:
        where = f"on {self.node}" if self.node else "in the baseline"
        each = (f"{name} is {now} here and {was} {where}." for name, was, now in changes)
        return f"{' '.join(each)} That may be the cause."

    def gpus(self) -> Iterator[tuple[Gpu, Gpu | None]]:
        """Each GPU that was measured, with its counterpart in the reference."""
        for gpu in self.run.measured_gpus:
            yield gpu, self.before.gpu(gpu.name) if self.before else None

    def over_nvlink(self, case: Case) -> bool:
        return is_direct(case) and self.run.machine.wiring.over_nvlink(case.curve)

    def over_pcie(self, case: Case) -> bool:
        return case.traits.path != "local" and not self.over_nvlink(case)


@dataclass(frozen=True)
class Diagnosis:
    """It names the cause of a slowdown, and has no say in whether that fails the run."""

    cause: Cause
    devices: tuple[str, ...]
    evidence: str
    # Among the cases of its devices.
    affects: Callable[[Case], object] = field(default=lambda _: True, compare=False)
    fault: bool = False  # Whether it fails a run even when nothing measured is slower.
    warns: bool = False  # Whether it is worth a warning then.
    by_speed: bool = False  # Whether the evidence is a speed, which a disturbed run cannot give.
    lost: float | None = None  # The share of a link's capacity that is gone, where facts tell it.
    kind: Kind | None = None  # These three replace what is usual for a fault with this cause.
    remedy: str = ""
    command: str = ""
    host: str | None = None  # In a job, the node that it is about.
    expected: tuple[str, ...] = ()  # The keys of [expect] that it falls short of.

    @property
    def subjects(self) -> set[tuple[Cause, str | None]]:
        """Two diagnoses with the same subjects say the same thing."""
        cause = Cause.PEER_ACCESS_LOST if self.cause is Cause.PEER_ACCESS_MISSING else self.cause
        return {(cause, name) for name in self.devices or [self.host]}

    def explains(self, change: Change, host: Host) -> bool:
        """A cause covers only a drop of the size that it can bring about."""
        case = change.now.case
        here = not self.devices or any(map(case.curve.touches, self.devices))
        left = (1 - (self.lost or 1)) * (1 - BEYOND_A_CAUSE) * math.exp(-host.explains(case))
        return here and bool(self.affects(case)) and 1 + change.amount >= left


EVERY_GPU = "Every GPU"
SHARED_FAULT = (
    "Every GPU is affected, so the cause is probably in the host and not in a card. Check the "
    "BIOS settings, the baseboard and the driver."
)


def of_each_gpu(
    find: Callable[[Situation, Gpu, Gpu | None, str], Diagnosis | None],
) -> Callable[[Situation], Iterable[Diagnosis]]:
    """`find` gets a GPU, its counterpart and what to call it. What all share is said once."""

    def diagnoses(situation: Situation) -> Iterable[Diagnosis]:
        gpus = list(situation.gpus())
        own = [one for gpu, before in gpus if (one := find(situation, gpu, before, gpu.name))]
        if len(own) == len(gpus) > 1:
            alike = [
                one for gpu, before in gpus if (one := find(situation, gpu, before, EVERY_GPU))
            ]
            if len({(one.cause, one.evidence) for one in alike}) == 1:
                names = tuple(gpu.name for gpu, _ in gpus)
                return [replace(alike[0], devices=names, remedy=alike[0].remedy or SHARED_FAULT)]
        return own

    return diagnoses
