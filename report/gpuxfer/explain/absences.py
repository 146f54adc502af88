"""Findings for what should have been measured and was not."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from gpuxfer.judge.coverage import Coverage
from gpuxfer.judge.match import Match
from gpuxfer.results import names, words
from gpuxfer.results.outcome import Finding, Verdict
from gpuxfer.results.run import Run

_FREE_MEMORY = "Free the memory or lift the limit, or pick smaller sizes with --sizes."


def missing_gpus(run: Run, baseline: Match | None) -> Iterator[Finding]:
    machine = run.machine
    if not machine.gpus or machine.narrowed:
        return
    installed, found = machine.installed_gpus or 0, len(machine.gpus)
    hidden = installed > found and not machine.allocation and not any(g.mig for g in machine.gpus)
    where = (
        f"The driver lists {installed} GPUs and CUDA offers {found}. Look at the job's devices."
        if hidden
        else "Look for it in nvidia-smi, in the kernel's log and among the container's devices. If "
        "this machine is meant to have fewer GPUs, use `baseline accept --fewer-gpus`."
    )
    if baseline and baseline.absent:
        lost = words.listed([f"{gpu.name} ({gpu.pci_address})" for gpu in baseline.absent])
        devices = names.in_order(gpu.name for gpu in baseline.absent)
        text = f"The baseline has {lost}, which this machine lacks."
        yield Finding("missing", Verdict.BROKEN, text, None, devices, "gpu_missing", where)
    elif hidden:
        text = f"{words.counted(installed - found, 'GPU')} cannot be used."
        yield Finding("missing", Verdict.BROKEN, text, None, (), "gpu_missing", where)


def nothing_measured(run: Run) -> Iterator[Finding]:
    if run.cases or run.failures or not run.finished or run.origin:  # A tool may waive its test.
        return
    skips = run.evidence.skips if run.evidence else []
    short = [skip for skip in skips if skip.cause == "memory"]
    why = f": {(short or skips)[0].reason}" if skips else ""
    text = f"No case could be measured{why}."
    if short:
        yield Finding("missing", Verdict.NO_VERDICT, text, None, (), "memory_short", _FREE_MEMORY)
    else:
        yield Finding("missing", Verdict.BROKEN, text)


def uncovered(run: Run, coverage: Coverage) -> Iterator[Finding]:
    by_reason: dict[tuple[str, str], list[str]] = defaultdict(list)
    for name, skip in coverage.skipped.items():
        by_reason[skip.cause, skip.reason if skip.cause != "no_peer_access" else ""].append(name)
    for (cause, reason), cases in by_reason.items():
        text = f"in the baseline but skipped{': ' + reason if reason else ''}."
        if cause == "memory":
            yield from _by_mode(
                cases, "missing", Verdict.NO_VERDICT, text, "memory_short", _FREE_MEMORY
            )
        elif cause != "no_peer_access":  # That is a lost path, and is diagnosed as one.
            yield from _by_mode(cases, "missing", Verdict.BROKEN, text)
    if run.finished:
        new_modes = sorted({names.parse(name).curve.mode for name in coverage.new})
        hint = f"Was it renamed? New in this run: {words.listed(new_modes)}." if new_modes else ""
        text = "in the baseline but not in this run."
        yield from _by_mode(coverage.missing, "missing", Verdict.BROKEN, text, None, hint)
    yield from _by_mode(
        coverage.other_method,
        "incomparable",
        Verdict.NO_VERDICT,
        "measured by another method than in the baseline.",
        "method_changed",
        "Such figures cannot be compared. Accept a run of this release as the baseline.",
    )


def _by_mode(
    cases: Iterable[str],
    kind: str,
    verdict: Verdict,
    text: str,
    cause: str | None = None,
    explanation: str = "",
) -> Iterator[Finding]:
    modes: dict[str, list[names.Curve]] = defaultdict(list)
    for name in cases:
        curve = names.parse(name).curve
        modes[curve.mode].append(curve)
    for mode, curves in modes.items():
        devices = names.in_order(gpu for curve in curves for gpu in curve.gpus)
        seen = f"{mode}: {words.counted(len(curves), 'case')} {text}"
        yield Finding(kind, verdict, seen, mode, devices, cause, explanation)
