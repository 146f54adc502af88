"""Runs, baselines and rules with which a slow machine must not pass."""

import shutil
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

import gpuxfer as api
from gpuxfer.judge.run import judge
from gpuxfer.model import Config
from gpuxfer.model.parts import part_of
from gpuxfer.store.run_file import write_run
from helpers import configure, edit, scaled


@pytest.fixture(scope="module")
def real(released):
    """Consecutive default checks of a quiet H100."""
    return [api.load(path) for path in sorted((released / "real/h100-f").glob("quiet/*"))[:6]]


def at_speeds(run, speeds, path=None):
    """The run with a process at each of these shares of its speed."""
    rows = np.arange(len(speeds)) % len(run.processes)
    slowed = [path in (None, case.traits.path) for case in run.cases]
    seconds = run.table.seconds[rows] / np.where(slowed, np.array(speeds)[:, None], 1)
    processes = tuple(run.processes[row] for row in rows)
    return replace(run, table=replace(run.table, seconds=seconds), processes=processes)


def saved(run, name, night=0):
    date = (run.date + timedelta(night)).isoformat()
    write_run(replace(run, context={**run.context, "date": date}), Path(name))
    return name


def kinds(report):
    return {finding.kind for finding in report.findings} - {"improvement"}


@pytest.mark.parametrize("path", [None, "host", "local"])
@pytest.mark.parametrize(
    ("speeds", "status", "kind"),
    [
        ([0.7, 0.6, 0.5, 0.4, 0.3], 1, "regression"),
        ([1, 0.5, 0.5, 0.5, 0.5], 1, "regression"),
        ([0.1] * 5 + [1], 1, "regression"),
        ([1, 0.5, 0.5, 0.5, 1], 1, "unsteady"),
        ([1, 0.5, 1, 0.5, 1], 1, "unsteady"),
        ([1, 0.7, 1, 0.7, 1], 1, "unsteady"),
        ([1, 1, 0.5, 1, 1], 0, "warning"),
        ([1.4, 1.2, 1, 0.8, 0.6], 4, "noisy"),
        ([1.8, 1.4, 1, 0.6, 0.4], 4, "noisy"),
    ],
)
def test_a_runs_own_spread_excuses_nothing(real, speeds, status, kind, path):
    report = judge(at_speeds(real[1], speeds, path), real[:1], Config())
    assert (report.exit_status, kind in kinds(report)) == (status, True)
    assert (status == 4) == ("too_noisy" in [finding.cause for finding in report.findings])


@pytest.mark.parametrize("mode", ["d2d_memcpy", "h2d_pageable"])
def test_one_good_process_acquits_no_five_slow_ones(real, mode):
    slow = scaled(real[1], lambda case: 10 if case.curve.mode == mode else 1)
    run = slow.extended(at_speeds(real[2], [1]))
    assert judge(run, real[:1], Config()).exit_status == 1


@pytest.mark.parametrize(("slow", "code", "kind"), [([1], 0, "warning"), ([1, 7], 1, "unsteady")])
def test_one_slow_process_is_measured_again(check, machine, slow, code, kind):
    check("--init", "--processes", 5)
    machine(faults=[{"effect": "slow", "factor": 2, "path": "local", "processes": slow}])
    reply = check("--processes", 5)
    assert (reply.code, reply.json["processes"]) == (code, 10)
    assert {finding["kind"] for finding in reply.findings()} == {kind}
    assert f"in {len(slow)} of 10 launches" in reply.findings(mode="d2d_memcpy")[0]["message"]


@pytest.fixture
def accept(gpuxfer, real):
    """Accepts further runs, once the first has become the baseline."""
    assert gpuxfer("baseline", "accept", saved(real[0], "first.json")).code == 0
    (file,) = Path("baselines").glob("*.json")

    def more(run, *flags, night=1):
        before = file.read_text()
        reply = gpuxfer("baseline", "accept", saved(run, "next.json", night), *flags)
        assert (file.read_text() == before) == bool(reply.code)
        return reply

    return more


