"""What each command makes of collectives."""

import csv
import json
from pathlib import Path

import pytest

from log_samples import NCCL_JSON
from nccl_samples import MIB, nccl_log

TWO = ("n1", "n2")
HEALTHY = [
    "Using network IB",
    "NCCL_BUFFSIZE set by environment to 8388608.",
    "NCCL_COMM_ID set by environment to n1:4000",
    "16 coll channels, 0 collnet channels, 16 nvls channels, 32 p2p channels",
    "Channel 00/0 : 0[0] -> 1[1] via P2P/CUMEM",
    "Channel 00/0 : 3[3] -> 4[0] [send] via NET/IB/0/GDRDMA",
]


def saved(name, log):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(log)
    return name


@pytest.fixture
def compare(gpuxfer):
    return lambda a, b, **how: gpuxfer("compare", saved("a", a), saved("b", b), **how)


@pytest.fixture
def real(shared):
    return lambda pattern: next((shared / "nccl-tests").glob(pattern))


@pytest.mark.parametrize(
    ("hosts", "gb_per_s", "code"),
    [(["n1"], 194, 0), (["n1"], 180, 1), (TWO, 175, 0), (TWO, 140, 1)],
)
def test_a_drop_counts_sooner_in_a_node_than_between_nodes(compare, hosts, gb_per_s, code):
    reply = compare(nccl_log(hosts=hosts), nccl_log(hosts=hosts, gb_per_s=gb_per_s))
    assert (reply.code, [f["part"] for f in reply.findings()]) == (code, ["collective"] * code)
    assert [len(f["devices"]) for f in reply.findings()] == [4 * (hosts != TWO)] * code


def test_one_stall_in_a_short_measurement_is_no_regression(compare):
    stalled = nccl_log(gb_per_s=lambda size: 340 if size == 64 * MIB else 400)
    assert compare(nccl_log(gb_per_s=400), stalled).code == 0


@pytest.mark.parametrize("job", [{"gpus": 4}, {"gpus": 4, "hosts": TWO}, {"gpus": 8, "hosts": TWO}])
def test_other_numbers_of_ranks_or_nodes_are_never_compared(gpuxfer, compare, job):
    ours, other = nccl_log(gpus=8), nccl_log(gb_per_s=20, **job)
    reply = compare(ours, other)
    assert (reply.code, reply.json["compared"]) == (4, 0)
    assert "ran across 8 ranks, and this run's ran across" in reply.findings()[0]["message"]
    for night in range(12):
        saved(f"nights/{night}.log", other if night > 5 else ours)
    assert gpuxfer("trend", "nights").findings() == []
    assert len(gpuxfer("show", saved("both", ours + other)).json["results"]) == 10


@pytest.mark.parametrize(
    ("printed", "edited", "cause", "fact"),
    [
        ("network IB", "network Socket", "nccl_over_tcp", "NCCL's network"),
        ("16 nvls", "0 nvls", "nccl_without_nvls", "NVLS"),
        ("P2P/CUMEM", "SHM/direct/direct", "nccl_without_peer_access", "peer access in NCCL"),
        ("/GDRDMA", "", "nccl_without_gpudirect", "GPUDirect RDMA"),
        ("to 8388608", "to 4096", "nccl_variable", "NCCL_BUFFSIZE"),
        ("library=22902", "library=23001", "nccl_change", "NCCL"),
    ],
)
def test_what_changed_in_nccl_is_named_beside_a_drop(compare, printed, edited, cause, fact):
    base = nccl_log(hosts=TWO, info=HEALTHY)
    for gb_per_s, causes in ((200, []), (100, [cause])):
        new = nccl_log(hosts=TWO, info=HEALTHY, gb_per_s=gb_per_s).replace(":4000", ":5000")
        reply = compare(base, new.replace(printed, edited))
        assert [finding["cause"] for finding in reply.findings()] == causes
        assert [difference["fact"] for difference in reply.json["differences"]] == [fact]


def test_a_log_without_nccl_s_messages_says_nothing_of_its_settings(compare):
    reply = compare(nccl_log(info=HEALTHY), nccl_log(gb_per_s=100))
    assert ([f["cause"] for f in reply.findings()], reply.json["differences"]) == ([None], [])


def test_a_collapse_is_unhealthy_without_a_baseline(gpuxfer):
    log = saved("log", nccl_log(gb_per_s=lambda size: 60 if size > 256 * MIB else 200))
    for command, code in ((["health"], 1), (["show"], 0), (["baseline", "accept"], 1)):
        reply = gpuxfer(*command, log)
        assert (reply.code, len(reply.findings(cause="bandwidth_collapse"))) == (code, 1)


def test_one_rank_gives_no_verdict(gpuxfer):
    log = saved("log", nccl_log("reduce", gpus=1))
    for command in (["health"], ["compare", log], ["baseline", "accept"]):
        reply = gpuxfer(*command, log)
        assert (reply.code, len(reply.findings(cause="one_rank"))) == (4, 1)


@pytest.mark.parametrize(
    ("asked", "code", "status"),
    [
        ("", 4, None),
        ("bus_gb_per_s = { nccl_all_reduce = 290 }", 0, "ok"),
        ("bus_gb_per_s = { nccl_all_reduce = 310 }", 1, "failure"),
        ("gb_per_s = { nccl_all_reduce = 210 }", 1, "failure"),
    ],
)
def test_health_holds_a_log_to_what_is_expected(gpuxfer, asked, code, status):
    saved("gpuxfer.toml", f"[expect]\n{asked}")
    reply = gpuxfer("health", saved("log", nccl_log()))
    assert (reply.code, [path["status"] for path in reply.json["paths"]]) == (code, [status])
    assert "299 bus" in gpuxfer("health", "log", text=True).out


