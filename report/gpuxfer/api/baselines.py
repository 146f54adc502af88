"""The workflows on baselines."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from gpuxfer.analysis.align import baseline_for
from gpuxfer.api.arguments import AnyPath, Place, place, read_config
from gpuxfer.diagnose.causes import Cause
from gpuxfer.diagnose.missing import missing_gpus
from gpuxfer.io import baselines as store
from gpuxfer.io.folders import read_runs
from gpuxfer.judge.run import examine
from gpuxfer.model import GpuxferError, Run, RunReport, Verdict, pooled, words
from gpuxfer.replay.guard import without_older_replays


def accept(
    *files: AnyPath,
    add: bool = False,
    fewer_gpus: bool = False,
    baselines: Place = None,
    config: Place = None,
) -> RunReport:
    """Makes these runs the baseline of their hardware, unless the report tells of a fault."""
    rules, folder = read_config(config), place("baselines", baselines)
    runs = read_runs(map(Path, files))
    if not runs:
        raise GpuxferError("Name the runs to accept.")
    if len({run.hardware for run in runs}) > 1:
        told = words.listed(run.hardware.with_cpu for run in runs)
        raise GpuxferError(f"The files are of different hardware ({told}). Accept each by itself.")
    stored = [] if fewer_gpus else store.all_runs(folder)
    for run in runs:
        report, baseline = examine(run, rules), baseline_for(run, stored)
        if baseline and not any(finding.cause is Cause.GPU_MISSING for finding in report.findings):
            report = replace(
                report, findings=[*report.findings, *missing_gpus(run, baseline.absent)]
            )
        if report.verdict is not Verdict.PASS:
            return report.plus(f"Refused {run.source}, so that this does not become the norm.")
        if not run.cases:
            raise GpuxferError(f"{run.source}: holds no figure, so it cannot be a baseline.")

    whole = pooled(runs)

    def keep(before: list[Run]) -> list[Run]:
        return (
            before if add else without_older_replays(before, whole) if whole.only_scripted else []
        )

    path, before = store.save(folder, runs, keep)
    how = f"{'added to' if add else 'in place of'} {words.counted(before, 'run')}"
    how = "beside the baseline's other cases" if whole.only_scripted and not add else how
    note = f"Accepted {words.counted(len(runs), 'run')}{', ' + how if before else ''}."
    return RunReport(run=whole).plus(note, baseline=path)


def show_baseline(name: str | None, baselines: Place) -> RunReport:
    folder = place("baselines", baselines)
    stored = store.load(folder)
    chosen = [path for path in stored if Path(name or "").name.lower() in path.name.lower()]
    if not chosen:
        raise GpuxferError(f"{folder}: holds no baseline{f' named {name}' if name else ''}.")
    if chosen[1:]:
        raise GpuxferError(f"{folder}: name one of {words.listed((p.name for p in chosen), 8)}.")
    runs = stored[chosen[0]]
    report = RunReport(judges_speed=False, run=pooled(runs))
    return report.plus(f"Made of {words.counted(len(runs), 'run')}.", baseline=chosen[0])
