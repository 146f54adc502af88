"""What the status of a node or a pod means for a sweep."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from gpuxfer.fleets.schedulers.follower import ClusterNode
from gpuxfer.fleets.schedulers.kube_api import Object
from gpuxfer.fleets.schedulers.kube_job import CONTAINER
from gpuxfer.fleets.schedulers.state import Absence

NOT_READY = "not ready"
_NEVER_PULLED = ("InvalidImageName", "ErrImageNeverPull")
_NOT_YET_PULLED = ("ErrImagePull", "ImagePullBackOff")
# The words of NVIDIA's device plugin, and of GKE's.
_ONE_SHARE_ONLY = re.compile("maximum request size for shared resources|request for sharing GPU")
# The labels of NVIDIA's GPU Operator and feature discovery, and of GKE.
_MODEL_LABELS = ("nvidia.com/gpu.product", "cloud.google.com/gke-accelerator")
_PRESENT_LABEL = "nvidia.com/gpu.present"


class Seen(NamedTuple):
    stage: Literal["waiting", "pulling", "running", "ended", "lost"]
    state: Absence  # What it comes to, if it stays so and leaves no result.
    detail: str


def host_of(node: Object, resource: str, *, selected: bool) -> ClusterNode:
    """`selected` says that the user chose the node by its labels."""
    status, labels = node.get("status", {}), node["metadata"].get("labels", {})
    capacity, has = status.get("capacity", {}), units_of(node, resource)
    offers, ready = _count(status.get("allocatable", {}), resource), _condition(node, "Ready")
    model = next(filter(None, map(labels.get, _MODEL_LABELS)), "")
    # The kubelet keeps the old name, at 0, when the GPUs become MIG instances or renamed shares.
    vendor = resource.partition("/")[0] + "/"
    renamed = any(_count(capacity, name) for name in capacity if name.startswith(vendor))
    should_have = bool(has) or (resource in capacity and not renamed)
    cordoned, trouble = bool(node.get("spec", {}).get("unschedulable")), None
    if ready.get("status") != "True":
        trouble = f"{NOT_READY} ({_words(ready) or 'it has not reported'})"
        # A node that has never come up lists nothing.
        should_have |= not renamed and bool(
            selected or model or labels.get(_PRESENT_LABEL) == "true"
        )
    elif offers < has or (should_have and not has):
        offered = f"{offers} of {has}" if has else offers
        trouble = f"short of GPUs, because its device plugin offers {offered}"
    if cordoned:
        trouble = " and ".join(filter(None, ("cordoned", trouble)))
    # With time slicing, each GPU is offered several times.
    replicas = labels.get(f"{resource.removesuffix('.shared')}.replicas", "")
    gpus = has // max(int(replicas), 1) if replicas.isdecimal() else has
    return ClusterNode(
        node["metadata"]["name"],
        max(gpus, should_have),
        trouble,
        kind=f"{gpus} {model}",
        out_of_service=cordoned,
    )


def units_of(node: Object, resource: str) -> int:
    return _count(node.get("status", {}).get("capacity", {}), resource)


def _count(resources: Object, name: str) -> int:
    """The API writes 1000 as 1k."""
    found = re.fullmatch(r"([0-9]+)(k?).*", resources.get(name, ""))
    return int(found[1]) * (1000 if found[2] else 1) if found else 0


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
        if _ONE_SHARE_ONLY.search(status.get("message", "")):
            return Seen("lost", "shared", _words(status))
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


def _words(status: Object) -> str:
    return ": ".join(filter(None, (status.get("reason"), status.get("message", "")[:300]))).rstrip(
        ". "
    )
