"""gpuxfer's own collectives on one simulated machine."""

import json
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import gpuxfer as api
import several_gpus
from gpuxfer.measuring.bench import nccl_of_this_python
from gpuxfer.model.traits import traits_of
from helpers import ROOT, SIM, strict_json

FOUR = {"count": 4}
SLOWER = {"slowdown": 1.3}


@pytest.fixture
def four(machine, check):
    """Four GPUs on NVSwitches, with a baseline."""
    machine("healthy/nvswitch_8", **FOUR)
    assert check("--init", "--no-report").code == 0

    def changed(*arguments, **changes):
        machine("healthy/nvswitch_8", **(FOUR | changes))
        return check("--no-report", *arguments)

    return changed


def of_nccl(reply):
    (finding,) = reply.findings(mode="nccl_all_reduce")
    return finding


def library(path, **spec):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(spec))
    return path


def test_results_have_the_bus_bandwidth_and_the_run_has_the_library(gpuxfer, machine, monkeypatch):
    machine("healthy/nvswitch_8", **FOUR)
    for name in ("NCCL_ALGO", "NCCL_VERSION", "NCCL_DEBUG"):
        monkeypatch.setenv(name, "Ring")
    monkeypatch.setenv("NCCL_DEBUG_FILE", "own.log")
    own = library("own/libnccl.so.2", version=2804)
    reply = gpuxfer("run", "-o", "run.json", "--modes=nccl_*", "--sizes=1GiB", "--nccl", own)
    factors = {r["mode"][5:]: r["bus_gb_per_s"] / r["gb_per_s"] for r in reply.json["results"]}
    assert factors == pytest.approx(
        {"all_reduce": 1.5}
        | dict.fromkeys(("all_gather", "reduce_scatter", "all_to_all"), 0.75)
        | dict.fromkeys(("broadcast", "reduce", "send_recv"), 1)
    )
    nccl = api.load("run.json").machine.nccl
    assert (nccl.version, nccl.path) == ("2.8.4", "libnccl.so.2")
    assert (nccl.variables, nccl.nvls, nccl.peer_access) == ({"NCCL_ALGO": "Ring"}, True, True)
    assert "nvls channels" in Path("own.log").read_text()


def test_slow_nccl_is_told_from_a_slow_link(four):
    itself = four(nccl=SLOWER)
    assert (itself.code, len(itself.findings()), of_nccl(itself)["cause"]) == (1, 1, "nccl_slow")
    assert "the links are healthy" in of_nccl(itself)["message"]
    upgrade = {"version": 23007}
    assert of_nccl(four(nccl=SLOWER | upgrade))["cause"] == "nccl_change"

    slow = [{"effect": "slow", "factor": 1.4, "path": "peer", "gpus": [2]}]
    link = of_nccl(four(faults=slow, nccl=upgrade))
    assert (link["cause"], link["devices"]) == (None, ["gpu2"])
    assert "the fault is in a link and not in NCCL" in link["message"]
    down = of_nccl(four(gpus={"1": {"nvlinks_down": 9}}))
    assert (down["cause"], down["devices"]) == ("nvlink_down", ["gpu1"])


def test_a_fall_back_from_nvls_or_from_peer_access_is_named(machine, gpuxfer, monkeypatch):
    asked = ("check", "--no-report", "--modes=nccl_all_reduce", "--profile=quick")
    machine("healthy/nvswitch_8")
    assert gpuxfer(*asked, "--init").code == 0
    machine("healthy/nvswitch_8", nccl={"nvls": False})
    assert of_nccl(gpuxfer(*asked))["cause"] == "nccl_without_nvls"
    monkeypatch.setenv("NCCL_P2P_DISABLE", "1")
    reply = gpuxfer(*asked)
    assert of_nccl(reply)["cause"] == "nccl_without_peer_access"
    assert {"fact": "NCCL_P2P_DISABLE", "was": "unset", "now": "1"} in reply.json["differences"]


def test_health_holds_an_all_reduce_to_the_nvlinks(machine, gpuxfer, monkeypatch):
    machine("healthy/nvswitch_8", **FOUR)
    (path,) = (p for p in gpuxfer("health").json["paths"] if p["mode"] == "nccl_all_reduce")
    assert (path["status"], path["bytes"]) == ("ok", 2**28)
    machine("healthy/nvswitch_8", **FOUR, nccl={"slowdown": 2})
    reply = gpuxfer("health")
    assert (reply.code, of_nccl(reply)["kind"], of_nccl(reply)["cause"]) == (
        1,
        "unhealthy",
        "nccl_slow",
    )
    machine("healthy/nvswitch_8", **FOUR)
    monkeypatch.setenv("NCCL_P2P_DISABLE", "1")
    assert of_nccl(gpuxfer("health"))["cause"] == "nccl_without_peer_access"


def test_without_nccl_the_modes_are_skipped_and_a_baseline_with_them_exits_5(four, gpuxfer):
    reply = four(nccl={"version": 0})
    assert (reply.code, of_nccl(reply)["kind"], of_nccl(reply)["cause"]) == (
        5,
        "missing",
        "no_nccl",
    )
    health = gpuxfer("health")
    assert (health.code, health.json["skipped"][0]["cause"]) == (0, "no_nccl")
    assert any("pip install nvidia-nccl-cu12" in note for note in health.json["notes"])
    alone = gpuxfer("run", "--modes=nccl_*")
    assert (alone.code, len(alone.findings(cause="no_nccl"))) == (5, 1)
    Path("gpuxfer.toml").write_text("[expect]\nbus_gb_per_s.nccl_all_reduce = 300")
    assert gpuxfer("health").code == 5


