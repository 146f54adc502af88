"""Writes a change to one hardware's baseline, and touches only the machines that it concerns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from gpuxfer.model import Run
from gpuxfer.store import machine_folder
from gpuxfer.store.baseline_file import BaselineFile, StoredMachine
from gpuxfer.store.identity import Identity, names_for
from gpuxfer.store.machine_file import text_of
from gpuxfer.store.machine_folder import Entry, file_of
from gpuxfer.store.text import read_text, write_atomically


class Content(NamedTuple):
    """All that a machine is to have."""

    former: StoredMachine | None  # None for one that is new.
    numbered: Sequence[tuple[int, Run]]  # Each run with its place among the baseline's.

    @property
    def runs(self) -> list[Run]:
        return [run for _, run in self.numbered]


def write(baseline: BaselineFile, contents: Sequence[Content]) -> BaselineFile:
    """With the baselines locked. Other machines stay, and one without runs is taken out.

    It gives the baseline with only these machines.
    """
    changed = {content.former for content in contents}
    staying = [machine for machine in baseline.machines if machine not in changed]
    moving = [machine for machine in staying if not machine.entry]
    baseline.read(moving)
    contents = [*(Content(one, one.numbered()) for one in moving), *contents]
    contents = [content for content in contents if content.numbered]
    # A machine that is alone needs no list, and its one file can be copied.
    folder = baseline.folder or (machine_folder.folder_of(baseline.path) if contents[1:] else None)
    texts = dict(_written(baseline, folder, contents))
    if folder:
        before = [machine.entry for machine in baseline.machines if machine.entry]
        entries = [(m.entry, texts.get(m, "")) for m in (*staying, *texts) if m.entry]
        machine_folder.change(baseline.path, baseline.hardware, folder, before, entries)
    elif texts:
        write_atomically(baseline.path, *texts.values())
    else:
        machine_folder.delete(baseline.path)
    return BaselineFile(baseline.path, baseline.hardware, [*texts][len(moving) :], folder=folder)


def _written(
    baseline: BaselineFile, folder: Path | None, contents: Sequence[Content]
) -> Iterator[tuple[StoredMachine, str]]:
    """Each as it will be, with its text. That is empty if its file has the text already."""
    taken = {machine.name for machine in baseline.machines if machine.entry}

    def is_free(name: str, text: str) -> bool:
        """A file that no list names may still be all that is left of a baseline."""
        file = folder and file_of(folder, name)
        vacant = not (file and file.exists()) or (file.is_file() and read_text(file) == text)
        return name not in taken and vacant

    for content in contents:
        former, runs = content.former, content.runs
        was, text = former.entry if former else None, text_of(runs)
        if former and was and folder and machine_folder.read(folder, was) == text:
            yield replace(former, runs=runs), ""
            continue
        who = reduce(Identity.then, map(Identity.of, runs))
        names = names_for(who, baseline.hardware, was.name if was else "")
        name = next(name for name in names if (was and name == was.name) or is_free(name, text))
        taken.add(name)
        entry = Entry(
            name=name,
            host=who.host,
            gpu_ids=sorted(who.gpu_ids),
            nodes=tuple(sorted(who.nodes)),
            order=[number for number, _ in content.numbered],
            revision=machine_folder.revision_of(text, was.revision if was else ""),
        )
        yield StoredMachine(name, who, entry.order, runs, entry), text
