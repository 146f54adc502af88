"""Findings for what a run itself records as broken or disturbed."""

from __future__ import annotations

from collections import defaultdict

from gpuxfer.diagnose.causes import Cause
from gpuxfer.diagnose.collectives import cause_of_failure
from gpuxfer.diagnose.cuda_errors import explain_error
from gpuxfer.diagnose.peers import pcie_obstacle
from gpuxfer.model import Failure, Finding, Kind, Run, Verdict, case_named, in_order, words
from gpuxfer.model.traits import traits_of

_KINDS = {"wrong_data": Kind.WRONG_DATA, "error": Kind.ERROR, "hang": Kind.UNFINISHED}


def failure_findings(run: Run) -> list[Finding]:
    groups: dict[tuple[str, str, str | None], list[Failure]] = defaultdict(list)
    for failure in run.failures:
        if failure.kind in _KINDS:
            groups[failure.kind, case_named(failure.name).curve.mode, failure.node].append(failure)
    findings = [_finding(run, failures) for failures in groups.values()]
    if ending := _how_it_ended(run):
        findings.append(Finding(Kind.UNFINISHED, Verdict.BROKEN, ending))
    return findings


def disturbance_findings(run: Run, slower_modes: int = 0) -> list[Finding]:
    gpus = [gpu for gpu in run.measured_gpus if gpu.disturbance]
    seen = [f"{gpu.name}: {gpu.disturbance}" for gpu in gpus]
    seen += [f"{one.name}: {one.disturbance}" for one in run.machine.members if one.disturbance]
    if not seen:
        return []
    text = f"Another process was active on {seen[0]}."
    if slower_modes:
        text += f" That is likely why {words.counted(slower_modes, 'mode')} came out slower."
    return [Cause.OTHER_PROCESS.finding(Kind.DISTURBED, text, (gpu.name for gpu in gpus))]


def _how_it_ended(run: Run) -> str | None:
    cases = words.counted(len(run.cases), "case")
    kept = f" The {cases} measured before are kept." if run.cases else ""
    not_run = [failure for failure in run.failures if failure.kind == "not_run"]
    if any(failure.kind == "interrupted" for failure in run.failures):
        return f"The run was interrupted.{kept}"
    if not_run:
        count = len({failure.name for failure in not_run})
        return f"{words.counted(count, 'case')} {not_run[0].message}."
    if not run.finished and (run.cases or not run.failures):
        return f"The run did not finish.{kept}"
    return None


def _finding(run: Run, failures: list[Failure]) -> Finding:
    first = failures[0]
    _, curve, size, _ = case_named(first.name)
    where, message = first.name, first.message.rstrip(".")
    if first.wrong and size:  # Its message names the ends.
        where = f"{curve.mode} at {words.size(size)}"
    elif curve.ranks and size and not curve.tool:
        where = f"{curve.mode} at {words.size(size)} {curve.ends}"
    elif curve.tool:  # The name is ours, and means nothing to a user of that tool.
        where = f"{curve.mode} {curve.ends}" if curve.gpus or curve.ranks else curve.mode
    elif not where and not run.knows.tools and not message.startswith("gpuxfer"):
        message = message[:1].upper() + message[1:]
    others = len({failure.name for failure in failures}) - 1
    more = f" Also in {words.counted(others, 'more case')}." if others else ""
    text = f"{where}: {message}.{more}" if where else f"{message}.{more}"
    devices = in_order(gpu for failure in failures for gpu in _gpus_of(failure))
    cause, explanation = _cause_of(run, first)
    kind = Kind.UNFINISHED if first.lost else _KINDS[first.kind]
    mode = curve.mode or None
    return Finding(kind, Verdict.BROKEN, text, mode, devices, cause, explanation, host=first.node)


def _gpus_of(failure: Failure) -> frozenset[str]:
    if failure.wrong:
        return frozenset({failure.wrong.src, failure.wrong.dst} - {"host", "all"})
    return case_named(failure.name).curve.gpus


def _cause_of(run: Run, failure: Failure) -> tuple[Cause | None, str]:
    mode, ends = case_named(failure.name).curve.mode, _gpus_of(failure)
    traits = traits_of(mode, run.evidence.modes.get(mode, {}) if run.evidence else {})
    direct = traits.peer_access
    gpus = [gpu for gpu in run.machine.gpus if gpu.name in ends]
    obstacle = direct and len(gpus) == 2 and not gpus[0].nvlinks_to(gpus[1]) and pcie_obstacle(gpus)
    known = explain_error(failure.cuda_error or 0, run.machine)
    if obstacle and (known[0] is Cause.PEER_ACCESS_BROKEN if known else failure.kind != "error"):
        return obstacle[0], f"{obstacle[1]} {obstacle[0].advice()}"
    if not known and (failure.nccl_error or failure.lost or traits.collective):
        return cause_of_failure(failure)
    if known or not direct:
        return known or (None, "")
    if failure.kind != "wrong_data":
        if len(ends) < 2 or (failure.kind == "error" and not failure.cuda_error):
            return None, ""
        what = "never finished" if failure.kind == "hang" else "failed"
        return Cause.PEER_ACCESS_BROKEN, (
            f"The driver offers peer access between these GPUs, and a copy that uses it {what}. "
            f"{Cause.PEER_ACCESS_BROKEN.advice()}"
        )

    right = {
        c.curve.mode
        for c in run.cases
        if c.curve.gpus == ends and c.traits.peer_access and c.traits.plain
    }
    if len(ends) == 2 and run.knows.verified and right - {mode}:
        return Cause.ONE_PATH_CORRUPTS, (
            f"Between the same GPUs, {words.listed(sorted(right - {mode}))} delivered the right "
            "bytes, so the fault likely lies in one engine or direction. "
            f"{Cause.ONE_PATH_CORRUPTS.advice()}"
        )
    iommu = f" The IOMMU may be the reason. {Cause.IOMMU_TRANSLATION.advice()}"
    return Cause.PEER_ACCESS_BROKEN, (
        "The driver offers peer access, and the first path tried did not deliver, so it likely "
        f"does not work here.{'' if run.knows.links else iommu} {Cause.PEER_ACCESS_BROKEN.advice()}"
    )
