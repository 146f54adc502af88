"""`gpuxfer fleet DIR`."""

import gzip
import json
import shlex
import shutil
import subprocess
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from gpuxfer.fleets.schedulers.slurm import gpus_in
from gpuxfer.store import folders
from helpers import SIM, benchmark_file, edit

NOW = datetime.now(timezone.utc)


def slow(factor, path="host"):
    return {"faults": [{"effect": "slow", "factor": factor, "path": path}]}


def relabel(path, host, hours_ago=0):
    date = (NOW - timedelta(hours=hours_ago)).isoformat()
    return edit(path, lambda content: content["context"].update(host_name=host, date=date))


def twin(path, host, hours_ago=0, name=None):
    """The same file, GPU ids and all, under another host name."""
    target = Path("fleet", name or f"{host}.json")
    target.parent.mkdir(parents=True, exist_ok=True)
    return relabel(shutil.copy(path, target), host, hours_ago)


@pytest.fixture
def node(record, machine):
    def make(host, spec="healthy/one_gpu", *arguments, file=None, hours_ago=0, **changes):
        machine(spec, **{"serial": host, **changes})
        return relabel(record(f"fleet/{file or host}.json", *arguments), host, hours_ago)

    return make


@pytest.fixture
def fleet(gpuxfer):
    return lambda *arguments, **how: gpuxfer("fleet", "fleet", *arguments, **how)


def failing(reply):
    return [(n["host"], n["verdict"]) for n in reply.json["nodes"] if n["verdict"] != "pass"]


def causes(reply, host):
    return {(finding["kind"], finding["cause"]) for finding in reply.findings(host=host)}


def other_program(host, gb_per_s, modes=("copy",), folder=""):
    path = Path("fleet", f"{host}{folder}.json")
    benchmark_file(path, {f"{mode}/bytes:{2**28}": [2**28 / gb_per_s] for mode in modes})
    return relabel(path, host)


def test_alike_nodes_pass_without_a_baseline_and_a_lone_one_has_no_verdict(node, fleet):
    for name in ("a", "b", "c"):
        node(name, file=f"rack/{name}/run")
    reply = fleet()
    assert (reply.code, reply.json["verdict"], reply.json["findings"]) == (0, "pass", [])
    assert [(n["host"], n["peers"]) for n in reply.json["nodes"]] == [("a", 2), ("b", 2), ("c", 2)]
    assert {r["host"] for r in reply.json["results"] if r["mode"] == "h2d_pinned"} == set("abc")
    node("d", "healthy/slower_cpu")
    reply = fleet()
    assert (reply.code, failing(reply)) == (4, [("d", "no_verdict")])
    assert (reply.json["nodes"][0]["drain"], fleet("--fail-on", "broken").code) == (None, 0)


def test_bad_nodes_come_worst_first_with_their_causes(node, fleet):
    pair = "healthy/pcie_pair"
    for name in ("a", "b"):
        node(name, pair)
    node("slowish", pair, **slow(1.4))
    node("narrow", pair, gpus={"1": {"width": 8}})
    node("corrupt", "faulty/one_path_corrupts")
    reply = fleet()
    assert (reply.code, [name for name, _ in failing(reply)]) == (
        3,
        ["corrupt", "narrow", "slowish"],
    )
    assert ("wrong_data", "one_path_corrupts") in causes(reply, "corrupt")
    assert causes(reply, "slowish") == {("outlier", None), ("unhealthy", "slow_link_above")}
    (finding,) = reply.findings(host="narrow", mode="h2d_pinned")
    assert (finding["kind"], finding["cause"]) == ("outlier", "pcie_link_narrow")
    assert (finding["devices"], finding["change"]) == (["gpu1"], pytest.approx(-0.5, abs=0.03))
    text = fleet("-o", "page.html", text=True).out
    assert text.startswith("SIMULATED") and "SIMULATED: these" in Path("page.html").read_text()
    assert text.count("ran at x8") == 1 and text.count("scontrol update") == 3
    Path("fleet/corrupt.json").unlink()
    assert fleet().code == 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"gpu": {"width": 8, "best_width": 8}}, "pcie_link_narrow"),
        ({"gpu": {"nvlinks_down": 1}}, "nvlink_down"),
        ({"peer_access": False}, "peer_access_lost"),
        ({"driver": "590.1", **slow(1.5)}, "driver_change"),
    ],
)
def test_what_only_other_nodes_can_show(node, fleet, changes, cause):
    twin(node("a", "healthy/nvlink_pair"), "b")
    node("odd", "healthy/nvlink_pair", **changes)
    reply = fleet()
    assert (reply.code, failing(reply)) == (1, [("odd", "regression")])
    assert cause in {found for kind, found in causes(reply, "odd") if kind != "warning"}
    assert not any("baseline" in finding["message"] for finding in reply.json["findings"])


