"""The workflows that show a baseline's machines, and that take some out."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from gpuxfer.causes.steadiness import baseline_warnings
from gpuxfer.model import Finding, GpuxferError, Hardware, Run, RunReport, pooled, words
from gpuxfer.model.settings import by_name, expanded, host_forms, host_list
from gpuxfer.store import baseline_change
from gpuxfer.store import baselines as store
from gpuxfer.store.baseline_change import Content
from gpuxfer.store.baseline_file import BaselineFile, StoredMachine, steadily
from gpuxfer.store.identity import Identity
from gpuxfer.store.machine_folder import file_of
from gpuxfer.store.places import Place, place

_MOST_NAMES = 8


class Member(NamedTuple):
    """A machine in a baseline. These are the keys of `machines` in the JSON."""

    host: str | None
    name: str  # No other machine has it.
    hardware: str
    runs: int
    first: datetime | None
    last: datetime | None
    driver: str | None  # That of the run that was accepted last.
    gpu_ids: list[str]
    file: str


@dataclass(frozen=True, repr=False)
class BaselineReport(RunReport):
    machines: Sequence[Member] = ()
    left_out: dict[str, str] = field(default_factory=dict)  # For each such node of a fleet, why.
    removed: Sequence[str] = ()  # By name.

    @staticmethod
    def of(report: RunReport, **more: Any) -> BaselineReport:
        return BaselineReport(**{f.name: getattr(report, f.name) for f in fields(report)} | more)


def members_of(baseline: BaselineFile) -> list[Member]:
    """Once it has been read. gpu9 comes before gpu10."""

    def member(machine: StoredMachine) -> Member:
        runs, who = machine.runs or [], machine.who
        dates = [run.date for run in runs if run.date]
        span = min(dates, default=None), max(dates, default=None)
        file = file_of(baseline.folder, machine.name) if baseline.folder else baseline.path
        names = who.host, machine.name, str(baseline.hardware)
        facts = runs[-1].machine.driver, sorted(who.gpu_ids), str(file)
        return Member(*(*names, len(runs), *span, *facts))

    members = [*map(member, baseline.machines)]
    places = {host: n for n, host in enumerate(by_name(one.host or "" for one in members))}
    return sorted(members, key=lambda one: (places[one.host or ""], one.name))


def hosts_in_words(hosts: Iterable[str | None]) -> str:
    return host_list({host or "unnamed" for host in hosts})


def as_one(runs: Sequence[Run]) -> Run:
    """Under the names of all their hosts."""
    hosts = {run.host for run in runs}
    return pooled(runs).named(hosts_in_words(hosts) if len(hosts) > 1 else None)


def _warnings_on(stored: Sequence[BaselineFile], hardware: Hardware) -> list[Finding]:
    runs = [run for baseline in stored if baseline.hardware == hardware for run in baseline.read()]
    return [*baseline_warnings(runs)]


def list_baselines(folder: Path) -> tuple[list[BaselineFile], RunReport]:
    def read() -> tuple[list[BaselineFile], RunReport]:
        stored = store.opened(folder)
        kinds = dict.fromkeys(baseline.hardware for baseline in stored)
        return stored, RunReport([one for kind in kinds for one in _warnings_on(stored, kind)])

    return steadily(read)


def show_baseline(name: str | None = None, *, baselines: Place = None) -> BaselineReport:
    """The baseline whose file has `name` in its name, with its `machines` and measurements."""
    folder = place("baselines", baselines)
    return steadily(lambda: _shown(folder, name))


def _shown(folder: Path, name: str | None) -> BaselineReport:
    stored = store.opened(folder)
    chosen = [one for one in stored if Path(name or "").name.lower() in one.path.name.lower()]
    if not chosen:
        raise GpuxferError(
            f"{folder}: the folder has no baseline{f' named {name}' if name else ''}."
        )
    if chosen[1:]:
        raise GpuxferError(
            f"{folder}: several baselines match. Name one of "
            f"{words.listed((one.path.name for one in chosen), _MOST_NAMES)}."
        )
    (baseline,) = chosen
    runs, machines = baseline.read(), members_of(baseline)
    warnings = _warnings_on(stored, baseline.hardware)
    report = BaselineReport(warnings, judges_speed=False, run=as_one(runs), machines=machines)
    size = f"{words.counted(len(runs), 'run')} of {words.counted(len(machines), 'machine')}"
    notes = [f"This baseline is made of {size}."]
    beside = baseline.folder.glob("*.json") if baseline.folder else ()
    if unlisted := sorted({*map(str, beside)} - {member.file for member in machines}):
        notes.append(
            f"These files are no part of it: {words.listed(unlisted)}. To take one in, run "
            "`gpuxfer baseline accept --add FILE`."
        )
    return report.plus(*notes, baseline=baseline.path)


def remove(*hosts: str, baselines: Place = None) -> BaselineReport:
    """Takes these machines out of every baseline. A host may be a list such as "gpu[01-04]".

    If a name is unknown, or several machines have it, nothing is removed.
    """
    folder = place("baselines", baselines)
    if not hosts:
        raise GpuxferError("Name the machines to remove.")
    if not folder.is_dir():
        raise GpuxferError(f"{folder}: there is no such folder of baselines.")
    with store.changing(folder) as stored:
        gone = _chosen(hosts, stored, folder)
        concerned = [one for one in stored if not gone.isdisjoint(one.machines)]
        for path in (baseline.path for baseline in concerned if not baseline.accepted):
            raise GpuxferError(
                f"{path}: this is a run file, which gpuxfer never changes. Move it out of {folder}."
            )
        notes = [_taken_out(baseline, gone) for baseline in concerned]
        left = store.opened(folder)
        notes += still_held([machine.who for machine in gone], left, ())
    report = BaselineReport(judges_speed=False, removed=sorted({machine.name for machine in gone}))
    return report.plus(*notes, **as_files(one.path for one in concerned if one.path.exists()))


def as_files(baselines: Iterable[Path]) -> dict[str, Path]:
    return {f"baseline_{n}" if n > 1 else "baseline": p for n, p in enumerate(baselines, 1)}


def _taken_out(baseline: BaselineFile, gone: Collection[StoredMachine]) -> str:
    some = [machine for machine in baseline.machines if machine in gone]
    baseline_change.write(baseline, [Content(machine, ()) for machine in some])
    runs = words.counted(sum(len(machine.order) for machine in some), "run")
    rest = len(baseline.machines) - len(some)
    outcome = f"It now has {words.counted(rest, 'machine')}."
    return (
        f"Removed {runs} of {hosts_in_words(machine.who.host for machine in some)} from the "
        f"baseline of {baseline.hardware}. "
        + (outcome if rest else f"It had no other machine, so {baseline.path} was deleted.")
    )


def _chosen(
    hosts: Sequence[str], stored: Sequence[BaselineFile], folder: Path
) -> set[StoredMachine]:
    kinds = {machine: baseline.hardware for baseline in stored for machine in baseline.machines}
    exact: dict[str, list[StoredMachine]] = {}
    by_short_name: dict[str, list[StoredMachine]] = {}
    for machine in kinds:
        for name in filter(None, {machine.name, f"{machine.name}.json", machine.who.host}):
            exact.setdefault(name, []).append(machine)
        if machine.who.host:
            by_short_name.setdefault(host_forms(machine.who.host)[1], []).append(machine)
    known = by_short_name | exact
    # A host's own name may look like a list.
    names = [name for host in hosts for name in ([host] if host in known else expanded(host))]
    if unknown := [name for name in names if name not in known]:
        raise GpuxferError(
            f"{folder}: no baseline has a machine named {host_list(unknown)}. Nothing was "
            "removed. `gpuxfer baseline show` lists the machines."
        )
    for name in (name for name in names if not _are_one([m.who for m in known[name]])):
        each = words.listed((f"{m.name} ({kinds[m]})" for m in known[name]), _MOST_NAMES)
        raise GpuxferError(
            f"{folder}: several machines are named {name}. Nothing was removed. Name those to "
            f"remove as {each}. `gpuxfer baseline show` gives their dates."
        )
    return {machine for name in names for machine in known[name]}


def _are_one(machines: Sequence[Identity]) -> bool:
    """A machine is in several baselines if some of its runs had only some of its GPUs."""
    whole = max((who.gpu_ids for who in machines), key=len)
    one_name = len({who.host for who in machines}) == 1
    return one_name and all(who.gpu_ids & whole for who in machines if who.gpu_ids)


def still_held(
    machines: Sequence[Identity], stored: Sequence[BaselineFile], but: Collection[str]
) -> Iterator[str]:
    """Of the runs that were made with these machines' GPUs, and are stored as another's."""
    gpus = {gpu for who in machines for gpu in who.gpu_ids if not who.nodes}
    hosts = {who.host for who in machines}
    others = {
        machine.name: baseline.hardware
        for baseline in stored
        for machine in baseline.machines
        if machine.name not in but and (machine.who.gpu_ids & gpus or machine.who.nodes & hosts)
    }
    if others:
        each = words.listed((f"{name} ({kind})" for name, kind in others.items()), _MOST_NAMES)
        yield (
            f"Other runs on some of the same GPUs were kept: {each}. If they are out of date, "
            f"take them out: `gpuxfer baseline remove {' '.join(others)}`"
        )
