"""Makes the report of `health`: each path beside what it should reach."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.expectations import largest_of
from gpuxfer.causes.suggestions import expectation_of
from gpuxfer.judge.run import examine, with_gpus_counted
from gpuxfer.model import Config, Finding, HealthReport, Kind, PathSpeed, Run, Verdict
from gpuxfer.verdict.align import baseline_for
from gpuxfer.verdict.limits import expected_speeds


def judge_health(run: Run, config: Config, stored: Sequence[Run] = ()) -> HealthReport:
    """`stored` are the machine's own baselines, which only say which GPUs it should have."""
    report = with_gpus_counted(examine(run, config), config, baseline_for(run, stored))
    asked = report.expectation.gb_per_s
    findings = [
        replace(one, kind=Kind.UNHEALTHY) if one.kind is Kind.REGRESSION else one
        for one in report.findings
    ]
    paths = [
        path._replace(status="" if run.disturbed else _status(path, findings))
        for path in expected_speeds(run, report.expectation)
    ]

    limited = {path.path for path in paths if path.should_reach} - {"duplex"}
    lacks_the_host = any(path.path == "host" for path in paths) and "host" not in limited
    too_little = (lacks_the_host or not limited) and not any(largest_of(run, m) for m in asked)
    if (
        too_little
        and report.verdict is not Verdict.BROKEN
        and not (run.failures or report.own_trouble)
    ):
        seen, remedy = _why_not_judged(run, paths)
        findings.append(Cause.TOO_FEW_FACTS.finding(Kind.INCOMPARABLE, seen, remedy=remedy))
    fields = vars(replace(report, findings=findings))
    return HealthReport(**fields, paths=paths, expect=expectation_of(run, paths))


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
        why = "Only an all-reduce through NVSwitches has a known limit" if run.knows.links else why
        return f"{why}, {unknown}", state.format("bus_gb_per_s")
    if run.knows.links and not paths:
        seen = "The run has no large plain copies, and only those have a known hardware limit."
        return seen, "Run `gpuxfer health` with its default modes and sizes."
    seen = f"The run does not record how the GPUs are connected to the host, {unknown}"
    return seen, state.format("gb_per_s") if run.knows.links else Cause.TOO_FEW_FACTS.remedy()
