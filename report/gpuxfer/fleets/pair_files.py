"""Finds the jobs on two nodes among a folder's logs and runs."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gpuxfer.fleets.hosts import HostFiles
from gpuxfer.fleets.pairs import Pair, Series, Trial
from gpuxfer.fleets.schedulers.state import JOINT
from gpuxfer.fleets.trials import trial_of, trial_without_a_result
from gpuxfer.model import Config, Run, case_named, pooled
from gpuxfer.model.settings import host_forms
from gpuxfer.store.folders import read_groups

_SAMPLES = 3  # Of the files without a host name, which may be a thousand logs of single nodes.


def may_hold_pairs(hosts: Sequence[HostFiles]) -> bool:
    if any(host.named and host.name.count(JOINT) == 1 for host in hosts):
        return True
    nameless = [host.files for host in hosts if host.files and not host.named]
    found = (runs for runs, _ in read_groups(nameless, list, parallel=False))
    placed = (run for runs in found for run in runs if run.cases or run.machine.nodes)
    return any(_pair_of(run) for _, run in zip(range(_SAMPLES), placed))


def trials_in(
    hosts: Sequence[HostFiles], bases: Sequence[Run], config: Config, expected: Collection[str]
) -> tuple[list[Trial], list[HostFiles]]:
    """Also gives the hosts with the files that are not of pairs."""
    files = [(host, file) for host in hosts if _may_be_a_job(host) for file in host.files]
    names = [host.name for host, _ in files]
    read = read_groups([[file] for _, file in files], list, parallel=False, hosts=names)
    trials: list[Trial] = []
    taken: set[tuple[str, Path]] = set()
    unplaced: list[tuple[str, Path, list[Run], str]] = []
    for (host, file), (runs, bad) in zip(files, read):
        parts = [part for run in runs for part in _parts_of(run)]
        if pair := next(filter(None, map(_pair_of, parts)), None):
            trials += _trials_of(parts, pair, bases, config)
            taken.add((host.name, file))
        elif not any(part.machine.nodes for part in parts):
            unplaced.append((host.name, file, parts, " ".join(bad.values())))

    # The sickest jobs print no list of devices, but people name a log after its nodes.
    namer = _Namer({node for trial in trials for node in trial.nodes}, expected)
    for name, file, parts, why in unplaced:
        if pair := namer.pair_in(name):
            trials += _trials_of(parts, pair, bases, config) if parts else [_unread(pair, why)]
            taken.add((name, file))
    empty = [host.name for host in hosts if host.absence]
    empty += _other_logs(hosts, {file for _, file in taken}, namer)
    lost = {pair: name for name in empty if (pair := namer.pair_in(name))}
    trials += (_unread(pair, f"{name} holds no table") for pair, name in lost.items())

    rest = (h._replace(files=tuple(f for f in h.files if (h.name, f) not in taken)) for h in hosts)
    return trials, [h for h in rest if h.files or (h.absence and not namer.pair_in(h.name))]


def _unread(pair: Pair, why: str) -> Trial:
    return trial_without_a_result(0, pair, "unreadable", why)


def _other_logs(hosts: Sequence[HostFiles], logs: Collection[Path], namer: _Namer) -> list[str]:
    """Those without a table that `hosts` lacks, as other folders have results of their names."""
    if not logs:
        return []
    top, endings = Path(os.path.commonpath([log.parent for log in logs])), {f.suffix for f in logs}
    known = {file for host in hosts for file in host.files}
    names = {
        path: name
        for path in top.rglob("*")
        if path.suffix in endings and path not in known and path.is_file()
        if namer.pair_in(name := path.relative_to(top).as_posix()) and "/." not in f"/{name}"
    }
    read = read_groups([[path] for path in names], list, parallel=False)
    return [name for name, (runs, _) in zip(names.values(), read) if not runs]


def _may_be_a_job(host: HostFiles) -> bool:
    return JOINT in host.name or not host.named


def _pair_of(run: Run) -> Pair | None:
    nodes = run.machine.nodes
    # nvbandwidth's tests between nodes have no collective.
    collective = not run.cases or any(case.traits.collective for case in run.cases)
    return (nodes[0], nodes[1]) if len(nodes) == 2 and collective else None


def _parts_of(run: Run) -> list[Run]:
    """Each table of a log stands or falls by itself."""
    if not run.knows.tools or len(run.table.seconds) != len(run.processes):
        return [run]
    return [
        replace(run, table=run.table.rows([row]), processes=(process,), with_parts=None)
        for row, process in enumerate(run.processes)
    ]


def _trials_of(
    parts: Sequence[Run], pair: Pair, bases: Sequence[Run], config: Config
) -> Iterator[Trial]:
    jobs: dict[Series, list[Run]] = defaultdict(list)
    for part in parts:
        jobs[_series_of(part)].append(part)
    for series, some in jobs.items():
        run = pooled(some).named(JOINT.join(pair))
        yield replace(trial_of(0, pair, run, bases, config), series=series)


def _series_of(run: Run) -> Series:
    failed = (case_named(failure.name) for failure in run.failures if failure.name)
    curves = {case.curve for case in (*run.cases, *failed)}
    modes, ranks = {curve.mode for curve in curves}, {curve.ranks for curve in curves}
    gpus = (ranks.pop() or 0) // 2 if len(ranks) == 1 else 0
    gpus = gpus or len(run.measured_gpus)
    return Series(gpus, modes.pop() if gpus and len(modes) == 1 else "")


class _Namer:
    """Knows a node by its name, or by a name that differs from another's only in its numbers."""

    def __init__(self, measured: Collection[str], expected: Iterable[str]) -> None:
        self._whole = {form: name for name in (*expected, *measured) for form in host_forms(name)}
        shapes = {re.sub(r"[0-9]+", "[0-9]+", re.escape(form)) for form in self._whole}
        either = "|".join(sorted(shapes, key=len, reverse=True)) or "(?!)"
        self._pattern = re.compile(rf"(?<![A-Za-z0-9])(?:{either})(?![A-Za-z0-9])")

    def pair_in(self, text: str) -> Pair | None:
        found = (self._whole.get(name, name) for name in self._pattern.findall(text))
        names = [*dict.fromkeys(found)]
        return (names[-2], names[-1]) if names[1:] else None
