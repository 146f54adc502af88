"""The causes that NCCL's own messages show, in a log and in a live run."""

import json
from pathlib import Path

import pytest

from gpuxfer.causes.messages import _MEANINGS
from gpuxfer.logs.nccl_warnings import Sign, sign_in
from helpers import SIM, script
from log_samples import NVB, read
from nccl_samples import nccl_log

TWO = ("n1", "n2")
TOP = nccl_log(hosts=TWO).partition("#   size")[0]
FAILURE = "n2: Test NCCL failure common.cu:9 'unhandled system error / '\n"
HARMLESS = "net_ib.cc:1 NCCL WARN NET/IB : Unable to open device mlx5_9"
COMPLETION = "NET/IB: Got completion from peer 192.0.2.1<4> with"
WARNINGS = {
    "transport/nvls.cc:9|Cuda failure 999 'unknown error'": "nvls_failed",
    "nvls.cc:9 (bind)|Failed to bind NVLink SHARP (NVLS) Multicast memory of size 2": "nvls_failed",
    "transport/nvls.cc:9|Cuda failure 2 'out of memory'": "out_of_memory",
    "mnnvl.cc:9|MNNVL (cliqueSize 8) is available but not working on this system": "imex_not_ready",
    "a.cc:9|Error: failed to extend /dev/shm/nccl-a to 9 bytes": "shared_memory",
    "shm.h:9|Call to posix_fallocate failed : No space left on device": "shared_memory",
    "a.cc:9|unlink shared memory /dev/shm/nccl-a failed, error: No such file": "shared_memory",
    "transport/shm.cc:9|Cuda failure 1 'invalid argument'": "shared_memory",
    "a.cc:9|Call to ibv_create_qp failed": "locked_memory",
    "a.cc:9|Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory": "locked_memory",
    "a.cc:9|Call to ibv_reg_mr failed with error Bad address": "gpudirect_blocked",
    "a.cc:9|Call to ibv_create_qp failed with error Invalid argument": "nccl_failed",
    f"a.cc:9|{COMPLETION} status=IBV_WC_LOC_PROT_ERR(4) opcode=IBV_WC_SEND(0)": "gpudirect_blocked",
    f"a.cc:9|{COMPLETION} status=11 opcode=4 len=0": "gpudirect_blocked",
    f"a.cc:9|{COMPLETION} error 12, opcode 4, len 0": "network_unreachable",
    f"a.cc:9|{COMPLETION} error 5, opcode 4, len 0": "nccl_failed",
    "a.cc:9|NET/IB : mlx5_0:1 Got non-fatal async event: port error(10)": "network_port_down",
    "a.cc:9|Call to ibv_modify_qp failed with 22 Invalid argument, on dev": "network_unreachable",
    "a.cc:9|socketPollConnect: Connect to 192.0.2.1<4> returned No route": "network_unreachable",
    "a.cc:9|Bootstrap : no socket interface found": "job_misconfigured",
    "a.cc:9|Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1": "job_misconfigured",
    "a.cc:9|Failed to initialize any NET plugin": "job_misconfigured",
    "a.cc:9|Error: network Some Plugin not found.": "job_misconfigured",
    "a.cc:9|Failed to open libnvidia-ml.so.1": "job_misconfigured",
    "a.cc:9|UDS: Socket creation error : Too many open files (24)": "job_misconfigured",
    "a.cc:9|Could not find real path of /sys/class/pci_bus/0000:00": "job_misconfigured",
    "a.cc:9|P2P is disabled between NVLINK connected GPUs 1 and 0": "nvlink_error",
    "a.cc:9|nvmlDeviceGetHandleByIndex(3) failed: Unknown Error": "gpu_missing",
    "a.cc:9|nvmlInit_v2() failed: Driver/library version mismatch": "driver_mismatch",
    "a.cc:9|Cuda failure 'system not yet initialized'": "fabric_manager",
}
WARNINGS = {text.replace("|", " NCCL WARN "): cause for text, cause in WARNINGS.items()}


