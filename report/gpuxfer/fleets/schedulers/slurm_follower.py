"""What becomes of each node's job on Slurm."""

from __future__ import annotations

from collections.abc import Sequence

from gpuxfer.fleets.schedulers import slurm, slurm_job
from gpuxfer.fleets.schedulers.ended_jobs import ENDS, FORGOTTEN, empty_entry, result_entry
from gpuxfer.fleets.schedulers.follower import Followed, Follower, Host, Selection
from gpuxfer.fleets.schedulers.job import CheckJob
from gpuxfer.fleets.schedulers.slurm import Queued
from gpuxfer.fleets.schedulers.state import Absence, Entry
from gpuxfer.measuring.runner import Control
from gpuxfer.model import GpuxferError

_NFS_LAG = 60  # NFS may hide a new file from another client for this many seconds.
_NOT_STARTED = ("PENDING", "CONFIGURING")
_HELD = ("SUSPENDED", "STOPPED", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT")


class SlurmFollower(Follower):
    scheduler = "Slurm"

    def __init__(
        self,
        plan: Selection,
        job: CheckJob,
        control: Control,
        partition: str | None,
        sbatch: Sequence[str],
    ) -> None:
        """`sbatch` holds the user's own options."""
        super().__init__(plan, job, control)
        self._partition, self._sbatch = partition, sbatch

    @property
    def where(self) -> str:
        return f"partition {self._partition}" if self._partition else "any partition"

    def hosts(self) -> dict[str, Host]:
        if known := slurm.hosts(self._partition):
            return known
        raise GpuxferError(
            f"Slurm has no nodes in partition {self._partition!r}. `sinfo` lists them."
        )

    def _refresh(self) -> None:
        self._queue, self._hosts = slurm.queue(), slurm.hosts(None)

    def _resume(self, node: str, job: str) -> bool:
        state = self._queue[job].state if job in self._queue else FORGOTTEN
        if state in (*_NOT_STARTED, "RUNNING"):
            self._jobs[node] = Followed(job)
            return True
        entry = result_entry(self._state.folder, node, job, state)
        if entry and entry.run:
            self._state.nodes[node] = entry
        return self._state.result_of(node) is not None

    def _is_alive(self, job: str) -> bool:
        return job in self._queue and self._queue[job].state not in (*ENDS, "COMPLETING")

    def _start(self, host: Host) -> str:
        folder = self._state.folder / host.name
        options = slurm_job.options(self._check, host, folder, self._sbatch)
        return slurm.submit(slurm_job.script(self._check, host, folder), options)

    def _cancel(self, jobs: Sequence[str]) -> None:
        slurm.cancel(jobs)

    def _cancel_command(self, jobs: Sequence[str]) -> str:
        return f"scancel {' '.join(jobs)}"

    def _look(self, node: str, job: Followed, unanswered: str) -> Entry | None:
        folder, seen = self._state.folder, self._queue.get(job.id, Queued(FORGOTTEN, ""))
        trouble = self._hosts[node].trouble if node in self._hosts else None
        if unanswered:
            seen, trouble = Queued("UNKNOWN", unanswered), None
        if seen.state in ENDS:
            entry = result_entry(folder, node, job.id, seen.state)
            lagging = seen.state == "COMPLETED" and not (folder / node / job.id).exists()
            if entry or (lagging and job.seconds_since("ended") < _NFS_LAG):
                return entry
            return empty_entry(folder, node, job.id, seen.state)

        # The check is over, and the node's epilog may take long.
        if seen.state == "COMPLETING" and (entry := result_entry(folder, node, job.id, seen.state)):
            return entry
        if not (reason := self._reason_to_give_up(job, seen, trouble)):
            return None
        self._to_cancel.append(job.id)
        done = result_entry(folder, node, job.id, seen.state)
        return done or Entry(job=job.id, state=reason[0], detail=reason[1])

    def _reason_to_give_up(
        self, job: Followed, seen: Queued, trouble: str | None
    ) -> tuple[Absence, str] | None:
        if seen.state in _HELD:  # Its timings would be worthless.
            return "preempted", f"job {job.id} was {seen.state}"
        if seen.state in _NOT_STARTED or (seen.state == "UNKNOWN" and "started" not in job.firsts):
            if trouble:
                return "down", f"the node is {trouble}"
            if self._waited_too_long(job):
                return "busy", f"job {job.id} was still waiting ({seen.reason})"
        elif trouble and trouble.startswith("down"):
            return "died", f"the node is {trouble}"
        elif self._ran_too_long(job):
            if seen.state == "UNKNOWN":
                return "silent", seen.reason
            limit = self._check.time_limit.total_seconds()
            return "hung", f"job {job.id} was still {seen.state} after {limit:,.0f} s"
        return None
