"""Accepted runs, as a baseline stores them. docs/formats.md describes the keys."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from typing_extensions import Required, TypedDict

from gpuxfer.model import Evidence, Hardware, Process, Run, Table, naming
from gpuxfer.model.record import Record
from gpuxfer.model.table import Details
from gpuxfer.store.run_file import documents
from gpuxfer.store.run_matrix import LEAST, MOST
from gpuxfer.store.upgrade import upgraded

FORMAT = 2  # Of baselines. In format 1, one file held the runs of every machine.
_KEPT_CONTEXT = ("date", "host_name", "gpu", "gpuxfer_version", "gpuxfer_simulated")
Positive = Annotated[float, Field(gt=LEAST, lt=MOST)]


class StoredCase(TypedDict, total=False):  # A fleet's baseline has too many for a model each.
    ns: Required[list[Positive | None]]  # One for each process.
    payload: Positive | None
    ceiling: Positive | None
    label: str
    scatter: Annotated[float, Field(ge=0, lt=1e3)] | None


class StoredRun(Record):
    context: dict[str, Any]
    evidence: Evidence | None
    cases: dict[str, StoredCase] = Field(min_length=1)


class _Content(Record):
    runs: list[StoredRun] = Field(min_length=1)


def runs_of(content: dict[str, Any], source: str) -> list[Run]:
    return [_run_of(stored, source) for stored in _Content.model_validate(content).runs]


def parsed(text: str, file: str, source: str) -> list[Run]:
    """An error names the `file`, and the runs name the `source`."""
    with naming(file):
        found = (run for content, _ in documents(text, file) for run in runs_of(content, source))
        return [*map(upgraded, found)]


def _run_of(stored: StoredRun, source: str) -> Run:
    count = max(len(case["ns"]) for case in stored.cases.values())
    measured = {name: case for name, case in stored.cases.items() if any(case["ns"])}
    details = {
        name: Details(
            case.get("payload") or 0,
            case.get("ceiling") or 0,
            case.get("label", ""),
            case.get("scatter") or 0,
        )
        for name, case in measured.items()
    }
    times = [case["ns"] + [None] * (count - len(case["ns"])) for case in measured.values()]
    seconds = np.array(times, float).reshape(len(measured), count).T.copy() / 1e9
    modes = stored.evidence.modes if stored.evidence else {}
    table = replace(Table.of([], details, modes), seconds=seconds)
    processes = tuple(
        Process(evidence=None if index else stored.evidence) for index in range(count)
    )
    return Run(source, table, processes, stored.context, from_baseline=True)


def head_of(hardware: Hardware) -> str:
    """How each of a baseline's files begins."""
    header = json.dumps({"format": FORMAT, "kind": "baseline"})
    return f'{{\n"gpuxfer": {header},\n"hardware": {json.dumps(hardware.stored())},\n'


def text_of(runs: Sequence[Run]) -> str:
    body = ",\n".join(map(_run_text, runs))
    return f'{head_of(runs[-1].hardware)}"runs": [\n{body}\n]\n}}\n'


def _run_text(run: Run) -> str:
    context = {key: run.context[key] for key in _KEPT_CONTEXT if key in run.context}
    evidence = run.evidence.model_dump(mode="json", exclude={"soak"}) if run.evidence else None
    cases = {case.name: _case(run.table, column) for column, case in enumerate(run.cases)}
    return (
        f'{{\n "context": {_spread(context, 0)},\n "evidence": {_spread(evidence, 4)},\n'
        f' "cases": {_spread(cases, 1)}\n}}'
    )


def _case(table: Table, column: int) -> dict[str, Any]:
    details, times = Details(*table.details.item(column)), table.seconds[:, column].tolist()
    extras = {
        "payload": float(f"{details.payload:.12g}"),
        "ceiling": float(f"{details.ceiling:.5g}"),
        "label": details.label,
        "scatter": len(times) < 3 and round(details.scatter, 5),
    }
    nanoseconds = [float(f"{seconds * 1e9:.6g}") if seconds > 0 else None for seconds in times]
    return {"ns": nanoseconds, **{key: value for key, value in extras.items() if value}}


def _spread(value: object, levels: int, indent: str = " ") -> str:
    """JSON with a line for each fact or case, so that a change makes a readable diff."""
    deeper = indent + " "
    if levels and isinstance(value, dict) and value:
        lines = []
        for key, item in value.items():
            left = min(levels - 1, 1 if key in ("modes", "skips") else levels)
            lines.append(f"{deeper}{json.dumps(key)}: {_spread(item, left, deeper)}")
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if levels and isinstance(value, list) and value and isinstance(value[0], dict):
        lines = [deeper + _spread(item, levels - 1, deeper) for item in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    return json.dumps(value)
