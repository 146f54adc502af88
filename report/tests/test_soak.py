"""Corruption that comes and goes, and `gpuxfer soak`."""

import os
import re
import signal
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import pytest

import gpuxfer as api
from gpuxfer.model import words
from helpers import FEW, MACHINES, ended, start, strict_json, until


def flipping(one_in, path, **conditions):
    return [{"effect": "flip", "one_in": one_in, "path": path, **conditions}]


@pytest.fixture
def soak(gpuxfer, machine):
    def run(duration, *arguments, on="healthy/one_gpu", text=False, **changes):
        machine(on, **changes)
        return gpuxfer("soak", "--duration", duration, "--no-report", *arguments, text=text)

    return run


def faults(reply):
    return [one for one in reply.json["findings"] if one["kind"] not in ("warning", "unfinished")]


def seconds_in(reply, finding):
    began, date = map(datetime.fromisoformat, (reply.json["soak"]["began"], finding["date"]))
    return (date - began).total_seconds()


@pytest.mark.parametrize(("profile", "copies"), [("quick", 100), ("default", 1000)])
def test_a_run_verifies_a_series_on_each_path_and_says_how_much(gpuxfer, machine, profile, copies):
    asked = ("run", "--profile", profile, "--modes=h2d_pinned,d2d_memcpy", "--sizes=4KiB", "-o")
    reply = gpuxfer(*asked, "run.json")
    samples, evidence = 2 * 2 * reply.json["processes"], api.load("run.json").evidence
    assert 2 * copies <= evidence.copies_verified - samples < 2.1 * copies
    assert samples * 4096 < reply.json["bytes_verified"] <= evidence.copies_verified * 4096
    text = gpuxfer("show", "run.json", text=True).out
    assert words.volume(reply.json["bytes_verified"]) in text and "every byte" not in text


def test_an_older_run_claims_only_the_last_copies(gpuxfer, released):
    run = released / "nodes" / "n1.json"
    assert gpuxfer("show", run).json["bytes_verified"] is None
    assert "the last copy of each was verified" in gpuxfer("show", run, text=True).out


@pytest.mark.parametrize("engine", [{}, {"engine": "memcpy"}, {"engine": "kernel"}])
@pytest.mark.parametrize("seed", range(3))
def test_health_finds_one_bad_host_copy_in_20(gpuxfer, machine, engine, seed):
    machine(faults=flipping(20, "host", **engine), seed=seed)
    reply = gpuxfer("health")
    assert (reply.code, {one["kind"] for one in faults(reply)}) == (3, {"wrong_data"})


@pytest.mark.parametrize("seed", range(3))
def test_check_finds_one_bad_peer_copy_in_100_and_names_the_pair(gpuxfer, machine, seed):
    machine("healthy/pcie_4", faults=flipping(100, "peer", gpus=[1, 2]), seed=seed)
    reply = gpuxfer("check", "--no-report", "--modes=p2p_memcpy,p2p_kernel_read")
    (found,) = faults(reply)
    assert (reply.code, found["cause"], found["devices"]) == (
        3,
        "one_pair_corrupts",
        ["gpu1", "gpu2"],
    )


def test_a_pair_that_always_corrupts_is_no_driver_without_peer_access(gpuxfer, machine):
    fault = {"effect": "zeros", "path": "peer", "gpus": [1, 2], "from_bytes": 16_000_000}
    machine("healthy/pcie_4", faults=[fault])
    assert {one["cause"] for one in faults(gpuxfer("health"))} == {"one_pair_corrupts"}


