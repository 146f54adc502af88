"""Diagnoses of each node's network, in a job between nodes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.collectives import in_collectives
from gpuxfer.causes.situation import Diagnosis, Situation
from gpuxfer.model import Run, words
from gpuxfer.model.network import Member, Port


def diagnoses(situation: Situation) -> Iterator[Diagnosis]:
    """A port may serve storage, or be unused. So by itself, none fails a run."""
    return (replace(one, warns=True) for one in _of_the_job(situation))


def _of_the_job(situation: Situation) -> Iterator[Diagnosis]:
    members = [member for member in situation.run.machine.members if member.gpus]  # It started.
    before = situation.before.members if situation.before else []
    if members[1:]:
        over_tcp = [member for member in members if _fell_back(member)]
        if len(over_tcp) == len(members):
            yield _over_tcp(members[0], None)
        others = _fastest_ports([*members, *before])
        own = {member.name: member for member in before}
        for member in members:
            was = own.get(member.name)
            usual = {p.name: (situation.reference_has, p) for p in was.ports} if was else others
            yield from _of_its_ports(member, usual)
        if len(over_tcp) < len(members):
            yield from (_over_tcp(member, member.name) for member in over_tcp)


def of_a_node(member: Member, healthy: Sequence[Member]) -> Iterator[Diagnosis]:
    """Against nodes that are known to be healthy."""
    yield from _of_its_ports(member, _fastest_ports(healthy))
    if member.nccl.over_tcp and not any(other.nccl.over_tcp for other in healthy):
        yield _over_tcp(member, member.name)


def notes(run: Run) -> Iterator[str]:
    members = run.machine.members
    if members[1:]:
        networks = words.listed(member.nccl.network or "an unknown network" for member in members)
        names = words.listed((member.name for member in members), 16)
        yield f"The job ran on {names}. Between them, NCCL used {networks}."
    for fact, values in (
        ("driver", [member.driver for member in members]),
        ("NCCL", [member.nccl.version for member in members]),
    ):
        first = dict(reversed([*zip(values, members)]))
        if len(first.keys() - {None}) > 1:
            each = words.listed(f"{value} on {one.name}" for value, one in first.items() if value)
            yield f"The nodes have different {fact} versions: {each}."


def _fell_back(member: Member) -> bool:
    return member.nccl.over_tcp and any(port.rdma for port in member.ports)


def _over_tcp(member: Member, host: str | None) -> Diagnosis:
    ports = words.listed(f"{port.name} ({port})" for port in member.ports if port.rdma)
    unused = f", although {member.name} has the RDMA ports {ports}" if ports else ""
    return in_collectives(
        Cause.NCCL_OVER_TCP, f"NCCL used TCP on {host or 'every node'}{unused}.", host
    )


def _fastest_ports(members: Sequence[Member]) -> dict[str, tuple[str, Port]]:
    """By name, each with the words for whose it is."""
    ports = [(f"{member.name} has", port) for member in members for port in member.ports]
    ports.sort(key=lambda one: one[1].condition)
    return {port.name: (whose, port) for whose, port in ports}


def _of_its_ports(member: Member, usual: dict[str, tuple[str, Port]]) -> Iterator[Diagnosis]:
    name = member.name
    for whose, was in usual.values():
        port = member.port(was.name)
        if not was.up or not (was.rdma or (member.nccl.over_tcp and not _fell_back(member))):
            continue
        if not (port and port.up):
            state = "is missing" if port is None else f"is {port}"
            evidence = f"On {name}, port {was.name} {state}, and {whose} it at {was}."
            if port or was.rdma:  # Interfaces have other names on other nodes.
                yield in_collectives(Cause.NETWORK_PORT_DOWN, evidence, name)
        elif port.is_slower_than(was):
            evidence = f"On {name}, port {port.name} runs at {port}, and {whose} it at {was}."
            yield in_collectives(Cause.NETWORK_PORT_SLOW, evidence, name)
    for port in member.ports:
        if port.errors_in_words:
            evidence = f"On {name}, port {port.name} counted errors: {port.errors_in_words}."
            yield in_collectives(Cause.NETWORK_ERRORS, evidence, name)
