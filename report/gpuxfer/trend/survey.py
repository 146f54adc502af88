"""All that a folder of runs shows."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from gpuxfer.results import words
from gpuxfer.results.outcome import Verdict
from gpuxfer.trend.changes import Change, changes_in
from gpuxfer.trend.detect import SHORTEST_LEVEL
from gpuxfer.trend.folder import read_nights
from gpuxfer.trend.history import History, histories
from gpuxfer.trend.night import Night


@dataclass(frozen=True)
class Trend:
    history: History
    changes: list[Change]


@dataclass(frozen=True)
class Survey:
    trends: list[Trend]
    broken: list[Night]
    unreadable: dict[str, str]  # The message for each file.
    notes: list[str]

    @property
    def simulated(self) -> bool:
        return any(trend.history.hardware.simulated for trend in self.trends)

    @property
    def verdict(self) -> Verdict:
        return Verdict.BROKEN if self.broken else Verdict.PASS


def survey(folder: Path) -> Survey:
    nights, unreadable = read_nights(folder)
    found, undated = histories([night for night in nights if night.names])
    notes = [f"Left out: {message}" for message in unreadable.values()]
    for why, some in (
        ("for lack of a date", undated),
        ("because another process was active", [n for n in nights if n.facts.disturbed]),
        ("because nothing was measured", [n for n in nights if not n.names]),
    ):
        if some:
            notes.append(f"Left out {why}: {words.listed([night.source for night in some], 8)}.")
    for history in found:
        if not history.nights[0].facts.date:
            notes.append(f"The runs of {history.title} have no dates, and go by their file names.")
        if len(history.nights) < 2 * SHORTEST_LEVEL:
            notes.append(f"A step needs {2 * SHORTEST_LEVEL} runs, and {history.title} has fewer.")
    return Survey(
        trends=[Trend(history, changes_in(history)) for history in found],
        broken=[night for night in nights if night.facts.faults],
        unreadable=unreadable,
        notes=notes,
    )
