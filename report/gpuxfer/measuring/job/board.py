"""How a job's tasks find each other: by the launcher's variables, and in a shared folder.

Each task keeps one note there, and reads the others'. A note quotes the token of the one that it
answers, so what an earlier job left is never believed. Silence is timed by the reader's own clock,
as the nodes' clocks may differ.
"""

from __future__ import annotations

import hashlib
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from gpuxfer.measuring.lock import lock_path
from gpuxfer.measuring.options import BenchOptions
from gpuxfer.model import Failure, GpuxferError
from gpuxfer.model.settings import expanded
from gpuxfer.store.text import write_atomically

SHORTEST_PAUSE = 0.05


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


class TaskPlace(NamedTuple):
    task: int
    tasks: int
    job: str
    node: str
    gpus: str  # Tasks of one node that have this in common see the same GPUs.
    nodes: list[str]  # Each task's, where the launcher tells.

    def folder_in(self, base: Path) -> Path:
        """Of the job's board."""
        key = hashlib.sha256(f"{self.job} {self.tasks}".encode(errors="replace")).hexdigest()
        return base / f".gpuxfer-job-{key[:12]}"


def place_of(options: BenchOptions) -> TaskPlace | None:
    """This task's place in its job, from the launcher's variables.

    It is None for a task that measures by itself, as all do that name no collective.
    """
    environment = os.environ
    launcher = next((one for one in LAUNCHERS if environment.keys() >= {one.rank, one.size}), None)
    collective = [mode.startswith("nccl_") for mode in options.modes]
    if not (launcher and any(collective)):
        return None
    names = launcher.rank, launcher.size
    values = " and ".join(f"{name} is {environment[name]!r}" for name in names)
    task, tasks = (int(v) if (v := environment[name]).isdecimal() else -1 for name in names)
    if not 0 <= task < tasks:
        raise GpuxferError(
            f"The launcher's variables do not say which rank this task is: {values}."
        )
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
    return TaskPlace(
        task,
        tasks,
        job=" ".join(environment.get(name, "") for name in launcher.job),
        node=node or socket.gethostname(),
        gpus=f"task {task}" if own_gpus else environment.get("CUDA_VISIBLE_DEVICES", "all"),
        nodes=nodes if len(nodes) == tasks else [],
    )


class Order(BaseModel):
    """One repetition, for every task."""

    number: int
    choices: dict[str, Any]
    stop: bool = False


class Seat(BaseModel):
    token: str
    locks: bool
    flags: list[str]  # For gpuxfer-bench.


class Note(BaseModel):
    token: str
    beat: int = 0
    node: str
    gpus: str
    host: str  # A container has its own, and with it its own loopback.
    lock: str  # Tasks with the same host and lock take it once.
    answers: str = ""  # The first task's token.
    ready: bool = False  # Whether it has its node's lock, or needs none.
    done: int = -1  # The last order whose result it has written.
    left: bool = False
    # The rest is the first task's alone.
    roster: list[Seat] = []
    order: Order | None = None
    status: int | None = None  # What every task is to exit with.


class Board:
    def __init__(self, folder: Path, place: TaskPlace, deadline: float) -> None:
        self.folder, self.place, self.deadline = folder, place, deadline
        where = {"node": place.node, "host": socket.gethostname(), "lock": lock_path()}
        self.mine = Note.model_validate(
            {"token": secrets.token_hex(8), "gpus": place.gpus, **where}
        )
        self.notes: dict[int, Note] = {}
        self._began = time.monotonic()
        self._heard: dict[int, float] = {}
        self._writing, self._closed = threading.Lock(), threading.Event()
        self.post()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def post(self, **changes: object) -> None:
        with self._writing:
            self.mine = self.mine.model_copy(update={**changes, "beat": self.mine.beat + 1})
            write_atomically(self.folder / f"task-{self.place.task}", self.mine.model_dump_json())

    def close(self) -> None:
        self._closed.set()
        self._heart.join()

    def look(self, tasks: Iterable[int]) -> None:
        present = self.listing(self.folder)
        for task in (task for task in tasks if f"task-{task}" in present):
            with suppress(OSError, ValueError):
                note = Note.model_validate_json((self.folder / f"task-{task}").read_bytes())
                if note != self.notes.get(task):
                    self.notes[task], self._heard[task] = note, time.monotonic()

    @staticmethod
    def listing(folder: Path) -> set[str]:
        """Listing a folder makes NFS look again, where it would go by what it remembers."""
        try:
            return set(os.listdir(folder))  # noqa: PTH208
        except OSError:
            return set()

    @property
    def overdue(self) -> bool:
        """Whether every task should have arrived by now."""
        return time.monotonic() - self._began > self.deadline

    def is_silent(self, task: int) -> bool:
        """After half of the deadline, which leaves the other half for ending the job."""
        return time.monotonic() - self._heard[task] > self.deadline / 2

    def repetition(self, token: str, number: int) -> Path:
        return self.folder / f"{token}-{number}"

    def name_of(self, task: int) -> str:
        node = self.node_of(task)
        return f"rank {task}" + (f" on {node}" if node else "")

    def node_of(self, task: int) -> str | None:
        if self.place.nodes and task not in self.notes:
            return self.place.nodes[task]
        return self.notes[task].node if task in self.notes else None

    def absence(self, task: int, *, arrived: bool) -> Failure:
        what = f"left the job, and gave no sign of life for {self.deadline / 2:g} s"
        if not arrived:
            what = (
                f"did not arrive within {self.deadline:g} s. Every task must be given the same "
                "command, and reach the folder to which it writes the run"
            )
        message = f"{self.name_of(task)} {what}"
        return Failure(kind="error", message=message, node=self.node_of(task), lost=True)

    def _beat(self) -> None:
        while not self._closed.wait(min(self.deadline / 10, 1)):
            with suppress(GpuxferError):  # The others will notice, if it lasts.
                self.post()
