"""Reads and writes Google Benchmark JSON: a gpuxfer run, one gpuxfer-bench process or any other."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from gpuxfer.model import Evidence, Failure, GpuxferError, Process, Run, Table
from gpuxfer.model.document import UNKNOWN_FORMAT
from gpuxfer.model.evidence import FORMAT
from gpuxfer.model.record import Record, file_name
from gpuxfer.store.rows import gather, lower_quartile
from gpuxfer.store.run_matrix import PROCESS_STAMP, Matrix
from gpuxfer.store.text import write_atomically


class _RunBlock(Record):
    format: int
    kind: Literal["run"]
    finished: bool
    recorded: bool = False
    failures: list[Failure]
    processes: list[Process]


def run_of(
    content: dict[str, Any], source: str, *, cut_short: bool, matrix: Matrix | None = None
) -> Run:
    """A `matrix` takes the place of the rows."""
    context, rows = content.get("context", {}), content.get("benchmarks")
    if not isinstance(rows, list) or not isinstance(context, dict):
        raise GpuxferError(f"{source}: {UNKNOWN_FORMAT}")
    if isinstance(program := context.get("executable"), str):
        context = context | {"executable": file_name(program)}
    block = _block_of(content.get("gpuxfer"))
    gathered = gather(rows, source, by_process=PROCESS_STAMP in context)

    stored = dict(enumerate(block.processes))
    numbers = sorted({*stored, *gathered.samples})
    about = [stored.get(number, Process()) for number in numbers]
    samples = [] if matrix else [gathered.samples[number] for number in numbers]
    times = [{k: lower_quartile(v) for k, v in some.items()} for some in samples]
    modes = {k: v for one in about if one.evidence for k, v in one.evidence.modes.items()}
    recorded = [failure for one in about if one.evidence for failure in one.evidence.failures]
    explained = {failure.name for failure in (*recorded, *block.failures)}
    errors = [
        Failure(kind="error", name=name, message=message)
        for name, message in gathered.errors.items()
        if name not in explained
    ]
    table = Table.of(times, (matrix or gathered).cases, modes)
    return Run(
        source=source,
        table=replace(table, seconds=matrix.seconds) if matrix else table,
        processes=tuple(about),
        context=context,
        cut_short=cut_short or not block.finished,
        own_failures=(*block.failures, *errors),
        recorded=block.recorded,
        skipped=gathered.skipped,
    )


def _block_of(raw: object) -> _RunBlock:
    if isinstance(raw, dict) and raw.get("kind") == "run":
        return _RunBlock.model_validate(raw)
    only = [] if raw is None else [Process(evidence=Evidence.model_validate(raw))]
    return _RunBlock(format=1, kind="run", finished=True, failures=[], processes=only)


def write_run(run: Run, path: Path) -> Path:
    """Each repetition in the file is one process."""
    block = _RunBlock(
        format=FORMAT,
        kind="run",
        finished=not run.cut_short,
        recorded=run.recorded,
        failures=list(run.own_failures),
        processes=list(run.processes),
    )
    context = json.dumps({**run.context, PROCESS_STAMP: "processes"}, allow_nan=False)
    rows = ",\n".join(json.dumps(row, allow_nan=False) for row in _rows(run))
    write_atomically(
        path,
        f'{{\n"context": {context},\n"benchmarks": [\n{rows}\n],\n'
        f'"gpuxfer": {block.model_dump_json()}\n}}\n',
    )
    return path


def _rows(run: Run) -> Iterator[dict[str, Any]]:
    for family, result in enumerate(run.results):
        column = run.table.seconds[:, family].tolist()
        times = {index: float(f"{s * 1e9:.7g}") for index, s in enumerate(column) if s > 0}
        for index, nanoseconds in times.items():
            extras = {
                "bytes_per_second": round(result.payload) / nanoseconds * 1e9,
                "ceiling_gb_per_s": result.ceiling,
                "label": result.label,
            }
            row = _row(result.case.name, family, len(times), index, nanoseconds)
            yield row | {key: value for key, value in extras.items() if value}
    failed = {f.name: f.message for f in run.failures if f.name and f.kind != "not_run"}
    unmeasured = [name for name in failed if name not in run.cases.column]
    for family, name in enumerate(unmeasured, len(run.cases)):
        yield _row(name, family, 1, 0, 0.0) | {
            "error_occurred": True,
            "error_message": failed[name],
        }


def _row(name: str, family: int, count: int, index: int, nanoseconds: float) -> dict[str, Any]:
    return {
        "name": f"{name}/manual_time",
        "family_index": family,
        "per_family_instance_index": 0,
        "run_name": f"{name}/manual_time",
        "run_type": "iteration",
        "repetitions": count,
        "repetition_index": index,
        "threads": 1,
        "iterations": 1,
        # CPU time would mostly be that of verifying, so both hold the transfer's.
        "real_time": nanoseconds,
        "cpu_time": nanoseconds,
        "time_unit": "ns",
    }