@pytest.mark.parametrize("devices", ["0", "0,2"])
def test_some_of_the_gpus_are_not_held_against_all(four, devices):
    Path("gpuxfer.toml").write_text("[expect]\nbus_gb_per_s.nccl_all_reduce = 9999")
    assert four("--devices", devices).code == 0


def test_a_busy_host_is_no_regression_where_nccl_goes_through_its_memory(machine, check):
    machine("healthy/pair_without_peer_access")
    assert check("--init", "--no-report").code == 0
    machine("healthy/pair_without_peer_access", other_cpus=12, memory_slowdown=2.4)
    reply = check("--no-report")
    assert (reply.code, of_nccl(reply)["cause"]) == (4, "host_busy")


def test_a_hang_ends_at_the_deadline_with_the_communicator_aborted(machine):
    machine(
        "healthy/nvlink_pair", faults=[{"effect": "hang", "engine": "nccl", "from_bytes": 9999}]
    )
    asked = ["--modes=d2d_memcpy,nccl_reduce", "--sizes=4KiB,1MiB", "--deadline=1"]
    done = subprocess.run([SIM, *asked, "--benchmark_format=json"], capture_output=True, text=True)
    written = strict_json(done.stdout)
    assert (done.returncode, done.stderr.count("aborted a rank")) == (3, 2)
    assert (len(written["benchmarks"]), written["gpuxfer"]["failures"][0]["kind"]) == (5, "hang")


@pytest.mark.parametrize(
    "trouble",
    [
        {"nccl": {"start_error": 2}},
        {"faults": [{"effect": "error", "engine": "nccl", "code": 2, "from_bytes": 2**20}]},
    ],
)
def test_an_error_of_nccl_is_broken_and_the_copies_are_kept(machine, gpuxfer, trouble):
    machine("healthy/nvlink_pair", **trouble)
    reply = gpuxfer("run", "--profile=quick")
    assert (reply.code, of_nccl(reply)["cause"]) == (3, "nccl_failed")
    assert "p2p_memcpy" in {result["mode"] for result in reply.json["results"]}


def test_ab_alternates_two_libraries(gpuxfer, machine):
    machine("healthy/nvlink_pair")
    old, new = library("old/libnccl.so.2"), library("new/libnccl.so.2", version=23007, **SLOWER)
    reply = gpuxfer("ab", "--profile=quick", "--nccl", old, "--nccl", new)
    assert (reply.code, len(reply.findings(cause="nccl_change")), len(reply.findings())) == (
        1,
        7,
        7,
    )
    assert gpuxfer("ab", "--nccl", old).code == gpuxfer("ab", SIM).code == 2


@pytest.mark.parametrize(
    ("content", "text"),
    [(None, "no NCCL library at"), ("text", "invalid ELF"), ('{"version": 2507}', "needs 2.7")],
)
def test_a_wrong_library_is_wrong_usage(gpuxfer, machine, content, text):
    machine("healthy/nvlink_pair")
    if content:
        Path("lib.so").write_text(content)
    reply = gpuxfer("run", "--nccl=lib.so")
    assert (reply.code, text in reply.err, "lib.so" in reply.err) == (2, True, True)


def test_pytorchs_library_comes_before_that_of_the_extra(gpuxfer, machine, monkeypatch, tmp_path):
    extra = library(tmp_path / "extra/nvidia/nccl/lib/libnccl.so.2", version=22100)
    library(tmp_path / "site/nvidia/nccl/lib/libnccl.so.2", version=22200)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "extra"), str(tmp_path / "site"), *sys.path])
    assert nccl_of_this_python() == {"GPUXFER_PYTHON_NCCL": str(extra)}
    library(tmp_path / "site/torch/__init__.py")
    sys.path_importer_cache.pop(str(tmp_path / "site"), None)
    machine("healthy/nvlink_pair")
    gpuxfer("run", "-o", "run.json", "--modes=nccl_reduce", "--processes=1")
    assert api.load("run.json").machine.nccl.version == "2.22.0"


def test_the_owners_file_has_the_runs_and_no_names(machine, monkeypatch, tmp_path):
    machine("healthy/nvlink_pair")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "report"))
    monkeypatch.setenv("NODE_NAME", "secret-node")
    monkeypatch.setenv("NCCL_TOPO_FILE", "/home/secret/topo.xml")
    monkeypatch.setenv("NCCL_RAS_ADDR", "secret-host.example.org:28028")
    monkeypatch.setattr(socket, "gethostname", lambda: "secret-host")
    several_gpus.main("sent.tar.gz")
    subprocess.run(["tar", "xf", "sent.tar.gz", "--one-top-level"], check=True)
    texts = {path.name: path.read_text() for path in Path("sent").rglob("*.json")}
    assert not [
        name for name, text in texts.items() if re.search(f"secret|{ROOT}|{tmp_path}", text)
    ]
    verdicts = [json.loads(texts[f"{step}.verdict.json"])["verdict"] for step in several_gpus.STEPS]
    assert verdicts == ["pass"] * 6
    modes = {result["mode"] for result in api.load("sent/every-mode.run.json").records()}
    assert {"p2p_ring", "nccl_send_recv"} <= modes


def test_a_logs_collectives_get_the_traits_that_a_run_records(machine, record):
    machine("healthy/nvlink_pair")
    for case in api.load(record("run.json", "--modes=nccl_*", "--sizes=4KiB")).cases:
        guessed = traits_of(case.curve.mode, {})
        assert (
            guessed._replace(core=case.traits.core, dense=case.traits.dense, method=1)
            == case.traits
        )
