"""A sweep's folder: which nodes or pairs were asked, and what became of each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import ClassVar, Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, Field, field_validator

from gpuxfer.fleets.hosts import HostFiles
from gpuxfer.fleets.schedulers import SCHEDULERS
from gpuxfer.model import GpuxferError, naming
from gpuxfer.store.results_folder import new_folder
from gpuxfer.store.text import read_text, write_atomically

# Not .json files, which the commands that read a folder of runs would take for runs.
_FILE, _NETWORK_FILE = "sweep.state", "network.state"
Absence = Literal[
    "down", "died", "hung", "preempted", "cancelled", "refused", "silent", "unreadable", "busy",
    "pending", "evicted", "oom_killed", "unpullable", "out_of_service", "shared",
]  # fmt: skip
_NO_TURN = ("cancelled", "preempted", "evicted", "refused", "busy", "pending")
SECOND_ROUND = "round-2"
JOINT = "+"  # Between the names of a pair's nodes. No host name has it.


class Entry(BaseModel):
    job: str | None = None
    open: bool = False  # Whether the job was submitted, and has not been seen to end.
    run: str | None = None  # Within the sweep's folder, once there is a result.
    # Why there is none. The default holds for a job that nobody saw end.
    state: Absence = "cancelled"
    detail: str = "the sweep was stopped"
    blamed: list[str] = []  # Of a pair, the nodes that the cluster reports to have failed.
    gpus: int = 0  # How many the job asked for, if that is known.

    @property
    def waits(self) -> bool:
        """Whether the node has not had its turn. One that is down or hung has given its answer."""
        return not self.run and self.state in _NO_TURN


class _Sweep(BaseModel):
    name: ClassVar[str]  # Of its file.
    format: Literal[1] = 1
    started: AwareDatetime
    scheduler: str = "Slurm"
    where: str | None = None  # Which of the cluster's nodes it is of, as in "partition gpu".
    folder: Path = Field(default=Path(), exclude=True)

    @field_validator("scheduler")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in SCHEDULERS:
            raise ValueError(f"gpuxfer knows no scheduler named {name!r}")
        return name

    @property
    def file(self) -> Path:
        return self.folder / self.name

    def save(self) -> None:
        write_atomically(self.file, self.model_dump_json(indent=1))


class SweepState(_Sweep):
    name = _FILE
    measuring: list[str]
    nodes: dict[str, Entry] = {}

    def second_round(self) -> SweepState | None:
        """The jobs that measured its suspects again."""
        return next(_states_in(self.folder / SECOND_ROUND, SweepState, within=False), None)

    def result_of(self, node: str) -> Path | None:
        entry = self.nodes.get(node)
        path = self.folder / entry.run if entry and entry.run else None
        return path if path and path.exists() else None

    def files_of(self, node: str) -> HostFiles:
        """Under the cluster's name for the node."""
        entry, path = self.nodes[node], self.result_of(node)
        absence = ("silent", f"{entry.run} is gone") if entry.run else (entry.state, entry.detail)
        return HostFiles(node, (path,)) if path else HostFiles(node, (), absence=absence)


class NetworkState(_Sweep):
    name = _NETWORK_FILE
    nodes: dict[str, str | None]  # Each with why it took no job, if it could take none.
    out_of_service: list[str] = []  # Those of them that were taken out on purpose.
    # Only nodes of one kind are paired. Older sweeps did not record the kinds.
    kinds: list[list[str]] | None = None

    def folder_of(self, round_number: int) -> Path:
        return self.folder / f"round-{round_number}"

    def rounds(self) -> list[SweepState]:
        return [*sweeps_in(self.folder)][::-1]


_State = TypeVar("_State", bound=_Sweep)


def sweeps_in(folder: Path) -> Iterator[SweepState]:
    """The sweep that this folder is, or else those that it holds, newest first."""
    return _states_in(folder, SweepState, within=True)


def network_sweeps_in(folder: Path, *, within: bool) -> Iterator[NetworkState]:
    """The sweep of pairs that this folder is, or else those `within` it, newest first."""
    return _states_in(folder, NetworkState, within=within)


def state_in(folder: Path) -> SweepState | NetworkState | None:
    pairs = next(network_sweeps_in(folder, within=False), None)
    return pairs or next(_states_in(folder, SweepState, within=False), None)


def _states_in(folder: Path, kind: type[_State], *, within: bool) -> Iterator[_State]:
    with naming(folder):
        files = [*folder.glob(kind.name)]
        if within and not files:
            files = sorted(folder.glob(f"*/{kind.name}"), reverse=True)
    for file in filter(Path.is_file, files):
        with naming(file):
            state = kind.model_validate_json(read_text(file))
        yield state.model_copy(update={"folder": file.parent})


def with_open_jobs(results: Path) -> Iterator[SweepState]:
    """The sweeps, and the rounds of pairs, that did not see all their jobs end."""
    with naming(results):
        files = [*results.glob(f"*/{_FILE}"), *results.glob(f"*/round-*/{_FILE}")]
    for file in files:
        with suppress(GpuxferError):  # A damaged file of an old sweep must not stop a new one.
            states = sweeps_in(file.parent) if file.is_file() else ()
            yield from (one for one in states if any(entry.open for entry in one.nodes.values()))


def continued(
    results: Path, measuring: list[str], nodes: Sequence[str], max_age: timedelta
) -> SweepState:
    """The last such sweep if some of these nodes still wait for their turn in it, or a new one.

    Age counts from the start, by this machine's clock, so no result is older.
    """
    now = datetime.now(timezone.utc)
    for state in sweeps_in(results) if max_age else ():
        if not timedelta() <= now - state.started <= max_age:  # The clock may have been put back.
            break
        if state.measuring == measuring:
            if any(state.nodes[node].waits for node in nodes if node in state.nodes):
                return state
            break
    return SweepState(started=now, measuring=measuring, folder=new_folder(results))
