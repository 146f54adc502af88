"""Finds the times at which a path of a soak was far slower than it usually was."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import median
from typing import NamedTuple

from gpuxfer.model.soak import Soak, Stretch, Track
from gpuxfer.verdict.siblings import FAR_BELOW

_FIRST_STEPS = 5
_SHORTEST = 3  # The seconds that a stretch's low has lasted.


class Dip(NamedTuple):
    track: Track
    since: float
    seconds: float
    low: float
    usual: float

    @property
    def drop(self) -> float:
        return 1 - self.low / self.usual


def usual_speed(track: Track) -> float:
    """The first steps speak for a path that fell early, and stayed slow."""
    means = [stretch.mean for stretch in track.stretches if stretch]
    return max(median(means), median(means[:_FIRST_STEPS])) if means else 0


def dips_of(soak: Soak) -> list[Dip]:
    """Earliest first. A probe is one short copy, so only a large drop counts."""
    return sorted((dip for track in soak.tracks for dip in _dips(track)), key=lambda dip: dip.since)


def _dips(track: Track) -> Iterator[Dip]:
    usual = usual_speed(track)

    def is_slow(stretch: Stretch) -> bool:
        return min(stretch.mean, usual if stretch.low is None else stretch.low) < FAR_BELOW * usual

    # A rest does not end a dip.
    for slow, group in groupby(filter(None, track.stretches), is_slow):
        some = [*group]
        lows = [(one.low_at, one.low) for one in some if one.low is not None]
        if slow and (lasting := [low for low in lows if low[1] < FAR_BELOW * usual]):
            low = median(speed for _, speed in lasting)
            yield Dip(track, lasting[0][0], _length(some, usual, low), low, usual)


def _length(stretches: Sequence[Stretch], usual: float, low: float) -> float:
    """A step may be far longer than the dip, whose length then follows from the step's mean."""
    lost = sum(one.seconds * min(usual - one.mean, usual - low) for one in stretches)
    return max(_SHORTEST, lost / (usual - low))
