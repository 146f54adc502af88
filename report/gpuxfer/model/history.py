"""The runs of one hardware over time, and what gpuxfer concludes about them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuxfer.model import Change, Difference, Finding, Report, Result, Run, in_order, words
from gpuxfer.model.table import Floats, Table, stacked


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
    # What was different about the machine, by the first night on which it was.
    events: Mapping[int, Sequence[Difference]] = field(default_factory=dict)
    steps: list[tuple[Step, Finding]] = field(default_factory=list)
    # Red nights and flapping links, each with its night.
    incidents: list[tuple[int, Finding]] = field(default_factory=list)
    baseline: Sequence[Run] = ()  # What `check` holds its newest run against. It is only drawn.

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
        told = words.listed((event.in_words for step in steps for event in step.events), 6)
        when = "that night" if steps[0].until is None else "in that time"
        nothing = f"No change to the hardware or software was recorded {when}."
        return f"Also changed {when}: {told}." if told else nothing


@dataclass(frozen=True, repr=False)
class TrendReport(Report):
    histories: Sequence[History] = ()
    faults: Sequence[tuple[Run, Finding]] = ()  # What the runs record as broken.
    unreadable: Mapping[str, str] = field(default_factory=dict)  # The message for each file.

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
