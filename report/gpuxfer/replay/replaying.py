"""The workflow that says whether more GPUs pay for a job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpuxfer.judge.run import examine
from gpuxfer.measuring.options import BenchOptions
from gpuxfer.measuring.runner import Control, Runner, kept_in
from gpuxfer.model import Config, Finding, GpuxferError, Kind, RunReport, Verdict, in_order, words
from gpuxfer.model.words import parse_size
from gpuxfer.replay.measure import replay_on
from gpuxfer.replay.script import scales_to_replay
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
