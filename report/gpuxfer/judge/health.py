"""Judges a run against its siblings, its hardware's limits and the user's expectation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.driver import counter_findings, driver_findings
from gpuxfer.causes.expectations import expectation_findings
from gpuxfer.causes.inventory import inventory_warnings
from gpuxfer.causes.limits import collapse_findings, limit_findings
from gpuxfer.causes.links import design_warnings
from gpuxfer.causes.situation import Situation
from gpuxfer.causes.slowness import diagnose, speed_findings
from gpuxfer.model import Case, Config, Finding, PeerRoute, Run, Verdict
from gpuxfer.verdict.align import Reference
from gpuxfer.verdict.baseline import Speeds
from gpuxfer.verdict.limits import path_speeds
from gpuxfer.verdict.routes import peer_routes
from gpuxfer.verdict.siblings import outliers

_ACCEPTED = (
    "This machine's baseline was accepted with the same problem, so it does not fail the run."
)


def findings_on_health(
    run: Run,
    routes: Sequence[PeerRoute],
    config: Config,
    baseline: Reference | None,
    speeds: Speeds,
    told: Sequence[Finding],
) -> list[Finding]:
    """`told` is what the comparison with the baseline has found, and is not said again."""
    found = _shortfalls(run, routes, config)
    if baseline or run.from_baseline:
        changed = {change.now.curve for change in (*speeds.slower, *speeds.by_host)}
        found = [
            finding
            for finding in found
            if finding.fails and not _is_told(finding, told)
            if not any(change.now.curve in changed for change in finding.changes)
        ]
        found = list(_beside_the_accepted(found, run, baseline, speeds, config))
    asked = expectation_findings(run, config.expected_of(run))
    asked = [one for one in asked if one.changes or not _is_told(one, [*told, *found])]
    found = [one for one in found if one.fails or not _is_told(one, asked)]
    odd = inventory_warnings(run, baseline.runs[-1].machine if baseline else None)
    return [*found, *asked, *odd, *counter_findings(run), *driver_findings(run)]


def _shortfalls(run: Run, routes: Sequence[PeerRoute], config: Config) -> list[Finding]:
    # A disturbed run's speeds prove nothing. Its facts, such as a narrow link, still stand.
    odd = [] if run.disturbed else outliers(run, config.tolerances_on(run.host))
    situation = Situation(run, routes, [change.now.case for change in odd])
    diagnoses = diagnose(situation)
    found = speed_findings(situation, diagnoses, odd)

    curves = {change.now.curve for change in odd}

    def is_explained(case: Case) -> bool:
        """A path's limit allows for its faults. A collective's does not."""
        told = (one for one in diagnoses if one.by_speed or (one.fault and case.traits.collective))
        return case.curve in curves or any(one.affects(case) for one in told)

    paths = [
        path
        for path in ([] if run.disturbed else path_speeds(run, config.expected_of(run)))
        if not is_explained(path.result.case)
    ]
    warnings = [one for one in design_warnings(situation, diagnoses) if not _is_told(one, found)]
    collapsed = [] if run.disturbed else collapse_findings(situation)
    return [*found, *limit_findings(situation, diagnoses, paths), *collapsed, *warnings]


def _is_told(finding: Finding, told: Sequence[Finding]) -> bool:
    """Whether failures with its cause already name each of its GPUs."""
    alike = [
        one for one in told if one.cause == finding.cause and one.verdict is Verdict.REGRESSION
    ]
    if finding.cause is Cause.PEER_ACCESS_MISSING:
        alike += [one for one in told if one.cause is Cause.PEER_ACCESS_LOST]
    named = {gpu for one in alike for gpu in one.devices}
    return bool(finding.cause and alike) and named >= set(finding.devices)


def _beside_the_accepted(
    found: Sequence[Finding], run: Run, baseline: Reference | None, speeds: Speeds, config: Config
) -> Iterator[Finding]:
    """What this very machine's baseline has too is only a warning."""
    base = baseline.runs[-1] if baseline and baseline.own_history else None
    before = _shortfalls(base, peer_routes(base), config) if base and found else []
    accepted = {key for one in before for key in _keys(one)}
    accepted |= {(one.cause, gpu) for one in before for gpu in one.devices}
    for finding in found:
        cases = [change.now.case.name for change in finding.changes]
        unchanged = base and cases and all(name in speeds.detectable for name in cases)
        same = not baseline or unchanged or (base and accepted >= set(_keys(finding)))
        yield finding.as_warning(_ACCEPTED) if same else finding


def _keys(finding: Finding) -> list[tuple[str | None, str]]:
    """A slow path is the same shortfall in any mode, as an older baseline lacks some modes."""
    what = finding.changes[0].now.case.traits.path if finding.changes else finding.cause
    return [(what, gpu) for gpu in finding.devices]
