"""A real Kubernetes control plane on loopback, and a stand-in for the kubelets.

etcd, the API server, the scheduler and the controllers are Kubernetes's own. The stand-in runs each
container's command as a process on a simulated machine, and reports as a kubelet does. Each pod has
a folder and a loopback address of its own.
"""

import json
import os
import random
import re
import ssl
import subprocess
import threading
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from urllib.error import HTTPError

import pytest

from helpers import MACHINES, ROOT, SIM, free_ports, launcher, until

TOOLS = ROOT / "build" / "cluster-tools" / "bin"
GPU = "nvidia.com/gpu"
ADMIN = "admin"


def needs_cluster_tools(test):
    absent = pytest.mark.skipif(
        not TOOLS.is_dir(), reason=f"{TOOLS} is absent; ci/test.sh slow makes it"
    )
    return pytest.mark.compiled(absent(test))


class ControlPlane:
    def __init__(self, folder):
        self.folder, self._daemons = folder, []
        self.key, self.certificate = folder / "key.pem", folder / "certificate.pem"

    def start(self):
        subprocess.run(
            [
                *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"),
                *("-addext", "subjectAltName=IP:127.0.0.1"),
                *("-keyout", self.key, "-out", self.certificate),
            ],
            check=True,
            capture_output=True,
        )
        etcd, peer, self.port = islice(free_ports(), 3)
        etcd, peer = (f"http://127.0.0.1:{port}" for port in (etcd, peer))
        self.server = f"https://127.0.0.1:{self.port}"
        self._tls = ssl.create_default_context(cafile=self.certificate)
        (self.folder / "tokens").write_text(f"{ADMIN},{ADMIN},1,system:masters\n")
        self._daemon(
            "etcd",
            listen_client_urls=etcd,
            advertise_client_urls=etcd,
            listen_peer_urls=peer,
            initial_advertise_peer_urls=peer,
            initial_cluster=f"default={peer}",
        )
        self._daemon(
            "kube-apiserver",
            etcd_servers=etcd,
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            secure_port=self.port,
            endpoint_reconciler_type="none",
            tls_cert_file=self.certificate,
            tls_private_key_file=self.key,
            token_auth_file="tokens",
            authorization_mode="RBAC",
            service_account_issuer=self.server,
            service_account_key_file=self.key,
            service_account_signing_key_file=self.key,
            kubelet_preferred_address_types="InternalIP",
            # No controller here would take that taint off a new node.
            disable_admission_plugins="TaintNodesByCondition",
        )
        until(self._is_ready, "the API server")
        self.admin = self.kubeconfig(ADMIN, "default")
        usual = {"kubeconfig": self.admin, "secure_port": 0, "leader_elect": "false"}
        self._daemon("kube-scheduler", **usual)
        controllers = "job,garbagecollector,serviceaccount,resourcequota"
        self._daemon("kube-controller-manager", controllers=controllers, **usual)

    def stop(self):
        for daemon in self._daemons:
            daemon.kill()
            daemon.wait()

    def _daemon(self, name, **flags):
        command = [TOOLS / name, *(f"--{k.replace('_', '-')}={v}" for k, v in flags.items())]
        with (self.folder / f"{name}.log").open("w") as log:
            self._daemons.append(subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log))

    def _is_ready(self):
        with suppress(OSError):
            return self.ask("GET", "/api/v1/namespaces/default")

    def ask(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {ADMIN}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.server + path, data, headers, method=method)
        secure = urllib.request.HTTPSHandler(context=self._tls)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), secure)
        with opener.open(request, timeout=30) as answer:
            return json.load(answer)

    def kubeconfig(self, token, namespace):
        cluster = {"server": self.server, "certificate-authority": str(self.certificate)}
        context = {"cluster": "test", "user": "test", "namespace": namespace}
        parts = {"cluster": cluster, "user": {"token": token}, "context": context}
        content = {f"{kind}s": [{"name": "test", kind: part}] for kind, part in parts.items()}
        path = self.folder / f"{namespace}.kubeconfig"
        path.write_text(json.dumps({**content, "current-context": "test"}))
        return path

    def helm(self, *arguments):
        homes = {f"HELM_{kind}_HOME": str(self.folder) for kind in ("CACHE", "CONFIG", "DATA")}
        environment = {**os.environ, **homes, "KUBECONFIG": str(self.admin)}
        command = [TOOLS / "helm", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)


