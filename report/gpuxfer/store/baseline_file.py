"""The baseline file. docs/formats.md describes it."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from typing_extensions import Required, TypedDict

from gpuxfer.model import Evidence, Process, Run, Table
from gpuxfer.model.evidence import FORMAT
from gpuxfer.model.record import Record
from gpuxfer.model.table import Details
from gpuxfer.store.run_matrix import LEAST, MOST

_KEPT_CONTEXT = ("date", "host_name", "gpu", "gpuxfer_version", "gpuxfer_simulated")
_FIRST_RUN, _BETWEEN_RUNS, _LAST_RUN = '\n"runs": [\n{\n', "\n},\n{\n", "\n}\n]\n}"
_CASES = '\n "cases": '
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


class BaselineFile(Record):
    runs: list[StoredRun] = Field(min_length=1)


def runs_of(content: dict[str, Any], source: str) -> list[Run]:
    return [_run_of(stored, source) for stored in BaselineFile.model_validate(content).runs]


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


def text_of(runs: Sequence[Run]) -> str:
    """A run that is given twice is stored once."""
    header = json.dumps({"format": FORMAT, "kind": "baseline"})
    hardware = json.dumps(runs[-1].hardware.stored())
    body = ",\n".join(dict.fromkeys(map(_run_text, runs)))
    return f'{{\n"gpuxfer": {header},\n"hardware": {hardware},\n"runs": [\n{body}\n]\n}}\n'


def run_by_run(text: str, gpu_ids: Collection[str] | None) -> Iterator[str]:
    """The text with one of its runs at a time, which takes far less memory to parse.

    With `gpu_ids`, it gives only the runs of those GPUs, and then the last run of other GPUs. Only
    a run's own braces begin a line, as `text_of` writes them. Any other layout is left whole.
    """
    first, last = text.find(_FIRST_RUN), text.rfind(_LAST_RUN)
    start = first + len(_FIRST_RUN)
    if first < 0 or start >= last:
        yield text
        return
    head, tail, other = text[:start], text[last:], None
    while start <= last:
        end = found if (found := text.find(_BETWEEN_RUNS, start, last)) >= 0 else last
        facts_end = text.find(_CASES, start, end)
        ours = gpu_ids is None or any(
            text.find(f'"{gpu}"', start, facts_end) >= 0 for gpu in gpu_ids
        )
        if ours:
            yield head + text[start:end] + tail
        else:
            other = slice(start, end)
        start = end + len(_BETWEEN_RUNS)
    if other:
        yield head + text[other] + tail


def _run_text(run: Run) -> str:
    context = {key: run.context[key] for key in _KEPT_CONTEXT if key in run.context}
    evidence = run.evidence.model_dump(mode="json") if run.evidence else None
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
