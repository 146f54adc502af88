"""What a diagnosis of slowness is given, and what it gives."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from gpuxfer.causes.catalogue import Cause
from gpuxfer.model import (
    Case,
    Change,
    Difference,
    Finding,
    Gpu,
    Kind,
    Machine,
    PeerRoute,
    Run,
    Verdict,
)
from gpuxfer.verdict.host import Host
from gpuxfer.verdict.noise import BEYOND_A_CAUSE
from gpuxfer.verdict.parts import is_direct


@dataclass(frozen=True)
class Situation:
    run: Run
    routes: Sequence[PeerRoute]
    slow: Sequence[Case] = ()  # One of each curve that is slow against any reference.
    before: Machine | None = None  # The reference's, in this run's names.
    node: str | None = None  # Given where the reference is another node, and no baseline.
    host: Host = field(default_factory=Host)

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
        told = (f"{name} is {now} here and {was} {where}." for name, was, now in changes)
        return f"{' '.join(told)} That may be the cause."

    def gpus(self) -> Iterator[tuple[Gpu, Gpu | None]]:
        """Each GPU that was measured, with its counterpart in the reference."""
        for gpu in self.run.measured_gpus:
            yield gpu, self.before.gpu(gpu.name) if self.before else None

    def over_nvlink(self, case: Case) -> bool:
        return is_direct(case) and self.run.machine.wiring.over_nvlink(case.curve)

    def over_pcie(self, case: Case) -> bool:
        return case.traits.path != "local" and not self.over_nvlink(case)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    cause: Cause
    devices: tuple[str, ...]
    evidence: str
    affects: Callable[[Case], object] = lambda _: True  # Among the cases of its devices.
    fault: bool = False  # Whether it fails a run even when nothing measured is slower.
    by_speed: bool = False  # Whether the evidence is a speed, which a disturbed run cannot give.
    lost: float | None = None  # The share of a link's capacity that is gone, where facts tell it.
    kind: Kind | None = None  # These four replace what is usual for a slowdown with this cause.
    verdict: Verdict | None = None
    remedy: str = ""
    command: str = ""
    host: str | None = None  # In a job, the node that it is about.

    def as_warning(self) -> Finding:
        """For what is worth a look although nothing is slower."""
        found = self.cause.finding(Kind.WARNING, "", self.devices, self.evidence, self.remedy)
        return replace(found.as_warning(), command=self.command, host=self.host)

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
