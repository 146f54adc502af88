"""Jobs on pairs of nodes, and what they say of each node.

A pair runs at the pace of its worse node. So a healthy pair clears both of its nodes, and a bad
pair with one cleared node points at the other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any, Literal, NamedTuple

from gpuxfer.model.cases import Result
from gpuxfer.model.finding import Change, Finding
from gpuxfer.model.report import FleetReport
from gpuxfer.model.run import Run

# The last two are no evidence of speed: there was nothing to compare with, or no job ran.
Outcome = Literal["healthy", "slow", "wrong_data", "failed", "not_compared", "not_run"]
Pair = tuple[str, str]

ENOUGH_NODES = 8  # For the fastest quarter to set the standard.
_GONE = ("down", "died")


class Series(NamedTuple):
    """Jobs that test the same thing. A node with one bad card of eight is fast on one GPU."""

    gpus: int = 0  # On each node. As with the mode, the default stands for any.
    mode: str = ""

    def and_wider(self) -> set[Series]:
        return {self, Series(self.gpus), Series()}


class Limits(NamedTuple):
    """The shares of the healthy speed that may be lost."""

    node: float  # With every partner.
    route: float  # With one.


@dataclass(frozen=True, eq=False)
class Trial:
    """One job on two nodes."""

    round: int  # 0 for a job that gpuxfer did not start, and so cannot repeat.
    nodes: Pair
    outcome: Outcome
    run: Run = field(default_factory=Run, repr=False)
    result: Result | None = None  # The collective that did worst, at its largest size.
    usual: float = 0  # What healthy pairs of its hardware reach, in bus GB/s.
    limits: Limits | None = None
    changes: Sequence[Change] = ()  # Each way in which it was slow.
    trouble: Finding | None = None  # What the job's own check, or the cluster, has against it.
    facts: Sequence[Finding] = ()  # The faults and warnings that rest on no speed.
    blamed: frozenset[str] = frozenset()  # Those that the job or the cluster names as the cause.
    state: str = ""  # Why the cluster gave no result, if it gave none.
    series: Series = field(default_factory=Series)

    def partner_of(self, node: str) -> str:
        return self.nodes[self.nodes[0] == node]

    @property
    def route(self) -> frozenset[str]:
        return frozenset(self.nodes)

    @property
    def speed(self) -> float:
        return self.result.shown_gb_per_s if self.result else 0

    @property
    def timed(self) -> bool:
        return self.result is not None and self.outcome != "not_run"

    @property
    def bad(self) -> bool:
        return self.outcome in ("slow", "wrong_data", "failed")

    def record(self) -> dict[str, Any]:
        return {
            "round": self.round or None,
            "hosts": self.nodes,
            "outcome": self.outcome,
            "mode": self.result.curve.mode if self.result else self.series.mode or None,
            "ranks": self.result.curve.ranks if self.result else 2 * self.series.gpus or None,
            "bytes": self.result and self.result.size,
            "bus_gb_per_s": self.speed or None,
            "healthy_bus_gb_per_s": self.usual or None,
            "message": self.trouble and self.trouble.message,
            "source": self.run.source or None,
        }


@dataclass(frozen=True, repr=False)
class NetworkReport(FleetReport):
    trials: Sequence[Trial] = ()


class Evidence:
    """What the trials so far say of each node."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.of: dict[str, list[Trial]] = defaultdict(list)
        self._fast: dict[Series, set[str]] = defaultdict(set)
        self._ran: dict[Series, set[str]] = defaultdict(set)
        self._partners: dict[tuple[str, Series], dict[Outcome, set[str]]]
        self._partners = defaultdict(lambda: defaultdict(set))
        for trial in trials:
            for node in trial.nodes:
                self.of[node].append(trial)
            for series, node in product(trial.series.and_wider(), trial.nodes):
                self._partners[node, series][trial.outcome].add(trial.partner_of(node))
                self._ran[series].update([node] if trial.timed else ())
                self._fast[series].update([node] if trial.outcome == "healthy" else ())
        self.cleared, self.working = self._fast[Series()], self._ran[Series()]
        self._gone = {n for t in trials if t.state in _GONE for n in t.blamed}
        self._against: dict[str, list[Trial]] = {}

    def is_clear(self, node: str, of: Trial) -> bool:
        """Of that trial's kind of fault. Even a slow job shows that a node works."""
        return node in (self._fast if of.outcome == "slow" else self._ran)[of.series]

    def against(self, node: str) -> list[Trial]:
        """The bad trials that this node must have caused."""

        def proves(trial: Trial) -> bool:
            if trial.blamed:
                return node in trial.blamed
            return self.is_clear(trial.partner_of(node), trial) and (
                not self.is_clear(node, trial) or self._comes_and_goes(node, trial)
            )

        if node not in self._against:
            self._against[node] = [t for t in self.of[node] if t.bad and proves(t)]
        return self._against[node]

    def _comes_and_goes(self, node: str, like: Trial) -> bool:
        """Whether a node that has done well is all that several such trials have in common."""

        def bad_with(one: str) -> set[str]:
            partners = self._partners[one, like.series][like.outcome]
            return {partner for partner in partners if self.is_clear(partner, like)}

        partners = bad_with(node)
        met = set[str]().union(*self._partners[node, like.series].values())
        # Two routes from one node may be slow by chance, but they do not both corrupt data.
        enough = 1 if like.outcome == "wrong_data" else max(2, len(met) / 2)
        return len(partners) > enough and all(bad_with(partner) == {node} for partner in partners)

    def is_explained(self, trial: Trial) -> bool:
        """Whether one of its nodes is known to have such a fault."""
        proofs = (proof for node in trial.nodes for proof in self.against(node))
        return any(proof.outcome == trial.outcome for proof in proofs)

    def is_convicted(self, node: str) -> bool:
        """With one partner, a slow or failed job may be the fault of the route, or of the day."""
        proofs = self.against(node)
        named = any(trial.blamed or trial.outcome == "wrong_data" for trial in proofs)
        return named or len({trial.partner_of(node) for trial in proofs}) > 1

    def is_available(self, node: str) -> bool:
        return node not in self._gone

    def needs_a_partner(self, node: str) -> bool:
        """Until it is cleared, or has failed twice, or has failed to start with a cleared node."""
        if node in self.cleared or node in self._gone:
            return False
        idle = [trial for trial in self.of[node] if trial.outcome == "not_run"]
        unreachable = any(trial.partner_of(node) in self.cleared for trial in idle)
        return len(self.against(node)) < 2 and not unreachable

    def have_met(self, one: str, other: str) -> int:
        return sum(other in trial.nodes for trial in self.of[one])
