"""`check`, `run`, `ab` and `info` on simulated machines."""

import json
import os
import pty
import signal
import subprocess
import sys
import time

import pytest
from filelock import FileLock

from helpers import SIM, edit, start, strict_json

SLOW_LINK = {"effect": "slow", "factor": 1.2, "path": "host"}


def test_without_a_baseline_there_is_no_verdict(check):
    reply = check()
    assert (reply.code, reply.json["verdict"]) == (4, "no_verdict")
    assert check("--fail-on", "regression,broken").code == 0


def test_the_json_is_the_contracts(check, tmp_path):
    reply = check("--init", "--baselines", "b", "--results", "r")
    result = reply.json["results"][0]
    assert [result[key] for key in ("mode", "src", "dst", "bytes")] == [
        "h2d_pinned",
        "host",
        "gpu0",
        4096,
    ]
    assert result["gb_per_s"] == pytest.approx(4096 / result["seconds"] / 1e9)
    assert result["share_of_ceiling"] == pytest.approx(result["gb_per_s"] / 63.016)
    assert (reply.json["verdict"], reply.json["simulated"], reply.err) == ("pass", True, "")
    assert len(list(tmp_path.glob("b/*.json"))) == len(list(tmp_path.glob("r/*/run.json"))) == 1


def test_init_leaves_an_existing_baseline_alone(check, machine, tmp_path):
    check("--init")
    (path,) = tmp_path.glob("baselines/*.json")
    before = path.read_bytes()
    machine(faults=[SLOW_LINK])
    assert check("--init").code == 1
    assert path.read_bytes() == before


def test_a_drop_is_confirmed_in_fresh_processes_and_the_stored_run_agrees(check, machine, gpuxfer):
    check("--init")
    machine(faults=[SLOW_LINK])
    reply = check()
    (finding,) = reply.findings(mode="h2d_pinned")
    assert finding["change"] == pytest.approx(1 / 1.2 - 1, abs=0.01)
    assert (
        "Bandwidth fell, and latency did not change. Confirmed by measuring again."
        in finding["message"]
    )
    again = gpuxfer("compare", "baselines", reply.json["files"]["run"])
    told = [[f["message"].partition("To confirm")[0] for f in r.findings()] for r in (again, reply)]
    assert told[0] == told[1]


def test_a_drop_that_does_not_come_back_passes(check, machine):
    check("--init")
    machine(faults=[{**SLOW_LINK, "processes": [0, 1, 2]}])
    reply = check()
    assert (reply.code, reply.json["processes"]) == (0, 6)
    assert "not when measured again" in " ".join(reply.json["notes"])


def test_latency_is_told_from_bandwidth(gpuxfer, machine):
    gpuxfer("check", "--init", "--modes", "h2d_pinned")
    machine(faults=[{"effect": "late", "factor": 1.5}])
    (finding,) = gpuxfer("check", "--modes", "h2d_pinned").findings()
    assert "Affects 4 KiB to 256 KiB. Latency rose, and bandwidth did not" in finding["message"]


def test_an_improvement_is_reported_and_passes(check, machine):
    machine(faults=[SLOW_LINK])
    check("--init")
    machine()
    reply = check()
    assert reply.code == 0
    assert reply.findings(kind="improvement", mode="d2h_pinned")


def test_a_narrow_link_outranks_a_disturbance(check, machine):
    check("--init")
    machine(gpu={"width": 8, "neighbour": "active"})
    reply = check("--force")
    assert reply.code == 1
    assert {f["cause"] for f in reply.findings()} == {"pcie_link_narrow", "other_process"}


@pytest.mark.parametrize(
    "narrowing",
    [
        ["--profile", "quick"],
        ["--modes", "p2p_*"],
        ["--sizes", "64MiB,4KiB"],
        ["--devices", "gpu1"],
    ],
)
def test_a_narrowed_run_is_judged_on_what_it_covers(gpuxfer, machine, baseline_of, narrowing):
    baseline_of("nvlink_pair")
    machine("healthy/nvlink_pair")
    reply = gpuxfer("check", "--no-report", "--processes", 3, *narrowing)
    assert (reply.code, reply.findings()) == (0, [])
    assert "This run's options or allocation left out" in " ".join(reply.json["notes"])


def test_a_job_given_some_gpus_is_matched_by_uuid(check, machine, monkeypatch):
    slow_one = [{"effect": "slow", "factor": 1.15, "gpus": [2]}]
    machine("healthy/pcie_4", faults=slow_one, nvml=False)
    assert check("--init").code == 0
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    machine("healthy/pcie_4", faults=slow_one, nvml=False)  # Without NVML they are gpu0 and gpu1.
    reply = check()
    assert (reply.code, reply.findings()) == (0, [])
    assert "This run covers only gpu0 and gpu1 of the baseline's 4 GPUs." in reply.json["notes"]


