"""Picks the runs that a run is held against, and matches their GPUs and cases to its own."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from gpuxfer.model import Case, Curve, Gpu, Machine, Result, Run, Table, pooled
from gpuxfer.model.hardware import alike_models
from gpuxfer.model.traits import TOOLS, Tool

# From these sizes up, the speed hardly depends on the size.
_LEVEL_FROM = 16 * 2**20
_LEVEL_FROM_IN_A_GPU = 256 * 2**20
_USUAL_SIZE = 512 * 2**20  # nvbandwidth's default.


@dataclass(frozen=True)
class Baseline:
    runs: list[Run]  # Oldest first, with each GPU under the name that it has in the new run.
    own_history: bool = False  # Whether they are of this very machine.
    absent: Sequence[Gpu] = ()  # What the newest has and the new run lacks, under the old names.
    across_tools: frozenset[str] = frozenset()  # Cases that another tool's cases stand in for.


def baseline_for(run: Run, candidates: Sequence[Run]) -> Baseline | None:
    usable = [b for b in candidates if b.simulated == run.simulated]
    whole = [base for base in usable if base.cases and base.knows.every_gpu and run.knows.every_gpu]
    # Even a file without cases may tell of peer access.
    partial = [b for b in usable if not b.knows.every_gpu or (b.cases and not run.knows.every_gpu)]
    if chosen := _of_its_hardware(run, whole):
        own = run.same_machine(chosen[0])
    elif chosen := _of_its_models(run, partial):
        own = not all(run.host and base.host and base.host != run.host for base in chosen)
    else:
        return None
    pairings = [pair_gpus(base.machine, run.machine) for base in chosen]
    runs = [_renamed(base, names, run) for base, names in zip(chosen, pairings)]
    if not any(base.date or base.knows.every_gpu for base in runs):
        runs = [pooled(runs)]  # Nothing tells one occasion from another.
    converted = [_by_other_tools(_with_its_options(base, run), run) for base in runs]
    absent = [gpu for gpu in chosen[-1].machine.gpus if gpu.name not in pairings[-1]]
    across = frozenset(name for _, names in converted for name in names)
    return Baseline([base for base, _ in converted], own, absent, across)


def with_parts(run: Run, others: Sequence[Run]) -> Run:
    """Brings out the single directions of a duplex figure where another run has only those."""
    if not run.with_parts:
        return run
    modes = {curve.mode for other in (run, *others) for curve in other.cases.curves}
    return replace(run, table=run.with_parts.where(lambda case: case.curve.mode in modes))


def _of_its_hardware(run: Run, candidates: Sequence[Run]) -> list[Run]:
    mine = run.hardware
    # A file that says nothing of its hardware can only be taken at the user's word.
    fitting = [
        b for b in candidates if mine.is_part_of(b.hardware) or not (mine.gpus and b.hardware.gpus)
    ]
    own = [base for base in fitting if run.same_machine(base)]
    exact = [base for base in own or fitting if base.hardware == mine]
    # Fewer GPUs than a baseline has are never new hardware: some may have been lost.
    chosen = exact or own or [b for b in fitting if len(b.hardware.gpus) != len(mine.gpus)]
    nearest = min((base.hardware for base in chosen), key=lambda kind: len(kind.gpus), default=None)
    chosen = [base for base in chosen if base.hardware == nearest]
    same_cpu = [base for base in chosen if not base.machine.has_another_cpu_than(run.machine)]
    return chosen if own else same_cpu or chosen


def _of_its_models(run: Run, candidates: Sequence[Run]) -> list[Run]:
    """Where a file lists only the GPUs that it used, one model in common has to do."""

    def tools(side: Run) -> set[str]:
        return {tool.split()[0] for tool in side.knows.tools} or {""}

    def agrees(was: Sequence[str], now: Sequence[str]) -> bool:
        return not was or not now or any(alike_models(a, b) for a in set(was) for b in set(now))

    fitting = [base for base in candidates if agrees(base.hardware.gpus, run.hardware.gpus)]
    chosen = [base for base in fitting if tools(base) & tools(run)] or fitting
    return [base for base in chosen if run.same_machine(base)] or chosen


def pair_gpus(was: Machine, now: Machine) -> dict[str, str]:
    """The new name of each old GPU that is still there.

    Numbers shift when a GPU is lost or a job is given only some, so they count for little.
    """
    old, new = list(was.gpus), list(now.gpus)
    if not new:
        return {gpu.name: gpu.name for gpu in old}
    # With ids, a GPU that is left over is known to be another one, so any of its model will do.
    identified = all(gpu.id for gpu in (*old, *new))
    by_address = same_slots(was, now)
    models = Counter(gpu.model for gpu in old), Counter(gpu.model for gpu in new)
    tests: list[Callable[[Gpu, Gpu], bool]] = [
        lambda a, b: identified and a.id == b.id,
        lambda a, b: by_address and a.pci_address == b.pci_address,
        lambda a, b: a.name == b.name and not (identified and models[0] == models[1]),
        lambda a, b: identified or models[0][a.model] == models[1][b.model] == 1,
    ]
    names: dict[str, str] = {}
    for same in tests:
        for gpu in list(new):
            if found := [a for a in old if same(a, gpu) and alike_models(a.model, gpu.model)]:
                names[found[0].name] = gpu.name
                old.remove(found[0])
                new.remove(gpu)
    return names


def same_slots(was: Machine, now: Machine) -> bool:
    """Whether addresses tell the GPUs apart. Other machines use some of them for other slots."""
    before, after = ({gpu.pci_address for gpu in side.gpus} for side in (was, now))
    return "" not in before | after and (before <= after or after <= before)


def _renamed(base: Run, paired: dict[str, str], run: Run) -> Run:
    """A GPU that the run lacks gets a name that the run lacks too."""
    gpus = base.machine.gpus
    taken = {gpu.name for gpu in (*gpus, *run.machine.gpus)}
    spare = (name for number in count() if (name := f"gpu{number}") not in taken)
    names = {
        g.name: paired.get(g.name) or (next(spare) if run.machine.gpu(g.name) else g.name)
        for g in gpus
    }
    if not base.evidence or all(old == new for old, new in names.items()):
        return base
    evidence = base.evidence.with_gpus([gpu.renamed(names) for gpu in gpus])
    return base.summarised(base.table.renamed(lambda case: case.renamed(names)), evidence)


def _by_other_tools(base: Run, run: Run) -> tuple[Run, list[str]]:
    """Gives the run's cases the place of those that another tool measured alike in the base."""
    if base.knows.tools == run.knows.tools == []:
        return base, []
    theirs = {key: r for key, r in _largest_alike(base) if r.case.name not in run.cases.column}
    pairs = {
        theirs[key].case: result
        for key, result in _largest_alike(run)
        if key in theirs
        and result.case.name not in base.cases.column
        and result.curve.tool != theirs[key].curve.tool
    }
    return _standing_in(base, pairs), [result.case.name for result in pairs.values()]


