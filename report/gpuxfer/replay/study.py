"""The whole answer for a workload, from a replay of it or from any other run."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gpuxfer.choices import MOST_GPUS
from gpuxfer.model import Run, words
from gpuxfer.replay.answer import Answer, answer_for
from gpuxfer.replay.draws import ASSUMED_SPREAD, FEWEST_PROCESSES
from gpuxfer.replay.pattern import open_steps
from gpuxfer.replay.predict.curves import gpus_of
from gpuxfer.replay.predict.predicted import Predicted
from gpuxfer.replay.step_times import Replayed
from gpuxfer.replay.workload import Workload


@dataclass(frozen=True)
class Study:
    answer: Answer
    basis: str  # "replayed", "predicted" or "given".
    assumptions: list[str]  # About the job.
    assumed_figures: list[str]  # In place of what the run does not have.


def counts_of(workload: Workload, available: int) -> list[int]:
    """The numbers of GPUs to compare. Two are asked about even where there is only one."""
    given = {table.gpus for table in workload.measured if table.gpus}
    if not (workload.array or workload.copies):
        return sorted({1, *(given or {2})})
    most = workload.gpus or min(max(available, 2), workload.most_gpus)
    return sorted({*range(1, most + 1), *given})


def needs_replaying(workload: Workload) -> bool:
    return any(open_steps(workload, gpus, np.ones(1)) for gpus in counts_of(workload, MOST_GPUS))


def study(workload: Workload, run: Run, gpus: tuple[str, ...] = (), *, predict: bool) -> Study:
    replayed = Replayed(run, workload)
    gpus = replayed.gpus or gpus or gpus_of(run)
    costs = Predicted(run, workload, gpus) if predict and not replayed else replayed
    memory = min((gpu.memory for gpu in run.machine.gpus if gpu.name in gpus), default=0)
    answer = answer_for(workload, costs, counts_of(workload, len(gpus)), memory)

    about = list(_about_the_job(answer))
    if 0 < memory < (workload.size or 0):
        about.append(
            "The problem is assumed to fit on one GPU, although that has only "
            f"{words.rough_size(memory)}."
        )
    if replayed:
        about += _about_the_replay(answer, replayed)
    if 0 < len(run.processes) < FEWEST_PROCESSES:
        about.append(f"With so few launches, each time may be off by {2 * ASSUMED_SPREAD:.0%}.")
    basis = "replayed" if replayed else "predicted" if predict else "given"
    return Study(answer, basis, about, list(costs.assumed))


def _about_the_job(answer: Answer) -> Iterator[str]:
    workload = answer.workload
    compute = workload.compute
    shared = "divides evenly among the GPUs"
    if compute.efficiency != 1:
        shared = f"divides among the GPUs with {compute.efficiency:.0%} efficiency"
    grows = "in proportion to the size" if compute.growth == 1 else f"as size^{compute.growth:g}"
    yield f"The computation is not run. It is assumed that it {shared}, and grows {grows}."
    if any("exchange" in split.phases for split in answer.splits):
        yield "With overlap, the exchange and the computation take as long as the longer one."
    if workload.array:
        fixed = " except the fixed ones" if workload.array.fixed_axes else ""
        yield f"A larger problem is longer on every axis{fixed}, and has the same steps and halo."
    if workload.measured:
        yield (
            "The transfer times that the workload gives grow with their bytes. Its other times "
            "are fixed."
        )
    if workload.measured and not (workload.array or workload.copies):
        yield "A phase that the workload gives no time for takes none."


def _about_the_replay(answer: Answer, replayed: Replayed) -> Iterator[str]:
    scales = np.unique(np.append(answer.scales, 1))
    covered = np.ones_like(scales, dtype=bool)
    for split in answer.splits:
        for step in open_steps(answer.workload, split.gpus, scales):
            covered &= replayed.covers(step, split.gpus)
    if not covered.all():
        reach = scales[covered].max(initial=scales[0]) * (answer.workload.size or 0)
        yield (
            f"Past about {words.rough_size(reach)}, times are extrapolated in a straight line. "
            "--sizes replays larger problems, if they fit in half of the free memory."
        )
