"""Makes the report of `health`: each path beside what it should reach."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.notes import passed_over
from gpuxfer.causes.rules import expectation_of
from gpuxfer.judge.jobs import job_by_job
from gpuxfer.judge.run import examined, with_gpus_counted
from gpuxfer.model import Asked, Config, Finding, HealthReport, Kind, PathSpeed, Run, Verdict
from gpuxfer.verdict.align import baseline_for
from gpuxfer.verdict.limits import expected_speeds


def judge_health(run: Run, config: Config, stored: Sequence[Run] = ()) -> HealthReport:
    """`stored` are the machine's own baselines, which only say which GPUs it should have."""
    return job_by_job(run, lambda job: _health_of(job, config, stored)).plus(*passed_over(run))


def _health_of(run: Run, config: Config, stored: Sequence[Run]) -> HealthReport:
    report, _ = examined(HealthReport(run=run), config, None)
    report = with_gpus_counted(report, config, baseline_for(run, stored))
    findings = [
        replace(one, kind=Kind.UNHEALTHY) if one.kind is Kind.REGRESSION else one
        for one in report.findings
    ]
    void = run.disturbed or any(one.cause is Cause.TIMER_WRONG for one in findings)
    paths = [
        path._replace(status="" if void else _status(path, findings))
        for path in expected_speeds(run, report.expectation)
    ]
    report = replace(report, findings=findings, paths=paths, expect=expectation_of(run, paths))
    stopped = report.verdict is Verdict.BROKEN or run.failures or report.own_trouble
    # A soak is asked for the right bytes and a steady speed, which need no limit.
    return report if stopped or run.soak else report.asking(_paths_asked(report))


def _paths_asked(report: HealthReport) -> Iterator[Asked]:
    """Each needs a limit. Where the user states speeds, or in a log, the rest are only listed."""
    run, expect = report.run, report.expectation
    known = {p.result.case.traits.path or "": False for p in report.paths}
    # The limit of duplex copies is only the speed of the others.
    limited = (p.result for p in report.paths if p.should_reach and p.path != "duplex")
    stated = [result for result in run.largest if result.payload and expect.least(result)]
    known |= {result.case.traits.path or "other": True for result in (*limited, *stated)}
    enough = stated or (not run.knows.links and known.get("host", any(known.values())))
    seen, remedy = _why_not_judged(run, [p for p in report.paths if not p.should_reach])
    lack = Cause.TOO_FEW_FACTS.finding(Kind.INCOMPARABLE, seen, remedy=remedy)
    for path, shown in (known or {"host": False}).items():
        if shown or enough:
            yield Asked("path", path, "" if shown else "no_limit")
        else:
            yield Asked("path", path, lack=lack)


def _status(path: PathSpeed, findings: Sequence[Finding]) -> str:
    curve, short = path.result.curve, path.result.gb_per_s < path.should_reach
    own = [
        finding
        for finding in findings
        if any(change.now.curve == curve for change in finding.changes)
        or (short and finding.lost and any(map(curve.touches, finding.devices)))
    ]
    if any(finding.fails for finding in own):
        return "failure"
    return "warning" if own or short else "ok" if path.should_reach else ""


def _why_not_judged(run: Run, paths: Sequence[PathSpeed]) -> tuple[str, str]:
    """With the remedy."""
    state = "State the speeds that you expect as {} under [expect] in gpuxfer.toml."
    unknown = "so gpuxfer cannot tell what speeds to expect."
    if paths and all(path.result.case.traits.collective for path in paths):
        why = "The run does not record how the GPUs are connected to each other"
        if run.knows.links:
            why = "A collective's limit needs NVSwitches, or large peer copies in the same run"
        return f"{why}, {unknown}", state.format(
            f"{'network_' if run.hardware.nodes > 1 else ''}bus_gb_per_s"
        )
    if run.knows.links and not paths:
        seen = "The run has no large plain copies, and only those have a known hardware limit."
        return seen, "Run `gpuxfer health` with its default modes and sizes."
    on_the_host = not paths or any(path.result.case.traits.path != "local" for path in paths)
    fact = "how the GPUs are connected to the host" if on_the_host else "the speed of GPU memory"
    seen = f"The run does not record {fact}, {unknown}"
    return seen, state.format("gb_per_s") if run.knows.links else Cause.TOO_FEW_FACTS.remedy()