def test_a_job_that_gets_fewer_gpus_than_it_was_given_is_broken(check, machine, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    machine("healthy/pcie_4")
    check("--init")
    machine("faulty/gpu_lost", serial="another machine")
    (finding,) = check().findings()
    assert (finding["cause"], finding["devices"]) == ("gpu_missing", ["gpu1"])


def test_a_machine_is_judged_by_its_own_history_and_a_stranger_by_its_hardwares(
    check, machine, record, gpuxfer
):
    def use(serial, factor):
        machine(serial=serial, faults=[{**SLOW_LINK, "factor": factor}])

    for serial, factor in (("a", 1), ("b", 1.05)):
        use(serial, factor)
        assert gpuxfer("baseline", "accept", "--add", record("run.json")).code == 0
    for serial, factor, code in (("a", 1.05, 1), ("b", 1.05, 0), ("c", 1.05, 0), ("c", 2, 1)):
        use(serial, factor)
        assert check().code == code, (serial, factor)


def test_another_cpu_is_other_hardware(check, machine):
    check("--init")
    machine("healthy/slower_cpu")
    assert check().code == 4


@pytest.mark.parametrize(
    ("change", "code", "kind"),
    [
        (
            lambda run: run["cases"].update({"old_name/src:host/dst:gpu0/bytes:4096": {"ns": [1]}}),
            3,
            "missing",
        ),
        (lambda run: run["evidence"]["modes"]["d2h_pinned"].update(method=0), 4, "incomparable"),
    ],
)
def test_what_cannot_be_compared_is_never_dropped_in_silence(check, tmp_path, change, code, kind):
    check("--init")
    edit(next(tmp_path.glob("baselines/*.json")), lambda content: change(content["runs"][0]))
    reply = check()
    assert (reply.code, [finding["kind"] for finding in reply.findings()]) == (code, [kind])


def test_a_hang_names_its_case_and_keeps_what_came_before(gpuxfer, machine):
    machine(faults=[{"effect": "hang", "path": "local", "from_bytes": 65536}])
    reply = gpuxfer("run", "-o", "run.json", "--deadline", 1)
    assert reply.code == 3
    assert "d2d_memcpy on gpu0 (0000:10:00.0) at 64 KiB did not finish: " in reply.out
    shown = gpuxfer("show", "run.json")
    assert (shown.code, shown.json["results"][-1]["bytes"]) == (3, 16384)
    assert gpuxfer("baseline", "accept", "run.json").code == 3


def test_a_crash_keeps_what_came_before(gpuxfer, machine):
    machine(faults=[{"effect": "crash", "path": "local"}])
    reply = gpuxfer("run", "-o", "run.json")
    assert (reply.code, reply.json["simulated"]) == (3, True)
    assert "ended by signal 11" in reply.findings(kind="error")[0]["message"]
    assert len(gpuxfer("show", "run.json").json["results"]) == len(reply.json["results"]) > 50


def test_a_lasting_cuda_error_ends_the_run(check, machine):
    machine(faults=[{"effect": "error", "code": 214, "path": "local"}])
    reply = check()
    assert reply.code == 3
    assert [f["mode"] for f in reply.findings(cause="ecc_error")] == ["d2d_memcpy"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interruption_keeps_what_was_measured(gpuxfer, machine, tmp_path, number):
    machine(faults=[{"effect": "hang", "path": "local", "processes": [1]}])
    wrapper = tmp_path / "bench"
    wrapper.write_text(f'#!/bin/sh\ntouch started-$GPUXFER_PROCESS\nexec {SIM} "$@"\n')
    wrapper.chmod(0o755)
    process = start("run", "-o", "run.json", "--bench", wrapper)
    while not (tmp_path / "started-1").exists():
        assert process.poll() is None
        time.sleep(0.02)
    process.send_signal(number)
    assert "interrupted" in process.communicate(timeout=60)[0]
    shown = gpuxfer("show", "run.json")
    assert (process.returncode, shown.code, shown.json["verdict"]) == (4, 0, "no_verdict")
    assert len(shown.json["results"]) > 200


def test_a_second_run_waits_and_says_so(machine, tmp_path):
    with FileLock(tmp_path / "lock"):
        process = start("run", "--profile", "quick")
        assert "Waiting" in process.stderr.readline()
    process.communicate(timeout=60)
    assert process.returncode == 0


def test_a_terminal_gets_a_progress_bar(machine, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    process = start("run", "--profile", "quick", "--format", "json", stderr=theirs)
    assert strict_json(process.communicate(timeout=60)[0])["verdict"] == "pass"
    assert b"100%" in os.read(ours, 1 << 16)


def test_the_summary_of_eight_gpus_fits_a_screen(check, machine):
    machine("healthy/nvswitch_8")
    first = check("--init", text=True).out
    machine("healthy/nvswitch_8", gpus={"2": {"width": 8}}, driver="590.1")
    second = check(text=True).out
    assert max(len(text.splitlines()[1:]) for text in (first, second)) <= 24  # Without the stamp.
    assert first.startswith("SIMULATED")
    assert "gpu2's PCIe link ran at x8 under load. The baseline had x16." in second


@pytest.mark.parametrize(
    "wrong",
    [
        ["--modes", "h2d"],
        ["--modes", ""],
        ["--sizes", "12parsecs"],
        ["--sizes", "0"],
        ["--sizes", "-4"],
        ["--devices", "7"],
        ["--devices", "x"],
        ["--fail-on", "pass"],
        ["--bench", "nothing"],
    ],
)
def test_wrong_usage_exits_2_and_stores_nothing(check, tmp_path, wrong):
    reply = check(*wrong)
    assert (reply.code, reply.json["verdict"]) == (2, None)
    assert reply.json["error"] in reply.err
    assert not list(tmp_path.glob("gpuxfer-results/*"))


def test_sizes_are_written_as_people_write_them(gpuxfer, machine):
    reply = gpuxfer("run", "--modes", "h2d_pinned", "--sizes", "4099,64MiB,1GB,1.5kib,5GiB")
    assert [r["bytes"] for r in reply.json["results"]] == [1536, 4099, 2**26, 10**9, 5 * 2**30]


def test_nothing_measured_is_never_green(check):
    assert check("--init", "--modes", "p2p_memcpy").code == 3
    assert check("--init", "--modes", "d2d_memcpy", "--sizes", "900GB").code == 4
    assert check("--init", "--bench", "/bin/true").code == 3


def test_without_the_benchmark_check_says_what_is_missing(check, monkeypatch):
    monkeypatch.delenv("GPUXFER_BENCH")
    monkeypatch.setenv("PATH", "")
    reply = check()
    assert reply.code == 5
    assert "nvcc was not found" in reply.out


def test_blocking_launches_end_with_advice(check, machine, monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    assert "CUDA_LAUNCH_BLOCKING was ignored" in check("--init").json["notes"][0]
    machine(blocking_launches=True)
    assert "profiler" in check().findings(kind="error")[0]["message"]


def test_list_shows_cases_and_skips_without_measuring(check, machine):
    machine(faults=[{"effect": "crash"}])
    listed = check("--list").json
    assert listed["cases"][0] == "h2d_pinned/src:host/dst:gpu0/bytes:4096"
    assert {"name": "p2p_memcpy", "cause": "too_few_gpus", "reason": "it needs two GPUs"} in listed[
        "skipped"
    ]


def test_compare_py_reads_run_files(record):
    files = record("a.json"), record("b.json")
    assert strict_json(files[0].read_text())["benchmarks"][1]["repetition_index"] == 1
    command = [
        sys.executable,
        "/usr/share/benchmark/compare.py",
        "--no-color",
        "benchmarks",
        *files,
    ]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "U Test, Repetitions: 3 vs 3" in output


def test_ab_alternates_two_builds(gpuxfer, machine, tmp_path):
    for name, factor in (("old", 1), ("new", 1.2)):
        (tmp_path / f"{name}.sim").write_text(
            json.dumps({"count": 1, "faults": [{**SLOW_LINK, "factor": factor}]})
        )
        (tmp_path / name).write_text(
            f'#!/bin/sh\necho {name} >>order\nGPUXFER_SIM_MACHINE={name}.sim exec {SIM} "$@"\n'
        )
        (tmp_path / name).chmod(0o755)
    reply = gpuxfer("ab", "old", "new", "--profile", "quick", "-o", "kept")
    assert reply.code == 1
    assert (tmp_path / "order").read_text().split()[:4] == ["old", "new", "new", "old"]
    assert "To confirm: `gpuxfer ab old new --modes " in reply.findings()[0]["message"]
    assert gpuxfer("compare", "kept/old.json", "kept/new.json").code == 1
    assert gpuxfer("ab", "new", "new", "--profile", "quick").code == 0
    assert gpuxfer("ab", "/bin/false", "new").code == 5


def test_info_describes_gpus_links_and_peers(gpuxfer, machine):
    machine("healthy/inactive_nvlinks_by_design", no_access=[[0, 2]])
    text = " ".join(gpuxfer("info", text=True).out.split())
    for fact in (
        "132, with 16896 cores",
        "CUDA 11.8 or newer, with -arch=sm_90",
        "PCIe 5 x16 under load",
        "NVLink 12–17 inactive",
        "gpu0 · NV12 (node) node",
        "yes, as machine code",
    ):
        assert fact in text
    assert gpuxfer("info").json["machine"]["gpus"][1]["properties"]["warp_size"] == 32


def test_info_says_what_does_not_fit(gpuxfer, machine):
    machine("faulty/architecture_not_built")
    reply = gpuxfer("info", text=True)
    assert reply.code == 5
    assert "CUDA 9.0 to 12.9 and CUDAARCHS=70" in reply.out