class Kubelets:
    """`statuses` gives nodes on which a pod is not run, and is only given that status."""

    def __init__(self, plane, folder):
        self._plane, self._folder = plane, folder
        self._processes, self._begun, self._stop = {}, set(), threading.Event()
        self.statuses, self.pods, self.nodes = {}, [], []
        self._network = "127.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 2))
        launcher(folder / "bin" / "gpuxfer")

        class Logs(BaseHTTPRequestHandler):
            def do_GET(self):
                log = folder / self.path.split("/")[3] / "log"
                self.send_response(200)
                self.end_headers()
                self.wfile.write(log.read_bytes() if log.exists() else b"")

            def log_message(self, *_):
                pass

        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(plane.certificate, plane.key)
        self._logs = ThreadingHTTPServer(("127.0.0.1", 0), Logs)
        self._logs.socket = tls.wrap_socket(self._logs.socket, server_side=True)
        self._threads = [threading.Thread(target=f) for f in (self._logs.serve_forever, self._work)]
        for thread in self._threads:
            thread.start()

    def stop(self):
        for pod in self._plane.ask("GET", "/api/v1/pods")["items"]:
            self._remove(pod)
        self._stop.set()
        self._logs.shutdown()
        for thread in self._threads:
            thread.join()
        self._logs.server_close()
        for process in self._processes.values():
            process.kill()
            process.wait()
        for node in self.nodes:
            self._plane.ask("DELETE", f"/api/v1/nodes/{node}")

    def add(self, name, machine="healthy/pcie_pair", *, has=2, offers=None, spec=None, **changes):
        labels, others = changes.pop("labels", {}), changes.pop("resources", {})
        described = json.loads((MACHINES / f"{machine}.json").read_text())
        (self._folder / f"{name}.sim").write_text(
            json.dumps(described | {"serial": name} | changes)
        )
        usual = {"cpu": "8", "memory": "64Gi", "pods": "110", **others}
        status = {
            "capacity": usual | ({GPU: str(has)} if has else {}),
            "allocatable": usual | ({GPU: str(offers or has)} if has else {}),
            "conditions": [{"type": "Ready", "status": "True"}],
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._logs.server_port}},
        }
        metadata = {"name": name, "labels": {"pool": name.partition("-")[0], **labels}}
        node = {"metadata": metadata, "spec": spec or {}, "status": status}
        self._plane.ask("POST", "/api/v1/nodes", node)
        self.nodes.append(name)

    def lose(self, node):
        lost = {"type": "Ready", "status": "Unknown", "reason": "NodeStatusUnknown"}
        self._plane.ask("PATCH", f"/api/v1/nodes/{node}/status", {"status": {"conditions": [lost]}})

    def cordon(self, node, cordoned=True):
        self._plane.ask("PATCH", f"/api/v1/nodes/{node}", {"spec": {"unschedulable": cordoned}})

    def pod_on(self, node):
        return next((pod for pod in self.pods if pod["spec"]["nodeName"] == node), None)

    def _work(self):
        while not self._stop.wait(0.2):
            for pod in self._plane.ask("GET", "/api/v1/pods")["items"]:
                with suppress(HTTPError):  # It has been deleted meanwhile.
                    self._attend(pod)

    def _attend(self, pod):
        name, node = pod["metadata"]["name"], pod["spec"].get("nodeName")
        if "deletionTimestamp" in pod["metadata"]:
            self._remove(pod)
        elif node and name not in self._begun:
            self._begun.add(name)
            address = f"{self._network}.{len(self._begun)}"
            if node not in self.statuses:
                self._processes[name] = self.run(first_container(pod), node, name, address)
            self._report(pod, {**self.statuses.get(node, RUNNING), "podIP": address})
            self.pods.append(pod)
        elif name in self._processes and self._processes[name].poll() is not None:
            self._report(pod, terminated(self._processes.pop(name).returncode))

    def run(self, container, node, name, address=""):
        (folder := self._folder / name).mkdir()
        fields = {"spec.nodeName": node, "status.podIP": address}
        environment = {
            one["name"]: one.get("value") or fields[one["valueFrom"]["fieldRef"]["fieldPath"]]
            for one in container["env"]
        }
        environment |= {
            "PATH": f"{self._folder / 'bin'}:{os.environ['PATH']}",
            "HOME": str(folder),
            "GPUXFER_BENCH": str(SIM),
            "GPUXFER_LOCK": str(folder / "lock"),
            "GPUXFER_SIM_MACHINE": str(self._folder / f"{node}.sim"),
        }
        command = [
            re.sub(
                r"\$\$|\$\((\w+)\)",
                lambda at: environment.get(at[1], at[0]) if at[1] else "$",
                word,
            )
            for word in (*container["command"], *container.get("args", []))
        ]
        with (folder / "log").open("w") as log:
            return subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)

    def _report(self, pod, status):
        status, container = dict(status), first_container(pod)
        if state := status.pop("state", None):
            known = {"name": container["name"], "image": container["image"], "imageID": ""}
            status["containerStatuses"] = [{**known, "ready": False, "state": state}]
        self._plane.ask("PATCH", f"{path_of(pod)}/status", {"status": status})

    def _remove(self, pod):
        if process := self._processes.get(pod["metadata"]["name"]):
            process.terminate()
        with suppress(HTTPError):
            self._plane.ask("DELETE", f"{path_of(pod)}?gracePeriodSeconds=0")


RUNNING = {"phase": "Running", "state": {"running": {}}}


def terminated(code, reason=None):
    ended = {"exitCode": code, "reason": reason or ("Error" if code else "Completed")}
    return {"phase": "Failed" if code else "Succeeded", "state": {"terminated": ended}}


def first_container(pod):
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]][0]


def path_of(pod):
    return "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])
