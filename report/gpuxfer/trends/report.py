"""Makes one report of a folder's nights."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpuxfer.causes.failures import failure_findings
from gpuxfer.causes.rules import rule_notes
from gpuxfer.collector import collector_paused
from gpuxfer.model import Config, Finding, GpuxferError, Kind, Run, Verdict, in_order, words
from gpuxfer.model.settings import expanded
from gpuxfer.store import baselines as store
from gpuxfer.store.places import AnyPath, Place, place, read_config
from gpuxfer.trends.agreement import agreed
from gpuxfer.trends.attendance import attendance, named
from gpuxfer.trends.history import History, Step, TrendReport
from gpuxfer.trends.incidents import causes_of, incidents
from gpuxfer.trends.machines import histories
from gpuxfer.trends.reading import Reading, read_folder
from gpuxfer.trends.series import SHORTEST_LEVEL
from gpuxfer.trends.statements import statements
from gpuxfer.trends.steps import steps_in


def trend(
    folder: AnyPath,
    *,
    baselines: Place = None,
    config: Place = None,
    nodes: str | Iterable[str] | None = None,
    parallel: bool = False,
) -> TrendReport:
    """Finds the steps and drifts in a folder of runs, or of a fleet's sweeps.

    `nodes` chooses some of them, as in "n[0-19]". `parallel` reads in several processes. The
    baselines are only drawn, and do not change what is found.
    """
    chosen = nodes if nodes is None or isinstance(nodes, str) else ",".join(map(str, nodes))
    rules, names = read_config(config), [] if chosen is None else expanded(chosen)
    with collector_paused():
        report = judge_nights(read_folder(Path(folder), {*names}, parallel=parallel), rules)
    report = replace(report, folder=str(folder))
    try:
        return replace(report, baselines=store.all_runs(place("baselines", baselines)))
    except GpuxferError as error:
        return report.plus(f"The plots show no baseline. {error}")


def judge_nights(reading: Reading, rules: Config) -> TrendReport:
    nights, swept = reading.nights, reading.swept
    found, undated = histories([night for night in nights if night.cases], swept)
    several = len({history.node for history in found if history.node} | swept) > 1
    fleet = attendance(found, reading) if several else None
    steps = [steps_in(one, rules.tolerances_on(one.nights[-1].host)) for one in found]
    for history, some in zip(found, agreed(found, steps, fleet, rules) if fleet else steps):
        for step, cause in zip(some, causes_of(history, some)):
            finding = _finding(history, step, cause)
            history.steps.append((step, rules.waived(finding, finding.host)))
        tolerances = rules.tolerances_on(history.nights[-1].host)
        history.incidents.extend(
            (night, rules.waived(one, one.host)) for night, one in incidents(history, tolerances)
        )
    faults = []
    for night, fault in ((run, one) for run in nights for one in failure_findings(run)):
        seen = f"{night.source}: {fault.observation}"
        dated = replace(fault, observation=seen, host=night.host, date=night.date)
        faults.append((night, rules.waived(dated, night.host)))
    findings = [finding for history in found for _, finding in history.steps]
    findings += [finding for history in found for _, finding in history.incidents]
    findings += [finding for _, finding in faults]
    notes = [f"Left out because it cannot be read: {why}" for why in reading.unreadable.values()]
    notes += [*reading.notes, *_notes(nights, undated, found, fleet=several)]
    judged: list[tuple[Run, list[Finding]]] = [(night, []) for night in nights]
    by_host = {night.host: night for night in nights}
    notes += rule_notes(rules, [*judged, *((by_host[f.host], [f]) for f in findings)])
    return TrendReport(
        findings,
        notes,
        histories=found,
        faults=faults,
        unreadable=reading.unreadable,
        attendance=fleet,
        statements=statements(found, fleet) if fleet else (),
    )


def _finding(history: History, step: Step, cause: str | None) -> Finding:
    change, night, stepped = step.change, history.nights[step.night], step.until is None
    return Finding(
        Kind.CHANGE if stepped else Kind.DRIFT,
        Verdict.PASS,
        history.evidence(step),
        change.now.curve.mode,
        in_order(gpu for case in change.cases for gpu in case.curve.gpus),
        cause,
        explanation=history.circumstances(step),
        changes=(change,),
        host=night.host,
        date=night.date,
    )


def _notes(
    nights: Sequence[Run], undated: Sequence[Run], found: Sequence[History], *, fleet: bool
) -> Iterator[str]:
    for why, some in (
        ("because no date is recorded", undated),
        (
            "because another process was active or the run was interrupted",
            [night for night in nights if night.disturbed and night.cases],
        ),
        ("because nothing was measured", [night for night in nights if not night.cases]),
    ):
        if some:
            sources = words.listed((night.source for night in some), 2 if fleet else 8)
            yield f"Left out {why}: {sources}."

    def names(some: Sequence[History]) -> str:
        return named(h.name for h in some) if fleet else words.listed(h.subject for h in some)

    if without_dates := [history for history in found if not history.nights[0].date]:
        yield f"The runs of {names(without_dates)} have no dates, so they are ordered by file name."
    long = {history.name for history in found if len(history.nights) >= 2 * SHORTEST_LEVEL}
    short = [history for history in found if len(history.nights) < 2 * SHORTEST_LEVEL]
    if short := [history for history in short if not (fleet and history.name in long)]:
        yield (
            f"Finding a lasting change takes at least {2 * SHORTEST_LEVEL} runs, and "
            f"{names(short)} {words.agreeing(len(short), 'has', 'have')} fewer."
        )
