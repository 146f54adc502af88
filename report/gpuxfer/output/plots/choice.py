"""Which plots a report has: what moved comes first, then the main modes, and the rest is folded."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from gpuxfer.model.cases import SMALL
from gpuxfer.output.plots import bandwidth, latency, pairs
from gpuxfer.output.rows import Row, by_mode, worst_by_mode
from gpuxfer.output.view import Plot

_MOST_FOLDED = 64


def plots_of(rows: list[Row], subject: str, *, brief: bool) -> Iterator[Plot]:
    """A brief report leaves out what would be folded."""
    speeds = by_mode([row for row in rows if row.now.gb_per_s])
    small: dict[str, list[Row]] = {}
    peers: dict[str, list[Row]] = {}
    for mode, curves in by_mode(rows).items():
        firsts = [curve[0] for curve in curves.values()]
        least = min(row.now.size or 0 for row in firsts)
        if 0 < least <= SMALL or mode not in speeds:
            small[mode] = [row for row in firsts if (row.now.size or 0) == least]
        if lasts := [curve[-1] for key, curve in curves.items() if len(key.gpus) == 2]:
            most = max(row.now.size or 0 for row in lasts)
            peers[mode] = [row for row in lasts if (row.now.size or 0) == most]

    leading = {row.now.curve.mode: row.now.case.traits.leading for row in rows}

    kinds: list[tuple[str, str, Any, dict[str, Any], Iterable[Row], int]] = [
        ("bandwidth", "Bandwidth against size", bandwidth.draw, speeds, rows, 6 if brief else 12),
        ("pairs", "GPU pairs", pairs.draw, peers, chain(*peers.values()), 2 if brief else 4),
        ("latency", "Latency of small operations", latency.draw, small, chain(*small.values()), 20),
    ]
    for name, title, draw, modes, shown, most in kinds:
        worst = {mode: row.change or 0 for mode, row in worst_by_mode(shown).items()}
        order = sorted(modes, key=lambda m: (m not in worst, not leading[m], worst.get(m, 0)))
        lead = [mode for mode in order if mode in worst or leading[mode]][:most] or order[:most]
        rest = [mode for mode in order if mode not in lead]
        if lead:
            yield Plot(name, title, partial(draw, {mode: modes[mode] for mode in lead}), subject)
        if rest and not brief:
            chosen = {mode: modes[mode] for mode in rest[:_MOST_FOLDED]}
            share = f"{len(chosen)} of the {len(rest)}" if rest[_MOST_FOLDED:] else len(rest)
            more = f"{title}: {share} more mode{'s' * (len(rest) > 1)}"
            yield Plot(f"{name}-more", more, partial(draw, chosen), subject, folded=True)
