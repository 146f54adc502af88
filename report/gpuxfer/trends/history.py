"""One machine's nights, with what was found in them, and the report on a whole folder."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuxfer.model import (
    Change,
    Difference,
    Finding,
    Report,
    Result,
    Run,
    Tolerance,
    in_order,
    words,
)
from gpuxfer.model.table import Floats, Table, stacked
from gpuxfer.verdict.facts import NCCL_VERSION
from gpuxfer.verdict.host import is_held_back
from gpuxfer.verdict.spreads import Thresholds, thresholds

if TYPE_CHECKING:
    from gpuxfer.trends.attendance import Attendance
    from gpuxfer.trends.statements import Statement

MACHINE = "machine"  # The fact that differs when other GPUs, or another host, take over.


class Step(NamedTuple):
    """A lasting change of speed: a step, or a slow drift."""

    night: int  # The first after a step, or the first of a drift.
    until: int | None  # The last night of a drift.
    change: Change
    events: Sequence[Difference]  # What else changed that night, or during the drift.


@dataclass(frozen=True)
class History:
    nights: Sequence[Run]  # Condensed, and oldest first.
    machine: str = ""  # Given where its hardware has several histories.
    node: str = ""  # Its name in a fleet. Hosts that replace each other have none.
    # What was different about the machine, by the first night on which it was.
    events: Mapping[int, Sequence[Difference]] = field(default_factory=dict)
    steps: list[tuple[Step, Finding]] = field(default_factory=list)
    # Red nights and flapping links, each with its night.
    incidents: list[tuple[int, Finding]] = field(default_factory=list)

    @cached_property
    def table(self) -> Table:
        return stacked([night.table for night in self.nights])

    @cached_property
    def seconds(self) -> Floats:
        """By night and case, without the nights that were disturbed."""
        return np.where([[night.disturbed] for night in self.nights], np.nan, self.table.seconds)

    @cached_property
    def latest(self) -> list[Result]:
        """Each case as it was last measured."""
        times = self.table.seconds[::-1]
        return [self.table.result(c, times[n, c]) for c, n in enumerate(np.isnan(times).argmin(0))]

    @property
    def title(self) -> str:
        host, hardware = self.nights[-1].host, self.nights[0].hardware
        if len({night.host for night in self.nights}) == len(self.nights) > 2:
            host = f"{len(self.nights)} hosts"
        what = str(hardware) if hardware.gpus or not host else host
        return f"{what} ({self.machine})" if self.machine else what

    @property
    def name(self) -> str:
        return self.node or self.title

    @property
    def subject(self) -> str:
        """The node with its hardware, for a heading."""
        if not (self.node and self.nights[0].hardware.gpus):
            return self.title
        return f"{self.node} ({self.nights[0].hardware})"

    @cached_property
    def undisturbed(self) -> list[int]:
        return [index for index, night in enumerate(self.nights) if not night.disturbed]

    def previous(self, night: int) -> int:
        """The last night before that one whose speeds count, or the first of all."""
        return max((index for index in self.undisturbed if index < night), default=0)

    def events_before(self, night: int) -> list[Difference]:
        """What changed since the last night whose speeds count."""
        since = range(self.previous(night) + 1, night + 1)
        return [event for index in since for event in self.events.get(index, ())]

    def upgrades(self, events: Sequence[Difference]) -> list[Difference]:
        """Those that are new versions of software."""
        last = self.nights[-1]
        software = {*last.machine.software, *last.software, NCCL_VERSION}
        return [event for event in events if event.fact in software]

    def night_of_upgrade(self, software: str, version: str) -> int:
        """0 if it never had that upgrade."""
        events = ((night, event) for night, some in self.events.items() for event in some)
        return next((n for n, event in events if (event.fact, event.now) == (software, version)), 0)

    def thresholds(self, rules: Sequence[Tolerance]) -> Thresholds:
        first = self.nights[0]
        return thresholds(self.table, rules, first.machine, held_back=is_held_back(first))

    def least(self, rules: Sequence[Tolerance]) -> Floats:
        """A row of thresholds for one machine, and one for a night on which another took over."""
        found = self.thresholds(rules)
        return np.array([found.runs, found.machines])

    def when(self, night: int) -> str:
        date = self.nights[night].date
        if date is None:
            return f"run {night + 1}"
        days = {night.date.date() for night in self.nights if night.date}
        return f"{date:%F}" if len(days) * 2 > len(self.nights) else f"{date:%F %T}"

    def evidence(self, step: Step) -> str:
        """Sentences on what changed, on which GPUs and by how much."""
        change, machine = step.change, self.nights[step.night].machine
        # Every pair of a slow GPU has another GPU at its other end.
        ends = [case.curve.gpus for case in change.cases]
        common, named = frozenset.intersection(*ends), frozenset.union(*ends)
        where = f" on {machine.named(in_order(common or named))}" if named and machine.gpus else ""
        how = f"became {change.in_words} on {self.when(step.night)}"
        if step.until is not None:
            span = f"between {self.when(step.night)} and {self.when(step.until)}"
            how = f"gradually became {change.in_words} {span}"
        seen = f"{change.now.curve.mode}{where} {how}: {change.figures}."
        return " ".join([seen, *change.details])

    @staticmethod
    def circumstances(*steps: Step) -> str:
        events = words.listed((event.in_words for step in steps for event in step.events), 6)
        when = "that night" if steps[0].until is None else "in that time"
        nothing = f"No change to the hardware or software was recorded {when}."
        return f"Also changed {when}: {events}." if events else nothing


@dataclass(frozen=True, repr=False)
class TrendReport(Report):
    histories: Sequence[History] = ()
    faults: Sequence[tuple[Run, Finding]] = ()  # What the runs record as broken.
    unreadable: Mapping[str, str] = field(default_factory=dict)  # The message for each file.
    folder: str = ""
    baselines: Sequence[Run] = ()  # They are only drawn.
    # These two are of a fleet.
    attendance: Attendance | None = None
    statements: Sequence[Statement] = ()  # The most important first.

    def counts(self, finding: Finding) -> bool:
        """A night without a verdict takes nothing from the others."""
        return finding.finds_fault

    def records(self) -> list[dict[str, Any]]:
        """A dict for each case of each night."""
        return [
            {"date": night.date, "host": night.host, "hardware": str(night.hardware)}
            | {"source": night.source, "disturbed": night.disturbed, **result.measurement()}
            for history in self.histories
            for night in history.nights
            for result in night.results
        ]