def test_a_healthy_soak_says_what_it_has_verified_and_ruled_out(soak, gpuxfer):
    reply = soak("125s", "--export", "out", "-o", "soak.json", text=True)
    assert (reply.code, " TB verified in 2 min 5 s, with no error." in reply.out) == (0, True)
    assert "95% confidence" in reply.out
    assert re.fullmatch(r"(Soaking: \S+ TB verified, (1 min )?\d s to go.\n){2}", reply.err)
    assert {"soak.png", "report.xml", "report.prom"} < {one.name for one in Path("out").iterdir()}
    again = gpuxfer("health", "soak.json").json
    assert (again["verdict"], again["findings"]) == ("pass", [])
    assert again["bytes_verified"] > again["soak"]["bytes"] > 125 * 100e9
    assert len(set(api.load("soak.json").soak.temperatures["gpu0"]) - {None}) > 10


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", sorted(f"{one.parent.name}/{one.stem}" for one in MACHINES.glob("[hp]*/*.json"))
)
def test_a_soak_adds_no_finding_on_a_healthy_machine(soak, gpuxfer, name):
    soaked = soak("21s", on=name)
    assert [one for one in soaked.json["findings"] if one["date"]] == []
    assert (soaked.code, soaked.json["soak"]["seconds"] >= 21) == (0, True)


@pytest.mark.parametrize(
    ("path", "conditions", "direction"),
    [
        ("host", {"access": "read", "gpus": [1]}, "from host to gpu1"),
        ("host", {"access": "write", "gpus": [0]}, "from gpu0 to host"),
        ("local", {"gpus": [1]}, "from gpu1 to gpu1"),
        ("peer", {}, "from gpu"),
    ],
)
def test_a_minutes_soak_finds_one_bad_copy_in_2000(soak, path, conditions, direction):
    late = flipping(2000, path, from_seconds=20, **conditions)
    reply = soak("1m", on="healthy/nvlink_pair", faults=late)
    (found,) = faults(reply)
    assert (reply.code, found["kind"], found["cause"]) == (3, "wrong_data", "corrupt_in_transit")
    for part in (direction, "at offset", "has flipped", "gave the same wrong bytes"):
        assert part in found["message"]
    assert 15 < seconds_in(reply, found) < 35


def test_a_bad_cell_that_no_check_reaches_is_blamed_on_the_memory(soak, gpuxfer):
    (found,) = faults(soak("5s", gpu={"bad_cell_mib": 60_000}))
    assert (found["cause"], "memory of gpu0" in found["message"]) == ("corrupt_in_memory", True)
    assert gpuxfer("health").code == 0


@pytest.mark.parametrize("begins", [8, 21, 29, 47])
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"width": 8}, "pcie_link_narrow"),
        ({"pcie_share": 0.4}, "slow_for_a_while"),
        ({"memory_gb_per_s": 1200}, "slow_for_a_while"),
    ],
)
def test_a_drop_of_ten_seconds_is_found_and_dated(soak, begins, changes, cause):
    spell = {"from_seconds": begins, "until_seconds": begins + 10, "changes": changes}
    reply = soak("1m", spells=[spell])
    (found,) = faults(reply)
    assert (reply.code, found["cause"], found["devices"]) == (1, cause, ["gpu0"])
    assert seconds_in(reply, found) == pytest.approx(begins - 1, abs=3)


@pytest.mark.parametrize(
    ("changes", "cause", "code"),
    [
        ({"generation": 4}, "pcie_link_slow", 1),
        ({"nvlinks_down": 1}, "nvlink_down", 1),
        ({"xids": [79]}, "xid", 1),
        ({"clock_events": 128}, "power_brake", 1),
        ({"errors_per_second": {"ecc_uncorrected": 1}}, "errors_during_run", 1),
        ({"errors_per_second": {"pcie_corrected": 1}}, "errors_during_run", 0),
    ],
)
def test_what_the_driver_says_for_a_while_is_dated(soak, changes, cause, code):
    spell = {"from_seconds": 14, "until_seconds": 24, "gpu": 1, "changes": changes}
    reply = soak("30s", on="healthy/nvlink_pair", spells=[spell])
    (found,) = reply.json["findings"]
    assert (reply.code, found["cause"], found["devices"]) == (code, cause, ["gpu1"])
    assert 6 < seconds_in(reply, found) < 15


@pytest.mark.parametrize(("share", "code"), [(0.42, 0), (0.2, 1)])
def test_a_virtual_machines_host_explains_only_so_much(soak, share, code):
    spell = {"from_seconds": 8, "until_seconds": 15, "changes": {"pcie_share": share}}
    reply = soak("30s", virtualized=True, spells=[spell])
    assert (reply.code, len(reply.findings(cause="slow_for_a_while"))) == (code, 1)


def test_a_link_that_is_always_narrow_fails_as_in_health_and_is_soaked_too(soak):
    reply = soak("5s", gpu={"width": 8})
    assert (reply.code, {one["cause"] for one in faults(reply)}) == (1, {"pcie_link_narrow"})
    assert reply.json["soak"]["copies"] > 1000


def test_devices_and_modes_narrow_it(soak):
    reply = soak("2s", "--devices=1,3", "--modes=p2p_kernel_read,d2d_2d", on="healthy/pcie_4")
    paths = {(one["src"], one["dst"]) for one in reply.json["soak"]["paths"]}
    assert (reply.code, paths) == (0, {(a, b) for a in ("gpu1", "gpu3") for b in ("gpu1", "gpu3")})


def test_a_hang_keeps_what_was_learnt(soak):
    hang = [{"effect": "hang", "path": "host", "from_seconds": 15}]
    reply = soak("1m", "--deadline=1", faults=hang)
    assert (reply.code, 12 < reply.json["soak"]["seconds"] < 15) == (3, True)
    assert api.load(reply.json["files"]["run"]).soak.bytes == reply.json["soak"]["bytes"]


def test_other_work_that_arrives_ends_it_without_a_verdict(soak):
    reply = soak("1m", spells=[{"from_seconds": 10, "changes": {"neighbour": "active"}}])
    assert (reply.code, reply.json["soak"]["seconds"] < 15) == (4, True)


@pytest.mark.parametrize("how", ["interrupt", "kill", "kill the benchmark"])
def test_a_soak_that_is_stopped_keeps_what_was_learnt(gpuxfer, machine, how):
    running = start("soak", "--duration=30d", "--no-report", "--format=json", *FEW)

    def stored():
        return [one for one in Path().glob("gpuxfer-results/*/run.json") if api.load(one).soak]

    (file,) = until(stored, "the first snapshot")
    if how == "kill the benchmark":
        child = Path(f"/proc/{running.pid}/task/{running.pid}/children").read_text()
        os.kill(int(child), signal.SIGKILL)
    else:
        running.send_signal(signal.SIGINT if how == "interrupt" else signal.SIGKILL)
    code, out, _ = ended(running)
    assert how == "kill" or (code, strict_json(out)["soak"]["bytes"] > 0) == (4, True)
    kept = gpuxfer("health", file)
    assert (kept.code, kept.json["soak"]["bytes"] > 0) == (4, True)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("soon",), "not a time such as"),
        (("10ms",), "from 1 s to 366 d"),
        (("400d",), "from 1 s to 366 d"),
        (("5s", "--modes=control_memory_read"), "None of these modes can be soaked"),
        (("5s", "--sizes=100GiB"), "can be at most"),
    ],
)
def test_wrong_usage_leaves_no_run(soak, arguments, complaint):
    reply = soak(*arguments)
    assert (reply.code, complaint in reply.err) == (2, True), reply.err
    assert not [*Path().glob("gpuxfer-results/*")]


