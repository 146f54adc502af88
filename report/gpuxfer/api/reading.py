"""The workflows that measure nothing."""

from dataclasses import replace
from pathlib import Path

from gpuxfer.analysis.align import baseline_for
from gpuxfer.api.arguments import AnyPath, Place, place, read_config
from gpuxfer.api.commands import confirmed_by_check, confirmed_by_compare, places
from gpuxfer.io import baselines as store
from gpuxfer.io.digest import digested
from gpuxfer.io.folders import files_in, read_groups, read_run, read_runs
from gpuxfer.io.results_folder import stored_runs
from gpuxfer.judge.run import examine, judge, with_rules
from gpuxfer.judge.trend import judge_nights
from gpuxfer.model import GpuxferError, Run, RunReport
from gpuxfer.model.history import TrendReport


def load(path: AnyPath) -> Run:
    """Reads a run, a baseline, a Google Benchmark file, a log or a folder of them as one run."""
    return read_run(Path(path))


def show(path: AnyPath, *, config: Place = None) -> RunReport:
    rules = read_config(config)
    return with_rules(replace(examine(load(path), rules), judges_speed=False), rules)


def info(path: AnyPath) -> RunReport:
    """With the run's faults, so that the report does not call an unhealthy machine a pass."""
    report = show(path)
    faults = [finding for finding in report.findings if finding.fails]
    return RunReport(faults, judges_speed=False, run=report.run)


def compare(base: AnyPath, new: AnyPath, *, config: Place = None) -> RunReport:
    """Judges `new` against `base`. Each is a file or a folder of files."""
    rules, candidates = read_config(config), read_runs([Path(base)])
    report = with_rules(judge(load(new), candidates, rules), rules)
    return confirmed_by_compare(report, base, config)


def rejudge(path: Place, *, baselines: Place, results: Place, config: Place) -> RunReport:
    """Judges a stored run, or else the newest, against its baseline. Without one, it is shown."""
    rules, folder = read_config(config, expecting=True), place("results", results)
    if not (path or (path := next(reversed(stored_runs(folder)), None))):
        raise GpuxferError(
            f"{folder}: the folder has no runs. Name a file, or run `gpuxfer check` first."
        )
    run, stored = load(path), place("baselines", baselines)
    report = judge(run, store.runs_for(stored, run), rules)
    shown = report if report.compared else replace(examine(run, rules), judges_speed=False)
    return confirmed_by_check(with_rules(shown, rules), places(stored, config))


def trend(
    folder: AnyPath, *, baselines: Place = None, config: Place = None, parallel: bool = False
) -> TrendReport:
    """Finds the steps and drifts in a folder of runs. `parallel` reads in several processes.

    The baselines are only drawn, and do not change what is found.
    """
    rules, files = read_config(config), files_in(Path(folder))
    nights = {file: [night] for file in files if (night := digested(file))}
    rest, unreadable = [file for file in files if file not in nights], {}
    for (runs, bad), file in zip(
        read_groups([[f] for f in rest], _condensed, parallel=parallel), rest
    ):
        nights[file] = runs
        unreadable.update(bad)
    if not any(nights.values()):
        raise GpuxferError(next(iter(unreadable.values())))
    report = judge_nights([night for file in files for night in nights[file]], unreadable, rules)
    return _with_baselines(report, place("baselines", baselines))


def _with_baselines(report: TrendReport, folder: Path) -> TrendReport:
    try:
        stored = store.all_runs(folder)
    except GpuxferError as error:
        return report.plus(f"The plots show no baseline. {error}")
    found = [(one, baseline_for(one.nights[-1], stored)) for one in report.histories]
    histories = [replace(one, baseline=base.runs) if base else one for one, base in found]
    return replace(report, histories=histories)


def _condensed(runs: list[Run]) -> list[Run]:
    return [run.condensed() for run in runs]