def test_a_baseline_shows_what_all_nodes_share(node, fleet, gpuxfer):
    gpuxfer("baseline", "accept", node("a"))
    assert (fleet().code, fleet().json["nodes"][0]["compared"] > 0) == (0, True)
    for name in ("a", "b"):
        node(name, **slow(1.08, "local"))
    reply = fleet()
    assert (reply.code, {f["kind"] for f in reply.json["findings"]}) == (1, {"regression"})
    assert fleet("--baselines", "none").code == 0


@pytest.mark.parametrize(
    ("counts", "verdicts"),
    [
        ((4, 3), {3: "broken", 4: "no_verdict"}),
        ((4, 4, 3, 3), {3: "broken"}),
        ((2, 2, 2, 1), {1: "broken"}),
        ((4, 4, 4, 2, 2), {2: "no_verdict"}),
        ((4, 4, 2, 2), {}),
        ((3, 3, 3, 4), {4: "no_verdict"}),
    ],
)
def test_fewer_gpus_are_lost_ones_unless_many_nodes_are_so(node, fleet, counts, verdicts):
    runs = {}
    for count in set(counts):
        made = node("x", "healthy/pcie_pair", "--modes", "h2d_pinned", count=count)
        runs[count] = shutil.move(made, f"{count}.run")
    for number, count in enumerate(counts):
        twin(runs[count], f"{count}-{number}")
    found = {(int(name[0]), verdict) for name, verdict in failing(fleet())}
    assert found == set(verdicts.items())


def test_a_lost_gpu_is_named_until_the_node_has_its_own_baseline(node, fleet, gpuxfer):
    few = ("--modes", "h2d_pinned")
    twin(node("a", "healthy/pcie_4", *few), "b")
    run = node("lost", "faulty/gpu_lost", *few)
    (finding,) = fleet().json["findings"]
    assert (finding["host"], finding["cause"], finding["devices"]) == (
        "lost",
        "gpu_missing",
        ["gpu1"],
    )
    gpuxfer("baseline", "accept", "--fewer-gpus", run)
    assert fleet().code == 0