def test_a_good_node_s_log_gives_what_to_expect_of_the_others(gpuxfer):
    printed = gpuxfer("health", saved("good", nccl_log()), "--print-expect", text=True).out
    saved("gpuxfer.toml", printed)
    assert "[expect.bus_gb_per_s]\nnccl_all_reduce = 269" in printed
    assert [gpuxfer("health", saved("log", nccl_log(gb_per_s=n))).code for n in (190, 170)] == [
        0,
        1,
    ]


def test_a_baseline_keeps_the_job_and_nccl_s_facts(gpuxfer):
    for name, job in (("one", {"gpus": 4}), ("two", {"gpus": 4, "hosts": TWO})):
        assert gpuxfer("baseline", "accept", saved(name, nccl_log(**job))).code == 0
    reply = gpuxfer("report", saved("new", nccl_log(hosts=TWO, gb_per_s=100, version=23001)))
    assert [finding["cause"] for finding in reply.findings()] == ["nccl_change"]
    assert len([*Path("baselines").glob("*.json")]) == 2


def test_every_format_gives_the_bus_bandwidth(gpuxfer):
    base, new = saved("a", nccl_log()), saved("b", nccl_log(gb_per_s=100))
    assert "150 bus GB/s at 1024 MiB, was 299" in gpuxfer("compare", base, new, text=True).out
    gpuxfer("report", base, new, *(f"-or.{kind}" for kind in ("html", "md", "csv", "prom")))
    assert all("150 bus" in Path(name).read_text() for name in ("r.md", "r.html"))
    last = [*csv.DictReader(Path("r.csv").read_text().splitlines())][-1]
    assert float(last["bus_gb_per_s"]) == pytest.approx(1.5 * float(last["gb_per_s"]))
    assert "gpuxfer_bus_bytes_per_second{" in Path("r.prom").read_text()


def test_a_fleet_takes_a_node_s_logs_together_and_names_the_slow_one(gpuxfer):
    for node in range(5):
        for program in ("all_reduce", "all_gather"):
            speed = 120 if (node, program) == (3, "all_gather") else 200
            saved(f"logs/{program}.{node}", nccl_log(program, hosts=[f"n{node}"], gb_per_s=speed))
    reply = gpuxfer("fleet", "logs")
    assert [(f["host"], f["mode"]) for f in reply.findings()] == [("n3", "nccl_all_gather")]
    assert (reply.code, len(reply.json["nodes"])) == (1, 5)
    assert "NodeName=n3" in reply.json["nodes"][0]["drain"]


def test_a_fleet_of_pairs_drains_neither_node_of_a_slow_pair(gpuxfer):
    for pair in range(4):
        log = nccl_log(hosts=[f"a{pair}", f"b{pair}"], gb_per_s=200 if pair else 100)
        saved(f"logs/{pair}.log", log)
    reply = gpuxfer("fleet", "logs")
    assert [finding["host"] for finding in reply.findings()] == ["a0", "b0"]
    assert [node["drain"] for node in reply.json["nodes"]] == [None] * 8


def test_undated_logs_of_one_host_name_do_not_hide_a_slow_one(gpuxfer):
    for pod in range(4):
        saved(f"logs/pod{pod}.log", nccl_log(gb_per_s=200 if pod else 100))
    assert [finding["host"] for finding in gpuxfer("fleet", "logs").findings()] == ["pod0.log"]


def test_a_trend_dates_a_step_and_names_the_upgrade_beside_it(gpuxfer):
    for night in range(12):
        content = json.loads(NCCL_JSON) | {"start_time": f"2026-03-{night + 1:02} 02:00:00"}
        for timing in (result["out_of_place"] for result in content["results"] if night >= 6):
            timing.update(time=2 * timing["time"], alg_bw=timing["alg_bw"] / 2)
            timing["bus_bw"] /= 2
            content["nccl_version"] = 23001
        saved(f"nights/{11 - night}.json", json.dumps(content))
    (step,) = gpuxfer("trend", "nights").findings()
    assert (step["date"][:10], step["change"]) == ("2026-03-07", pytest.approx(-0.5, 1e-3))
    assert "bus GB/s" in step["message"]
    assert "NCCL from 2.29.2 to 2.30.1" in step["message"]


@pytest.mark.parametrize(
    ("base", "new", "code", "changes"),
    [
        ("*nodeA*", "*nodeB*", 0, []),
        ("*nodeB*", "*nodeA*", 0, []),
        ("*nodeA*", "h100x4*", 4, [None]),
        ("*tuned*18*", "*tcp*", 1, [-0.74]),
    ],
)
def test_real_logs_against_each_other(gpuxfer, real, base, new, code, changes):
    reply = gpuxfer("compare", real(base), real(new))
    assert reply.code == code
    assert [f["change"] and round(f["change"], 2) for f in reply.findings()][-1:] == changes


def test_a_real_upgrade_slowed_only_the_middle_sizes(gpuxfer, real):
    reply = gpuxfer("compare", real("*tuned*18*"), real("*tuned*21*"))
    (finding,) = reply.findings(kind="regression")
    assert (reply.code, "Affects 256 KiB to 4 MiB" in finding["message"]) == (1, True)


def test_health_fails_no_real_log_but_the_sick_ones(gpuxfer, shared):
    files = (shared / "nccl-tests").glob("*.txt")
    logs = [file for file in files if "FAILURE SUMMARY" not in file.read_text(errors="replace")]
    codes = {log.name: gpuxfer("health", log).code for log in logs}
    assert len(codes) > 15
    assert codes == {name: 3 if "sick" in name else 4 for name in codes}
