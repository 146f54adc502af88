"""gpuxfer stays off GPUs that others use, and blames no machine for what others do."""

import os
import signal
import stat
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from filelock import FileLock

import gpuxfer as api
from gpuxfer.measuring.lock import Lock, LockedError
from helpers import FEW, ROOT, SIM, ended, script, stalled, start, strict_json, until

BUSY = {"gpu": {"neighbour": "active"}}
SLOW = {"faults": [{"effect": "slow", "factor": 1.5}]}
GPU0, GPU1 = "0000:10:00.0", "0000:11:00.0"


def causes(reply):
    return [finding["cause"] for finding in reply.findings()]


@pytest.mark.parametrize(
    "command",
    [
        ("health",),
        ("check", "--init"),
        ("run", "-o", "run.json"),
        ("ab", SIM, SIM),
        ("replay", ROOT / "docs/workloads/heat.toml"),
    ],
    ids=lambda command: command[0],
)
def test_no_command_measures_on_a_busy_gpu(command, gpuxfer, machine):
    machine(**BUSY, load_error=999)  # Making a context would be an error.
    reply = gpuxfer(*command)
    assert (reply.code, reply.json["results"], Path("baselines").exists()) == (4, [], False)
    assert "--force" in reply.findings(cause="other_process", devices=["gpu0"])[0]["message"]


def test_force_measures_and_gives_no_verdict(check, machine):
    machine(**BUSY)
    reply = check("--force", "--init")
    assert (reply.code, causes(reply), reply.json["processes"]) == (4, ["other_process"], 3)
    assert (len(reply.json["results"]) > 20, Path("baselines").exists()) == (True, False)


def test_a_job_that_arrives_ends_the_run(gpuxfer, machine):
    whole = gpuxfer("run", "--processes=1")
    machine(gpu={"neighbour": "late"})
    reply = gpuxfer("run")
    assert (reply.code, causes(reply), reply.json["processes"]) == (4, ["other_process"], 1)
    assert 0 < len(reply.json["results"]) < len(whole.json["results"])


def test_the_idle_gpus_of_a_busy_machine_and_a_displays_are_measured(gpuxfer, machine):
    machine("faulty/other_process")
    assert gpuxfer("health", "--devices=0").code == 0
    machine("healthy/display_server")
    assert gpuxfer("health").code == 0


def test_the_benchmark_by_itself_refuses_too(machine):
    machine(**BUSY)
    asked = [SIM, "--profile=quick", "--benchmark_format=json"]
    refused, forced = (
        subprocess.run([*asked, *more], capture_output=True) for more in ([], ["--force"])
    )
    assert (refused.returncode, strict_json(refused.stdout)["benchmarks"]) == (4, [])
    assert (forced.returncode, bool(strict_json(forced.stdout)["benchmarks"])) == (0, True)


@pytest.mark.parametrize(
    ("error", "gpu", "status", "cause"),
    [
        (46, {"neighbour": "active"}, 4, "other_process"),
        (46, {"neighbour": "idle"}, 4, "gpu_unavailable"),
        (2, {"neighbour": "idle"}, 4, "memory_short"),
        (2, {"mig": True}, 4, "memory_short"),
        (2, {}, 3, "out_of_memory"),
        (214, {"neighbour": "idle"}, 3, "ecc_error"),
    ],
)
def test_a_gpu_that_another_process_holds_is_not_broken(error, gpu, status, cause, check, machine):
    machine(load_error=error, gpu=gpu)
    reply = check("--no-report")
    assert (reply.code, causes(reply)) == (status, [cause])


def test_only_a_check_of_the_same_gpus_waits_and_not_for_ever(gpuxfer, machine, monkeypatch):
    machine("healthy/pcie_4")
    first = stalled("run", *FEW, "--devices=0,1")
    began = time.monotonic()
    late = gpuxfer("check", *FEW, "--devices=1,2", "--lock-wait=1", "--no-report")
    assert (late.code, late.json["results"], time.monotonic() - began > 1) == (4, [], True)
    assert "--lock-wait" in late.findings(cause="other_process")[0]["message"]

    with monkeypatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
        assert gpuxfer("run", *FEW, "--lock-wait=0", "-o", "beside.json").code == 0
    assert api.load("beside.json").machine.busy_gpus == [GPU0, GPU1]

    patient = start("run", *FEW, "--devices=1")
    assert "Waiting" in patient.stderr.readline()
    Path("go").touch()
    assert [ended(process)[0] for process in (first, patient)] == [0, 0]


