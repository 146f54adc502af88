"""How NCCL, NVML, CUDA and hypervisors really behave, each as its own source describes it."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from gpuxfer.causes.failures import explain_error
from gpuxfer.model import Machine
from helpers import SIM

PAIR, EIGHT = "healthy/nvlink_pair", "healthy/nvswitch_8"
BRIEF = ("--processes=1", "--modes=h2d_pinned")


@pytest.fixture
def health(gpuxfer, machine):
    def judge(name, *arguments, **changes):
        machine(name, **changes)
        return gpuxfer("health", *(arguments or BRIEF))

    return judge


def outcome(reply):
    return reply.code, {(f["cause"], f["kind"] == "warning") for f in reply.findings()}


def fails(*causes, status=1):
    return status, {(cause, False) for cause in causes}


def warns(*causes):
    return 0, {(cause, True) for cause in causes}


@pytest.mark.parametrize("cumem", ["0", "1"])
@pytest.mark.parametrize("version", [2708, 21803, 22105, 22203, 22304, 23007])
def test_every_accepted_nccl_follows_peer_copies(health, monkeypatch, version, cumem):
    monkeypatch.setenv("NCCL_CUMEM_ENABLE", cumem)
    reply = health(PAIR, "--processes=1", nccl={"version": version})
    assert outcome(reply) == warns()
    assert {"p2p_memcpy", "nccl_all_reduce"} <= {one["mode"] for one in reply.json["results"]}


def test_interleaving_puts_no_copy_after_a_collective(machine, monkeypatch):
    monkeypatch.setenv("NCCL_DEBUG", "VERSION")
    machine(PAIR, nccl={"version": 22105})
    shuffled = ("--benchmark_enable_random_interleaving=true", "--benchmark_repetitions=3")
    command = [SIM, "--benchmark_format=json", "--modes=p2p_memcpy,nccl_all_reduce", *shuffled]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    collective = [row["name"].startswith("nccl") for row in json.loads(done.stdout)["benchmarks"]]
    assert (collective, set(collective)) == (sorted(collective), {False, True})
    assert "NCCL version 2.21.5" in done.stderr


def test_mig_instances_are_not_given_to_nccl(gpuxfer, machine):
    machine("published/mig")
    listed = gpuxfer("run", "--list", "--modes=nccl_all_reduce,h2d_pinned").json
    assert not any(case.startswith("nccl") for case in listed["cases"])
    assert "MIG" in listed["skipped"][0]["reason"]


@pytest.mark.parametrize(
    ("how", "told"),
    [
        ("off_the_bus", "fallen off the bus"),
        ("no_power", "power cable"),
        ("no_driver", "no driver has taken it"),
        ("not_started", "cannot start it"),
    ],
)
def test_a_gpu_that_does_not_work(health, how, told):
    reply = health(EIGHT, gpus={"3": {"lost": True, "lost_as": how}})
    assert outcome(reply) == fails("gpu_missing", status=3)
    assert told in reply.findings()[0]["message"]


@pytest.mark.parametrize("how", ["withheld", "denied", "passed_on"])
def test_a_gpu_of_another_job_or_a_guest_is_not_lost(health, how):
    assert outcome(health(EIGHT, gpus={"3": {"lost": True, "lost_as": how}})) == warns()


def test_a_job_with_some_gpus_is_only_warned_of_the_loss_of_another(health):
    gpus = {"3": {"lost": True}, "4": {"lost": True, "lost_as": "withheld"}}
    assert outcome(health(EIGHT, gpus=gpus)) == warns("gpu_missing")


def test_a_loss_can_be_accepted_and_a_second_one_fails(gpuxfer, health, check, machine):
    machine(EIGHT, gpus={"3": {"lost": True}})
    refused = check("--init", "--no-report", *BRIEF)
    assert (refused.code, list(Path().glob("baselines/*.json"))) == (3, [])
    run = refused.json["files"]["run"]
    assert f"`gpuxfer baseline accept --fewer-gpus {run}`" in " ".join(refused.json["notes"])
    assert gpuxfer("baseline", "accept", run).code == 3
    assert gpuxfer("baseline", "accept", "--fewer-gpus", run).code == 0
    assert outcome(check("--no-report", *BRIEF)) == warns("gpu_missing")
    assert outcome(gpuxfer("health", *BRIEF)) == warns("gpu_missing")
    assert health(EIGHT, gpus={"3": {"lost": True}, "5": {"lost": True}}).code == 3


def test_only_its_own_baseline_tells_health_of_a_gpu_that_left_no_trace(health, check, machine):
    gone = {"3": {"lost": True, "lost_as": "removed"}}
    assert outcome(health(EIGHT, gpus=gone)) == warns()
    machine(EIGHT)
    assert check("--init", "--no-report", *BRIEF).code == 0
    assert outcome(health(EIGHT, gpus=gone)) == fails("gpu_missing", status=3)
    assert outcome(health(EIGHT, gpus=gone, serial="another")) == warns()
    Path("baselines/damaged.json").write_text("{")
    reply = health(EIGHT)
    assert (reply.code, "damaged.json" in reply.json["notes"][0]) == (0, True)


def test_xids_fail_where_nvidia_prescribes_a_reset_or_a_restart_of_the_machine(health):
    reply = health(PAIR, gpus={"0": {"xids": [*range(1, 86)]}, "1": {"xids": [*range(86, 171)]}})
    failing = [f["message"] for f in reply.findings(cause="xid", kind="unhealthy")]
    assert [int(re.search(r"Xid (\d+)", message)[1]) for message in failing] == [
        *(46, 48, 54, 62, 64, 74, 79, 95, 109, 110, 119, 120, 136, 140, 143, 151, 155, 156, 158)
    ]


def test_an_error_of_nvlink_5_is_as_bad_as_the_recovery_that_it_needs(health):
    assert outcome(health(PAIR, gpus={"1": {"xids": [149]}})) == warns("xid")
    marked = health(PAIR, gpus={"1": {"xids": [149, 154], "recovery_action": 2}})
    assert outcome(marked) == fails("xid", "recovery_needed")
    assert "Reboot the machine" in marked.findings(cause="recovery_needed")[0]["message"]


@pytest.mark.parametrize("part", ["channel", "tpc"])
def test_a_spare_part_that_waits_for_a_reset(health, part):
    reply = health(PAIR, gpu={"old_errors": {f"{part}_repair_pending": 1}})
    assert outcome(reply) == fails("repair_pending")


@pytest.mark.parametrize(
    ("facts", "told"),
    [
        ({"fabric_state": 2}, "is not set up"),
        ({"fabric_status": 999}, "is not set up"),
        ({"fabric_health": 0x10}, "has an unhealthy route"),
        ({"fabric_health": 0x200}, "is wrongly configured"),
        ({"fabric_summary": 2}, "is unhealthy"),
        ({"fabric_summary": 3}, "has limited capacity"),
    ],
)
def test_a_fault_of_the_fabric_is_told_once(health, facts, told):
    reply = health(EIGHT, gpu=facts)
    assert outcome(reply) == fails("fabric_unhealthy")
    assert [f"all 8 GPUs {told}." in f["message"] for f in reply.findings()] == [True]


def test_a_fabric_that_says_it_is_well_or_has_no_use(health):
    assert outcome(health(EIGHT, gpu={"fabric_health": 0x1AA, "fabric_summary": 1})) == warns()
    alone = {"fabric_state": 2, "nvlinks_down": 18}
    assert outcome(health("healthy/one_gpu", gpu=alone, virtualized=True)) == warns()


def test_links_that_nvml_does_not_list_are_down_unless_the_copies_show_them(health):
    unlisted = {"nvml_refuses": ["nvmlDeviceGetNvLinkState"]}
    assert outcome(health(PAIR, "--processes=1", **unlisted)) == warns()
    down = health(PAIR, "--processes=1", gpu={"nvlinks_down": 18}, **unlisted)
    assert ("nvlink_down", False) in outcome(down)[1]


def test_a_blackwell_board_with_every_link_down(health):
    gpu = {"architecture": 100, "nvlink_version": 5, "nvlinks_down": 18}
    reply = health(EIGHT, gpu=gpu, nvswitches=0, peer_access=False)
    assert outcome(reply) == fails("nvlink_down", "peer_access_missing")


@pytest.mark.parametrize(("count", "active"), [(2, 2), (4, 6)])
def test_part_of_an_a100_board_has_its_share_of_the_links(health, count, active):
    def board(links):
        gpu = {"architecture": 80, "nvlinks": 12, "nvlink_version": 3, "nvlinks_down": 12 - links}
        return health(EIGHT, "--processes=1", count=count, virtualized=True, gpu=gpu)

    assert outcome(board(active)) == warns()
    assert ("nvlink_down", False) in outcome(board(active - 1))[1]


def test_a_virtual_machine_may_have_an_older_host_but_not_an_odd_gpu(health):
    older = {"virtualized": True, "gpu": {"generation": 3}}
    assert outcome(health(EIGHT, **older)) == warns("pcie_link_slow")
    odd = health(EIGHT, virtualized=True, gpus={"1": {"generation": 4}})
    assert outcome(odd) == fails("pcie_link_slow")
    assert health(EIGHT, virtualized=True, gpu={"generation": 2}).code == 1


@pytest.mark.parametrize(
    ("name", "factor", "gpus"),
    [("aws_p5", 2, [0]), ("aws_p5", 2, []), ("aws_p4d", 2, [0]), ("aws_p4d", 4, [])],
)
def test_a_slow_uplink_excuses_only_so_much(health, name, factor, gpus):
    slow = [{"effect": "slow", "factor": factor, "path": "host", "gpus": gpus}]
    controlled = ("--processes=1", "--modes", "h2d_pinned,d2h_pinned,control_*")
    assert health(f"published/{name}", *controlled, faults=slow).code == 1


def test_one_narrow_uplink_in_a_virtual_machine_is_not_by_design(health):
    assert health(EIGHT, virtualized=True, gpus={"1": {"uplink": [4, 8]}}).code == 1


def test_a_far_gpu_is_held_to_the_other_far_ones(health):
    slow = [{"effect": "slow", "factor": 1.25, "path": "host", "gpus": [gpu]} for gpu in (2, 3)]
    assert outcome(health("published/container", faults=slow)) == warns("far_numa_node")
    assert health("published/container", faults=[slow[0] | {"factor": 2}]).code == 1


@pytest.mark.parametrize(("path", "factor"), [("host", 6), ("local", 3)])
def test_confidential_mode_has_limits_too(health, path, factor):
    slow = [{"effect": "slow", "factor": factor, "path": path}]
    assert health("published/confidential", "--processes=1", faults=slow).code == 1


def test_error_802_means_the_fabric_unless_a_confidential_gpu_is_not_ready(health):
    waiting = health("published/confidential", start_error=802, confidential_ready=False)
    assert outcome(waiting) == fails("confidential_not_ready", status=3)
    switched = health("published/protected_pcie", start_error=802)
    assert outcome(switched) == fails("fabric_manager", status=3)


def test_every_error_in_cudas_header_has_a_cause():
    header = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
    if not (header := header / "include/driver_types.h").exists():
        pytest.skip("the toolkit's header was not found")
    codes = {int(code) for code in re.findall(r"cudaError\w+ += +(\d{1,3})\b", header.read_text())}
    assert len(codes) > 100
    assert [code for code in codes if not explain_error(code, Machine(toolkit=13000))] == []
    assert explain_error(1, Machine(toolkit=13000)).cause == "call_refused"


def test_an_interface_whose_name_may_hold_its_address_is_not_stored(record):
    run = json.loads(record("run.json", *BRIEF).read_text())
    ports = run["gpuxfer"]["processes"][0]["evidence"]["machine"]["ports"]
    assert [port["rdma"] for port in ports] == [True, True]
