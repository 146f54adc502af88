"""The baseline file. docs/formats.md describes it."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import Field

from gpuxfer.read.google_benchmark import date_of
from gpuxfer.results.evidence import Evidence, Record
from gpuxfer.results.run import Case, Process, Run

Positive = Annotated[float, Field(gt=1e-30, lt=1e30)]


class StoredCase(Record):
    ns: list[Positive | None]  # One for each process.
    payload: Positive | None = None
    ceiling: Positive | None = None
    label: str = ""
    scatter: Annotated[float, Field(ge=0, lt=1e3)] | None = None


class StoredRun(Record):
    context: dict[str, Any]
    evidence: Evidence | None
    cases: dict[str, StoredCase] = Field(min_length=1)


class BaselineFile(Record):
    runs: list[StoredRun] = Field(min_length=1)


def runs_of(content: dict[str, Any], source: str) -> list[Run]:
    return [_run_of(stored, source) for stored in BaselineFile.model_validate(content).runs]


def _run_of(stored: StoredRun, source: str) -> Run:
    count = max(len(case.ns) for case in stored.cases.values())
    processes = [Process({}, evidence=None if i else stored.evidence) for i in range(count)]
    cases = {}
    for name, case in stored.cases.items():
        for process, nanoseconds in zip(processes, case.ns):
            if nanoseconds is not None:
                process.seconds[name] = nanoseconds / 1e9
                cases[name] = Case(case.payload, case.ceiling, case.label)
                if case.scatter is not None:
                    process.scatter[name] = case.scatter
    return Run(source, tuple(processes), cases, stored.context, date_of(stored.context))
