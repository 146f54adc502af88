"""Lets a fleet's nodes bear each other out.

A step that most nodes took needs less evidence on each, and one that a single node took needs more.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Union

import numpy as np

from gpuxfer.model import Change, Config, Tolerance
from gpuxfer.trends.attendance import Attendance
from gpuxfer.trends.history import History, Step
from gpuxfer.trends.series import NEARBY, spread_of

_STANDARD_ERRORS = 2.0  # Of a step that the other nodes bear out.
_SETTLED = 5  # The runs on each side of a step, below which its levels are short.
_WITNESSES = 0.1  # The share of the nodes that must show a step by themselves.

_Occasion = Union[
    tuple[str, str], int
]  # Software and its new version, or one of the fleet's nights.


class Shift(NamedTuple):
    before: float  # These two are log times.
    after: float
    error: float  # Of their difference.
    share: float  # That difference, as a share of the change that other nodes had.


class _Node(NamedTuple):
    history: History
    steps: list[Step]
    tolerances: Sequence[Tolerance]
    borne_out: set[tuple[int | None, bool]]  # The sides of the steps that other nodes took too.


def shift_at(history: History, night: int, like: Change, steps: Sequence[int] = ()) -> Shift | None:
    """In that change's case, between the nights of the history's other `steps`."""
    column = history.table.cases.column.get(like.now.case.name)
    if column is None:
        return None
    logs = np.log(history.seconds[:, column])
    start = max([0, night - NEARBY, *(one for one in steps if one < night)])
    end = min([night + NEARBY, *(one for one in steps if one > night)])
    before, after = (side[np.isfinite(side)] for side in (logs[start:night], logs[night:end]))
    if not (len(before) and len(after)):
        return None
    was, now = float(np.median(before)), float(np.median(after))
    noise = spread_of(np.concatenate([before - was, after - now]))
    error = noise * math.sqrt(1 / len(before) + 1 / len(after))
    return Shift(was, now, error, (was - now) / math.log1p(like.amount))


def agreed(
    histories: Sequence[History], steps: Sequence[list[Step]], attendance: Attendance, rules: Config
) -> list[list[Step]]:
    """Each history's steps, once it has been held beside those of the same hardware."""
    found = [
        _Node(h, [*some], rules.tolerances_on(h.nights[-1].host), set())
        for h, some in zip(histories, steps)
    ]
    by_hardware = defaultdict(list)
    for node in found:
        by_hardware[node.history.nights[0].hardware].append(node)
    for alike in by_hardware.values():
        exposed: dict[_Occasion, list[tuple[_Node, int]]] = {}
        for occasion, witnesses in _occasions(alike, attendance):
            if occasion not in exposed:
                nights = ((node, _night_of(node.history, occasion, attendance)) for node in alike)
                exposed[occasion] = [(node, night) for node, night in nights if night]
            # One node is enough for an upgrade that only a few have had.
            least = max(_WITNESSES * len(exposed[occasion]), 2 if isinstance(occasion, int) else 1)
            if len(witnesses) >= least:
                for node, step in witnesses:
                    node.borne_out.add(_side(step))
                _complete(exposed[occasion], [step.change for _, step in witnesses])
    return [_standing(node) for node in found]


def _side(step: Step) -> tuple[int | None, bool]:
    """The steps that a node took one way on one night stand or fall together, as its drifts do."""
    return step.night if step.until is None else None, step.change.amount < 0


def _standing(node: _Node) -> list[Step]:
    sides = node.borne_out | {_side(step) for step in node.steps if _stands_alone(node, step)}
    kept = (step for step in node.steps if _side(step) in sides)
    return sorted(kept, key=lambda step: (step.night, step.change.amount))


