"""What becomes of each node's Job on Kubernetes. Its run comes back through its pod's log.

A pair has a Job on each node. The second is created once the first one's pod has an address.
"""

from __future__ import annotations

import math
import secrets
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gpuxfer.fleets.schedulers.follower import (
    CheckJob,
    ClusterError,
    ClusterNode,
    Followed,
    Follower,
    Selection,
    log_ending,
    result_in,
)
from gpuxfer.fleets.schedulers.kube_api import Kubernetes
from gpuxfer.fleets.schedulers.kube_job import PodChoices, Task, manifest, read_pod_spec
from gpuxfer.fleets.schedulers.kube_status import NOT_READY, Seen, host_of, seen_of, units_of
from gpuxfer.fleets.schedulers.state import JOINT, Entry
from gpuxfer.measuring.runner import Control
from gpuxfer.model import GpuxferError
from gpuxfer.store.run_file import gzipped_run_in, without_the_run
from gpuxfer.store.text import write_atomically

# A registry or a kubelet that fails for a moment gets this many seconds, and at most --wait.
_SECOND_CHANCE = 40
_TIME_TO_REPORT = 10  # In seconds.
_TIME_TO_CREATE = 20  # In seconds, for a Job to create its pod.
_NO_ROOM = "the namespace's quota has no room for another pair"
_SECOND = "-2"  # After the name of a pair's first Job.


