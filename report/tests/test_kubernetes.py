"""`gpuxfer fleet --kubernetes` and the Helm chart, on a real control plane with simulated nodes.

gpuxfer has only the rights that the chart gives it, in a namespace that enforces the restricted Pod
Security Standard.
"""

import gzip
import json
import signal
import subprocess
import sys
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count
from pathlib import Path

import pytest
import yaml

from gpuxfer.model import GpuxferError
from gpuxfer.store import run_file
from helpers import ROOT, free_ports, start, strict_json, until
from kube_cluster import (
    GPU,
    RUNNING,
    ControlPlane,
    Kubelets,
    first_container,
    needs_cluster_tools,
    path_of,
    terminated,
)

CHART = ROOT / "deploy" / "helm" / "gpuxfer"
IMAGE = "registry.example.org/gpuxfer:test"
ONE_SHARE = "Allocate failed: maximum request size for shared resources is 1; found 2"
NAMESPACES = (f"test{number}" for number in count())


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    made = ControlPlane(tmp_path_factory.mktemp("plane"))
    try:
        made.start()
        yield made
    finally:
        made.stop()


class Release:
    def __init__(self, plane, kubelets):
        self.plane, self.kubelets, self.namespace = plane, kubelets, next(NAMESPACES)
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        plane.ask(
            "POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace, "labels": labels}}
        )
        self.install()
        request = {"spec": {"expirationSeconds": 3600}}
        self.token = self.ask("POST", "serviceaccounts/nightly/token", request)["status"]["token"]

    def install(self, *values):
        place = ["nightly", CHART, f"--namespace={self.namespace}", f"--set=image={IMAGE}"]
        done = self.plane.helm("upgrade", "--install", *place, *values)
        assert done.returncode == 0, done.stderr

    def ask(self, method, path, body=None, api="api/v1"):
        return self.plane.ask(method, f"/{api}/namespaces/{self.namespace}/{path}", body)

    def start(self, cron_job, *more):
        """Its command, with the working folder for its volume."""
        for name, text in self.ask("GET", "configmaps/nightly")["data"].items():
            Path(name).write_text(text)
        job = self.ask("GET", f"cronjobs/{cron_job}", api="apis/batch/v1")["spec"]["jobTemplate"]
        arguments = first_container(job["spec"]["template"])["args"]
        return start(*(one.replace("/etc/gpuxfer/", "") for one in arguments), *more)

    def limit(self, hard):
        self.ask("POST", "resourcequotas", {"metadata": {"name": "few"}, "spec": {"hard": hard}})
        until(lambda: self.ask("GET", "resourcequotas/few")["status"].get("used"), "the quota")

    def left(self):
        jobs = self.ask("GET", "jobs", api="apis/batch/v1")["items"]
        return [*jobs, *self.ask("GET", "pods?labelSelector=gpuxfer-job")["items"]]


@pytest.fixture
def release(plane, tmp_path, monkeypatch):
    kubelets = Kubelets(plane, tmp_path / "kubelets")
    try:
        made = Release(plane, kubelets)
        monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig(made.token, made.namespace)))
        monkeypatch.delenv("GPUXFER_BENCH")
        yield made
    finally:
        kubelets.stop()


def sweep(*arguments):
    usual = ("--kubernetes", "--image", IMAGE, "--profile", "quick", "--format", "json")
    return start("fleet", *usual, *arguments)


def ended(process):
    out, err = process.communicate(timeout=180)
    assert out, err
    return process.returncode, strict_json(out)


def outcomes(report):
    return {node["host"]: (node["state"], node["verdict"]) for node in report["nodes"]}


def said_of(report, host):
    return " ".join(one["message"] for one in report["findings"] if one["host"] == host)


