"""The pairing and judging of `fleet --network`. test_slurm.py has it on a real Slurm."""

import random
import shutil
from itertools import combinations
from pathlib import Path

import pytest

from gpuxfer.fleets.network import report_of
from gpuxfer.fleets.pair_speeds import compared
from gpuxfer.fleets.pairing import MOST_ROUNDS, next_pairs
from gpuxfer.fleets.pairs import Trial
from gpuxfer.fleets.schedulers.state import NetworkState
from gpuxfer.fleets.trials import trial_without_a_result
from gpuxfer.model import Config, Finding, Kind, Result, Verdict, case_named
from helpers import ROOT, SIM, edit
from network_scale import FAULTS, SimulatedCluster

CASE = case_named("nccl_all_reduce/src:all/dst:all/bytes:1000000000/ranks:2/nodes:2")
WRONG = Finding(Kind.WRONG_DATA, Verdict.BROKEN, "Wrong bytes.", cause="nccl_wrong_data")


def trial(number, pair, what):
    """`what` is a speed, "wrong", or the state of a job without a result, and whom it blames."""
    if what == "wrong":
        return Trial(number, pair, "wrong_data", trouble=WRONG)
    if isinstance(what, str):
        state, *blamed = what.split()
        return trial_without_a_result(number, pair, state, "", blamed)
    return Trial(number, pair, "not_compared", result=Result(CASE, 1 / what, 1e9))


def sweep(nodes, outcome, rounds=MOST_ROUNDS, **rules):
    trials, config = [], Config(**rules)
    for number in range(1, rounds + 1):
        pairs = next_pairs(nodes, compared(trials, config))
        assert len({node for pair in pairs for node in pair}) == 2 * len(pairs)
        trials += [trial(number, pair, outcome(number, pair)) for pair in pairs]
    state = NetworkState(started="2026-12-27T00:00:00Z", nodes=dict.fromkeys(nodes), kinds=[nodes])
    return report_of(state, trials, config)


def having(faults):
    def outcome(_, pair):
        own = [faults[node] for node in pair if node in faults]
        return next((one for one in own if isinstance(one, str)), None) or min([100, *own])

    return outcome


def named(report):
    return {n.name: (n.verdict, n.findings[0].cause) for n in report.nodes if n.exit_status}


def drained(report):
    return {node.name for node in report.nodes if node.drain}


@pytest.mark.parametrize("count", range(3, 13))
@pytest.mark.parametrize("speed", [50, 79])
def test_one_slow_node_is_named_wherever_it_stands(count, speed):
    nodes = [f"n{number}" for number in range(count)]
    assert sweep(nodes, having({})).verdict == "pass"
    for bad in nodes:
        report = sweep(nodes, having({bad: speed}))
        assert (named(report), drained(report)) == ({bad: ("regression", "network_slow")}, {bad})


@pytest.mark.parametrize("count", [6, 12])
@pytest.mark.parametrize(
    ("speed", "rules", "fails"),
    [
        (88, {}, False),
        (88, {"tolerance": {"mode": "nccl_*", "percent": 10}}, True),
        (88, {"tolerance": {"mode": "h2d_*", "percent": 10}}, False),
        (88, {"tolerance": {"host": "n3", "percent": 10}}, True),
        (70, {"tolerance": {"percent": 35}}, False),
        (70, {"tolerance": {"percent": 35, "until": "2001-01-01"}}, True),
        (70, {"tolerance": {"host": "n3", "percent": 35}}, False),
        (70, {"tolerance": {"host": "n2", "percent": 35}}, True),
        (70, {"waiver": {"host": "n3", "cause": "network_slow"}}, False),
        (70, {"waiver": {"host": "n3", "cause": "network_slow", "percent": 20}}, True),
    ],
)
def test_tolerances_and_waivers_apply(count, speed, rules, fails):
    rules = {table: [{"reason": "known", **keys}] for table, keys in rules.items()}
    report = sweep([f"n{number}" for number in range(count)], having({"n3": speed}), **rules)
    assert (set(named(report)), drained(report)) == ({"n3"} if fails else set(),) * 2
    assert len(report.notes) == len(rules)


def test_slowness_with_one_partner_drains_nothing():
    def outcome(number, pair):
        return 50 if pair == ("a", "b") else "preempted" if "a" in pair else 100

    report = sweep([*"abcdefgh"], outcome)
    assert (named(report)["a"], drained(report)) == (("regression", "network_slow"), set())


def test_noise_alone_names_no_node():
    chance, nodes = random.Random(5), [f"n{number}" for number in range(200)]
    for _ in range(5):
        assert sweep(nodes, lambda *_: chance.gauss(100, 4)).verdict == "pass"


