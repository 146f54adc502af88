"""A folder's steps and drifts, by the night on which they came."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from gpuxfer.model import Finding, Run, words
from gpuxfer.output.view import (
    TONES,
    Block,
    Folded,
    Heading,
    Lines,
    Paragraph,
    View,
    folded,
    stamps,
)
from gpuxfer.output.views.findings import points_of
from gpuxfer.trends.history import History, Step, TrendReport

_MOST_MODES, _MOST_BROKEN = 6, 3


def trend_view(
    report: TrendReport, more: Callable[[History], Iterable[Block]] = lambda _: ()
) -> View:
    """Of one machine, or of several that replace each other."""
    view = [*stamps(*(history.nights[0] for history in report.histories)), *broken(report.faults)]
    for history in report.histories:
        view += [Heading("TREND", extent(history)), *findings_in(history), *more(history)]
    return [*view, Lines(report.notes)]


def broken(faults: Sequence[tuple[Run, Finding]]) -> View:
    first = {night.source: fault for night, fault in reversed(faults)}  # Newest first.
    paragraphs = [
        Paragraph(
            f"{f.verdict.upper().replace('_', ' ')}:",
            f.message,
            "waived" if f.waived else TONES[f.verdict],
        )
        for f in first.values()
    ]
    return folded(paragraphs, _MOST_BROKEN)


def findings_in(history: History) -> View:
    return [*_occasions(history), *_incidents(history)]


def extent(history: History) -> str:
    steps = len({step.night for step, _ in history.steps if step.until is None})
    drifts = sum(step.until is not None for step, _ in history.steps)
    found = [f"lasting changes on {words.counted(steps, 'night')}"] if steps else []
    if drifts:
        found.append(f"a gradual drift in {words.counted(drifts, 'mode')}")
    span = " to ".join(dict.fromkeys(map(history.when, (0, len(history.nights) - 1))))
    runs = words.counted(len(history.nights), "run")
    subject = f"simulated {history.subject}" if history.nights[0].simulated else history.subject
    changes = " and ".join(found) or "no lasting change of speed"
    return f"of {subject}: {runs}, {span}, with {changes}"


def _incidents(history: History) -> Iterator[Block]:
    red: dict[int, list[Finding]] = defaultdict(list)
    for night, finding in history.incidents:
        if finding.changes:
            red[night].append(finding)
        else:
            yield Paragraph(
                "Flapping link:", finding.observation, "unsure", points=points_of(finding)
            )
    blocks = []
    for night, some in sorted(red.items(), reverse=True):
        worst = min(some, key=lambda finding: finding.change or 0)
        modes = words.listed(finding.mode for finding in (worst, *some))
        gpus = history.nights[night].machine.named(worst.devices)
        drop = words.percent(-(worst.change or 0))
        transfers = f"transfers on {gpus}" if gpus else "transfers"
        text = f"{transfers} were up to {drop} slower than usual."
        lead, points = f"Bad night on {history.when(night)}:", points_of(worst, f"{modes}.")
        tone = "waived" if all(finding.waived for finding in some) else "bad"
        blocks.append(Paragraph(lead, text, tone, points=points))
    yield from folded(blocks, _MOST_MODES)


def _occasions(history: History) -> Iterator[Block]:
    """Newest first, each with what else changed that night."""
    by_night: dict[int, list[tuple[Step, Finding]]] = defaultdict(list)
    for step, finding in sorted(history.steps, key=lambda one: -abs(one[0].change.amount)):
        by_night[step.night if step.until is None else -1].append((step, finding))
    for night, some in sorted(by_night.items(), reverse=True):
        lines = [
            finding.observation + (f" Waived: {finding.waived}" if finding.waived else "")
            for _, finding in some
        ]
        when = f"Change on {history.when(night)}." if night >= 0 else "Gradual drift."
        events = history.circumstances(*(step for step, _ in some)) if night >= 0 else ""
        slower = any(step.change.amount < 0 and not finding.waived for step, finding in some)
        yield Paragraph(when, events, "bad" if slower else "plain", lines[:_MOST_MODES])
        if rest := lines[_MOST_MODES:]:
            yield Folded(words.counted(len(rest), "more mode"), [Lines(rest)])
