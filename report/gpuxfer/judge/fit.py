"""Tells a change of latency from one of bandwidth."""

from __future__ import annotations

import numpy as np

from gpuxfer.judge.statistics import Floats


def what_moved(sizes: Floats, was: Floats, now: Floats) -> str | None:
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
