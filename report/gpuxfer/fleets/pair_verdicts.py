"""Judges each node by the pairs that it was in."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.collectives import of_a_node
from gpuxfer.causes.confirming import with_commands
from gpuxfer.causes.notes import odd_drivers
from gpuxfer.causes.rules import rule_notes
from gpuxfer.fleets.drain import command_for
from gpuxfer.fleets.pairs import Evidence, NetworkReport, Trial
from gpuxfer.fleets.roster import with_nodes
from gpuxfer.fleets.routes import WHAT_HAPPENED, fault_findings, unexplained
from gpuxfer.model import Config, Finding, Kind, Node, Result, Run, Verdict, words
from gpuxfer.model.network import Member
from gpuxfer.model.report import MEASURED
from gpuxfer.model.settings import by_name, host_list

_TAKEN_OUT_ALREADY = (Cause.NODE_DOWN, Cause.NODE_DIED)
_MOST_JOBS_IN_WORDS = 4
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
_ONE_PARTNER = "One partner does not rule out the route, so try another before you drain the node."


def report_on(
    names: Sequence[str],
    trials: Sequence[Trial],
    config: Config,
    scheduler: str,
    *,
    absent: Sequence[Node] = (),
    unfinished: Collection[str] = (),
) -> NetworkReport:
    """The trials have been `compared`. `absent` are the further nodes, which have no result."""
    evidence = Evidence(trials)
    doubts, nodes = unexplained(trials, evidence), [*absent]
    for name in names:
        node, faults = _judged(name, evidence, doubts.get(name, []), config)
        if name in unfinished and not any(one.prevents_a_pass for one in node.findings):
            doubt = Cause.NETWORK_UNDECIDED.finding(Kind.UNFINISHED, _UNFINISHED, remedy=_TO_FINISH)
            doubt = replace(doubt, verdict=Verdict.NO_VERDICT, command="")
            node = replace(node, findings=[*node.findings, doubt])
        nodes.append(replace(node, drain=command_for(node, faults, scheduler)))
    notes = [*odd_drivers(nodes), *rule_notes(config, [*_for_rules(nodes, evidence)])]
    return with_nodes(NetworkReport(notes=notes, trials=trials), nodes)


def _for_rules(
    nodes: Sequence[Node], evidence: Evidence
) -> Iterator[tuple[Run, Sequence[Finding]]]:
    """A tolerance may match a case of any of a node's jobs."""
    for node in nodes:
        yield node.run.named(node.name), node.findings
        runs = {id(trial.run.cases): trial.run for trial in evidence.of[node.name] if trial.timed}
        yield from ((run.named(node.name), ()) for run in runs.values())


def _judged(
    name: str, evidence: Evidence, doubts: Sequence[Finding], config: Config
) -> tuple[Node, list[Finding]]:
    """Also gives the findings that are a reason to drain it."""
    trials, proofs = evidence.of[name], evidence.against(name)
    measured = [trial for trial in trials if trial.timed]
    best = max(measured, key=lambda trial: trial.speed, default=None)
    job = best.run if best else next((trial.run for trial in trials), Run())

    def completed(findings: Sequence[Finding]) -> list[Finding]:
        return [config.waived(finding, name) for finding in with_commands(job, findings)]

    convictions = completed([*_convictions(name, evidence)])
    findings = [*convictions, *completed([*doubts, *_lost_jobs(name, evidence)])]
    if not (findings or name in evidence.cleared):
        findings = completed([_why_not_judged(trials, measured)])
    known = {finding.cause for finding in findings}
    own = (one for trial in trials for one in trial.facts if one.host in (name, None))
    facts = completed([*{(one.cause, one.devices, one.verdict): one for one in own}.values()])
    findings += [one for one in facts if one.prevents_a_pass or one.cause not in known]

    absent = [trial.state for trial in proofs or trials if trial.state and not measured]
    node = Node(
        findings,
        [_rests_on(name, trials)] if trials else [],
        run=_as_its_own(name, job),
        name=name,
        state=absent[-1] if absent else MEASURED if trials else "untested",
        headlines=_fastest(measured),
        peers=len({trial.partner_of(name) for trial in measured}),
    )
    certain = [*(convictions if evidence.is_convicted(name) else ()), *(f for f in facts if f.host)]
    return node, [one for one in certain if one.finds_fault and one.cause not in _TAKEN_OUT_ALREADY]


def _fastest(trials: Sequence[Trial]) -> list[Result]:
    """Of each collective."""
    ordered = sorted(trials, key=lambda trial: trial.speed)
    return [*{trial.result.curve.mode: trial.result for trial in ordered if trial.result}.values()]


