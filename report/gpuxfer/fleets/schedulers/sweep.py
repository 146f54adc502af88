"""One `gpuxfer fleet` on a cluster: picks the nodes and the sweep, and runs it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path

from filelock import FileLock, Timeout

from gpuxfer.fleets.schedulers import state
from gpuxfer.fleets.schedulers.follower import ClusterError, ClusterNode, Follower
from gpuxfer.model import GpuxferError, naming, words
from gpuxfer.model.settings import expanded, host_list


@contextmanager
def sweep(
    follower: Follower, max_age: timedelta
) -> Iterator[tuple[state.SweepState, list[ClusterNode]]]:
    """Gives the sweep and the nodes that were chosen, with the folder of results reserved."""
    plan, (hosts, notes) = follower.plan, chosen(follower)
    follower.notes += notes
    names = [host.name for host in hosts]
    with reserved(plan.results):
        age = timedelta() if plan.fresh else max_age
        swept = state.continued(plan.results, follower.measuring(), names, age)
        follower.cancel_abandoned({swept.nodes[n].job for n in names if n in swept.nodes})
        swept.scheduler, swept.where = follower.scheduler, follower.where
        if kept := [host for host in hosts if swept.result_of(host.name) and not host.trouble]:
            follower.notes.append(
                f"gpuxfer reused the results of {words.counted(len(kept), 'node')} from the "
                f"unfinished sweep that began at {swept.started:%Y-%m-%d %H:%M} UTC. To measure "
                "every node again, add --fresh."
            )
        follower.run(swept, hosts)
        check_accepted([swept.nodes[name] for name in names])
        yield swept, hosts


def measure_again(
    follower: Follower, swept: state.SweepState, suspects: Sequence[ClusterNode]
) -> state.SweepState | None:
    """Gives each suspect a job of its own once more, unless the sweep has been stopped."""
    second = swept.second_round()
    if follower.control.stop.is_set():
        return second
    second = second or swept.model_copy(
        update={"nodes": {}, "folder": swept.folder / state.SECOND_ROUND}
    )
    second.save()
    follower.stop_soaking()
    names = host_list(host.name for host in suspects)
    follower.control.progress(f"Measuring {names} again, to confirm a slowdown.", None)
    try:
        follower.run(second, suspects)
    except ClusterError as error:  # The first results stand.
        follower.notes.append(f"{names} could not be measured again. {error}")
    return second


@contextmanager
def reserved(results: Path) -> Iterator[None]:
    with ExitStack() as stack:
        with naming(results):
            results.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(results / ".lock", timeout=0))
            except Timeout as error:
                busy = "another sweep is using this folder. Wait, or name another with --results."
                raise GpuxferError(f"{results}: {busy}") from error
        yield


def check_accepted(entries: Collection[state.Entry]) -> None:
    """If the cluster refused every job, as for a wrong account, the nodes are not to blame."""
    refused = [entry.detail for entry in entries if entry.state == "refused"]
    if refused and not any(entry.job for entry in entries):
        raise GpuxferError(refused[0])


def chosen(follower: Follower) -> tuple[list[ClusterNode], list[str]]:
    plan, known = follower.plan, follower.hosts()
    names = expanded(plan.nodes) if plan.nodes else list(known)
    if unknown := [name for name in names if name not in known]:
        raise GpuxferError(f"These nodes are not in {follower.where}: {words.listed(unknown)}.")
    left_out = set(expanded(plan.exclude) if plan.exclude else [])
    hosts = [known[name] for name in names if name not in left_out]
    if not hosts:
        raise GpuxferError("--exclude leaves no node.")
    if plan.nodes:
        return hosts, []
    notes = []
    bare = [host.name for host in hosts if not host.gpus]
    if 0 < len(bare) < len(hosts):  # A cluster that counts no GPUs at all may still have them.
        notes.append(
            f"Left out because {follower.scheduler} lists no GPU for them: {host_list(bare)}."
        )
        hosts = [host for host in hosts if host.gpus]
    if asleep := [host.name for host in hosts if host.asleep and not host.trouble]:
        notes.append(
            "Left out because they are powered down and a check would boot them: "
            f"{host_list(asleep)}. Name them with --nodes to check them."
        )
        hosts = [host for host in hosts if host.name not in asleep]
    if not hosts:
        raise GpuxferError(f"No node is left to check. {' '.join(notes)}")
    return hosts, notes
