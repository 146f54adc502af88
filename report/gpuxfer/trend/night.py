"""The little that a trend needs of a run, so that a year of them fits in memory."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from gpuxfer.explain.failures import failure_findings
from gpuxfer.judge.statistics import Floats
from gpuxfer.results.evidence import Machine, Mode, Record
from gpuxfer.results.hardware import Hardware, hardware_of
from gpuxfer.results.outcome import Verdict
from gpuxfer.results.run import Run

# What a file without evidence may say of its software, in its context.
_SOFTWARE = ("driver", "cuda", "toolkit", "kernel", "rocm")


class Fault(Record):
    kind: str
    mode: str | None
    devices: tuple[str, ...]
    cause: str | None
    message: str


class Facts(Record):
    date: datetime | None
    host: str | None
    hardware: Hardware
    machine: Machine
    modes: dict[str, Mode]
    software: dict[str, str]
    faults: list[Fault]

    @property
    def disturbed(self) -> bool:
        return any(gpu.disturbance for gpu in self.machine.gpus)

    @property
    def identity(self) -> frozenset[str]:
        """Cloud runners share a host name, so it counts only where there are no GPU ids."""
        return frozenset([gpu.id for gpu in self.machine.gpus] or [self.host or ""])


@dataclass(frozen=True)
class Night:
    source: str
    facts: Facts
    names: tuple[str, ...]
    seconds: Floats
    payloads: Floats  # NaN where a case moves no bytes.


def night_of(run: Run) -> Night:
    results = run.results.values()
    facts = Facts(
        date=run.date,
        host=run.host,
        hardware=hardware_of(run),
        machine=run.machine,
        modes=run.evidence.modes if run.evidence else {},
        software={
            key: str(value)
            for key, value in run.context.items()
            if any(word in key.lower() for word in _SOFTWARE)
        },
        faults=[
            Fault(kind=f.kind, mode=f.mode, devices=f.devices, cause=f.cause, message=f.message)
            for f in failure_findings(run)
            if f.verdict is Verdict.BROKEN
        ],
    )
    return Night(
        run.source,
        facts,
        tuple(run.results),
        np.array([result.seconds for result in results]),
        np.array([result.case.payload or math.nan for result in results]),
    )
