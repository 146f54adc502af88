"""This task's place in its job, from the launcher's variables."""

from __future__ import annotations

import os
import socket
from contextlib import suppress
from typing import NamedTuple

from gpuxfer.measuring.options import BenchOptions
from gpuxfer.model import GpuxferError
from gpuxfer.model.settings import expanded


class Launcher(NamedTuple):
    """The names of the variables that it sets."""

    rank: str
    size: str
    job: tuple[str, ...]  # These are the same in all of a job's tasks, and differ between jobs.


# The innermost launcher comes first, as srun may start torchrun or mpirun's daemons.
LAUNCHERS = (
    Launcher("RANK", "WORLD_SIZE", ("TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT")),
    Launcher(
        "OMPI_COMM_WORLD_RANK",
        "OMPI_COMM_WORLD_SIZE",
        ("PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"),
    ),
    Launcher("PMI_RANK", "PMI_SIZE", ("SLURM_JOB_ID", "SLURM_STEP_ID", "PBS_JOBID", "LSB_JOBID")),
    # A batch script has SLURM_NTASKS without a step.
    Launcher("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ("SLURM_JOB_ID", "SLURM_STEP_ID")),
)


class Place(NamedTuple):
    task: int
    tasks: int
    job: str
    node: str
    gpus: str  # Tasks of one node that have this in common see the same GPUs.
    nodes: list[str]  # Each task's, where the launcher tells.


def place_of(options: BenchOptions) -> Place | None:
    """None for a task that measures by itself, as all do that name no collective."""
    environment = os.environ
    launcher = next((one for one in LAUNCHERS if environment.keys() >= {one.rank, one.size}), None)
    collective = [mode.startswith("nccl_") for mode in options.modes]
    if not (launcher and any(collective)):
        return None
    names = launcher.rank, launcher.size
    told = " and ".join(f"{name} is {environment[name]!r}" for name in names)
    task, tasks = (int(v) if (v := environment[name]).isdecimal() else -1 for name in names)
    if not 0 <= task < tasks:
        raise GpuxferError(f"The launcher's variables do not say which rank this task is: {told}.")
    if tasks == 1:
        return None
    if not all(collective):
        raise GpuxferError(
            f"The launcher started {tasks:,} tasks, and only collectives can run across tasks. "
            "Name only nccl_* modes, or name none of them to let each task measure by itself."
        )
    node = options.node_name or environment.get("NCCL_HOSTID") or environment.get("SLURMD_NODENAME")
    by_srun = environment.get("SLURM_STEP_NUM_TASKS") == str(tasks)  # It may set PMI_RANK too.
    own_gpus = by_srun and "SLURM_GPUS_PER_TASK" in environment
    nodes: list[str] = []
    with suppress(KeyError, GpuxferError):
        nodes = expanded(environment["SLURM_STEP_NODELIST"])
    return Place(
        task,
        tasks,
        job=" ".join(environment.get(name, "") for name in launcher.job),
        node=node or socket.gethostname(),
        gpus=f"task {task}" if own_gpus else environment.get("CUDA_VISIBLE_DEVICES", "all"),
        nodes=nodes if len(nodes) == tasks else [],
    )
