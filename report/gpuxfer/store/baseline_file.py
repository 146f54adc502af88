"""One hardware's baseline, whose machines are read only when they are needed.

Its file holds the runs themselves, or else lists machines that each have a file of their own.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Optional, TypeVar

import msgspec

from gpuxfer.collector import collector_paused
from gpuxfer.model import GpuxferError, Hardware, Run, naming
from gpuxfer.store import machine_file, machine_folder
from gpuxfer.store.identity import Identity, names_for, sorted_out
from gpuxfer.store.machine_file import FORMAT
from gpuxfer.store.machine_folder import Entry, Listing
from gpuxfer.store.text import read_text
from gpuxfer.store.upgrade import gpu_id

Found = TypeVar("Found")
RESTORE = "Nothing was changed. Restore the file from version control or a backup, or"


class ChangedMeanwhileError(Exception):
    """Another command changed a baseline while it was being read."""


@dataclass(eq=False)
class StoredMachine:
    name: str  # Of its file, and for `baseline remove`.
    who: Identity
    order: list[int]  # For each of its runs, its place among the baseline's.
    runs: list[Run] | None = None  # Once they have been read.
    entry: Entry | None = None  # If it has a file of its own.
    unread: list[msgspec.Raw] = field(default_factory=list)  # If it has none.

    def numbered(self) -> list[tuple[int, Run]]:
        """Its file may have been edited, and so have more runs than the list says."""
        return [*zip(chain(self.order, repeat(self.order[-1])), self.runs or ())]


@dataclass(eq=False)
class BaselineFile:
    path: Path
    hardware: Hardware
    machines: list[StoredMachine]
    accepted: bool = True  # If not, it is a run file that the user put among the baselines.
    folder: Path | None = None  # That of the machines' files.
    text: str = ""  # Of their list.

    @staticmethod
    def of(path: Path, runs: Sequence[Run]) -> BaselineFile:
        hardware = runs[0].hardware
        machines = _machines([*map(Identity.of, runs)], hardware)
        for machine in machines:
            machine.runs = [runs[number - 1] for number in machine.order]
        return BaselineFile(path, hardware, machines, runs[0].from_baseline)

    def read(self, machines: Iterable[StoredMachine] | None = None) -> list[Run]:
        """Their runs, or those of all, in the order in which they were accepted."""
        chosen = self.machines if machines is None else [*machines]
        texts = self._texts([machine for machine in chosen if machine.runs is None])
        with collector_paused():
            while texts:
                machine, text = texts.popitem()
                machine.runs = self._parsed(machine, text)
        numbered = (one for machine in chosen for one in machine.numbered())
        return [run for _, run in sorted(numbered, key=lambda one: one[0])]

    def _texts(self, machines: Sequence[StoredMachine]) -> dict[StoredMachine, str]:
        """All are read before any is parsed, which leaves a change little time to get between."""
        texts = dict.fromkeys(machines, "")
        if not (self.folder and machines):
            return texts
        try:
            if not self.folder.is_dir():
                raise GpuxferError(
                    f"{self.path}: this baseline keeps its runs in the folder {self.folder.name} "
                    "beside it, which is not there. Copy or move the folder with the file."
                )
            for machine, entry in ((one, one.entry) for one in machines if one.entry):
                try:
                    texts[machine] = machine_folder.read(self.folder, entry)
                except GpuxferError as error:
                    raise _damaged(error, machine) from error
        finally:
            if not self._is_current():
                raise ChangedMeanwhileError
        return texts

    def _is_current(self) -> bool:
        with suppress(GpuxferError):
            return read_text(self.path) == self.text
        return False

    def _parsed(self, machine: StoredMachine, text: str) -> list[Run]:
        source = str(self.path)
        try:
            if self.folder:
                file = machine_folder.file_of(self.folder, machine.name)
                return machine_file.parsed(text, str(file), source)
            return [run for raw in machine.unread for run in _run_in(raw, source)]
        except GpuxferError as error:
            raise _damaged(error, machine) from error


def _damaged(error: GpuxferError, machine: StoredMachine) -> GpuxferError:
    remove = f"take the machine out of the baseline: `gpuxfer baseline remove {machine.name}`"
    return GpuxferError(f"{error} {RESTORE} {remove}")


def steadily(read: Callable[[], Found]) -> Found:
    """Begins again until it has read one state of the baselines. A reader takes no lock."""
    while True:
        with suppress(ChangedMeanwhileError):
            return read()


def runs_of(content: dict[str, Any], source: str) -> list[Run]:
    """For a baseline that the user names."""
    if "runs" in content or "machines" not in content:
        return machine_file.runs_of(content, source)

    def read() -> list[Run]:
        path = Path(source)
        if not (path.is_file() and (baseline := opened(path, read_text(path)))):
            raise GpuxferError(f"{source}: this list of machines cannot be read as a baseline.")
        return baseline.read()

    return steadily(read)


class _Header(msgspec.Struct):
    format: int
    kind: str


class _Outline(msgspec.Struct):
    gpuxfer: _Header
    runs: list[msgspec.Raw] = []
    machines: msgspec.Raw = msgspec.Raw()


class _Gpu(msgspec.Struct):
    name: str
    id: str = ""


class _Machine(msgspec.Struct):
    gpus: list[_Gpu] = []
    nodes: list[str] = []


class _Evidence(msgspec.Struct):
    machine: _Machine
    revision: int = 0


class _Run(msgspec.Struct):
    """As much of a stored run as says whose it is."""

    context: dict[str, Any]
    evidence: Optional[_Evidence]  # noqa: UP045 (msgspec evaluates it.)


def opened(path: Path, text: str) -> BaselineFile | None:
    """None leaves the text to the general parser, which also says what is wrong with it."""
    try:
        outline = msgspec.json.decode(text, type=_Outline)
        identities = [_whose(msgspec.json.decode(raw, type=_Run)) for raw in outline.runs]
    except (msgspec.DecodeError, RecursionError, ValueError):
        return None
    if outline.gpuxfer.kind != "baseline" or outline.gpuxfer.format > FORMAT:
        return None
    if outline.machines and not outline.runs:
        return _listed(path, text)
    if len(set(identities)) < 2:
        return None
    hardware = _run_in(outline.runs[0], str(path))[0].hardware
    machines = _machines(identities, hardware)
    for machine in machines:
        machine.unread = [outline.runs[number - 1] for number in machine.order]
    return BaselineFile(path, hardware, machines)


def _listed(path: Path, text: str) -> BaselineFile:
    with naming(path):
        listing = Listing.model_validate(json.loads(text))
    if len({entry.name for entry in listing.machines}) < len(listing.machines):
        raise GpuxferError(f"{path}: a machine is listed twice.")
    machines = [
        StoredMachine(e.name, Identity.made(e.host, e.gpu_ids, e.nodes), e.order, entry=e)
        for e in listing.machines
    ]
    folder = machine_folder.folder_of(path, listing.folder)
    return BaselineFile(path, listing.hardware, machines, folder=folder, text=text)


def _run_in(raw: msgspec.Raw, source: str) -> list[Run]:
    return machine_file.parsed(f'{{"runs": [{bytes(raw).decode()}]}}', source, source)


def _whose(run: _Run) -> Identity:
    evidence = run.evidence or _Evidence(_Machine())
    ids = (gpu_id(gpu.id, gpu.name, evidence.revision) for gpu in evidence.machine.gpus)
    return Identity.made(run.context.get("host_name"), ids, evidence.machine.nodes)


def _machines(runs: Sequence[Identity], hardware: Hardware) -> list[StoredMachine]:
    """With the numbers of their runs, from 1."""
    numbers: dict[int, list[int]] = {}
    for number, place in enumerate(sorted_out([], runs), 1):
        numbers.setdefault(place, []).append(number)
    machines: dict[str, StoredMachine] = {}
    for order in numbers.values():
        who = reduce(Identity.then, (runs[number - 1] for number in order))
        name = next(name for name in names_for(who, hardware) if name not in machines)
        machines[name] = StoredMachine(name, who, order)
    return [*machines.values()]
