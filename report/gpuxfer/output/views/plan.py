"""What a run would measure, for --list."""

from __future__ import annotations

from collections import defaultdict

from gpuxfer.model import Case, Run, case_named, words
from gpuxfer.output.view import Grid, Lines, View, stamps
from gpuxfer.output.views.measurements import skipped

_HEADS = ("mode", "sizes", "paths", "measurements")


def plan_view(run: Run, *, everything: bool) -> View:
    names = (run.evidence.listed if run.evidence else None) or []
    if everything:
        return [*stamps(run), Lines([*names, *skipped(run)], verbatim=True)]
    modes: dict[str, list[Case]] = defaultdict(list)
    for case in map(case_named, names):
        modes[case.curve.mode].append(case)
    rows = [_row(mode, cases) for mode, cases in modes.items()]
    total = (
        f"A run would make {words.counted(len(names), 'measurement')} in "
        f"{words.counted(len(modes), 'mode')}. Add --all to list each one."
    )
    grid = [Grid(_HEADS, rows, left=2)] if rows else []
    return [*stamps(run), *grid, Lines([total]), Lines(_skips(run), "Skipped")]


def _row(mode: str, cases: list[Case]) -> list[str]:
    sizes = sorted(filter(None, (case.size for case in cases)))
    ends = dict.fromkeys(map(words.size, (*sizes[:1], *sizes[-1:])))
    paths = {(case.curve.src, case.curve.dst, case.curve.on) for case in cases}
    return [mode, " to ".join(ends), f"{len(paths):,}", f"{len(cases):,}"]


def _skips(run: Run) -> list[str]:
    """A line for each reason."""
    reasons: dict[str, list[str]] = defaultdict(list)
    for skip in run.skips:
        reasons[skip.reason].append(case_named(skip.name).curve.mode)
    return [f"{words.listed(modes, 6)}: {reason}." for reason, modes in reasons.items()]
