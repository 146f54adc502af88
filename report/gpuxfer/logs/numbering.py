"""Gives the GPUs of a file's runs one numbering, in which no number stands for two GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from gpuxfer.logs.tool_run import ToolRun, gpu
from gpuxfer.model import case_named, in_order, words
from gpuxfer.model.hardware import alike_models


def numberings(runs: Sequence[ToolRun]) -> list[dict[str, str]]:
    """For each run, our name for each of its GPUs."""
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
            run.notes.append("The GPU numbers are taken from the command line above each run.")
        elif moved:
            models = words.listed(list(dict.fromkeys(run.models.values())))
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