def _with_its_options(base: Run, run: Run) -> Run:
    """Matches the cases of two logs of which only one says its size.

    A baseline that kept no command line is taken to have had the run's, whatever that is.
    """
    if not (base.knows.tools and run.knows.tools):
        return base
    trusting = base.from_baseline and not base.knows.options

    def unmatched(side: Run, other: Run) -> dict[object, Result]:
        """Of each curve, the size that is nearest to the tools' own."""
        alone = [r for r in side.results if r.curve.tool and r.case.name not in other.cases.column]
        alone.sort(key=lambda r: -abs(math.log((r.size or _USUAL_SIZE) / _USUAL_SIZE)))
        return {
            (*r.curve[:3], *(k for k in r.curve.keys if not (trusting and "option:" in k))): r
            for r in alone
            if trusting or _is_level(r)
        }

    theirs, ours = unmatched(base, run), unmatched(run, base)
    both = ((theirs[key], result) for key, result in ours.items() if key in theirs)
    pairs = {a.case: b for a, b in both if None in (a.size, b.size) or a.size == b.size}
    return _standing_in(base, pairs) if pairs else base


def _standing_in(base: Run, pairs: dict[Case, Result]) -> Run:
    """Gives these cases of the base the names and the sizes of the run's, at their own speed."""

    def stand_in(case: Case) -> Case:
        return pairs[case].case if case in pairs else case

    scale = [
        pairs[r.case].payload / r.payload if r.case in pairs and r.payload else 1
        for r in base.results
    ]
    table: Table = replace(base.table.renamed(stand_in), seconds=base.table.seconds * scale)
    return replace(base, table=table)


def _is_level(result: Result) -> bool:
    level = _LEVEL_FROM_IN_A_GPU if result.curve.src == result.curve.dst else _LEVEL_FROM
    return (result.size or level) >= level


def _largest_alike(run: Run) -> list[tuple[object, Result]]:
    """The largest case of each curve that can be compared across tools, by its mode and ends."""

    def comparable(curve: Curve, result: Result) -> bool:
        alike = curve.mode in TOOLS.get(curve.tool, Tool()).alike
        return alike and len(curve.keys) == bool(curve.tool) and _is_level(result)

    largest = run.largest
    return [(one.curve[:3], one) for one in largest if one.payload and comparable(one.curve, one)]
