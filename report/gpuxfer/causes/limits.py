"""Findings for the paths that fall short of what their hardware should reach."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.collectives import slow_copies
from gpuxfer.causes.host import load_on
from gpuxfer.causes.situation import SHARED_FAULT, Diagnosis, Situation
from gpuxfer.causes.slowness import speed_findings
from gpuxfer.model import Finding, Kind, PathSpeed, Run, Verdict, in_order
from gpuxfer.verdict import noise
from gpuxfer.verdict.changes import below
from gpuxfer.verdict.host import may_be_shared, other_work
from gpuxfer.verdict.limits import collapses
from gpuxfer.verdict.links import hides_its_uplinks, link_carries
from gpuxfer.verdict.parts import downloads_stay_in_cache

_ABOVE = (
    "The GPU's own link could carry more, yet even small copies to the host are slow. The limit "
    "is probably in a PCIe link between the GPU and the CPU."
)
_ENCRYPTED = "In confidential mode the CPU encrypts every copy, so it may be the limit too."
_HIDDEN = "This virtual machine hides the links between its GPUs and the CPU, which may be slower."
_MEMORY = "The link itself is fast enough, so the limit is probably the host's memory."
_SHARED = "This is common on a shared host. If it matters, measure again when the host is quiet."


def limit_findings(
    situation: Situation, diagnoses: Sequence[Diagnosis], paths: Sequence[PathSpeed]
) -> Iterator[Finding]:
    """A path gets the cause that is usual for it, unless one of `diagnoses` explains it."""
    run = situation.run
    groups: dict[tuple[Cause, str, Verdict], list[PathSpeed]] = defaultdict(list)
    short = [path for path in paths if path.result.gb_per_s < path.should_reach]
    situation = replace(situation, slow=[*situation.slow, *(path.result.case for path in short)])
    for path in short:
        groups[_judged(path, situation)].append(path)
    for (cause, evidence, verdict), some in groups.items():
        gpus = in_order(gpu for path in some for gpu in path.result.curve.gpus)
        everywhere = len(gpus) == len(run.measured_gpus) > 2 and verdict is Verdict.REGRESSION
        remedy = f"{SHARED_FAULT} {cause.remedy()}" if everywhere else ""
        usual = Diagnosis(cause, (), evidence, remedy=_SHARED if _is_shared(cause, run) else remedy)
        changes = [below(p.result, p.should_reach, "or more on healthy hardware") for p in some]
        known = [one for one in diagnoses if not one.fault and verdict is not Verdict.NO_VERDICT]
        kinds = {Verdict.PASS: Kind.WARNING, Verdict.NO_VERDICT: Kind.DISTURBED}
        for finding in speed_findings(situation, [*known, usual], changes):
            found = replace(finding, kind=kinds.get(verdict, Kind.UNHEALTHY), verdict=verdict)
            # Where the job was put says nothing against the machine.
            yield found.as_warning() if found.cause is Cause.FAR_NUMA_NODE else found


def collapse_findings(situation: Situation) -> list[Finding]:
    cause = Diagnosis(Cause.BANDWIDTH_COLLAPSE, (), "", kind=Kind.UNHEALTHY)
    return speed_findings(situation, [cause], [*collapses(situation.run)])


def _is_shared(cause: Cause, run: Run) -> bool:
    return cause is Cause.HOST_MEMORY_SLOW and may_be_shared(run.machine)


def _judged(path: PathSpeed, situation: Situation) -> tuple[Cause, str, Verdict]:
    run, case = situation.run, path.result.case
    verdict = Verdict.REGRESSION if path.result.gb_per_s < path.fails_below else Verdict.PASS
    if path.path == "gpu_memory":
        return Cause.GPU_MEMORY_SLOW, "", verdict
    if case.traits.collective and not slow_copies(situation, case):
        return Cause.NCCL_SLOW, "", verdict
    if case.traits.path == "peer" or case.traits.collective:
        return Cause.PEER_PATH_SLOW, "", verdict
    if path.path == "coherent_host":
        return Cause.HOST_MEMORY_SLOW, "", verdict

    busy, (gpu,) = other_work(run.machine), path.result.curve.gpus
    if path.path == "encrypted_host":
        disturbed = busy.busy and verdict is Verdict.REGRESSION
        slow = Cause.SLOW_LINK_ABOVE, _ENCRYPTED, verdict
        return (Cause.HOST_BUSY, load_on(busy), Verdict.NO_VERDICT) if disturbed else slow
    wire = path.should_reach / noise.LIMITS[path.path].warn_below
    # An older file has only plain downloads, which are too short to reach what the control does.
    link, controlled = noise.LIMITS["link"], any(case.traits.control for case in run.cases)
    carried = link_carries(run, gpu) >= (link.warn_below if controlled else link.fail_below) * wire
    # Other work on the host cannot touch a Xeon's short downloads, unless it shares the uplink.
    proven = downloads_stay_in_cache(run.machine) and not busy.busy_gpus and path.path != "duplex"
    if path.path == "host" and carried:
        return (
            Cause.HOST_MEMORY_SLOW,
            _MEMORY,
            Verdict.PASS if may_be_shared(run.machine) else verdict,
        )
    if busy.busy and not proven and verdict is Verdict.REGRESSION:
        return Cause.HOST_BUSY, load_on(busy), Verdict.NO_VERDICT
    if path.path == "duplex":
        return Cause.DUPLEX_SLOW, "Both directions together are slower than one alone.", verdict
    evidence = _ABOVE if run.knows.links else "The link may be narrower or slower than expected."
    if hides_its_uplinks(run.machine) and verdict is Verdict.PASS:
        evidence = _HIDDEN
    return Cause.SLOW_LINK_ABOVE, evidence, Verdict.PASS if carried else verdict
