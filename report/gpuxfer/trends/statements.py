"""Makes one statement of what several nodes, or several parts of them, have in common."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import Any

import numpy as np

from gpuxfer.causes.catalogue import Cause
from gpuxfer.model import Difference, Finding, Kind
from gpuxfer.model.settings import by_name
from gpuxfer.trends.agreement import shift_at
from gpuxfer.trends.attendance import Attendance
from gpuxfer.trends.episodes import Episode, episodes_of, shows_its_part, size_of
from gpuxfer.trends.history import History

_OF_SOFTWARE = (
    *(Cause.DRIVER_CHANGE, Cause.TOOLKIT_CHANGE, Cause.KERNEL_CHANGE),
    *(Cause.SOFTWARE_CHANGE, Cause.NCCL_CHANGE),
)
_UNLIKE = 2  # A change that is this many times another's size is not the same change.

Window = tuple[int, int]  # The first and the last of the fleet's nights on which it may have come.


@dataclass(frozen=True, eq=False)
class Statement:
    """One change of speed, on one node or on many."""

    episodes: Sequence[Episode]
    attendance: Attendance
    also: list[Statement] = field(default_factory=list)  # Other parts of the same nodes.
    # With the same hardware and no such change: those that had the upgrade, and those that did not.
    spared: list[str] = field(default_factory=list)
    not_upgraded: list[str] = field(default_factory=list)

    @cached_property
    def nodes(self) -> list[str]:
        return by_name({one.history.name for one in self.episodes})

    @cached_property
    def typical(self) -> Episode:
        """The one whose change is of the middle size."""
        return sorted(self.episodes, key=lambda one: size_of(one.change))[len(self.episodes) // 2]

    @property
    def kind(self) -> Kind:
        return self.typical.finding.kind

    @cached_property
    def amount(self) -> float:
        return median(one.change.amount for one in self.episodes)

    @cached_property
    def cause(self) -> str | None:
        return Counter(one.finding.cause for one in self.episodes).most_common(1)[0][0]

    @cached_property
    def general(self) -> bool:
        """Whether it is about a whole part, and not only some of its modes."""
        return 2 * sum(shows_its_part(one.change) for one in self.episodes) > len(self.episodes)

    @cached_property
    def onsets(self) -> dict[int, list[Episode]]:
        """By the fleet's night. A node that missed a night goes with those that changed on it."""
        return by_night(self.episodes, lambda one: self.window(one, one.night))

    @cached_property
    def ends(self) -> dict[int, list[Episode]]:
        ended = [one for one in self.episodes if one.ended is not None]
        return by_night(ended, lambda one: self.window(one, one.ended or 0))

    def window(self, episode: Episode, night: int) -> Window:
        return _window(self.attendance, episode, night)

    @property
    def lasts(self) -> bool:
        """Whether it still holds, for all that the runs show."""
        if self.typical.is_bad_night:
            return any(one.night == one.history.undisturbed[-1] for one in self.episodes)
        return not self.ends or any(one.left for one in self.episodes)

    @property
    def events(self) -> list[Difference]:
        return shared([one.events for one in self.episodes])

    @property
    def findings(self) -> list[Finding]:
        episodes = (one for part in (self, *self.also) for one in part.episodes)
        return [finding for one in episodes for finding in one.findings]

    def record(self) -> dict[str, Any]:
        dates = [date for one in self.episodes if (date := one.history.nights[one.night].date)]
        ends = [one.history.nights[one.ended].date for one in self.episodes if one.ended]
        return {
            "kind": self.kind,
            "hosts": self.nodes,
            "modes": [*dict.fromkeys(finding.mode for finding in self.findings)],
            "change": self.amount,
            "date": min(dates, default=None),
            "ended": max(filter(None, ends), default=None),
            "cause": self.cause,
            "differences": [event._asdict() for event in self.events],
            "waived": self.typical.finding.waived,
        }


def shared(events: Sequence[Sequence[Difference]]) -> list[Difference]:
    """The changes to those facts that changed on most of the nodes, the commonest first."""
    facts = Counter(fact for some in events for fact in {event.fact: 0 for event in some})
    common = Counter(e for some in events for e in some if 2 * facts[e.fact] > len(events))
    return [event for event, _ in common.most_common()]


def by_night(
    episodes: Iterable[Episode], window: Callable[[Episode], Window]
) -> dict[int, list[Episode]]:
    """The fewest nights that leave none of their windows out, oldest first."""
    nights: dict[int, list[Episode]] = {}
    night = -1
    for (first, last), episode in sorted(((window(e), e) for e in episodes), key=lambda w: w[0][1]):
        night = night if first <= night else last
        nights.setdefault(night, []).append(episode)
    return nights


def _window(attendance: Attendance, episode: Episode, night: int) -> Window:
    history = episode.history
    column = history.table.cases.column[episode.change.now.case.name]
    previous = max(np.flatnonzero(np.isfinite(history.seconds[:night, column])).tolist(), default=0)
    before, last = (attendance.night_of(history.nights[n]) for n in (previous, night))
    return last if episode.is_bad_night else min(before + 1, last), last


