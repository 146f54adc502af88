"""The diagnosis of NVIDIA's logs, and comparisons with them."""

import json

import pytest

from gpuxfer.store.folders import read_run
from helpers import edit
from log_samples import BANDWIDTH, NVB, NVB_JSON, P2P, SIMPLE, figures, nvbandwidth, read

H2D, WRITE = "host_to_device_memcpy_ce", "device_to_device_memcpy_write_ce"


@pytest.fixture
def show(gpuxfer, tmp_path):
    def call(log):
        (tmp_path / "log.txt").write_text(log)
        return gpuxfer("show", "log.txt")

    return call


@pytest.fixture
def compare(gpuxfer, tmp_path):
    def call(base, new, **how):
        (tmp_path / "base.txt").write_text(base)
        (tmp_path / "new.txt").write_text(new)
        return gpuxfer("compare", "base.txt", "new.txt", **how)

    return call


def told(reply, *keys):
    return reply.code, [[finding[key] for key in keys] for finding in reply.json["findings"]]


def up_to(text, end):
    return text[: text.index(end) + len(end)] + "\n"


WRONG = " Invalid value when checking the pattern at 0x1\n"
NOT_READY = "[CUDA_ERROR_SYSTEM_NOT_READY] system not yet initialized in expression cuInit(0)"


@pytest.mark.parametrize(
    "log",
    [
        SIMPLE.replace("Test passed", "Verification error @ element 1: val = nan, ref = 4.0"),
        SIMPLE.replace("Test passed", "Test failed!"),
        f"{up_to(NVB, 'read_ce.')}{WRONG}ASSERT in expression h_errorFlag == 0\n",
        WRONG + json.dumps({"nvbandwidth": {"testcases": [{"name": WRITE, "status": "Running"}]}}),
    ],
    ids=range(4),
)
def test_wrong_data_is_broken_and_its_speed_is_void(show, log):
    reply = show(log)
    assert told(reply, "kind", "cause") == (3, [["wrong_data", "peer_access_broken"]])
    assert not [r for r in reply.json["results"] if r["mode"].startswith("p2p")]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (f"nvbandwidth Version: v0.8\n{NOT_READY}\n", "fabric_manager"),
        (json.dumps({"nvbandwidth": {"error": NOT_READY, "version": "v0.8"}}), "fabric_manager"),
        (
            NVB.replace("Running device_local", f"{NOT_READY}\nRunning device_local"),
            "fabric_manager",
        ),
        (
            "Cuda failure p2pBandwidthLatencyTest.cu:610: 'system not yet initialized'",
            "fabric_manager",
        ),
        (
            up_to(P2P, "(GB/s)")
            + "Cuda failure a.cu:1: 'an illegal memory access was encountered'",
            "gpu_fault",
        ),
        (
            "[CUDA Bandwidth Test] - Starting...\ncudaGetDeviceProperties returned 35\n"
            "-> CUDA driver version is insufficient for CUDA runtime version\n",
            "driver_too_old",
        ),
        ('CUDA error at a.cu:1 code=38(cudaErrorNoDevice) "cudaSetDevice(0)"', "no_gpu"),
        (
            'CUDA error at simpleP2P.cu:1 code=803(cudaErrorSystemDriverMismatch) "f()"\n'
            "[./simpleP2P] - Starting...\n",
            "driver_mismatch",
        ),
        (BANDWIDTH.replace("PASS", "FAIL"), None),
        (NVB.replace("25.00", "0.00"), None),
        (P2P.replace("90.00", "inf"), None),
    ],
    ids=range(11),
)
def test_an_error_is_explained_and_is_broken_unless_the_build_is_at_fault(show, log, cause):
    reply, verdict = show(log), (0, "no_verdict") if cause == "driver_too_old" else (3, "broken")
    assert told(reply, "kind", "cause")[1] == [["error", cause]]
    assert (reply.code, reply.json["verdict"]) == verdict


def test_a_status_that_is_unknown_is_no_failure(show):
    reply = show(NVB_JSON.replace('"Passed"', '"Skipped"', 1))
    assert told(reply, "cause") == (0, [["log_unreadable"]])


def test_outliers_are_named_even_when_they_are_half_of_the_gpus(show):
    reply = show(nvbandwidth({H2D: [[1.48, 1.49, 0.36, 0.36]]}))
    assert told(reply, "kind", "devices") == (0, [["outlier", ["gpu2", "gpu3"]]])


def test_other_models_and_shared_uplinks_make_no_outliers(show):
    assert told(show(NVB.replace("24.00", "6.00").replace("X (00000000:2a", "Y (0:2a"))) == (0, [])
    assert told(show(nvbandwidth({"host_to_all_memcpy_ce": [[50, 12]]}))) == (0, [])


