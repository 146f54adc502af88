"""Lines a fleet's runs up by node and by night, with the nights on which a node has none."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import groupby
from statistics import median, median_low
from typing import NamedTuple

from gpuxfer.model import Hardware, Run, words
from gpuxfer.model.settings import by_name, host_list
from gpuxfer.store.results_folder import moment_of
from gpuxfer.trends.history import History
from gpuxfer.trends.reading import Reading

_DAY = timedelta(1)
_LONGEST_GAP = 31  # In nights. A longer one, as after a run with a wrong clock, is closed up.


class Visit(NamedTuple):
    """A node's turn to be measured."""

    node: str
    moment: datetime | None
    run: Run | None
    absence: str = ""  # Why a sweep got no run, such as "down".


@dataclass(frozen=True)
class Attendance:
    nights: Sequence[str]  # Each one's date, with the time if there are several sweeps a day.
    visits: Mapping[str, Mapping[int, Sequence[Visit]]]  # By node, in order of name, and by night.
    unit: str  # What a night is called: "sweep" if there are several a day.
    _places: Mapping[int, tuple[str, int]]  # By the id of the run.

    def every(self) -> Iterator[tuple[str, int, Visit]]:
        for node, nights in self.visits.items():
            yield from ((node, night, visit) for night, some in nights.items() for visit in some)

    @cached_property
    def held(self) -> list[int]:
        """The dated nights on which any node had its turn."""
        return sorted({night for _, night, visit in self.every() if visit.moment})

    def place_of(self, run: Run) -> tuple[str, int]:
        return self._places[id(run)]

    def night_of(self, run: Run) -> int:
        return self._places[id(run)][1]


class OtherHardware(NamedTuple):
    """A node's runs with other hardware than its first. No step tells of them."""

    was: Hardware
    history: History
    lasts: bool

    @property
    def lost_gpus(self) -> bool:
        run = self.history.nights[0]
        return len(run.hardware.gpus) < len(self.was.gpus) and not run.machine.narrowed


def other_hardware(histories: Sequence[History], fleet: Attendance) -> Iterator[OtherHardware]:
    """Without the jobs that were given only some of the GPUs now and then."""
    by_node = defaultdict(list)
    for history in sorted(histories, key=lambda history: fleet.night_of(history.nights[0])):
        by_node[history.name].append(history)
    for first, *others in by_node.values():
        for other in others:
            ends = [fleet.night_of(history.nights[-1]) for history in (other, first, *others)]
            in_turns = ends[1] > fleet.night_of(other.nights[0])
            if not (in_turns and any(h.nights[0].machine.narrowed for h in (first, other))):
                yield OtherHardware(first.nights[0].hardware, other, ends[0] == max(ends))


def named(nodes: Iterable[str], most: int = 12) -> str:
    """As a host list. The machines that have no host name of their own follow it."""
    names = by_name({*nodes})
    hosts = host_list((name for name in names if " " not in name), most)
    return words.listed(filter(None, [hosts, *(name for name in names if " " in name)]))


def attendance(histories: Sequence[History], reading: Reading) -> Attendance:
    visits = [*_visits(histories, reading)]
    dated = sorted((one for one in visits if one.moment), key=lambda one: one.moment or 0)
    labels, nights, unit = _nights(dated) if dated else ([], [], "run")
    places = [*zip(dated, nights)]
    turns = Counter[str]()
    for visit in (one for one in visits if not one.moment):  # They follow the dated nights.
        places.append((visit, len(labels) + turns[visit.node]))
        turns[visit.node] += 1
    labels += [f"run {turn + 1}" for turn in range(max(turns.values(), default=0))]
    table: dict[str, dict[int, list[Visit]]] = {n: {} for n in by_name({v.node for v in visits})}
    for visit, night in places:
        table[visit.node].setdefault(night, []).append(visit)
    runs = {id(visit.run): (visit.node, night) for visit, night in places if visit.run}
    return Attendance(labels, table, unit, runs)


def _visits(histories: Sequence[History], reading: Reading) -> Iterator[Visit]:
    """A sweep is one night, however long its nodes had to wait for their turn."""
    moments = {}
    for sweep in reading.sweeps:
        dates = [run.date for run in sweep.runs.values() if run.date]
        moment = median_low(dates) if dates else sweep.started
        moments.update(dict.fromkeys(map(id, sweep.runs.values()), moment))
        yield from (Visit(node, moment, None, why) for node, why in sweep.absent.items())
    runs = [(history.name, run) for history in histories for run in history.nights]
    known = {key: node for node, run in runs for key in (run.host, run.gpu_ids) if key}
    placed = {id(run) for _, run in runs}
    for run in reading.nights:
        if id(run) in placed or (run.cases and run.complete):
            continue
        swept = run.host if id(run) in moments else None
        node = swept or known.get(run.gpu_ids) or known.get(run.host or "") or run.host
        runs.append((node or "unnamed", run))
    for node, run in runs:
        yield Visit(node, moments.get(id(run)) or moment_of(run.source, run.date), run)


def _nights(visits: Sequence[Visit]) -> tuple[list[str], list[int], str]:
    """Their labels, the night of each visit, and their unit. The visits are dated, and in order."""
    moments = [visit.moment for visit in visits if visit.moment]
    days = _days(moments)
    by_node = defaultdict(list)
    for visit, day in zip(visits, days):
        by_node[visit.node].append(day)
    daily = median(len(some) / len({*some}) for some in by_node.values()) < 2
    numbers = days if daily else [*_rounds(visits, days)]
    groups = [
        (n, [m for _, m in some]) for n, some in groupby(zip(numbers, moments), lambda v: v[0])
    ]
    gaps = [b[0] - a[0] for a, b in zip(groups, groups[1:])]
    nightly = bool(gaps) and median_low(gaps) == 1
    labels: list[str] = []
    nights: list[int] = []
    for gap, (_, some) in zip([1, *gaps], groups):
        middle = some[(len(some) - 1) // 2]
        if nightly and gap <= _LONGEST_GAP:  # The nights on which nothing ran.
            labels += [f"{middle - back * _DAY:%F}" for back in range(gap - 1, 0, -1)]
        nights += [len(labels)] * len(some)
        labels.append(f"{middle:%F}" if daily else f"{some[0]:%F %T}")
    return labels, nights, "night" if daily else "sweep"


def _days(moments: Sequence[datetime]) -> list[int]:
    """A day begins in the longest pause of the fleet's clock, so that midnight cuts no sweep."""
    day = _DAY.total_seconds()
    times = sorted({moment.timestamp() % day for moment in moments})
    pause, end = max((b - a, b) for a, b in zip(times, [*times[1:], times[0] + day]))
    return [int((moment.timestamp() - end + pause / 2) // day) for moment in moments]


def _rounds(visits: Iterable[Visit], days: Iterable[int]) -> Iterator[int]:
    """Where nodes run several times a day, a round ends when one has its turn again."""
    number, today, seen = 0, None, set[str]()
    for (_, day), some in groupby(zip(visits, days), lambda one: (one[0].moment, one[1])):
        nodes = [visit.node for visit, _ in some]
        if day != today or not seen.isdisjoint(nodes):
            number, today, seen = number + 1, day, set()
        seen.update(nodes)
        yield from [number] * len(nodes)
