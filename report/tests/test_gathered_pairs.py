"""`fleet DIR` on logs and runs of pairs of nodes."""

import random
import shutil
import tarfile
from itertools import combinations
from pathlib import Path

import pytest

from helpers import ROOT, SIM, configure
from nccl_samples import nccl_log
from network_rates import measured_trials, with_a_slow_node
from network_scale import SimulatedCluster

NODES = [f"n{number}" for number in range(1, 7)]
ERROR = (
    "n1: Test NCCL failure all_reduce.cu:44 'remote process exited or there was a network error'\n"
)


def logs(speed=lambda _: 100, nodes=NODES, name="{}_{}.log", **how):
    """All the pairs. `speed` gives a pair's GB/s, the text of its log, or None for no log."""
    for pair in combinations(nodes, 2):
        if (text := speed({*pair})) is None:
            continue
        if not isinstance(text, str):
            text = nccl_log(hosts=pair, gb_per_s=text, **how)
        (file := Path("logs", name.format(*pair))).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


def failed(pair):
    return nccl_log(hosts=sorted(pair)).partition("        4096")[0] + ERROR


def slow(*nodes, speed=50):
    """Wherever all of these nodes are in the pair."""
    return lambda pair: speed if pair >= {*nodes} else 100


def told(reply):
    """The exit status, the cause on each node that did not pass, and the nodes to drain."""
    causes = {f["host"]: f["cause"] for f in reply.findings() if f["kind"] != "warning"}
    return reply.code, causes, [node["host"] for node in reply.json["nodes"] if node["drain"]]


def said(reply):
    return " ".join([*(one["message"] for one in reply.findings()), *reply.json["notes"]])


@pytest.fixture
def fleet(gpuxfer):
    return lambda *arguments, **how: gpuxfer("fleet", "logs", *arguments, **how)


@pytest.mark.parametrize("how", [(), ("--network",)])
@pytest.mark.parametrize("count", [3, 4, 9])
def test_a_node_that_is_slow_with_every_partner_is_named(fleet, how, count):
    nodes = [f"n{number}" for number in range(1, count + 1)]
    logs(nodes=nodes)
    assert told(fleet(*how)) == (0, {}, [])
    logs(slow("n3", speed=79), nodes)
    reply = fleet(*how)
    assert told(reply) == (1, {"n3": "network_slow"}, ["n3"])
    assert sorted(node["host"] for node in reply.json["nodes"]) == nodes
    assert len(reply.json["pairs"]) == count * (count - 1) / 2
    assert "21% slower" in said(reply)


@pytest.mark.parametrize("cause", ["nccl_over_tcp", "network_port_down"])
def test_nccl_s_messages_give_the_cause(fleet, cause):
    def log(pair):
        sick = "n3" in pair
        network = "Socket" if sick and cause == "nccl_over_tcp" else "IB"
        text = nccl_log(
            hosts=sorted(pair), gb_per_s=slow("n3")(pair), info=[f"Using network {network}"]
        )
        for node in pair if cause == "network_port_down" else ():
            second = "" if node == "n3" else " [1]mlx5_1:1/IB"
            line = f"{node}:1:1 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB{second} [RO]; OOB eth0"
            text = text.replace("# Using devices", f"{line}\n# Using devices")
        return text

    logs(log)
    assert told(fleet()) == (1, {"n3": cause}, ["n3"])


def test_a_slow_route_is_named_and_drains_nothing(fleet):
    logs(slow("n2", "n5", speed=79))
    reply = fleet()
    assert told(reply) == (1, dict.fromkeys(("n2", "n5"), "network_path_slow"), [])
    assert "n2 and n5 are slow together" in said(reply)
    logs(name="again/{}_{}.log")
    assert (told(fleet()), len(fleet().findings(kind="warning"))) == ((0, {}, []), 2)


def test_the_limit_of_a_route_follows_the_scatter_and_is_bounded(fleet):
    for speed, code in ((82, 0), (60, 1)):
        chance = random.Random(1)
        logs(lambda pair: speed if pair == {"n2", "n5"} else chance.uniform(88, 100))  # noqa: B023
        assert fleet().code == code


