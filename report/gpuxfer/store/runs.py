"""Writes a run as Google Benchmark JSON in which each repetition is one process."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from datetime import datetime, timezone
from itertools import count
from pathlib import Path
from typing import Any

from gpuxfer.read.google_benchmark import PROCESS_STAMP, RunBlock, StoredProcess
from gpuxfer.results.errors import InputError, blaming
from gpuxfer.results.evidence import FORMAT
from gpuxfer.results.run import Run
from gpuxfer.store.atomic import write_atomically


def write_run(run: Run, path: Path) -> None:
    block = RunBlock(
        format=FORMAT,
        kind="run",
        finished=not run.cut_short,
        recorded=run.recorded,
        failures=list(run.own_failures),
        processes=[
            StoredProcess(confirming=process.confirming, evidence=process.evidence)
            for process in run.processes
        ],
    )
    context = json.dumps({**run.context, PROCESS_STAMP: "processes"}, allow_nan=False)
    rows = ",\n".join(json.dumps(row, allow_nan=False) for row in _rows(run))
    write_atomically(
        path,
        f'{{\n"context": {context},\n"benchmarks": [\n{rows}\n],\n'
        f'"gpuxfer": {block.model_dump_json()}\n}}\n',
    )


def check_writable(path: Path) -> None:
    """Finds out before the measuring what would otherwise be found after it."""
    with blaming(path):
        if path.is_dir():
            raise InputError(f"{path}: is a folder, and a file is needed.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"{path}: no permission to write there.")


def new_run_path(results: Path) -> Path:
    """A file in a folder of its own, named for the time in UTC."""
    stamp = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H-%M-%SZ")
    with blaming(results):
        results.mkdir(parents=True, exist_ok=True)
        for attempt in count(1):
            folder = results / (stamp if attempt == 1 else f"{stamp}-{attempt}")
            try:
                folder.mkdir()
            except FileExistsError:
                continue
            break
    return folder / "run.json"


def _rows(run: Run) -> Iterator[dict[str, Any]]:
    failed = {f.name: f.message for f in run.failures if f.name and f.kind != "not_run"}
    for family, name in enumerate({**run.cases, **failed}):
        times = {i: p.seconds[name] for i, p in enumerate(run.processes) if name in p.seconds}
        for index, seconds in (times or {0: 0.0}).items():
            nanoseconds = float(f"{seconds * 1e9:.7g}")
            row: dict[str, Any] = {
                "name": f"{name}/manual_time",
                "family_index": family,
                "per_family_instance_index": 0,
                "run_name": f"{name}/manual_time",
                "run_type": "iteration",
                "repetitions": max(1, len(times)),
                "repetition_index": index,
                "threads": 1,
                "iterations": 1,
                # CPU time would mostly be that of verifying, so both hold the transfer's.
                "real_time": nanoseconds,
                "cpu_time": nanoseconds,
                "time_unit": "ns",
            }
            if not times:
                yield {**row, "error_occurred": True, "error_message": failed[name]}
                continue
            case = run.cases[name]
            extras = {
                "bytes_per_second": case.payload and round(case.payload) / nanoseconds * 1e9,
                "ceiling_gb_per_s": case.ceiling,
                "label": case.label,
            }
            yield {**row, **{key: value for key, value in extras.items() if value}}
