"""What becomes of the slowdowns that the host explains."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.situation import Diagnosis, Situation
from gpuxfer.model import Case, Change, Kind, Verdict, words
from gpuxfer.verdict import noise
from gpuxfer.verdict.host import Host, other_work
from gpuxfer.verdict.parts import depends_on_the_cpu, share_of_memory

_UNSEEN = (
    "Nothing needs doing if this host is simply slower than the baseline's hosts. The verdict "
    "ignores any slowdown that the host's memory explains, because this machine is not in the "
    "baseline."
)


def host_diagnosis(host: Host, changes: Sequence[Change]) -> Diagnosis | None:
    """None where the host's memory has moved no more than it does on any shared host."""
    if not (changes and (host.slower or host.busy or host.unseen)):
        return None
    seen = " ".join(filter(None, (load_on(host), _memory(host))))
    busy = Diagnosis(Cause.HOST_BUSY, (), seen, kind=Kind.DISTURBED)
    if host.unseen and not (host.busy and any(_far_beyond(host, change) for change in changes)):
        slow = Diagnosis(Cause.HOST_MEMORY_SLOW, (), seen, kind=Kind.WARNING)
        return replace(slow, verdict=Verdict.PASS, remedy=_UNSEEN)
    if host.idle_bare_metal:
        idle = "The host is not a virtual machine, and no other work was seen on it."
        return Diagnosis(Cause.HOST_MEMORY_SLOW, (), f"{seen} {idle}")
    hidden = "Other work on the host, such as another virtual machine, is the likely reason."
    return busy if host.busy else replace(busy, evidence=f"{seen} {hidden}")


def other_cpu(situation: Situation) -> Iterator[Diagnosis]:
    if situation.host.other_cpu and situation.before:
        now, was = (words.size(m.cpu_cache or 0) for m in (situation.run.machine, situation.before))
        seen = (
            f"This machine's CPU has {now} of cache and the baseline's has {was}, so they are "
            "different models with one name. Large copies to and from the host at once depend "
            "on the model, and are not judged against the baseline."
        )
        yield Diagnosis(Cause.OTHER_CPU, (), seen, depends_on_the_cpu, kind=Kind.WARNING)


def busy_node(situation: Situation) -> Iterator[Diagnosis]:
    """A node that is slower than the others while other jobs run on it is not known to be bad."""
    machine = situation.run.machine

    def touched(case: Case) -> float:
        return share_of_memory(case, machine)

    if situation.node and (load := load_on(other_work(machine))):
        yield Diagnosis(Cause.HOST_BUSY, (), load, touched, kind=Kind.DISTURBED)


def _far_beyond(host: Host, change: Change) -> bool:
    return 1 + change.amount < noise.FAR_BELOW * math.exp(-host.explains(change.now.case))


def load_on(host: Host) -> str:
    cpus, gpus = host.other_cpus, host.busy_gpus
    busy = [words.counted(round(cpus), "CPU")] * bool(cpus)
    busy += [f"the GPU{'s' * (len(gpus) > 1)} at {words.listed(gpus)}"] * bool(gpus)
    return f"Other work kept {' and '.join(busy)} busy." if busy else ""


def _memory(host: Host) -> str:
    slower = words.percent(-math.expm1(-host.memory))
    if not host.memory:
        return ""
    if not host.latency:
        return (
            f"The host's memory seems {slower} slower: copies made by the CPU have slowed by that "
            "much, and small copies from the GPU have not."
        )
    was, now = (words.duration(result.seconds) for result in host.latency)
    return f"The host's memory is {slower} slower: a read by the CPU takes {now}, was {was}."
