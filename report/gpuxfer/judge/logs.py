"""Judges NVIDIA's logs, which say little of their machine and nothing of what they left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpuxfer.judge.match import Match, renamed
from gpuxfer.results import names
from gpuxfer.results.evidence import Gpu, Mode
from gpuxfer.results.hardware import alike_models, hardware_of
from gpuxfer.results.run import Process, Run, pooled

# The tools that time each mode alike: back-to-back copies between two events. bandwidthTest's and
# p2pBandwidthLatencyTest's local copies are small enough for L2 to flatter them. None is gpuxfer.
_OURS = {None, "nvbandwidth"}
_ALIKE: dict[str, set[str | None]] = {
    **dict.fromkeys(("h2d_pinned", "d2h_pinned"), _OURS | {"bandwidthTest"}),
    **dict.fromkeys(("p2p_memcpy", "p2p_memcpy_pull"), _OURS | {"p2pBandwidthLatencyTest"}),
    **dict.fromkeys(("h2d_kernel", "d2h_kernel", "d2d_memcpy"), _OURS),
    **dict.fromkeys(("p2p_kernel_write", "p2p_kernel_read"), _OURS),
}

# From these sizes up, the speed hardly depends on the size.
_LEVEL_FROM = 16 * 2**20
_LEVEL_FROM_IN_A_GPU = 256 * 2**20

ACROSS_TOOLS = 0.15  # The smallest drop that is not put down to the method.


def match_logs(run: Run, candidates: Sequence[Run]) -> Match | None:
    """As `match`, where either side is a log: the GPUs' models are all that has to agree."""
    fitting = [b for b in candidates if b.simulated == run.simulated and _models_agree(b, run)]
    same_tool = [base for base in fitting if _tools(base) & _tools(run)]
    chosen = same_tool or fitting
    chosen = [base for base in chosen if run.same_machine(base)] or chosen
    if not chosen:
        return None
    runs = [renamed(base, _new_names(base, run)) for base in chosen]
    if all(base.origin for base in runs):  # They have no dates to tell their sittings by.
        runs = [pooled(runs)]
    elsewhere = all(run.host and base.host and base.host != run.host for base in chosen)
    return Match([_in_terms_of(run, base) for base in runs], not elsewhere, absent=[])


def with_parts(run: Run, others: Sequence[Run]) -> Run:
    """Brings out the single directions of a duplex figure where another log has only those."""
    if not run.parts:
        return run
    modes = {names.parse(name).curve.mode for other in others for name in other.cases}
    parts = {n: case for n, case in run.parts.items() if names.parse(n).curve.mode in modes}
    return replace(run, cases={**run.cases, **parts})


def smallest_drop(mode: Mode | None) -> float:
    """A log has one sample. Healthy ones vary by a fifth in duplex, and twofold in latency."""
    if mode and mode.engine == "synchronized":
        return 0.55
    return 0.25 if mode is None or mode.concurrent else 0.0


def assumed_spread(curve: names.Curve, mode: Mode | None) -> float | None:
    """nvbandwidth prints a median of gated samples, and that repeats better than the rest."""
    if curve.tool != "nvbandwidth" or not mode or not mode.plain:
        return None
    return 0.03 if mode.path == "host" else 0.015


def _tools(run: Run) -> set[str | None]:
    return {tool.split()[0] for tool in run.origin.tools} if run.origin else {None}


def _models_agree(base: Run, run: Run) -> bool:
    was, now = hardware_of(base).gpus, hardware_of(run).gpus
    return not was or not now or any(alike_models(a, b) for a in set(was) for b in set(now))


def _new_names(base: Run, run: Run) -> dict[str, str]:
    old, new = list(base.machine.gpus), list(run.machine.gpus)
    if not new:
        return {gpu.name: gpu.name for gpu in old}
    # Other machines use some of the same addresses for other slots.
    was, now = ({gpu.pci_address for gpu in side} for side in (old, new))
    by_address = "" not in was | now and (was <= now or now <= was)

    def place(gpu: Gpu) -> str:
        return gpu.pci_address if by_address else gpu.name

    renames = {
        before.name: gpu.name
        for before in old
        for gpu in new
        if place(before) == place(gpu) and alike_models(before.model, gpu.model)
    }
    for gpu in new:  # The only one of its model on each side is the same, whatever its number.
        before, after = (
            [g for g in side if alike_models(g.model, gpu.model)] for side in (old, new)
        )
        if len(before) == len(after) == 1:
            renames.setdefault(before[0].name, gpu.name)
    # What the run lacks keeps a name of its own, so that it can be listed.
    spare = max(int(gpu.name[3:]) if gpu.name[3:].isdecimal() else 0 for gpu in (*old, *new))
    for gpu in old:
        if gpu.name not in renames:
            spare += 1
            renames[gpu.name] = f"gpu{spare}" if run.machine.gpu(gpu.name) else gpu.name
    return renames


def _in_terms_of(run: Run, base: Run) -> Run:
    """Gives the run's names to those of the base's cases that another tool measured alike."""
    theirs = {key: name for name, key in _largest_alike(base).items() if name not in run.cases}
    pairs = {
        theirs[key]: name
        for name, key in _largest_alike(run).items()
        if key in theirs
        and name not in base.cases
        and names.parse(name).curve.tool != names.parse(theirs[key]).curve.tool
    }
    if not pairs:
        return base

    def converted(name: str, seconds: float) -> float:
        if name not in pairs:
            return seconds
        return seconds * (run.cases[pairs[name]].payload or 1) / (base.cases[name].payload or 1)

    processes = tuple(
        Process(
            {pairs.get(name, name): converted(name, s) for name, s in process.seconds.items()},
            {pairs.get(name, name): share for name, share in process.scatter.items()},
            process.evidence,
        )
        for process in base.processes
    )
    cases = {name: case for name, case in base.cases.items() if name not in pairs}
    cases.update({name: run.cases[name] for name in pairs.values()})
    return replace(base, processes=processes, cases=cases, converted=frozenset(pairs.values()))


def _largest_alike(run: Run) -> dict[str, tuple[str | None, ...]]:
    """The largest case of each curve that can be compared across tools, with its mode and ends."""
    largest: dict[names.Curve, str] = {}
    for result in sorted(run.results.values(), key=lambda result: result.size or 0):
        curve = result.curve
        level = _LEVEL_FROM_IN_A_GPU if curve.src == curve.dst else _LEVEL_FROM
        if (
            curve.tool in _ALIKE.get(curve.mode, ())
            and len(curve.keys) == bool(curve.tool)
            and result.gb_per_s
            and (result.size or level) >= level
        ):
            largest[curve] = result.name
    return {name: curve[:3] for curve, name in largest.items()}
