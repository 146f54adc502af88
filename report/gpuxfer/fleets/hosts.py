"""Sorts a folder's files by host name, reading only the start of each."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from gpuxfer.logs.reader import run_of_log
from gpuxfer.model import GpuxferError, Run, naming
from gpuxfer.model.document import member
from gpuxfer.model.jobs import names_of
from gpuxfer.model.settings import host_forms
from gpuxfer.store.listing import is_named_like_a_log, listing_of
from gpuxfer.store.results_folder import moment_of
from gpuxfer.store.text import read_text

# A host's files count back this far from its newest. The rest is its history.
ONE_NIGHT = timedelta(hours=12)

_NO_FILE = "the folder has no file for this node"
_HEAD = 4096  # Google Benchmark begins with the date and the host name.


class HostFiles(NamedTuple):
    name: str
    files: tuple[Path, ...]
    named: bool = True  # False where no file gave a host name, and a path stands in for it.
    absence: tuple[str, str] | None = None  # For a node without files: its state, and the details.


def files_by_host(
    folder: Path, baselines: Path, *, may_be_empty: bool
) -> tuple[list[HostFiles], list[str]]:
    """Also names the files that hold no run or log, and are no node's only result."""
    by_host: dict[str, dict[Path, datetime | None]] = defaultdict(dict)
    nameless = []
    files, passed_over = listing_of(folder, may_be_empty=may_be_empty)
    starts = {
        file: _start_of(file)
        for file in files
        if file.parent == folder or file.parent.resolve() != baselines.resolve()
    }
    # Nothing says which of a host's undated logs is the latest, so each of those stands alone.
    undated = Counter((s.host, n) for s in starts.values() if not s.date for n in s.cases.column)
    for file, start in starts.items():
        if start.jobs and all(job.host for job in start.jobs):
            for name, job in zip(names_of(start.jobs), start.jobs):
                by_host[name][file] = moment_of(file, job.date)
        elif (
            start.host
            and not start.jobs
            and all(undated[start.host, name] < 2 for name in start.cases.column)
        ):
            by_host[start.host][file] = moment_of(file, start.date)
        else:
            nameless.append(file)
    sources = []
    for file in nameless:
        path = file.relative_to(folder) if file != folder else Path(file.name)
        stem = re.sub(r"(\.json)?(\.[gx]z)?$", "", path.name)
        # An empty node7.json, or a log in node7/, belongs to the node of that name.
        owner = next((name for name in (stem, *path.parts) if name in by_host), None)
        if owner:
            by_host[owner][file] = None
        else:
            sources.append(HostFiles(str(path.with_name(stem)), (file,), named=False))
    hosts = [*(HostFiles(host, _current(dates)) for host, dates in by_host.items()), *sources]
    failed, others = _without_a_run(folder, [*starts], passed_over, {host.name for host in hosts})
    return [*hosts, *failed], others


def _without_a_run(
    folder: Path, runs: Sequence[Path], passed_over: Sequence[Path], hosts: Collection[str]
) -> tuple[list[HostFiles], list[str]]:
    """The sickest nodes print no table. What is named or placed like a result stands for one."""
    known = {form for host in hosts for form in host_forms(host)} | {run.stem for run in runs}
    beside = {(run.parent, run.suffix) for run in runs}
    used = {parent for run in runs for parent in run.parents}
    homes = {run.parent.parent for run in runs if run.parent != folder}
    failed, others = {}, []
    endings = {run.suffix for run in runs}
    for path in passed_over:
        name = path.relative_to(folder)
        place = path if path.is_dir() else path.parent
        alone = place not in used and place.parent in homes
        like_a_log = path.is_dir() or is_named_like_a_log(path) or path.suffix in endings
        if alone and like_a_log and place.name not in known:
            failed[str(place.relative_to(folder))] = name
        elif (path.parent, path.suffix) in beside and path.is_file() and path.stem not in known:
            failed[str(name)] = name
        else:
            others.append(str(name))
    why = "no run, and no log of NVIDIA's tools, was found in {}"
    absent = [HostFiles(n, (), False, ("unreadable", why.format(f))) for n, f in failed.items()]
    return absent, others


def with_absent(hosts: Sequence[HostFiles], expected: Sequence[str]) -> list[HostFiles]:
    """Adds the expected nodes that left no file."""
    present = {form for host in hosts for form in host_forms(host.name)}
    whole = {host.name for host in hosts}
    absent = [n for n in expected if n not in present and whole.isdisjoint(host_forms(n))]
    return [*hosts, *(HostFiles(name, (), absence=("silent", _NO_FILE)) for name in absent)]


def is_among(host: HostFiles, names: Collection[str]) -> bool:
    return any(form in names for form in host_forms(host.name))


def _current(dates: dict[Path, datetime | None]) -> tuple[Path, ...]:
    newest = max(filter(None, dates.values()), default=None)
    return tuple(
        f for f, date in dates.items() if not (date and newest and newest - date > ONE_NIGHT)
    )


def _start_of(file: Path) -> Run:
    """A run with only the host name and the date. A damaged file may still give those."""
    context = {}
    with suppress(GpuxferError):
        for size in (_HEAD, None):
            text = read_text(file, size)
            context = {key: member(text, key, "") for key in ("host_name", "date")}
            if all(context.values()):
                break
        else:  # Of the logs, only those of collectives always name their hosts.
            with naming(file):
                log = None if context["host_name"] else run_of_log(text, str(file))
            if log and (log.nodes or log.jobs):
                return log
    return Run(context=context)
