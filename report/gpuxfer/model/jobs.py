"""Logs of several hosts as one run, in which no host's speed is mixed with another's."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import replace
from functools import cache
from typing import Protocol, TypeVar

from gpuxfer.model.cases import Case, case_named
from gpuxfer.model.run import Run, pooled
from gpuxfer.model.table import EMPTY, Table


class Measured(Protocol):
    """A run, or one that is still being read."""

    @property
    def host(self) -> str | None: ...
    @property
    def nodes(self) -> list[str]: ...
    @property
    def cases(self) -> Sized: ...
    @property
    def excerpt(self) -> bool: ...


AnyRun = TypeVar("AnyRun", bound=Measured)


def hosts_of(run: Measured) -> frozenset[str]:
    return frozenset(run.nodes or ([run.host] if run.host else ()))


def by_hosts(runs: Sequence[AnyRun]) -> list[list[AnyRun]]:
    """A run that names no host belongs to the only one, or if it measured nothing, to the last."""
    named = [*dict.fromkeys(filter(None, map(hosts_of, runs)))]
    jobs: dict[object, list[AnyRun]] = defaultdict(list)
    last = named[0] if named else frozenset()
    for index, run in enumerate(runs):
        if run.excerpt:
            jobs[index].append(run)
            continue
        if (hosts := hosts_of(run)) or (run.cases and named[1:]):
            last = hosts
        jobs[last].append(run)
    if not named[1:]:
        return list(jobs.values())
    return [
        sorted(some, key=lambda run: not run.host) for some in jobs.values()
    ]  # The first names it.


def side_by_side(jobs: Sequence[Run]) -> Run:
    """Its table has only each job's medians, for display. `jobs` has the rest."""
    if len(jobs) == 1:
        return jobs[0]
    results = [
        result._replace(case=rename(result.case))
        for job, rename in zip(jobs, renamings(jobs))
        for result in job.results
    ]
    whole = pooled([replace(job, table=EMPTY, with_parts=None) for job in jobs])
    return replace(whole, table=Table.of_results(results), jobs=tuple(jobs))


def names_of(jobs: Sequence[Run]) -> Iterator[str]:
    """A large job is named for its first node, which another may share."""
    seen: Counter[str] = Counter()
    for job in jobs:
        name = job.host or ("excerpt" if job.excerpt else "unnamed")
        seen[name] += 1
        yield name if seen[name] == 1 and not job.excerpt else f"{name}#{seen[name]}"


def renamings(jobs: Sequence[Run]) -> Iterator[Callable[[Case], Case]]:
    """For each job, a case's name in the whole. A curve that several have gains a key."""
    measured = Counter(curve for job in jobs for curve in job.cases.curves)

    def renaming(job: str) -> Callable[[Case], Case]:
        def rename(case: Case) -> Case:
            if measured[case.curve] < 2:
                return case
            start, tool, end = case.name.rpartition("/tool:")
            return case_named(f"{start}/job:{job.replace('/', '')}{tool}{end}", case.traits)

        return cache(rename)

    return map(renaming, names_of(jobs))
