"""Names what it is about the host that accounts for a slowdown."""

from __future__ import annotations

import math

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.situation import Diagnosis, Situation
from gpuxfer.model import words
from gpuxfer.verdict.host import MEMORY_MOVED, Host
from gpuxfer.verdict.reference import Deviation, Label

_UNSEEN = (
    "Nothing needs doing if this host is simply slower than {0}. The verdict ignores any slowdown "
    "that the host's memory explains, because this machine is compared with other machines."
)
_IN_MIG = "In MIG mode, work in the GPU's other instances cannot be seen, and may be the reason."
_HIDDEN = "Other work on the host, such as another virtual machine, is the likely reason."
_IDLE = "The host is not a virtual machine, and no other work was seen on it."


def accounts_for(deviation: Deviation, situation: Situation) -> Diagnosis | None:
    host, change = situation.host, deviation.change
    case, lag = change.now.case, -math.log1p(change.amount)
    seen = " ".join(filter(None, (load_on(host), _memory(situation))))
    if deviation.label is Label.UNCERTAIN and host.mig and not host.leeway(case):
        return Diagnosis(Cause.OTHER_PROCESS, (), _IN_MIG)
    if deviation.label is Label.UNCERTAIN:
        return Diagnosis(Cause.HOST_BUSY, (), seen if host.busy else f"{seen} {_HIDDEN}".strip())
    if not situation.before:
        return None
    if deviation.label is Label.EXPLAINED:
        if host.other_cpu and (lag > host.leeway(case) + MEMORY_MOVED or not host.leeway(case)):
            return _other_cpu(situation)
        others = "the other nodes' hosts" if situation.node else "the baseline's hosts"
        return Diagnosis(Cause.HOST_MEMORY_SLOW, (), seen, remedy=_UNSEEN.format(others))
    within = host.explains(case) and lag <= 2 * host.explains(case) + MEMORY_MOVED
    if host.idle_bare_metal and host.slower and within and not host.unseen:
        return Diagnosis(Cause.HOST_MEMORY_SLOW, (), f"{seen} {_IDLE}")
    return None


def _other_cpu(situation: Situation) -> Diagnosis:
    machines = situation.run.machine, situation.bases[-1].machine
    now, was = (words.size(machine.cpu_cache or 0) for machine in machines)
    whose = situation.node or "the baseline"
    seen = (
        f"This machine's CPU has {now} of cache and {whose}'s has {was}, so they are different "
        "models with one name. Healthy models differ by this much."
    )
    return Diagnosis(Cause.OTHER_CPU, (), seen)


def load_on(host: Host) -> str:
    busy = [words.counted(round(host.other_cpus), "CPU")] if host.other_cpus else []
    if gpus := host.busy_gpus:
        busy.append(f"the {words.agreeing(len(gpus), 'GPU', 'GPUs')} at {words.listed(gpus)}")
    return f"Other work kept {' and '.join(busy)} busy." if busy else ""


def _memory(situation: Situation) -> str:
    host = situation.host
    slower = words.percent(-math.expm1(-host.memory))
    if host.memory and host.latency:
        was, now = (words.duration(result.seconds) for result in host.latency)
        usual = f"was {was}" if situation.before else f"against {was} on a quiet host"
        return f"The host's memory is {slower} slower: a read by the CPU takes {now}, {usual}."
    if not (host.memory and situation.before):
        return ""
    return (
        f"The host's memory seems {slower} slower: copies made by the CPU have slowed by that "
        "much, and small copies from the GPU have not."
    )
