"""The views with pictures. Only what draws them imports this."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import groupby

from gpuxfer.model import Case, FleetReport, Report, Run, RunReport, words
from gpuxfer.output.plots import history as history_plot
from gpuxfer.output.plots.choice import leading_modes, run_plots
from gpuxfer.output.plots.culprits import Culprits
from gpuxfer.output.rows import rows_of
from gpuxfer.output.view import (
    Block,
    Folded,
    Grid,
    Lines,
    Paragraph,
    Plot,
    View,
    stamped,
    with_below_the_heading,
)
from gpuxfer.output.views.fleet_page import fleet_page
from gpuxfer.output.views.machine import machine_view
from gpuxfer.output.views.measurements import case_grid, skipped
from gpuxfer.output.views.trend import trend_view
from gpuxfer.output.views.verdict import heading, verdict_view
from gpuxfer.trends.history import History, TrendReport

_MODES_IN_A_PICTURE = 9
_MOST_PICTURES = 13
_MOST_UNFOLDED = 2


def page_view(report: Report, *, brief: bool = False) -> View:
    """A brief one has only the leading modes' plots."""
    if isinstance(report, FleetReport):
        return fleet_page(report)
    if isinstance(report, TrendReport):
        return [*_newest_only(trend_view(report, partial(_over_time, report)))]
    assert isinstance(report, RunReport)
    run, rows = report.run, rows_of(report)
    date = f" · {run.date:%Y-%m-%d}" if run.date else ""
    subject = f"{heading(report).title} on {run.hardware}{date}"
    machine, plots = run_plots(report, rows, subject, brief=brief)
    view = with_below_the_heading(verdict_view(report), *machine)
    same = (
        report.baseline and run.evidence and report.baseline[-1].evidence and not report.differences
    )
    asides = []
    if same:
        asides.append("The driver, links and other recorded facts are the same as in the baseline.")
    if brief:
        asides.append("A quick check draws only the main modes. `gpuxfer report` draws them all.")
    return [*view, Lines(asides), *plots, *case_grid(rows), *_machine(run)]


def _machine(run: Run) -> Iterator[Block]:
    facts = {"Host": run.host, "Date": run.date, "Launches": len(run.processes), **run.software}
    yield Grid(("", ""), [(k, str(fact)) for k, fact in facts.items() if fact], "Facts of the run")
    if run.knows.links:
        yield Folded("The GPUs, links and software", machine_view(run.machine))
    if lines := skipped(run):
        yield Folded(f"{len(lines)} skipped", [Lines(lines, verbatim=True)])


def _newest_only(view: View) -> Iterator[Block]:
    """Folds a long list of changes after its first, so that the first screen has a plot."""
    for listed, group in groupby(view, lambda block: isinstance(block, (Paragraph, Folded))):
        blocks = [*group]
        starts = [n for n, block in enumerate(blocks) if isinstance(block, Paragraph)]
        if listed and len(starts) > _MOST_UNFOLDED:
            title = words.counted(len(starts) - 1, "more finding")
            blocks[starts[1] :] = [Folded(title, blocks[starts[1] :])]
        yield from blocks


def _over_time(report: TrendReport, history: History) -> Iterator[Block]:
    if events := [
        (history.when(n), *event) for n, some in history.events.items() for event in some
    ]:
        title = f"The machine changed on {words.counted(len(history.events), 'night')}"
        yield Folded(title, [Grid(("Night", "Fact", "Was", "Became"), events)])

    found = [finding for _, finding in (*history.steps, *history.incidents)]
    culprits = Culprits((c for one in found for c in one.changes), history.table.cases.curves)
    cases: dict[str, list[Case]] = {}
    for case in history.table.cases:
        cases.setdefault(case.curve.mode, []).append(case)
    modes, rest = leading_modes(cases, culprits, _MODES_IN_A_PICTURE)
    groups = [modes] + [
        rest[start : start + _MODES_IN_A_PICTURE]
        for start in range(0, len(rest), _MODES_IN_A_PICTURE)
    ]
    place = [one is history for one in report.histories].index(True) + 1
    name = f"trend-{place}" if report.histories[1:] else "trend"
    for number, some in enumerate(groups[:_MOST_PICTURES]):
        yield Plot(
            f"{name}-more-{number}" if number else name,
            f"More modes: {', '.join(some)}" if number else "Bandwidth and latency over time",
            partial(history_plot.draw, history, some, culprits),
            stamped(history.title, history.nights[0]),
            folded=number > 0,
        )
