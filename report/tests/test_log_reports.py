"""Small logs in the shape of public reports, and other logs of the same kinds."""

import json
import re
import shutil
from pathlib import Path

import pytest

import gpuxfer as api
from log_samples import BANDWIDTH, NVB, P2P, figures, nvbandwidth, read
from nccl_samples import MIB, nccl_log

REPORTS = Path(__file__).parent / "cases" / "reports"
CASES = json.loads((REPORTS / "cases.json").read_text())
TWO = ("n1", "n2")
MULTINODE = (REPORTS / "multinode-slow-gpu/run.log").read_text()


def saved(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


def told(reply, *keys):
    return reply.code, [tuple(finding[key] for key in keys) for finding in reply.findings()]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_a_public_report(gpuxfer, case):
    shutil.copytree(REPORTS / case["name"], case["name"])
    reply = gpuxfer(*case["argv"], text=True)
    said = " ".join(f"{reply.out} {reply.err}".split())
    assert reply.code in case["right_exit"]
    assert [pattern for pattern in case["must_say"] if not re.search(pattern, said)] == []
    assert [pattern for pattern in case["must_not_say"] if re.search(pattern, said)] == []


def three_hosts(speeds=(200, 200, 100)):
    return [nccl_log(hosts=[host], gb_per_s=speed) for host, speed in zip("abc", speeds)]


@pytest.mark.parametrize("place", ["all.log", "logs"])
def test_each_host_keeps_its_own_speed_and_verdict(gpuxfer, place):
    saved("all.log", "".join(three_hosts((200, 190, 160))))
    for number, log in enumerate(three_hosts((200, 190, 160))):
        saved(f"logs/{number}.log", log)
    largest = [r for r in gpuxfer("show", place).json["results"] if r["bytes"] == 1024 * MIB]
    found = {re.search(r"job:(\w)", r["name"])[1]: round(r["gb_per_s"]) for r in largest}
    assert found == {"a": 199, "b": 189, "c": 160}
    base = saved("base.log", "".join(three_hosts((200, 190, 200))))
    assert told(gpuxfer("compare", base, place), "kind", "host") == (1, [("regression", "c")])
    assert "On c: " in gpuxfer("compare", base, place, text=True).out
    assert gpuxfer("report", base, place, "-o", "out").findings(host="c")
    table = '[[expect]]\nhost = "{}"\nbus_gb_per_s.nccl_all_reduce = {}\n'
    saved("gpuxfer.toml", table.format("a,b", 290) + table.format("c", 200))
    assert told(gpuxfer("health", place), "host") == (1, [("b",)])


def test_hosts_are_compared_on_one_direction_of_a_duplex_test(gpuxfer):
    base = saved("base", nvbandwidth({"device_to_host_bidirectional_memcpy_ce": [[22, 23]]}))
    reply = gpuxfer(
        "report", base, saved("new", NVB + NVB.replace("node7", "node8")), "-o", "r.csv"
    )
    assert (reply.code, reply.json["compared"]) == (0, 4)


def test_a_host_far_below_the_others_does_not_pass(gpuxfer):
    saved("gpuxfer.toml", "[expect]\nbus_gb_per_s.nccl_all_reduce = 100")
    assert told(gpuxfer("health", saved("log", "".join(three_hosts()))), "host") == (4, [("c",)])
    assert gpuxfer("health", saved("log", "".join(three_hosts((200, 190, 180))))).code == 0


def test_a_fleet_takes_each_host_of_one_log_for_a_node(gpuxfer):
    reply = gpuxfer("fleet", saved("all.log", "".join(three_hosts())))
    verdicts = {node["host"]: node["verdict"] for node in reply.json["nodes"]}
    assert verdicts == {"a": "pass", "b": "pass", "c": "regression"}


def test_a_parallel_shell_s_prefix_names_the_host():
    logs = {"alpha": BANDWIDTH, "beta": BANDWIDTH.replace("23.5", "11.5")}
    run = read("".join(f"{h}: {line}" for h, log in logs.items() for line in log.splitlines(True)))
    speeds = {job.host: figures(job)["h2d_pinned host gpu1 32000000"] for job in run.jobs}
    assert speeds == {"alpha": 23.5, "beta": 11.5}


def test_pasted_matrices_of_other_machines_are_kept_apart():
    matrix = (
        "Unidirectional P2P=Enabled Bandwidth Matrix (GB/s)\nD\\D 0 1\n0 {0} 9.00\n1 9.00 {0}\n"
    )
    run = read(f"Old:\n{matrix.format('600.00')}New:\n{matrix.format('1800.00')}")
    assert [figures(job)["d2d_memcpy gpu0 gpu0"] for job in run.jobs] == [300, 900]


def test_but_a_sweep_that_names_its_gpus_is_of_one_machine():
    line = "cudaMemcpyPeer / cudaMemcpy between GPU0 and GPU1: 16.00GB/s\nTest passed\n"
    run = read("".join(f"=== pair 0,{n} ===\n{line}" for n in (1, 2, 3)))
    assert (run.jobs, len(run.machine.gpus), len(run.cases)) == ((), 4, 3)


def test_two_runs_give_the_slower_and_never_their_mean():
    run = read(nccl_log(gb_per_s=200) + nccl_log(gb_per_s=180))
    assert figures(run) == figures(read(nccl_log(gb_per_s=180)))


def cycles(speeds):
    """As nccl-tests -N prints them."""
    first, *later = (nccl_log(gb_per_s=speed) for speed in speeds)
    rows = "".join(line for log in later for line in log.splitlines(True) if "float" in line)
    return first.replace("# Out of", f"{rows}# Out of")


@pytest.mark.parametrize(
    "log",
    [
        lambda speeds: "".join(nccl_log(gb_per_s=speed) for speed in speeds),
        cycles,
        lambda speeds: "".join(
            nvbandwidth({"host_to_device_memcpy_ce": [[s / 4]]}) for s in speeds
        ),
        lambda speeds: "".join(BANDWIDTH.replace("23.5", f"{s / 4:.1f}") for s in speeds),
    ],
    ids=["runs", "cycles", "nvbandwidth", "bandwidthTest"],
)
def test_one_slow_run_of_three_prevents_a_pass(gpuxfer, log):
    base = saved("base", log([200]))
    slow = gpuxfer("compare", base, saved("new", log([200, 100, 200])))
    assert told(slow, "cause") == (4, [("too_noisy",)])
    assert gpuxfer("compare", base, saved("new", log([200, 195, 200]))).code == 0


def test_so_does_a_slow_run_that_ends_at_a_smaller_size(gpuxfer):
    short = re.sub(r"  1073741824 .*\n", "", nccl_log(gb_per_s=100))
    reply = gpuxfer("compare", saved("base", nccl_log()), saved("new", nccl_log() * 2 + short))
    assert told(reply, "cause") == (4, [("too_noisy",)])


def out_of_place_only(slow, factor=0.5):
    """With the usual times in place."""
    usual = nccl_log(hosts=TWO).splitlines()
    slower = nccl_log(hosts=TWO, gb_per_s=lambda size: 200 * (factor if slow(size) else 1))
    lines = (
        " ".join([*one.split()[:9], *other.split()[9:]]) if "float" in one else one
        for one, other in zip(slower.splitlines(), usual)
    )
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    ("log", "code"),
    [
        (out_of_place_only(lambda size: size == 64 * MIB), 0),
        (out_of_place_only(lambda size: size == 1024 * MIB, 0.3), 4),
        (out_of_place_only(lambda _: True), 1),
        (nccl_log(hosts=TWO, gb_per_s=lambda size: 100 if size == 64 * MIB else 200), 1),
    ],
    ids=["stray", "stray at the end", "every size", "in place too"],
)
def test_the_time_in_place_is_a_second_sample(gpuxfer, log, code):
    assert gpuxfer("compare", saved("base", nccl_log(hosts=TWO)), saved("new", log)).code == code


