"""A node's check as a Kubernetes Job. Its pod meets the restricted Pod Security Standard."""

from __future__ import annotations

import math
from datetime import timedelta
from typing import Any, NamedTuple

from gpuxfer.fleets.schedulers.follower import Host
from gpuxfer.fleets.schedulers.job import CheckJob
from gpuxfer.fleets.schedulers.kube import JOB_LABEL, Object

CONTAINER = "check"
_USER = 65532
_MARGIN = timedelta(hours=1)  # After which the cluster clears up for a sweep that was killed.


class PodChoices(NamedTuple):
    image: str
    gpu_resource: str
    spec: Object  # The user's additions.


def manifest(name: str, job: CheckJob, host: Host, pod: PodChoices, wait: timedelta) -> Object:
    labels = {"app.kubernetes.io/name": "gpuxfer", JOB_LABEL: name}
    additions = dict(pod.spec)
    first, *_ = additions.pop("containers", None) or [{}]
    spec = _merged(_pod_spec(pod.gpu_resource), additions)
    spec["containers"] = [{**_merged(_container(job, host, pod), first), "name": CONTAINER}]
    # With nodeName there would be no scheduler to wait for GPUs that are in use.
    spec.pop("nodeName", None)
    this_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [host.name]}]}
    required = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [this_node]}
    }
    spec["affinity"] = {"nodeAffinity": required}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "backoffLimit": 0,
            "activeDeadlineSeconds": math.ceil((wait + job.time_limit + _MARGIN).total_seconds()),
            "ttlSecondsAfterFinished": int((wait + _MARGIN).total_seconds()),
            "template": {"metadata": {"labels": labels}, "spec": spec},
        },
    }


def _pod_spec(gpu_resource: str) -> Object:
    return {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "tolerations": [{"key": gpu_resource, "operator": "Exists", "effect": "NoSchedule"}],
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumes": [
            {"name": "tmp", "emptyDir": {}},
            # Without peer access, NCCL can need more than a pod's 64 MiB of shared memory.
            {"name": "nccl-shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}},
        ],
    }


def _container(job: CheckJob, host: Host, pod: PodChoices) -> Object:
    return {
        "image": pod.image,
        "command": ["gpuxfer"],
        # Kubernetes would put a variable's value in place of $(NAME).
        "args": [one.replace("$", "$$") for one in (*job.arguments(), "--print-run")],
        "workingDir": "/tmp",
        "env": [{"name": "NODE_NAME", "value": host.name}, {"name": "HOME", "value": "/tmp"}],
        "resources": {"limits": {pod.gpu_resource: str(host.gpus)}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [
            {"name": "tmp", "mountPath": "/tmp"},
            {"name": "nccl-shm", "mountPath": "/dev/shm"},
        ],
    }


def _merged(ours: Object, theirs: Object) -> Object:
    """Their lists are added to ours, and their other values replace ours."""

    def both(mine: Any, other: Any) -> Any:  # noqa: ANN401
        if isinstance(mine, dict) and isinstance(other, dict):
            return _merged(mine, other)
        return mine + other if isinstance(mine, list) and isinstance(other, list) else other

    return ours | {key: both(ours.get(key), value) for key, value in theirs.items()}
