"""The workflows that measure nothing."""

from dataclasses import replace
from pathlib import Path

from gpuxfer.judge.run import examine, judge, with_rules
from gpuxfer.measuring.commands import confirmed_by_check, confirmed_by_compare, places
from gpuxfer.model import GpuxferError, Run, RunReport
from gpuxfer.store import baselines as store
from gpuxfer.store.folders import read_run, read_runs
from gpuxfer.store.results_folder import stored_runs
from gpuxfer.store.settings import AnyPath, Place, place, read_config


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
