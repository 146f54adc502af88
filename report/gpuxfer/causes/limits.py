"""The cause that is usual for a reference or a path, where the facts point to no other."""

from __future__ import annotations

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.collectives import slow_copies
from gpuxfer.causes.situation import SHARED_FAULT, Diagnosis, Situation
from gpuxfer.model import PathSpeed
from gpuxfer.model.expectation import SPEEDS
from gpuxfer.verdict.host import may_be_shared
from gpuxfer.verdict.links import hides_its_uplinks
from gpuxfer.verdict.reference import Deviation, Label, Source

_ABOVE = (
    "The GPU's own link could carry more, yet even small copies to the host are slow. The limit "
    "is probably in a PCIe link between the GPU and the CPU."
)
_ENCRYPTED = "In confidential mode the CPU encrypts every copy, so it may be the limit too."
_HIDDEN = "This virtual machine hides the links between its GPUs and the CPU, which may be slower."
_MEMORY = "The link itself is fast enough, so the limit is probably the host's memory."
_SHARED = "This is common on a shared host. If it matters, measure again when the host is quiet."


def of_the_reference(deviation: Deviation, situation: Situation) -> Diagnosis | None:
    """For the references that say by themselves what is wrong."""
    if deviation.source is Source.FIRST_RUN:
        dated = f", of {date:%F}" if (date := situation.bases[0].date) else ""
        evidence = (
            f"This compares with the baseline's first run{dated}. The runs added to the baseline "
            "since then have been getting slower too."
        )
        return Diagnosis(Cause.CREEP, (), evidence)
    if deviation.source is Source.EXPECT:
        mode = deviation.change.now.curve.mode
        keys = tuple(f"{key}.{mode}" for key in SPEEDS)
        return Diagnosis(Cause.NOT_AS_EXPECTED, (), "", expected=keys)
    causes = {Source.SMALLER_SIZES: Cause.BANDWIDTH_COLLAPSE, Source.CEILINGS: Cause.TIMER_WRONG}
    return Diagnosis(causes[deviation.source], (), "") if deviation.source in causes else None


def of_the_path(deviation: Deviation, situation: Situation) -> Diagnosis | None:
    if deviation.source is not Source.LIMITS:
        return None
    run, path = situation.run, situation.paths[deviation.change.now.case]
    fails = deviation.label is Label.SLOWER
    cause, evidence = _usual(path, situation, fails)
    if cause is Cause.HOST_MEMORY_SLOW and may_be_shared(run.machine) and not fails:
        return Diagnosis(cause, (), evidence, remedy=_SHARED)
    alike = (case for case in situation.slow if case.traits.path == path.result.case.traits.path)
    gpus = {gpu for case in alike for gpu in case.curve.gpus}
    everywhere = fails and len(gpus) == len(run.measured_gpus) > 2
    return Diagnosis(
        cause, (), evidence, remedy=f"{SHARED_FAULT} {cause.remedy()}" if everywhere else ""
    )


def _usual(path: PathSpeed, situation: Situation, fails: bool) -> tuple[Cause, str]:
    run, case = situation.run, path.result.case
    if path.path == "gpu_memory":
        return Cause.GPU_MEMORY_SLOW, ""
    if case.traits.collective and not slow_copies(situation, case):
        return Cause.NCCL_SLOW, ""
    if case.traits.path == "peer" or case.traits.collective:
        return Cause.PEER_PATH_SLOW, ""
    if path.path == "coherent_host":
        return Cause.HOST_MEMORY_SLOW, ""
    if path.path == "encrypted_host":
        return Cause.SLOW_LINK_ABOVE, _ENCRYPTED
    if path.path == "host" and path.link_is_fast:
        return Cause.HOST_MEMORY_SLOW, _MEMORY
    if path.path == "duplex":
        return Cause.DUPLEX_SLOW, "Both directions together are slower than one alone."
    if hides_its_uplinks(run.machine) and not fails:
        return Cause.SLOW_LINK_ABOVE, _HIDDEN
    unknown = "The link may be narrower or slower than expected."
    return Cause.SLOW_LINK_ABOVE, _ABOVE if run.knows.links else unknown
