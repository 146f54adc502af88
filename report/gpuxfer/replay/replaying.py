"""Replays a workload on each number of GPUs, or predicts it, to say whether more GPUs pay."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpuxfer.judge.run import examine
from gpuxfer.measuring.options import BenchOptions
from gpuxfer.measuring.runner import Control, Runner, kept_in
from gpuxfer.model import (
    Config,
    Finding,
    GpuxferError,
    Kind,
    Process,
    Run,
    RunReport,
    Verdict,
    in_order,
    pooled,
    words,
)
from gpuxfer.model.words import parse_size
from gpuxfer.replay.pattern import job_of, scales_to_replay, script_of
from gpuxfer.replay.study import Study, study
from gpuxfer.replay.workload import Workload
from gpuxfer.store.folders import read_run

_SMALLER = "Free the GPUs' memory, or replay a smaller problem."


def predict(
    workload: Workload, path: Path, devices: Sequence[str], needed: int, config: Config
) -> tuple[RunReport, Study | None]:
    report = replace(examine(read_run(path), config), judges_speed=False)
    if report.verdict is Verdict.BROKEN or report.run.failures:
        return replace(report, judges_speed=True), None
    gpus = in_order(f"gpu{one.removeprefix('gpu')}" for one in devices)
    found = study(workload, report.run, gpus, predict=True)
    for count, what in found.answer.lacking.items():
        if count <= needed:
            needs = f"{workload.name} needs on {words.counted(count, 'GPU')}"
            raise GpuxferError(f"{path}: the run has no measurement of {what}, which {needs}.")
    return report, found


def replay(
    workload: Workload,
    options: BenchOptions,
    outputs: Sequence[Path],
    config: Config,
    control: Control,
) -> tuple[RunReport, Study | None]:
    try:
        scales = scales_to_replay(workload, options.profile, [*map(parse_size, options.sizes)])
    except ValueError as error:
        raise GpuxferError(f"--sizes: {error}.") from error
    with Runner(control).alone() as runner:
        machine = runner.ask(options.but(sizes=()), "--info")
        if machine.failures:
            return examine(machine, config), None
        gpus = workload.takes(machine.measured_gpus)
        run = replay_on(runner, options, workload, gpus, scales)
    report = examine(run, config) if run else RunReport()
    for path in outputs if report.run.cases else ():
        report = kept_in(report, path)
    if report.verdict is Verdict.BROKEN or report.run.failures:
        return report, None

    found, findings = study(workload, report.run, gpus, predict=False), [*report.findings]
    for count, what in found.answer.lacking.items():
        if count <= len(gpus):
            text = f"There is no measurement of {what}, because every size was skipped."
            findings.append(Finding(Kind.MISSING, Verdict.NO_VERDICT, text, remedy=_SMALLER))
        else:
            found.answer.lacking[count] = f"more GPUs than {words.listed(gpus, 8)}"
    return replace(report, findings=findings), found if found.answer.splits else None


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