class KubernetesFollower(Follower):
    scheduler = "Kubernetes"

    def __init__(
        self,
        plan: Selection,
        job: CheckJob,
        control: Control,
        *,
        selector: str | None,
        namespace: str | None,
        image: str,
        gpu_resource: str,
        pod_spec: Path | None,
    ) -> None:
        super().__init__(plan, job, control)
        self._pod = PodChoices(image, gpu_resource, read_pod_spec(pod_spec) if pod_spec else {})
        self._selector, self._api = selector, Kubernetes(namespace)
        self._units: dict[str, int] = {}  # Of the GPU resource, by node.
        self._keys: dict[str, str] = {}  # Of the pairs that still need their second Job.
        self._pairs: dict[str, ClusterNode] = {}
        self._most_pairs = math.inf  # At once, if a quota has been found to limit them.

    @property
    def where(self) -> str:
        return f"the nodes that match {self._selector}" if self._selector else "the cluster"

    def hosts(self) -> dict[str, ClusterNode]:
        hosts, resource = self._nodes(), self._pod.gpu_resource
        if not any(host.gpus for host in hosts.values()):
            raise GpuxferError(
                f"There is no {resource} in {self.where}. Check the labels with `kubectl get nodes "
                "--show-labels`, and that NVIDIA's device plugin is running."
            )
        # Such a node is left out, unless it is asked for by name.
        bare = f"without {resource}, so its device plugin may not be running"
        return {n: h if h.gpus or h.trouble else h._replace(trouble=bare) for n, h in hosts.items()}

    def _nodes(self) -> dict[str, ClusterNode]:
        nodes, resource = self._api.nodes(self._selector), self._pod.gpu_resource
        self._units |= {node["metadata"]["name"]: units_of(node, resource) for node in nodes}
        hosts = (host_of(node, resource, selected=bool(self._selector)) for node in nodes)
        return {host.name: host for host in hosts}

    def measuring(self) -> list[str]:
        return [*super().measuring(), f"--image={self._pod.image}"]

    def _refresh(self) -> None:
        self._listed, self._pods, self._hosts = self._api.jobs(), self._api.pods(), self._nodes()

    def _resume(self, node: str, job: str) -> bool:
        if alive := self._is_alive(job):
            self._jobs[node] = Followed(job)
        return alive

    def _is_alive(self, job: str) -> bool:
        return job in self._listed and not self._listed[job]["metadata"].get("deletionTimestamp")

    def _start(self, host: ClusterNode) -> str:
        name = f"gpuxfer-{secrets.token_hex(5)}"
        node, *partner = host.members or (host.name,)
        if partner and len(self._jobs) >= self._most_pairs:
            raise ClusterError(_NO_ROOM)
        if partner:
            self._keys[name], self._pairs[host.name] = secrets.token_hex(16), host
        self._to_cancel.append(name)  # A request that gets no answer may still have made it.
        self._create(Task(name, node, self._units[node], self._keys.get(name, "")))
        return self._to_cancel.pop()

    def _is_full(self, refusal: str) -> bool:
        return refusal == _NO_ROOM or "exceeded quota" in refusal

    def _create(self, task: Task) -> None:
        self._api.create(manifest(task, self._check, self._pod, self.plan.wait))

    def _cancel(self, jobs: Sequence[str]) -> None:
        for job in jobs:
            self._api.delete(job)

    def _cancel_command(self, jobs: Sequence[str]) -> str:
        namespace = f"--namespace={self._api.namespace}"
        return shlex.join(["kubectl", "delete", "job", "--ignore-not-found", namespace, *jobs])

    def _look(self, node: str, job: Followed, unanswered: str) -> Entry | None:
        if unanswered:
            started = "started" in job.firsts
            seen = Seen("running" if started else "waiting", "silent", unanswered)
        elif JOINT in node:
            seen = self._seen_of_pair(node, job)
            if seen.stage == "waiting" and self._gives_way(node, job, seen):
                self._unsubmitted.append(self._pairs[node])
                seen = Seen("lost", "pending", _NO_ROOM)
        else:
            seen = self._seen(node, job, job.id)
        entry: Entry | None = Entry(job=job.id, state=seen.state, detail=seen.detail)
        if seen.stage == "ended":
            entry = self._gathered(node, job, seen)
        elif not self._is_over(job, seen):
            entry = None
        self._to_cancel += [job.id] if entry else []
        return entry

    def _seen(self, node: str, job: Followed, name: str) -> Seen:
        """`name` is that of the node's Job."""
        if pod := self._pods.get(name):
            job.seconds_since(f"{name} had a pod")
            seen = seen_of(pod, self._pod.gpu_resource)
        elif name not in self._listed:
            return Seen("lost", "cancelled", f"Job {name} was deleted")
        elif f"{name} had a pod" in job.firsts or self._listed[name].get("status", {}).get(
            "failed"
        ):
            seen = Seen("lost", "evicted", f"the pod of Job {name} was deleted")
        else:
            why = "perhaps because of a quota or an admission policy. `kubectl get events` says why"
            seen = Seen("waiting", "pending", f"Job {name} could not create a pod, {why}")
        return self._on(node, seen)

    def _on(self, node: str, seen: Seen) -> Seen:
        """What has happened to the node may say more than its pod does."""
        gone = ClusterNode(node, 0, f"no longer in {self.where}", out_of_service=True)
        host = self._hosts.get(node, gone)
        if not host.trouble:
            return seen
        absence, waits = host.absence(), seen.stage in ("waiting", "pulling")
        running = seen.stage == "running"
        if host is gone and running:  # It may have been scaled away, and it may have failed.
            return Seen("lost", "evicted", absence.detail)
        if running and NOT_READY in host.trouble:
            return Seen("lost", absence.state if host.out_of_service else "died", absence.detail)
        if waits or (host.out_of_service and seen.state == "evicted"):
            return Seen("lost", absence.state, absence.detail)
        return seen

    def _seen_of_pair(self, pair: str, job: Followed) -> Seen:
        """The first pod reports for both, so it is waited for once the two have run."""
        one, other = pair.split(JOINT)
        first = self._seen(one, job, job.id)
        if job.id + _SECOND in self._listed or job.id not in self._keys:
            second = self._seen(other, job, job.id + _SECOND)
            self._keys.pop(job.id, None)
        else:
            second = self._on(other, Seen("waiting", "pending", "its Job was not yet created"))
            if (first.stage, second.stage) == ("running", "waiting"):
                second = self._start_second(other, job) or second
        if first == second:
            return first
        first, second = (
            seen._replace(detail=f"on {node}, {seen.detail}")
            for node, seen in ((one, first), (other, second))
        )
        if lost := [seen for seen in (first, second) if seen.stage == "lost"]:
            return max(lost, key=lambda seen: seen.state in ("down", "died"))
        if first.stage != "running":
            return first
        if second.stage != "ended":
            return second
        # If the two have met, the first says within its deadline what became of the second.
        if job.seconds_since("second ended") < self._check.bench.deadline + _TIME_TO_REPORT:
            return first
        with suppress(ClusterError):
            log = self._api.log(self._pods[job.id + _SECOND]["metadata"]["name"])
            write_atomically(self._state.folder / pair / f"{job.id}{_SECOND}.log", log)
            second = second._replace(detail=second.detail + log_ending(log))
        return second._replace(stage="lost")

    def _gives_way(self, pair: str, job: Followed, seen: Seen) -> bool:
        """First pods that fill a quota would wait for each other, so the later pairs start anew."""
        second = job.id + _SECOND
        podless = second in self._listed and second not in self._pods
        if self._is_full(seen.detail):
            self._most_pairs = min(self._most_pairs, max(len(self._listed) // 2, 1))
        elif podless and job.seconds_since("second has no pod") > _TIME_TO_CREATE:
            self._most_pairs = min(self._most_pairs, max(len(self._pods) // 2, 1))
        return second not in self._pods and [*self._jobs].index(pair) >= self._most_pairs

    def _start_second(self, node: str, job: Followed) -> Seen | None:
        """Gives the cluster's refusal, if any. It is then tried again, for as long as --wait."""
        address = self._pods[job.id]["status"].get("podIP")
        if not (address and job.id in self._listed):
            return None
        name, owner = job.id + _SECOND, self._listed[job.id]["metadata"]
        try:
            self._create(Task(name, node, self._units[node], self._keys[job.id], address, owner))
        except ClusterError as error:
            return Seen("waiting", "refused", str(error))
        del self._keys[job.id]
        return None

    def _is_over(self, job: Followed, seen: Seen) -> bool:
        if seen.stage == "running":
            return self._ran_too_long(job)
        if seen.stage == "pulling":
            return self._had_its_chance(job, "pull failed")
        return seen.stage == "lost" or self._waited_too_long(job)

    def _had_its_chance(self, job: Followed, event: str) -> bool:
        return job.seconds_since(event) > min(_SECOND_CHANCE, self.plan.wait.total_seconds())

    def _gathered(self, node: str, job: Followed, seen: Seen) -> Entry | None:
        try:
            log = self._api.log(self._pods[job.id]["metadata"]["name"])
        except ClusterError as error:
            detail = f"{seen.detail}, and its log cannot be read. {error}"
            over = self._had_its_chance(job, "log failed")
            return Entry(job=job.id, state="silent", detail=detail) if over else None
        folder, said = self._state.folder / node, without_the_run(log)
        write_atomically(folder / f"{job.id}.log", said)
        try:
            run = gzipped_run_in(log)
        except GpuxferError as error:
            return Entry(job=job.id, state="unreadable", detail=str(error))
        if run is None:
            return Entry(job=job.id, state="silent", detail=seen.detail + log_ending(said))
        write_atomically(file := folder / job.id / "run.json.gz", run)
        entry = result_in(file, self._state.folder, job.id, left_alone=True)
        return entry or Entry(job=job.id, state="cancelled", detail="the pod was stopped")