def test_slowness_with_one_partner_drains_nothing(fleet):
    logs(lambda pair: 100 if "n6" not in pair else 50 if "n1" in pair else None)
    assert told(fleet()) == (1, {"n6": "network_slow"}, [])
    assert "does not rule out the route" in said(fleet())


def test_a_node_at_the_limit_does_not_make_its_routes_slow(fleet):
    logs(lambda pair: 100 if "n3" not in pair else 86 if pair & {"n1", "n2"} else 84)
    assert told(fleet()) == (0, {}, [])


def test_one_good_job_does_not_clear_a_node_that_is_mostly_slow(fleet):
    logs(lambda pair: 50 if "n3" in pair and "n1" not in pair else 100)
    assert told(fleet()) == (1, {"n3": "network_slow"}, ["n3"])


def test_no_one_node_explains_a_slow_uplink(fleet):
    logs(lambda pair: 30 if len(pair & {"n5", "n6"}) == 1 else 100)
    reply = fleet()
    assert told(reply) == (1, dict.fromkeys(NODES, "network_fabric"), [])
    assert "No one node explains it: 8 of 15 pairs" in said(reply)
    assert "these groups: n[1-4]; n[5-6]." in said(reply)


@pytest.mark.parametrize("kind", [{"gpus": 8}, {"program": "alltoall"}])
def test_each_collective_and_size_of_job_is_judged_by_itself(fleet, kind):
    logs()
    logs(lambda _: 30, name="other/{}_{}.log", **kind)
    assert told(fleet()) == (0, {}, [])
    logs(lambda pair: 20 if "n3" in pair else 30, name="other/{}_{}.log", **kind)
    assert told(fleet()) == (1, {"n3": "network_slow"}, ["n3"])


def test_one_file_may_hold_every_pair_and_several_collectives(fleet):
    logs()
    logs(slow("n3"), name="{}_{}.more", program="sendrecv")
    whole = "".join(file.read_text() for file in sorted(Path("logs").iterdir()))
    shutil.rmtree("logs")
    Path("logs").mkdir()
    Path("logs/sweep.out").write_text(whole)
    reply = fleet()
    assert told(reply) == (1, {"n3": "network_slow"}, ["n3"])
    assert [one["mode"] for one in reply.findings()] == ["nccl_send_recv"]


def test_failed_jobs_name_their_node_or_their_route(fleet):
    logs(lambda pair: failed(pair) if "n3" in pair else 100)
    assert (*told(fleet())[::2], [*told(fleet())[1]]) == (3, ["n3"], ["n3"])
    logs(lambda pair: failed(pair) if pair == {"n3", "n4"} else 100)
    assert told(fleet()) == (3, dict.fromkeys(("n3", "n4"), "network_undecided"), [])
    logs(failed)
    assert told(fleet()) == (3, dict.fromkeys(NODES, "network_undecided"), [])


@pytest.mark.parametrize("name", ["{}_{}.log", "nccl_N2_G8_{}-{}.out", "{}/{}.log"])
@pytest.mark.parametrize("text", ["", "srun: error: Unable to allocate resources\n"])
def test_a_log_without_a_table_goes_by_its_name_and_blames_nobody(fleet, name, text):
    logs(lambda pair: text if "n3" in pair else 100, name=name)
    assert told(fleet()) == (4, {"n3": "node_unreadable"}, [])
    assert told(fleet("--exclude=n3")) == (0, {}, [])
    logs(lambda pair: text if pair == {"n1", "n4"} else 100, name=name)
    assert told(fleet()) == (4, dict.fromkeys(("n1", "n4"), "node_unreadable"), [])


def test_an_error_without_a_list_of_devices_goes_by_its_name(fleet):
    logs(lambda pair: ERROR if "n3" in pair else 100)
    assert (*told(fleet())[::2], [*told(fleet())[1]]) == (3, ["n3"], ["n3"])


def test_a_file_of_no_known_pair_is_not_passed_over(fleet):
    logs()
    Path("logs/slurm-7.log").write_text("")
    assert told(fleet()) == (4, {"slurm-7.log": "node_unreadable"}, [])


