"""What the status of a Kubernetes node or pod means for a check."""

from __future__ import annotations

from typing import Literal, NamedTuple

from gpuxfer.fleets.schedulers.follower import Host
from gpuxfer.fleets.schedulers.kube import Object
from gpuxfer.fleets.schedulers.kube_job import CONTAINER
from gpuxfer.fleets.schedulers.state import Absence

NOT_READY = "not ready"
_NEVER_PULLED = ("InvalidImageName", "ErrImageNeverPull")
_NOT_YET_PULLED = ("ErrImagePull", "ImagePullBackOff")


class Seen(NamedTuple):
    stage: Literal["waiting", "pulling", "running", "ended", "lost"]
    state: Absence  # What it comes to, if it stays so and leaves no result.
    detail: str


def host_of(node: Object, resource: str) -> Host:
    status, trouble = node.get("status", {}), None
    has, offers = (_count(status.get(key, {}), resource) for key in ("capacity", "allocatable"))
    ready = _condition(node, "Ready")
    if ready.get("status") != "True":
        trouble = f"{NOT_READY} ({_words(ready) or 'it has not reported'})"
    elif node.get("spec", {}).get("unschedulable"):
        trouble = "cordoned"
    elif offers < has or (resource in status.get("capacity", {}) and not has):
        trouble = f"short of GPUs, because its device plugin offers {offers}" + f" of {has}" * bool(
            has
        )
    return Host(node["metadata"]["name"], max(has, resource in status.get("capacity", {})), trouble)


def _count(resources: Object, name: str) -> int:
    """The API writes 1000 as 1k."""
    return int(resources.get(name, "0").replace("k", "000"))


def seen_of(pod: Object, resource: str) -> Seen:
    status = pod.get("status", {})
    ours = (one["state"] for one in status.get("containerStatuses", []) if one["name"] == CONTAINER)
    state: Object = next(ours, {})
    ended, waiting = state.get("terminated", {}), state.get("waiting", {})
    if ended.get("reason") == "OOMKilled":
        return Seen("lost", "oom_killed", "Kubernetes reports OOMKilled")
    if disruption := _disruption(pod):
        preempted = disruption.get("reason") == "PreemptionByScheduler"
        return Seen("lost", "preempted" if preempted else "evicted", _words(disruption))
    if ended:
        how = f" with status {ended['exitCode']} ({_words(ended)})" if ended["exitCode"] else ""
        return Seen("ended", "silent", f"the pod ended{how}")
    if status.get("phase") == "Failed":  # The kubelet turned it down.
        taken = status.get("reason", "").startswith("OutOf")
        taken |= "devices unavailable" in status.get("message", "")
        return Seen("lost", "busy" if taken else "refused", _words(status))
    if waiting.get("reason") in _NEVER_PULLED:
        return Seen("lost", "unpullable", _words(waiting))
    if waiting.get("reason") in _NOT_YET_PULLED:
        return Seen("pulling", "unpullable", _words(waiting))
    if "running" in state:
        return Seen("running", "hung", "the pod was still running")
    placing = _condition(pod, "PodScheduled")
    if f"Insufficient {resource}" in placing.get("message", ""):
        return Seen("waiting", "busy", "other pods hold some of the node's GPUs")
    return Seen("waiting", "pending", _words(waiting or placing) or "the pod was not scheduled")


def _disruption(pod: Object) -> Object:
    status, target = pod.get("status", {}), _condition(pod, "DisruptionTarget")
    if status.get("reason") == "Evicted":
        return dict(status)
    return target if target.get("status") == "True" else {}


def _condition(thing: Object, kind: str) -> Object:
    conditions = thing.get("status", {}).get("conditions", [])
    return next((one for one in conditions if one["type"] == kind), {})


def _words(told: Object) -> str:
    return ": ".join(filter(None, (told.get("reason"), told.get("message", "")[:300]))).rstrip(". ")
