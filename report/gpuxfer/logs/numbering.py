"""Numbers the GPUs of several runs, so that no name stands for two GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from gpuxfer.logs.tool_run import ToolRun, gpu
from gpuxfer.model import Run, case_named, in_order, words
from gpuxfer.model.evidence import UNKNOWN_GPU
from gpuxfer.model.hardware import alike_models

_BY_COMMAND = "The GPU numbers are taken from the command line above each run."


def numberings(runs: Sequence[ToolRun]) -> list[dict[str, str]]:
    """For each run, our name for each of its GPUs. No name stands for two GPUs of the file."""
    sweep = len({run.selection for run in runs if run.selection}) > 1
    taken: dict[str, tuple[str | None, tuple[int, ...] | None]] = {}
    result = []
    for run in runs:
        wanted = _wanted(run, sweep=sweep)
        ours: dict[str, str] = {}
        for theirs, name in wanted.items():
            model, address = run.models.get(theirs), run.addresses.get(theirs)
            fitting = [
                known
                for known, (its_model, its_address) in taken.items()
                if alike_models(model, its_model)
                and (address == its_address or not address or not its_address)
                and known not in ours.values()
            ]
            if name in taken and name not in fitting:
                used = {*taken, *wanted.values()}
                name = next(iter(fitting), None) or next(
                    gpu(number) for number in count() if gpu(number) not in used
                )
            known = taken.get(name, (None, None))
            taken[name] = (known[0] or model, known[1] or address)
            ours[theirs] = name
        moved = [
            f"device {theirs[3:]} is {name}" for theirs, name in ours.items() if theirs != name
        ]
        if sweep and run.selection:
            run.notes.append(_BY_COMMAND)
        elif moved:
            models = words.listed(one for one in run.models.values() if one != UNKNOWN_GPU)
            run.notes.append(
                f"In the run{f' on {models}' if models else ''}, the tool's "
                f"{words.listed(moved, 16)}."
            )
        result.append(ours)
    return result


def _wanted(run: ToolRun, *, sweep: bool) -> dict[str, str]:
    named = [*run.cases, *(failure.name for failure in run.failures)]
    ends = [*run.access, *(case_named(name).curve.gpus for name in named)]
    gpus = in_order([*run.models, *(end for some in ends for end in some)])
    if sweep and all(int(name[3:]) < len(run.selection) for name in gpus):
        return {name: gpu(run.selection[int(name[3:])]) for name in gpus}
    if len(set(run.addresses.values())) == len(gpus):  # CUDA puts the fastest first.
        return dict(zip(sorted(gpus, key=lambda name: run.addresses[name]), gpus))
    return {name: name for name in gpus}


def selected(run: ToolRun, ours: dict[str, str]) -> dict[str, str]:
    """For our name of each GPU, the one that the command line gives it on the machine."""
    if not run.selection or any(int(name[3:]) >= len(run.selection) for name in ours):
        return {}
    return {name: gpu(run.selection[int(theirs[3:])]) for theirs, name in ours.items()}


def across_files(runs: Sequence[Run]) -> list[Run]:
    """For logs of one host. Each file numbers from 0, whichever GPUs its tool was given."""
    if len({tuple(run.selected.items()) for run in runs if run.selected}) > 1:
        return [run.renamed(run.selected, _BY_COMMAND) if run.selected else run for run in runs]
    gpus = [one for run in runs for one in run.machine.gpus]
    addresses = sorted({one.pci_address for one in gpus})
    places = {(one.name, one.pci_address) for one in gpus}
    # Files without a host's name may be of several machines.
    if not runs[0].host or "" in addresses or len(places) == len({one.name for one in gpus}):
        return list(runs)
    names = {address: gpu(number) for number, address in enumerate(addresses)}
    note = "The GPUs of all the files are numbered together, in PCI order."
    return [
        run.renamed({one.name: names[one.pci_address] for one in run.machine.gpus}, note)
        if any(curve.gpus for curve in run.cases.curves)
        else run
        for run in runs
    ]
