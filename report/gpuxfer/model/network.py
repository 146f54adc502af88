"""What a run knows of NCCL, and of each node in a job of several processes."""

from __future__ import annotations

from collections.abc import Sequence

from gpuxfer.model import words
from gpuxfer.model.record import Counting, FileName, Integer, NcclVariables, Record, errors_after

REMOTE_ERROR = 6  # ncclRemoteError: another rank has gone, or the network has failed.
_MOST_NODES_IN_A_NAME = 4


class Nccl(Record):
    """The library, and the ways that it chose to move the bytes."""

    version: str | None = None
    path: FileName | None = None
    variables: NcclVariables | None = None
    network: str | None = None  # As NCCL names it, such as IB or Socket.
    nvls: bool | None = None
    peer_access: bool | None = None  # Whether every connection within a node is direct.
    gpudirect: bool | None = None  # Whether every one between nodes bypasses the host's memory.
    any_gpudirect: bool | None = None  # Whether any does. Healthy machines may use it only one way.
    adapters: dict[str, list[str]] | None = None  # The RDMA devices that it found, by host.

    @property
    def over_tcp(self) -> bool:
        return "Socket" in (self.network or "")


class Port(Counting):
    name: str
    rdma: bool = False
    adapter: str | None = None  # The model of its card, as a board id.
    link_layer: str | None = None
    state: str | None = None
    gbit_per_s: float | None = None

    @property
    def up(self) -> bool:
        return self.state in ("active", "up")

    @property
    def condition(self) -> tuple[bool, float]:
        """Orders ports from worst to best."""
        return self.up, self.gbit_per_s or 0

    @property
    def errors_in_words(self) -> str:
        """Those of the run. It is empty if there were none."""
        return words.listed(f"{n:,} in {what}" for what, n in self.new_errors.items() if n)

    def is_slower_than(self, other: Port) -> bool:
        """Where both are up, and their rates are known."""
        return self.up and other.up and 0 < (self.gbit_per_s or 0) < (other.gbit_per_s or 0)

    def __str__(self) -> str:
        known = self.up and self.gbit_per_s
        return f"{self.gbit_per_s:g} Gb/s" if known else self.state or "unknown"


class Member(Record):
    """A node of the job."""

    name: str
    tasks: Integer = 1  # Its processes.
    gpus: list[str] = []  # The model of each of its ranks.
    driver: str | None = None
    nccl: Nccl = Nccl()
    ports: list[Port] = []
    disturbance: str | None = None

    def port(self, name: str) -> Port | None:
        return next((port for port in self.ports if port.name == name), None)


def name_of_a_job(nodes: Sequence[str]) -> str:
    brief = [nodes[0], f"{len(nodes) - 1}_more"]
    return "+".join(brief if nodes[_MOST_NODES_IN_A_NAME:] else nodes)


def merged_members(sightings: Sequence[Sequence[Member]]) -> list[Member]:
    """One account of each node, from those of several repetitions."""
    by_name: dict[str, list[Member]] = {}
    for member in (member for members in sightings for member in members):
        by_name.setdefault(member.name, []).append(member)
    return [_merged(seen) for seen in by_name.values()]


def merged_ports(sightings: Sequence[Sequence[Port]]) -> list[Port]:
    """Each at its worst."""
    ports = []
    for first in sightings[0]:
        some = [port for ports_seen in sightings for port in ports_seen if port.name == first.name]
        worst = min(some, key=lambda port: port.condition)
        counts = {"errors_before": first.errors_before, "errors_after": errors_after(some)}
        ports.append(worst.model_copy(update=counts))
    return ports


def _merged(seen: Sequence[Member]) -> Member:
    ports = merged_ports([member.ports for member in seen])
    disturbance = next((member.disturbance for member in seen if member.disturbance), None)
    return seen[0].model_copy(update={"ports": ports, "disturbance": disturbance})