def test_a_job_that_found_fewer_gpus_than_it_was_given(node, fleet, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_GPUS", "0,1")
    twin(node("a"), "b")
    assert (fleet().code, causes(fleet(), "a")) == (3, {("missing", "gpu_missing")})


def test_a_sweep_takes_no_node_for_narrowed_on_purpose(node, fleet, gpuxfer, monkeypatch):
    gpuxfer("baseline", "accept", node("a", "healthy/pcie_pair"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    node("a", "healthy/pcie_pair")
    assert fleet().code == 0
    sweep = {"started": NOW.isoformat(), "measuring": [], "nodes": {"n1": {"run": "a.json"}}}
    Path("fleet/sweep.state").write_text(json.dumps(sweep))
    assert causes(fleet(), "n1") == {("missing", "gpu_missing")}
    Path("fleet/a.json").unlink()
    assert (fleet().code, causes(fleet(), "n1")) == (4, {("missing", "node_silent")})


def test_a_disturbed_node_is_not_convicted(node, fleet):
    twin(node("a"), "b")
    node("busy", gpu={"neighbour": "active"})
    assert (fleet().code, causes(fleet(), "busy")) == (4, {("disturbed", "other_process")})


def test_a_hosts_newest_run_counts(node, fleet):
    twin(node("a"), "b")
    node("c", file="c-old", hours_ago=2, **slow(2))
    node("c", file="c-new", hours_ago=1)
    twin(Path("fleet/a.json"), "c", 48, "history.json").write_text(
        '{"context": {"host_name": "c", "date": "2020-01-01T00:00:00Z"'
    )
    assert (fleet().code, len(fleet().json["nodes"])) == (0, 3)
    relabel(Path("fleet/c-old.json"), "c")
    assert failing(fleet()) == [("c", "regression")]


def test_a_good_machine_does_not_hide_a_bad_one_of_the_same_name(node, fleet):
    node("runner", file="first", hours_ago=1, serial="first", gpu={"width": 8})
    twin(node("runner", file="second"), "other")
    reply = fleet()
    assert (failing(reply), len(reply.json["nodes"])) == ([("runner", "regression")], 2)
    assert "one host name but different GPUs" in reply.json["notes"][0]


def test_a_result_that_is_days_older_than_the_others_gives_no_verdict(node, fleet):
    twin(node("a"), "b", hours_ago=25)
    node("old", hours_ago=72)
    assert (fleet().code, failing(fleet())) == (4, [("old", "no_verdict")])
    assert causes(fleet(), "old") == {("missing", "node_stale")}
    assert fleet("--max-age", "4d").code == 0
    assert {f["host"] for f in fleet("--max-age", "1d").findings(cause="node_stale")} == {
        "b",
        "old",
    }
    twin(Path("fleet/a.json"), "old", hours_ago=-1000)  # A wrong clock makes no other node stale.
    assert fleet().code == 0


def test_an_archive_is_judged_and_its_heading_gives_its_age(node, fleet):
    twin(node("a", hours_ago=24 * 371), "b", hours_ago=24 * 371)
    reply = fleet(text=True)
    assert (reply.code, "2 of 2 nodes passed, 371 days ago" in reply.out) == (0, True)


def test_the_machines_of_a_fleets_baseline_are_expected(node, fleet, gpuxfer):
    gpuxfer("baseline", "accept", *(node(name) for name in ("a", "b", "gone")))
    shutil.move("fleet/gone.json", "gone.json")
    assert (fleet().code, causes(fleet(), "gone")) == (4, {("missing", "node_silent")})
    assert (fleet("--exclude", "gone").code, fleet("--nodes", "a,b").code) == (0, 0)
    twin(Path("gone.json"), "renamed")
    assert fleet().code == 0
    shutil.rmtree("fleet")
    node("stranger")
    assert (fleet().code, len(fleet().json["nodes"])) == (0, 1)


def test_bare_bench_files_are_processes_of_their_host(machine, fleet):
    Path("fleet").mkdir()
    for name, factor in (("a1", 1), ("a2", 1), ("b1", 1), ("c1", 2), ("c2", 2)):
        machine(**slow(factor))
        path = Path(f"fleet/{name}.json")
        subprocess.run([SIM, "--profile=quick", f"--benchmark_out={path}"], capture_output=True)
        relabel(path, name[0])
    reply = fleet()
    assert (reply.code, failing(reply)) == (1, [("c", "regression")])
    assert {n["host"]: n["processes"] for n in reply.json["nodes"]} == {"a": 2, "b": 1, "c": 2}


def test_damaged_files_never_pass_their_nodes_and_hold_up_no_other(node, fleet):
    good = node("a")
    packed = twin(good, "packed")
    packed.with_suffix(".json.gz").write_bytes(gzip.compress(packed.read_bytes()))
    packed.unlink()
    for host, damage in (
        ("cut", lambda text: text[: len(text) // 2]),
        ("garbled", lambda text: text.replace('"threads"', "threads")),
        ("empty", lambda _: ""),
    ):
        path = twin(good, host)
        path.write_text(damage(path.read_text()))
    twin(good, "both", name="both/run.json").with_name("more.json").write_text("no route to host")
    reply = fleet()
    assert (reply.code, len(reply.json["nodes"])) == (3, 6)
    unreadable = dict.fromkeys(("garbled", "empty", "both"), "no_verdict")
    assert dict(failing(reply)) == {"cut": "broken", **unreadable}
    assert causes(reply, "cut") == {("unfinished", None)}
    assert "garbled.json: damaged at line" in reply.findings(host="garbled")[0]["message"]
    assert not any(n["drain"] for n in reply.json["nodes"])
    assert "both,empty,garbled" in fleet(text=True).out


@pytest.mark.parametrize(
    ("speeds", "slowest"),
    [
        ((50, 25), 1),
        ((50, 50, 25, 25, 25), 3),
        ((100, 50, 50, 50, 50), 0),
        ((50, 40), 0),
        ((50, 35, 35, 35), 3),
        ((50, 50, *[35] * 6), 6),
        ((56, 54, 50, 48, 46, 44, 42, 40, 38, 36), 0),
        ((56, 54, 50, 48, 46, 44, 42, 40, 38, 25), 1),
    ],
)
def test_the_bar_holds_when_many_are_slow_or_one_is_fast(fleet, speeds, slowest):
    for number, speed in enumerate(speeds):
        other_program(f"n{number}", speed)
    reply = fleet()
    expected = {f"n{len(speeds) - 1 - n}" for n in range(slowest)}
    assert (reply.code, {f["host"] for f in reply.findings(kind="outlier")}) == (
        int(slowest > 0),
        expected,
    )


def test_cases_that_only_one_node_lacks_are_missing(fleet):
    for host in ("a", "b"):
        other_program(host, 50, ("up", "down"))
    other_program("c", 50, ("up",))
    (finding,) = fleet().json["findings"]
    assert (finding["host"], finding["kind"], finding["mode"]) == ("c", "missing", "down")
    other_program("c", 50, ("down",), "-more")
    assert fleet().code == 0


def test_figures_of_two_methods_are_not_compared(node, fleet):
    def next_method(content):
        for process in content["gpuxfer"]["processes"]:
            for mode in process["evidence"]["modes"].values():
                mode["method"] += 1

    node("a")
    edit(node("b", **slow(1.3)), next_method)
    assert (fleet().code, fleet().findings(kind="outlier")) == (4, [])


@pytest.mark.parametrize(
    "rule",
    ['[[tolerance]]\nmode = "copy"\npercent = 60', '[[waiver]]\nmode = "copy"\nuntil = 2999-01-01'],
)
def test_tolerances_and_waivers_apply(fleet, rule):
    other_program("a", 50)
    other_program("b", 25)
    Path("gpuxfer.toml").write_text(f'{rule}\nreason = "Known."')
    assert (fleet().code, [n["drain"] for n in fleet().json["nodes"]]) == (0, [None, None])


def test_names_stay_text(fleet):
    names = ["a'; touch $(x) <script>[red]", "b `x` <img>", "c\x1b[2J\n", "ALL", "d,e"]
    for number, name in enumerate(names):
        relabel(other_program(f"slow{number}", 20), name)
        other_program(f"fast{number}", 50)
    drains = {n["host"]: n["drain"] for n in fleet().json["nodes"] if n["drain"]}
    assert list(drains) == [names[1]]  # scontrol would read more into the others than one node.
    assert shlex.split(drains[names[1]])[2:4] == [f"NodeName={names[1]}", "State=DRAIN"]
    text = fleet("--all", "-o", "page.html", text=True).out
    assert (names[0] in text, "\x1b" in text) == (True, False)
    page = Path("page.html").read_text()
    assert ("&lt;img&gt;" in page, "<img>" in page, "<script>" in page) == (True, False, False)


def test_workers_give_the_same_report(node, fleet, monkeypatch):
    twin(node("a"), "b")
    node("c", **slow(2))
    alone = fleet().json
    monkeypatch.setattr(folders, "_BYTES_FOR_A_WORKER", 1)
    assert (fleet().json, alone["verdict"]) == (alone, "regression")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((), "name a folder of runs"),
        (("absent",), "absent: No such file"),
        (("empty",), "has no .json file"),
        (("damaged",), "x.json: the file is empty"),
        (("damaged", "--partition", "gpu"), "--partition does not apply"),
        (("damaged", "-o", "page.pdf"), "endings .html"),
        (("--nodes", "n1", "--wait", "soon"), "not a time such as"),
        (("--nodes", "n1", "--sbatch", "'open"), "No closing quotation"),
        (("--nodes", "n1"), "sinfo: No such file or directory. Run this on a host that has Slurm"),
    ],
)
def test_bad_input_gets_one_message(gpuxfer, monkeypatch, arguments, complaint):
    monkeypatch.setenv("PATH", "")
    for folder in ("empty", "damaged"):
        Path(folder).mkdir()
    Path("damaged/x.json").touch()
    reply = gpuxfer("fleet", *arguments)
    assert (reply.code, complaint in reply.json["error"]) == (2, True), reply.err


@pytest.mark.parametrize(
    ("resources", "count"),
    [("(null)", 0), ("gpu", 1), ("gpu:h100:4(S:0,1),gpu:a100:2(S:1),shard:32", 6), ("gpumem:8", 0)],
)
def test_gpus_are_counted_in_slurms_resources(resources, count):
    assert gpus_in(resources) == count


def test_healthy_real_machines_pass_and_a_halved_link_does_not(real_runs, fleet):
    Path("fleet").mkdir()
    for one, other in zip(*(sorted(real_runs.glob(f"h100-{m}/quiet/*")) for m in "ab")):
        shutil.copy(one, "fleet/a.json")
        shutil.copy(other, "fleet/b.json")
        assert fleet().code == 0

    def halve(content):
        for row in content["benchmarks"]:
            if row["name"].startswith("h2d_pinned"):
                row.update(
                    real_time=row["real_time"] * 2, bytes_per_second=row["bytes_per_second"] / 2
                )

    edit(Path("fleet/b.json"), halve)
    found = [(f["host"], f["kind"], f["mode"]) for f in fleet().json["findings"]]
    assert found == [("h100-b", "outlier", "h2d_pinned")]


def test_frontiers_nodes_pass_and_are_not_called_verified(shared, fleet):
    Path("fleet").mkdir()
    for path in shared.glob("google-benchmark/frontier_GPUToPinned_node*"):
        shutil.copy(path, "fleet")
    assert (fleet().code, [n["verified"] for n in fleet().json["nodes"]]) == (0, [False, False])
    assert "The bytes were not verified" in fleet(text=True).out


def test_a_node_whose_log_measured_nothing_does_not_pass(fleet):
    Path("fleet").mkdir()
    Path("fleet/waived.txt").write_text("nvbandwidth Version: v0.8\nWaived:\n")
    assert failing(fleet()) == [("waived.txt", "no_verdict")]