def logged(*messages, host="n2"):
    return "".join(f"\n{host}:900:950 [0] {message}\n" for message in messages)


@pytest.fixture
def health(gpuxfer):
    def call(log):
        Path("log").write_text(log)
        return gpuxfer("health", "log")

    return call


def test_every_sign_has_a_meaning_and_an_example():
    assert set(Sign) == set(_MEANINGS) == set(map(sign_in, WARNINGS)) - {None}


@pytest.mark.parametrize("warning", WARNINGS)
def test_a_warning_is_quoted_and_names_the_cause(health, warning):
    cause = WARNINGS[warning]
    for before in ([], [HARMLESS]):
        reply = health(TOP + logged(*before, warning) + FAILURE)
        (finding,) = reply.findings()
        assert (reply.code, finding["cause"]) == (4 if cause == "job_misconfigured" else 3, cause)
        assert (
            f'first warning on n2 was "{[*before, warning][0].rstrip(".")}"' in finding["message"]
        )
        assert f'"{warning.rstrip(".")}"' in finding["message"]
        assert "NCCL_DEBUG=INFO and" not in finding["message"]


@pytest.mark.parametrize("top", [TOP, ""], ids=["nccl-tests", "another program"])
def test_a_warning_counts_where_the_program_said_nothing(health, top):
    reply = health(top + logged("a.cc:9 NCCL WARN Call to ibv_reg_mr failed"))
    assert [finding["cause"] for finding in reply.findings()] == ["locked_memory"]


def test_what_nccl_got_over_is_no_failure_and_keeps_no_address():
    errors = [
        "NCCL INFO a.cc:9 Cuda failure 1 'invalid argument'",
        "NCCL INFO cuMemCreate returned 8",
    ]
    messages = logged(f"a.cc:9 NCCL WARN {COMPLETION} localGid fe80::a:1", *errors)
    run = read(nccl_log(hosts=TWO).replace("#   size", f"{messages}#   size"))
    (note,) = run.evidence.notes
    assert run.complete
    assert note.endswith('from peer (address)<4> with localGid (address)".')


def test_the_rank_that_failed_counts_before_those_that_lost_it(health):
    lost = (
        "n1: Test NCCL failure common.cu:9 'remote process exited or there was a network error'\n"
    )
    reply = health(f"{TOP}{lost}n2: Test HIP failure common.cu:9 'out of memory'\n")
    assert [finding["cause"] for finding in reply.findings()] == ["out_of_memory"]


def test_a_run_that_printed_only_its_error_is_not_lost_behind_a_good_one(health):
    error = "n1: Test CUDA failure common.cu:9 'system not yet initialized'\n"
    for log in (nccl_log() + error, error + nccl_log()):
        assert [finding["cause"] for finding in health(log).findings()] == ["fabric_manager"]


@pytest.mark.parametrize(
    "log",
    [
        NVB.partition("memcpy CE")[0] + "[CUDA_ERROR_INVALID_VALUE] in expression f()",
        'CUDA error at a.cu:1 code=9876(cudaErrorOfTomorrow) "f()"',
        f"{TOP}n1: Test CUDA failure common.cu:9 'something new'",
    ],
    ids=range(3),
)
def test_an_unknown_error_blames_no_hardware(health, log):
    reply = health(f"{log}\n")
    assert (reply.code, [finding["cause"] for finding in reply.findings()]) == (
        4,
        ["unknown_error"],
    )


@pytest.mark.parametrize(
    ("job", "advised"),
    [
        ({}, {"P2P_DISABLE"}),
        ({"info": ["Channel 00 : 0[0] -> 1[1] via SHM/direct/direct"]}, {"SHM_DISABLE"}),
        ({"hosts": TWO, "gpus": 1}, {"IB_DISABLE", "SOCKET_IFNAME"}),
        ({"hosts": TWO, "gpus": 1, "info": ["Using network Socket"]}, {"SOCKET_IFNAME"}),
    ],
)
@pytest.mark.parametrize("year", [2023, 2025])
def test_a_log_that_ends_at_its_heading_is_a_hang_of_the_transports_in_use(
    health, job, advised, year
):
    reply = health(nccl_log(year=year, **job).partition("        4096")[0])
    (finding,) = reply.findings(kind="unfinished")
    every = {"P2P_DISABLE", "SHM_DISABLE", "IB_DISABLE", "SOCKET_IFNAME"}
    assert (reply.code, {name for name in every if name in finding["message"]}) == (3, advised)


