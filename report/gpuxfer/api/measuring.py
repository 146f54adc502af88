"""The workflows that measure this machine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from gpuxfer.api.baselines import with_way_to_accept
from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.failures import failure_findings
from gpuxfer.causes.notes import beside_others_of_its_gpu
from gpuxfer.judge.acceptance import with_waiver
from gpuxfer.judge.paths import judge_health
from gpuxfer.judge.run import examine, judge, with_rules
from gpuxfer.measuring.commands import confirmed_by_ab, confirmed_by_check, flags, places
from gpuxfer.measuring.options import BenchOptions, Choices, bench_options
from gpuxfer.measuring.runner import Control, Runner, kept, kept_in
from gpuxfer.model import Config, GpuxferError, HealthReport, Kind, Run, RunReport, Verdict, pooled
from gpuxfer.replay import guard
from gpuxfer.replay.workload import read_workload
from gpuxfer.store import baselines as store
from gpuxfer.store.folders import read_run
from gpuxfer.store.results_folder import compress_old_runs, prune, store_run
from gpuxfer.store.settings import AnyPath, Place, place, read_config
from gpuxfer.store.text import check_writable

if TYPE_CHECKING:
    from typing_extensions import Unpack


def check(
    *,
    init: bool = False,
    baselines: Place = None,
    results: Place = None,
    config: Place = None,
    replay: AnyPath | Iterable[AnyPath] = (),
    keep: int | None = None,
    control: Control | None = None,
    **choices: Unpack[Choices],
) -> RunReport:
    """Measures this machine, judges it against its baseline, and keeps the run in `results`.

    With `keep`, it then deletes all but that many of this machine's newest runs there.
    """
    if keep is not None and keep < 1:
        raise GpuxferError(f"The number of runs to keep must be 1 or more, and it is {keep}.")
    options, rules = bench_options(choices), read_config(config, expecting=True)
    baselines, results = place("baselines", baselines), place("results", results)
    files = replay if isinstance(replay, Iterable) and not isinstance(replay, str) else [replay]
    workloads = [read_workload(Path(file)) for file in files]
    store.load(baselines, ())  # A damaged baseline should not cost a whole run to find.
    check_writable(results / "run.json")
    with Runner(control).alone() as runner:
        run = runner.measure(options)
        candidates = store.runs_for(baselines, run)
        report = judge(run, candidates, rules)
        guarded = guard.to_replay(report, options, workloads)
        if replays := guard.replay_as_stated(runner, options, guarded):
            run = pooled([run, *replays])
            report = judge(run, candidates, rules)

        suspects, again = _suspects(report), []
        scripted = {case.curve.mode for case in run.cases if case.traits.scripted}
        if modes := tuple(mode for mode in suspects if mode not in scripted):
            modes += _controls(report)
            again.append(
                runner.measure(options.but(modes=modes), "Measuring the suspect modes again")
            )
        if scripted.intersection(suspects) and not any(more.failures for more in again):
            again += guard.replay_as_stated(runner, options, guarded)
        if again:
            run = run.extended(pooled(again))
            report = judge(run, candidates, rules)

        build = flags(bench=choices.get("bench"), nccl=choices.get("nccl"))

        def worded(judged: RunReport) -> RunReport:
            return with_rules(
                confirmed_by_check(judged, [*places(baselines, config), *build]), rules
            )

        report = kept(worded(report), lambda: store_run(run, results))
        first = init and _is_first(report) and _apart_from_no_baseline(report).exit_status == 0
        with store.changing(baselines) if first else nullcontext() as stored:
            if stored:  # Another machine may have made the baseline meanwhile.
                candidates = [base for some in stored.values() for base in some]
                report = worded(judge(run, candidates, rules)).plus(**report.files)
            report = with_way_to_accept(report, candidates, baselines, rules, config)
            if _is_first(report):
                report = _as_the_first(report, init, baselines, stored)
        if keep and "run" in report.files:
            report = report.plus(*prune(run, Path(report.files["run"]), keep))
        return report.plus(*compress_old_runs(results))


def _suspects(report: RunReport) -> tuple[str, ...]:
    """The modes to measure again: those that stand in the way of a pass, or had one slow process.

    Several slow processes are proof already.
    """
    modes = [
        finding.mode
        for finding in report.findings
        if finding.mode and not finding.waived
        if (finding.verdict is Verdict.REGRESSION and finding.kind is not Kind.UNSTEADY)
        or (finding.kind is Kind.WARNING and finding.cause is Cause.UNSTEADY)
        or finding.kind is Kind.NOISY
    ]
    over = report.verdict is Verdict.BROKEN or report.run.stopped
    return () if over else tuple(dict.fromkeys(modes))


def _controls(report: RunReport) -> tuple[str, ...]:
    return tuple(dict.fromkeys(case.curve.mode for case in report.run.cases if case.traits.control))


def _is_first(report: RunReport) -> bool:
    lacks_one = any(finding.kind is Kind.NO_BASELINE for finding in report.findings)
    return bool(report.run.cases) and (lacks_one or not report.baseline)


def _apart_from_no_baseline(report: RunReport) -> RunReport:
    return replace(report, findings=[f for f in report.findings if f.kind is not Kind.NO_BASELINE])


def _as_the_first(
    report: RunReport, init: bool, folder: Path, stored: dict[Path, list[Run]] | None
) -> RunReport:
    """`stored` is given where the folder is locked, to take the run."""
    report = report.plus(*beside_others_of_its_gpu(report.run, store.all_runs(store.SHIPPED)))
    if not init:
        return report
    report = _apart_from_no_baseline(report)
    if report.verdict is Verdict.PASS and stored is not None:
        path, before = store.baseline_in(folder, stored, report.run.hardware)
        return report.plus(new_baseline=store.save(path, [*before, report.run]))
    refusal = (
        "This run was not made the baseline, because it would hide this problem from later checks."
    )
    return with_waiver(report.plus(refusal))


def health(
    file: Place = None,
    *,
    output: Place = None,
    config: Place = None,
    baselines: Place = None,
    control: Control | None = None,
    **choices: Unpack[Choices],
) -> HealthReport:
    """Judges this machine, or the run or log in `file`, against what its hardware should reach.

    It needs no baseline, and keeps nothing unless `output` names a file for the run. If this
    machine has a baseline in `baselines`, it must still have that baseline's GPUs.
    """
    rules = read_config(config, expecting=True)
    if file is not None:
        if given := [*choices, *(["output"] if output else [])]:
            raise GpuxferError(f"With a file nothing is measured, so health takes no {given[0]}.")
        return with_rules(judge_health(read_run(Path(file)), rules), rules)
    options = bench_options({"profile": "quick", **choices})
    if output:
        check_writable(Path(output))
    with Runner(control).alone() as runner:
        run = runner.measure(options)
        for more in _still_to_measure(run, options, rules):
            run = run if run.failures else run.extended(runner.measure(more))
        known, notes = _own_baselines(run, place("baselines", baselines))
        report = judge_health(run, rules, known)
        if modes := _suspects(report):
            again = options.but(modes=modes + _controls(report))
            run = run.extended(runner.measure(again, "Measuring the suspect modes again"))
            report = judge_health(run, rules, known)
    return kept_in(with_rules(report.plus(*notes), rules), output)


def _own_baselines(run: Run, folder: Path) -> tuple[list[Run], list[str]]:
    """With a note if they cannot be read, as `health` can judge without them."""
    try:
        stored = store.load(folder, run.gpu_ids).values()
    except GpuxferError as error:
        return [], [f"The GPUs were not counted against a baseline. {error}"]
    return [base for some in stored for base in some if run.gpu_ids & base.gpu_ids], []


def _still_to_measure(run: Run, options: BenchOptions, rules: Config) -> Iterator[BenchOptions]:
    """The modes that [expect] names, and local copies that are too large for a large L2 cache."""
    if options.modes or options.sizes or not run.cases:
        return
    known = {name.partition("/")[0] for name in (*run.cases.column, *(s.name for s in run.skips))}
    if modes := tuple(mode for mode in rules.expected_of(run).modes if mode not in known):
        yield options.but(modes=modes)
    if cached := tuple(r.curve.mode for r in run.headlines if r.in_l2):
        largest = max(gpu.l2_bytes for gpu in run.measured_gpus)
        yield options.but(modes=cached, sizes=(str(2 ** (2 * largest).bit_length()),))


def measure(
    output: Place = None,
    *,
    config: Place = None,
    control: Control | None = None,
    **choices: Unpack[Choices],
) -> RunReport:
    """Measures this machine without a baseline, as `gpuxfer run` does, and writes `output`."""
    options, rules, path = bench_options(choices), read_config(config), Path(output or "")
    if output:
        check_writable(path)
    with Runner(control).alone() as runner:
        report = with_rules(examine(runner.measure(options), rules), rules)
    return kept_in(report, output)


def ab(
    builds: Sequence[BenchOptions], folder: Path | None, config: Place, control: Control
) -> RunReport:
    rules = read_config(config)
    if folder:
        check_writable(folder / "new.json")
    with Runner(control).alone() as runner:
        old, new = runner.alternate(builds, "Measuring the two builds in turn")
        report = judge(new, [old], rules)
        if suspects := _suspects(report):
            again = [build.but(modes=suspects + _controls(report)) for build in builds]
            more_old, more_new = runner.alternate(again, "Measuring the suspect modes again")
            old, new = old.extended(more_old), new.extended(more_new)
            report = judge(new, [old], rules)
    report = confirmed_by_ab(with_rules(report, rules), builds, config)
    if not folder:
        return report
    return kept_in(
        kept_in(report, folder / "old.json", old, "old"), folder / "new.json", new, "new"
    )


def ask(flag: str, **choices: Unpack[Choices]) -> RunReport:
    """What gpuxfer-bench says with --list or --info."""
    run = Runner().ask(bench_options(choices), flag)
    return RunReport(failure_findings(run), run=run)