def test_a_check_beside_another_is_not_blamed_for_their_shared_uplink(check, machine):
    machine("healthy/pcie_4")
    check("--init", "--no-report")
    machine(
        "healthy/pcie_4",
        faults=[{"effect": "slow", "factor": 1.3, "path": path} for path in ("host", "peer")],
    )
    other = Lock(lambda _: None)
    other.take([GPU0], 0)
    beside = check("--no-report", "--devices=2,3")
    other.release()
    assert (beside.code, set(causes(beside))) == (4, {"host_busy"})
    assert check("--no-report", "--devices=2,3").code == 1


def test_a_lock_on_the_whole_file_is_waited_for_only_so_long(check, tmp_path):
    with FileLock(tmp_path / "lock"):
        reply = check("--lock-wait=0.3", "--node-name=n1")
    assert (reply.code, reply.json["host"], causes(reply)) == (4, "n1", ["other_process"])


def test_the_lock_is_readable_by_all_and_follows_no_link(check, tmp_path):
    before = os.umask(0o077)
    check("--no-report")
    os.umask(before)
    assert stat.S_IMODE((tmp_path / "lock").stat().st_mode) == 0o644
    (tmp_path / "lock").unlink()
    (tmp_path / "lock").symlink_to("elsewhere")
    assert (check().code, Path("elsewhere").exists()) == (2, False)


def test_no_two_hold_a_gpu_at_once():
    holders, crowded = {GPU0: [], GPU1: []}, []

    def contend(gpus):
        taken = 0
        for _ in range(300):
            lock = Lock(lambda _: None)
            with suppress(LockedError):
                lock.take(gpus, 0)
                for gpu in gpus or holders:
                    holders[gpu].append(lock)
                time.sleep(0)
                for gpu in gpus or holders:
                    crowded.extend(holders[gpu][1:])
                    holders[gpu].remove(lock)
                taken += 1
            lock.release()
        return taken

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(contend, [[GPU0], [GPU1], [GPU1, GPU0], None])) > 0
    assert crowded == []


@pytest.mark.parametrize(
    ("name", "status"),
    [("TERM", 4), ("KILL", 4), ("XCPU", 4), ("USR1", 4), ("SEGV", 3), ("BUS", 3), ("ABRT", 3)],
)
def test_a_signal_to_the_benchmark_is_broken_only_if_it_is_a_crash(name, status, check):
    check("--init", "--no-report")
    body = f'[ "$GPUXFER_PROCESS" != 1 ] || {{ ulimit -c 0; kill -{name} $$; }}\nexec {SIM} "$@"'
    reply = check("--no-report", "--bench", script(Path("bench"), body))
    assert (reply.code, "ended by signal" in reply.out) == (status, True)


@pytest.mark.parametrize(
    ("machine_is", "status"),
    [(SLOW, 4), ({"gpu": {"width": 8}}, 1)],
    ids=["an unconfirmed slowdown", "a narrow link"],
)
def test_an_interrupted_run_is_held_only_to_its_facts(machine_is, status, check, machine):
    check("--init", "--no-report")
    machine(**machine_is)
    running = stalled("check", "--profile=quick", "--no-report", process=2)
    running.terminate()
    assert ended(running)[0] == status


def test_the_time_for_which_the_benchmark_was_suspended_is_no_hang(machine):
    machine(faults=[{"effect": "hang", "path": "local"}])
    asked = [SIM, "--profile=quick", "--deadline=3", "--benchmark_out=out.json"]
    with subprocess.Popen(asked, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as bench:
        until(lambda: Path("out.json").exists() and "d2h" in Path("out.json").read_text(), "a row")
        bench.send_signal(signal.SIGSTOP)
        time.sleep(3.5)
        bench.send_signal(signal.SIGCONT)
        time.sleep(0.3)
        bench.terminate()
    assert (
        strict_json(Path("out.json").read_text())["gpuxfer"]["failures"][0]["kind"] == "interrupted"
    )


def test_an_nccl_that_does_not_suit_the_driver_exits_5_unless_a_fault_is_found(check, machine):
    said = "Cuda failure 'CUDA driver version is insufficient for CUDA runtime version'"
    machine("healthy/nvlink_pair")
    check("--init", "--no-report")
    for nccl in ({"start_error": 1, "last_error": said}, {"version": 0}):
        machine("healthy/nvlink_pair", nccl=nccl)
        reply = check("--no-report", "--fail-on=none")
        assert (reply.code, reply.json["verdict"], "NCCL" in reply.json["error"]) == (5, None, True)
        assert reply.findings(cause="no_nccl")
        assert api.load(reply.json["files"]["run"]).records()
        machine("healthy/nvlink_pair", nccl=nccl, faults=[{"effect": "zeros", "path": "local"}])
        assert check("--no-report").code == 3
