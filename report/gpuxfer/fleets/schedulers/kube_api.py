"""Kubernetes's API. Objects are the API's own JSON."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from gpuxfer.fleets.schedulers.follower import ClusterError
from gpuxfer.model import GpuxferError

try:
    import yaml
    from kubernetes import client, config
    from urllib3.exceptions import HTTPError
except ModuleNotFoundError as missing:
    raise GpuxferError(
        "--kubernetes needs the Kubernetes client. Install it with `pip install kubernetes`."
    ) from missing

Object = dict[str, Any]
_Member = TypeVar("_Member")
JOB_LABEL = "gpuxfer-job"  # Its value is the Job's name.

_PATIENCE = (10, 60)  # To connect, and to be answered.
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_NOT_FOUND = 404
_PAUSES = (0.5, 2)  # In seconds, before a list is asked for again.


class _ForeignAnswerError(ClusterError):
    """Something else has answered in the server's place, such as a proxy's sign-in page."""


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
        request = self._any.create_namespaced_custom_object
        self._member("metadata", dict, self._ask(request, *place, job, field_validation="Strict"))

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
        def items() -> list[Object]:
            return self._member("items", list, self._ask(request, *arguments, **how))

        for pause in _PAUSES:
            with suppress(_ForeignAnswerError):
                return items()
            time.sleep(pause)
        return items()

    def _member(self, key: str, kind: type[_Member], answer: bytes) -> _Member:
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            if isinstance(found := json.loads(answer)[key], kind):
                return found
        raise self._foreign()

    def _foreign(self) -> ClusterError:
        return _ForeignAnswerError(
            f"The answer from {self._server} is not from Kubernetes, and may be a proxy's sign-in "
            "page. Check that `kubectl get nodes` works."
        )

    def _ask(self, request: Callable[..., Any], *arguments: object, **how: object) -> bytes:
        gone_is_fine = how.pop("may_be_gone", False)
        try:
            answer = request(*arguments, **how, _preload_content=False, _request_timeout=_PATIENCE)
            content = bytes(answer.data)
        except client.ApiException as error:
            if gone_is_fine and error.status == _NOT_FOUND:
                return b""
            raise ClusterError(f"Kubernetes answered: {_message_of(error)}.") from error
        except HTTPError as error:
            why = getattr(error, "reason", error)
            raise ClusterError(f"Kubernetes at {self._server} gave no answer: {why}.") from error
        if "html" in answer.headers.get("Content-Type", ""):
            raise self._foreign()
        return content


def _message_of(error: Any) -> str:  # noqa: ANN401
    try:
        said = json.loads(error.body)["message"]
    except (ValueError, TypeError, KeyError):  # A proxy in front of the server has answered.
        said = f"{error.status} {error.reason}"
    return " ".join(str(said).split()).rstrip(".")
