"""Lets a fleet's nodes bear each other out.

A step that most nodes took needs less evidence on each, and one that a single node took needs more.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuxfer.model import Change, Config
from gpuxfer.trends.attendance import Attendance
from gpuxfer.trends.history import History, Step
from gpuxfer.trends.series import NEARBY, spread_of

_STANDARD_ERRORS = 2.0  # Of a step that the other nodes bear out.
_WITNESSES = 0.1  # The share of the nodes that must show a step by themselves, and at least two.


class Shift(NamedTuple):
    before: float  # These two are log times.
    after: float
    error: float  # Of their difference.
    share: float  # That difference, as a share of the change that other nodes had.


class _Found(NamedTuple):
    history: History
    steps: list[Step]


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
    found = [_Found(history, [*some]) for history, some in zip(histories, steps)]
    by_hardware = defaultdict(list)
    for one in found:
        by_hardware[one.history.nights[0].hardware].append(one)
    for alike in by_hardware.values():
        for occasion, witnesses in _occasions(alike, attendance):
            if len(witnesses) > 1:
                _complete(alike, occasion, witnesses, attendance, rules)
    return [sorted(one.steps, key=lambda step: (step.night, step.change.amount)) for one in found]


def _occasions(
    alike: Sequence[_Found], attendance: Attendance
) -> Iterator[tuple[tuple[str, str] | int, list[Step]]]:
    """Each upgrade, or else each night, with the steps that one mode took one way at it."""
    groups: dict[tuple[tuple[str, str] | int, str, bool], list[Step]] = defaultdict(list)
    for history, steps in alike:
        for step in (step for step in steps if step.until is None):
            upgrades = history.upgrades(step.events)
            night = attendance.night_of(history.nights[step.night])
            occasion = (upgrades[0].fact, upgrades[0].now) if upgrades else night
            groups[occasion, step.change.now.curve.mode, step.change.amount < 0].append(step)
    for key, steps in sorted(groups.items(), key=lambda group: -len(group[1])):
        yield key[0], steps


def _night_of(history: History, occasion: tuple[str, str] | int, attendance: Attendance) -> int:
    """The first of the history's nights after it, or 0."""
    if isinstance(occasion, int):
        nights = history.undisturbed
        return next((n for n in nights if attendance.night_of(history.nights[n]) >= occasion), 0)
    upgraded = (n for n, some in history.events.items() if occasion in [e[::2] for e in some])
    first = next(upgraded, 0)
    return first and next((night for night in history.undisturbed if night >= first), 0)


def _complete(
    alike: Sequence[_Found],
    occasion: tuple[str, str] | int,
    witnesses: Sequence[Step],
    attendance: Attendance,
    rules: Config,
) -> None:
    """Where most nodes moved, gives the step to those too noisy or too new to show it alone."""
    if isinstance(occasion, int) and len(witnesses) < _WITNESSES * len(alike):
        return
    like = sorted((step.change for step in witnesses), key=lambda c: c.amount)[len(witnesses) // 2]
    shifts = []
    for one in alike:
        if night := _night_of(one.history, occasion, attendance):
            others = [s.night for s in _of_its_mode(one.steps, like) if abs(s.night - night) > 1]
            if shift := shift_at(one.history, night, like, others):
                shifts.append((one, night, shift))
    if 2 * sum(shift.share >= 0.5 for *_, shift in shifts) <= len(shifts):
        return
    for (history, steps), night, shift in shifts:
        events = history.events_before(night)
        near = [s for s in _of_its_mode(steps, like) if abs(s.night - night) <= 1]
        size = abs(shift.after - shift.before)
        tolerances = rules.tolerances_on(history.nights[-1].host)
        column = history.table.cases.column[like.now.case.name]
        tolerated = any(rule.matches(like.now.case) for rule in tolerances)
        least = history.thresholds(tolerances)[0, column] if tolerated else 0
        if shift.share < 0.5 or size < max(least, _STANDARD_ERRORS * shift.error):
            continue
        if not near:
            was, now = (history.table.result(column, math.exp(level)) for level in shift[:2])
            cases = tuple(case for case in like.cases if case.name in history.table.cases.column)
            steps.append(Step(night, None, replace(like, was=was, now=now, cases=cases), events))
        for step in near:  # Noise can put a step one night off.
            if (step.change.amount < 0) == (like.amount < 0) and not step.events:
                steps[steps.index(step)] = step._replace(night=night, events=events)


def _of_its_mode(steps: Sequence[Step], like: Change) -> list[Step]:
    mode = like.now.curve.mode
    return [step for step in steps if step.until is None and step.change.now.curve.mode == mode]