def adapters(host, *names):
    listed = " ".join(f"[{number}]{name}:1/IB" for number, name in enumerate(names))
    return logged(f"NCCL INFO NET/IB : Using {listed} [RO]; OOB eth0:192.0.2.1<0>", host=host)


def channels(*ways):
    return logged(*(f"NCCL INFO Channel 00/0 : 0[0] -> 4[0] via NET/IB/0{way}" for way in ways))


@pytest.mark.parametrize(
    ("messages", "cause"),
    [
        (logged("NCCL INFO Using network Socket"), "nccl_over_tcp"),
        (channels("", ""), "nccl_without_gpudirect"),
        (channels("", "/GDRDMA"), None),
        (adapters("n1", "mlx5_0", "mlx5_1") + adapters("n2", "mlx5_0"), "network_port_down"),
        (adapters("n1", "mlx5_0") + adapters("n2", "mlx5_1"), None),
    ],
    ids=range(5),
)
def test_a_slow_way_between_nodes_is_named_without_a_baseline(health, messages, cause):
    log = nccl_log(hosts=TWO).replace("#   size", f"{messages}#   size")
    for speed, found in ((100, [cause] if cause else []), (400, [cause or "not_as_expected"])):
        Path("gpuxfer.toml").write_text(f"[expect]\nnetwork_bus_gb_per_s.nccl_all_reduce = {speed}")
        reply = health(log)
        assert (reply.code, [f["cause"] for f in reply.findings()]) == (int(speed > 100), found)


def test_sockets_within_one_node_are_no_cause(health):
    reply = health(nccl_log(info=["Using network Socket"]))
    assert [finding["cause"] for finding in reply.findings()] == ["too_few_facts"]


def test_a_live_run_quotes_the_first_warning_of_nccl_s_log(gpuxfer, machine):
    machine("healthy/nvlink_pair", nccl={"start_error": 2, "last_error": "Connection closed"})
    Path("warnings").write_text(logged(f"a.cc:9 NCCL WARN {COMPLETION} error 4, opcode 0"))
    bench = script(
        Path("bench"), f'cat {Path.cwd()}/warnings >>"$NCCL_DEBUG_FILE"; exec {SIM} "$@"'
    )
    reply = gpuxfer("run", "--profile=quick", "--modes=nccl_*", "--bench", bench, "-o", "run.json")
    for answer in (reply, gpuxfer("show", "run.json")):
        (finding,) = answer.findings(kind="error")
        assert (answer.code, finding["cause"]) == (3, "gpudirect_blocked")
    assert "192.0.2.1" not in Path("run.json").read_text()


def test_the_same_words_from_another_program_name_no_cause(gpuxfer):
    row = {"name": "a", "error_occurred": True, "error_message": "Bus error in /dev/shm"}
    Path("run.json").write_text(json.dumps({"context": {}, "benchmarks": [row]}))
    reply = gpuxfer("show", "run.json")
    assert (reply.code, [finding["cause"] for finding in reply.findings()]) == (3, [None])


def test_a_live_hang_gets_the_same_advice(gpuxfer, machine):
    machine(
        "healthy/nvlink_pair", faults=[{"effect": "hang", "engine": "nccl", "from_bytes": 9999}]
    )
    reply = gpuxfer("run", "--modes=nccl_reduce", "--sizes=4KiB,1MiB", "--deadline=1")
    assert "NCCL_P2P_DISABLE=1" in reply.findings(cause="nccl_failed")[0]["message"]
