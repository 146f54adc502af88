"""Makes one report of a folder's nights."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gpuxfer.causes.failures import failure_findings
from gpuxfer.causes.rules import rule_notes
from gpuxfer.model import (
    Config,
    Finding,
    GpuxferError,
    Kind,
    Run,
    Verdict,
    in_order,
    words,
)
from gpuxfer.store import baselines as store
from gpuxfer.store.digest import digested
from gpuxfer.store.folders import files_in, read_groups
from gpuxfer.store.places import AnyPath, Place, place, read_config
from gpuxfer.trends.history import History, Step, TrendReport, histories
from gpuxfer.trends.incidents import incidents
from gpuxfer.trends.series import SHORTEST_LEVEL
from gpuxfer.trends.steps import steps_in
from gpuxfer.verdict.align import baseline_for


def trend(
    folder: AnyPath, *, baselines: Place = None, config: Place = None, parallel: bool = False
) -> TrendReport:
    """Finds the steps and drifts in a folder of runs. `parallel` reads in several processes.

    The baselines are only drawn, and do not change what is found.
    """
    rules, files = read_config(config), files_in(Path(folder))
    nights = {file: [night] for file in files if (night := digested(file))}
    rest, unreadable = [file for file in files if file not in nights], {}
    for (runs, bad), file in zip(
        read_groups([[f] for f in rest], _condensed, parallel=parallel), rest
    ):
        nights[file] = runs
        unreadable.update(bad)
    if not any(nights.values()):
        raise GpuxferError(next(iter(unreadable.values())))
    report = judge_nights([night for file in files for night in nights[file]], unreadable, rules)
    return _with_baselines(report, place("baselines", baselines))


def _with_baselines(report: TrendReport, folder: Path) -> TrendReport:
    try:
        stored = store.all_runs(folder)
    except GpuxferError as error:
        return report.plus(f"The plots show no baseline. {error}")
    found = [(one, baseline_for(one.nights[-1], stored)) for one in report.histories]
    histories = [replace(one, baseline=base.runs) if base else one for one, base in found]
    return replace(report, histories=histories)


def _condensed(runs: list[Run]) -> list[Run]:
    return [run.condensed() for run in runs]


def judge_nights(
    nights: Sequence[Run], unreadable: Mapping[str, str], rules: Config
) -> TrendReport:
    found, undated = histories([night for night in nights if night.cases])
    for history in found:
        tolerances = rules.tolerances_on(history.nights[-1].host)
        steps = steps_in(history, tolerances)
        history.steps.extend(
            (step, rules.waived(_finding(history, step), history.nights[step.night].host))
            for step in steps
        )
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
    notes = [f"Left out because it cannot be read: {message}" for message in unreadable.values()]
    notes += [*_notes(nights, undated, found)]
    judged: list[tuple[Run, list[Finding]]] = [(night, []) for night in nights]
    by_host = {night.host: night for night in nights}
    notes += rule_notes(rules, [*judged, *((by_host[f.host], [f]) for f in findings)])
    return TrendReport(findings, notes, histories=found, faults=faults, unreadable=unreadable)


def _finding(history: History, step: Step) -> Finding:
    change, night, stepped = step.change, history.nights[step.night], step.until is None
    return Finding(
        Kind.CHANGE if stepped else Kind.DRIFT,
        Verdict.PASS,
        history.evidence(step),
        change.now.curve.mode,
        in_order(gpu for case in change.cases for gpu in case.curve.gpus),
        explanation=history.circumstances(step),
        changes=(change,),
        host=night.host,
        date=night.date,
    )


def _notes(
    nights: Sequence[Run], undated: Sequence[Run], found: Sequence[History]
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
            yield f"Left out {why}: {words.listed((night.source for night in some), 8)}."
    for history in found:
        if not history.nights[0].date:
            yield f"The runs of {history.title} have no dates, so they are ordered by file name."
        if len(history.nights) < 2 * SHORTEST_LEVEL:
            yield (
                f"Finding a lasting change takes at least {2 * SHORTEST_LEVEL} runs, and "
                f"{history.title} has fewer."
            )
