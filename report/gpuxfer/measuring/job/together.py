"""Makes one process of a run from what each task of a job measured at the same time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from gpuxfer.measuring.process import failed_run
from gpuxfer.model import Failure, Process, Run, words
from gpuxfer.model.evidence import Evidence, Gpu, Machine, Task, merged
from gpuxfer.model.network import REMOTE_ERROR, Member, Nccl, name_of_a_job

_SHARED_GPU = "Several ranks shared one GPU, so these speeds say nothing about a network."


def as_one(
    runs: Mapping[int, Run],
    nodes: Sequence[str | None],
    lost: Sequence[Failure],
    *,
    interrupted: bool,
) -> Run:
    """`runs` and `nodes` are by task. Every task has the slowest rank's times."""
    by_node: dict[str, list[Run]] = {node: [] for node in nodes if node}
    for task, run in sorted(runs.items()):
        by_node[nodes[task] or ""].append(run)
    failures = tuple(_failures(by_node, lost, interrupted))
    first = runs.get(0) or failed_run("")
    context = first.context | {"host_name": name_of_a_job([*by_node])}
    evidence = _evidence(by_node) if first.evidence else None
    return replace(
        first,
        context=context,
        processes=(Process(evidence=evidence),),
        own_failures=failures,
        cut_short=bool(lost) or any(not run.finished for run in runs.values()),
    )


def _evidence(by_node: Mapping[str, Sequence[Run]]) -> Evidence:
    blocks = {
        node: evidence
        for node, runs in by_node.items()
        if (evidence := [r.evidence for r in runs if r.evidence])
    }
    every = [block for some in blocks.values() for block in some]
    ids = [gpu.id for one in every for gpu in one.machine.gpus if gpu.name in one.ranks]
    shared = len(set(ids)) < len(ids) and not every[0].simulated
    members = [_member(node, some, shared=shared) for node, some in blocks.items()]
    first, here = next(iter(blocks.items()))
    own = merged(here)
    gpus = [_as_the_jobs(gpu, here) for gpu in own.machine.gpus]
    tasks = {
        (node, *(gpu.id for gpu in one.machine.gpus)): Task(node=node, machine=_facts_of(one))
        for node, some in blocks.items()
        for one in some
        # In containers, two tasks may give one name to different GPUs.
        if node != first or not {g.id for g in one.machine.gpus} <= {g.id for g in gpus}
    }
    job = {"nodes": [*by_node], "members": members, "nccl": _nccl(members), "ports": None}
    notes = [
        *dict.fromkeys(note for one in every for note in one.notes),
        *([_SHARED_GPU] if shared else []),
    ]
    together = {"failures": [], "notes": notes, "ranks": [], "seconds": every[0].seconds}
    return own.with_gpus(gpus, **job, tasks=[*tasks.values()]).model_copy(update=together)


def _as_the_jobs(gpu: Gpu, tasks: Sequence[Evidence]) -> Gpu:
    """A task can tell of peer access only between the GPUs that it sees."""
    seen = [[one.name for one in task.machine.gpus] for task in tasks]
    own = next(names for names in seen if gpu.name in names)
    whole = all(name in own for names in seen for name in names)
    told = gpu.access_told if whole else [name for name in own if name != gpu.name]
    return gpu.model_copy(update={"disturbance": None, "access_told": told})


def _facts_of(task: Evidence) -> Machine:
    """NCCL's ways are the job's, and are kept in `members`."""
    return task.machine.model_copy(update={"nccl": None, "nodes": [], "members": []})


def _member(node: str, blocks: Sequence[Evidence], *, shared: bool) -> Member:
    """Ranks on one GPU take each other for other work."""
    gpus = [gpu for one in blocks for gpu in one.machine.gpus if gpu.name in one.ranks]
    # A task that found a GPU busy has brought no ranks.
    watched = gpus or [gpu for one in blocks for gpu in one.machine.gpus]
    machine, seen = blocks[0].machine, (gpu.disturbance for gpu in watched if not shared)
    return Member(
        name=node,
        tasks=len(blocks),
        gpus=[gpu.model for gpu in gpus],
        driver=machine.driver,
        nccl=_worst_ways([one.machine.nccl or Nccl() for one in blocks]),
        ports=machine.ports or [],
        disturbance=next(filter(None, seen), None),
    )


