"""Diagnoses of clocks and software."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from gpuxfer.explain.cause import Cause, Situation
from gpuxfer.results import words
from gpuxfer.results.evidence import Gpu, Mode
from gpuxfer.results.names import Curve

# Each event with its cause, what happened, the remedy, and whether it is a fault by itself. A
# software power cap is normal under load, and is not here.
_CLOCK_EVENTS = {
    "power_brake": ("power_brake", "the power brake", "Check the power supplies and cables.", True),
    "hardware_thermal": ("overheating", "overheating", "Check the cooling.", True),
    "hardware_slowdown": (
        "hardware_slowdown",
        "a hardware slowdown",
        "Check power and cooling.",
        True,
    ),
    "software_thermal": ("overheating", "heat, which is likely why", "Check the cooling.", False),
    "clocks_set": (
        "clocks_set",
        "a clock setting, which is likely why",
        "Reset the clocks.",
        False,
    ),
}


def clock_events(situation: Situation) -> Iterator[Cause]:
    for gpu, before in situation.gpus():
        usual = (before.clock_events if before else None) or []
        for event, (cause, what, remedy, fault) in _CLOCK_EVENTS.items():
            if event in (gpu.clock_events or []) and (fault or event not in usual):
                evidence = f"During the run, {gpu.name}'s clocks were held down by {what}."
                yield Cause(cause, (gpu.name,), evidence, remedy, _anything_on(gpu), fault)
                break


def _anything_on(gpu: Gpu) -> Callable[[Curve, Mode], bool]:
    return lambda curve, _: curve.touches([gpu.name])


def compiled_from_ptx(situation: Situation) -> Iterator[Cause]:
    for gpu, before in situation.gpus():
        if gpu.compiled_from_ptx and before and before.compiled_from_ptx is False:
            yield Cause(
                "compiled_from_ptx",
                (),
                "The driver compiled the kernels from PTX, and the baseline ran machine code. That "
                "is likely why.",
                f"Build gpuxfer for sm_{gpu.architecture}.",
                lambda _, mode: mode.engine in ("kernel", "packed", "read", "write", "round_trip"),
            )
            return


def fewer_cpus(situation: Situation) -> Iterator[Cause]:
    now, before = situation.run.machine.cpus, situation.before
    if before and 0 < now < before.cpus:
        yield Cause(
            "fewer_cpus",
            (),
            f"The job had {words.counted(now, 'CPU')} and the baseline {before.cpus}, which is "
            "likely why.",
            "Give the job as many CPUs as the baseline had.",
            lambda _, mode: mode.engine == "staged",
        )


def software_change(situation: Situation) -> Iterator[Cause]:
    """The last resort: nothing points at the hardware, and the software is not the baseline's."""
    now, was = situation.run.machine, situation.before
    if was is None:
        return
    changes = [
        (what, old, new)
        for what, old, new in (
            ("driver", was.driver, now.driver),
            ("toolkit", *(m.toolkit and words.cuda_version(m.toolkit) for m in (was, now))),
            ("kernel", was.kernel, now.kernel),
        )
        if old and new and old != new
    ]
    if changes:
        told = words.listed([f"the {what} went from {old} to {new}" for what, old, new in changes])
        yield Cause(
            f"{changes[0][0]}_change" if len(changes) == 1 else "software_change",
            (),
            f"Since the baseline, {told}, which is the likely cause.",
            "Go back to be sure, or accept this run as the new baseline.",
            lambda _curve, _mode: True,
        )