def test_pairs_are_outliers_only_where_their_links_cannot_be_why(show):
    def log(speed):
        return nvbandwidth({WRITE: [[a != b and speed(a, b) for b in range(4)] for a in range(4)]})

    assert told(show(log(lambda a, b: 250 if a // 2 == b // 2 else 20))) == (0, [])
    assert told(show(log(lambda a, b: 20 if 2 in (a, b) else 250)), "devices") == (0, [[["gpu2"]]])
    one_way = show(log(lambda a, b: 9 if (a, b) == (3, 1) else 25))
    assert told(one_way, "devices") == (0, [[["gpu1", "gpu3"]]])


@pytest.mark.parametrize(
    ("base", "new"),
    [
        (P2P, P2P.replace("CAN ", "CANNOT ")),
        (NVB, up_to(NVB, "bidirectional_memcpy_ce 45.00") + "Waived:\n"),
        (
            SIMPLE,
            up_to(SIMPLE, "(GPU0) : Yes").replace("Yes", "No") + "Two or more GPUs with x required",
        ),
        (NVB_JSON, P2P.replace("CAN ", "CANNOT ")),
    ],
    ids=range(4),
)
def test_lost_peer_access_comes_before_any_figure(compare, base, new):
    reply = compare(base, new)
    assert (reply.code, reply.json["findings"][0]["cause"]) == (1, "peer_access_lost")
    text = compare(base, new, text=True).out
    assert "GB/s" not in text[: text.index("[peer_access_lost]")]


def test_logs_are_judged_on_what_they_share(compare):
    part = up_to(NVB, "49.00")
    for base, new in ((NVB, part), (part, NVB)):
        reply = compare(base, new)
        assert (told(reply), reply.json["compared"]) == ((0, []), 2)
        assert "14 measurements of d2h_pinned, p2p_memcpy_pull" in " ".join(reply.json["notes"])


def test_one_direction_of_a_duplex_test_is_judged_against_a_log_with_both(compare):
    half = "device_to_host_bidirectional_memcpy_ce"
    same, slower = (nvbandwidth({half: [[22, speed]]}) for speed in (23, 11))
    assert [compare(*pair).code for pair in ((NVB, same), (same, NVB))] == [0, 0]
    assert told(compare(NVB, slower), "mode", "devices") == (1, [[half, ["gpu1"]]])


def test_a_drop_is_put_down_to_the_driver_that_changed(compare):
    reply = compare(NVB, NVB_JSON.replace('"92"', '"78"').replace("570.10", "580.10"))
    assert told(reply, "mode", "cause") == (1, [["p2p_memcpy", "driver_change"]])


def test_what_varies_on_healthy_machines_passes(compare):
    assert compare(P2P, P2P.replace("170.00", "138.00").replace("3.00", "5.40")).code == 0


def test_a_gpu_is_followed_by_its_address_and_one_that_has_gone_leaves_no_verdict(compare):
    one = nvbandwidth({H2D: [[12]]}).replace("Run", "Device 0: Model X (0:2a:00)\nRun")
    reply = compare(NVB.replace("24.00", "12.00"), one)
    assert (told(reply, "cause"), reply.json["compared"]) == ((4, [["fewer_gpus"]]), 1)


def test_other_gpus_are_no_baseline(compare):
    assert told(compare(NVB, NVB.replace("Model X", "Model Y")), "kind") == (4, [["no_baseline"]])


def test_tools_are_compared_only_where_they_measure_alike(compare):
    reply = compare(NVB, BANDWIDTH)  # Its local copy is a quarter slower.
    assert (reply.code, reply.json["compared"]) == (0, 1)
    assert "which measure differently" in " ".join(reply.json["notes"])
    assert told(compare(NVB, BANDWIDTH.replace("23.5", "12.0")), "mode") == (1, [["h2d_pinned"]])
    assert told(compare(P2P, SIMPLE), "kind") == (4, [["incomparable"]])


def test_a_log_can_be_the_base_of_a_run(gpuxfer, record, tmp_path):
    def make_real(content):
        del content["context"]["gpuxfer_simulated"]
        for process in content["gpuxfer"]["processes"]:
            process["evidence"]["simulated"] = False

    path = record("run.json")
    speed = figures(read_run(path))["h2d_pinned host gpu0 67108864"]
    (tmp_path / "same.txt").write_text(nvbandwidth({H2D: [[speed]]}))
    (tmp_path / "faster.txt").write_text(nvbandwidth({H2D: [[2 * speed]]}))
    assert gpuxfer("compare", "same.txt", path).code == 4
    edit(path, make_real)
    assert gpuxfer("compare", "same.txt", path).code == 0
    assert gpuxfer("compare", path, "faster.txt").code == 0
    assert told(gpuxfer("compare", "faster.txt", path), "mode") == (1, [["h2d_pinned"]])


def test_a_log_keeps_its_figures_as_a_baseline_and_a_broken_one_is_refused(gpuxfer, tmp_path):
    (tmp_path / "good").write_text(P2P)
    (tmp_path / "bad").write_text(SIMPLE.replace("passed", "failed!"))
    (tmp_path / "waived").write_text("nvbandwidth Version: v0.8\nWaived:\n")
    assert [gpuxfer("baseline", "accept", name).code for name in ("bad", "waived")] == [3, 2]
    stored = read_run(tmp_path / gpuxfer("baseline", "accept", "good").json["files"]["baseline"])
    assert figures(stored) == pytest.approx(figures(read(P2P)), rel=1e-5)
    assert (stored.machine, stored.knows.verified) == (read(P2P).machine, False)


def test_a_base_with_wrong_data_still_shows_that_peer_access_was_lost(compare):
    reply = compare(SIMPLE.replace("Test passed", "Test failed!"), P2P.replace("CAN ", "CANNOT "))
    assert {"peer_access_lost", "peer_access_broken"} <= {f["cause"] for f in reply.findings()}
