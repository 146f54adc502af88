"""The trend of a fleet: what broke, what changed and on which nodes, and who was not measured."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuxfer.model import Finding, Kind, Run, Verdict, words
from gpuxfer.output.view import Folded, Heading, Lines, Paragraph, Point, View, stamps
from gpuxfer.output.views.attendance import comings_and_goings
from gpuxfer.output.views.findings import points_of
from gpuxfer.output.views.statements import gist_of, paragraph_of
from gpuxfer.trends.attendance import Attendance, named, other_hardware
from gpuxfer.trends.history import History, TrendReport
from gpuxfer.trends.series import SHORTEST_LEVEL

_MOST_IN_FULL, _MOST_IN_BRIEF, _MOST_REMARKS = 3, 6, 8
_FAULTS = {Kind.WRONG_DATA: "wrong data", Kind.UNFINISHED: "a check that did not finish"}
# The reasons for a sweep to have no run that are faults of the node.
FAILED_JOBS = {"died": "a failure during the check", "hung": "a check that hung"}


class Item(NamedTuple):
    nodes: Sequence[str]
    gist: str  # A few words, for a table of nodes.
    paragraph: Paragraph
    loss: float = 1  # The share of its speed that each node lost, or 1 for a fault.

    @property
    def rank(self) -> int:
        return ("bad", "unsure", "plain", "waived").index(self.paragraph.tone)


def fleet_trend_view(report: TrendReport, fleet: Attendance, *, everything: bool = False) -> View:
    """The first items with their evidence, and a line for each of the next."""
    paragraphs = [item.paragraph for item in items(report, fleet)]
    shown: View = [*paragraphs]
    if not everything and (rest := paragraphs[_MOST_IN_FULL:]):
        brief = [f"{one.lead} {one.text}" for one in rest[:_MOST_IN_BRIEF]]
        more = f" and {words.counted(n, 'more finding')}" if (n := len(rest) - len(brief)) else ""
        shown[_MOST_IN_FULL:] = (
            Lines(brief, "Other findings"),
            Folded(f"their evidence{more}", rest),
        )
    return [*heading(report, fleet), *shown, *remarks(report, fleet)]


def heading(report: TrendReport, fleet: Attendance) -> View:
    marks = stamps(*(history.nights[0] for history in report.histories))
    return [*marks, Heading("TREND", _extent(report, fleet))]


def items(report: TrendReport, fleet: Attendance) -> list[Item]:
    """The most important first."""
    every = [*_faults(report, fleet), *_failed_jobs(fleet), *_new_hardware(report, fleet)]
    every += (Item(s.nodes, gist_of(s), paragraph_of(s), -s.amount) for s in report.statements)
    return sorted([*every, *_flapping(report.histories)], key=lambda item: item.rank)


def worst_faults(report: TrendReport) -> dict[int, tuple[Run, Finding]]:
    """Of each broken run, by its id."""
    broken = [(run, one) for run, one in report.faults if one.verdict is Verdict.BROKEN]
    ranks = {Kind.WRONG_DATA: 2, Kind.UNFINISHED: 0}  # A run ends early for one of the others.
    broken.sort(key=lambda pair: (not pair[1].waived, ranks.get(pair[1].kind, 1)))
    return {id(run): (run, fault) for run, fault in broken}


def _extent(report: TrendReport, fleet: Attendance) -> str:
    nodes = words.counted(len(fleet.visits), "node")
    nights = {night for visits in fleet.visits.values() for night in visits}
    span = " to ".join(dict.fromkeys((fleet.nights[0], fleet.nights[-1])))
    lasting = sum(not one.typical.is_bad_night for one in report.statements)
    found = [f"{words.counted(lasting, 'lasting change')} of speed"] if lasting else []
    if broken := sum(not fault.waived for _, fault in worst_faults(report).values()):
        found = [words.counted(broken, "broken run"), *(found or ["no lasting change of speed"])]
    what = " and ".join(found) or "no lasting change of speed"
    return f"of {nodes}: {words.counted(len(nights), fleet.unit)}, {span}, with {what}"


def _faults(report: TrendReport, fleet: Attendance) -> Iterator[Item]:
    groups = defaultdict(list)
    for run, fault in worst_faults(report).values():
        node, night = fleet.place_of(run)
        groups[fault.kind, fault.cause, fault.waived].append((night, node, fault))

    def importance(some: list[tuple[int, str, Finding]]) -> tuple[bool, int]:
        return some[0][2].kind is Kind.WRONG_DATA, max(night for night, *_ in some)

    for some in sorted(groups.values(), key=importance, reverse=True):
        some.sort(key=lambda one: -one[0])
        newest, nodes = some[0][2], [node for _, node, _ in some]
        nights = words.listed(fleet.nights[night] for night, *_ in some)
        what = _FAULTS.get(newest.kind, "a check that failed")
        points = [Point("Seen", newest.observation), *points_of(newest)]
        # A node that has run well since is less urgent than a slow one, unless it lost data.
        past = all(_last_run(fleet, node) > night for night, node, _ in some)
        urgent = newest.kind is Kind.WRONG_DATA or not past
        tone = "waived" if newest.waived else "bad" if urgent else "unsure"
        yield Item(
            nodes, what, Paragraph(f"{named(nodes)}:", f"{what} on {nights}.", tone, points=points)
        )


def _failed_jobs(fleet: Attendance) -> Iterator[Item]:
    for state, what in FAILED_JOBS.items():
        some = [(night, node) for node, night, visit in fleet.every() if visit.absence == state]
        if nodes := [node for _, node in some]:
            nights = words.listed(fleet.nights[night] for night, _ in sorted(some, reverse=True))
            past = all(_last_run(fleet, node) > night for night, node in some)
            text, tone = f"{what} on {nights}.", "unsure" if past else "bad"
            yield Item(nodes, what, Paragraph(f"{named(nodes)}:", text, tone))


def _last_run(fleet: Attendance, node: str) -> int:
    visits = fleet.visits[node].items()
    return max((night for night, some in visits if any(visit.run for visit in some)), default=-1)


def _new_hardware(report: TrendReport, fleet: Attendance) -> Iterator[Item]:
    groups = defaultdict(list)
    for change in other_hardware(report.histories, fleet):
        was, now = change.was, change.history.nights[0].hardware
        old, new = (str(was), str(now)) if str(was) != str(now) else (was.with_cpu, now.with_cpu)
        start, end = (fleet.nights[fleet.night_of(change.history.nights[n])] for n in (0, -1))
        span = f"on {start}" if start == end else f"from {start} to {end}"
        text = f"the hardware was {new} {span}, and {old} before."
        if change.lasts:
            text = f"the hardware is {new} since {start}, and was {old}."
        tone = "plain" if not change.lost_gpus else "bad" if change.lasts else "unsure"
        if old != new:
            groups[text, tone].append(change.history.name)
    for (text, tone), nodes in groups.items():
        yield Item(nodes, "other hardware", Paragraph(f"{named(nodes)}:", text, tone))


def _flapping(histories: Sequence[History]) -> Iterator[Item]:
    found = [(h.name, one) for h in histories for _, one in h.incidents if not one.changes]
    if found:
        nodes, (node, first) = [node for node, _ in found], found[0]
        seen = f"{node}: {first.observation}" if len({*nodes}) > 1 else first.observation
        points = [Point("Seen", seen), *points_of(first)[1:]]
        text = f"a link went down and came back. [{first.cause}]"
        yield Item(
            nodes, "a flapping link", Paragraph(f"{named(nodes)}:", text, "unsure", points=points)
        )


def remarks(report: TrendReport, fleet: Attendance) -> View:
    told = {node for item in items(report, fleet) for node in item.nodes}
    long = {h.name for h in report.histories if len(h.undisturbed) >= 2 * SHORTEST_LEVEL}
    lines = [f"No change on {named(long - told)}."] if told and long - told else []
    lines += [*comings_and_goings(fleet), *report.notes]
    if len(lines) <= _MOST_REMARKS + 1:
        return [Lines(lines, "Notes")] if lines else []
    rest = lines[_MOST_REMARKS:]
    return [
        Lines(lines[:_MOST_REMARKS], "Notes"),
        Folded(f"{len(rest):,} more notes", [Lines(rest)]),
    ]
