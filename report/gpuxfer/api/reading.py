"""The workflows that measure nothing."""

from dataclasses import replace
from pathlib import Path

from gpuxfer.api.machines import hosts_in_words
from gpuxfer.judge.run import examine, judge, with_rules
from gpuxfer.measuring.confirm import by_check, by_compare
from gpuxfer.model import GpuxferError, Run, RunReport
from gpuxfer.store import baselines as store
from gpuxfer.store.folders import read_run, read_runs
from gpuxfer.store.places import AnyPath, Place, place, read_config
from gpuxfer.store.results_folder import stored_runs


def load(path: AnyPath) -> Run:
    """Reads a run, a baseline, a Google Benchmark file, a log or a folder of them as one run."""
    return read_run(Path(path))


def show(path: AnyPath, *, config: Place = None) -> RunReport:
    rules = read_config(config)
    report = with_rules(replace(examine(load(path), rules), judges_speed=False), rules)
    hosts = store.hosts_in(Path(path)) if report.run.from_baseline else set()
    return (
        replace(report, run=report.run.named(hosts_in_words(hosts))) if len(hosts) > 1 else report
    )


def info(path: AnyPath) -> RunReport:
    """With the run's faults, so that the report does not call an unhealthy machine a pass."""
    report = show(path)
    faults = [finding for finding in report.findings if finding.fails]
    return RunReport(faults, judges_speed=False, run=report.run)


def compare(base: AnyPath, new: AnyPath, *, config: Place = None) -> RunReport:
    """Judges `new` against `base`. Each is a file or a folder of files."""
    rules, candidates = read_config(config, expecting=True), read_runs([Path(base)])
    return with_rules(judge(load(new), candidates, rules, by_compare(base, config)), rules)


def rejudge(path: Place, *, baselines: Place, results: Place, config: Place) -> RunReport:
    """Judges a stored run, or else the newest, against its baseline. Without one, it is shown."""
    rules, folder = read_config(config, expecting=True), place("results", results)
    if not (path or (path := next(reversed(stored_runs(folder)), None))):
        raise GpuxferError(
            f"{folder}: the folder has no runs. Name a file, or run `gpuxfer check` first."
        )
    run, stored = load(path), place("baselines", baselines)
    report = judge(run, store.runs_for(stored, run), rules, by_check(stored, config))
    shown = report if report.compared else replace(examine(run, rules), judges_speed=False)
    return with_rules(shown, rules)
