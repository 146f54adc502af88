"""Judges a log's jobs on different hosts one by one, and makes one report of that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import TypeVar

from gpuxfer.model import (
    Case,
    Change,
    Finding,
    HealthReport,
    Kind,
    Result,
    Run,
    RunReport,
    Verdict,
    words,
)
from gpuxfer.model.jobs import names_of, renamings, side_by_side
from gpuxfer.verdict.siblings import FAR_BELOW

AnyReport = TypeVar("AnyReport", bound=RunReport)
_IF_ALIKE = (
    "If these hosts should be alike, judge them against each other with `gpuxfer fleet DIR`."
)


def job_by_job(run: Run, judge: Callable[[Run], AnyReport]) -> AnyReport:
    if not run.jobs:
        return judge(run)
    names = [*names_of(run.jobs)]
    plain = [*map(judge, run.jobs)]
    jobs = [report.run for report in plain]  # A comparison may bring out further cases.
    common = [one for one in plain[0].findings if all(one in other.findings for other in plain[1:])]
    common = [one for one in common if not (one.finds_fault or one.changes)]
    reports = [
        _as_in_the_whole(report, name, rename, common)
        for report, name, rename in zip(plain, names, renamings(jobs))
    ]
    apart = f"The runs on {words.listed(names, 8)} were judged separately."
    whole = replace(
        reports[0],
        run=replace(side_by_side(jobs), passed_over=run.passed_over),
        findings=[
            *(f for one in reports for f in one.findings),
            *common,
            *_far_apart(plain, names),
        ],
        notes=[*dict.fromkeys([apart, *(note for one in reports for note in one.notes)])],
        asked=[*dict.fromkeys(item for one in reports for item in one.asked)],
        baseline=[base for one in reports for base in one.baseline],
        differences=[*dict.fromkeys(fact for one in reports for fact in one.differences)],
        routes=(),
        compared=sum(one.compared for one in reports),
        detectable={name: drop for one in reports for name, drop in one.detectable.items()},
        detectable_by_path={},
    )
    if isinstance(whole, HealthReport):
        paths = [path for one in reports if isinstance(one, HealthReport) for path in one.paths]
        return replace(whole, paths=paths)
    return whole


def _far_apart(reports: Sequence[RunReport], names: Sequence[str]) -> Iterator[Finding]:
    """Hosts with the same GPUs may be wired or set up differently, so this blames none of them."""
    alike: dict[object, list[tuple[float, str, Result, RunReport]]] = defaultdict(list)
    for report, name in zip(reports, names):
        for result in (one for one in report.run.headlines if one.payload and one.bulk):
            alike[report.run.hardware, result.case].append((result.seconds, name, result, report))
    for some in alike.values():
        _, fastest, best, _ = min(some, key=itemgetter(0))
        for _, name, result, report in some:
            judged = report.compared or any(one.finds_fault for one in report.findings)
            if result.gb_per_s < FAR_BELOW * best.gb_per_s and not judged:
                figures = Change(best, result, (), f"on {fastest}").figures
                seen = f"{report.run.machine.transfer(result.curve)} reaches {figures}."
                found = Finding(Kind.INCOMPARABLE, Verdict.NO_VERDICT, seen, result.curve.mode)
                yield replace(found, host=name, remedy=_IF_ALIKE)


def _as_in_the_whole(
    report: AnyReport, job: str, rename: Callable[[Case], Case], common: Sequence[Finding]
) -> AnyReport:
    """Without the findings that every job has."""

    def result(one: Result) -> Result:
        return one._replace(case=rename(one.case))

    def changes(some: Sequence[Change]) -> tuple[Change, ...]:
        return tuple(
            replace(c, was=result(c.was), now=result(c.now), cases=tuple(map(rename, c.cases)))
            for c in some
        )

    def finding(one: Finding) -> Finding:
        return replace(one, changes=changes(one.changes), host=one.host or job)

    names = {case.name: rename(case).name for case in report.run.cases}
    renamed = replace(
        report,
        findings=[finding(one) for one in report.findings if one not in common],
        baseline=[replace(base, table=base.table.renamed(rename)) for base in report.baseline],
        detectable={names[name]: drop for name, drop in report.detectable.items()},
    )
    if isinstance(renamed, HealthReport):
        return replace(renamed, paths=[p._replace(result=result(p.result)) for p in renamed.paths])
    return renamed