def statements(histories: Sequence[History], attendance: Attendance) -> list[Statement]:
    """The most important first."""
    episodes = [one for history in histories for one in episodes_of(history)]
    alike = defaultdict(list)
    for one in episodes:
        key = one.finding.kind, one.part, one.slower, one.ended is None, one.finding.waived
        alike[key, _reason(one)].append(one)
    found = [
        Statement(group, attendance)
        for some in alike.values()
        for occasion in _occasions(some, attendance)
        for group in _by_size(occasion)
    ]
    found = _with_other_parts(found)
    for statement in found:
        _add_the_others(statement, histories, episodes)
    return sorted(found, key=_importance, reverse=True)


def _upgrade(episode: Episode) -> tuple[str, str] | None:
    """The new software that came with it, unless the facts give a better cause."""
    upgrades = episode.history.upgrades(episode.events)
    blamed = upgrades and episode.finding.cause in (None, *_OF_SOFTWARE)
    return (upgrades[0].fact, upgrades[0].now) if blamed and episode.until is None else None


def _reason(episode: Episode) -> object:
    return _upgrade(episode) or episode.finding.cause


def _occasions(episodes: Sequence[Episode], attendance: Attendance) -> list[list[Episode]]:
    """One upgrade may take weeks. Without one, steps go together if their nights are neighbours."""
    first = episodes[0]
    if _upgrade(first) or first.until is not None:
        return [[*episodes]]
    nights = by_night(episodes, lambda one: _window(attendance, one, one.night))
    groups: dict[object, list[Episode]] = defaultdict(list)
    key: object = None
    for night, some in nights.items():
        if not first.is_bad_night:
            key = key if night - 1 in nights else night
        else:  # The bad nights that a node had by itself go together.
            key = night if some[1:] else some[0].history.name
        groups[key] += some
    return [*groups.values()]


def _by_size(episodes: Iterable[Episode]) -> list[list[Episode]]:
    """So that a node with a fault of its own does not hide among those that an upgrade slowed."""
    groups: list[list[Episode]] = []
    for one in sorted(episodes, key=lambda one: size_of(one.change)):
        middle = groups[-1][len(groups[-1]) // 2] if groups else None
        if not middle or size_of(one.change) > _UNLIKE * size_of(middle.change):
            groups.append([])
        groups[-1].append(one)
    return groups


def _with_other_parts(found: Iterable[Statement]) -> list[Statement]:
    """Leaves those that do not go with a larger or plainer one."""
    kept: list[Statement] = []
    onsets: dict[tuple[str, int], list[Statement]] = defaultdict(list)

    def around(episode: Episode) -> Iterator[Statement]:
        for night in range(episode.night - 1, episode.night + 2):
            yield from onsets[episode.history.name, night]

    for one in sorted(found, key=lambda s: (s.general, len(s.nodes), abs(s.amount)), reverse=True):
        others = (s for s in around(one.typical) if all(s in around(e) for e in one.episodes))
        if leader := next((other for other in others if _goes_with(one, other)), None):
            leader.also.append(one)
        else:
            kept.append(one)
            for episode in one.episodes:
                onsets[episode.history.name, episode.night].append(one)
    return kept


def _goes_with(one: Statement, leader: Statement) -> bool:
    """What only a few of the leader's nodes show goes with it only if it is a small matter."""
    a, b = one.typical, leader.typical
    alike = [(e.finding.kind, e.slower, e.ended is None, e.finding.waived) for e in (a, b)]
    if alike[0] != alike[1] or (one.general and one.cause not in (None, leader.cause)):
        return False
    slight = not one.general and size_of(a.change) <= _UNLIKE * size_of(b.change)
    return slight or 2 * len(one.nodes) > len(leader.nodes)


def _add_the_others(
    statement: Statement, histories: Sequence[History], episodes: Sequence[Episode]
) -> None:
    """They are the evidence for and against the upgrade."""
    typical = statement.typical
    if not (upgrade := _upgrade(typical)):
        return
    kinds = {one.history.nights[0].hardware for one in statement.episodes}
    changed = {e.history.name for e in episodes if (e.part, _upgrade(e)) == (typical.part, upgrade)}
    for history in histories:
        last = history.nights[-1]
        since = statement.attendance.night_of(last) >= min(statement.onsets)
        if history.name in changed or last.hardware not in kinds or not since:
            continue
        night = history.night_of_upgrade(*upgrade)
        if night and _kept_its_speed(history, night, typical):
            statement.spared.append(history.name)
        version = {**last.software, **last.machine.software}.get(upgrade[0])
        if not night and version not in (None, upgrade[1]):
            statement.not_upgraded.append(history.name)


def _kept_its_speed(history: History, night: int, like: Episode) -> bool:
    shift = shift_at(history, night, like.change)
    return shift is not None and shift.share < 0.5


def _importance(statement: Statement) -> tuple[bool, bool, bool, bool, float]:
    """Slowdowns before gains, and those that last before those that ended."""
    typical = statement.typical
    size = abs(typical.left) if statement.ends and statement.lasts else size_of(typical.change)
    standing, told = not typical.finding.waived, not typical.is_bad_night
    loss = size * len(statement.nodes) * (1 if statement.general else 1 / _UNLIKE)
    return (
        standing,
        typical.slower and statement.lasts,
        told or statement.lasts,
        typical.slower,
        loss,
    )
