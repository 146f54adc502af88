"""What gpuxfer-bench is told to do for a workload."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuxfer.model.words import LARGEST_SIZE
from gpuxfer.replay.pattern import job_of, open_steps
from gpuxfer.replay.workload import Workload

# Beyond the stated size, problems are replayed up to this size. Pinning takes 0.4 s for a GiB.
_LARGEST = {"quick": 2**28, "default": 2**30, "full": 2**32}
_STEP = 4
_RANGE = (_STEP**-4, _STEP**2)


def scale_range(workload: Workload) -> tuple[float, float]:
    if workload.range and workload.size:
        return workload.range[0] / workload.size, workload.range[1] / workload.size
    return _RANGE


def scales_to_replay(workload: Workload, profile: str, sizes: Sequence[int]) -> list[float]:
    """The stated size comes first."""
    stated = workload.size or 1
    if sizes:
        return [1, *(size / stated for size in sizes)]
    low, high = scale_range(workload)
    high = min(high, max(1, _LARGEST[profile] / stated))
    around = (float(_STEP) ** power for power in range(-20, 21))
    return [1, *(scale for scale in around if min(low, 1 / _STEP) <= scale <= high)]


def script_of(workload: Workload, gpus: int, scales: Sequence[float]) -> dict[str, Any] | None:
    """None if there is nothing to measure for this number of GPUs."""
    steps = open_steps(workload, gpus, np.array(scales, dtype=float), whole=True)
    by_case: dict[tuple[str, int], dict[str, Any]] = {}
    for index in range(len(scales)):
        for step in steps:
            width, rows, pitch = (int(values[index]) for values in step[2:])
            if rows * pitch <= LARGEST_SIZE:
                entry = {"phase": step.phase, "width": width, "rows": rows, "pitch": pitch}
                by_case.setdefault((step.phase, width * rows), entry)
    if not by_case:
        return None
    return {
        "job": job_of(workload),
        "host_memory": workload.host_memory,
        "periodic": workload.periodic,
        "packed": workload.packed,
        "steps": [by_case[key] for key in sorted(by_case)],
    }