def test_python_soaks_and_a_fleet_judges_the_soaks(machine, gpuxfer):
    spell = {"from_seconds": 6, "until_seconds": 12, "changes": {"width": 8}}
    for name, spells in (("n1", []), ("n2", [spell])):
        machine(serial=name, spells=spells)
        report = api.soak(timedelta(seconds=20), results=f"nodes/{name}", node_name=name)
        assert (report.exit_status, report.bytes_verified > 1e12) == (len(spells), True)
    fleet = gpuxfer("fleet", "nodes").json
    assert [(one["host"], bool(one["drain"])) for one in fleet["nodes"]] == [
        ("n2", True),
        ("n1", False),
    ]
    assert gpuxfer("baseline", "accept", "nodes/n1").code == 0
    assert '"soak"' not in next(Path("baselines").glob("*.json")).read_text()


@pytest.fixture
def real_soaks():
    """Of one H200 in a virtual machine. They played no part in choosing the rules."""
    subprocess.run(["tar", "xf", Path(__file__).parent / "soaks" / "h200.tar.xz"], check=True)


def test_a_real_soak_has_no_fault_and_says_what_it_verified(real_soaks, gpuxfer):
    reply = gpuxfer("health", "soak.json")
    assert (reply.code, [one["cause"] for one in reply.json["findings"]]) == (
        0,
        ["host_memory_slow"],
    )
    assert "150 TB verified in 5 min, with no error." in gpuxfer("show", "soak.json", text=True).out
    assert "71.0 GB in 5,440 transfers" in gpuxfer("show", "check.json", text=True).out


def test_one_bit_that_was_flipped_on_a_real_gpu_is_described(real_soaks, gpuxfer):
    (found,) = faults(gpuxfer("health", "flip.json"))
    assert (found["kind"], found["cause"]) == ("wrong_data", "corrupt_in_transit")
    assert "from host to gpu0, at offset 2048, in which bit 5 has flipped" in found["message"]
