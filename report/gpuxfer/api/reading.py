"""The workflows that measure nothing."""

from dataclasses import replace
from pathlib import Path

from gpuxfer.api.arguments import AnyPath, Place, place, read_config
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
    return with_rules(judge(load(new), candidates, rules), rules)


def rejudge(path: Place, *, baselines: Place, results: Place, config: Place) -> RunReport:
    """Judges a stored run, or else the newest, against its baseline. Without one, it is shown."""
    rules, folder = read_config(config, expecting=True), place("results", results)
    if not (path or (path := next(reversed(stored_runs(folder)), None))):
        raise GpuxferError(f"{folder}: holds no run. Name a file, or run `gpuxfer check` first.")
    run = load(path)
    report = judge(run, store.runs_for(place("baselines", baselines), run), rules)
    shown = report if report.compared else replace(examine(run, rules), judges_speed=False)
    return with_rules(shown, rules)


def trend(folder: AnyPath, *, config: Place = None, parallel: bool = False) -> TrendReport:
    """Finds the steps and drifts in a folder of runs. `parallel` reads in several processes."""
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
    return judge_nights([night for file in files for night in nights[file]], unreadable, rules)


def _condensed(runs: list[Run]) -> list[Run]:
    return [run.condensed() for run in runs]
