"""Naming a fleet's nodes, and its report as Prometheus text, CSV and Markdown."""

import csv
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import gpuxfer as api
from gpuxfer.model.settings import expanded
from helpers import edit


def samples_of(text):
    return [one for family in text_string_to_metric_families(text) for one in family.samples]


@pytest.mark.parametrize("command", ["run", "health"])
def test_a_run_is_named_by_the_option_or_else_the_variable(gpuxfer, machine, monkeypatch, command):
    def host(*more):
        gpuxfer(command, "--modes=d2d_memcpy", "--sizes=1MiB", "-o", "run.json", *more)
        return api.load("run.json").host

    monkeypatch.setenv("NODE_NAME", "")
    own = host()
    monkeypatch.setenv("NODE_NAME", "worker-3")
    assert (host(), host("--node-name", "worker-4")) == ("worker-3", "worker-4")
    assert own not in (None, "", "worker-3")


def test_pods_with_one_host_name_are_as_many_nodes(gpuxfer, check, machine):
    for number in range(3):
        machine(serial=f"n{number}")
        check("--no-report", "--node-name", f"n{number}", "--results", f"pods/{number}")
    assert [node["host"] for node in gpuxfer("fleet", "pods").json["nodes"]] == ["n0", "n1", "n2"]


@pytest.mark.parametrize(
    ("hostlist", "names"),
    [
        ("n[0-2]", "n0 n1 n2"),
        ("gpu[08-10,1],big1, big1", "gpu08 gpu09 gpu10 gpu1 big1"),
        ("r[1-2]n[9-10].x", "r1n9.x r1n10.x r2n9.x r2n10.x"),
    ],
)
def test_a_list_of_nodes(hostlist, names):
    assert expanded(hostlist) == names.split()


@pytest.mark.parametrize(
    "hostlist", ["n[3-1]", "n[0-", "n[a]", ",", "n[0-999999]", "[0-999][0-999]"]
)
def test_a_wrong_list_of_nodes(gpuxfer, hostlist):
    reply = gpuxfer("fleet", ".", "--nodes", hostlist)
    assert (reply.code, repr(hostlist) in reply.err) == (2, True)


def test_a_node_that_left_no_file_is_broken(gpuxfer, nodes):
    edit(Path("nodes/n2.json"), lambda run: run["context"].update(host_name="n2.example.org"))
    reply = gpuxfer("fleet", "nodes", "--nodes", "n[1-2],n3.example.org,n77")
    states = {node["host"]: node["state"] for node in reply.json["nodes"]}
    assert (reply.code, states.pop("n77"), len(states)) == (3, "silent", len(nodes))
    assert set(states.values()) == {"measured"}
    assert "has no file for this node" in reply.findings(host="n77")[0]["message"]
    assert gpuxfer("fleet", "nodes", "-w", "n[1-2],n77", "-x", "n77,narrow").code == 0


def test_an_empty_folder_is_a_broken_fleet_only_where_nodes_are_expected(gpuxfer):
    Path("none").mkdir()
    reply = gpuxfer("fleet", "none", "--nodes", "n[0-19]")
    assert (reply.code, len(reply.findings(cause="node_silent"))) == (3, 20)
    assert gpuxfer("fleet", "none").code == 2


def test_a_healthy_node_with_another_driver_is_pointed_out(gpuxfer, nodes):
    def upgrade(run):
        for process in run["gpuxfer"]["processes"]:
            process["evidence"]["machine"]["driver"] = "999.1"

    assert gpuxfer("fleet", "nodes", "-x", "narrow").json["notes"] == []
    edit(Path("nodes/n2.json"), upgrade)
    reply = gpuxfer("fleet", "nodes", "-x", "narrow")
    (note,) = reply.json["notes"]
    assert (reply.code, "it is 999.1 on n2, and" in note) == (0, True)


def test_prometheus_has_each_node_s_verdict_as_a_single_run_has_it(gpuxfer, nodes):
    text = gpuxfer("fleet", "nodes", "-w", "gone", "--format", "prometheus", text=True).out
    samples = samples_of(text)
    series = Counter(one.labels["host"] for one in samples)
    assert sorted(series) == ["gone", *nodes]
    assert 12 < max(series.values()) <= 48

    def verdict(some):
        named = [one for one in some if one.name == "gpuxfer_verdict"]
        return [({**one.labels, "host": ""}, one.value) for one in named]

    for host in ("n2", "narrow"):
        alone = gpuxfer("report", f"nodes/{host}.json", "--format", "prometheus", text=True).out
        own = [one for one in samples if one.labels["host"] == host]
        assert verdict(own) == verdict(samples_of(alone)) != []
    ratios = {
        one.labels["host"]: round(one.value, 1)
        for one in samples
        if (one.name, one.labels.get("mode")) == ("gpuxfer_baseline_speed_ratio", "h2d_pinned")
    }
    assert ratios == {**dict.fromkeys(nodes, 1), "narrow": 0.5}
    assert 'gpuxfer_verdict{host="gone",simulated="true",verdict="broken"} 1.0' in text
    if shutil.which("promtool"):
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


def test_csv_has_a_line_for_each_mode_of_each_node(gpuxfer, nodes):
    gpuxfer("fleet", "nodes", "-w", "=gone", "-o", "fleet.csv")
    lines = [*csv.DictReader(Path("fleet.csv").read_text().splitlines())]
    assert {line["host"] for line in lines} == {"'=gone", *nodes}
    assert [(a["state"], a["verdict"]) for a in lines if not a["mode"]] == [("silent", "broken")]
    (slow,) = (a for a in lines if (a["host"], a["mode"]) == ("narrow", "h2d_pinned"))
    assert (slow["status"], slow["causes"], slow["dst"]) == ("slower", "pcie_link_narrow", "gpu2")
    assert float(slow["change"]) == pytest.approx(-0.5, abs=0.02)


def test_markdown_has_each_bad_node_s_cause_under_its_name(gpuxfer, nodes):
    edit(Path("nodes/narrow.json"), lambda run: run["context"].update(host_name="<b>*x*"))
    text = gpuxfer("fleet", "nodes", "-w", "gone", "--format", "markdown", text=True).out
    order = ["## BROKEN", "SIMULATED", "### gone", r"### &lt;b&gt;\*x\*: REGRESSION", "ran at x8"]
    assert [*map(text.index, order)] == sorted(map(text.index, order))
    assert text.startswith(order[0])


def test_a_folder_gets_every_format_of_a_fleet(gpuxfer, nodes):
    assert gpuxfer("fleet", "nodes", "-o", "out").code == 1
    assert sorted(path.suffix for path in Path("out").iterdir()) == [
        ".csv",
        ".html",
        ".md",
        ".png",
        ".prom",
        ".xml",
    ]
