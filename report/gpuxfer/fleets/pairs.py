"""Finds the bad nodes from jobs on pairs of them, and says which pairs to try next.

A pair runs at the pace of its worse node. So a healthy pair clears both of its nodes, and a bad
pair with one cleared node points at the other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from gpuxfer.model.cases import Result
from gpuxfer.model.finding import Finding
from gpuxfer.model.report import FleetReport
from gpuxfer.model.run import Run
from gpuxfer.verdict.spreads import ESTIMATES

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
    facts: Sequence[Finding] = ()  # The faults and warnings that rest on no speed.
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


SLOW_PAIR = 1 - ESTIMATES["collective between nodes or over PCIe"].nodes  # Of healthy pairs.
MOST_ROUNDS = 3
_ENOUGH_PAIRS = 4
_GONE = ("down", "died")
Pair = tuple[str, str]


def compared(trials: Sequence[Trial]) -> list[Trial]:
    """Holds each pair's speed against those of the pairs with the same GPUs."""
    kinds: dict[object, list[Trial]] = defaultdict(list)
    for trial in trials:
        if trial.result and trial.outcome in ("healthy", "slow", "not_compared"):
            gpus = tuple(sorted(tuple(member.gpus) for member in trial.run.machine.members))
            kinds[gpus, trial.result.case.name].append(trial)
    judged = {}
    for alike in (some for some in kinds.values() if some[1:]):
        usual = _healthy_speed(alike)
        for trial in alike:
            slow = trial.outcome == "slow" or trial.speed < SLOW_PAIR * usual
            judged[trial] = replace(trial, outcome="slow" if slow else "healthy", usual=usual)
    return [judged.get(trial, trial) for trial in trials]


def _healthy_speed(alike: Sequence[Trial]) -> float:
    """Later rounds are mostly of suspects. A few unusually fast pairs do not set the standard."""
    first = [trial.speed for trial in alike if trial.round == 1]
    if len(first) < _ENOUGH_PAIRS:
        return max(trial.speed for trial in alike)
    return float(np.quantile(first, 0.75, method="lower"))


class Evidence:
    """What the trials so far say of each node."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.of: dict[str, list[Trial]] = defaultdict(list)
        for trial in trials:
            for node in trial.nodes:
                self.of[node].append(trial)
        self.cleared = {n for t in trials if t.outcome == "healthy" for n in t.nodes}
        self.working = {n for t in trials if t.result and t.outcome != "not_run" for n in t.nodes}
        self._gone = {n for t in trials if t.state in _GONE for n in t.blamed}

    def _is_clear(self, node: str, of: Trial) -> bool:
        """Of that trial's kind of fault. Even a slow job shows that a node works."""
        return node in (self.cleared if of.outcome == "slow" else self.working)

    def against(self, node: str) -> list[Trial]:
        """The bad trials that this node must have caused."""
        bad = [trial for trial in self.of[node] if trial.bad]
        # Wrong values that come and go are a fault all the same.
        wrong = [trial for trial in bad if trial.outcome == "wrong_data"]
        repeated = len({trial.partner_of(node) for trial in wrong}) > 1

        def proves(trial: Trial) -> bool:
            if trial.blamed:
                return node in trial.blamed
            itself = not self._is_clear(node, trial) or (repeated and trial in wrong)
            return itself and self._is_clear(trial.partner_of(node), trial)

        return [trial for trial in bad if proves(trial)]

    def is_explained(self, trial: Trial) -> bool:
        """Whether one of its nodes is known to have such a fault."""
        proofs = (proof for node in trial.nodes for proof in self.against(node))
        return any(proof.outcome == trial.outcome for proof in proofs)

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


def next_pairs(nodes: Sequence[str], trials: Sequence[Trial]) -> list[Pair]:
    """For nodes of one kind, in the cluster's order. Neighbours often share a switch."""
    evidence, place = Evidence(trials), {node: index for index, node in enumerate(nodes)}
    free = {node for node in nodes if evidence.is_available(node)}
    pairs: list[Pair] = []

    def take(one: str, other: str | None) -> None:
        if other and {one, other} <= free:
            free.difference_update((one, other))
            pairs.append((one, other) if place[one] < place[other] else (other, one))

    def nearest(node: str, fits: Callable[[str], bool]) -> str | None:
        around = (other for other in _outwards(nodes, place[node]) if other in free)
        return next((o for o in around if fits(o) and not evidence.have_met(node, o)), None)

    def is_spotless(node: str) -> bool:
        return node in evidence.working and not any(trial.bad for trial in evidence.of[node])

    def urgency(node: str) -> tuple[int, int, bool]:
        """Where partners are few, one node of each bad pair goes first, as it tells of both."""
        own = evidence.of[node]
        return len(evidence.against(node)), len(own), bool(own) and own[-1].nodes[1] == node

    def pair_off(some: Sequence[str], fits: Callable[[str], bool]) -> None:
        for node in some if any(map(fits, nodes)) else ():
            take(node, nearest(node, fits) if node in free else None)

    suspects = sorted(filter(evidence.needs_a_partner, nodes), key=urgency)
    doubtful = [node for node in suspects if not is_spotless(node)]
    pair_off(doubtful, is_spotless)
    pair_off(suspects, evidence.cleared.__contains__)
    pair_off(suspects, evidence.needs_a_partner)
    # Where both did well with others, the fault lies between them or has passed.
    for one, other in (trial.nodes for trial in trials if trial.bad):
        if {one, other} <= evidence.cleared and evidence.have_met(one, other) == 1:
            take(one, other)
    # Among a few nodes, every pair so far may have held a slow one, and so have set the standard.
    if _are_few(nodes):
        pair_off(sorted(filter(is_spotless, nodes), key=urgency), is_spotless)
    return pairs


def _are_few(nodes: Sequence[str]) -> bool:
    return len(nodes) < 2 * _ENOUGH_PAIRS


def unfinished(kinds: Sequence[Sequence[str]], trials: Sequence[Trial]) -> set[str]:
    """The nodes of each kind that lacks a job which the method needs, so that none may pass."""
    evidence, last = Evidence(trials), max((trial.round for trial in trials), default=0)
    ran = {node for trial in trials if trial.outcome != "not_run" for node in trial.nodes}

    def is_needed(lost: Trial, kind: Sequence[str]) -> bool:
        if lost.state == "cancelled" and lost.round == last:
            return True
        if not ran.issuperset(lost.nodes):  # A node that never got a job has its own finding.
            return False
        one, other = lost.nodes
        repeats = any(trial.bad and other in trial.nodes for trial in evidence.of[one])
        settled = all(node in evidence.cleared or evidence.against(node) for node in lost.nodes)
        return _are_few(kind) or repeats or not settled

    def is_unfinished(kind: Sequence[str]) -> bool:
        if last < MOST_ROUNDS and next_pairs(kind, trials):
            return True
        own = (trial for node in kind for trial in evidence.of[node])
        return any(is_needed(trial, kind) for trial in own if trial.outcome == "not_run")

    return {node for kind in kinds if is_unfinished(kind) for node in kind}


def _outwards(nodes: Sequence[str], start: int) -> Iterator[str]:
    for distance in range(1, len(nodes)):
        yield from (nodes[i] for i in (start + distance, start - distance) if 0 <= i < len(nodes))
