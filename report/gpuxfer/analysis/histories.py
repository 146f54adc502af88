"""Sorts runs into histories, and notes what changed about the machine from night to night."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gpuxfer.analysis.facts import between, differences
from gpuxfer.model import Difference, Run
from gpuxfer.model.history import History

# A machine with this many runs, between those of another, has a history of its own.
_OWN_HISTORY = 6


def histories(nights: Sequence[Run]) -> tuple[list[History], list[Run]]:
    """Also gives the nights without a date that have no place among dated ones."""
    by_hardware = defaultdict(list)
    for night in sorted(nights, key=_order):
        by_hardware[night.hardware].append(night)
    found: list[History] = []
    undated = []
    for some in by_hardware.values():
        dated = [night for night in some if night.date]
        undated += [night for night in some if dated and not night.date]
        found += _by_machine(dated or some)
    return sorted(found, key=lambda history: -len(history.nights)), undated


def _order(night: Run) -> tuple[float, str]:
    """By date, and then by name, with night-9 before night-10."""
    name = re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), night.source)
    return night.date.timestamp() if night.date else 0, name


def _by_machine(nights: list[Run]) -> Iterator[History]:
    """Machines that take turns would hide each other's steps. Successors share one history."""
    turns = defaultdict(list)
    for index, night in enumerate(nights):
        turns[night.gpu_ids or night.host].append(index)
    regular = [some for some in turns.values() if len(some) >= _OWN_HISTORY]
    apart = [
        a for a in regular if any(b is not a and b[0] < a[-1] and a[0] < b[-1] for b in regular)
    ]
    for some in apart:
        yield _history([nights[index] for index in some], _machine_name(nights[some[-1]]))
    taken = {index for some in apart for index in some}
    if rest := [night for index, night in enumerate(nights) if index not in taken]:
        yield _history(rest, "other machines" if apart else "")


def _history(nights: list[Run], machine: str) -> History:
    events = {night: _events(*pair) for night, pair in enumerate(zip(nights, nights[1:]), 1)}
    return History(nights, machine, {night: some for night, some in events.items() if some})


def _events(was: Run, now: Run) -> list[Difference]:
    found = differences(was.machine, now.machine) + between(was.software, now.software)
    found += between(_methods(was), _methods(now))
    if (was.gpu_ids or was.host) != (now.gpu_ids or now.host):
        found.append(Difference("machine", _machine_name(was), _machine_name(now)))
    return found


def _methods(run: Run) -> dict[str, object]:
    modes = run.evidence.modes if run.evidence else {}
    return {f"method of {name}": traits.get("method") for name, traits in modes.items()}


def _machine_name(run: Run) -> str:
    gpu = [f"GPU {gpu.id[:8]}" for gpu in run.machine.gpus[:1] if gpu.id]
    return ", ".join(filter(None, [run.host, *gpu])) or "unnamed"
