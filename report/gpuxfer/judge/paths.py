"""Makes the report of `health`: each path beside what it should reach."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpuxfer.analysis.limits import path_speeds
from gpuxfer.diagnose.causes import Cause
from gpuxfer.diagnose.expectations import largest_of
from gpuxfer.diagnose.suggestions import expectation_of
from gpuxfer.judge.run import examine
from gpuxfer.model import Config, Finding, HealthReport, Kind, PathSpeed, Run, Verdict


def judge_health(run: Run, config: Config) -> HealthReport:
    report, asked = examine(run, config), config.expect.gb_per_s
    findings = [
        replace(one, kind=Kind.UNHEALTHY) if one.kind is Kind.REGRESSION else one
        for one in report.findings
    ]
    paths = []
    for path in path_speeds(run, config.expect, repaired=True):
        least = max(path.should_reach, config.expect.least(path.result))
        path = path._replace(should_reach=least)
        paths.append(path._replace(status="" if run.disturbed else _status(path, findings)))

    limited = {path.path for path in paths if path.should_reach} - {"duplex"}
    lacks_the_host = any(path.path == "host" for path in paths) and "host" not in limited
    too_little = (lacks_the_host or not limited) and not any(largest_of(run, m) for m in asked)
    if too_little and report.verdict is not Verdict.BROKEN:
        findings.append(Cause.TOO_FEW_FACTS.finding(Kind.INCOMPARABLE, _why_not_judged(run, paths)))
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


def _why_not_judged(run: Run, paths: Sequence[PathSpeed]) -> str:
    if run.machine.confidential:
        return "In confidential mode every copy is encrypted, so no limit of the hardware applies."
    if paths and all(path.result.case.traits.collective for path in paths):
        why = "Nothing says how the GPUs are linked to each other"
        why = "Only an all-reduce through NVSwitches has a known limit" if run.knows.links else why
        return (
            f"{why}, so the right speeds are unknown. "
            "Under [expect], `bus_gb_per_s` states them for collectives."
        )
    if run.knows.links and not paths:
        return "The run has no large plain copies, which are what is held to the hardware's limits."
    return "Nothing says how the GPUs are linked to the host, so the right speeds are unknown."
