"""Warnings about a node whose GPUs or RDMA ports are not all alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpuxfer.causes.catalogue import Cause
from gpuxfer.model import Finding, Gpu, Kind, Machine, Run, words
from gpuxfer.model.network import Port

_SAME_MEMORY = 0.98  # Drivers and retired pages keep back a little, and ECC on GDDR about 6%.


def inventory_warnings(run: Run, before: Machine | None) -> Iterator[Finding]:
    """What the baseline has too is taken to be meant."""
    machine = run.machine
    if not run.knows.links:
        return
    kinds = _kinds_of(machine.gpus)
    if len(kinds) > max(len(_kinds_of(before.gpus)) if before else 0, 1):
        yield _mixed(kinds)
    ports = [port for port in machine.ports or [] if port.rdma]
    yield from _port_warnings(ports, {p.name: p for p in (before and before.ports) or []})


def _kinds_of(gpus: Sequence[Gpu]) -> list[list[Gpu]]:
    """By model and memory, the most common first. MIG instances may differ in both."""
    kinds: list[list[Gpu]] = []
    for gpu in sorted((gpu for gpu in gpus if not gpu.mig), key=lambda g: (g.model, -g.memory)):
        first = kinds[-1][0] if kinds else None
        if first and first.model == gpu.model and gpu.memory >= _SAME_MEMORY * first.memory:
            kinds[-1].append(gpu)
        else:
            kinds.append([gpu])
    return sorted(kinds, key=len, reverse=True)


def _mixed(kinds: Sequence[Sequence[Gpu]]) -> Finding:
    each = "; ".join(
        f"{words.listed(sorted(gpu.name for gpu in some), 8)}: {some[0].model} with "
        f"{words.rough_size(some[0].memory)}"
        for some in kinds
    )
    odd = [gpu.name for some in kinds[1:] for gpu in some]
    return Cause.MIXED_GPUS.finding(Kind.WARNING, f"The GPUs are not all alike ({each}).", odd)


def _port_warnings(ports: Sequence[Port], before: dict[str, Port]) -> Iterator[Finding]:
    """Cards for storage are often slower, so only those of one model and link layer compare."""
    seen: dict[Cause, list[str]] = defaultdict(list)
    for port in ports:
        alike = (p for p in ports if (p.adapter, p.link_layer) == (port.adapter, port.link_layer))
        usual = before.get(port.name) or max(alike, key=lambda one: one.condition)
        whose = "the baseline had it" if port.name in before else f"{usual.name} is"
        if usual.up and not port.up:
            seen[Cause.NETWORK_PORT_DOWN].append(
                f"Port {port.name} is {port}, and {whose} at {usual}."
            )
        elif port.is_slower_than(usual):
            seen[Cause.NETWORK_PORT_SLOW].append(
                f"Port {port.name} runs at {port}, and {whose} at {usual}."
            )
        if port.errors_in_words:
            seen[Cause.NETWORK_ERRORS].append(
                f"Port {port.name} counted errors during the run: {port.errors_in_words}."
            )
    present = {port.name for port in ports}
    if gone := [
        name for name, was in before.items() if was.rdma and was.up and name not in present
    ]:
        seen[Cause.NETWORK_PORT_DOWN].append(
            f"Of the baseline's ports, this run lacks {words.listed(gone, 8)}."
        )
    for cause, sentences in seen.items():
        yield cause.finding(Kind.WARNING, " ".join(sentences)).as_warning()
