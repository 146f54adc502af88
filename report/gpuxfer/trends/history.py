"""Sorts runs into histories, and notes what changed about the machine from night to night."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gpuxfer.model import (
    Change,
    Difference,
    Finding,
    Hardware,
    Report,
    Result,
    Run,
    Tolerance,
    in_order,
    words,
)
from gpuxfer.model.table import Floats, Table, stacked
from gpuxfer.store.results_folder import moment_of
from gpuxfer.verdict.facts import between, differences
from gpuxfer.verdict.host import is_held_back
from gpuxfer.verdict.spreads import thresholds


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

    def thresholds(self, rules: Sequence[Tolerance]) -> Floats:
        """A row for one machine, and one for a night on which another took over."""
        first = self.nights[0]
        least = thresholds(self.table, rules, first.machine, held_back=is_held_back(first))
        return np.array([least.runs, least.machines])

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


# A machine with this many runs, between those of another, has a history of its own.
_OWN_HISTORY = 6
_ONE_SWEEP = timedelta(hours=2)  # At most, between the runs of one sweep over many nodes.


def histories(nights: Sequence[Run]) -> tuple[list[History], list[Run]]:
    """Also gives the nights without a date that have no place among dated ones."""
    by_hardware: dict[tuple[Hardware, str], list[Run]] = defaultdict(list)
    for night in sorted(nights, key=_order):
        by_hardware[night.hardware, _caches(night)].append(night)
    found: list[History] = []
    undated = []
    kinds = Counter(hardware for hardware, _ in by_hardware)
    for (hardware, caches), some in by_hardware.items():
        dated = [night for night in some if night.date]
        undated += [night for night in some if dated and not night.date]
        for history in _by_machine(dated or some):
            names = [
                history.machine,
                f"CPU with {caches}" if caches and kinds[hardware] > 1 else "",
            ]
            found.append(replace(history, machine=", ".join(filter(None, names))))
    return sorted(found, key=lambda history: -len(history.nights)), undated


def _caches(night: Run) -> str:
    """In a file without evidence, they are all that tells one model of CPU from another."""
    caches = {} if night.evidence else night.caches
    return ", ".join(f"{name} {words.size(size)}" for name, size in caches.items())


def _order(night: Run) -> tuple[float, str]:
    """By date, and then by name, with night-9 before night-10."""
    name = re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), night.source)
    moment = moment_of(night.source, night.date)
    return moment.timestamp() if moment else 0, name


def _by_machine(nights: list[Run]) -> Iterator[History]:
    """Machines that run side by side would hide each other's steps. Successors share a history."""
    turns = defaultdict(list)
    for index, night in enumerate(nights):
        turns[night.gpu_ids or night.host].append(index)
    regular = [some for some in turns.values() if len(some) >= _OWN_HISTORY]
    beside = _side_by_side(nights)
    apart = [
        a
        for machine, a in turns.items()
        if machine in beside
        or (
            len(a) >= _OWN_HISTORY
            and any(b is not a and b[0] < a[-1] and a[0] < b[-1] for b in regular)
        )
    ]
    for some in apart:
        yield _history([nights[index] for index in some], _machine_name(nights[some[-1]]))
    taken = {index for some in apart for index in some}
    if rest := [night for index, night in enumerate(nights) if index not in taken]:
        yield _history(rest, "other machines" if apart else "")


def _side_by_side(nights: list[Run]) -> set[object]:
    """The machines that were measured in the same sweeps as others.

    A cloud runner may follow another within minutes, but the two share a host name and neither
    comes back. So it takes most runs in sweeps of several hosts, or two sweeps with one machine.
    """
    sweeps: list[list[Run]] = []
    for night in nights:
        last = sweeps[-1][-1].date if sweeps else None
        if not (last and night.date and abs(night.date - last) <= _ONE_SWEEP):
            sweeps.append([])
        sweeps[-1].append(night)
    shared = [sweep for sweep in sweeps if len({n.gpu_ids or n.host for n in sweep}) > 1]
    times = Counter(machine for sweep in shared for machine in {n.gpu_ids or n.host for n in sweep})
    of_hosts = [n for sweep in shared if len({n.host for n in sweep}) > 1 for n in sweep]
    mostly = {n.gpu_ids or n.host for n in of_hosts if 2 * len(of_hosts) > len(nights)}
    return {*mostly, *(machine for machine, count in times.items() if count > 1)}


def _history(nights: list[Run], machine: str) -> History:
    # A host name that is new each night, as on hosted runners, explains no step.
    fleeting = len({night.host for night in nights}) == len(nights) >= _OWN_HISTORY
    pairs = enumerate(zip(nights, nights[1:]), 1)
    events = {night: _events(*pair, by_host=not fleeting) for night, pair in pairs}
    return History(nights, machine, {night: some for night, some in events.items() if some})


def _events(was: Run, now: Run, *, by_host: bool) -> list[Difference]:
    found = differences(was.machine, now.machine) + between(was.software, now.software)
    found += between(_methods(was), _methods(now))
    if (by_host or now.gpu_ids) and (was.gpu_ids or was.host) != (now.gpu_ids or now.host):
        found.append(Difference("machine", _machine_name(was), _machine_name(now)))
    return found


def _methods(run: Run) -> dict[str, object]:
    modes = run.evidence.modes if run.evidence else {}
    return {f"method of {name}": traits.get("method") for name, traits in modes.items()}


def _machine_name(run: Run) -> str:
    gpu = [f"GPU {gpu.id[:8]}" for gpu in run.machine.gpus[:1] if gpu.id]
    return ", ".join(filter(None, [run.host, *gpu])) or "unnamed"