def against_the_baseline(run):
    return api.compare("baselines", saved(run, "tonight.json", 99))


@pytest.mark.parametrize("path", ["host", "local"])
@pytest.mark.parametrize(
    ("speeds", "flags"),
    [([0.8] * 5, ["--add"]), ([1, 0.4, 1, 0.4, 1], [])],
    ids=["slow", "unsteady"],
)
def test_a_run_that_would_blind_is_refused_and_if_forced_is_told(real, accept, speeds, flags, path):
    run = at_speeds(real[1], speeds, path)
    refused = accept(run, *flags)
    assert (refused.code, "--force" in " ".join(refused.json["notes"])) == (1, True)
    assert accept(run, *flags, "--force").code == 0
    healthy = against_the_baseline(real[2])
    assert healthy.exit_status == 0
    assert "baseline_blind" in [finding.cause for finding in healthy.findings]
    assert against_the_baseline(at_speeds(real[2], [0.65] * 5, path)).exit_status == 1


def test_a_steady_run_at_a_new_speed_replaces_the_baseline_and_shows_the_change(real, accept):
    reply = accept(at_speeds(real[1], [0.8] * 5, "local"))
    assert reply.code == 0
    assert "slower than in the old baseline: d2d_" in reply.json["notes"][1]
    assert against_the_baseline(at_speeds(real[2], [0.8] * 5, "local")).findings == []


def test_a_run_of_one_mode_does_not_take_the_place_of_all(real, accept):
    one = replace(real[1], table=real[1].table.where(lambda c: c.curve.mode == "d2d_kernel"))
    reply = accept(one)
    assert reply.code == 4
    assert "lose 227 measurements" in reply.findings(cause="baseline_would_shrink")[0]["message"]
    assert "give --add" in reply.json["notes"][-1]
    assert "--add" not in " ".join(accept(at_speeds(one, [0.8] * 5)).json["notes"])
    assert accept(one, "--add").code == accept(one, "--force").code == 0


def of_machine(serial, run):
    def change(content):
        for process in content["gpuxfer"]["processes"]:
            process["evidence"]["machine"]["gpus"][0]["id"] = serial

    return edit(Path(saved(run, f"{serial}.json")), change)


def test_one_machines_run_does_not_take_the_place_of_anothers(gpuxfer, real, accept):
    assert gpuxfer("baseline", "accept", "--add", of_machine("another", real[0])).code == 0
    assert "1 run of 1 other machine" in accept(real[1]).findings()[0]["message"]


def test_the_remedy_for_machines_that_disagree_is_not_refused(gpuxfer, real):
    slower = at_speeds(real[1], [0.78] * 5, "local")
    assert (
        gpuxfer("baseline", "accept", of_machine("a", real[0]), of_machine("b", slower)).code == 0
    )
    (warning,) = against_the_baseline(real[2]).findings
    assert warning.cause == "baseline_blind"
    command = warning.message.split("`")[1].replace("RUN", "tonight.json")
    assert gpuxfer(*command.split()[1:]).code == 0
    assert against_the_baseline(real[3]).findings == []


def test_a_stray_copy_is_told_and_never_takes_the_baselines_place(gpuxfer, real, accept):
    (file,) = Path("baselines").glob("*.json")
    shutil.copy(file, "baselines/old copy.json")
    assert accept(real[1]).code == 0
    (finding,) = against_the_baseline(real[2]).findings
    assert (finding.cause, "old copy.json" in finding.message) == ("baseline_copy", True)
    assert gpuxfer("baseline", "list").findings(cause="baseline_copy")


@pytest.mark.parametrize(("path", "nightly"), [("host", 0.03), ("host", 0.01), ("local", 0.01)])
def test_creep_is_measured_from_where_the_baseline_began(real, accept, path, nightly):
    for night in range(1, 12):
        run = at_speeds(real[night % 6], [(1 - nightly) ** night] * 5, path)
        if against_the_baseline(run).exit_status:
            break
        assert accept(run, "--add", night=night).code == 0
    assert (1 - nightly) ** night > 0.9
    assert accept(run, "--add", night=night).code == 1


