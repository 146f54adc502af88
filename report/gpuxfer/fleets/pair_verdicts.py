"""Judges each pair's job, and then each node by the pairs that it was in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.collectives import of_a_node
from gpuxfer.causes.confirming import with_commands
from gpuxfer.fleets.pairs import SLOW_PAIR, Evidence, Outcome, Pair, Trial
from gpuxfer.fleets.roster import no_result
from gpuxfer.judge.run import judge
from gpuxfer.model import Change, Config, Finding, Kind, Node, Run, RunReport, Verdict, words
from gpuxfer.model.network import Member
from gpuxfer.model.report import MEASURED

_FAULTS = ("hung", "died", "silent", "unreadable")
_ALONE = "No other node with the same GPUs could be paired with it, so its network is untested."
_UNFINISHED = (
    "The sweep is unfinished: some of the jobs that it needs did not run, and the others are not "
    "enough to pass a node."
)
_TO_FINISH = "Run the sweep again when the nodes are free, and let it finish."
_NOTHING_TO_COMPARE = (
    "No other pair with the same GPUs was measured, and there is no baseline for such a pair."
)
_TO_COMPARE = "Test more nodes together, or state network_bus_gb_per_s under [expect]."


def judged_pair(runs: Sequence[Run], candidates: Sequence[Run], config: Config) -> RunReport | None:
    """Against the baseline of such a pair and [expect], and with only what the rest needs."""
    if not runs:
        return None
    report = judge(runs[-1], candidates, config)
    stated = any(map(config.expected_of(report.run).least, report.run.headlines))
    run = report.run.condensed()
    return RunReport(report.findings, run=run, compared=report.compared or stated)


def trial_of(number: int, nodes: Pair, report: RunReport) -> Trial:
    run, standing = report.run, [one for one in report.findings if not one.waived]
    broken = [one for one in standing if one.verdict is Verdict.BROKEN]
    kinds: tuple[tuple[Outcome, list[Finding]], ...] = (
        ("wrong_data", [one for one in broken if one.kind is Kind.WRONG_DATA]),
        ("failed", broken),
        ("not_run", [f for f in standing if f.kind is Kind.DISTURBED or not run.complete]),
        ("slow", [one for one in standing if one.fails and one.changes]),
    )
    unremarkable: Outcome = "healthy" if report.compared else "not_compared"
    outcome, why = next(((o, some[0]) for o, some in kinds if some), (unremarkable, None))
    named = {one.host for one in broken if outcome == "failed"}
    return Trial(
        number,
        nodes,
        outcome,
        run,
        result=None if broken or run.failures else next(iter(run.headlines), None),
        trouble=why,
        facts=[f for f in report.findings if _is_a_fact(f)],
        blamed=frozenset(node for node in nodes if node in named),
    )


def _is_a_fact(finding: Finding) -> bool:
    unshown = finding.expected and finding.verdict is Verdict.NO_VERDICT
    noted = unshown or finding.kind is Kind.WARNING or finding.verdict is Verdict.REGRESSION
    return bool(noted) and not (finding.mode or finding.changes)


def trial_without_a_result(
    number: int, nodes: Pair, state: str, detail: str, blamed: Sequence[str]
) -> Trial:
    outcome: Outcome = "failed" if state in _FAULTS or blamed else "not_run"
    trouble = no_result(state, detail)
    return Trial(number, nodes, outcome, trouble=trouble, blamed=frozenset(blamed), state=state)


def judge_by_pairs(
    name: str, evidence: Evidence, config: Config, *, unfinished: bool
) -> tuple[Node, bool]:
    """Also gives whether the node itself is known to be at fault."""
    trials, proofs = evidence.of[name], evidence.against(name)
    findings = [*_convictions(name, proofs, evidence), *_doubts(name, evidence)]
    measured = [trial for trial in trials if trial.result and trial.outcome != "not_run"]
    if not (findings or name in evidence.cleared):
        findings.append(_why_not_judged(trials, measured))
    known = {finding.cause for finding in findings}
    own = (one for trial in trials for one in trial.facts if one.host in (name, None))
    facts = [*{(one.cause, one.devices, one.verdict): one for one in own}.values()]
    findings += [one for one in facts if one.prevents_a_pass or one.cause not in known]

    best = max(measured, key=lambda trial: trial.speed, default=None)
    absent = [trial.state for trial in proofs or trials if trial.state and not measured]
    run = _as_its_own(name, best.run if best else next((t.run for t in trials), Run()))
    findings = [config.waived(finding, name) for finding in with_commands(run, findings)]
    if unfinished and not any(finding.prevents_a_pass for finding in findings):
        doubt = Cause.NETWORK_UNDECIDED.finding(Kind.UNFINISHED, _UNFINISHED, remedy=_TO_FINISH)
        findings.append(replace(doubt, verdict=Verdict.NO_VERDICT, command=""))
    node = Node(
        findings,
        [_rests_on(name, trials)] if trials else [],
        run=run,
        name=name,
        state=absent[-1] if absent else MEASURED if trials else "untested",
        headlines=[best.result] if best and best.result else [],
        peers=len({trial.partner_of(name) for trial in measured}),
    )
    return node, bool(proofs) or any(one.fails and one.host for one in facts)


def _as_its_own(name: str, run: Run) -> Run:
    """A job's facts are those of its first node."""
    if not (run.evidence and (member := _member(run, name))):
        return run
    evidence = run.evidence.with_machine(driver=member.driver)
    return run.summarised(run.table, evidence).named(name)