def test_nodes_exclude_and_rules_apply(fleet):
    logs(lambda pair: None if pair == {"n1", "n2"} else slow("n3")(pair))
    assert "every pair but n1 + n2" in said(fleet())
    reply = fleet("--exclude=n3", "--nodes=n[1-6]")
    assert (told(reply), len(reply.json["nodes"])) == ((0, {}, []), 5)
    assert told(fleet("--exclude=n3", "--nodes=n[1-7]")) == (3, {"n7": "node_silent"}, [])
    assert fleet("--exclude=n[2-6]").code == 4
    assert fleet("--exclude=n[1-6]").code == 2
    assert told(fleet("--max-age=1d")) == (4, dict.fromkeys(NODES, "node_stale"), [])
    configure("tolerance", mode="nccl_*", percent=60)
    assert (fleet().code, "applies to 5 measurements" in said(fleet())) == (0, True)
    configure("waiver", cause="network_slow", host="n3")
    assert (fleet().code, "is in force on n3" in said(fleet())) == (0, True)


def test_one_pair_does_not_pass_against_itself(fleet):
    for name in ("a{}{}.log", "b{}{}.log"):
        logs(nodes=NODES[:2], name=name)
    assert told(fleet()) == (4, dict.fromkeys(NODES[:2], "no_baseline"), [])
    Path("gpuxfer.toml").write_text("[expect.network_bus_gb_per_s]\nnccl_all_reduce = 100")
    assert fleet().code == 0


def test_single_nodes_beside_the_pairs_are_judged_too(fleet):
    logs(slow("n3"))
    for node in NODES:
        Path("logs", f"{node}.log").write_text(
            nccl_log(hosts=[node], gb_per_s=99 if node == "n5" else 200)
        )
    reply = fleet()
    assert (reply.code, set(told(reply)[1]), len(reply.json["nodes"])) == (1, {"n3", "n5"}, 6)


def test_the_outputs_show_the_pairs(fleet):
    logs(slow("n3"), checked=False)
    logs(name="{}_{}.txt", gpus=1)
    out = fleet(
        *(f"--output=out.{ending}" for ending in ("html", "md", "csv", "prom")), text=True
    ).out
    words = " ".join(out.split())
    assert "n3 was slow with n1, n2, n4 and 2 more" in words
    assert "not verified in 15 of 30 jobs" in words
    assert all(text in Path("out.html").read_text() for text in ("n3 and n4", "speed of each pair"))


@pytest.mark.compiled
@pytest.mark.slow
def test_gpuxfer_s_own_runs_are_judged_alike(fleet, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "report"))
    SimulatedCluster(SIM, tmp_path, {"n3": "half_rate"}, gpus=1).sweep(NODES)
    Path("logs").mkdir()
    for number, run in enumerate(Path("sweep").rglob("run.json")):
        shutil.copy(run, f"logs/{number}.json")
    assert told(fleet()) == (1, {"n3": "network_port_slow"}, ["n3"])


def unpacked(shared, name):
    with tarfile.open(shared / "nccl-tests" / f"pairs_{name}.tar.xz") as archive:
        Path("logs").mkdir()
        for member in (member for member in archive if member.isfile()):
            Path(member.name).write_bytes(archive.extractfile(member).read())


@pytest.mark.slow
def test_a_real_healthy_sweep_passes_unless_a_node_is_slowed(shared, fleet):
    unpacked(shared, "10_nodes_healthy")
    reply = fleet()
    assert (reply.code, reply.findings(), len(reply.json["nodes"])) == (0, [], 10)
    trials = measured_trials(Path("logs"))
    for node in (one["host"] for one in reply.json["nodes"]):
        report = with_a_slow_node(trials, node, 0.21)
        assert [(n.name, bool(n.drain)) for n in report.nodes if n.exit_status] == [(node, True)]


@pytest.mark.slow
def test_no_one_node_explains_a_real_sick_network(shared, fleet):
    unpacked(shared, "17_nodes_sick")
    code, causes, drained = told(reply := fleet())
    assert (code, len(causes), set(causes.values()), drained) == (3, 17, {"network_fabric"}, [])
    assert "cnode2-[001-004,006,009,012,016-017]; cnode2-[005,007-008,010-011,013-015]" in said(
        reply
    )