def test_a_baseline_that_has_crept_already_fails_tonight(real):
    nights = [at_speeds(real[n % 6], [0.97**n] * 5, "host") for n in range(5)]
    report = judge(at_speeds(real[5], [0.97**5] * 5, "host"), nights, Config())
    assert report.exit_status == 1
    assert {"creep", "baseline_blind"} <= {finding.cause for finding in report.findings}


def blinded(real):
    return [real[0], at_speeds(real[1], [0.78] * 5, "local")]


@pytest.mark.parametrize("baseline", [lambda real: real[:1], lambda real: real[:2], blinded])
def test_each_stated_detectable_drop_is_found(real, baseline):
    bases, run = baseline(real), real[3]
    report = judge(run, bases, Config())
    assert (report.exit_status, set(report.detectable_by_path)) == (0, {"gpu_memory", "host_path"})

    def found(drop, chosen):
        slow = scaled(run, lambda case: 1 / (1 - drop) if chosen(case) else 1)
        return judge(slow, bases, Config()).exit_status == 1

    for name, drop in list(report.detectable.items())[::7]:
        assert found(drop, lambda case, name=name: case.name == name), name
    main = [case for case in run.cases if case.traits.plain and case.traits.core]
    for mode, part in {case.curve.mode: part_of(case, run.machine.wiring) for case in main}.items():
        drop = report.detectable_by_path[part]
        assert found(drop, lambda c, mode=mode: c.curve.mode == mode and c.size >= 2**24), mode


X8 = {"gpu": {"width": 8}}
TENFOLD = {"effect": "slow", "factor": 10, "path": "host"}


@pytest.mark.parametrize(
    ("changes", "keys", "code"),
    [
        (X8, {}, 0),
        ({"gpu": {"width": 1}}, {}, 1),
        ({"gpu": {"width": 4}}, {"percent": 75}, 0),
        ({"gpu": {"width": 8, "generation": 4}}, {}, 1),
        ({**X8, "faults": [TENFOLD]}, {}, 1),
        (X8, {"host": "elsewhere"}, 1),
        (X8, {"host": "elsewhere,*"}, 0),
    ],
)
def test_a_waiver_for_an_x8_link_covers_only_that(check, machine, changes, keys, code):
    check("--init", "--no-report")
    configure("waiver", cause="pcie_link_narrow", **keys)
    machine(**changes)
    assert check("--no-report").code == code


@pytest.mark.parametrize(("factor", "code"), [(1.087, 0), (3, 1)])
def test_a_waiver_for_a_drivers_small_loss_covers_no_large_one(check, machine, factor, code):
    machine("healthy/nvlink_pair")
    check("--init", "--no-report")
    configure("waiver", cause="driver_change")
    slow = {"effect": "slow", "factor": factor, "path": "peer"}
    machine("healthy/nvlink_pair", driver="590.1", faults=[slow])
    reply = check("--no-report")
    note = "covers a slowdown of up to 20%, and this one is 6" if code else "is in force on"
    assert (reply.code, note in " ".join(reply.json["notes"])) == (code, True)


def test_in_a_fleet_a_rule_with_a_host_covers_that_node_alone(gpuxfer, released):
    shutil.copytree(released / "nodes", "nodes", ignore=shutil.ignore_patterns("[!n]*"))
    twin = Path(shutil.copy("nodes/narrow.json", "nodes/twin.json"))
    edit(twin, lambda content: content["context"].update(host_name="twin.example.org"))
    configure("waiver", cause="pcie_link_narrow", host="twin")
    reply = gpuxfer("fleet", "nodes")
    assert [node["host"] for node in reply.json["nodes"] if node["verdict"] != "pass"] == ["narrow"]
    assert "is in force on twin.example.org" in reply.json["notes"][-1]
