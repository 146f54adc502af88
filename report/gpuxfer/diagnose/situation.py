"""What a diagnosis of slowness is given, and what it gives."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from gpuxfer.diagnose.causes import Cause
from gpuxfer.model import Case, Gpu, Machine, PeerRoute, Run


@dataclass(frozen=True)
class Situation:
    run: Run
    routes: Sequence[PeerRoute]
    slow: Sequence[Case] = ()  # One of each curve that is slow against any reference.
    before: Machine | None = None  # The reference's, in this run's names.
    node: str | None = None  # Given where the reference is another node, and no baseline.

    @property
    def reference_has(self) -> str:
        return f"{self.node} has" if self.node else "the baseline had"

    def gpus(self) -> Iterator[tuple[Gpu, Gpu | None]]:
        """Each GPU that was measured, with its counterpart in the reference."""
        for gpu in self.run.measured_gpus:
            yield gpu, self.before.gpu(gpu.name) if self.before else None

    def over_nvlink(self, case: Case) -> bool:
        gpus = [gpu for gpu in self.run.measured_gpus if case.curve.touches(gpu.name)]
        linked = all(a.nvlinks_to(b) for a in gpus for b in gpus if a is not b)
        return bool(case.traits.peer_access) and linked

    def over_pcie(self, case: Case) -> bool:
        return case.traits.path != "local" and not self.over_nvlink(case)


@dataclass(frozen=True, eq=False)
class Diagnosis:
    cause: Cause
    devices: tuple[str, ...]
    evidence: str
    affects: Callable[[Case], object] = lambda _: True  # Among the cases of its devices.
    facts: Mapping[str, object] = field(default_factory=dict)  # For the gaps in the advice.
    fault: bool = False  # Whether it fails a run even when nothing measured is slower.
    by_speed: bool = False  # Whether the evidence is a speed, which a disturbed run cannot give.

    def explains(self, case: Case) -> bool:
        here = not self.devices or any(map(case.curve.touches, self.devices))
        return here and bool(self.affects(case))
