"""Judges one pair's job by itself."""

from __future__ import annotations

from collections.abc import Sequence

from gpuxfer.fleets.pairs import Outcome, Pair, Trial
from gpuxfer.fleets.roster import no_result
from gpuxfer.judge.run import judge
from gpuxfer.model import Config, Finding, Kind, Run, Verdict

_FAULTS = ("hung", "died")


def trial_of(number: int, nodes: Pair, run: Run, bases: Sequence[Run], config: Config) -> Trial:
    """Against the baseline of such a pair and [expect], and with only what the rest needs."""
    report = judge(run, bases, _for_the_job(config, nodes))
    run, standing = report.run.condensed(), [one for one in report.findings if not one.waived]
    broken = [one for one in standing if one.verdict is Verdict.BROKEN]
    doubts = [f for f in standing if f.prevents_a_pass and f.kind is not Kind.NO_BASELINE]
    slow = [one for one in standing if one.fails and one.changes]
    kinds: tuple[tuple[Outcome, list[Finding]], ...] = (
        ("wrong_data", [one for one in broken if one.kind is Kind.WRONG_DATA]),
        ("failed", broken),
        ("not_run", [one for one in doubts if one.kind is Kind.DISTURBED or not run.complete]),
        ("slow", slow),
    )
    held = report.compared or any(map(config.expected_of(run).least, run.headlines))
    unremarkable: Outcome = "healthy" if held else "not_compared"
    outcome, why = next(((o, some[0]) for o, some in kinds if some), (unremarkable, None))
    named = {one.host for one in broken if outcome == "failed"}
    return Trial(
        number,
        nodes,
        outcome,
        run,
        result=None if broken or run.failures else next(iter(run.headlines), None),
        changes=[change for one in slow for change in one.changes if outcome == "slow"],
        trouble=why,
        facts=[one for one in report.findings if _is_a_fact(one)],
        blamed=frozenset(node for node in nodes if node in named),
    )


def _for_the_job(config: Config, nodes: Pair) -> Config:
    """A tolerance for one node holds for its jobs, which go by another name."""
    own = [rule for rule in config.tolerance if any(map(rule.applies_on, nodes))]
    return config.model_copy(
        update={"tolerance": [r.model_copy(update={"host": None}) for r in own]}
    )


def _is_a_fact(finding: Finding) -> bool:
    unshown = finding.expected and finding.verdict is Verdict.NO_VERDICT
    noted = unshown or finding.kind is Kind.WARNING or finding.verdict is Verdict.REGRESSION
    return bool(noted) and not (finding.mode or finding.changes)


def trial_without_a_result(
    number: int, nodes: Pair, state: str, detail: str, blamed: Sequence[str] = ()
) -> Trial:
    outcome: Outcome = "failed" if state in _FAULTS or blamed else "not_run"
    trouble = no_result(state, detail)
    return Trial(number, nodes, outcome, trouble=trouble, blamed=frozenset(blamed), state=state)