def test_a_log_of_small_sizes_cannot_fall_short_of_a_stated_speed(gpuxfer):
    log = "".join(line for line in nccl_log().splitlines(True) if not re.match(r" +\d{8,} ", line))
    for speed, answer in ((250, (4, [("too_few_facts",)])), (50, (0, []))):
        saved("gpuxfer.toml", f"[expect]\nbus_gb_per_s.nccl_all_reduce = {speed}")
        assert told(gpuxfer("health", saved("log", log)), "cause") == answer


def test_a_log_of_two_nodes_is_held_only_to_the_network_s_speed(gpuxfer):
    log = saved("log", nccl_log(hosts=TWO, gb_per_s=50))
    saved("gpuxfer.toml", "[expect]\nbus_gb_per_s.nccl_all_reduce = 450")
    reply = gpuxfer("health", log)
    assert (reply.code, "network_bus_gb_per_s" in reply.findings()[0]["message"]) == (4, True)
    saved("gpuxfer.toml", gpuxfer("health", log, "--print-expect", text=True).out)
    assert gpuxfer("health", log).code == 0
    assert gpuxfer("health", saved("log", nccl_log(hosts=TWO, gb_per_s=25))).code == 1


@pytest.mark.parametrize(
    ("log", "key"),
    [
        (nccl_log("gather"), "bus_gb_per_s.nccl_gather"),
        (nccl_log("gather", year=2023), "bus_gb_per_s.nccl_gather_or_scatter"),
        (nccl_log("alltoall").replace("alltoall", "alltoallv"), "bus_gb_per_s.nccl_alltoallv"),
        (MULTINODE.replace("410.", "820."), "gb_per_s.multinode_device_to_device_memcpy_read_ce"),
    ],
    ids=range(4),
)
def test_expect_takes_a_mode_that_only_logs_have(gpuxfer, log, key):
    for speed, code in ((140, 0), (900, 1)):
        saved("gpuxfer.toml", f"[expect]\n{key} = {speed}")
        assert gpuxfer("health", saved("log", log)).code == code


