"""Submits a job for each node without a result, and follows them. Slurm does the scheduling."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from gpuxfer.cluster import slurm
from gpuxfer.cluster.ended_jobs import ENDS, FORGOTTEN, empty_entry, result_entry
from gpuxfer.cluster.job import CheckJob
from gpuxfer.cluster.slurm import Host, Queued, SlurmError
from gpuxfer.cluster.state import Absence, Entry, SweepState
from gpuxfer.model import naming
from gpuxfer.run.runner import Control

# The pause between two looks at the queue grows with the time waited, to spare the controller.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0
_NFS_LAG = 60  # NFS may hide a new file from another client for this many seconds.
_NOT_STARTED = ("PENDING", "CONFIGURING")
_HELD = ("SUSPENDED", "STOPPED", "REQUEUED", "REQUEUE_HOLD", "SPECIAL_EXIT")


@dataclass
class _Followed:
    id: str
    started: float | None = None
    ended: float | None = None


class Follower:
    def __init__(self, state: SweepState, job: CheckJob, wait: timedelta, control: Control) -> None:
        self._state, self._check, self._wait = state, job, wait.total_seconds()
        self._stop, self._progress = control.stop, control.progress
        self._jobs: dict[str, _Followed] = {}
        self._given_up: list[str] = []
        self.notes: list[str] = []

    def run(self, hosts: Sequence[Host]) -> None:
        """However this ends, every host has an entry, and its jobs are cancelled."""
        wanted = [host for host in hosts if not self._state.result_of(host.name)]
        earlier = slurm.queue()
        for host in wanted:
            self._state.nodes.setdefault(host.name, Entry())
        try:
            for host in wanted:
                if not self._stop.is_set() and not self._resume(host.name, earlier):
                    self._submit(host)
            self._follow(len(hosts))
        finally:
            self._given_up += [job.id for job in self._jobs.values()]
            try:
                slurm.cancel(self._given_up)
            except SlurmError as error:
                self.notes.append(f"{error} Run: scancel {' '.join(self._given_up)}")
            self._state.save()

    def _resume(self, node: str, queue: dict[str, Queued]) -> bool:
        """A sweep that was killed has left jobs, which may be under way or done."""
        job = self._state.nodes[node].job
        if job is None or not self._state.nodes[node].open:
            return False
        state = queue[job].state if job in queue else FORGOTTEN
        if state in (*_NOT_STARTED, "RUNNING"):
            self._jobs[node] = _Followed(job)
            return True
        entry = result_entry(self._state.folder, node, job, state)
        if entry and entry.run:
            self._state.nodes[node] = entry
        return self._state.result_of(node) is not None

    def _submit(self, host: Host) -> None:
        if host.trouble:
            self._state.nodes[host.name] = Entry(state="down", detail=f"it is {host.trouble}")
            return
        folder = self._state.folder / host.name
        with naming(folder):
            folder.mkdir(exist_ok=True)
        try:
            job = slurm.submit(self._check.script(folder), self._check.options(host, folder))
        except SlurmError as error:
            self._state.nodes[host.name] = Entry(state="refused", detail=str(error))
            return
        self._jobs[host.name] = _Followed(job)
        self._state.nodes[host.name] = Entry(job=job, open=True)
        self._state.save()

    def _follow(self, total: int) -> None:
        began, told = time.monotonic(), 0
        while self._jobs:
            if told != len(self._jobs):
                told = len(self._jobs)
                self._progress(f"Waiting for {told:,} of {total:,} nodes.", None)
            waited = time.monotonic() - began
            if self._stop.wait(min(max(waited / 20, _SHORTEST_PAUSE), _LONGEST_PAUSE)):
                return
            try:
                queue, hosts = slurm.queue(), slurm.hosts(None)
            except SlurmError as error:  # The controller may be restarting, and the jobs go on.
                unknown = Queued("UNKNOWN", str(error))
                queue, hosts = {job.id: unknown for job in self._jobs.values()}, {}
            for node, job in list(self._jobs.items()):
                seen = queue.get(job.id, Queued(FORGOTTEN, ""))
                trouble = hosts[node].trouble if node in hosts else None
                if entry := self._look(node, job, seen, trouble, began):
                    self._state.nodes[node] = entry
                    del self._jobs[node]
            with suppress(SlurmError):  # They are tried again.
                slurm.cancel(self._given_up)
                self._given_up.clear()
            self._state.save()

    def _look(
        self, node: str, job: _Followed, seen: Queued, trouble: str | None, began: float
    ) -> Entry | None:
        """Gives the node's entry, once there is no more to wait for."""
        now, folder = time.monotonic(), self._state.folder
        if seen.state in ENDS:
            job.ended = job.ended or now
            entry = result_entry(folder, node, job.id, seen.state)
            lagging = seen.state == "COMPLETED" and not (folder / node / job.id).exists()
            if entry or (lagging and now - job.ended < _NFS_LAG):
                return entry
            return empty_entry(folder, node, job.id, seen.state)

        # The check is over, and the node's epilog may take long.
        if seen.state == "COMPLETING" and (entry := result_entry(folder, node, job.id, seen.state)):
            return entry

        reason: tuple[Absence, str] | None = None
        if seen.state in _HELD:  # Its timings would be worthless.
            reason = "preempted", f"job {job.id} was {seen.state}"
        elif seen.state in _NOT_STARTED or (seen.state == "UNKNOWN" and not job.started):
            if trouble:
                reason = "down", f"it is {trouble}"
            elif now - began > self._wait:
                reason = "busy", f"job {job.id} was still waiting ({seen.reason})"
        else:
            job.started = job.started or now
            limit = self._check.time_limit.total_seconds()
            if trouble and trouble.startswith("down"):
                reason = "died", f"it is {trouble}"
            elif now - job.started > limit and seen.state == "UNKNOWN":
                reason = "silent", seen.reason
            elif now - job.started > limit:
                reason = "hung", f"job {job.id} was still {seen.state} after {limit:,.0f} s"
        if reason is None:
            return None
        self._given_up.append(job.id)
        done = result_entry(folder, node, job.id, seen.state)
        return done or Entry(job=job.id, state=reason[0], detail=reason[1])
