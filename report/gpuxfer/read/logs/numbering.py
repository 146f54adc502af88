"""Gives the GPUs of a file's runs one numbering, in which no number stands for two GPUs."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from gpuxfer.read.logs.sheet import Sheet, gpu
from gpuxfer.results import names, words
from gpuxfer.results.hardware import alike_models


def numberings(sheets: Sequence[Sheet]) -> list[dict[str, str]]:
    """For each run, our name for each of its GPUs."""
    sweep = len({sheet.selection for sheet in sheets if sheet.selection}) > 1
    taken: dict[str, tuple[str | None, tuple[int, int, int] | None]] = {}
    result = []
    for sheet in sheets:
        wanted = _wanted(sheet, sweep=sweep)
        ours: dict[str, str] = {}
        for theirs, name in wanted.items():
            model, address = sheet.models.get(theirs), sheet.addresses.get(theirs)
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
        moved = [f"{theirs[3:]} is {name}" for theirs, name in ours.items() if theirs != name]
        if sweep and sheet.selection:
            sheet.notes.append("GPUs are numbered as the line above each run names them.")
        elif moved:
            models = words.listed(list(dict.fromkeys(sheet.models.values())))
            sheet.notes.append(
                f"In the run{f' on {models}' if models else ''}, device {words.listed(moved, 16)}."
            )
        result.append(ours)
    return result


def _wanted(sheet: Sheet, *, sweep: bool) -> dict[str, str]:
    named = [*sheet.cases, *(failure.name for failure in sheet.failures)]
    gpus = names.in_order(
        [
            *sheet.models,
            *(end for pair in sheet.access for end in pair),
            *(end for name in named for end in names.parse(name).curve.gpus),
        ]
    )
    if sweep and all(int(name[3:]) < len(sheet.selection) for name in gpus):
        return {name: gpu(sheet.selection[int(name[3:])]) for name in gpus}
    if len(set(sheet.addresses.values())) == len(gpus):  # CUDA puts the fastest first.
        return dict(zip(sorted(gpus, key=lambda name: sheet.addresses[name]), gpus))
    return {name: name for name in gpus}
