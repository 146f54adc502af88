"""The Job that a check is on Kubernetes, with the user's additions to its pod."""

from __future__ import annotations

import math
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from gpuxfer.fleets.schedulers.follower import CheckJob
from gpuxfer.fleets.schedulers.kube_api import JOB_LABEL, Object
from gpuxfer.measuring.job.relay import KEY_VARIABLE
from gpuxfer.model import GpuxferError
from gpuxfer.store.text import read_text

CONTAINER = "check"
RELAY_PORT = 29517
_USER = 65532
_MARGIN = timedelta(hours=1)  # After which the cluster clears up for a sweep that was killed.
_LONGEST_SPEC, _MOST_VALUES, _DEEPEST = 2**17, 20_000, 32


def read_pod_spec(file: Path) -> Object:
    text = read_text(file, _LONGEST_SPEC + 1)
    if len(text) > _LONGEST_SPEC:
        raise GpuxferError(f"{file}: the file is larger than the limit of 128 KiB.")
    spec = _plain_yaml(text, file) or {}
    if not isinstance(spec, dict):
        raise GpuxferError(
            f"{file}: the file must contain keys of a pod's spec, such as tolerations."
        )
    containers = spec.get("containers") or [{}]
    if not (isinstance(containers, list) and [*map(type, containers)] == [dict]):
        raise GpuxferError(
            f"{file}: `containers` must have exactly one entry, which is merged into the check's "
            "container."
        )
    if not isinstance(spec.get("metadata", {}), dict):
        raise GpuxferError(f"{file}: `metadata` must have keys such as annotations and labels.")
    return spec


def _plain_yaml(text: str, file: Path) -> object:
    """An alias can make a short file endless, and YAML has values that JSON lacks."""
    import yaml  # kube_api.py has said how to install it.

    too_deep = GpuxferError(f"{file}: the file is nested more than {_DEEPEST} levels deep.")
    try:
        level = [content := yaml.safe_load(text)]
    except (yaml.YAMLError, ValueError) as error:
        raise GpuxferError(f"{file}: {' '.join(str(error).split())}.") from error
    except RecursionError:
        raise too_deep from None
    count = 0
    for _ in range(_DEEPEST):
        below: list[object] = []
        for value in level:
            if isinstance(value, (dict, list)):
                below += [*value, *value.values()] if isinstance(value, dict) else value
            elif not isinstance(value, (str, int, float, type(None))):
                raise GpuxferError(f"{file}: put the value {value} in quotes.")
            if count + len(below) > _MOST_VALUES:
                raise GpuxferError(f"{file}: the file has more than {_MOST_VALUES:,} values.")
        level, count = below, count + len(below)
    if level:
        raise too_deep
    return content


class PodChoices(NamedTuple):
    image: str
    gpu_resource: str
    spec: Object  # The user's additions.


class Task(NamedTuple):
    """What sets one Job of a sweep apart from the others."""

    name: str
    node: str
    units: int  # Of the GPU resource.
    key: str = ""  # The secret of a pair's two pods.
    # For the second of them: the first pod's address, and the first Job's metadata.
    first: str = ""
    owner: Object | None = None


def manifest(task: Task, job: CheckJob, pod: PodChoices, wait: timedelta) -> Object:
    """Its pod meets the restricted Pod Security Standard."""
    labels = {"app.kubernetes.io/name": "gpuxfer", JOB_LABEL: task.name}
    additions = dict(pod.spec)
    first, *_ = additions.pop("containers", None) or [{}]
    about_the_pod = _merged(additions.pop("metadata", {}), {"labels": labels})
    spec = _merged(_pod_spec(pod.gpu_resource), additions)
    spec["containers"] = [{**_merged(_container(job, pod, task), first), "name": CONTAINER}]
    # With nodeName there would be no scheduler to wait for GPUs that are in use.
    spec.pop("nodeName", None)
    this_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [task.node]}]}
    required = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [this_node]}
    }
    spec["affinity"] = {"nodeAffinity": required}
    kind = {"apiVersion": "batch/v1", "kind": "Job"}
    metadata: Object = {"name": task.name, "labels": labels}
    if task.owner:  # The cluster deletes it with the first, whoever deletes that.
        metadata["ownerReferences"] = [kind | {key: task.owner[key] for key in ("name", "uid")}]
    return {
        **kind,
        "metadata": metadata,
        "spec": {
            "backoffLimit": 0,
            "activeDeadlineSeconds": math.ceil((wait + job.time_limit + _MARGIN).total_seconds()),
            "ttlSecondsAfterFinished": int((wait + _MARGIN).total_seconds()),
            "template": {"metadata": about_the_pod, "spec": spec},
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


def _container(job: CheckJob, pod: PodChoices, task: Task) -> Object:
    # Kubernetes would put a variable's value in place of $(NAME).
    arguments = [one.replace("$", "$$") for one in (*job.arguments(), "--print-run")]
    variables = {"NODE_NAME": task.node, "HOME": "/tmp"}
    own: list[Object] = []
    if task.key:
        arguments.append(f"--relay={task.first or '$(POD_IP)'}:{RELAY_PORT}")
        variables |= {"RANK": "1" if task.first else "0", "WORLD_SIZE": "2", KEY_VARIABLE: task.key}
        own.append({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
    return {
        "image": pod.image,
        "command": ["gpuxfer"],
        "args": arguments,
        "workingDir": "/tmp",
        "env": [*({"name": name, "value": value} for name, value in variables.items()), *own],
        "resources": {"limits": {pod.gpu_resource: str(task.units)}},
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
