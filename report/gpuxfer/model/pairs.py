"""What testing a cluster's nodes in pairs gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from gpuxfer.model.cases import Result
from gpuxfer.model.finding import Finding
from gpuxfer.model.report import FleetReport
from gpuxfer.model.run import Run

# The last two are no evidence of speed: there was nothing to compare with, or no job ran.
Outcome = Literal["healthy", "slow", "wrong_data", "failed", "not_compared", "not_run"]


@dataclass(frozen=True, eq=False)
class Trial:
    """One job on two nodes."""

    round: int
    nodes: tuple[str, str]
    outcome: Outcome
    run: Run = field(default_factory=Run, repr=False)
    result: Result | None = None  # The first collective at its largest size.
    usual: float = 0  # What healthy pairs of its hardware reach, in bus GB/s.
    trouble: Finding | None = None  # What the job's own check, or the cluster, has against it.
    warnings: Sequence[Finding] = ()
    blamed: frozenset[str] = frozenset()  # Those that the job or the cluster names as the cause.
    state: str = ""  # Why the cluster gave no result, if it gave none.

    def partner_of(self, node: str) -> str:
        return self.nodes[self.nodes[0] == node]

    @property
    def speed(self) -> float:
        return self.result.shown_gb_per_s if self.result else 0

    @property
    def bad(self) -> bool:
        return self.outcome in ("slow", "wrong_data", "failed")

    def record(self) -> dict[str, Any]:
        return {
            "round": self.round,
            "hosts": self.nodes,
            "outcome": self.outcome,
            "bus_gb_per_s": self.speed or None,
            "healthy_bus_gb_per_s": self.usual or None,
            "message": self.trouble and self.trouble.message,
            "source": self.run.source or None,
        }


@dataclass(frozen=True, repr=False)
class NetworkReport(FleetReport):
    trials: Sequence[Trial] = ()
