"""Sorts runs into histories, and notes what changed about the machine from night to night."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from datetime import timedelta

from gpuxfer.model import Difference, Hardware, Run, words
from gpuxfer.model.settings import host_forms
from gpuxfer.store.results_folder import moment_of
from gpuxfer.trends.history import MACHINE, History
from gpuxfer.verdict.facts import between, differences

# A machine with this many runs, between those of another, has a history of its own.
_OWN_HISTORY = 6
_ONE_SWEEP = timedelta(hours=2)  # At most, between the runs of one sweep over many nodes.

_Night = tuple[Hashable, Run]  # With a key that stands for its machine.


def histories(
    nights: Sequence[Run], swept: Collection[str] = ()
) -> tuple[list[History], list[Run]]:
    """Also gives the nights without a date that have no place among dated ones.

    `swept` are the host names that a scheduler gave, each of which is one node.
    """
    by_kind: dict[tuple[Hardware, str], list[_Night]] = defaultdict(list)
    keyed = _with_machines(sorted(nights, key=_order), swept)
    for machine, night in keyed:
        by_kind[night.hardware, _caches(night)].append((machine, night))
    undated = []
    for some in by_kind.values():
        if dated := [(machine, night) for machine, night in some if night.date]:
            undated += [night for _, night in some if not night.date]
            some[:] = dated
    apart = {*swept, *(machine for some in by_kind.values() for machine in _apart(some))}
    names, kinds, found = _node_names(keyed), Counter(kind for kind, _ in by_kind), []
    for (hardware, caches), some in by_kind.items():
        groups: dict[Hashable, list[_Night]] = defaultdict(list)
        for machine, night in some:
            groups[machine if machine in apart else ()].append((machine, night))
        for key, group in sorted(groups.items(), key=lambda one: one[0] == ()):
            runs, nodes = [night for _, night in group], {names[machine] for machine, _ in group}
            which = "other machines" if key == () else _machine_name(runs[-1])
            cpu = f"CPU with {caches}" if caches and kinds[hardware] > 1 else ""
            label = ", ".join(filter(None, [which if len(groups) > 1 else "", cpu]))
            hosts = {night.host or "" for night in runs}
            node = min(nodes) if len(nodes) == 1 else min(hosts) if len(hosts) == 1 else ""
            found.append(History(runs, label, node, _events_of(runs)))
    return sorted(found, key=lambda history: -len(history.nights)), undated


def _caches(night: Run) -> str:
    """In a file without evidence, they are all that tells one model of CPU from another."""
    caches = {} if night.evidence else night.caches
    return ", ".join(f"{name} {words.size(size)}" for name, size in caches.items())


def _order(night: Run) -> tuple[float, str]:
    """By date, and then by name, with night-9 before night-10."""
    name = re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), night.source)
    moment = moment_of(night.source, night.date)
    return moment.timestamp() if moment else 0, name


def _with_machines(nights: Sequence[Run], swept: Collection[str]) -> list[_Night]:
    """A node keeps its host name when it gets new GPUs, and its GPUs when it gets a new name."""
    shared = _shared_names(nights).difference(swept)
    runs = Counter(night.host for night in nights)
    last = {night.host: index for index, night in enumerate(nights)}
    by_host: dict[str | None, Hashable] = {name: name for name in swept}
    by_gpus: dict[frozenset[str], tuple[Hashable, str | None]] = {}
    keyed = []
    for index, night in enumerate(nights):
        host, ids = night.host, night.gpu_ids
        machine, earlier = by_gpus.get(ids, (ids or host, host))
        if not ids or (host and host not in shared):
            # Two names that both stay in use are two nodes, whatever their GPUs' ids say.
            both = min(runs[host], runs[earlier]) > 1 and last[earlier] > index
            alias = host_forms(host or "")[1] == host_forms(earlier or "")[1]
            renamed = host != earlier and (alias or not both)
            machine = by_host.setdefault(host, machine if renamed else host)
        if ids:
            by_gpus[ids] = machine, host
        keyed.append((machine, night))
    return keyed


def _shared_names(nights: Iterable[Run]) -> set[str | None]:
    """The host names under which GPUs come back after others, as in a pool of cloud runners."""
    now: dict[str | None, frozenset[str]] = {}
    earlier: dict[str | None, set[str]] = defaultdict(set)
    shared = set()
    for night in nights:
        if ids := night.gpu_ids:
            if ids.isdisjoint(now.get(night.host, ids)) and ids & earlier[night.host]:
                shared.add(night.host)
            now[night.host] = ids
            earlier[night.host] |= ids
    return shared


def _apart(nights: Sequence[_Night]) -> set[Hashable]:
    """Machines that run side by side would hide each other's steps. Successors share a history."""
    turns = defaultdict(list)
    for index, (machine, _) in enumerate(nights):
        turns[machine].append(index)
    regular = {machine: some for machine, some in turns.items() if len(some) >= _OWN_HISTORY}
    apart = _side_by_side(nights) | {
        machine
        for machine, a in regular.items()
        if any(b is not a and b[0] < a[-1] and a[0] < b[-1] for b in regular.values())
    }
    # Among such machines, a host name that comes again is a new node.
    return apart | {m for m, some in turns.items() if apart and some[1:] and isinstance(m, str)}


