"""Diagnoses of NCCL: its version, its settings, the ways that it chose, and its errors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.peers import without_access
from gpuxfer.causes.situation import Diagnosis, Situation
from gpuxfer.model import Case, Failure, Finding, Kind, Run, words
from gpuxfer.model.network import REMOTE_ERROR, Nccl
from gpuxfer.verdict.facts import settings_between


def _sides(situation: Situation) -> tuple[Nccl, Nccl]:
    before = situation.before and situation.before.nccl
    return before or Nccl(), situation.run.machine.nccl or Nccl()


def in_collectives(cause: Cause, evidence: str, host: str | None = None) -> Diagnosis:
    return Diagnosis(cause, (), evidence, lambda case: case.traits.collective, host=host)


def _copies_beside(situation: Situation, cases: Iterable[Case], collective: Case) -> list[Case]:
    """The plain copies over the links that this collective uses within its node."""
    by_pcie = situation.over_pcie(collective)
    return [
        case
        for case in cases
        if case.traits.main_copy
        if case.traits.path == "peer" or (by_pcie and case.traits.path == "host")
        if all(map(collective.curve.touches, case.curve.gpus))
    ]


def slow_copies(situation: Situation, collective: Case) -> list[Case]:
    return _copies_beside(situation, situation.slow, collective)


def links_are_healthy(situation: Situation, collective: Case) -> bool:
    measured = collective.curve.nodes == 1 and any(
        case.traits.path == "peer"
        for case in _copies_beside(situation, situation.run.cases, collective)
    )
    return measured and not slow_copies(situation, collective)


def _in_nccl(situation: Situation, cause: Cause, evidence: str) -> Diagnosis:
    """NCCL's release or settings cannot have slowed the plain copies."""

    def affects(case: Case) -> bool:
        return case.traits.collective and not slow_copies(situation, case)

    return Diagnosis(cause, (), evidence, affects)


def fallback(situation: Situation) -> Iterator[Diagnosis]:
    """NCCL takes a slower way without complaint where it cannot have a faster one."""
    (was, now), reference = _sides(situation), situation.node or "the baseline"
    run = situation.run
    if now.over_tcp and was.network and not was.over_tcp and run.hardware.nodes > 1:
        evidence = f"NCCL used TCP between the nodes, and {reference} used {was.network}."
        yield in_collectives(Cause.NCCL_OVER_TCP, evidence)
    offered = run.knows.links and not without_access(run.measured_gpus)
    if offered and now.peer_access is False and not situation.before:
        evidence = "NCCL did not use peer access, although the driver offers it."
        yield in_collectives(Cause.NCCL_WITHOUT_PEER_ACCESS, evidence)
    for cause, what, before, after in (
        (Cause.NCCL_WITHOUT_PEER_ACCESS, "peer access", was.peer_access, now.peer_access),
        (Cause.NCCL_WITHOUT_GPUDIRECT, "GPUDirect RDMA", was.gpudirect, now.gpudirect),
        (Cause.NCCL_WITHOUT_NVLS, "NVLS (reduction in the NVSwitches)", was.nvls, now.nvls),
    ):
        if before and after is False:
            yield in_collectives(
                cause, f"NCCL did not use {what} in this run. In {situation.reference_run}, it did."
            )


def variable(situation: Situation) -> Iterator[Diagnosis]:
    was, now = _sides(situation)
    if changes := settings_between(was.variables, now.variables):
        yield _in_nccl(situation, Cause.NCCL_VARIABLE, situation.on_variables(changes))


def version(situation: Situation) -> Iterator[Diagnosis]:
    was, now = _sides(situation)
    if was.version and now.version and was.version != now.version:
        cleared = any(
            links_are_healthy(situation, case) for case in situation.slow if case.traits.collective
        )
        tie = (
            "is the likely cause, because the links are healthy"
            if cleared
            else "is the first thing to suspect, although the measurements do not prove it"
        )
        evidence = (
            f"NCCL is {now.version}, and {situation.reference_has} {was.version}. That {tie}."
        )
        yield _in_nccl(situation, Cause.NCCL_CHANGE, evidence)


def nccl_itself(situation: Situation) -> Iterator[Diagnosis]:
    """The last resort. Among nodes, a link may be slow by less than its copies can show."""

    def affects(case: Case) -> bool:
        return case.traits.collective and links_are_healthy(situation, case)

    if situation.before and not situation.node:
        yield Diagnosis(Cause.NCCL_SLOW, (), "", affects)


def without_nccl(run: Run, findings: Sequence[Finding]) -> Iterator[str]:
    if any(finding.cause is Cause.NO_NCCL for finding in findings):
        return
    for skip in [skip for skip in run.skips if skip.cause == "no_nccl"][:1]:
        yield f"No collective was measured, because {skip.reason}. {Cause.NO_NCCL.remedy()}"


def cause_of_failure(failure: Failure) -> Cause | None:
    if failure.kind == "wrong_data":
        return Cause.NCCL_WRONG_DATA
    if failure.lost or failure.nccl_error == REMOTE_ERROR:
        return Cause.NCCL_RANK_LOST
    return Cause.NCCL_FAILED if failure.nccl_error or failure.kind == "hang" else None


def one_rank(run: Run) -> Iterator[Finding]:
    collectives = [c.curve for c in run.cases if c.traits.collective]
    if collectives and all(curve.ranks == 1 for curve in collectives):
        seen = "The collective had only one rank, so its speeds say nothing about the links."
        yield Cause.ONE_RANK.finding(Kind.INCOMPARABLE, seen)


def why_apart(was: Sequence[Case], now: Sequence[Case]) -> str:
    """For two runs with no case in common."""
    before, after = ({c.curve.ends for c in side if c.traits.collective} for side in (was, now))
    if not (before and after):
        return ""
    if before.isdisjoint(after):
        return (
            f"The baseline's collectives ran {words.listed(sorted(before))}, and this run's ran "
            f"{words.listed(sorted(after))}. Such jobs cannot be compared."
        )
    return "The two runs differ in the collective, its sizes, its data type or the tool's options."