def _as_its_own(name: str, run: Run) -> Run:
    """A job's facts are those of its first node."""
    if not run.evidence:
        return run
    member = _member(run, name)
    evidence = run.evidence.with_machine(driver=member and member.driver, nodes=[name])
    return run.summarised(run.table, evidence).named(name)


def _member(run: Run, name: str) -> Member | None:
    return next((member for member in run.machine.members if member.name == name), None)


def _rests_on(name: str, trials: Sequence[Trial]) -> str:
    def told(trial: Trial) -> str:
        speed = f"{words.number(trial.speed)} bus GB/s"
        what = {**WHAT_HAPPENED, "slow": f"was slow at {speed}", "not_run": "gave no measurement"}
        return (
            f"The job with {trial.partner_of(name)} {what.get(trial.outcome, f'reached {speed}')}."
        )

    if len(trials) <= _MOST_JOBS_IN_WORDS:
        return " ".join(map(told, trials))
    sentences = [f"It was in {len(trials):,} jobs."]
    for outcome, what in WHAT_HAPPENED.items():
        if partners := [trial.partner_of(name) for trial in trials if trial.outcome == outcome]:
            sentences.append(f"A job {what} with {host_list(partners)}.")
    return " ".join(sentences)


def _convictions(name: str, evidence: Evidence) -> Iterator[Finding]:
    proofs = evidence.against(name)
    for outcome in dict.fromkeys(trial.outcome for trial in proofs):
        some = [trial for trial in proofs if trial.outcome == outcome]
        partners = words.listed(by_name({trial.partner_of(name) for trial in some}))
        unsure = "" if evidence.is_convicted(name) else f" {_ONE_PARTNER}"
        last = some[-1]
        if outcome == "slow":
            lead = f"{name} was slow with {partners}, which did well with other nodes.{unsure}"
            cause, why = next(_reasons(name, some, evidence), (Cause.NETWORK_SLOW, ""))
            yield from fault_findings(some, cause, f"{why} {lead}".strip())
        elif last.trouble and last.blamed:
            yield last.trouble
        elif last.trouble:
            lead = (
                f"The job {WHAT_HAPPENED[outcome]} with {partners}, which worked with other nodes."
            )
            seen = f"{lead} {last.trouble.observation}{unsure}"
            yield replace(last.trouble, observation=seen, devices=())


def _reasons(name: str, slow: Sequence[Trial], evidence: Evidence) -> Iterator[tuple[Cause, str]]:
    """What sets the node apart from its partners. A log has no members, but may tell as much."""
    healthy = [m for t in slow if (m := _member(t.run, t.partner_of(name)))]
    for member in filter(None, (_member(trial.run, name) for trial in slow)):
        yield from ((one.cause, one.evidence) for one in of_a_node(member, healthy))
    for fact in (fact for trial in slow for fact in trial.facts):
        if fact.host == name and fact.cause is Cause.NETWORK_PORT_DOWN:
            yield Cause.NETWORK_PORT_DOWN, fact.explanation
    others = (
        t for one in slow for t in evidence.of[one.partner_of(name)] if t.outcome == "healthy"
    )
    if all(map(_used_tcp, slow)) and not any(map(_used_tcp, others)):
        yield Cause.NCCL_OVER_TCP, f"NCCL used TCP in the jobs with {name}, and not in the others."


def _used_tcp(trial: Trial) -> bool:
    return bool(trial.run.machine.nccl and trial.run.machine.nccl.over_tcp)


def _lost_jobs(name: str, evidence: Evidence) -> Iterator[Finding]:
    """A gathered file that shows nothing counts against both nodes, unless one is the reason."""

    def is_the_reason(node: str) -> bool:
        return bool(evidence.against(node)) or node not in evidence.working

    lost = [
        trial.trouble
        for trial in evidence.of[name]
        if trial.outcome == "not_run" and trial.trouble and not trial.round
        if not is_the_reason(trial.partner_of(name)) and not evidence.against(name)
    ]
    yield from lost[:1]


def _why_not_judged(trials: Sequence[Trial], measured: Sequence[Trial]) -> Finding:
    if measured and any(trial.outcome == "not_compared" for trial in measured):
        return Cause.NO_BASELINE.finding(Kind.NO_BASELINE, _NOTHING_TO_COMPARE, remedy=_TO_COMPARE)
    if idle := [trial.trouble for trial in trials if trial.outcome == "not_run" and trial.trouble]:
        return idle[-1]
    seen = "Each of its partners was at fault, so its own network is untested."
    finding = Cause.NETWORK_UNDECIDED.finding(Kind.INCOMPARABLE, seen if trials else _ALONE)
    return replace(finding, verdict=Verdict.NO_VERDICT)
