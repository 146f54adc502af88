"""A run's figures as terminal tables."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from gpuxfer.render.screen import Screen
from gpuxfer.results import words
from gpuxfer.results.run import Result, Run

_MOST_MODES = 16


def show_modes(screen: Screen, run: Run) -> None:
    """A line for each of the main modes, with the range over its GPUs or pairs."""
    by_mode: dict[str, list[Result]] = defaultdict(list)
    for result in run.results.values():
        tool = f" ({result.curve.tool})" if run.origin and run.origin.tools[1:] else ""
        by_mode[result.curve.mode + tool].append(result)
    shown = list(by_mode)
    if len(shown) > _MOST_MODES:
        shown = [
            name for name in shown if (mode := run.mode(by_mode[name][0].curve.mode)) and mode.core
        ] or shown
    shown = shown[:_MOST_MODES]
    if shown:
        screen.say()
        heads = ("", "smallest", "time", "largest", "GB/s", "of ceiling")
        screen.table(heads, (_mode_row(name, by_mode[name]) for name in shown))
    skips = run.evidence.skips if run.evidence else []
    rest = [words.counted(len(by_mode) - len(shown), "more mode")] * (len(shown) < len(by_mode))
    for reason, count in Counter(skip.reason for skip in skips).most_common(1):
        rest.append(
            f"{len(skips):,} skipped ({'' if count == len(skips) else 'such as: '}{reason})"
        )
    if rest and shown:
        screen.say(f"{words.listed(rest)}; `gpuxfer show --all` lists every case.", indent=2)


def _mode_row(mode: str, results: Sequence[Result]) -> list[str]:
    sizes = [result.size or 0 for result in results]
    largest = max(sizes)
    small = [result for result in results if (result.size or 0) == min(sizes)]
    large = [result for result in results if (result.size or 0) == largest and result.gb_per_s]
    shares = [share for result in large if (share := result.share_of_ceiling)]
    return [
        mode,
        words.size(min(sizes)) if min(sizes) else "",
        _span([result.seconds for result in small if result.timed], words.duration),
        words.size(largest) if large and largest else "",
        _span([result.gb_per_s or 0 for result in large], words.number),
        _span(shares, "{:.0%}".format) or ("in L2" if large and large[0].case.in_l2 else ""),
    ]


def _span(values: Sequence[float], form: Callable[[float], str]) -> str:
    if not values:
        return ""
    return "–".join(dict.fromkeys((form(min(values)), form(max(values)))))


def show_cases(screen: Screen, run: Run) -> None:
    width = max(map(len, run.cases), default=0)
    screen.say()
    screen.lines(
        f"  {result.name:{width}}  {words.duration(result.seconds) if result.timed else '':>9}"
        + (f"  {words.number(result.gb_per_s):>7} GB/s" if result.gb_per_s else "")
        + (f"  {result.share_of_ceiling:4.0%} of ceiling" if result.share_of_ceiling else "")
        + (f"  {result.case.label}" if result.case.label else "")
        for result in run.results.values()
    )
    show_skips(screen, run)


def show_skips(screen: Screen, run: Run) -> None:
    skips = run.evidence.skips if run.evidence else []
    reasons = [*((skip.name, skip.reason) for skip in skips), *run.skipped.items()]
    screen.lines(f"  {name}  skipped: {reason}" for name, reason in reasons)
