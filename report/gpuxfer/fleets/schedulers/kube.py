"""What becomes of each node's Job on Kubernetes. Its run comes back through its pod's log."""

from __future__ import annotations

import secrets
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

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
from gpuxfer.fleets.schedulers.kube_api import (
    CONTAINER,
    Kubernetes,
    Object,
    PodChoices,
    manifest,
    read_pod_spec,
)
from gpuxfer.fleets.schedulers.state import Absence, Entry
from gpuxfer.measuring.runner import Control
from gpuxfer.model import GpuxferError
from gpuxfer.store.run_file import gzipped_run_in, without_the_run
from gpuxfer.store.text import write_atomically

# A registry or a kubelet that fails for a moment gets this many seconds, and at most --wait.
_SECOND_CHANCE = 40

_NOT_READY = "not ready"
_NEVER_PULLED = ("InvalidImageName", "ErrImageNeverPull")
_NOT_YET_PULLED = ("ErrImagePull", "ImagePullBackOff")


class _Seen(NamedTuple):
    stage: Literal["waiting", "pulling", "running", "ended", "lost"]
    state: Absence  # What it comes to, if it stays so and leaves no result.
    detail: str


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
        return {name: h if h.gpus else h._replace(trouble=bare) for name, h in hosts.items()}

    def _nodes(self) -> dict[str, ClusterNode]:
        hosts = (_host_of(node, self._pod.gpu_resource) for node in self._api.nodes(self._selector))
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
        self._to_cancel.append(name)  # A request that gets no answer may still have made it.
        self._api.create(manifest(name, self._check, host, self._pod, self.plan.wait))
        return self._to_cancel.pop()

    def _cancel(self, jobs: Sequence[str]) -> None:
        for job in jobs:
            self._api.delete(job)

    def _cancel_command(self, jobs: Sequence[str]) -> str:
        namespace = f"--namespace={self._api.namespace}"
        return shlex.join(["kubectl", "delete", "job", "--ignore-not-found", namespace, *jobs])

    def _look(self, node: str, job: Followed, unanswered: str) -> Entry | None:
        if unanswered:
            started = "started" in job.firsts
            seen = _Seen("running" if started else "waiting", "silent", unanswered)
        else:
            seen = self._seen(node, job)
        entry: Entry | None = Entry(job=job.id, state=seen.state, detail=seen.detail)
        if seen.stage == "ended":
            entry = self._gathered(node, job, seen)
        elif not self._is_over(job, seen):
            entry = None
        self._to_cancel += [job.id] if entry else []
        return entry

    def _seen(self, node: str, job: Followed) -> _Seen:
        pod, host = self._pods.get(job.id), self._hosts.get(node)
        if pod:
            job.seconds_since("had a pod")
            seen = _seen_of(pod, self._pod.gpu_resource)
        elif job.id not in self._listed:
            return _Seen("lost", "cancelled", f"Job {job.id} was deleted")
        elif "had a pod" in job.firsts or self._listed[job.id].get("status", {}).get("failed"):
            return _Seen("lost", "evicted", f"the pod of Job {job.id} was deleted")
        else:
            why = "perhaps because of a quota or an admission policy. `kubectl get events` says why"
            seen = _Seen("waiting", "pending", f"Job {job.id} could not create a pod, {why}")
        trouble = host.trouble if host else f"{_NOT_READY}, because it has left {self.where}"
        if trouble and seen.stage in ("waiting", "pulling"):
            return _Seen("lost", "down", f"the node is {trouble}")
        if trouble and seen.stage == "running" and trouble.startswith(_NOT_READY):
            return _Seen("lost", "died", f"the node is {trouble}")
        return seen

    def _is_over(self, job: Followed, seen: _Seen) -> bool:
        if seen.stage == "running":
            return self._ran_too_long(job)
        if seen.stage == "pulling":
            return self._had_its_chance(job, "pull failed")
        return seen.stage == "lost" or self._waited_too_long(job)

    def _had_its_chance(self, job: Followed, event: str) -> bool:
        return job.seconds_since(event) > min(_SECOND_CHANCE, self.plan.wait.total_seconds())

    def _gathered(self, node: str, job: Followed, seen: _Seen) -> Entry | None:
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


def _host_of(node: Object, resource: str) -> ClusterNode:
    status, trouble = node.get("status", {}), None
    has, offers = (_count(status.get(key, {}), resource) for key in ("capacity", "allocatable"))
    ready = _condition(node, "Ready")
    if ready.get("status") != "True":
        trouble = f"{_NOT_READY} ({_words(ready) or 'it has not reported'})"
    elif node.get("spec", {}).get("unschedulable"):
        trouble = "cordoned"
    elif offers < has or (resource in status.get("capacity", {}) and not has):
        offered = f"{offers} of {has}" if has else offers
        trouble = f"short of GPUs, because its device plugin offers {offered}"
    return ClusterNode(
        node["metadata"]["name"], max(has, resource in status.get("capacity", {})), trouble
    )


def _count(resources: Object, name: str) -> int:
    """The API writes 1000 as 1k."""
    return int(resources.get(name, "0").replace("k", "000"))


def _seen_of(pod: Object, resource: str) -> _Seen:
    status = pod.get("status", {})
    ours = (one["state"] for one in status.get("containerStatuses", []) if one["name"] == CONTAINER)
    state: Object = next(ours, {})
    ended, waiting = state.get("terminated", {}), state.get("waiting", {})
    if ended.get("reason") == "OOMKilled":
        return _Seen("lost", "oom_killed", "Kubernetes reports OOMKilled")
    if disruption := _disruption(pod):
        preempted = disruption.get("reason") == "PreemptionByScheduler"
        return _Seen("lost", "preempted" if preempted else "evicted", _words(disruption))
    if ended:
        how = f" with status {ended['exitCode']} ({_words(ended)})" if ended["exitCode"] else ""
        return _Seen("ended", "silent", f"the pod ended{how}")
    if status.get("phase") == "Failed":  # The kubelet turned it down.
        taken = status.get("reason", "").startswith("OutOf")
        taken |= "devices unavailable" in status.get("message", "")
        return _Seen("lost", "busy" if taken else "refused", _words(status))
    if waiting.get("reason") in _NEVER_PULLED:
        return _Seen("lost", "unpullable", _words(waiting))
    if waiting.get("reason") in _NOT_YET_PULLED:
        return _Seen("pulling", "unpullable", _words(waiting))
    if "running" in state:
        return _Seen("running", "hung", "the pod was still running")
    placing = _condition(pod, "PodScheduled")
    if f"Insufficient {resource}" in placing.get("message", ""):
        return _Seen("waiting", "busy", "other pods hold some of the node's GPUs")
    return _Seen("waiting", "pending", _words(waiting or placing) or "the pod was not scheduled")


def _disruption(pod: Object) -> Object:
    status, target = pod.get("status", {}), _condition(pod, "DisruptionTarget")
    if status.get("reason") == "Evicted":
        return dict(status)
    return target if target.get("status") == "True" else {}


def _condition(thing: Object, kind: str) -> Object:
    conditions = thing.get("status", {}).get("conditions", [])
    return next((one for one in conditions if one["type"] == kind), {})


def _words(status: Object) -> str:
    return ": ".join(filter(None, (status.get("reason"), status.get("message", "")[:300]))).rstrip(
        ". "
    )