@pytest.mark.parametrize("count", range(5, 11))
@pytest.mark.parametrize("faults", [(50, 60), ("wrong", 50), ("hung", "wrong"), (50, "hung")])
def test_two_bad_nodes_are_named_in_one_pair_or_in_two(count, faults):
    nodes = [f"n{number}" for number in range(count)]
    for bad in combinations(nodes, 2):
        report = sweep(nodes, having(dict(zip(bad, faults))))
        assert drained(report) <= set(bad), bad
        # Three rounds of five nodes may never bring two healthy ones together.
        assert count == 5 or drained(report) == set(named(report)) == set(bad), bad


def test_large_clusters_with_noise_and_a_tenth_of_bad_nodes():
    chance = random.Random(3)
    for count in (101, 256, 1000):
        nodes = [f"n{number}" for number in range(count)]
        faults = {
            n: chance.choice([30, 60, "wrong", "hung"]) for n in chance.sample(nodes, count // 10)
        }

        def outcome(number, pair, faults=faults):
            what = having(faults)(number, pair)
            return what if isinstance(what, str) else what * chance.uniform(0.9, 1.1)

        report = sweep(nodes, outcome)
        assert set(named(report)) == drained(report) == set(faults)


@pytest.mark.parametrize(("count", "rounds"), [(4, 3), (8, 1), (9, 2)])
def test_a_healthy_cluster_takes_few_rounds_unless_it_is_small(count, rounds):
    assert sweep([*map(str, range(count))], having({})).trials[-1].round == rounds


def test_two_nodes_alone_cannot_be_told_apart():
    report = sweep(["a", "b"], having({"a": "wrong"}))
    assert (report.exit_status, drained(report)) == (3, set())
    assert named(report) == dict.fromkeys("ab", ("broken", "network_undecided"))
    assert "do not show whether a or b" in report.findings[0].message
    assert named(sweep(["a", "b"], having({}))) == dict.fromkeys(
        "ab", ("no_verdict", "no_baseline")
    )
    assert named(sweep(["a"], having({}))) == {"a": ("no_verdict", "network_undecided")}


def test_a_slow_route_between_two_healthy_nodes_drains_neither():
    report = sweep([*"abcdef"], lambda _, pair: 40 if pair == ("a", "b") else 100)
    assert named(report) == dict.fromkeys("ab", ("regression", "network_path_slow"))
    assert not drained(report)


def test_one_slow_job_is_a_warning_and_one_wrong_sum_is_never_forgotten():
    def once(what):
        return sweep([*"abcdef"], lambda *job: what if job == (1, ("a", "b")) else 100)

    slow, wrong = once(40), once("wrong")
    assert (slow.verdict, {(f.host, f.kind) for f in slow.findings}) == (
        "pass",
        {("a", "warning"), ("b", "warning")},
    )
    assert (wrong.exit_status, set(named(wrong)), drained(wrong)) == (3, {"a", "b"}, set())


@pytest.mark.parametrize(
    ("what", "expected", "jobs"),
    [("busy", ("no_verdict", "node_busy"), 2), ("died c", ("broken", "node_died"), 1)],
)
def test_a_node_that_never_starts_or_dies_leaves_its_partner_to_be_tested(what, expected, jobs):
    report = sweep([*"abcdef"], having({"c": what}))
    assert (named(report), drained(report)) == ({"c": expected}, set())
    assert sum("c" in one.nodes for one in report.trials) == jobs


UNFINISHED = ("no_verdict", "network_undecided")
LOST = ("cancelled", "busy", "refused", "preempted")


def losing(state, is_lost, faults):
    return lambda *job: state if is_lost(*job) else having(faults)(*job)


@pytest.mark.parametrize("rounds", [1, 2])
def test_a_sweep_that_stops_between_rounds_passes_no_node(rounds):
    report = sweep([*"abcd"], having({}), rounds)
    assert (report.exit_status, named(report)) == (4, dict.fromkeys("abcd", UNFINISHED))


@pytest.mark.parametrize("state", LOST)
def test_slow_nodes_that_cleared_each_other_do_not_pass_when_a_job_is_lost(state):
    faults = {"a": 25, "c": 25}
    assert drained(sweep([*"abcd"], having(faults))) == set(faults)
    for is_lost in (lambda number, _: number > 1, lambda _, pair: pair == ("b", "d")):
        report = sweep([*"abcd"], losing(state, is_lost, faults))
        assert (named(report), drained(report)) == (dict.fromkeys("abcd", UNFINISHED), set())


@pytest.mark.parametrize("state", LOST)
def test_a_large_sweep_can_make_up_for_a_lost_job_but_not_for_its_later_rounds(state):
    nodes = [*"abcdefghijkl"]
    assert sweep(nodes, losing(state, lambda *job: job == (1, ("a", "b")), {})).verdict == "pass"
    report = sweep(nodes, losing(state, lambda number, _: number > 1, {"a": 25}))
    suspects = dict.fromkeys("ab", ("regression", "network_undecided"))
    assert named(report) == dict.fromkeys(nodes, UNFINISHED) | suspects


def test_a_slow_route_is_no_mere_warning_when_its_second_job_is_lost():
    def outcome(number, pair):
        return 100 if pair != ("a", "b") else 40 if number == 1 else "preempted"

    assert sweep([*"abcdefghijkl"], outcome).exit_status == 4


@pytest.mark.compiled
@pytest.mark.parametrize("older", [False, True])
def test_an_unfinished_sweep_has_no_verdict_when_it_is_read_again(
    older, gpuxfer, monkeypatch, tmp_path
):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "report"))
    faults = dict.fromkeys(("n1", "n3"), "half_rate")
    SimulatedCluster(SIM, tmp_path, faults, gpus=1).sweep(["n1", "n2", "n3", "n4"])
    if older:
        edit(Path("sweep/network.state"), lambda state: state.pop("kinds"))
    assert gpuxfer("fleet", "sweep").code == 1
    for later in ("sweep/round-2", "sweep/round-3"):
        shutil.rmtree(later)
    reply = gpuxfer("fleet", "sweep")
    assert (reply.code, {node["verdict"] for node in reply.json["nodes"]}) == (4, {"no_verdict"})
    printed = gpuxfer("fleet", "sweep", text=True).out
    assert ("The sweep is unfinished" in printed, "Healthy pairs" in printed) == (True, False)
    assert "Warning on n[1,3] [network_port_slow]" in printed


