"""The workflows on baselines."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.steadiness import baseline_warnings
from gpuxfer.judge import acceptance
from gpuxfer.measuring.confirm import places
from gpuxfer.model import (
    Config,
    Finding,
    GpuxferError,
    Hardware,
    Run,
    RunReport,
    Verdict,
    pooled,
    words,
)
from gpuxfer.replay.guard import without_older_replays
from gpuxfer.store import baselines as store
from gpuxfer.store.folders import read_runs
from gpuxfer.store.places import AnyPath, Place, place, read_config

_FORCE = "--force accepts the run anyway, but later checks will then miss smaller slowdowns."
_FEWER_GPUS = "If the machine is meant to have fewer GPUs, add --fewer-gpus."
_WITHOUT_ADD = "To take this speed as the new normal, accept the run without --add."
_WITH_ADD = "To accept the run and keep everything that the baseline has, give --add."


def accept(
    *files: AnyPath,
    add: bool = False,
    fewer_gpus: bool = False,
    force: bool = False,
    baselines: Place = None,
    config: Place = None,
) -> RunReport:
    """Makes these runs the baseline of their hardware, unless the report says why not.

    `force` accepts what would blind the baseline: a slower run with `add`, an unsteady one, one
    from a loaded host, or the loss of cases or of other machines' runs.
    """
    rules, folder = read_config(config, expecting=True), place("baselines", baselines)
    runs = read_runs(map(Path, files))
    if not runs:
        raise GpuxferError("Name the runs to accept.")
    if len({run.hardware for run in runs}) > 1:
        kinds = words.listed(run.hardware.with_cpu for run in runs)
        raise GpuxferError(
            f"The files are of different hardware ({kinds}). Accept each hardware's files "
            "separately."
        )
    # A refusal makes no folder.
    if not folder.exists() and (refusal := _faulty(runs, [], rules, force, fewer_gpus)):
        return refusal
    with store.changing(folder) as stored:
        known = [run for some in stored.values() for run in some]
        path, before = store.baseline_in(folder, stored, runs[0].hardware)
        refusal = _faulty(runs, known, rules, force, fewer_gpus)
        return refusal or _saved(runs, path, before, rules, add, force)


def _faulty(
    runs: Sequence[Run], known: Sequence[Run], rules: Config, force: bool, fewer_gpus: bool
) -> RunReport | None:
    for run in runs:
        report = acceptance.by_itself(run, known, rules, force=force, fewer=fewer_gpus)
        if report.verdict is not Verdict.PASS:
            short = any(f.cause is Cause.GPU_MISSING for f in report.findings)
            fewer = (
                short
                and acceptance.by_itself(run, known, rules, force=force, fewer=True).exit_status
                == 0
            )
            advice = (
                _FORCE if acceptance.can_be_forced(report) else "",
                _FEWER_GPUS if fewer else "",
            )
            return acceptance.with_waiver(_refused(report, *advice))
        if not run.cases:
            raise GpuxferError(
                f"{run.source}: the file has no measurements, so it cannot be a baseline."
            )
    return None


def _saved(
    runs: Sequence[Run], path: Path, before: list[Run], rules: Config, add: bool, force: bool
) -> RunReport:
    """Unless that would blind the baseline."""
    whole, count = pooled(runs), len(before)
    kept = before if add else without_older_replays(before, whole) if whole.only_scripted else []
    compared = [acceptance.against(run, before, rules) for run in runs] if before else []
    for report in compared if add and not force else ():
        if findings := acceptance.slower(report):
            new_speed = "" if any(acceptance.losses(before, runs)) else _WITHOUT_ADD
            return _refused(replace(report, findings=findings), new_speed, _FORCE)
    lost = [] if whole.only_scripted else [*acceptance.losses(before, [*kept, *runs])]
    if lost and not force:
        can_be_added = not any(map(acceptance.slower, compared))
        return _refused(RunReport(lost, run=whole), _WITH_ADD if can_be_added else "")

    store.save(path, [*kept, *runs])
    how = f"{'in addition to' if add else 'in place of'} {words.counted(count, 'earlier run')}"
    how = "beside the baseline's other measurements" if whole.only_scripted and not add else how
    note = (
        f"Accepted {words.counted(len(runs), 'run')} as the baseline{', ' + how if count else ''}."
    )
    changes = [*acceptance.what_changes(compared[-1], before)] if compared else []
    forced = [f"Accepted only because of --force: {finding.observation}" for finding in lost]
    return RunReport(run=whole).plus(note, *changes, *forced, baseline=path)


def with_way_to_accept(
    report: RunReport, stored: Sequence[Run], folder: Path, rules: Config, config: Place
) -> RunReport:
    """For a failed check, and only where `accept` would take its run."""
    if not acceptance.has_changed(report) or "run" not in report.files:
        return report
    options = acceptance.options_to_accept(report.run, stored, rules)
    if options is None:
        return report
    change = "the machine is meant to have fewer GPUs" if options else "this change is intended"
    options += places(folder, config)
    command = shlex.join(["gpuxfer", "baseline", "accept", *options, report.files["run"]])
    return report.plus(f"If {change}, make this run the baseline: `{command}`")


def _refused(report: RunReport, *advice: str) -> RunReport:
    refusal = (
        f"Refused {report.run.source}: as a baseline, it would hide this problem from later checks."
    )
    return report.plus(refusal, *filter(None, advice))


def warnings_on(stored: dict[Path, list[Run]], hardware: Hardware) -> list[Finding]:
    runs = [run for some in stored.values() for run in some if run.hardware == hardware]
    return [*baseline_warnings(runs)]


def show_baseline(name: str | None, baselines: Place) -> RunReport:
    folder = place("baselines", baselines)
    stored = store.load(folder)
    chosen = [path for path in stored if Path(name or "").name.lower() in path.name.lower()]
    if not chosen:
        raise GpuxferError(
            f"{folder}: the folder has no baseline{f' named {name}' if name else ''}."
        )
    if chosen[1:]:
        raise GpuxferError(
            f"{folder}: several baselines match. Name one of "
            f"{words.listed((p.name for p in chosen), 8)}."
        )
    runs = stored[chosen[0]]
    report = RunReport(warnings_on(stored, runs[0].hardware), judges_speed=False, run=pooled(runs))
    return report.plus(
        f"This baseline is made of {words.counted(len(runs), 'run')}.", baseline=chosen[0]
    )