def test_the_slow_gpu_of_a_rack_is_named_with_its_host(gpuxfer):
    reply = gpuxfer("show", saved("log", MULTINODE.replace("410.", "610.")))
    assert told(reply, "kind", "host", "devices") == (0, [("outlier", "tray2", ["gpu6"])])
    assert "gpu6 (device 2 of tray2)" in reply.findings()[0]["message"]
    assert told(gpuxfer("show", saved("log", MULTINODE.replace("410.", "818.")))) == (0, [])


def test_a_bisection_has_a_pair_in_each_row():
    rows = "".join(f"{n:2}->{(n + 6) % 12:2}    80{n % 10}.00\n" for n in range(12))
    table = f"Bisect benchmarking, simultaneous write CE BW\n     0\n{rows}"
    run = read(f"nvbandwidth Version: v0.8\nRunning multinode_bisect_write_ce.\n{table}")
    assert (run.complete, len(run.cases)) == (True, 12)
    assert figures(run)["multinode_bisect_write_ce gpu7 gpu1"] == 807


def test_a_sum_that_the_cells_do_not_give_is_noted():
    notes = [read(log).evidence.notes for log in (NVB, NVB.replace("25.00", "35.00"))]
    assert [any("do not add up" in note for note in some) for some in notes] == [False, True]


def test_files_of_one_host_are_numbered_together_by_address():
    for bus, speed in (("2a", 12), ("10", 24)):
        log = nvbandwidth({"host_to_device_memcpy_ce": [[speed]]})
        saved(f"logs/{speed}", log.replace("Run", f"n1\nDevice 0: Model X (0:{bus}:00)\nRun"))
    assert figures(api.load("logs")) == {"h2d_pinned host gpu0": 24, "h2d_pinned host gpu1": 12}


def test_every_file_that_is_not_used_is_listed(gpuxfer):
    saved("logs/a.results", "\n" * 20_000 + P2P)
    for name in ("job.sh", "notes.md", "empty.log"):
        saved(f"logs/{name}", "" if "empty" in name else "grep 'Test NCCL failure' *.results\n")
    for name in ("report.html", "plot.svg", "sweep.state"):
        saved(f"logs/{name}", P2P)
    listed = "These files were not used: logs/empty.log, logs/job.sh and logs/notes.md."
    for command in (["show"], ["health"], ["compare", saved("base", P2P)]):
        assert listed in gpuxfer(*command, "logs").json["notes"]
    assert listed in gpuxfer("compare", "logs", "base").json["notes"]
    assert len(api.load("logs").processes) == 1


def test_every_pair_of_the_real_sweeps_is_read_as_its_owner_read_it(shared, tmp_path):
    folder = shared / "nccl-tests"
    shutil.unpack_archive(folder / "pairs_17_nodes_sick.tar.xz", tmp_path)
    listed = (folder / "pairs_17_nodes_sick.failures.txt").read_text()
    runs = {path.name: api.load(path) for path in tmp_path.glob("logs/*_G1_*.log")}
    failed = {name for name, run in runs.items() if not run.complete}
    assert failed == set(re.findall(r"nccl_N2_G1_\S+\.log", listed)) & set(runs) != set()
    for name, run in runs.items():
        assert (sorted(run.nodes), run.unread) == (re.findall(r"cnode2-\d+", name), ())
