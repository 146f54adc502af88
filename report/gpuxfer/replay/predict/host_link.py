"""Uploads and write-backs, by all the job's GPUs at once."""

from collections.abc import Sequence

import numpy as np

from gpuxfer.model import Floats, Machine
from gpuxfer.replay.pattern import Step
from gpuxfer.replay.predict.curves import Curves, Ends, Path, gpus_of, slowest
from gpuxfer.replay.step_times import LackingError

_PAGEABLE_GB_PER_S = 7


def host_copy(curves: Curves, step: Step, gpus: Sequence[str], memory: str) -> Floats:
    way = "h2d" if step.phase == "upload" else "d2h"
    path = Path((f"{way}_{memory}", f"{way}_pinned", f"{way}_kernel"), f"{way}_latency")
    crowding = _crowding(curves, way, gpus, memory) if gpus[1:] else 1
    times = []
    for gpu in gpus:
        ends = _ends(way, gpu)
        timing = curves.in_a_stream(path, ends)
        if timing is None:
            raise LackingError(f"the host link from {ends[0]} to {ends[1]}")
        seconds = timing.at(step.size * crowding)
        if memory == "pageable" and not curves.gb_per_s(path.modes[0], ends):
            told = f"Pageable memory is copied at {_PAGEABLE_GB_PER_S} GB/s at most."
            least = curves.guess(1e-9 / _PAGEABLE_GB_PER_S, told) * step.size
            seconds = np.maximum(seconds, least)
        times.append(seconds + curves.wait(path, ends, timing, step.size))
    return slowest(times)


def _ends(way: str, gpu: str) -> Ends:
    return ("host", gpu) if way == "h2d" else (gpu, "host")


def _crowding(curves: Curves, way: str, gpus: Sequence[str], memory: str) -> float:
    """How many times as long a copy takes when these GPUs all copy."""
    every, speed = gpus_of(curves.run), curves.gb_per_s
    ends = [_ends(way, gpu) for gpu in every]
    together = speed(f"{way}_all", _ends(way, "all"))
    if not together:  # nvbandwidth gives each GPU's share.
        ends = [one for one in ends if speed(f"{way}_all", one)]
        together = sum(speed(f"{way}_all", one) for one in ends)
    if not together or memory == "pageable":
        curves.assume(f"GPUs that copy {memory} memory at once do not slow each other.")
        return 1
    slowdown = sum(speed(f"{way}_pinned", one) for one in ends) / together
    share = len(gpus) / len(every)
    if (most := _most_on_a_switch(curves.run.machine, every)) > 1:
        share = _most_on_a_switch(curves.run.machine, gpus) / most
    if len(gpus) < len(every) and slowdown > 1.05:
        curves.assume(
            "A subset of the GPUs shares the host links in the same way as all of them do."
        )
    return max(1, slowdown * share)


def _most_on_a_switch(machine: Machine, gpus: Sequence[str]) -> int:
    beside = (
        sum(gpu.pcie_to.get(other) == "switch" for other in gpus)
        for gpu in machine.gpus
        if gpu.name in gpus
    )
    return 1 + max(beside, default=0)
