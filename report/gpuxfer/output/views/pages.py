"""The views with pictures. Only what draws them imports this, and with it matplotlib."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from gpuxfer.model import FleetReport, Report, Run, RunReport, words
from gpuxfer.model.history import History, TrendReport
from gpuxfer.model.pairs import NetworkReport
from gpuxfer.output.plots import history as history_plot
from gpuxfer.output.plots import rounds
from gpuxfer.output.plots.choice import plots_of
from gpuxfer.output.rows import rows_of
from gpuxfer.output.view import Block, Folded, Grid, Lines, Plot, View, stamped
from gpuxfer.output.views.fleet import fleet_view
from gpuxfer.output.views.machine import machine_view
from gpuxfer.output.views.measurements import case_grid, skipped
from gpuxfer.output.views.trend import trend_view
from gpuxfer.output.views.verdict import heading, verdict_view

_MODES_IN_A_PICTURE = 9
_MOST_PICTURES = 13


def page_view(report: Report, *, brief: bool = False) -> View:
    """A brief one has only the leading modes' plots."""
    if isinstance(report, NetworkReport) and any(trial.speed for trial in report.trials):
        view, draw = fleet_view(report), partial(rounds.draw, report.trials)
        subject = stamped("The pairs of each round", max(report.trials, key=lambda t: t.speed).run)
        tables = next(index for index, block in enumerate(view) if isinstance(block, Grid))
        return [
            *view[:tables],
            Plot("pairs", "The speed of each pair", draw, subject),
            *view[tables:],
        ]
    if isinstance(report, FleetReport):
        return fleet_view(report)
    if isinstance(report, TrendReport):
        return trend_view(report, partial(_over_time, report))
    assert isinstance(report, RunReport)
    run, rows = report.run, rows_of(report)
    date = f" · {run.date:%Y-%m-%d}" if run.date else ""
    plots = plots_of(
        rows, stamped(f"{heading(report).title} on {run.hardware}{date}", run), brief=brief
    )
    same = (
        report.baseline and run.evidence and report.baseline[-1].evidence and not report.differences
    )
    asides = ["The machine's recorded facts are as in the baseline."] * bool(same)
    asides += [
        "A quick check draws only the leading modes. `gpuxfer report` draws them all."
    ] * brief
    return [*verdict_view(report), Lines(asides), *plots, *case_grid(rows), *_machine(run)]


def _machine(run: Run) -> Iterator[Block]:
    facts = {"Host": run.host, "Date": run.date, "Processes": len(run.processes), **run.software}
    yield Grid(("", ""), [(k, str(fact)) for k, fact in facts.items() if fact], "The machine")
    if run.knows.links:
        yield Folded("Its GPUs, links and software", machine_view(run.machine))
    if lines := skipped(run):
        yield Folded(f"{len(lines)} skipped", [Lines(lines, verbatim=True)])


def _over_time(report: TrendReport, history: History) -> Iterator[Block]:
    if events := [
        (history.when(n), *event) for n, some in history.events.items() for event in some
    ]:
        title = f"The machine changed on {words.counted(len(history.events), 'night')}"
        yield Folded(title, [Grid(("Night", "Fact", "Was", "Became"), events)])

    largest: dict[str | None, float] = {}
    for step, finding in history.steps:
        largest[finding.mode] = max(largest.get(finding.mode, 0), abs(step.change.amount))
    leading = {case.curve.mode: case.traits.leading for case in history.table.cases}
    modes = sorted(leading, key=lambda m: (m not in largest, not leading[m], -largest.get(m, 0)))
    place = [one is history for one in report.histories].index(True) + 1
    name = f"trend-{place}" if report.histories[1:] else "trend"
    for number, start in enumerate(range(0, len(modes), _MODES_IN_A_PICTURE)[:_MOST_PICTURES]):
        some = modes[start : start + _MODES_IN_A_PICTURE]
        yield Plot(
            f"{name}-more-{number}" if number else name,
            f"More modes: {', '.join(some)}" if number else "Bandwidth and latency over time",
            partial(history_plot.draw, history, some),
            stamped(history.title, history.nights[0]),
            folded=number > 0,
            inline="png",  # A year of lines is smaller as pixels.
        )
