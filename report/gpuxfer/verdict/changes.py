"""Describes how a curve has changed: at which sizes, and whether in latency or in bandwidth."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpuxfer.model import Change, Floats, Result


def changes_of(
    curve: list[Result], was: Floats, flagged: NDArray[np.bool_], sign: int, least: Floats
) -> list[Change]:
    """One, or two where a larger loss of latency would hide a loss of bandwidth."""
    whole = _change(curve, was, flagged, sign, least.min())
    bulk = np.array([result.bulk for result in curve])
    if whole.now.bulk or not (bulk[-1] and flagged[-1]):
        return [whole]
    # Latency adds the same time at every size, so it accounts for little at the largest.
    added = abs(curve[0].seconds - was[0])
    if sign * np.log(curve[-1].seconds / (was[-1] + sign * added)) < least[-1]:
        return [whole]
    sides = (("latency", ~bulk), ("bandwidth", bulk))
    return [
        replace(_change(curve, was, flagged & side, sign, least.min()), moved=moved)
        for moved, side in sides
    ]


def _change(
    curve: list[Result], was: Floats, flagged: NDArray[np.bool_], sign: int, least: float
) -> Change:
    now = np.array([result.seconds for result in curve])
    # A wide window is carried by its worst sizes, and may reach over some that did not move.
    change = np.where(flagged, sign * np.log(now / was), -np.inf)
    moved = np.flatnonzero(change >= min(change.max(), max(change.max() / 5, least / 2)))
    best = np.flatnonzero(change >= change.max() - abs(change.max()) / 5)[-1]
    sizes = np.array([result.case.size or 0 for result in curve], dtype=float)
    return Change(
        was=curve[best]._replace(seconds=float(was[best])),
        now=curve[best],
        cases=tuple(curve[index].case for index in moved),
        to_the_end=bool(moved[-1] == len(curve) - 1),
        moved=_what_moved(sizes, was, now) if curve[best].payload and sizes.all() else None,
    )


def _what_moved(sizes: Floats, was: Floats, now: Floats) -> str | None:
    """Fits time = latency + size / bandwidth to the baseline, and then a factor for each term.

    Gives None when the sizes do not reach from where one term rules to where the other does.
    """
    if len(sizes) < 3:
        return None
    terms = np.column_stack([np.ones_like(sizes), sizes / sizes.max()]) / was[:, None]
    shares = terms * np.linalg.lstsq(terms, np.ones_like(was), rcond=None)[0]
    shares /= shares.sum(1, keepdims=True)
    if shares.min() < 0 or shares.max(0).min() < 0.5:
        return None
    latency, bandwidth = abs(np.linalg.lstsq(shares, now / was - 1, rcond=None)[0])
    if latency > 3 * bandwidth:
        return "latency"
    return "bandwidth" if bandwidth > 3 * latency else "latency and bandwidth"
