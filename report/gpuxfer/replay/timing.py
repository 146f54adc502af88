"""Times with their uncertainty, and those of a replayed workload's steps.

An array of times has a row for each draw from what the true time may be, and a column for each
size. The first row is the estimate itself. Sums and ratios of such arrays keep their intervals.
"""

from __future__ import annotations

import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuxfer.model import Floats, Result, Run, words
from gpuxfer.replay.pattern import Step, job_in, job_of, replayed_on
from gpuxfer.replay.workload import Workload

DRAWS = 2001
FEWEST_PROCESSES = 3  # Fewer say too little of their spread, and get the next.
ASSUMED_SPREAD = 0.05
_MEDIAN_OVER_MEAN = 1.2  # How much more the median of 3 to 10 normal samples varies.
_WILDEST = math.log(10)
_BOUNDS = (0.025, 0.975)

LOCAL, DIRECT, THROUGH_HOST = "local", "direct", "through_host"
ONLY = ""  # The route of a step that is no exchange.

_MODES = {
    "start_up": {ONLY: "replay_start_up"},
    "allocate": {ONLY: "replay_allocate"},
    "upload": {ONLY: "h2d_replay"},
    "exchange": {LOCAL: "d2d_replay", DIRECT: "p2p_replay", THROUGH_HOST: "p2p_replay_no_access"},
    "write_back": {ONLY: "d2h_replay"},
    "free": {ONLY: "replay_free"},
}


class Estimate(NamedTuple):
    value: float
    low: float  # The ends of the 95% interval.
    high: float


def estimate(draws: Floats) -> Estimate:
    low, high = np.quantile(draws, _BOUNDS, method="nearest").tolist()
    value = float(draws[0])
    return Estimate(value, min(low, value), max(high, value))


def band(draws: Floats) -> tuple[Floats, Floats]:
    low, high = np.quantile(draws, _BOUNDS, axis=0)
    return low, high


def _random(source: str) -> np.random.Generator:
    """Curves of one source err together."""
    return np.random.default_rng(zlib.crc32(source.encode()))


def _factors(errors: Floats) -> Floats:
    errors[0] = 0
    return np.exp(np.clip(errors, -_WILDEST, _WILDEST))


def guessed(what: str) -> Floats:
    """Factors for a figure that is only assumed, and may be half or twice as large."""
    return _factors(_random(what).normal(0, math.log(2) / 1.96, (DRAWS, 1)))


def measured(run: Run, result: Result) -> Floats:
    """The median of the processes, with Student's interval for their logarithms."""
    times = run.table.seconds[:, run.cases.column[result.case.name]]
    logs = np.log(times[times > 0])
    count = len(logs)
    if count < FEWEST_PROCESSES:
        errors = _random(result.curve.mode).normal(0, ASSUMED_SPREAD, DRAWS)
    else:
        # A process that is slow in one case is slow in others, so all weigh the processes alike.
        random = _random("+".join(result.curve.on))
        errors = random.standard_normal((DRAWS, count)) @ (logs - logs.mean())
        errors *= _MEDIAN_OVER_MEAN / np.sqrt(count * random.chisquare(count - 1, DRAWS))
    return result.seconds * _factors(errors)


@dataclass(frozen=True)
class Timing:
    """Time against size: straight between the sizes known, as latency plus size over speed is."""

    sizes: Floats
    seconds: Floats

    @staticmethod
    def of(run: Run, results: Sequence[Result]) -> Timing:
        ordered = sorted(results, key=size_of)
        sizes = np.array([size_of(result) for result in ordered], dtype=float)
        return Timing(sizes, np.column_stack([measured(run, result) for result in ordered]))

    def starting_at(self, latency: Floats) -> Timing:
        first = np.minimum(latency, self.seconds[:, :1])
        return Timing(np.append(0, self.sizes), np.hstack([first, self.seconds]))

    def at(self, sizes: Floats) -> Floats:
        """Past the largest size, the line from the smallest through the largest goes on."""
        known, seconds = self.sizes, self.seconds
        if len(known) == 1:
            return seconds * (sizes / known[0] if known[0] else np.ones_like(sizes))
        weights = np.array([np.interp(sizes, known, unit) for unit in np.eye(len(known))])
        slope = np.maximum(seconds[:, -1:] - seconds[:, :1], 0) / (known[-1] - known[0])
        times: Floats = seconds @ weights + slope * np.maximum(sizes - known[-1], 0)
        return times


def size_of(result: Result) -> float:
    """A speed that a log gives without a size stands for a gigabyte."""
    return result.payload if result.size is None else result.size


class LackingError(Exception):
    """The run does not cover a step. The text completes "the run has no measurement of"."""


class Replayed:
    """The times of a run that replayed this very workload."""

    def __init__(self, run: Run, workload: Workload) -> None:
        job = job_of(workload)
        curves: dict[tuple[str, int], list[Result]] = defaultdict(list)
        self.gpus = replayed_on(run, job)
        for result in run.results:
            if job_in(result.curve) == job and (on := result.curve.on) == self.gpus[: len(on)]:
                curves[result.curve.mode, len(on)].append(result)
        self._timings = {key: Timing.of(run, results) for key, results in curves.items()}
        self.assumed: dict[str, None] = {}  # It has to assume nothing.

    def __bool__(self) -> bool:
        return bool(self._timings)

    def of(self, step: Step, gpus: int) -> dict[str, Floats]:
        """The time of doing it once, by route. Raises LackingError."""
        modes = _MODES[step.phase].items()
        found = {route: t for route, mode in modes if (t := self._timings.get((mode, gpus)))}
        if not found:
            phase = step.phase.replace("_", "-")
            raise LackingError(f"the {phase} phase on {words.counted(gpus, 'GPU')}")
        return {route: timing.at(step.size) for route, timing in found.items()}

    def covers(self, step: Step, gpus: int) -> NDArray[np.bool_]:
        """For each scale, whether the step is no larger than one that was replayed."""
        timings = [self._timings.get((mode, gpus)) for mode in _MODES[step.phase].values()]
        # Shapes are rounded for the replay.
        return step.size <= 1.1 * max(float(timing.sizes[-1]) for timing in timings if timing)