@needs_cluster_tools
def test_a_sweep_soaks_each_node_and_names_the_one_whose_link_drops(release):
    spell = {"from_seconds": 8, "until_seconds": 18, "gpu": 1, "changes": {"width": 8}}
    release.kubelets.add("gpu-good")
    release.kubelets.add("gpu-drops", spells=[spell])
    code, report = ended(sweep("--selector", "pool=gpu", "--soak", "25s"))
    assert (code, outcomes(report)) == (
        1,
        {"gpu-drops": ("measured", "regression"), "gpu-good": ("measured", "pass")},
    )
    assert "fell to x8" in said_of(report, "gpu-drops")
    assert report["bytes_verified"] > 10e12


@needs_cluster_tools
def test_a_sweep_names_the_bad_nodes_and_leaves_nothing_behind(release, gpuxfer):
    nodes, taint = release.kubelets, {"key": GPU, "effect": "NoSchedule"}
    nodes.add("gpu-good", spec={"taints": [taint]})
    nodes.add("gpu-narrow", gpus={"1": {"width": 8}})
    nodes.add("gpu-corrupt", "faulty/one_path_corrupts")
    nodes.add("gpu-none", has=0)
    nodes.add("other-pool")
    code, report = ended(sweep("--selector", "pool=gpu"))
    assert (code, outcomes(report)) == (
        3,
        {
            "gpu-corrupt": ("measured", "broken"),
            "gpu-narrow": ("measured", "regression"),
            "gpu-good": ("measured", "pass"),
        },
    )
    assert "ran at x8" in said_of(report, "gpu-narrow")
    assert "Kubernetes lists no GPU for them: gpu-none" in " ".join(report["notes"])
    drains = ["kubectl cordon gpu-corrupt", "kubectl cordon gpu-narrow", None]
    assert [node["drain"] for node in report["nodes"]] == drains
    assert not any(
        "unschedulable" in n["spec"] for n in release.plane.ask("GET", "/api/v1/nodes")["items"]
    )
    for pod in nodes.pods:
        assert first_container(pod)["resources"]["limits"] == {GPU: "2"}
    until(lambda: not release.left(), "the Jobs and their pods to go")

    again = gpuxfer("fleet", "gpuxfer-fleet")
    assert [node["drain"] for node in again.json["nodes"]] == drains
    (kept,) = Path("gpuxfer-fleet").glob("*/gpu-good/*/run.json.gz")
    assert gpuxfer("show", kept).json["host"] == "gpu-good"
    assert gpuxfer("baseline", "accept", kept.parents[1]).code == 0


