"""Findings for processes that disagree, and for a baseline that can no longer show a drop."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpuxfer.causes.catalogue import Cause
from gpuxfer.causes.slowness import devices_of
from gpuxfer.model import Change, Finding, Kind, Run, Tolerance, Verdict, of_one_machine, words
from gpuxfer.model.parts import part_of
from gpuxfer.verdict.host import is_loaded
from gpuxfer.verdict.steadiness import Scatter, blind_spots

_LOADED = "Only a large slowdown in host copies can be detected against it."
_ADD_EACH_MACHINE = (
    "These runs are of several machines. Add a passing run of each machine that the baseline "
    "lacks, which is then judged against its own run alone: `gpuxfer baseline accept --add RUN`."
)


def steadiness_findings(run: Run, found: Sequence[Scatter]) -> Iterator[Finding]:
    groups: dict[tuple[Kind, str], list[Scatter]] = defaultdict(list)
    for seen in found:
        groups[seen.kind, seen.change.now.curve.mode].append(seen)
    for (kind, mode), some in groups.items():
        _, worst, slow, among = min(some, key=lambda seen: (-seen.slow, seen.change.amount))
        cause, how = Cause.UNSTEADY, f"was far slower in {slow} of {among} launches"
        if kind is Kind.NOISY:
            cause, how = Cause.TOO_NOISY, f"varies too much between {among} launches to be judged"
        text = f"{run.machine.transfer(worst.now.curve)} {how}: {worst.figures}."
        yield replace(
            cause.finding(kind, text, devices_of([one.change.now.curve for one in some])),
            verdict=Verdict.PASS if kind is Kind.WARNING else cause.verdict,
            mode=mode,
            part=part_of(worst.now.case, run.machine.wiring),
            lost=-worst.amount,
        )


def loaded_host(run: Run) -> Iterator[Finding]:
    """For a run that is to become a baseline."""
    if is_loaded(run.machine):
        seen = f"{_load(run)} As a baseline, this run would hide slowdowns in host copies."
        yield Cause.HOST_BUSY.finding(Kind.DISTURBED, seen)


def _load(run: Run) -> str:
    return f"Other work kept {run.machine.other_cpus:.1f} of {run.machine.cpus} CPUs busy."


def baseline_warnings(bases: Sequence[Run], rules: Sequence[Tolerance] = ()) -> Iterator[Finding]:
    yield from _blind(bases, blind_spots(bases, rules))
    yield from _stray_copies(bases)
    if bases and all(is_loaded(base.machine) for base in bases):
        seen = f"The baseline was measured on a loaded host. {_load(bases[-1])}"
        yield Cause.BASELINE_BLIND.finding(Kind.WARNING, seen, why=_LOADED)


def _blind(bases: Sequence[Run], spots: Sequence[Change]) -> Iterator[Finding]:
    if spots:
        worst = min(spots, key=lambda change: change.amount)
        modes = words.listed(change.now.curve.mode for change in (worst, *spots))
        found = Cause.BASELINE_BLIND.finding(
            Kind.WARNING,
            f"The baseline's own measurements of {modes} disagree: {worst.figures}. Only a large "
            "slowdown can be detected there.",
        )
        yield found if of_one_machine(bases) else replace(found, remedy=_ADD_EACH_MACHINE)


def _stray_copies(bases: Sequence[Run]) -> Iterator[Finding]:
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
