"""Replays as a part of `check`, whose baseline keeps the workloads that it guards."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from gpuxfer.measuring.options import BenchOptions
from gpuxfer.measuring.runner import Runner
from gpuxfer.model import Case, Run, naming
from gpuxfer.replay.pattern import job_in, replayed_on
from gpuxfer.replay.replaying import replay_on
from gpuxfer.replay.workload import Workload
from gpuxfer.verdict.align import baseline_for

Placed = tuple[Workload, tuple[str, ...]]  # With the GPUs that it may use, in order.


def to_replay(
    run: Run, candidates: Sequence[Run], options: BenchOptions, named: Sequence[Workload]
) -> list[Placed]:
    """A check that is narrowed on purpose replays only the workloads that are named."""
    if run.failures or not run.cases:
        return []
    if named or options.modes or options.sizes or options.profile == "quick":
        return [(workload, workload.takes(run.measured_gpus)) for workload in named]
    gpus, found = {gpu.name for gpu in run.measured_gpus}, {}
    baseline = baseline_for(run, candidates)
    for base in baseline.runs if baseline else ():
        for job, stored in base.evidence.workloads.items() if base.evidence else ():
            if on := tuple(takewhile(gpus.__contains__, replayed_on(base, job))):
                with naming(f"{base.source}: workload {job}"):
                    found[job] = Workload.model_validate(stored), on
    return list(found.values())


def replay_as_stated(
    runner: Runner, options: BenchOptions, workloads: Sequence[Placed]
) -> list[Run]:
    """At their own sizes alone, up to the first that fails."""
    runs = []
    for workload, gpus in workloads:
        if run := replay_on(runner, options, workload, gpus, [1]):
            runs.append(run)
            if run.failures:
                break
    return runs


def without_older_replays(baseline: Sequence[Run], replays: Run) -> list[Run]:
    """A replay by itself takes the place only of earlier replays of its name."""

    def title(case: Case) -> str:
        return job_in(case.curve).rpartition("-")[0]

    titles = {title(case) for case in replays.cases}
    left = [
        replace(run, table=run.table.where(lambda c: title(c) not in titles)) for run in baseline
    ]
    return [run for run in left if run.cases]
