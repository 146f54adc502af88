"""Holds a run's processes against each other, and a baseline's runs likewise.

It looks at the main plain copies at their large sizes, which healthy processes agree on.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpuxfer.model import Change, Floats, Run, Table, Tolerance, of_one_machine, stacked
from gpuxfer.model.cases import BULK
from gpuxfer.verdict import noise
from gpuxfer.verdict.host import memory_slowdown
from gpuxfer.verdict.parts import share_of_memory, shows_the_link
from gpuxfer.verdict.statistics import SEVERAL

# No rule here can fire on a smaller range.
_AGREEING = 0.45 * min(row.never_noise for row in noise.THRESHOLDS.values())
_RARE = 1 / 5  # A smaller share of slow processes is bad luck, however many there are.


class Scatter(NamedTuple):
    change: Change  # From the fastest row to the slowest.
    slow: int
    among: int


@dataclass(frozen=True)
class Steadiness:
    unsteady: list[Scatter] = field(default_factory=list)  # Two or more are far slower.
    stray: list[Scatter] = field(default_factory=list)  # One is.
    noisy: list[Scatter] = field(default_factory=list)


class MainCurve(NamedTuple):
    columns: list[int]
    scores: Floats  # A mean log time for each row, without what the host's memory explains.
    most: float  # The drop that is never noise.


def steadiness(run: Run, bases: Sequence[Run], rules: Sequence[Tolerance]) -> Steadiness:
    found, both_ways = Steadiness(), False
    if len(run.processes) < SEVERAL:
        return found
    first = np.array([not process.confirming for process in run.processes])
    curves = [*main_curves(run, run.table, rules)]
    before = stacked([base.table for base in bases]) if bases and curves else None
    for curve in curves:
        known = np.isfinite(curve.scores)
        scores, level = curve.scores[known], _level(before, run.table, curve.columns)
        if len(scores) < SEVERAL:
            continue
        # Interference only slows a process. One that beats the baseline makes no other slow.
        slow = curve.scores - np.fmax(scores.min(), level) > max(noise.SLOW_PROCESS, curve.most)
        common = max(slow.sum() / len(scores), slow[first].sum() / max(known[first].sum(), 1))
        # Where the curve was measured again, the later processes say whether it is still noisy.
        again = curve.scores[known & ~first]
        rest = np.sort(again if len(again) >= SEVERAL else scores)[:-1]
        scatters = rest.std(ddof=1) > noise.NOISY_SHARE * curve.most
        if not (scatters or slow.any()):
            continue
        seen = Scatter(_from_fastest_to_slowest(run.table, curve), int(slow.sum()), len(scores))
        both_ways |= scatters and level - rest[0] > curve.most / 2 and np.median(scores) > rest[0]
        if seen.slow > 1 and common >= _RARE:
            found.unsteady.append(seen)
        else:
            (found.noisy if scatters else found.stray).append(seen)
    found.unsteady.extend(_mostly_slow(run, bases, rules))
    return Steadiness([], [], [*found.noisy, *found.unsteady]) if both_ways else found


def _mostly_slow(run: Run, bases: Sequence[Run], rules: Sequence[Tolerance]) -> Iterator[Scatter]:
    """Another program's cases may scatter by nature, so most processes must be far slower."""
    table = run.table.where(lambda case: case.traits.path is None and not case.curve.tool)
    if not (bases and table.cases):
        return
    before = stacked([base.table for base in bases])
    for column, most in enumerate(noise.thresholds(table, rules, run)[-1].tolist()):
        scores = np.log(table.seconds[:, column])
        level = np.maximum(np.nanmin(scores), _level(before, table, [column]))
        slow, among = (
            (scores - level > max(noise.SLOW_PROCESS, most)).sum(),
            np.isfinite(scores).sum(),
        )
        if 2 * slow > among >= SEVERAL:
            change = _from_fastest_to_slowest(table, MainCurve([column], scores, most))
            yield Scatter(change, int(slow), int(among))


def blind_spots(bases: Sequence[Run], rules: Sequence[Tolerance]) -> list[Change]:
    """Where a baseline's processes or runs differ so much that only a large drop shows."""
    within = [steadiness(base, [], rules) for base in bases]
    found = [seen.change for one in within for seen in (*one.unsteady, *one.noisy)]
    if bases[1:]:
        runs = stacked([base.condensed().table for base in bases])
        share = 0.5 if of_one_machine(bases) else 1
        for curve in main_curves(bases[-1], runs, rules):
            if np.fmax.reduce(curve.scores) - np.fmin.reduce(curve.scores) > share * curve.most:
                found.append(_from_fastest_to_slowest(runs, curve))
    return found


def main_curves(run: Run, table: Table, rules: Sequence[Tolerance]) -> Iterator[MainCurve]:
    """`table` holds the run's processes, or runs like it. Curves whose rows agree are left out."""
    logs, curves = np.log(table.seconds), []
    differs = (np.fmax.reduce(logs) - np.fmin.reduce(logs) > _AGREEING).tolist()
    for columns in table.cases.curves.values():
        last = table.cases[columns[-1]]
        if last.curve.dst == "host":
            curves.append([column for column in columns if shows_the_link(table.cases[column])])
        if last.traits.main_copy and (last.size or 0) >= BULK:
            curves.append([column for column in columns if (table.cases[column].size or 0) >= BULK])
    curves = [columns for columns in curves if any(differs[column] for column in columns)]
    if not curves:
        return
    largest = {table.cases[columns[-1]].name for columns in curves}
    judged = table.where(lambda case: case.name in largest)
    most = dict(zip(judged.cases.column, noise.thresholds(judged, rules, run)[-1].tolist()))

    memory = np.zeros(len(logs))
    if run.knows.links and run.machine.virtualized is not False:
        on_host = table.where(lambda case: case.traits.path == "host")
        lags = np.log(on_host.seconds)
        memory += [memory_slowdown(on_host, lag) for lag in lags - np.fmin.reduce(lags)]
    for columns in curves:
        case, scores = table.cases[columns[-1]], logs[:, columns].mean(1)
        explained = memory * share_of_memory(case, run.machine)
        yield MainCurve(
            columns, np.maximum(scores - explained, np.fmin.reduce(scores)), most[case.name]
        )


def _level(before: Table | None, table: Table, columns: list[int]) -> float:
    """The baseline's score, or NaN."""
    theirs = [before.cases.column.get(table.cases[c].name, -1) for c in columns] if before else [-1]
    return float(np.log(before.medians[theirs]).mean()) if before and -1 not in theirs else np.nan


def _from_fastest_to_slowest(table: Table, curve: MainCurve) -> Change:
    column = curve.columns[-1]
    rows = np.nanargmin(curve.scores), np.nanargmax(curve.scores)
    was, now = (table.result(column, table.seconds[row, column]) for row in rows)
    return Change(was, now, tuple(table.cases[c] for c in curve.columns), "at best", True)
