"""The findings on a run's speeds, against its baseline and against itself."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.host import host_diagnosis, other_cpu
from gpuxfer.causes.situation import Diagnosis, Situation
from gpuxfer.causes.slowness import diagnose, speed_findings
from gpuxfer.causes.steadiness import blind_baseline, steadiness_findings, stray_copies
from gpuxfer.model import Case, Finding, PeerRoute, Run, Tolerance
from gpuxfer.verdict.align import Reference
from gpuxfer.verdict.baseline import Speeds, creep
from gpuxfer.verdict.routes import peer_routes
from gpuxfer.verdict.steadiness import blind_spots, steadiness


def findings_on_speed(
    run: Run, baseline: Reference, routes: Sequence[PeerRoute], speeds: Speeds
) -> list[Finding]:
    # A disturbed run's speeds prove nothing. Its facts, such as a narrow link, still stand.
    base, slow = baseline.runs[-1], [] if run.disturbed else speeds.slower
    situation = Situation(run, routes, [c.now.case for c in slow], base.machine, host=speeds.host)
    diagnoses = diagnose(situation)
    if any(one.by_speed for one in diagnoses):
        before = {(one.cause, one.devices) for one in diagnose(Situation(base, peer_routes(base)))}
        diagnoses = [d for d in diagnoses if not (d.by_speed and (d.cause, d.devices) in before)]
    if run.disturbed:
        return speed_findings(situation, diagnoses, [])
    findings = speed_findings(situation, diagnoses, slow + speeds.faster)
    if of_host := host_diagnosis(speeds.host, speeds.by_host):
        # Buffers on a far node are slow memory too, and that has a remedy.
        far = [one for one in diagnoses if one.cause is Cause.FAR_NUMA_NODE]
        findings += speed_findings(
            situation, [*far, *other_cpu(situation), of_host], speeds.by_host
        )
    return findings


def findings_on_steadiness(
    run: Run, baseline: Reference | None, speeds: Speeds, rules: Sequence[Tolerance]
) -> Iterator[Finding]:
    bases = baseline.runs if baseline else []
    if not run.disturbed:
        found, told = steadiness(run, bases, rules), {one.now.curve for one in speeds.slower}
        for some in (found.unsteady, found.noisy, found.stray):
            some[:] = [seen for seen in some if seen.change.now.curve not in told]
        yield from steadiness_findings(run, found)
    yield from findings_on_baseline(bases, rules)


def findings_on_baseline(
    bases: Sequence[Run], rules: Sequence[Tolerance] = ()
) -> Iterator[Finding]:
    yield from blind_baseline(bases, blind_spots(bases, rules))
    yield from stray_copies(bases)


def findings_on_creep(
    run: Run,
    baseline: Reference,
    shared: Sequence[Case],
    speeds: Speeds,
    rules: Sequence[Tolerance],
) -> list[Finding]:
    told, first = {one.now.curve for one in (*speeds.slower, *speeds.by_host)}, baseline.runs[0]
    found = [] if run.disturbed else creep(run, baseline, shared, rules)
    dated = f", of {first.date:%F}" if first.date else ""
    evidence = (
        f"This compares with the baseline's first run{dated}. The runs added to the baseline "
        "since then have been getting slower too."
    )
    situation = Situation(run, [], host=speeds.host)
    new = [change for change in found if change.now.curve not in told]
    return speed_findings(situation, [Diagnosis(Cause.CREEP, (), evidence)], new)
