"""Kubernetes's API, and the Job that a check is there. Objects are the API's own JSON."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from gpuxfer.fleets.schedulers.follower import CheckJob, ClusterError, ClusterNode
from gpuxfer.model import GpuxferError
from gpuxfer.store.text import read_text

try:
    import yaml
    from kubernetes import client, config
    from urllib3.exceptions import HTTPError
except ModuleNotFoundError as missing:
    raise GpuxferError(
        "--kubernetes needs the Kubernetes client. Install it with `pip install kubernetes`."
    ) from missing

Object = dict[str, Any]
JOB_LABEL = "gpuxfer-job"  # Its value is the Job's name.

_PATIENCE = (10, 60)  # To connect, and to be answered.
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_NOT_FOUND = 404

CONTAINER = "check"
_USER = 65532
_MARGIN = timedelta(hours=1)  # After which the cluster clears up for a sweep that was killed.


class Kubernetes:
    """It uses kubectl's configuration, or in a pod that pod's service account."""

    def __init__(self, namespace: str | None) -> None:
        settings, file = client.Configuration(), os.environ.get("KUBECONFIG")
        try:
            if not file and "KUBERNETES_SERVICE_HOST" in os.environ:
                config.load_incluster_config(client_configuration=settings)
                usual = _OWN_NAMESPACE.read_text().strip()
            else:
                file = file or "~/.kube/config"
                config.load_kube_config(file, client_configuration=settings)
                usual = config.list_kube_config_contexts(file)[1]["context"].get("namespace")
        except (config.ConfigException, OSError, yaml.YAMLError, TypeError, ValueError) as error:
            raise GpuxferError(
                f"{file or 'The service account'} does not say how to reach Kubernetes: "
                f"{' '.join(str(error).split()).rstrip('.')}. Check that `kubectl get nodes` works."
            ) from error
        settings.retries = 0  # The sweep asks again by itself.
        self.namespace: str = namespace or usual or "default"
        self._server, api = settings.host, client.ApiClient(settings)
        self._core, self._batch = client.CoreV1Api(api), client.BatchV1Api(api)
        self._any = client.CustomObjectsApi(api)

    def nodes(self, selector: str | None) -> list[Object]:
        return self._list(self._core.list_node, label_selector=selector or "")

    def jobs(self) -> dict[str, Object]:
        return self._by_job(self._batch.list_namespaced_job)

    def pods(self) -> dict[str, Object]:
        return self._by_job(self._core.list_namespaced_pod)

    def create(self, job: Object) -> None:
        """As a plain object, so that the server sees a key that the client does not know."""
        place = "batch", "v1", self.namespace, "jobs"
        self._ask(self._any.create_namespaced_custom_object, *place, job, field_validation="Strict")

    def delete(self, job: str) -> None:
        """Without a policy, a Job's pods would outlive it."""
        how = {"propagation_policy": "Background", "may_be_gone": True}
        self._ask(self._batch.delete_namespaced_job, job, self.namespace, **how)

    def log(self, pod: str) -> str:
        said = self._ask(self._core.read_namespaced_pod_log, pod, self.namespace)
        return said.decode(errors="replace")

    def _by_job(self, request: Callable[..., Any]) -> dict[str, Object]:
        found = self._list(request, self.namespace, label_selector=JOB_LABEL)
        return {one["metadata"]["labels"][JOB_LABEL]: one for one in found}

    def _list(self, request: Callable[..., Any], *arguments: str, **how: str) -> list[Object]:
        items: list[Object] = json.loads(self._ask(request, *arguments, **how))["items"]
        return items

    def _ask(self, request: Callable[..., Any], *arguments: object, **how: object) -> bytes:
        gone_is_fine = how.pop("may_be_gone", False)
        try:
            answer = request(*arguments, **how, _preload_content=False, _request_timeout=_PATIENCE)
            return bytes(answer.data)
        except client.ApiException as error:
            if gone_is_fine and error.status == _NOT_FOUND:
                return b""
            raise ClusterError(f"Kubernetes answered: {_message_of(error)}.") from error
        except HTTPError as error:
            why = getattr(error, "reason", error)
            raise ClusterError(f"Kubernetes at {self._server} gave no answer: {why}.") from error


def _message_of(error: Any) -> str:  # noqa: ANN401
    try:
        said = json.loads(error.body)["message"]
    except (ValueError, TypeError, KeyError):  # A proxy in front of the server has answered.
        said = f"{error.status} {error.reason}"
    return " ".join(str(said).split()).rstrip(".")


def read_pod_spec(file: Path) -> Object:
    try:
        spec = yaml.safe_load(read_text(file)) or {}
    except yaml.YAMLError as error:
        raise GpuxferError(f"{file}: {' '.join(str(error).split())}.") from error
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
    return spec


class PodChoices(NamedTuple):
    image: str
    gpu_resource: str
    spec: Object  # The user's additions.


def manifest(
    name: str, job: CheckJob, host: ClusterNode, pod: PodChoices, wait: timedelta
) -> Object:
    """Its pod meets the restricted Pod Security Standard."""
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


def _container(job: CheckJob, host: ClusterNode, pod: PodChoices) -> Object:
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
