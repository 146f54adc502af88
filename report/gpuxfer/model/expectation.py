"""The [expect] tables, in which the user says what a machine should be."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from gpuxfer.model.cases import Result
from gpuxfer.model.errors import GpuxferError
from gpuxfer.model.settings import Items, Strict, expanded, host_forms
from gpuxfer.model.traits import traits_of
from gpuxfer.model.words import parse_size

SPEEDS = ("gb_per_s", "bus_gb_per_s", "network_bus_gb_per_s")  # The keys that go by mode.
Count = Annotated[int, Field(ge=1, le=10_000, strict=True)]


Speed = Annotated[float, Field(gt=0, lt=1e9)]


@cache
def _modes_with_a_speed() -> frozenset[str]:
    lines = Path(__file__).with_name("modes.txt").read_text().splitlines()
    return frozenset(mode for line in lines if line[:1] != "#" for mode in line.split())


def _only_in_logs(mode: str, collectives: set[str]) -> bool:
    """A collective that a log leaves open, or a test that keeps nvbandwidth's name."""
    either = [f"nccl_{one}" for one in mode.removeprefix("nccl_").split("_or_")]
    return (mode.startswith("nccl_") and collectives.issuperset(either)) or bool(
        re.fullmatch(r"nccl_alltoallv|(?:multinode_\w+|\w+_bidirectional_memcpy)_(?:ce|sm)", mode)
    )


def _memory(given: object) -> int:
    count = parse_size(given, 2**50)
    if count < 2**20:  # Every machine would have that much.
        raise ValueError(f'{given!r} is less than 1 MiB. Write it with a unit, as in "79 GiB"')
    return count


def _hosts(given: object) -> frozenset[str]:
    try:
        return frozenset(
            expanded(",".join(map(str, given if isinstance(given, list) else [given])))
        )
    except GpuxferError as error:
        raise ValueError(str(error).rstrip(".")) from error


def _versions(given: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in given:
        if not re.fullmatch(r"[\d.*?\[\]-]+", pattern):
            raise ValueError(f'{pattern!r} is not a version such as "580" or "580.95.05"')
    return given


Memory = Annotated[int, BeforeValidator(_memory)]


class Expectation(Strict):
    """The least that the machine should have. Links are those of each GPU."""

    host: Annotated[frozenset[str], BeforeValidator(_hosts)] | None = None
    gpus: Count | None = None
    model: Items | None = None
    gpu_memory: Memory | None = None
    host_memory: Memory | None = None
    driver: Annotated[Items, AfterValidator(_versions)] | None = None
    ports: Count | None = None  # Active RDMA ports.
    port_gbit_per_s: Speed | None = None
    pcie_generation: int | None = Field(default=None, ge=1, le=6, strict=True)
    pcie_width: Literal[1, 2, 4, 8, 16, 32, None] = None
    nvlinks: int | None = Field(default=None, ge=0, le=10_000, strict=True)
    peer_access: bool | None = None
    gb_per_s: dict[str, Speed] = {}  # By mode.
    bus_gb_per_s: dict[str, Speed] = {}
    network_bus_gb_per_s: dict[str, Speed] = {}  # Of collectives between nodes.

    @cached_property
    def _patterns(self) -> list[str]:
        return [name for name in self.host or () if "*" in name or "?" in name]

    def applies_on(self, host: str) -> bool:
        return self.host is None or any(
            name in self.host or any(fnmatchcase(name, pattern) for pattern in self._patterns)
            for name in host_forms(host)
        )

    def allows_model(self, model: str) -> bool:
        return not self.model or any(fnmatchcase(model.lower(), one.lower()) for one in self.model)

    def allows_driver(self, version: str) -> bool:
        """A branch, such as 580, stands for all its releases."""
        return not self.driver or any(fnmatchcase(f"{version}.", f"{v}.*") for v in self.driver)

    @property
    def modes(self) -> tuple[str, ...]:
        """Those that one machine must show."""
        return tuple(self.gb_per_s | self.bus_gb_per_s)

    def check_modes(self, further: set[str]) -> None:
        every = _modes_with_a_speed() | further
        collectives = {mode for mode in every if traits_of(mode, {}).collective}
        for key in SPEEDS:
            known, kind = (every, "mode") if key == "gb_per_s" else (collectives, "collective")
            for mode in (mode for mode in getattr(self, key) if mode not in known):
                if _only_in_logs(mode, collectives) and (key == "gb_per_s" or "nccl" in mode):
                    continue
                near = get_close_matches(mode, known, 1, 0.8)
                advice = "`gpuxfer run --modes '*' --list` shows the modes."
                if mode in every:
                    advice = "Put it under gb_per_s."
                elif set(mode) & set("*?["):
                    advice = "Name each one in full."
                elif near:
                    advice = f"Did you mean {near[0]}?"
                raise GpuxferError(
                    f"In [expect], {key} names {mode!r}, which is not a {kind} that measures "
                    f"bandwidth. {advice}"
                )

    def least(self, result: Result) -> float:
        """In the terms of its `gb_per_s`, or 0 if nothing is asked of its mode."""
        curve, bus = result.curve, result.bus_gb_per_s
        between = (curve.nodes or 1) > 1
        # Some of a machine's GPUs, or several machines, do not reach what the whole machine does.
        asked = self.network_bus_gb_per_s if between else {} if curve.on else self.bus_gb_per_s
        if curve.tool and curve.nodes is None:  # A log without its list of devices may be either.
            asked = self.network_bus_gb_per_s | asked
        of_the_bus = asked.get(curve.mode, 0) * result.gb_per_s / bus if bus else 0
        return max(self.gb_per_s.get(curve.mode, 0), of_the_bus)


Tables = Annotated[
    tuple[Expectation, ...], BeforeValidator(lambda one: one if isinstance(one, list) else [one])
]


def combined(tables: Sequence[Expectation]) -> Expectation:
    """A later table overrides the keys, and the modes, that it names."""
    keys: dict[str, Any] = {}
    for table in tables:
        for key in table.model_fields_set - {"host"}:
            value = getattr(table, key)
            keys[key] = keys.get(key, {}) | value if isinstance(value, dict) else value
    return Expectation.model_construct(**keys)
