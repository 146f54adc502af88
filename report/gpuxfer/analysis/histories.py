"""Sorts runs into histories, and notes what changed about the machine from night to night."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from gpuxfer.analysis.facts import between, differences
from gpuxfer.io.run_folders import moment_of
from gpuxfer.model import Difference, Hardware, Run, words
from gpuxfer.model.history import History

# A machine with this many runs, between those of another, has a history of its own.
_OWN_HISTORY = 6
_ONE_SWEEP = timedelta(hours=2)  # At most, between the runs of one sweep over many nodes.


def histories(nights: Sequence[Run]) -> tuple[list[History], list[Run]]:
    """Also gives the nights without a date that have no place among dated ones."""
    by_hardware: dict[tuple[Hardware, str], list[Run]] = defaultdict(list)
    for night in sorted(nights, key=_order):
        by_hardware[night.hardware, _caches(night)].append(night)
    found: list[History] = []
    undated = []
    kinds = Counter(hardware for hardware, _ in by_hardware)
    for (hardware, caches), some in by_hardware.items():
        dated = [night for night in some if night.date]
        undated += [night for night in some if dated and not night.date]
        for history in _by_machine(dated or some):
            told = [history.machine, f"CPU with {caches}" if caches and kinds[hardware] > 1 else ""]
            found.append(replace(history, machine=", ".join(filter(None, told))))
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


def _by_machine(nights: list[Run]) -> Iterator[History]:
    """Machines that run side by side would hide each other's steps. Successors share a history."""
    turns = defaultdict(list)
    for index, night in enumerate(nights):
        turns[night.gpu_ids or night.host].append(index)
    regular = [some for some in turns.values() if len(some) >= _OWN_HISTORY]
    beside = _side_by_side(nights)
    apart = [
        a
        for machine, a in turns.items()
        if machine in beside
        or (
            len(a) >= _OWN_HISTORY
            and any(b is not a and b[0] < a[-1] and a[0] < b[-1] for b in regular)
        )
    ]
    for some in apart:
        yield _history([nights[index] for index in some], _machine_name(nights[some[-1]]))
    taken = {index for some in apart for index in some}
    if rest := [night for index, night in enumerate(nights) if index not in taken]:
        yield _history(rest, "other machines" if apart else "")


def _side_by_side(nights: list[Run]) -> set[object]:
    """The machines that were measured in the same sweeps as others.

    A cloud runner may follow another within minutes, but the two share a host name and neither
    comes back. So it takes most runs in sweeps of several hosts, or two sweeps with one machine.
    """
    sweeps: list[list[Run]] = []
    for night in nights:
        last = sweeps[-1][-1].date if sweeps else None
        if not (last and night.date and abs(night.date - last) <= _ONE_SWEEP):
            sweeps.append([])
        sweeps[-1].append(night)
    shared = [sweep for sweep in sweeps if len({n.gpu_ids or n.host for n in sweep}) > 1]
    times = Counter(machine for sweep in shared for machine in {n.gpu_ids or n.host for n in sweep})
    of_hosts = [n for sweep in shared if len({n.host for n in sweep}) > 1 for n in sweep]
    mostly = {n.gpu_ids or n.host for n in of_hosts if 2 * len(of_hosts) > len(nights)}
    return {*mostly, *(machine for machine, count in times.items() if count > 1)}


def _history(nights: list[Run], machine: str) -> History:
    # A host name that is new each night, as on hosted runners, explains no step.
    fleeting = len({night.host for night in nights}) == len(nights) >= _OWN_HISTORY
    pairs = enumerate(zip(nights, nights[1:]), 1)
    events = {night: _events(*pair, by_host=not fleeting) for night, pair in pairs}
    return History(nights, machine, {night: some for night, some in events.items() if some})


def _events(was: Run, now: Run, *, by_host: bool) -> list[Difference]:
    found = differences(was.machine, now.machine) + between(was.software, now.software)
    found += between(_methods(was), _methods(now))
    if (by_host or now.gpu_ids) and (was.gpu_ids or was.host) != (now.gpu_ids or now.host):
        found.append(Difference("machine", _machine_name(was), _machine_name(now)))
    return found


def _methods(run: Run) -> dict[str, object]:
    modes = run.evidence.modes if run.evidence else {}
    return {f"method of {name}": traits.get("method") for name, traits in modes.items()}


def _machine_name(run: Run) -> str:
    gpu = [f"GPU {gpu.id[:8]}" for gpu in run.machine.gpus[:1] if gpu.id]
    return ", ".join(filter(None, [run.host, *gpu])) or "unnamed"
