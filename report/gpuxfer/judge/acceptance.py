"""Judges what accepting runs would do to a baseline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.rules import waivers_for
from gpuxfer.causes.slowness import without_echoes
from gpuxfer.causes.steadiness import loaded_host
from gpuxfer.judge.run import completed, examine, with_gpus_counted
from gpuxfer.model import Change, Config, Finding, Kind, Run, RunReport, Verdict, pooled, words
from gpuxfer.verdict.align import baseline_for


def _is_shaky(finding: Finding) -> bool:
    loaded = finding.cause is Cause.HOST_BUSY and not finding.changes
    return loaded or finding.kind in (Kind.UNSTEADY, Kind.NOISY)


def by_itself(
    run: Run, stored: Sequence[Run], rules: Config, *, force: bool, fewer: bool
) -> RunReport:
    """A fault is never forced. Only a waiver lets it become the norm."""
    report = with_gpus_counted(examine(run, rules), rules, baseline_for(run, stored), fewer=fewer)
    findings = as_a_baseline(report, rules).findings
    return replace(report, findings=[one for one in findings if not (force and _is_shaky(one))])


def as_a_baseline(report: RunReport, rules: Config) -> RunReport:
    """With what counts against a run only when others are to be held to it."""
    loaded = completed(report.run, loaded_host(report.run), rules)
    return replace(report, findings=without_echoes([*report.findings, *loaded]))


def with_waiver(report: RunReport) -> RunReport:
    """Adds the waiver that would let a refused run in, if there is one."""
    failed = report.verdict is Verdict.REGRESSION
    return replace(report, waiver=waivers_for(report.run, report.findings)) if failed else report


def can_be_forced(report: RunReport) -> bool:
    standing = [f for f in report.findings if f.prevents_a_pass]
    return all(map(_is_shaky, standing))


def has_changed(report: RunReport) -> bool:
    """Whether a check failed for what a new baseline might make normal: its speed or its GPUs."""
    lost_a_gpu = report.verdict is not Verdict.PASS and (
        report.absent or report.run.machine.lost_gpus
    )
    return bool(lost_a_gpu or (report.baseline and report.verdict is Verdict.REGRESSION))


def options_to_accept(run: Run, stored: Sequence[Run], rules: Config) -> list[str] | None:
    """Those with which `baseline accept` takes the run. None if it refuses."""
    if any(losses([s for s in stored if s.hardware == run.hardware], [run])):
        return None
    for options in ([], ["--fewer-gpus"]):
        if by_itself(run, stored, rules, force=False, fewer=bool(options)).verdict is Verdict.PASS:
            return options
    return None


def against(run: Run, before: Sequence[Run], rules: Config) -> RunReport:
    """The changes of speed alone. A waived drop would blind the baseline like any other."""
    baseline = baseline_for(run, before)
    report = examine(run, rules.model_copy(update={"waiver": []}), baseline)
    return replace(report, findings=[one for one in report.findings if one.changes and baseline])


def slower(report: RunReport) -> list[Finding]:
    """Without what it lacks beside its siblings or its hardware, which `by_itself` has judged."""
    return [
        finding
        for finding in report.findings
        if finding.verdict is not Verdict.PASS and _is_against_the_baseline(finding)
    ]


def _is_against_the_baseline(finding: Finding) -> bool:
    return not any(change.against for change in finding.changes)


def losses(before: Sequence[Run], after: Sequence[Run]) -> Iterator[Finding]:
    """What the baseline has, and would no longer have."""
    kept = {name for run in after for name in run.cases.column}
    lost = {
        c.name: c
        for run in before
        for c in run.cases
        if c.name not in kept and not c.traits.control
    }
    if lost:
        modes = words.listed(case.curve.mode for case in lost.values())
        text = f"The baseline would lose {words.counted(len(lost), 'measurement')} of {modes}."
        yield Cause.BASELINE_WOULD_SHRINK.finding(Kind.MISSING, text)
    if others := [run for run in before if not any(map(run.same_machine, after))]:
        machines = words.counted(len({run.gpu_ids or run.host for run in others}), "other machine")
        text = f"The baseline would lose {words.counted(len(others), 'run')} of {machines}."
        yield Cause.BASELINE_WOULD_SHRINK.finding(Kind.MISSING, text)


def _plainest_first(finding: Finding) -> tuple[bool, float]:
    traits = finding.changes[0].now.case.traits
    return not traits.main_copy, -abs(finding.change or 0)


def what_changes(report: RunReport, before: Sequence[Run]) -> Iterator[str]:
    for word, sign in (("slower", -1), ("faster", 1)):
        changes: dict[str | None, Change] = {}
        for finding in sorted(report.findings, key=_plainest_first):
            if _is_against_the_baseline(finding) and sign * (finding.change or 0) > 0:
                changes.setdefault(finding.mode, max(finding.changes, key=lambda c: abs(c.amount)))
        each = [
            f"{mode} by {words.percent(abs(one.amount))} ({one.figures})"
            for mode, one in changes.items()
        ]
        if each:
            yield f"These modes are {word} than in the old baseline: {words.listed(each)}."
    if report.compared and not report.findings:
        yield "The speeds are the same as in the old baseline."
    if report.differences:
        yield f"Also changed: {words.listed((one.in_words for one in report.differences), 5)}."
    known = pooled(before).cases.column
    if new := [case.curve.mode for case in report.run.cases if case.name not in known]:
        yield f"The baseline gains {words.counted(len(new), 'measurement')} of {words.listed(new)}."