def _member(run: Run, name: str) -> Member | None:
    return next((member for member in run.machine.members if member.name == name), None)


def _rests_on(name: str, trials: Sequence[Trial]) -> str:
    return " ".join(f"The job with {one.partner_of(name)} {what_happened(one)}." for one in trials)


def what_happened(trial: Trial) -> str:
    speed = f"reached {words.number(trial.speed)} bus GB/s"
    return {
        "healthy": speed,
        "not_compared": speed,
        "slow": f"was slow at {words.number(trial.speed)} bus GB/s",
        "wrong_data": "gave wrong values",
        "failed": "failed",
        "not_run": "gave no measurement",
    }[trial.outcome]


def _convictions(name: str, proofs: Sequence[Trial], evidence: Evidence) -> Iterator[Finding]:
    for outcome in dict.fromkeys(trial.outcome for trial in proofs):
        some = [t for t in evidence.of[name] if t.outcome == outcome and t in proofs]
        partners = words.listed(trial.partner_of(name) for trial in some)
        last = some[-1]
        if outcome == "slow":
            yield _slow(
                name, some, f"{name} was slow with {partners}, which did well with other nodes"
            )
        elif last.trouble and last.blamed:
            yield last.trouble
        elif last.trouble:
            lead = f"The job {what_happened(last)} with {partners}, which worked with other nodes."
            yield replace(
                last.trouble, observation=f"{lead} {last.trouble.observation}", devices=()
            )


def _slow(name: str, trials: Sequence[Trial], lead: str) -> Finding:
    finding = _slowness(trials, Cause.NETWORK_SLOW, lead)
    healthy = [m for t in trials if (m := _member(t.run, t.partner_of(name)))]
    members = filter(None, (_member(trial.run, name) for trial in trials))
    why = next((one for member in members for one in of_a_node(member, healthy)), None)
    if not why:
        return finding
    return replace(finding, cause=why.cause, explanation=why.evidence, remedy=why.cause.remedy())


def _slowness(trials: Sequence[Trial], cause: Cause, lead: str) -> Finding:
    last = trials[-1]
    assert last.result
    if last.trouble and last.speed >= SLOW_PAIR * last.usual:  # Against a baseline or [expect].
        figures, changes = last.trouble.observation, last.trouble.changes
    else:
        speeds = words.span([trial.speed for trial in trials], words.number)
        figures = f"{speeds} bus GB/s, against {words.number(last.usual)} for healthy pairs."
        usual = last.usual * last.result.gb_per_s / last.speed
        changes = (
            Change(last.result.at(usual), last.result, (last.result.case,), "for healthy pairs"),
        )
    finding = cause.finding(Kind.OUTLIER, f"{lead}: {figures}")
    return replace(finding, mode=last.result.curve.mode, changes=changes)


def _doubts(name: str, evidence: Evidence) -> Iterator[Finding]:
    """For the bad pairs that neither of their nodes is known to have caused."""
    open_ones: dict[tuple[str, Outcome], list[Trial]] = {}
    for trial in evidence.of[name]:
        if trial.bad and not evidence.is_explained(trial):
            open_ones.setdefault((trial.partner_of(name), trial.outcome), []).append(trial)
    for (partner, outcome), some in open_ones.items():
        which = f"The measurements do not show whether {name} or {partner} is at fault."
        both_well = {name, partner} <= evidence.cleared
        if outcome != "slow" and (trouble := some[-1].trouble):
            seen = f"The job with {partner} {what_happened(some[-1])}. {trouble.observation}"
            doubt = replace(trouble, observation=seen, explanation=which, devices=(), command="")
            undecided = Cause.NETWORK_UNDECIDED
            yield replace(doubt, cause=undecided, remedy=undecided.remedy())
        elif both_well and some[1:]:
            lead = f"{name} was slow with {partner} twice, although both were fast with other nodes"
            yield _slowness(some, Cause.NETWORK_PATH_SLOW, lead)
        elif both_well:
            lead = f"{name} was slow with {partner} once, and both were fast otherwise"
            yield _slowness(some, Cause.NETWORK_PATH_SLOW, lead).as_warning()
        else:
            slow = _slowness(some, Cause.NETWORK_UNDECIDED, f"{name} was slow with {partner}")
            yield replace(slow, explanation=which)


def _why_not_judged(trials: Sequence[Trial], measured: Sequence[Trial]) -> Finding:
    if measured and any(trial.outcome == "not_compared" for trial in measured):
        return Cause.NO_BASELINE.finding(Kind.NO_BASELINE, _NOTHING_TO_COMPARE, remedy=_TO_COMPARE)
    if idle := [trial.trouble for trial in trials if trial.outcome == "not_run" and trial.trouble]:
        return idle[-1]
    seen = "Each of its partners was at fault, so its own network is untested."
    finding = Cause.NETWORK_UNDECIDED.finding(Kind.INCOMPARABLE, seen if trials else _ALONE)
    return replace(finding, verdict=Verdict.NO_VERDICT)
