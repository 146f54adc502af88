"""Findings for processes that disagree, and for a baseline that can no longer show a drop."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.slowness import devices_of
from gpuxfer.model import Change, Finding, Kind, Run, Verdict, of_one_machine, words
from gpuxfer.verdict.parts import part_of
from gpuxfer.verdict.steadiness import Scatter, Steadiness

_ADD_EACH_MACHINE = (
    "These runs are of several machines. Add a passing run of each machine that the baseline "
    "lacks, which is then judged against its own run alone: `gpuxfer baseline accept --add RUN`."
)


def steadiness_findings(run: Run, found: Steadiness) -> Iterator[Finding]:
    for kind, cause, some in (
        (Kind.UNSTEADY, Cause.UNSTEADY, found.unsteady),
        (Kind.NOISY, Cause.TOO_NOISY, found.noisy),
        (Kind.WARNING, Cause.UNSTEADY, found.stray),
    ):
        modes: dict[str, list[Scatter]] = defaultdict(list)
        for seen in some:
            modes[seen.change.now.curve.mode].append(seen)
        for mode, curves in modes.items():
            worst, slow, among = min(curves, key=lambda seen: (-seen.slow, seen.change.amount))
            how = f"was far slower in {slow} of {among} launches"
            how = (
                f"varies too much between {among} launches to be judged"
                if kind is Kind.NOISY
                else how
            )
            text = f"{run.machine.transfer(worst.now.curve)} {how}: {worst.figures}."
            finding = cause.finding(
                kind, text, devices_of([one.change.now.curve for one in curves])
            )
            yield replace(
                finding,
                verdict=Verdict.PASS if kind is Kind.WARNING else cause.verdict,
                mode=mode,
                part=part_of(worst.now.case, run.machine),
                lost=-worst.amount,
            )


def blind_baseline(bases: Sequence[Run], spots: Sequence[Change]) -> Iterator[Finding]:
    if spots:
        worst = min(spots, key=lambda change: change.amount)
        modes = words.listed(change.now.curve.mode for change in (worst, *spots))
        found = Cause.BASELINE_BLIND.finding(
            Kind.WARNING,
            f"The baseline's own measurements of {modes} disagree: {worst.figures}. Only a large "
            "slowdown can be detected there.",
        )
        yield found if of_one_machine(bases) else replace(found, remedy=_ADD_EACH_MACHINE)


def stray_copies(bases: Sequence[Run]) -> Iterator[Finding]:
    """Each machine may have a baseline file of its own, but no second file beside that."""
    machines: dict[object, list[Run]] = defaultdict(list)
    for base in bases:
        machines[base.hardware, base.gpu_ids or base.host].append(base)
    twice = [
        Path(base.source).name
        for some in machines.values()
        if len({base.source for base in some}) > 1 and any(base.from_baseline for base in some)
        for base in some
    ]
    if twice:
        text = (
            f"{words.listed(twice)} hold runs of the same machine, and each of them counts as its "
            "baseline."
        )
        yield Cause.BASELINE_COPY.finding(Kind.WARNING, text)
