"""The time of each step of a workload. The driver is taken to set up one GPU after another."""

from collections.abc import Sequence

import numpy as np

from gpuxfer.model import Floats, Run, words
from gpuxfer.replay.pattern import Step
from gpuxfer.replay.predict.curves import Curves
from gpuxfer.replay.predict.exchange import Exchange
from gpuxfer.replay.predict.host_link import host_copy
from gpuxfer.replay.step_times import ONLY, LackingError
from gpuxfer.replay.workload import Workload

_START_UP = 0.22
_DEVICE_ALLOCATION = 1e-4
_HOST_ALLOCATION = {  # The mode, and the GB/s to assume without it.
    ("pinned", "allocate"): ("alloc_pinned", 2.7),
    ("pinned", "free"): ("free_pinned", 7),
    ("registered", "allocate"): ("pin_host", 8),
    ("registered", "free"): ("unpin_host", 12),
}


def start_up(curves: Curves, step: Step, gpus: Sequence[str]) -> Floats:
    told = f"Each GPU takes {words.duration(_START_UP)} to start, one after another."
    return curves.guess(_START_UP, told) * np.full_like(step.size, len(gpus))


def allocation(curves: Curves, step: Step, gpus: Sequence[str], memory: str) -> Floats:
    times = [_on_the_device(curves, step, gpu) for gpu in gpus]
    if memory != "pageable":
        times += [_on_the_host(curves, step, gpu, memory) for gpu in gpus]
    total: Floats = np.sum(times, axis=0)
    return total


def _on_the_device(curves: Curves, step: Step, gpu: str) -> Floats:
    mode = "alloc_device" if step.phase == "allocate" else "free_device"
    if timing := curves.timing(mode, (gpu, gpu)):
        largest = round(timing.sizes[-1])
        told = f"Device memory of any size takes as long to get as {words.size(largest)}."
        return timing.at(np.minimum(step.size, largest)) * curves.guess(1, told)
    told = f"Allocating or freeing device memory takes {words.duration(_DEVICE_ALLOCATION)}."
    return curves.guess(_DEVICE_ALLOCATION, told) * np.ones_like(step.size)


def _on_the_host(curves: Curves, step: Step, gpu: str, memory: str) -> Floats:
    mode, speed = _HOST_ALLOCATION[memory, step.phase]
    if timing := curves.timing(mode, (gpu, "host")):
        largest = words.size(round(timing.sizes[-1]))
        told = f"Each {largest} of {memory} memory takes as long to get as the first."
        return timing.at(step.size) * curves.guess(1, told)
    told = f"The {step.phase} phase goes through {memory} memory at {speed} GB/s."
    return curves.guess(1e-9 / speed, told) * step.size


class Predicted:
    def __init__(self, run: Run, workload: Workload, gpus: Sequence[str]) -> None:
        self._curves, self._workload, self._gpus = Curves(run), workload, gpus
        self.assumed = self._curves.assumed

    def of(self, step: Step, gpus: int) -> dict[str, Floats]:
        if gpus > len(self._gpus):
            beyond = f"a peer link beyond {words.listed(self._gpus, 8)}"
            raise LackingError(beyond if self._gpus else "the host link")
        curves, chosen = self._curves, self._gpus[:gpus]
        if step.phase == "exchange":
            return Exchange(curves, self._workload, step).by_route(chosen)
        if step.phase == "start_up":
            return {ONLY: start_up(curves, step, chosen)}
        predict = allocation if step.phase in ("allocate", "free") else host_copy
        return {ONLY: predict(curves, step, chosen, self._workload.host_memory)}
