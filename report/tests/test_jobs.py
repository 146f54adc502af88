"""`run` and `check` as the tasks of a launcher's job, on simulated nodes."""

import json
import os
import re
import signal
import socket
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

import msgspec
import pytest
from filelock import FileLock

import gpuxfer as api
from gpuxfer.measuring.job.board import place_of
from gpuxfer.measuring.job.relay import KEY_VARIABLE
from gpuxfer.measuring.options import BenchOptions
from helpers import free_ports, start, strict_json, until

pytestmark = pytest.mark.compiled

REDUCE = ("--modes", "nccl_all_reduce", "--profile", "quick")
CHECK = ("check", "--no-report", *REDUCE)
RUN = ("run", "-o", "run.json", *REDUCE)
TORCHRUN, MPIRUN = ("RANK", "WORLD_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
SRUN = ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")
HANG = {"faults": [{"effect": "hang", "path": "network", "from_bytes": 2**20}]}


@pytest.fixture
def launch(monkeypatch):
    """Starts a task for each machine that is not None. `env` in a machine is its environment."""
    started = []

    def begin(arguments, *machines, names=TORCHRUN):
        tasks = []
        for task, machine in enumerate(machines):
            if machine is None:
                continue
            spec = {"serial": str(task), "seed": len(started) + 1, **machine}
            own = {
                "NODE_NAME": f"n{task}",
                "GPUXFER_SIM_MACHINE": f"{task}.sim",
                **spec.pop("env", {}),
            }
            Path(f"{task}.sim").write_text(json.dumps(spec))
            with monkeypatch.context() as patch:
                for name, value in (own | dict(zip(names, (task, len(machines))))).items():
                    patch.setenv(name, str(value))
                tasks.append(start(*arguments, "--format=json"))
        started.extend(tasks)
        return tasks

    yield begin
    for task in started:
        task.kill()
        task.communicate()


def ended(tasks):
    """The exit statuses, and each report that was printed."""
    printed = [task.communicate(timeout=100)[0] for task in tasks]
    return [task.returncode for task in tasks], *(strict_json(out) for out in printed if out)


def faults(report):
    return [(f["kind"], f["cause"], f["host"]) for f in report["findings"] if f["cause"]]


@pytest.mark.parametrize(("serials", "stopped"), [("aa", False), ("ab", True)])
def test_a_process_that_arrives_stops_a_job_unless_its_tasks_share_that_gpu(
    launch, serials, stopped
):
    tasks = [{"count": 1, "serial": serial, "gpu": {"neighbour": "late"}} for serial in serials]
    _, report = ended(launch(("run", "--modes=nccl_*", "--processes=1"), *tasks))
    assert any("was stopped" in one["message"] for one in report["findings"]) == stopped


def measuring():
    return any(Path().glob(".gpuxfer-job-*/*/nccl.id"))


@pytest.mark.parametrize(("names", "nodes"), [(TORCHRUN, 2), (MPIRUN, 3), (SRUN, 2)])
def test_the_tasks_write_one_run_that_names_every_node(launch, names, nodes):
    every_mode = ("run", "-o", "run.json", "--modes", "nccl_*", "--sizes", "12KiB,48MiB")
    codes, report = ended(launch((*every_mode, "--processes=2"), *[{}] * nodes, names=names))
    hosts = [f"n{task}" for task in range(nodes)]
    assert (codes, report["findings"], report["host"]) == ([0] * nodes, [], "+".join(hosts))
    assert len(report["results"]) == 14
    assert all(r["name"].endswith(f"/ranks:{2 * nodes}/nodes:{nodes}") for r in report["results"])
    run = api.load("run.json")
    assert (run.machine.nodes, len(run.processes), run.knows.verified) == (hosts, 2, True)
    for member in run.machine.members:
        assert (member.nccl.version, member.nccl.network) == ("2.28.9", "IB")
        assert [(port.name, str(port)) for port in member.ports] == [
            ("mlx5_0:1", "400 Gb/s"),
            ("mlx5_1:1", "400 Gb/s"),
            ("eth0", "25 Gb/s"),
        ]
    assert not [*Path().glob(".gpuxfer-job-*")]


def test_tasks_on_one_node_deal_out_its_gpus(launch):
    one = {"count": 4, "serial": "a", "env": {"NODE_NAME": "solo"}}
    codes, report = ended(launch(RUN, one, one))
    assert (codes, report["host"]) == ([0, 0], "solo")
    assert report["results"][0]["name"].endswith("/ranks:4/nodes:1/tasks:2")
    assert all(gpu.link.width == 16 for gpu in api.load("run.json").machine.gpus)


def test_a_job_has_a_baseline_a_report_and_a_trend_and_its_faults_are_named(launch, gpuxfer):
    assert ended(launch((*CHECK, "--init"), {}, {}))[0] == [0, 0]
    codes, report = ended(launch(CHECK, {}, {}))
    assert (codes, report["findings"], report["compared"]) == ([0, 0], [], 5)
    for second, cause, host, text in (
        ({"ports": [{}, {"gbit_per_s": 200}]}, "network_port_slow", "n1", "mlx5_1:1 runs at 200"),
        ({"ports": [{"active": False}, {}]}, "network_port_down", "n1", "mlx5_0:1 is down"),
        ({"env": {"NCCL_IB_DISABLE": 1}}, "nccl_over_tcp", "n1", "used TCP on n1"),
    ):
        codes, report = ended(launch(CHECK, {}, second))
        assert (codes, faults(report)) == ([1, 1], [("regression", cause, host)])
        assert text in report["findings"][0]["message"]
    assert gpuxfer("report", report["files"]["run"], "-o", "page.html").code == 1
    assert "mlx5_1:1 400 Gb/s" in Path("page.html").read_text()
    (history,) = gpuxfer("trend", "gpuxfer-results").json["histories"]
    assert (history["runs"], history["hardware"]) == (5, "2 nodes of 2 × Simulated GPU")
    assert gpuxfer(*CHECK).json["verdict"] == "no_verdict"


def test_without_a_baseline_the_network_gives_warnings_and_expect_a_verdict(launch):
    Path("gpuxfer.toml").write_text(
        "[expect]\nbus_gb_per_s.nccl_all_reduce = 350\nnetwork_bus_gb_per_s.nccl_all_reduce = 80"
    )
    assert ended(launch(CHECK, {}, {}))[1]["verdict"] == "no_verdict"
    worn = {"ports": [{"errors_per_second": 50}, {"gbit_per_s": 100}]}
    codes, report = ended(launch(CHECK, worn, {}))
    assert codes == [1, 1]
    assert set(faults(report)) == {
        ("unhealthy", "network_port_slow", "n0"),
        ("warning", "network_errors", "n0"),
        ("no_baseline", "no_baseline", None),
    }
    assert "against 80.0 in [expect]" in report["findings"][0]["message"]


@pytest.mark.parametrize(
    ("second", "fault", "text"),
    [
        (
            {"faults": [{"effect": "short", "path": "network"}]},
            ("wrong_data", "nccl_wrong_data", None),
            "wrong byte in the result on gpu0 (rank 2)",
        ),
        ({"start_error": 802}, ("error", "fabric_manager", "n1"), "On n1, no usable GPU"),
        ({"count": 1}, ("error", None, "n1"), "n1 has 1 GPU, and one on n0 has 2"),
        ({"nccl": {"version": 0}}, ("error", "not_installed", None), "NCCL cannot be loaded"),
        ({"faults": [{"effect": "crash", "path": "network"}]}, ("error", None, "n1"), "signal 11"),
        (
            {"gpu": {"neighbour": "active"}},
            ("disturbed", "other_process", None),
            "on n1, gpu0 is in use",
        ),
    ],
)
def test_what_goes_wrong_in_another_task_is_told_by_the_first(launch, second, fault, text):
    codes, report = ended(launch(RUN, {}, second))
    first, *others = report["findings"]
    assert codes == [{"other_process": 4, "not_installed": 5}.get(fault[1], 3)] * 2
    assert (first["kind"], first["cause"], first["host"]) == fault
    assert text in first["message"]
    assert all(other["kind"] == "unfinished" and not other["cause"] for other in others)


SICK = {"xids": [79]}


@pytest.mark.parametrize(
    ("sick", "cause"), [(SICK, "xid"), ({"width": 8}, "pcie_link_narrow")], ids=["xid", "link"]
)
def test_a_sick_gpu_on_another_node_fails_the_job_and_names_the_node(launch, gpuxfer, sick, cause):
    codes, report = ended(launch((*RUN, "--processes=1"), {}, {"gpus": {"1": sick}}))
    (found,) = report["findings"]
    assert (codes, found["cause"], found["host"], found["devices"]) == (
        [1, 1],
        cause,
        "n1",
        ["gpu1"],
    )
    assert re.search(r"Fault on n1: .*gpu1 \(0000:11", gpuxfer("show", "run.json", text=True).out)


@pytest.mark.parametrize(
    "tasks",
    [
        [{"serial": "a", "gpus": {"1": SICK}, "env": {"CUDA_VISIBLE_DEVICES": n}} for n in (0, 1)],
        [{"count": 1, "env": {}}, {"count": 1, "gpu": SICK, "env": {}}],
    ],
    ids=["hidden", "containers"],
)
def test_a_sick_gpu_of_another_task_on_the_node_is_the_only_finding(launch, gpuxfer, tasks):
    tasks = [{**task, "env": {**task["env"], "NODE_NAME": "solo"}} for task in tasks]
    codes, report = ended(launch((*RUN, "--processes=2"), *tasks))
    assert (codes, [one["cause"] for one in report["findings"]]) == ([1, 1], ["xid"])
    assert [one["cause"] for one in gpuxfer("show", "run.json").findings()] == ["xid"]


def test_a_hang_ends_every_task_and_keeps_the_results(launch):
    codes, report = ended(launch((*RUN, "--deadline=6"), {}, HANG))
    assert (codes, faults(report)) == ([3, 3], [("unfinished", "nccl_failed", None)])
    assert [result["bytes"] for result in api.load("run.json").records()] == [4096, 2**18]


def test_a_task_that_never_arrives_is_named(launch, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NODELIST", "n[0-2]")
    codes, report = ended(launch((*RUN, "--deadline=6"), {}, None, {}, names=SRUN))
    assert (codes, faults(report)) == ([3, 3], [("unfinished", "nccl_rank_lost", "n1")])
    assert "Rank 1 on n1 did not arrive within 6 s" in report["findings"][0]["message"]


def test_a_task_that_is_told_to_stop_blames_no_node(launch):
    tasks = launch((*RUN, "--deadline=6", "--sizes=16GiB"), {}, HANG)
    until(measuring, "the first repetition")
    tasks.pop().terminate()
    codes, report = ended(tasks)
    assert (codes, faults(report)) == ([4], [])
    assert "rank 1 on n1 was stopped" in report["findings"][0]["message"]


def test_a_job_waits_only_so_long_for_a_node(launch, tmp_path):
    with FileLock(tmp_path / "other"):
        locked = {"env": {"GPUXFER_LOCK": tmp_path / "other"}}
        codes, report = ended(launch((*RUN, "--deadline=6", "--lock-wait=1"), {}, locked))
    assert (codes, faults(report)) == ([4, 4], [("disturbed", "other_process", None)])
    assert "still measuring on n1" in report["findings"][0]["message"]


@pytest.mark.parametrize(("second", "interface"), [("n0", "lo"), ("n1", "eth0")])
def test_nccl_listens_on_the_network_only_between_nodes(launch, second, interface):
    four = {"count": 4, "serial": "a"}
    tasks = [
        four | {"env": {"NODE_NAME": n, "NCCL_DEBUG_FILE": "nccl.log"}} for n in ("n0", second)
    ]
    assert ended(launch((*RUN, "--processes=1"), *tasks))[0] == [0, 0]
    assert re.findall(r"Bootstrap: Using (\w+)", Path("nccl.log").read_text()) == [interface] * 2


@pytest.mark.parametrize(("victim", "how"), [(1, signal.SIGKILL), (1, signal.SIGSTOP), (0, 9)])
def test_a_task_that_leaves_ends_the_others_and_is_named(launch, victim, how):
    tasks = launch((*RUN, "--deadline=6", "--sizes=16GiB"), {}, HANG)
    until(measuring, "the first repetition")
    gone = tasks.pop(victim)
    gone.send_signal(how)
    codes, report = ended(tasks)
    assert (codes, faults(report)) == ([3], [("unfinished", "nccl_rank_lost", f"n{victim}")])
    assert f"Rank {victim} on n{victim} " in report["findings"][0]["message"]


def test_what_a_killed_job_left_misleads_nobody(launch):
    killed = launch(RUN, {}, HANG)
    until(measuring, "the first repetition")
    for task in killed:
        task.kill()
    (second,) = launch(RUN, None, {})
    time.sleep(2)
    codes, report = ended([*launch(RUN, {}, None), second])
    assert (codes, report["findings"]) == ([0, 0], [])


@pytest.fixture
def relayed(launch, monkeypatch):
    """Starts one task of two that share no folder."""
    port = next(free_ports())

    def begin(task, *arguments, key="secret", **machine):
        monkeypatch.setenv(KEY_VARIABLE, key)
        own = (*CHECK, f"--relay=127.0.0.1:{port}", f"--results=pod{task}", *arguments)
        return launch(own, *(machine if place == task else None for place in (0, 1)))

    return begin, port


def test_a_relay_joins_two_tasks_and_serves_nobody_else(relayed):
    begin, port = relayed

    def post(key, files):
        with suppress(ConnectionError), closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/", msgspec.msgpack.encode(files), {"Key": key})
            return connection.getresponse().status

    first = begin(0, "--processes=2")
    assert until(lambda: post("", {"task-1": b"{}"}), "the first task") == 403
    (stranger,) = begin(1, "--deadline=1", key="wrong")
    assert ("it answered 403" in stranger.communicate()[1], stranger.returncode) == (True, 2)
    with socket.create_connection(("127.0.0.1", port)):  # A silent caller holds nobody up.
        assert post("secret", {"../outside": b"", "task-0": b""}) == 200
        codes, report = ended([*first, *begin(1, "--processes=2")])
    assert (codes, report["host"], faults(report)) == (
        [4, 4],
        "n0+n1",
        [("no_baseline", "no_baseline", None)],
    )
    assert len(api.load(report["files"]["run"]).processes) == 2
    assert not [*Path().rglob("outside")]


@pytest.mark.parametrize(
    ("how", "code", "told"),
    [(signal.SIGKILL, 3, "Rank 1 on n1 left"), (signal.SIGTERM, 4, "rank 1 on n1 was stopped")],
)
def test_a_relay_tells_a_task_that_was_stopped_from_one_that_died(relayed, how, code, told):
    begin, _ = relayed
    asked = ("--deadline=6", "--sizes=16GiB")
    first, (second,) = begin(0, *asked), begin(1, *asked, **HANG)
    until(lambda: any(Path("pod1").glob(".gpuxfer-job-*/*/nccl.id")), "the first repetition")
    second.send_signal(how)
    codes, report = ended(first)
    assert (codes, told in report["findings"][0]["message"]) == ([code], True)


def test_wrong_usage_in_the_first_task_ends_all_with_2(launch):
    codes, report = ended(launch(("run", "--modes", "nccl_nothing"), {}, {}))
    assert (codes, "no mode 'nccl_nothing'" in report["error"]) == ([2, 2], True)


def test_tasks_that_name_no_collective_measure_by_themselves(gpuxfer, machine, monkeypatch):
    machine("healthy/nvlink_pair")
    for name, value in zip(SRUN, "14"):
        monkeypatch.setenv(name, value)
    alone = gpuxfer("run", "--profile=quick", "--processes=1")
    assert (alone.code, alone.json["results"][-1]["name"][-16:]) == (0, "/ranks:2/nodes:1")
    mixed = gpuxfer("run", "--modes=nccl_*,h2d_pinned")
    assert (mixed.code, "only collectives can run across tasks" in mixed.err) == (2, True)


def test_a_batch_script_is_no_job_and_the_innermost_launcher_counts(monkeypatch):
    def place(**variables):
        monkeypatch.setattr(os, "environ", variables)
        return place_of(BenchOptions(modes="nccl_*"))

    assert place(SLURM_PROCID="0", SLURM_NTASKS="16") is None
    assert place(RANK="0", WORLD_SIZE="1") is None
    assert place(SLURM_PROCID="1", SLURM_STEP_NUM_TASKS="2", RANK="9", WORLD_SIZE="16")[:2] == (
        9,
        16,
    )
    with pytest.raises(api.GpuxferError, match="RANK is '2' and WORLD_SIZE is '2'"):
        place(RANK="2", WORLD_SIZE="2")
