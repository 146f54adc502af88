"""One `gpuxfer fleet` on a cluster: picks the nodes and the sweep, and runs it."""

from __future__ import annotations

from contextlib import ExitStack
from datetime import timedelta

from filelock import FileLock, Timeout

from gpuxfer.cluster import state
from gpuxfer.cluster.follower import Follower, Host
from gpuxfer.io.hostlist import expanded
from gpuxfer.model import GpuxferError, naming, words


def sweep(follower: Follower, max_age: timedelta) -> tuple[state.SweepState, list[str], list[str]]:
    """Gives the sweep, the nodes that were chosen, and notes."""
    plan, (hosts, notes) = follower.plan, _chosen(follower)
    names = [host.name for host in hosts]
    with ExitStack() as stack:
        with naming(plan.results):
            plan.results.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(plan.results / ".lock", timeout=0))
            except Timeout as error:
                busy = "another sweep is using it. Wait, or name other --results."
                raise GpuxferError(f"{plan.results}: {busy}") from error
        swept = state.continued(plan.results, follower.measuring(), max_age * (not plan.fresh))
        swept.scheduler = follower.scheduler
        if kept := [name for name in names if swept.result_of(name)]:
            notes.append(
                f"Not measured again: {words.counted(len(kept), 'node')} with a result in the "
                f"sweep begun {swept.started:%Y-%m-%d %H:%M} UTC. --fresh begins a new one."
            )
        follower.run(swept, hosts)

    entries = [swept.nodes[name] for name in names]
    refused = [entry.detail for entry in entries if entry.state == "refused"]
    if refused and not any(entry.job for entry in entries):  # Such as for a wrong account.
        raise GpuxferError(refused[0])
    return swept, names, [*notes, *follower.notes]


def _chosen(follower: Follower) -> tuple[list[Host], list[str]]:
    plan, known = follower.plan, follower.hosts()
    names = expanded(plan.nodes) if plan.nodes else list(known)
    if unknown := [name for name in names if name not in known]:
        raise GpuxferError(f"Not in {follower.where}: {words.listed(unknown)}.")
    left_out = set(expanded(plan.exclude) if plan.exclude else [])
    hosts = [known[name] for name in names if name not in left_out]
    if not hosts:
        raise GpuxferError("--exclude leaves no node.")
    if plan.nodes:
        return hosts, []
    notes = []
    bare = [host.name for host in hosts if not host.gpus]
    if 0 < len(bare) < len(hosts):  # A cluster that counts no GPUs at all may still have them.
        notes.append(f"Left out, as {follower.scheduler} lists no GPU there: {words.listed(bare)}.")
        hosts = [host for host in hosts if host.gpus]
    if asleep := [host.name for host in hosts if host.asleep and not host.trouble]:
        notes.append(
            f"Left out, as they are powered down and a check would boot them: "
            f"{words.listed(asleep)}. Name them with --nodes to check them."
        )
        hosts = [host for host in hosts if host.name not in asleep]
    if not hosts:
        raise GpuxferError(f"No node is left to check. {' '.join(notes)}")
    return hosts, notes