@needs_cluster_tools
def test_each_way_of_giving_no_result_has_its_own_state(release):
    def waiting(reason):
        return {"phase": "Pending", "state": {"waiting": {"reason": reason, "message": "as told"}}}

    def disrupted(reason):
        target = {"type": "DisruptionTarget", "status": "True", "reason": reason}
        return terminated(143) | {"conditions": [target]}

    nodes = release.kubelets
    nodes.statuses = {
        "evicted": {"phase": "Failed", "reason": "Evicted", "message": "It was low on memory."},
        "drained": disrupted("EvictionByEvictionAPI"),
        "preempted": disrupted("PreemptionByScheduler"),
        "oom": terminated(137, "OOMKilled"),
        "unpullable": waiting("ImagePullBackOff"),
        "creating": waiting("ContainerCreating"),
        "rejected": {"phase": "Failed", "reason": "UnexpectedAdmissionError"},
        "mps": {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": ONE_SHARE},
        "outrun": {"phase": "Failed", "reason": f"OutOf{GPU}"},
        "crashed": terminated(127),
        **dict.fromkeys(("hung", "dying", "deleted", "busy"), RUNNING),
    }
    for name in nodes.statuses:
        nodes.add(name)
    nodes.add("tainted", spec={"taints": [{"key": "team", "effect": "NoSchedule"}]})
    nodes.add("cordoned", spec={"unschedulable": True})
    nodes.add("short", offers=1)
    nodes.add("lost")
    nodes.lose("lost")
    holder = {"name": "job", "image": "job", "resources": {"limits": {GPU: "1"}}}
    pod = {"metadata": {"name": "job"}, "spec": {"nodeName": "busy", "containers": [holder]}}
    until(
        lambda: release.plane.ask("GET", "/api/v1/namespaces/default/serviceaccounts")["items"],
        "an account",
    )
    release.plane.ask("POST", "/api/v1/namespaces/default/pods", pod)

    running = sweep("--wait", "25s", "--time-limit", "25s")
    until(lambda: nodes.pod_on("dying") and nodes.pod_on("deleted"), "the pods")
    nodes.lose("dying")
    release.plane.ask("DELETE", path_of(nodes.pod_on("deleted")))
    code, report = ended(running)
    wanted = {
        "evicted": ("evicted", "no_verdict", "low on memory"),
        "drained": ("evicted", "no_verdict", "EvictionByEvictionAPI"),
        "deleted": ("evicted", "no_verdict", "was deleted"),
        "preempted": ("preempted", "no_verdict", "PreemptionByScheduler"),
        "oom": ("oom_killed", "no_verdict", "ran out of memory"),
        "unpullable": ("unpullable", "no_verdict", "ImagePullBackOff: as told"),
        "rejected": (
            "refused",
            "no_verdict",
            "scheduler refused the job: UnexpectedAdmissionError",
        ),
        "crashed": ("silent", "no_verdict", "ended with status 127"),
        "hung": ("hung", "broken", "still running"),
        "dying": ("died", "broken", "NodeStatusUnknown"),
        "lost": ("down", "broken", "not ready"),
        "cordoned": ("out_of_service", "no_verdict", "cordoned"),
        "mps": ("shared", "no_verdict", "GPUs are shared between pods"),
        "short": ("down", "broken", "offers 1 of 2"),
        "busy": ("busy", "no_verdict", "other pods hold"),
        "outrun": ("busy", "no_verdict", "OutOf"),
        "creating": ("pending", "no_verdict", "ContainerCreating"),
        "tainted": ("pending", "no_verdict", "untolerated taint"),
    }
    assert (code, outcomes(report)) == (3, {host: one[:2] for host, one in wanted.items()})
    assert [host for host, one in wanted.items() if one[2] not in said_of(report, host)] == []
    assert [node["host"] for node in report["nodes"] if node["drain"]] == ["hung"]
    until(lambda: not release.left(), "the Jobs and their pods to go")


@needs_cluster_tools
def test_only_news_keeps_a_sweep_from_passing(release):
    nodes, slices = release.kubelets, {f"{GPU}.replicas": "4"}
    nodes.add("gpu-1")
    nodes.add("gpu-sliced", has=8, labels=slices)
    nodes.add("gpu-repair", spec={"unschedulable": True})
    nodes.lose("gpu-repair")
    nodes.add("gpu-drained")
    nodes.statuses["gpu-drained"] = RUNNING
    nodes.add("gpu-mig", has=0, resources={GPU: "0", "nvidia.com/mig-1g.10gb": "7"})
    nodes.add("cpu-1", has=0)
    nodes.lose("cpu-1")
    running = sweep("--modes=h2d_pinned")
    until(lambda: nodes.pod_on("gpu-drained"), "the pod")
    nodes.cordon("gpu-drained")
    release.plane.ask("DELETE", path_of(nodes.pod_on("gpu-drained")))
    code, report = ended(running)
    passed, out = ("measured", "pass"), ("out_of_service", "no_verdict")
    assert (code, outcomes(report)) == (
        0,
        {"gpu-1": passed, "gpu-sliced": passed, "gpu-repair": out, "gpu-drained": out},
    )
    assert first_container(nodes.pod_on("gpu-sliced"))["resources"]["limits"] == {GPU: "8"}

    nodes.add("gpu-short", has=4)
    nodes.add("gpu-unborn", has=0)
    nodes.lose("gpu-unborn")
    asked = ("--selector=pool=gpu", "--exclude=gpu-sliced", "--modes=h2d_pinned")
    code, report = ended(sweep(*asked))
    assert outcomes(report)["gpu-short"] == ("measured", "no_verdict")
    assert (code, outcomes(report)["gpu-unborn"]) == (3, ("down", "broken"))
    assert not any(node["drain"] for node in report["nodes"])


@needs_cluster_tools
@pytest.mark.parametrize("counted", ["count/jobs.batch", "pods"])
def test_a_quota_makes_the_nodes_take_turns(release, counted):
    release.limit({counted: "1"})
    for name in ("n1", "n2"):
        release.kubelets.add(name)
    code, report = ended(sweep("--modes=h2d_pinned"))
    assert (code, set(outcomes(report).values())) == (0, {("measured", "pass")})


PAIRS = ("--network", "--sizes=256MiB", "--processes=1")


@needs_cluster_tools
@pytest.mark.parametrize("counted", ["count/jobs.batch", "pods"])
def test_pairs_do_not_wait_for_each_other_under_a_quota(release, counted):
    release.limit({counted: "2"})
    for name in "abcd":
        release.kubelets.add(name, count=1, has=1)
    code, report = ended(sweep(*PAIRS))
    assert (code, [pair["outcome"] for pair in report["pairs"]]) == (0, ["healthy"] * 6)


@needs_cluster_tools
def test_pairs_of_pods_name_the_slow_node(release, gpuxfer):
    nodes = release.kubelets
    for name in ("n1", "n2", "n4"):
        nodes.add(name, count=1, has=1)
    nodes.add("n3", count=1, has=1, faults=[{"effect": "slow", "factor": 1.3, "path": "network"}])
    nodes.add("n5", count=1, has=1, spec={"unschedulable": True})
    rdma = {"metadata": {"annotations": {"k8s.v1.cni.cncf.io/networks": "ib"}}}
    values = {"networkSchedule": "23 5 * * 0", "podSpec": rdma, "extraArgs": ["--processes=2"]}
    Path("values.yaml").write_text(json.dumps(values))
    release.install("--values=values.yaml")
    code, report = ended(release.start("nightly-network", "--format=json"))
    faults = [(f["host"], f["cause"]) for f in report["findings"] if f["kind"] != "warning"]
    assert (code, faults) == (1, [("n3", "network_slow")])
    assert outcomes(report)["n5"] == ("out_of_service", "no_verdict")
    assert [node["drain"] for node in report["nodes"] if node["drain"]] == ["kubectl cordon n3"]
    assert len(nodes.pods) == 2 * len(report["pairs"]) >= 8
    for pod in nodes.pods:
        assert pod["metadata"]["annotations"] == rdma["metadata"]["annotations"]
        assert all("emptyDir" in volume for volume in pod["spec"]["volumes"])
    keys = {v["value"] for p in nodes.pods for v in first_container(p)["env"] if "KEY" in v["name"]}
    stored = b"".join(f.read_bytes() for f in Path("pairs").rglob("*") if f.is_file())
    assert (len(keys), any(key.encode() in stored for key in keys)) == (len(nodes.pods) / 2, False)
    until(lambda: not release.left(), "the Jobs and their pods to go")
    assert gpuxfer("fleet", "pairs").json["nodes"] == report["nodes"]
    assert "n3 and n4" in Path("latest/network/report.html").read_text()


@needs_cluster_tools
def test_what_the_cluster_does_to_a_pair_is_no_fault_of_its_nodes(release):
    nodes = release.kubelets
    pulling = {"phase": "Pending", "state": {"waiting": {"reason": "InvalidImageName"}}}
    nodes.statuses = {"n2": {"phase": "Failed", "reason": "Evicted"}, "n3": pulling, "n6": RUNNING}
    for number in range(1, 9):
        nodes.add(f"n{number}", count=1, has=1)
    running = sweep(*PAIRS)
    until(lambda: nodes.pod_on("n6"), "the second pod of a pair")
    nodes.cordon("n6")
    release.plane.ask("DELETE", path_of(nodes.pod_on("n6")))
    code, report = ended(running)
    assert (code, [node["host"] for node in report["nodes"] if node["drain"]]) == (4, [])
    others = {host: one for host, one in outcomes(report).items() if one[0] != "measured"}
    assert {host: state for host, (state, _) in others.items()} == {
        "n2": "evicted",
        "n3": "unpullable",
        "n6": "out_of_service",
    }
    assert "on n3, InvalidImageName" in said_of(report, "n3")
    until(lambda: not release.left(), "the Jobs and their pods to go")


@needs_cluster_tools
def test_pods_that_cannot_reach_each_other_blame_no_node(release):
    nodes = release.kubelets
    nodes.statuses["n1"] = RUNNING  # So nothing listens at its address.
    for name in ("n1", "n2"):
        nodes.add(name, count=1, has=1)
    running = sweep(*PAIRS, "--deadline=1")
    code, report = ended(running)
    assert (code, set(outcomes(report).values())) == (4, {("silent", "no_verdict")})
    assert "A NetworkPolicy must let" in said_of(report, "n2")

    nodes.statuses["n2"] = RUNNING
    nodes.pods.clear()
    running = sweep(*PAIRS)
    until(lambda: nodes.pod_on("n2"), "the second pod")
    running.kill()
    running.communicate()
    nodes.statuses.clear()
    assert "cancelled 1 job" in " ".join(ended(sweep(*PAIRS))[1]["notes"])
    until(lambda: not release.left(), "the Jobs of both sweeps to go")


@needs_cluster_tools
def test_an_interrupt_deletes_the_jobs_and_a_kill_leaves_them_to_the_next_sweep(release):
    nodes = release.kubelets
    nodes.add("n1")
    nodes.statuses["n1"] = RUNNING
    running = sweep()
    until(lambda: nodes.pods, "the pod")
    running.send_signal(signal.SIGINT)
    assert outcomes(ended(running)[1]) == {"n1": ("cancelled", "no_verdict")}
    until(lambda: not release.left(), "the Job and its pod to go")

    nodes.statuses.clear()
    running = sweep()
    until(lambda: '"open": true' in next(Path().glob("*/*/sweep.state")).read_text(), "the Job")
    running.kill()
    running.communicate()
    assert outcomes(ended(sweep())[1]) == {"n1": ("measured", "no_verdict")}
    assert len(nodes.pods) == 2
    until(lambda: not release.left(), "the Job and its pod to go")

    nodes.statuses["n1"] = RUNNING
    running = sweep()
    until(lambda: len(nodes.pods) == 3, "the pod of a new sweep")
    until(lambda: '"open": true' in max(Path().glob("*/*/sweep.state")).read_text(), "the Job")
    running.kill()
    running.communicate()
    nodes.statuses.clear()
    assert "cancelled 1 job" in " ".join(ended(sweep("--fresh"))[1]["notes"])
    until(lambda: not release.left(), "the Jobs of both sweeps to go")


@needs_cluster_tools
def test_what_the_cluster_refuses_is_one_message(release, gpuxfer):
    release.kubelets.add("n1")
    Path("typo.yaml").write_text("toleration: []")
    for arguments, told in (
        (["--namespace", "default"], "cannot list resource"),
        (["--selector", "pool=none"], f"no {GPU} in the nodes that match pool=none"),
        (["--selector", "a b"], "Kubernetes answered"),
        (["--nodes", "n[1-2]"], "not in the cluster: n2"),
        (["--pod-spec", "typo.yaml"], 'unknown field "spec.template.spec.toleration"'),
    ):
        reply = gpuxfer("fleet", "--kubernetes", "--image", IMAGE, *arguments)
        assert (reply.code, told in reply.err, reply.err.count("\n")) == (2, True, 1), reply.err
    assert release.left() == []


@needs_cluster_tools
def test_the_chart_s_nightly_job_checks_the_nodes_and_keeps_their_history(release, gpuxfer):
    values = {
        "profile": "quick",
        "keep": 2,
        "viewer": {"enabled": True},
        "config": "[expect]\npcie_generation = 6\n",
        "imagePullSecrets": [{"name": "registry"}],
        "podSpec": {"tolerations": [{"key": "team", "operator": "Exists"}]},
    }
    Path("values.yaml").write_text(json.dumps(values))
    release.install("--values=values.yaml")
    release.kubelets.add("n1", spec={"taints": [{"key": "team", "effect": "NoSchedule"}]})
    nightly = release.ask("GET", "cronjobs/nightly", api="apis/batch/v1")["spec"]["jobTemplate"]
    viewer = release.ask("GET", "deployments/nightly", api="apis/apps/v1")
    until(lambda: len(release.ask("GET", "serviceaccounts")["items"]) == 2, "the default account")
    for owner in (nightly, viewer):  # The server refuses a pod that is not restricted.
        pod = {"metadata": {"name": "tried"}, "spec": owner["spec"]["template"]["spec"]}
        release.ask("POST", "pods?dryRun=All", pod)

    for _ in range(3):
        night = release.start("nightly")
        out, err = night.communicate(timeout=120)
        assert (night.returncode, "kubectl cordon n1" in out) == (1, True), out + err
    assert len([*Path("sweeps").glob("*/n1/*/run.json.gz")]) == 2
    assert gpuxfer("trend", "sweeps").json["histories"][0]["runs"] == 2
    assert release.kubelets.pods[0]["spec"]["imagePullSecrets"] == values["imagePullSecrets"]

    template, port, pod_address = viewer["spec"]["template"], next(free_ports()), "127.0.0.2"
    container = first_container(template)
    variables = {one["name"]: one.get("valueFrom") for one in container["env"]}
    assert container["args"] == ["$(POD_IP)", "8000"]
    assert variables["POD_IP"]["fieldRef"]["fieldPath"] == "status.podIP"

    def get(address, path):
        connection = HTTPConnection(address, port)
        connection.request("GET", path)
        return connection.getresponse()

    command = [sys.executable, *container["command"][1:], pod_address, str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            answer = get(pod_address, template["metadata"]["annotations"]["prometheus.io/path"])
            assert answer.headers["Content-Type"] == "text/plain"
            verdict = b'gpuxfer_verdict{host="n1",simulated="true",verdict="regression"} 1'
            assert verdict in answer.read()
            for path in ("/", "/latest/report.html", "/latest/report.prom/../report.html"):
                assert (get(pod_address, path).status, get("127.0.0.1", path).status) == (404, 200)
            with pytest.raises(ConnectionRefusedError):
                get("127.0.0.3", "/")
        finally:
            server.kill()

    assert release.plane.helm("uninstall", "nightly", "-n", release.namespace).returncode == 0
    (claim,) = release.ask("GET", "persistentvolumeclaims")["items"]
    assert "deletionTimestamp" not in claim["metadata"]


@needs_cluster_tools
def test_the_init_container_stops_a_job_only_on_a_bad_node(release):
    job = yaml.safe_load((ROOT / "deploy/kubernetes/health-init-container.yaml").read_text())
    release.ask("POST", "jobs?dryRun=All&fieldValidation=Strict", job, api="apis/batch/v1")
    until(lambda: len(release.ask("GET", "serviceaccounts")["items"]) == 2, "the default account")
    pod = job["spec"]["template"]
    release.ask("POST", "pods?dryRun=All", {"metadata": {"name": "tried"}, **pod})
    machines = {
        "good": "healthy/one_gpu",
        "bad": "faulty/link_slow",
        "shared": "faulty/other_process",
    }
    codes = {}
    for node, machine in machines.items():
        release.kubelets.add(node, machine)
        codes[node] = release.kubelets.run(first_container(pod), node, f"on-{node}").wait()
    assert codes == {"good": 0, "bad": 1, "shared": 0}


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--kubernetes"], "needs --image"),
        (["--kubernetes", "--image=a", "--partition=gpu"], "--partition is for Slurm"),
        (["--nodes=n1", "--selector=a=b"], "--selector applies only with --kubernetes"),
        ([".", "--kubernetes"], "--kubernetes does not apply"),
        (["--kubernetes", "--image=a"], "absent does not say how to reach Kubernetes"),
        (
            ["--kubernetes", "--image=a", "--pod-spec=list.yaml"],
            "list.yaml: the file must contain keys",
        ),
    ],
)
def test_wrong_usage(gpuxfer, monkeypatch, arguments, told):
    monkeypatch.setenv("KUBECONFIG", "absent")
    Path("list.yaml").write_text("- a")
    reply = gpuxfer("fleet", *arguments)
    assert (reply.code, told in reply.err) == (2, True), reply.err


