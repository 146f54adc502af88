"""The nights that were slow or had a link down, however soon that passed, and steps' causes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.confirming import with_commands
from gpuxfer.causes.situation import Situation
from gpuxfer.causes.slowness import Speeds, diagnose, speed_findings
from gpuxfer.model import Change, Config, Finding, Kind, Run, Table, Tolerance, Verdict, words
from gpuxfer.trends.history import History, Step
from gpuxfer.trends.series import NEARBY, SHORTEST_LEVEL, spread_of
from gpuxfer.verdict.links import peer_routes
from gpuxfer.verdict.reference import Deviation, Label, Source
from gpuxfer.verdict.spreads import LONE_SIZE_MARGIN
from gpuxfer.verdict.steadiness import stretches

_SPREADS = 6  # Of the nights.


class Flapping(NamedTuple):
    gpu: str
    link: str  # What kind it is.
    best: str
    nights: list[int]  # The first of each spell below that.


def red_nights(history: History, rules: Sequence[Tolerance]) -> dict[int, list[Change]]:
    """Those far slower than the nights before, without the nights of a step that is told."""
    table = replace(history.table, seconds=history.seconds)
    found: dict[int, list[Change]] = defaultdict(list)
    least = history.least(rules)
    alone = len({night.gpu_ids or night.host for night in history.nights}) == 1
    stepped = defaultdict(list)
    for step, _ in history.steps:
        for curve in {case.curve for case in step.change.cases}:
            stepped[curve].append(step.night)
    for columns, scores, never_noise, main in stretches(history.nights[-1], table, rules):
        nights = np.flatnonzero(np.isfinite(scores))
        if not main or len(nights) <= SHORTEST_LEVEL:
            continue
        values, column = scores[nights], columns[-1]
        bar = least[int(not alone), column] + LONE_SIZE_MARGIN
        # In a short history, two bad nights are enough to widen the spread.
        bar = max(bar, min(_SPREADS * spread_of(values), never_noise))
        steps = np.searchsorted(nights, stepped[table.cases[column].curve])
        for place in np.flatnonzero(values - values.min() > bar).tolist():
            # The first nights after a step have no level of their own behind them yet.
            start = max([place - NEARBY, 0, *steps[steps <= place]])
            end = min([max(place, start + NEARBY), len(values), *steps[steps > place]])
            if values[place] - median(values[start:end].tolist()) > bar:
                change = _slowdown(table, columns, nights[start:end].tolist(), nights[place], bar)
                found[int(nights[place])] += [change] if change else []
    return {night: changes for night, changes in sorted(found.items()) if changes}


def _slowdown(
    table: Table, columns: list[int], usual: list[int], night: int, bar: float
) -> Change | None:
    """None for a night that stands out only because slow host memory excused the others."""
    was, now = np.median(table.seconds[usual][:, columns], 0), table.seconds[night, columns]
    lags = np.log(now / was)
    if lags.mean() <= bar:
        return None
    size = np.flatnonzero(lags >= lags.mean() / 2)[-1]
    before, after = (table.result(columns[size], times[size]) for times in (was, now))
    return Change(before, after, tuple(table.cases[one] for one in columns), to_the_end=True)


def flapping_links(nights: Sequence[Run]) -> Iterator[Flapping]:
    """Those that went down and came back. A GPU is known by its id, so runners do not flap."""
    states: dict[tuple[str, str], list[tuple[int, str, float, str]]] = defaultdict(list)
    for night, run in enumerate(nights):
        for gpu in (gpu for gpu in run.measured_gpus if gpu.id):
            if gpu.link.width and gpu.link.generation:
                speed = gpu.link.width * 2**gpu.link.generation
                states[gpu.id, "PCIe link"].append((night, gpu.name, speed, str(gpu.link)))
            if (active := gpu.active_nvlinks) is not None:
                states[gpu.id, "NVLinks"].append(
                    (night, gpu.name, active, f"{active} active links")
                )
    for (_, link), seen in states.items():
        _, name, best, text = max(seen, key=lambda state: state[2])
        down = [state[2] < best for state in seen]
        spells = [seen[n][0] for n in range(1, len(seen)) if down[n] and not down[n - 1]]
        if spells[1:] or (spells and not down[-1]):
            yield Flapping(name, link, text, spells)


def incidents(history: History, rules: Sequence[Tolerance]) -> Iterator[tuple[int, Finding]]:
    """A trend passes no judgement on speed, so none of them changes its verdict."""
    nights, red = history.nights, red_nights(history, rules)
    for night, changes in red.items():
        run = nights[night]
        green = [n for n in range(len(nights)) if n not in red]
        before = nights[min(green, key=lambda n: (n > night, abs(n - night)), default=0)]
        situations = {Source.NIGHTS: Situation(run, peer_routes(run), [before])}
        slower = [Deviation(change, Label.SLOWER, Source.NIGHTS) for change in changes]
        for finding in with_commands(run, speed_findings(Speeds(situations, slower), Config())):
            if finding.changes:
                seen = f"On {history.when(night)}, {finding.observation}"
                dated = replace(finding, observation=seen, host=run.host, date=run.date)
                yield night, replace(dated, verdict=Verdict.PASS)
    for gpu, link, best, spells in flapping_links(nights):
        when = words.listed(map(history.when, spells), 8)
        run = nights[spells[0]]
        text = (
            f"The {link} of {run.machine.label(gpu)} fell below {best} on {when}, and recovered "
            "at least once."
        )
        finding = Cause.LINK_FLAPPING.finding(Kind.WARNING, text, [gpu])
        yield spells[0], replace(with_commands(run, [finding])[0], host=run.host, date=run.date)


def causes_of(history: History, steps: Sequence[Step]) -> list[Cause | None]:
    """Of each that is a slowdown. What the night before it showed as well is no cause."""
    slower = [step for step in steps if step.until is None and step.change.amount < 0]
    causes: dict[int, Cause | None] = {}
    for night in {step.night for step in slower}:
        run, before = history.nights[night], history.nights[history.previous(night)]
        some = [step for step in slower if step.night == night]
        situation = Situation(run, peer_routes(run), [before], changes=[s.change for s in some])
        found = diagnose(situation)
        earlier = diagnose(Situation(before, peer_routes(before))) if found else []
        old = {subject for why in earlier for subject in why.subjects}
        new = [why for why in found if not why.subjects <= old]
        for step in some:
            fitting = (why.cause for why in new if why.explains(step.change, situation.host))
            causes[id(step)] = next(fitting, None)
    return [causes.get(id(step)) for step in steps]
