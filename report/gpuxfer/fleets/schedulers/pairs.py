"""Jobs on pairs of Slurm's nodes, and the folder that keeps their rounds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from gpuxfer.fleets.schedulers.follower import Followed, Host
from gpuxfer.fleets.schedulers.slurm_follower import SlurmFollower
from gpuxfer.fleets.schedulers.state import Entry, SweepState, sweeps_in
from gpuxfer.model import naming
from gpuxfer.store.text import read_text, write_atomically

_FILE = "network.state"
JOINT = "+"  # Between the names of a pair's nodes. No host name has it.


class NetworkState(BaseModel):
    format: Literal[1] = 1
    started: AwareDatetime
    nodes: dict[str, str | None]  # Each with why it took no job, if it was out of service.
    folder: Path = Field(default=Path(), exclude=True)

    def save(self) -> None:
        write_atomically(self.folder / _FILE, self.model_dump_json(indent=1))

    def folder_of(self, round_number: int) -> Path:
        return self.folder / f"round-{round_number}"

    def rounds(self) -> list[SweepState]:
        return [*sweeps_in(self.folder)][::-1]


def network_sweeps_in(folder: Path, *, within: bool) -> Iterator[NetworkState]:
    """The sweep that this folder is, or else those `within` it, newest first."""
    with naming(folder):
        files = [*folder.glob(_FILE)] or sorted(folder.glob(f"*/{_FILE}"), reverse=True) * within
    for file in filter(Path.is_file, files):
        with naming(file):
            state = NetworkState.model_validate_json(read_text(file))
        yield state.model_copy(update={"folder": file.parent})


class PairFollower(SlurmFollower):
    _waits_for = "pairs"
    _pairs: Sequence[Host] = ()

    def play(self, state: SweepState, pairs: Sequence[tuple[Host, Host]]) -> None:
        """One round, whose jobs all run at once."""
        self._pairs = [
            one._replace(name=f"{one.name}{JOINT}{other.name}", members=(one.name, other.name))
            for one, other in pairs
        ]
        self._to_cancel.clear()
        self.run(state, self._pairs)

    def _refresh(self) -> None:
        super()._refresh()
        for pair in self._pairs:
            troubles = (self._hosts[node].trouble for node in self._out_of_service(pair.name))
            self._hosts[pair.name] = pair._replace(trouble=next(troubles, None))

    def _look(self, node: str, job: Followed, unanswered: str) -> Entry | None:
        entry = super()._look(node, job, unanswered)
        if entry and not entry.run and entry.state in ("down", "died"):
            entry.blamed = self._out_of_service(node)
        return entry

    def _out_of_service(self, pair: str) -> list[str]:
        known = [node for node in pair.split(JOINT) if node in self._hosts]
        return [node for node in known if self._hosts[node].trouble]