@pytest.mark.compiled
def test_a_sick_gpu_drains_its_node_from_either_side_of_a_pair(gpuxfer, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "report"))
    monkeypatch.setitem(FAULTS, "xid", {"gpu": {"xids": [79]}})
    SimulatedCluster(SIM, tmp_path, dict.fromkeys("ad", "xid"), gpus=1).sweep([*"abcdefgh"])
    reply = gpuxfer("fleet", "sweep")
    found = {(finding["host"], finding["cause"]) for finding in reply.findings()}
    assert (reply.code, found) == (1, {("a", "xid"), ("d", "xid")})
    assert {node["host"] for node in reply.json["nodes"] if node["drain"]} == {"a", "d"}


@pytest.mark.compiled
def test_the_facts_name_the_cause_and_the_page_shows_the_pairs(gpuxfer, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "report"))
    faults = {"n2": "half_rate", "n3": "corrupt", "<b>": "port_down"}
    nodes = [*(f"n{number}" for number in range(8)), "<b>"]
    report = SimulatedCluster(SIM, tmp_path, faults, gpus=1).sweep(nodes)
    assert named(report) == {
        "n3": ("broken", "nccl_wrong_data"),
        "n2": ("regression", "network_port_slow"),
        "<b>": ("regression", "network_port_down"),
    }
    message = next(finding.message for finding in report.findings if finding.host == "n2")
    assert "port mlx5_1:1 runs at 200 Gb/s" in message

    again = gpuxfer("fleet", "sweep", *(f"--output=out.{e}" for e in ("html", "md", "csv", "prom")))
    assert again.code == 3
    assert [(f["host"], f["cause"]) for f in again.findings()] == [
        (f.host, f.cause) for f in report.findings
    ]
    assert {"round": 1, "hosts": ["n2", "n3"], "outcome": "wrong_data"}.items() <= again.json[
        "pairs"
    ][1].items()
    page = Path("out.html").read_text()
    assert all(
        text in page for text in ("SIMULATED", "n2 and n3", "<th>evidence", "speed of each pair")
    )
    assert "&lt;b&gt;" in page
    assert (
        'gpuxfer_verdict{host="n3",simulated="true",verdict="broken"} 1'
        in Path("out.prom").read_text()
    )
    assert gpuxfer("fleet", "--network", tmp_path).code == 3
    assert gpuxfer("fleet", "--network", "sweep/round-1").code == 2


@pytest.mark.compiled
def test_two_nodes_alone_are_judged_by_the_stated_speed(gpuxfer, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "report"))
    assert SimulatedCluster(SIM, tmp_path, {}, gpus=1).sweep(["a", "b"]).exit_status == 4
    for speed, code, causes in ((80, 0, []), (200, 1, ["network_undecided"] * 2)):
        Path("gpuxfer.toml").write_text(f"[expect.network_bus_gb_per_s]\nnccl_all_reduce = {speed}")
        reply = gpuxfer("fleet", "sweep")
        assert (reply.code, [finding["cause"] for finding in reply.findings()]) == (code, causes)
        assert not any(node["drain"] for node in reply.json["nodes"])
        assert gpuxfer("fleet", "sweep", "-o", "page.html", text=True).code == code
