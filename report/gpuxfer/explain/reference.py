"""Says how a machine without a baseline stands beside others of its GPU."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import median

from gpuxfer.judge.peers import BULK
from gpuxfer.results import words
from gpuxfer.results.run import Result, Run


def beside_references(run: Run, references: Sequence[Run]) -> str | None:
    """This is for orientation. Hosts differ too much for it to be a verdict."""
    models = {gpu.model for gpu in run.measured_gpus}
    alike = [other for other in references if {gpu.model for gpu in other.machine.gpus} == models]
    if run.simulated or not alike:
        return None
    theirs = [(other, result) for other in alike for result in other.results.values()]
    shares: dict[str, dict[int, list[float]]] = {}
    for result in run.results.values():
        mode = run.mode(result.curve.mode)
        if not mode or not mode.core or not mode.plain or (result.size or 0) < BULK:
            continue
        times = [
            r.seconds
            for other, r in theirs
            if _alike(r, result) and other.mode(r.curve.mode) == mode
        ]
        if times:
            by_size = shares.setdefault(result.curve.mode, {})
            by_size.setdefault(result.size or 0, []).append(median(times) / result.seconds)
    if not shares:
        return None
    told = ", ".join(f"{mode} {median(sizes[max(sizes)]):.0%}" for mode, sizes in shares.items())
    others = words.counted(len(alike), "reference machine")
    return f"Speed beside {others} with this GPU (hosts differ, so this is no verdict): {told}."


def _alike(a: Result, b: Result) -> bool:
    return a.curve.mode == b.curve.mode and a.size == b.size
