"""Replays a workload on each number of GPUs."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpuxfer.measuring.options import BenchOptions
from gpuxfer.measuring.runner import Runner
from gpuxfer.model import Process, Run, pooled
from gpuxfer.replay.pattern import job_of
from gpuxfer.replay.script import script_of
from gpuxfer.replay.workload import Workload


def replay_on(
    runner: Runner,
    options: BenchOptions,
    workload: Workload,
    gpus: Sequence[str],
    scales: Sequence[float],
) -> Run | None:
    """Uses the first one, two and so on of `gpus`. None if the workload gives every time itself.

    Each number gets processes of its own, because a process can start its GPUs only once.
    """
    sides = []
    with tempfile.TemporaryDirectory() as folder:
        for count in range(1, len(gpus) + 1):
            if script := script_of(workload, count, scales):
                path = Path(folder, f"{count}.json")
                path.write_text(json.dumps(script))
                sides.append(
                    options.but(modes=(), sizes=(), devices=tuple(gpus[:count]), script=path)
                )
        if not sides:
            return None
        # A run's first process says which GPUs it covers, so the most come first.
        by_count = runner.take_turns(sides, "Replaying")[::-1]
    turns = range(max(map(len, by_count)))
    return pooled([_as_one([runs[n] for runs in by_count if runs[n:]], workload) for n in turns])


def _as_one(runs: Sequence[Run], workload: Workload) -> Run:
    """They have no case in common, so each case still has one process in each repetition."""
    run = pooled(runs)
    stored = workload.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    evidence = run.evidence and run.evidence.model_copy(
        update={"workloads": {job_of(workload): stored}}
    )
    table = replace(run.table, seconds=np.fmax.reduce(run.table.seconds)[None])
    return replace(run, table=table, processes=(Process(evidence=evidence),))