def _stands_alone(node: _Node, step: Step) -> bool:
    """Healthy nodes take steps by chance: mostly small, at a few sizes, or with a short level."""
    history, change, cases = node.history, step.change, node.history.table.cases
    least, column = history.thresholds(node.tolerances), cases.column[change.now.case.name]
    size, stepped = abs(math.log1p(change.amount)), step.until is None
    if size >= least.never_noise[column]:
        return True
    if stepped and len(history.upgrades(step.events)) < len(step.events):
        return True
    main = (case for case in change.cases if case.traits.main_copy or case.traits.path is None)
    plain = any(case == cases[cases.curves[case.curve][-1]] for case in main)
    large = bool(size >= least.machines[column])
    before = sum(night < step.night for night in history.undisturbed)
    short = stepped and min(before, len(history.undisturbed) - before) < _SETTLED
    return plain and large if short else plain or large


def _occasions(
    alike: Sequence[_Node], attendance: Attendance
) -> Iterator[tuple[_Occasion, list[tuple[_Node, Step]]]]:
    """Each upgrade, or else each night, with the steps that one mode took one way at it."""
    groups: dict[tuple[_Occasion, str, bool], list[tuple[_Node, Step]]] = defaultdict(list)
    for node in alike:
        for step in (step for step in node.steps if step.until is None):
            upgrades = node.history.upgrades(step.events)
            night = attendance.night_of(node.history.nights[step.night])
            occasion = (upgrades[0].fact, upgrades[0].now) if upgrades else night
            groups[occasion, step.change.now.curve.mode, step.change.amount < 0].append(
                (node, step)
            )
    # Upgrades come last, so that they have the last word on a step's night.
    for key, steps in sorted(groups.items(), key=lambda g: (isinstance(g[0][0], tuple), len(g[1]))):
        yield key[0], steps


def _night_of(history: History, occasion: _Occasion, attendance: Attendance) -> int:
    """The first of the history's nights after it, or 0."""
    if isinstance(occasion, int):
        nights = history.undisturbed
        return next((n for n in nights if attendance.night_of(history.nights[n]) >= occasion), 0)
    first = history.night_of_upgrade(*occasion)
    return first and next((night for night in history.undisturbed if night >= first), 0)


def _complete(exposed: Sequence[tuple[_Node, int]], changes: Sequence[Change]) -> None:
    """Where most nodes moved, gives the step to those too noisy or too new to show it alone."""
    like = sorted(changes, key=lambda change: change.amount)[len(changes) // 2]
    shifts = []
    for node, night in exposed if changes[1:] else ():
        steps = (step for step in _of_its_mode(node, like) if step.until is None)
        others = [step.night for step in steps if abs(step.night - night) > 1]
        if shift := shift_at(node.history, night, like, others):
            shifts.append((node, night, shift))
    moved = [(node, night, shift) for node, night, shift in shifts if shift.share >= 0.5]
    for node, night, shift in moved if 2 * len(moved) > len(shifts) else ():
        _give(node, night, shift, like)


def _give(node: _Node, night: int, shift: Shift, like: Change) -> None:
    history, slower = node.history, like.amount < 0
    column = history.table.cases.column[like.now.case.name]
    tolerated = any(rule.matches(like.now.case) for rule in node.tolerances)
    least = history.thresholds(node.tolerances).runs[column] if tolerated else 0
    if abs(shift.after - shift.before) < max(least, _STANDARD_ERRORS * shift.error):
        return
    # By itself, a noisy node can put the step one night off, or take it for a drift.
    own = [
        step
        for step in _of_its_mode(node, like)
        if (step.change.amount < 0) == slower
        and (abs(step.night - night) <= 1 if step.until is None else step.night <= night)
    ]
    stepped = [step for step in own if step.until is None]
    if any(step.events for step in stepped):
        return
    was, now = (history.table.result(column, math.exp(level)) for level in shift[:2])
    cases = tuple(case for case in like.cases if case.name in history.table.cases.column)
    change = stepped[0].change if stepped else replace(like, was=was, now=now, cases=cases)
    node.steps[:] = [step for step in node.steps if step not in (stepped[:1] or own)]
    node.steps.append(Step(night, None, change, history.events_before(night)))
    node.borne_out.add((night, slower))


def _of_its_mode(node: _Node, like: Change) -> list[Step]:
    return [step for step in node.steps if step.change.now.curve.mode == like.now.curve.mode]
