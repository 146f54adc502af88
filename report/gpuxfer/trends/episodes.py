"""What happened to one node: the modes of one part that changed together, and whether it ended."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpuxfer.model import Change, Difference, Finding, Kind, Part
from gpuxfer.model.parts import part_of
from gpuxfer.trends.history import History
from gpuxfer.trends.series import SHORTEST_LEVEL
from gpuxfer.trends.steps import CLEAR


@dataclass(frozen=True, eq=False)
class Episode:
    """A step, a drift or a bad night. Its nights are those of its history."""

    history: History
    night: int
    findings: Sequence[Finding]  # One for each mode.
    events: Sequence[Difference]
    until: int | None = None  # The last night of a drift.
    ended: int | None = None  # The first night on which most of the speed was back.
    left: float = 0  # The change of speed that stayed after that, if it is worth telling.

    @cached_property
    def _clearest(self) -> tuple[Finding, Change]:
        """Of the plain copies that changed about as much as any, the one that people know best."""
        pairs = [(finding, change) for finding in self.findings for change in finding.changes]
        pairs = [pair for pair in pairs if shows_its_part(pair[1])] or pairs
        largest = max(size_of(change) for _, change in pairs)

        def obscurity(pair: tuple[Finding, Change]) -> tuple[bool, bool, float]:
            traits = pair[1].now.case.traits
            return traits.by_kernel, traits.pulled, -size_of(pair[1])

        return min((pair for pair in pairs if size_of(pair[1]) >= CLEAR * largest), key=obscurity)

    @property
    def finding(self) -> Finding:
        return self._clearest[0]

    @property
    def change(self) -> Change:
        return self._clearest[1]

    @property
    def slower(self) -> bool:
        return self.change.amount < 0

    @property
    def is_bad_night(self) -> bool:
        return self.finding.kind not in (Kind.CHANGE, Kind.DRIFT)

    @cached_property
    def part(self) -> Part | str:
        return _part(self.history, self.change)


def size_of(change: Change) -> float:
    """In log time, by which a loss and the gain that undoes it are equal."""
    return abs(math.log1p(change.amount))


def shows_its_part(change: Change) -> bool:
    """Whether it may be told as a change of GPU memory or of a link, and not of one mode."""
    traits = change.now.case.traits
    return (traits.main_copy or traits.collective) and not change.of_latency


def _part(history: History, change: Change) -> Part | str:
    """Another program's mode is a part of its own."""
    return part_of(change.now.case, history.nights[-1].machine.wiring) or change.now.curve.mode


def episodes_of(history: History) -> list[Episode]:
    """A gain that ends a slowdown is told with that slowdown."""
    steps = [Episode(history, s.night, [one], s.events, s.until) for s, one in history.steps]
    found = [_with_its_end(one) for one in _joined(steps, within=1)]
    ends = [(one.part, one.ended) for one in found if one.ended is not None]
    found = [
        one
        for one in found
        if one.slower or not any(part == one.part and abs(one.night - n) <= 1 for part, n in ends)
    ]
    red = [
        Episode(history, night, [one], history.events_before(night))
        for night, one in history.incidents
        if one.changes
    ]
    return [*found, *_joined(red, within=0)]


def _joined(episodes: Iterable[Episode], *, within: int) -> Iterator[Episode]:
    """Makes one of the modes of a part that went one way within that many nights."""
    alike: dict[object, list[list[Episode]]] = defaultdict(list)
    for one in sorted(episodes, key=lambda one: one.night):
        groups = alike[one.finding.kind, one.part, one.slower, one.finding.waived]
        if not (groups and (one.until is not None or one.night - groups[-1][0].night <= within)):
            groups.append([])
        groups[-1].append(one)
    for group in (group for groups in alike.values() for group in groups):
        findings = [one.finding for one in group]
        clearest = replace(group[0], findings=findings).finding
        yield replace(next(one for one in group if one.finding is clearest), findings=findings)


def _with_its_end(episode: Episode) -> Episode:
    """One good night ends nothing, unless the machine changed on that night."""
    history, change = episode.history, episode.change
    if not episode.slower or episode.finding.kind is Kind.DRIFT:
        return episode
    column = history.table.cases.column[change.now.case.name]
    lags = np.log(history.seconds[:, column] / change.was.seconds)
    later = [n for n in np.flatnonzero(np.isfinite(lags)).tolist() if n > episode.night]
    for place, night in enumerate(later):
        level = lags[later[place : place + SHORTEST_LEVEL]]
        if (level < size_of(change) / 2).all() and (len(level) > 1 or history.events_before(night)):
            left = float(np.median(lags[later[place:]][-SHORTEST_LEVEL:]))
            left = min(left, float(np.median(level)))
            other = not history.nights[night].same_machine(history.nights[episode.night])
            told = left >= history.least(())[int(other), column]
            return replace(episode, ended=night, left=math.expm1(-left) if told else 0)
    return episode
