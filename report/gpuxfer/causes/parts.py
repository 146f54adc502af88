"""Names the part of the machine that a change lies in, with what the controls show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.collectives import links_are_healthy, slow_copies
from gpuxfer.causes.situation import BEYOND_A_CAUSE, Diagnosis, Situation
from gpuxfer.model import Case, Change, Curve, Part
from gpuxfer.model.cases import SMALL
from gpuxfer.model.parts import part_of, shows_the_link
from gpuxfer.verdict.host import MEMORY_MOVED

_OF_THE_HOST = (Cause.HOST_BUSY, Cause.HOST_MEMORY_SLOW, Cause.FAR_NUMA_NODE)
_OF_THE_LINK = (
    Cause.PCIE_LINK_NARROW,
    Cause.PCIE_LINK_SLOW,
    Cause.PCIE_REPLAYS,
    Cause.SLOW_LINK_ABOVE,
)


class Parts:
    def __init__(self, situation: Situation) -> None:
        self._situation = situation
        witnesses: dict[str, list[Change]] = defaultdict(list)
        for change in situation.changes:
            if any(map(shows_the_link, change.cases)) and change.now.case not in situation.delayed:
                witnesses[change.now.curve.src or ""].append(change)
        self._touched = set(witnesses)
        self._links = {
            gpu: min(one.amount for one in some) for gpu, some in witnesses.items() if _agree(some)
        }

    def of(self, change: Change, why: Diagnosis | None) -> tuple[Part | None, str]:
        """With the evidence, unless the cause gives it."""
        situation, case = self._situation, change.now.case
        part, cause = part_of(case, situation.run.machine.wiring), why and why.cause
        if change.amount < 0 and part is Part.COLLECTIVE:
            return self._of_a_collective(case, why)
        if change.amount < 0 and case in situation.delayed and cause not in _OF_THE_HOST:
            return Part.DRIVER_CALLS, ""
        if change.amount > 0 or part not in (Part.HOST_PATH, Part.DRIVER_CALLS):
            return part, ""
        if cause in _OF_THE_HOST or cause in _OF_THE_LINK:
            return Part.HOST_MEMORY if cause in _OF_THE_HOST else Part.LINK, ""
        gpu = next(filter(case.curve.touches, self._links), None)
        if gpu and not case.traits.scripted:
            allowed = (1 + self._links[gpu]) * (1 - BEYOND_A_CAUSE)
            if part is Part.HOST_PATH or (1 + change.amount >= allowed and _feels_the_link(change)):
                return Part.LINK, (
                    f"{gpu}'s link to the host is itself slower: small copies to the host have "
                    "slowed too, and those hardly depend on the host's memory."
                )
        host = situation.host
        spared = host.measured and host.cached and host.memory < MEMORY_MOVED and not self._touched
        if part is Part.HOST_PATH and spared and situation.before:
            return (
                part,
                "Measured separately, the link and the host's memory are as fast as before.",
            )
        return part, ""

    def _of_a_collective(self, case: Case, why: Diagnosis | None) -> tuple[Part | None, str]:
        if why and why.fault:
            return Part.COLLECTIVE, ""
        if copies := slow_copies(self._situation, case):
            return Part.COLLECTIVE, (
                f"Plain copies {copies[0].curve.ends} are slow too, so the fault is in a link "
                "and not in NCCL."
            )
        healthy = links_are_healthy(self._situation, case) and not self._situation.node
        if healthy and not (why and why.cause in _OF_THE_HOST):
            return Part.COLLECTIVE, (
                "Plain copies between the same GPUs are not slow, so the links are healthy."
            )
        return Part.COLLECTIVE, ""

    def curves_of(self, change: Change) -> list[Curve]:
        """Those that show which GPUs to look at."""
        case = change.now.case
        copies = case.traits.collective and change.amount < 0 and slow_copies(self._situation, case)
        return [one.curve for one in copies or [case]]


def _agree(witnesses: Sequence[Change]) -> bool:
    """One ordinary mode may be slow for its own reasons, and added latency is not the link's."""
    kept = [one for one in witnesses if one.moved != "latency" or (one.now.size or 0) > SMALL]
    control = any(one.now.case.traits.control for one in kept)
    return len(kept) > 1 or (control and len(kept) == len(witnesses))


def _feels_the_link(change: Change) -> bool:
    """For a case that is timed with its calls."""
    traits = change.now.case.traits
    return traits.path != "local" and traits.engine not in ("allocate", "release")
