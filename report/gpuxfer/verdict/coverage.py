"""Accounts for every case that only one side has."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from gpuxfer.model import Case, Run
from gpuxfer.model.evidence import Request, Skip

_PROFILES = {"quick": 0, "default": 1, "full": 2}
_BY_ALLOCATION = ("budget", "numa_node")  # Skips that follow from what the job was given.


@dataclass(frozen=True)
class Coverage:
    shared: list[Case] = field(default_factory=list)
    new: list[Case] = field(default_factory=list)
    other_method: list[Case] = field(default_factory=list)
    left_out: list[Case] = field(default_factory=list)  # On purpose, as far as the files say.
    skipped: dict[Case, Skip] = field(default_factory=dict)
    missing: list[Case] = field(default_factory=list)


def coverage_of(run: Run, bases: Sequence[Run]) -> Coverage:
    if bases and all(base.cases is run.cases for base in bases):  # As for most nodes of a fleet.
        return Coverage(list(run.cases))
    coverage = Coverage()
    methods = {(case.name, case.traits.method) for base in bases for case in base.cases}
    known = {name for name, _ in methods}
    for case in run.cases:
        if (case.name, case.traits.method) in methods:
            coverage.shared.append(case)
        else:
            (coverage.other_method if case.name in known else coverage.new).append(case)

    skips = {skip.name: skip for skip in run.skips}
    accounted = {*run.cases.column, *(failure.name for failure in run.failures)}
    for base in reversed(bases):
        for case in (case for case in base.cases if case.name not in accounted):
            accounted.add(case.name)
            skip = skips.get(case.name) or skips.get(case.curve.mode)
            if _left_out(case, run, base) or (skip and skip.cause in _BY_ALLOCATION):
                coverage.left_out.append(case)
            elif skip:
                coverage.skipped[case] = skip
            else:
                coverage.missing.append(case)
    return coverage


def _left_out(case: Case, run: Run, base: Run) -> bool:
    """Whether this run's request, as against the baseline's, excludes the case."""
    if not (run.knows.every_case and base.knows.every_case):
        return True
    if case.traits.control:  # They come with a profile, and not every CPU has them.
        return True
    if run.evidence is None:
        return False
    asked = run.evidence.request
    before = base.evidence.request if base.evidence else Request()
    curve, gpus = case.curve, {gpu.name for gpu in run.measured_gpus}
    if case.traits.scripted:  # Its sizes and GPUs are up to each run.
        return all(skip.name != case.name for skip in run.skips)
    gone = {*base.machine.unsure_nodes} - {*run.machine.numa_nodes}
    if any(f"node:{node}" in curve.keys for node in gone):
        return True
    at_once = next((key for key in curve.keys if key.startswith("gpus:")), None)
    if not curve.gpus <= gpus or (at_once and at_once != f"gpus:{len(gpus)}"):
        return True  # If the GPUs were lost and not left out, that is a finding of its own.
    if case.traits.collective and not _has_these_ranks(run, case):
        return True
    if asked.filter and not _passes(case.name, asked.filter):
        return True
    if asked.modes and not any(fnmatchcase(curve.mode, pattern) for pattern in asked.modes):
        return True
    if asked.sizes and case.size not in asked.sizes:
        return True
    shallower = _PROFILES.get(asked.profile, 0) < _PROFILES.get(before.profile, 0)
    if curve.mode not in run.evidence.modes:  # Either the profile lacks it, or this release does.
        chosen = curve.mode in before.added or (before.modes and before.modes != asked.modes)
        return shallower or bool(chosen)
    return not asked.sizes and (shallower or bool(before.sizes))


def _has_these_ranks(run: Run, case: Case) -> bool:
    members, gpus = run.machine.members, {gpu.name for gpu in run.measured_gpus}
    ranks = sum(len(member.gpus) for member in members) or len(gpus)
    tasks, nodes = sum(member.tasks for member in members), run.hardware.nodes
    stated = [key for key in case.curve.keys if key.startswith("tasks:")]
    wanted = [f"tasks:{tasks}"] if tasks > nodes else []
    alike = (case.curve.ranks, case.curve.nodes) == (ranks, nodes)
    return alike and stated == wanted and {*case.curve.on} <= gpus


def _passes(name: str, pattern: str) -> bool:
    if pattern == "all":
        return True
    try:
        found = re.search(pattern.removeprefix("-"), f"{name}/iterations:1/manual_time")
    except re.error:  # Python's expressions are not quite POSIX's.
        return False
    return bool(found) != pattern.startswith("-")
