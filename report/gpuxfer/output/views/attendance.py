"""Says which nodes of a fleet are new, which missed nights, and which are no longer measured."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

from gpuxfer.model import words
from gpuxfer.trends.attendance import Attendance, named

_MOST_RANGES = 6


def comings_and_goings(fleet: Attendance, nodes: Iterable[str] = ()) -> Iterator[str]:
    """Of those nodes, or else of all. A night on which nothing ran counts against none."""
    held = fleet.held
    new: dict[str, int] = {}
    gone: dict[str, dict[str, int]] = defaultdict(dict)  # These two are by the scheduler's reason.
    gaps: dict[str, Counter[str]] = defaultdict(Counter)
    for node in nodes or fleet.visits:
        visits = {night: some for night, some in fleet.visits[node].items() if some[0].moment}
        if not visits:
            continue
        ran = {night for night, some in visits.items() if any(visit.run for visit in some)}
        first, last = min(visits), max(ran, default=-1)
        if first > held[0]:
            new[node] = first
        for night in (night for night in held if night >= first and night not in ran):
            why = visits[night][-1].absence if night in visits else ""
            if night < last:
                gaps[why][node] += 1
            elif night == held[-1]:
                gone[why][node] = max(first, last)

    for why, since in gone.items():
        dates = _span(fleet, since.values())
        yield f"Not measured since {dates}{_reason(why)}: {named(since, _MOST_RANGES)}."
    for why, counts in gaps.items():
        most = words.counted(max(counts.values()), fleet.unit)
        count = f"up to {most}" if len({*counts.values()}) > 1 else most
        yield f"Missed {count}{_reason(why)}: {named(counts, _MOST_RANGES)}."
    if new:
        yield f"New since {_span(fleet, new.values())}: {named(new, _MOST_RANGES)}."


def _span(fleet: Attendance, nights: Collection[int]) -> str:
    return " to ".join(dict.fromkeys(fleet.nights[end(nights)] for end in (min, max)))


def _reason(why: str) -> str:
    return f" ({why.replace('_', ' ')})" if why else ""
