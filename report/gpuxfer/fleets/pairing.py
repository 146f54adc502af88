"""Says which pairs a sweep tries next, and whether it has tried enough."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from gpuxfer.fleets.pairs import ENOUGH_NODES, Evidence, Pair, Trial

MOST_ROUNDS = 3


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
    return len(nodes) < ENOUGH_NODES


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