def _nccl(members: Sequence[Member]) -> Nccl | None:
    return _worst_ways([one.nccl for one in members]) if members[0].nccl.version else None


def _worst_ways(each: Sequence[Nccl]) -> Nccl:
    """The first one's library and settings, with any slower way that another took."""
    ways: dict[str, object] = {
        way: min((taken for one in each if (taken := getattr(one, way)) is not None), default=None)
        for way in ("nvls", "peer_access", "gpudirect")
    }
    ways["network"] = words.listed(sorted(filter(None, (one.network for one in each)))) or None
    return each[0].model_copy(update=ways)


def _failures(
    by_node: Mapping[str, Sequence[Run]], lost: Sequence[Failure], interrupted: bool
) -> Iterator[Failure]:
    """One task's failure makes the others fail too. Only the cause is told, where it is known."""
    seen = [(node, one) for node, runs in by_node.items() for r in runs for one in _told_by(r)]
    wrong = [(node, failure) for node, failure in seen if failure.kind == "wrong_data"]
    if interrupted and not wrong:
        yield from (failure for failure in lost if not seen)
        yield Failure(kind="interrupted", message="interrupted")
        return
    # The other tasks then fail only for want of that one.
    if not wrong and (apart := [(n, one) for n, one in seen if one.kind in ("busy", "unsuitable")]):
        yield from _grouped(apart, by_node)
        return
    if uneven := [*_uneven(by_node)]:
        yield from uneven
        return
    errors = [(node, one) for node, one in seen if one.kind == "error"]
    own = [(node, one) for node, one in errors if not one.nccl_error]
    near = [(node, one) for node, one in errors if one.nccl_error != REMOTE_ERROR]
    hangs = [(node, one) for node, one in seen if one.kind == "hang"]
    # Where nothing has gone wrong by itself, a task that was signalled is why the others lost it.
    if not (lost or wrong or near or hangs):
        errors = [] if any(one.kind == "interrupted" for _, one in seen) else errors
    yield from lost
    if own and not lost:
        yield from _grouped(own, by_node, blaming=True)
    # A rank that receives wrong values, or waits in vain, need not be the one at fault.
    yield from _grouped(wrong or ([] if own or lost else near or hangs or errors), by_node)
    if not (lost or errors or hangs or wrong):
        stopped = [(node, one) for node, one in seen if one.kind == "interrupted"]
        yield from _grouped(stopped, by_node)
    yield from {one.name: one for _, one in seen if one.kind == "not_run"}.values()


def _told_by(run: Run) -> list[Failure]:
    if run.failures or run.cases or not run.skips:
        return run.failures
    skip = run.skips[0]
    message = f"nothing can be measured, because {skip.reason}"
    return [Failure(kind="unsuitable" if skip.cause == "no_nccl" else "error", message=message)]


def _uneven(by_node: Mapping[str, Sequence[Run]]) -> Iterator[Failure]:
    counts = [
        (node, len(run.evidence.ranks))
        for node, runs in by_node.items()
        for run in runs
        if run.evidence and run.evidence.ranks
    ]
    other, most = max(counts, key=lambda one: one[1], default=("", 0))
    for node, count in dict.fromkeys(one for one in counts if one[1] < most):
        has = f"a task on {node} has {words.counted(count, 'GPU')}, and one on {other} has {most}"
        yield Failure(
            kind="error", message=f"{has}. Every task needs the same number of GPUs", node=node
        )


def _grouped(
    seen: Sequence[tuple[str, Failure]], nodes: Mapping[str, object], *, blaming: bool = False
) -> Iterator[Failure]:
    groups: dict[tuple[str, str], list[tuple[str, Failure]]] = defaultdict(list)
    for node, failure in seen:
        groups[failure.name, "" if failure.wrong else failure.message].append((node, failure))
    for (first_node, failure), *others in groups.values():
        where = [*dict.fromkeys([first_node, *(node for node, _ in others)])]
        message = f"on {words.listed(where)}, {failure.message}"
        if failure.wrong:
            also = f". Wrong values also arrived on {words.listed(where[1:])}" if where[1:] else ""
            yield failure.model_copy(
                update={"message": f"on {first_node}, {failure.message}{also}"}
            )
        elif len(where) == len(nodes) or failure.kind == "hang":
            yield failure
        else:
            named: Sequence[str | None] = where if blaming else [None]
            yield from (
                failure.model_copy(update={"message": message, "node": node}) for node in named
            )