def test_a_server_that_does_not_answer(gpuxfer, monkeypatch, tmp_path):
    plane = ControlPlane(tmp_path)
    plane.server = f"http://127.0.0.1:{next(free_ports())}"
    monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig("token", "default")))
    reply = gpuxfer("fleet", "--kubernetes", "--image=a")
    assert (reply.code, f"{plane.server} gave no answer" in reply.err) == (2, True), reply.err


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("a: " + "[" * 600 + "]" * 600, "nested more than 32 levels"),
        ("a: &a [*a]", "nested more than 32 levels"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "20,000 values",
        ),
        ("#" * 200_000, "128 KiB"),
        ("nodeSelector: {since: 2026-01-01}", "put the value 2026-01-01 in quotes"),
        ("a: 2026-13-01", "month must be"),
        ("metadata: [a]", "`metadata` must have keys"),
    ],
    ids=range(7),
)
def test_wrong_usage_in_a_pod_spec(gpuxfer, text, told):
    Path("pod.yaml").write_text(text)
    reply = gpuxfer("fleet", "--kubernetes", "--image=a", "--pod-spec=pod.yaml")
    assert (reply.code, told in reply.err, reply.err.count("\n")) == (2, True, 1), reply.err


@pytest.mark.parametrize(
    ("kind", "page"), [("text/html", b"<html>"), ("text/plain", b"Sign in"), ("", b'{"items": 1}')]
)
def test_a_server_that_does_not_answer_as_kubernetes_is_asked_again(
    gpuxfer, monkeypatch, tmp_path, kind, page
):
    answers = []

    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            its_kind, body = answers.pop(0) if answers else (kind, page)
            self.send_response(200)
            self.send_header("Content-Type", its_kind)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    monkeypatch.setattr("gpuxfer.fleets.schedulers.kube_api._PAUSES", (0, 0))
    with HTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        plane = ControlPlane(tmp_path)
        plane.server = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig("token", "default")))
        always = gpuxfer("fleet", "--kubernetes", "--image=a")
        answers += [(kind, page), ("application/json", b'{"items": []}')]
        once = gpuxfer("fleet", "--kubernetes", "--image=a")
        server.shutdown()
    assert (always.code, "is not from Kubernetes" in always.err) == (2, True), always.err
    assert f"There is no {GPU} in the cluster" in once.err


def test_a_run_comes_whole_through_a_log_or_not_at_all(released):
    file = released / "runs/pcie_4.json"
    lines = run_file.lines_of(file)
    log = "".join(f"{line}\nwarning\n" for line in lines)
    assert gzip.decompress(run_file.gzipped_run_in(log)) == file.read_bytes()
    assert run_file.without_the_run(log) == "warning\n" * len(lines)
    for kept in (lines[1:], lines[:-1], [*lines[:-1], lines[-1][:-1]]):
        with pytest.raises(GpuxferError, match="The log is incomplete"):
            run_file.gzipped_run_in("\n".join(kept))