def _side_by_side(nights: Sequence[_Night]) -> set[Hashable]:
    """The machines that were measured in the same sweeps as others.

    A cloud runner may follow another within minutes, but the two share a host name and neither
    comes back. So it takes most runs in sweeps of several hosts, or two sweeps with one machine.
    """
    sweeps: list[list[_Night]] = []
    for machine, night in nights:
        last = sweeps[-1][-1][1].date if sweeps else None
        if not (last and night.date and abs(night.date - last) <= _ONE_SWEEP):
            sweeps.append([])
        sweeps[-1].append((machine, night))
    shared = [sweep for sweep in sweeps if len(dict(sweep)) > 1]
    times = Counter(machine for sweep in shared for machine in dict(sweep))
    of_hosts = [m for sweep in shared if len({n.host for _, n in sweep}) > 1 for m, _ in sweep]
    mostly = of_hosts if 2 * len(of_hosts) > len(nights) else []
    return {*mostly, *(machine for machine, count in times.items() if count > 1)}


def _node_names(nights: Sequence[_Night]) -> Mapping[Hashable, str]:
    """Each machine's last host name, with a GPU where that name alone would not say which it is."""
    last = dict(nights)
    runs = Counter(night.host for _, night in nights)
    counts = Counter(machine for machine, _ in nights)
    holders = Counter(night.host for night in last.values())
    names, taken = {}, Counter[str]()
    for machine, night in last.items():
        fleeting = runs[night.host] == 1 and counts[machine] > 2
        name = night.host or ""
        if night.gpu_ids and (fleeting or not name or holders[night.host] > 1):
            gpu = f"GPU {min(night.gpu_ids)[:8]}"
            name = gpu if fleeting or not name else f"{name} ({gpu})"
        taken[name] += 1
        names[machine] = f"{name} #{taken[name]}" if taken[name] > 1 else name
    return names


def _events_of(nights: Sequence[Run]) -> dict[int, list[Difference]]:
    # A host name that is new each night, as on hosted runners, explains no step.
    fleeting = len({night.host for night in nights}) == len(nights) >= _OWN_HISTORY
    pairs = enumerate(zip(nights, nights[1:]), 1)
    events = {night: _events(*pair, by_host=not fleeting) for night, pair in pairs}
    return {night: some for night, some in events.items() if some}


def _events(was: Run, now: Run, *, by_host: bool) -> list[Difference]:
    found = differences(was.machine, now.machine) + between(was.software, now.software)
    found += between(_methods(was), _methods(now))
    if (by_host or now.gpu_ids) and (was.gpu_ids or was.host) != (now.gpu_ids or now.host):
        kept = was.gpu_ids & now.gpu_ids
        found.append(Difference(MACHINE, _machine_name(was, kept), _machine_name(now, kept)))
    return found


def _methods(run: Run) -> dict[str, object]:
    modes = run.evidence.modes if run.evidence else {}
    return {f"method of {name}": traits.get("method") for name, traits in modes.items()}


def _machine_name(run: Run, other_than: Collection[str] = ()) -> str:
    gpus = [f"GPU {gpu.id[:8]}" for gpu in run.machine.gpus if gpu.id and gpu.id not in other_than]
    return ", ".join(filter(None, [run.host, *gpus[:1]])) or "unnamed"
