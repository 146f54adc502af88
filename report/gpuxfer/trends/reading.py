"""Reads the runs under a folder. Those of a sweep are taken as its state lists them."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from gpuxfer.fleets.hosts import HostFiles
from gpuxfer.fleets.schedulers.state import NetworkState, SweepState, state_in
from gpuxfer.model import GpuxferError, Run, words
from gpuxfer.model.document import member
from gpuxfer.model.settings import host_forms, host_list
from gpuxfer.store.digest import digested
from gpuxfer.store.folders import read_groups
from gpuxfer.store.listing import listing_of
from gpuxfer.store.text import read_text

_HEAD = 4096  # Google Benchmark begins with the host name.


class Sweep(NamedTuple):
    started: datetime
    runs: dict[str, Run]  # By the scheduler's name for the node, which each has as its host.
    absent: dict[str, str]  # Why each of the other nodes has none, such as "down".


@dataclass
class Reading:
    nights: list[Run] = field(default_factory=list)  # Condensed. Those of the sweeps are included.
    sweeps: list[Sweep] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)  # The message for each file.
    notes: list[str] = field(default_factory=list)

    @property
    def swept(self) -> set[str]:
        return {node for sweep in self.sweeps for node in (*sweep.runs, *sweep.absent)}


def read_folder(folder: Path, nodes: Collection[str], *, parallel: bool) -> Reading:
    """With `nodes`, only their runs."""
    reading = Reading()
    states, loose = _contents(folder, reading)
    sweeps = [Sweep(rounds[0].started, {}, {}) for rounds in states]
    hosts = [
        (sweep, _files_of(node, rounds))
        for sweep, rounds in zip(sweeps, states)
        for node in rounds[0].nodes
        if _is_chosen(node, nodes)
    ]
    loose = [file for file in loose if not nodes or _may_be_chosen(file, nodes)]
    groups = [*(host.files for _, host in hosts), *([file] for file in loose)]
    found = _read(groups, reading.unreadable, parallel=parallel)
    for (sweep, host), runs in zip(hosts, found):
        _enter(sweep, host, runs)
    reading.sweeps += [sweep for sweep in sweeps if sweep.runs or sweep.absent]
    reading.nights += [run for sweep in sweeps for run in sweep.runs.values()]
    swept = reading.swept
    for run in (run for runs in found[len(hosts) :] for run in runs):
        name = next((form for form in host_forms(run.host or "") if form in swept), None)
        if _is_chosen(run.host or "", nodes):
            reading.nights.append(run.named(name))

    names = swept | {run.host or "" for run in reading.nights}
    forms = {form for name in names for form in host_forms(name)}
    unknown = [node for node in nodes if node not in forms and names.isdisjoint(host_forms(node))]
    if not reading.nights:
        whose = f" of {host_list(nodes)}" if nodes else ""
        nothing = f"{folder}: the folder has no runs{whose}."
        raise GpuxferError(nothing if unknown else next(iter(reading.unreadable.values()), nothing))
    if unknown:
        reading.notes.append(f"The folder has no runs of {host_list(unknown)}.")
    return reading


def _contents(folder: Path, reading: Reading) -> tuple[list[list[SweepState]], list[Path]]:
    """The sweeps at any depth, each with its second round, and the files outside them."""
    of_nodes, of_pairs, places, more = [], [], set(), False
    for place, inner, files in os.walk(folder):
        state, marks = (
            None,
            [name for name in (NetworkState.name, SweepState.name) if name in files],
        )
        try:
            state = state_in(Path(place)) if marks else None
            if isinstance(state, NetworkState):
                of_pairs.append(state.rounds())
            elif state:
                of_nodes.append([state])
                of_nodes[-1] += filter(None, [state.second_round()])
        except GpuxferError as error:  # Without a state, its runs are read as any other files are.
            reading.unreadable[str(Path(place, marks[0]))] = str(error)
        places.update([state.folder] if state else [])
        inner[:] = [] if state else sorted(name for name in inner if not name.startswith("."))
        more |= not state and any(not name.startswith(".") for name in files)

    loose: list[Path] = []
    if more or not places:  # Listing a thousand nodes' sweeps would take seconds.
        loose, unused = (
            [file for file in some if not places or places.isdisjoint(file.parents)]
            for some in listing_of(folder, may_be_empty=bool(places))
        )
        if unused:
            reading.notes.append(f"These files hold no run or log: {words.listed(unused, 8)}.")
    if not (of_nodes or loose):
        return [[one] for rounds in of_pairs for one in rounds], []
    if of_pairs:
        reading.notes.append(
            f"Left out: {words.counted(len(of_pairs), 'sweep')} of pairs, from `fleet --network`."
        )
    return of_nodes, loose


def _files_of(node: str, rounds: Sequence[SweepState]) -> HostFiles:
    every = [state.files_of(node) for state in rounds if node in state.nodes]
    return every[0]._replace(files=tuple(file for one in every for file in one.files))


def _is_chosen(host: str, nodes: Collection[str]) -> bool:
    return not nodes or any(form in nodes for form in host_forms(host))


def _may_be_chosen(file: Path, nodes: Collection[str]) -> bool:
    """By its start alone, so that one node of a thousand is read quickly."""
    with suppress(GpuxferError):
        text = read_text(file, _HEAD)
        context = (
            member(text, "context", "") if text.lstrip("{ \r\n").startswith('"context"') else {}
        )
        if isinstance(context, dict) and isinstance(host := context.get("host_name"), str):
            return _is_chosen(host, nodes)
    return True


def _read(
    groups: Sequence[Sequence[Path]], unreadable: dict[str, str], *, parallel: bool
) -> list[list[Run]]:
    """The runs of each group of files."""
    files = [file for group in groups for file in group]
    runs = {file: [run] for file in files if (run := digested(file))}
    rest = [file for file in files if file not in runs]
    read = read_groups([[file] for file in rest], _condensed, parallel=parallel)
    for (some, bad), file in zip(read, rest):
        runs[file] = some
        unreadable.update(bad)
    return [[run for file in group for run in runs[file]] for group in groups]


def _condensed(runs: list[Run]) -> list[Run]:
    return [run.condensed() for run in runs]


def _enter(sweep: Sweep, host: HostFiles, runs: Sequence[Run]) -> None:
    """A node that was measured twice has one night: the first run, unless the second is worse."""
    if runs:
        faulty = [run for run in runs if any(not one.from_outside for one in run.failures)]
        whole = [run for run in runs if run.complete and not run.disturbed]
        sweep.runs[host.name] = (faulty or whole or runs)[0].named(host.name)
    else:
        sweep.absent[host.name] = host.absence[0] if host.absence else "unreadable"
