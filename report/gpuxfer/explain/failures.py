"""Findings for what a run itself records as broken."""

from __future__ import annotations

from collections import defaultdict

from gpuxfer.explain.logs import log_cause
from gpuxfer.explain.peers import pcie_obstacle
from gpuxfer.explain.toolkit import explain_error
from gpuxfer.results import names, words
from gpuxfer.results.evidence import Failure
from gpuxfer.results.outcome import Finding, Verdict
from gpuxfer.results.run import Run

_KINDS = {"wrong_data": "wrong_data", "error": "error", "hang": "unfinished"}


def failure_findings(run: Run) -> list[Finding]:
    groups: dict[tuple[str, str], list[Failure]] = defaultdict(list)
    for failure in run.failures:
        if failure.kind in _KINDS:
            groups[failure.kind, names.parse(failure.name).curve.mode].append(failure)
    findings = [_finding(run, failures) for failures in groups.values()]
    if ending := _how_it_ended(run):
        findings.append(Finding("unfinished", Verdict.BROKEN, ending))
    return findings


def _how_it_ended(run: Run) -> str | None:
    kept = f"The {words.counted(len(run.cases), 'case')} measured before are kept." * bool(
        run.cases
    )
    not_run = [failure for failure in run.failures if failure.kind == "not_run"]
    if any(failure.kind == "interrupted" for failure in run.failures):
        return f"The run was interrupted. {kept}".strip()
    if not_run:
        count = len({failure.name for failure in not_run})
        return f"{words.counted(count, 'case')} {not_run[0].message}."
    if not run.finished and (run.cases or not run.failures):
        return f"The run did not finish. {kept}".strip()
    return None


def _finding(run: Run, failures: list[Failure]) -> Finding:
    first = failures[0]
    curve, size = names.parse(first.name)
    devices = {gpu for failure in failures for gpu in _gpus_of(failure)}
    others = len({failure.name for failure in failures}) - 1
    where = first.name
    if first.wrong and size:  # Its message names the ends.
        where = f"{curve.mode} at {words.size(size)}"
    if run.origin:  # Its words stay the tool's, and it may not know the ends.
        where = curve.mode + (f" {curve.src} → {curve.dst}" if curve.gpus else "")
        text = f"{where}: {first.message}" if where else first.message
    else:
        text = f"{where}: {first.message}" if where else _as_sentence(first.message)
    more = f" Also in {words.counted(others, 'more case')}." if others else ""
    if run.origin:
        cause, explanation = log_cause(run, first)
    else:
        cause, explanation = explain_error(first.cuda_error, run.machine) or _peer_cause(run, first)
    return Finding(
        _KINDS[first.kind],
        Verdict.BROKEN,
        f"{text.rstrip('.')}.{more}",
        curve.mode or None,
        names.in_order(devices),
        cause,
        explanation,
    )


def _as_sentence(message: str) -> str:
    return message if message.startswith("gpuxfer") else message[:1].upper() + message[1:]


def _gpus_of(failure: Failure) -> frozenset[str]:
    if failure.wrong:
        return frozenset({failure.wrong.src, failure.wrong.dst} - {"host"})
    return names.parse(failure.name).curve.gpus


def _peer_cause(run: Run, failure: Failure) -> tuple[str | None, str]:
    name = names.parse(failure.name).curve.mode
    mode = run.mode(name)
    gpus = [gpu for gpu in run.machine.gpus if gpu.name in _gpus_of(failure)]
    if failure.kind == "error" or not mode or not mode.peer_access or len(gpus) != 2:
        return None, ""
    if not gpus[0].nvlinks_to(gpus[1]) and (obstacle := pcie_obstacle(gpus)):
        return obstacle[0], " ".join(obstacle[1:])
    if failure.kind == "hang":
        return None, ""
    sound = sorted(
        {
            result.curve.mode
            for result in run.results.values()
            if result.curve.gpus == _gpus_of(failure)
            and (other := run.mode(result.curve.mode))
            and other.peer_access
            and other.plain
        }
        - {name}
    )
    if sound:
        return "one_path_corrupts", (
            f"Between the same GPUs, {words.listed(sound)} delivered the right bytes, so the fault "
            "likely lies in one engine or direction. Trust no peer access here, and tell NVIDIA."
        )
    return "peer_access_broken", (
        "The driver offers peer access, and the first path tried did not deliver, so it likely "
        "does not work here. Try a newer driver, and trust no peer access until then."
    )
