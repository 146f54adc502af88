"""Remarks on what a comparison covers, and on what it had to take on trust."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import expm1
from operator import attrgetter
from statistics import median

from gpuxfer.causes.missing import lost_from_a_log
from gpuxfer.model import Case, Node, Result, Run, in_order, words
from gpuxfer.model.evidence import UNKNOWN_GPU
from gpuxfer.model.traits import TOOLS
from gpuxfer.verdict.align import Baseline
from gpuxfer.verdict.baseline import Coverage
from gpuxfer.verdict.host import Host
from gpuxfer.verdict.reference import Comparison, Label
from gpuxfer.verdict.spreads import ACROSS_TOOLS


def comparison_notes(
    run: Run, baseline: Baseline, coverage: Coverage, host: Host, comparison: Comparison
) -> Iterator[str]:
    if not baseline.own_history:
        yield (
            "This machine is not in the baseline, so it is compared with other machines that "
            "have the same hardware."
        )
    yield from _controls(run, host)
    slower = any(one.label is Label.SLOWER for one in comparison.deviations)
    yield from _methods(run, baseline, coverage, slower)
    yield from _extent(run, baseline, coverage)
    yield from _cost_of_lost_access(run, baseline.runs[-1])
    excused = [one.change.now.case for one in comparison.deviations if one.label is Label.EXPLAINED]
    explained = [case for case in excused if not run.strays]
    if excused and run.strays and baseline.own_history:
        rows = words.listed(
            f"{case.curve.mode} at {words.size(case.size or 0)}" for case in excused
        )
        yield f"{rows} looked slower out of place, but not in place, so that is taken as noise."
    if explained and baseline.own_history and not run.disturbed:
        modes, by = _modes(explained), -expm1(-host.memory)
        yield (
            f"The host's memory is {words.percent(by)} slower, which is common on a shared host. "
            f"That explains a small slowdown in {modes}."
        )
    if comparison.unconfirmed:
        suspects = _modes(change.now.case for change in comparison.unconfirmed)
        yield f"{suspects} looked slower at first, but not when measured again."


def passed_over(*runs: Run) -> Iterator[str]:
    if files := [file for some in dict.fromkeys(run.passed_over for run in runs) for file in some]:
        yield f"These files were not used: {words.listed(files, 8)}."


def _controls(run: Run, host: Host) -> Iterator[str]:
    if not (run.knows.links and any(case.traits.path == "host" for case in run.cases)):
        return
    if not host.measured:
        yield (
            "The host's memory was not measured directly in both runs, so its speed is estimated "
            "from pageable copies and small copies to the host."
        )
    if not host.cached:
        yield (
            "On this CPU, gpuxfer cannot measure the host link apart from the host's memory, so "
            "it cannot tell a slow link from a busy host."
        )


def _methods(run: Run, baseline: Baseline, coverage: Coverage, slower: bool) -> Iterator[str]:
    was, now = _tools(baseline.runs), _tools([run])
    if converted := sorted(case for case in run.cases if case.name in baseline.across_tools):
        yield (
            f"The baseline is from {was} and this run is from {now}, which measure differently. "
            f"Only {_modes(converted, 40)} can be compared, at the largest size on each side, and "
            f"only a slowdown of {ACROSS_TOOLS:.0%} or more counts."
        )
    elif was != now:
        yield (
            f"The baseline is from {was} and this run is from {now}. Their methods and sizes may "
            "differ."
        )
    elif any(case.curve.tool and case.size is None for case in coverage.shared):
        yield "These logs show neither sizes nor options, so both are assumed to be the same."
    sides = (run, *baseline.runs)
    used = {curve.tool for side in sides for curve in side.cases.curves}
    if slower:
        yield from (tool.caveat for name, tool in TOOLS.items() if name in used and tool.caveat)
    if any(set(side.hardware.gpus) <= {UNKNOWN_GPU} for side in sides) and any(used):
        yield "One of the runs does not name its GPUs, so both are assumed to have the same model."


def _extent(run: Run, baseline: Baseline, coverage: Coverage) -> Iterator[str]:
    coverage = replace(
        coverage, new=_transfers(coverage.new), left_out=_transfers(coverage.left_out)
    )
    new, left_out = (
        words.counted(len(some), "measurement") for some in (coverage.new, coverage.left_out)
    )
    gpus, total = (
        [gpu.name for gpu in run.measured_gpus],
        len(run.machine.gpus) + len(baseline.absent),
    )
    if all(side.knows.every_case for side in (run, *baseline.runs)):
        chosen = run.machine.narrowed or not baseline.absent
        if chosen and len(gpus) < total:
            yield f"This run covers only {words.listed(gpus, 8)} of the baseline's {total} GPUs."
        if chosen and coverage.left_out:
            yield f"This run's options or allocation left out {left_out} that the baseline has."
        if coverage.new:
            yield (
                f"The baseline lacks {new} of {_modes(coverage.new)}, which therefore cannot be "
                "judged."
            )
        return
    for side, count, some in (
        ("this run", new, coverage.new),
        ("the baseline", left_out, coverage.left_out),
    ):
        if some:
            yield (
                f"Only {side} has {count} of {_modes(some, 40)}, which therefore cannot be judged."
            )
    if baseline.absent and not lost_from_a_log(run, baseline):
        more = words.counted(len(baseline.absent), "more GPU")
        unknown = "A log does not say whether a GPU was lost or left out on purpose."
        yield f"The baseline has {more}. {unknown}"


def _transfers(cases: Iterable[Case]) -> list[Case]:
    return [case for case in cases if not case.traits.control]


def _cost_of_lost_access(run: Run, base: Run) -> Iterator[str]:
    """For a file that lacks the direct copies without saying why."""

    def copies(side: Run, access: bool, duplex: bool) -> dict[object, Result]:
        kind = attrgetter("peer_access", "duplex", "engine", "pulled")
        wanted = (access, duplex, "memcpy", False)
        return {r.curve[1:3]: r for r in side.results if kind(r.case.traits) == wanted}

    for duplex in (True, False) if not run.knows.every_case else ():
        staged = copies(run, False, duplex)
        for ends, was in copies(base, True, duplex).items():
            source, now = run.machine.gpu(was.curve.src), staged.get(ends)
            if now and source and source.denies(was.curve.dst):
                speeds = f"{words.number(was.gb_per_s)} to {words.number(now.gb_per_s)} GB/s"
                yield f"Without peer access, {was.curve.mode} {was.curve.ends} went from {speeds}."
                break


def beside_others_of_its_gpu(run: Run, references: Sequence[Run]) -> Iterator[str]:
    """For a machine without a baseline. Hosts differ too much for this to be a verdict."""
    models = {gpu.model for gpu in run.measured_gpus}
    alike = [
        other for other in references if {*other.hardware.gpus} == models and not run.simulated
    ]
    theirs: dict[object, list[float]] = defaultdict(list)
    for result in (result for other in alike for result in other.results):
        theirs[result.curve.mode, result.size, result.case.traits.method].append(result.seconds)
    shares = [
        f"{mine.curve.mode} {median(times) / mine.seconds:.0%}"
        for mine in run.headlines
        if mine.case.traits.core and mine.case.traits.plain and mine.bulk
        if (times := theirs[mine.curve.mode, mine.size, mine.case.traits.method])
    ]
    if shares:
        others = words.counted(len(alike), "reference machine")
        yield (
            f"For information only, this machine's speed as a share of {others} with the same "
            f"GPU: {', '.join(shares)}."
        )


def odd_drivers(nodes: Sequence[Node]) -> Iterator[str]:
    """Among the nodes with the same models of GPU. Other models may need other drivers."""
    groups: dict[object, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for node in nodes:
        if driver := node.run.machine.driver:
            groups[frozenset(node.run.hardware.gpus)][driver].append(node.name)
    for drivers in groups.values():
        (usual, most), *others = sorted(drivers.items(), key=lambda one: -len(one[1]))
        for driver, names in others:
            yield (
                f"The driver differs: it is {driver} on {words.listed(in_order(names), 8)}, and "
                f"{usual} on {words.counted(len(most), 'other node')} with the same GPUs."
            )


def _tools(runs: Sequence[Run]) -> str:
    def own(run: Run) -> str:
        return "gpuxfer" if run.knows.verified else "a Google Benchmark program"

    return words.listed(tool for run in runs for tool in run.knows.tools or [own(run)])


def _modes(cases: Iterable[Case], most: int = 4) -> str:
    return words.listed((case.curve.mode for case in cases), most)
