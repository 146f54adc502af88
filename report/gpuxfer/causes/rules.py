"""Notes on the user's rules: those in force, those that match nothing, and those that ended."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpuxfer.model import Config, Finding, Run, words
from gpuxfer.model.config import Rule, drop_of


def rule_notes(config: Config, judged: Sequence[tuple[Run, Sequence[Finding]]]) -> Iterator[str]:
    """For one run with its findings, or for all those of a fleet or a trend."""
    for rule in (*config.tolerance, *config.waiver):
        if rule.expired:
            yield (
                f"A {type(rule).__name__.lower()} expired on {rule.until}, and no longer applies. "
                f"Its reason was: {rule.reason}"
            )

    if config.expect and (unmet := [run for run, _ in judged if not config.tables_for(run)]):
        hosts = [run.host or "this machine" for run in unmet]
        yield f"No [[expect]] table applies to {words.listed(hosts)}."

    for tolerance in (rule for rule in config.tolerance if not rule.expired):
        layouts = {id(r.cases): r.cases for r, _ in judged if tolerance.applies_on(r.host)}
        cases = {c.name for some in layouts.values() for c in some if tolerance.matches(c)}
        state = (
            f"applies to {words.counted(len(cases), 'measurement')}"
            if cases
            else "matches no measurement"
        )
        name = f"A tolerance of {tolerance.percent:g}%{_scope(tolerance)}"
        yield f"{name} {state}. Its reason is: {tolerance.reason}"

    for waiver in (rule for rule in config.waiver if not rule.expired):
        here = [(run, f) for run, some in judged if waiver.applies_on(run.host) for f in some]
        matched = [(run, finding) for run, finding in here if waiver.matches(finding)]
        name = f"A waiver{_scope(waiver, *waiver.cause or ())}"
        if hosts := [run.host or "this machine" for run, f in matched if waiver.waives(f)]:
            yield f"{name} is in force on {words.listed(hosts)}. Its reason is: {waiver.reason}"
        if beyond := [finding for _, finding in matched if not finding.waived]:
            worst = max(beyond, key=drop_of)
            limit, drop = (f"{share:.0%}" for share in (waiver.limit_for(worst), drop_of(worst)))
            yield (
                f"{name} covers a slowdown of up to {limit}, and this one is {drop}. To cover "
                "more, give the waiver a larger `percent`."
            )
        if not matched:
            yield f"{name} matches no finding. Its reason is: {waiver.reason}"


def _scope(rule: Rule, *causes: str) -> str:
    named = [*causes, *(rule.mode or ()), *(rule.devices or ()), *(rule.host or ())]
    return f" for {', '.join(named)}" if named else ""
