"""Findings for what should have been there and was not: GPUs, cases and a baseline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gpuxfer.analysis.coverage import Coverage
from gpuxfer.diagnose.causes import Cause
from gpuxfer.model import Case, Finding, Gpu, Kind, Run, Verdict, in_order, words

_OF_SKIPS = {"memory": Cause.MEMORY_SHORT, "no_nccl": Cause.NO_NCCL}


def missing_gpus(run: Run, absent: Sequence[Gpu]) -> Iterator[Finding]:
    """A job that was given some GPUs on purpose lacks none."""
    machine = run.machine
    installed, found = machine.installed_gpus or 0, len(machine.gpus)
    hidden = installed > found and not machine.allocation and not run.hardware.mig
    if found and run.knows.every_gpu and not machine.narrowed and (absent or hidden):
        lost = lost_gpus(
            absent, "" if absent else f"{words.counted(installed - found, 'GPU')} cannot be used."
        )
        why = (
            f"The driver lists {installed} GPUs and CUDA offers {found}. Look at the job's devices."
        )
        yield replace(lost, explanation=why) if hidden else lost


def lost_gpus(absent: Sequence[Gpu], count: str = "") -> Finding:
    """`count` says how the GPUs are known to be too few, unless the baseline shows it."""
    lost = words.listed(f"{gpu.name} ({gpu.pci_address})" for gpu in absent)
    text = count + f" It lacks {lost}." * bool(absent)
    text = text if count else f"The baseline has {lost}, which this machine lacks."
    return Cause.GPU_MISSING.finding(Kind.MISSING, text, (gpu.name for gpu in absent))


def nothing_measured(run: Run) -> Iterator[Finding]:
    if run.cases or run.failures or not run.finished or not run.knows.every_case:
        return
    skips = [skip for skip in run.skips if skip.cause in _OF_SKIPS] or run.skips
    text = "No case could be measured" + (f": {skips[0].reason}." if skips else ".")
    cause = _OF_SKIPS.get(skips[0].cause) if skips else None
    yield (
        cause.finding(Kind.MISSING, text) if cause else Finding(Kind.MISSING, Verdict.BROKEN, text)
    )


def missing_cases(run: Run, coverage: Coverage, node: str | None = None) -> Iterator[Finding]:
    """Against the baseline, or against that other node."""
    there = f"measured on {node}" if node else "in the baseline"
    skipped: dict[tuple[str, str], list[Case]] = defaultdict(list)
    for case, skip in coverage.skipped.items():
        if skip.cause != "no_peer_access":  # That is a lost path, and is diagnosed as one.
            skipped[skip.cause, skip.reason].append(case)
    for (why, reason), cases in skipped.items():
        cause = _OF_SKIPS.get(why)
        yield from _by_mode(cases, Kind.MISSING, f"{there} but skipped: {reason}.", cause)
    if run.finished:
        new_modes = sorted(case.curve.mode for case in coverage.new if not node)
        hint = f"Was it renamed? New in this run: {words.listed(new_modes)}." if new_modes else ""
        yield from _by_mode(
            coverage.missing, Kind.MISSING, f"{there} but not in this run.", hint=hint
        )
    if not node:
        text = "measured by another method than in the baseline."
        yield from _by_mode(coverage.other_method, Kind.INCOMPARABLE, text, Cause.METHOD_CHANGED)


def _by_mode(
    cases: Iterable[Case], kind: Kind, text: str, cause: Cause | None = None, hint: str = ""
) -> Iterator[Finding]:
    modes: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        modes[case.curve.mode].append(case)
    verdict, advice = (cause.verdict, cause.advice()) if cause else (Verdict.BROKEN, hint)
    for mode, some in modes.items():
        devices = in_order(gpu for case in some for gpu in case.curve.gpus)
        seen = f"{mode}: {words.counted(len(some), 'case')} {text}"
        yield Finding(kind, verdict, seen, mode, devices, cause, advice)


def no_baseline(run: Run, candidates: Sequence[Run]) -> Finding:
    mine, others = run.hardware, [base.hardware for base in candidates]
    cause, told = Cause.NO_BASELINE, words.listed((other.with_cpu for other in others), 2)
    why = f"The baselines are for {told}." if others else ""
    if others and mine.mig and not any(other.mig for other in others):
        cause, why = Cause.MIG_MODE, "A GPU in MIG mode needs a baseline of its own."
    elif others and mine.confidential and not any(other.confidential for other in others):
        cause, why = (
            Cause.CONFIDENTIAL_MODE,
            "A GPU in confidential mode needs a baseline of its own.",
        )
    text = f"There is no baseline for {'simulated ' * mine.simulated}{mine}."
    return cause.finding(Kind.NO_BASELINE, text, why=why)
