"""Judges one run against its siblings, and against a baseline where there is one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuxfer.causes import collectives, missing, network
from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.confirming import with_commands
from gpuxfer.causes.driver import counter_notes
from gpuxfer.causes.failures import disturbance_findings, failure_findings
from gpuxfer.causes.notes import comparison_notes
from gpuxfer.causes.rules import rule_notes
from gpuxfer.causes.situation import Situation
from gpuxfer.judge.health import findings_on_health
from gpuxfer.judge.speeds import findings_on_creep, findings_on_speed, findings_on_steadiness
from gpuxfer.model import Config, Finding, Kind, Run, RunReport, Verdict, words
from gpuxfer.model.report import AnyRunReport
from gpuxfer.verdict.align import Reference, baseline_for, with_parts
from gpuxfer.verdict.baseline import Speeds, compare_speeds
from gpuxfer.verdict.coverage import Coverage, coverage_of
from gpuxfer.verdict.facts import differences
from gpuxfer.verdict.routes import peer_routes


def judge(run: Run, candidates: Sequence[Run], config: Config) -> RunReport:
    """Judges a run against those of the candidates that are of its hardware."""
    run, candidates = with_parts(run, candidates), [with_parts(b, [run]) for b in candidates]
    # A tool that waived all its tests still tells of peer access.
    judged = run.cases or (not run.knows.every_case and run.finished and not run.failures)
    baseline = baseline_for(run, candidates) if judged else None
    report = examine(run, config, baseline)
    # `compare` takes any file as its base, even one that would be refused as a baseline.
    more = [
        replace(finding, observation=f"In the baseline: {finding.observation}")
        for base in (baseline.runs if baseline else [b for b in candidates if not b.cases])
        for finding in (*failure_findings(base), *disturbance_findings(base))
    ]
    broken = any(finding.verdict is Verdict.BROKEN for finding in more)
    if not baseline and judged and not broken and report.verdict is not Verdict.BROKEN:
        more.append(missing.no_baseline(report, candidates))
    elif (
        baseline
        and all(b.cases and b.only_scripted for b in baseline.runs)
        and not run.only_scripted
    ):
        more.append(missing.only_replays(report))
    return replace(report, findings=[*report.findings, *more])


def examine(run: Run, config: Config, baseline: Reference | None = None) -> RunReport:
    """Without a baseline, it gives what can be said of a run by itself."""
    bases, absent = (baseline.runs, baseline.absent) if baseline else ([], [])
    notes = [*(run.evidence.notes if run.evidence else []), *counter_notes(run)]
    for name, why in list(run.skipped.items())[:1]:
        skipped = words.counted(len(run.skipped), "benchmark")
        notes.append(f"The program skipped {skipped}, such as {name}: {why.rstrip('.')}.")
    findings = [
        *failure_findings(run),
        *missing.missing_gpus(run, baseline),
        *missing.nothing_measured(run),
        *collectives.one_rank(run),
    ]

    coverage, speeds, routes = Coverage(), Speeds(), peer_routes(run)
    rules = config.tolerances_on(run.host)
    if baseline:
        coverage = coverage_of(run, bases)
        speeds = compare_speeds(run, baseline, coverage.shared, rules)
        notes += comparison_notes(run, baseline, coverage, speeds)
        findings += _coverage_findings(run, coverage)
        findings += findings_on_creep(run, baseline, coverage.shared, speeds, rules)
        findings += findings_on_speed(run, baseline, routes, speeds)
    findings += findings_on_health(run, routes, config, baseline, speeds, findings)
    before = bases[-1].machine if bases else None
    findings += network.warnings(Situation(run, routes, before=before), findings)
    slower = {change.now.curve.mode for change in (*speeds.slower, *speeds.by_host)}
    findings += disturbance_findings(run, len(slower))
    findings += findings_on_steadiness(run, baseline, speeds, rules)
    notes += [*collectives.without_nccl(run, findings), *network.notes(run)]
    # Lost peer access explains more than any measurement, so it comes first.
    findings.sort(key=lambda finding: finding.cause is not Cause.PEER_ACCESS_LOST)
    return RunReport(
        [config.waived(finding, run.host) for finding in with_commands(run, findings)],
        notes,
        run=run,
        baseline=bases,
        absent=absent,
        expectation=config.expected_of(run),
        differences=differences(bases[-1].machine, run.machine) if bases else [],
        routes=routes,
        compared=len(coverage.shared),
        detectable=speeds.detectable,
        detectable_by_path=speeds.detectable_by_path,
    )


def with_gpus_counted(
    report: RunReport, config: Config, baseline: Reference | None, *, fewer: bool = False
) -> RunReport:
    """Holds only its GPUs to a baseline. With `fewer`, those that have gone are not missed."""
    run = report.run
    if not (baseline or fewer):
        return report
    rest = [f for f in report.findings if f.cause is not Cause.GPU_MISSING or f.kind is Kind.ERROR]
    counted = with_commands(run, missing.missing_gpus(run, baseline, fewer=fewer))
    return replace(report, findings=[*(config.waived(one, run.host) for one in counted), *rest])


def with_rules(report: AnyRunReport, config: Config) -> AnyRunReport:
    """Adds the notes on the user's rules, which a fleet gives once for all its nodes."""
    return report.plus(*rule_notes(config, [(report.run, report.findings)]))


def _coverage_findings(run: Run, coverage: Coverage) -> Iterator[Finding]:
    # Two files that have nothing to do with each other lack nothing.
    if coverage.shared or coverage.skipped or coverage.other_method:
        yield from missing.missing_cases(run, coverage)
    if not coverage.shared and not coverage.other_method:
        alike = " that their tools make in the same way" * any(
            case.curve.tool for case in (*coverage.new, *coverage.left_out)
        )
        text = f"The run and the baseline have no measurement in common{alike}."
        why = collectives.why_apart(coverage.left_out, coverage.new)
        remedy = "Measure both sides with the same tool, modes and sizes."
        yield Finding(Kind.INCOMPARABLE, Verdict.NO_VERDICT, text, explanation=why, remedy=remedy)
