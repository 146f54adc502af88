"""Other people's files, which stay in ../shared."""

import pytest


@pytest.fixture
def log(shared):
    return lambda pattern: next((shared / "logs").glob(f"*/{pattern}"))


def test_only_the_faulty_logs_give_findings(gpuxfer, shared):
    paths = sorted((shared / "logs").glob("*/*"))
    assert len(paths) > 30
    for path in paths:
        reply = gpuxfer("show", path)
        found = (reply.code, [finding["kind"] for finding in reply.json["findings"]])
        if "fail" in path.name:
            assert found == (3, ["wrong_data"]), path.name
        else:
            assert found == (0, ["outlier"] * ("faulty" in path.name)), path.name
            assert reply.json["results"] or "waived" in path.name


@pytest.mark.parametrize("new", ["*525.105_fixed*", "*525.105_author*"])
def test_the_rtx_4090s_lost_peer_access(gpuxfer, log, new):
    reply = gpuxfer("compare", log("*525.85_corrupt*"), log(new))
    assert (reply.code, [f["cause"] for f in reply.json["findings"]]) == (1, ["peer_access_lost"])
    assert "from 54.1 to 30.9 GB/s" in " ".join(reply.json["notes"])


def test_the_h800_runs_pass_on_the_test_that_they_share(gpuxfer, log):
    files = [log("*h800x8_full.txt"), log("*h800x8*rerun.txt")]
    for pair in (files, files[::-1]):
        reply = gpuxfer("compare", *pair)
        assert (reply.code, reply.json["compared"], reply.json["findings"]) == (0, 56, [])


def test_google_benchmark_files_since_2017(gpuxfer, shared):
    broken = {"truncated": (3, 12), "header": (3, 0)}
    paths = sorted((shared / "google-benchmark").iterdir())
    assert len(paths) > 10
    for path in paths:
        reply, kind = gpuxfer("show", path), path.stem.split("_")[1]
        if kind == "garbled":
            assert (reply.code, "line 7022" in reply.err) == (2, True)
        elif kind in broken:
            assert (reply.code, len(reply.json["results"])) == broken[kind]
        else:
            assert (reply.code, bool(reply.json["results"])) == (0, True), path.name


def test_report_and_trend_take_logs(gpuxfer, shared, tmp_path):
    logs = shared / "logs" / "p2pBandwidthLatencyTest"
    before = logs / "rtx4090x2_drv525.85_corrupt_looks_healthy.txt"
    after = logs / "rtx4090x2_drv525.105_fixed_no_p2p.txt"
    reply = gpuxfer("report", before, after, "-o", "out")
    assert reply.findings(cause="peer_access_lost")
    assert "no longer offers peer access" in (tmp_path / "out" / "report.html").read_text()
    assert {result["seconds"] for result in reply.json["results"] if result["gb_per_s"]} == {None}
    assert gpuxfer("trend", shared / "logs" / "nvbandwidth", "-o", "trend").code == 0
