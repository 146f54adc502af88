"""Each simulated machine, healthy or faulty, through the whole of `check`."""

import re
from pathlib import Path

import pytest

from gpuxfer.causes.catalogue import Cause
from helpers import MACHINES
from suggestions import parse, suggested

PAIR = ["gpu0", "gpu1"]
FOUR = ["gpu0", "gpu1", "gpu2", "gpu3"]

# The faulty machine: its healthy self, the exit code, the cause, and the devices named.
FAULTS = {
    "iommu_translation": ("pcie_pair", 3, "iommu_translation", PAIR),
    "peer_access_broken": ("pcie_pair", 3, "peer_access_broken", PAIR),
    "one_path_corrupts": ("pcie_pair", 3, "one_path_corrupts", PAIR),
    "peer_hang": ("pcie_pair", 3, "iommu_translation", PAIR),
    "acs_redirect": ("pcie_4", 1, "acs_redirect", ["gpu2", "gpu3"]),
    "small_bar1": ("pcie_pair", 1, "small_bar1", PAIR),
    "peer_access_lost": ("pcie_pair", 1, "peer_access_lost", PAIR),
    "link_narrow": ("pcie_4", 1, "pcie_link_narrow", ["gpu2"]),
    "link_slow": ("one_gpu", 1, "pcie_link_slow", ["gpu0"]),
    "link_replays": ("one_gpu", 1, "pcie_replays", ["gpu0"]),
    "far_numa_node": ("pcie_4", 1, "far_numa_node", ["gpu2", "gpu3"]),
    "nvlink_down": ("nvlink_pair", 1, "nvlink_down", ["gpu1"]),
    "all_nvlinks_down": ("nvlink_pair", 1, "nvlink_down", PAIR),
    "fabric_manager": ("nvlink_pair", 3, "fabric_manager", []),
    "driver_too_old": ("one_gpu", 5, "driver_too_old", []),
    "driver_mismatch": ("one_gpu", 3, "driver_mismatch", []),
    "forward_compatibility": ("one_gpu", 3, "driver_mismatch", []),
    "architecture_not_built": ("one_gpu", 5, "architecture_not_built", []),
    "ptx_too_new": ("one_gpu", 5, "architecture_not_built", []),
    "compiled_from_ptx": ("one_gpu", 1, "compiled_from_ptx", ["gpu0"]),
    "gpu_lost": ("pcie_4", 3, "gpu_missing", ["gpu1"]),
    "gpu_hidden": ("pcie_4", 3, "gpu_missing", ["gpu3"]),
    "mig": ("one_gpu", 4, "mig_mode", []),
    "power_brake": ("nvlink_pair", 1, "power_brake", ["gpu0"]),
    "overheating": ("one_gpu", 1, "overheating", ["gpu0"]),
    "other_process": ("nvlink_pair", 4, "other_process", ["gpu1"]),
    "pinning_limit": ("one_gpu", 4, "memory_short", ["gpu0"]),
    "confidential": ("one_gpu", 4, "confidential_mode", []),
    "shared_uplink": ("pcie_4", 1, "shared_uplink", FOUR),
    "driver_upgrade": ("one_gpu", 1, "driver_change", ["gpu0"]),
    "unexplained": ("one_gpu", 1, None, ["gpu0"]),
}
# These fail on a machine that has no baseline yet.
EVIDENT = {"peer_access_broken", "link_narrow", "acs_redirect", "small_bar1", "nvlink_down"}
EVIDENT |= {"gpu_hidden", "power_brake", "other_process"}
# Their evidence allows a more exact remedy than the catalogue's.
OWN_REMEDY = {"all_nvlinks_down", "gpu_hidden", "driver_too_old", "forward_compatibility"}
OWN_REMEDY |= {"architecture_not_built", "ptx_too_new"}
HEALTHY = sorted(path.stem for path in (MACHINES / "healthy").glob("*.json"))


def test_every_faulty_machine_has_a_row():
    assert {path.stem for path in (MACHINES / "faulty").glob("*.json")} == set(FAULTS)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_its_remedy(gpuxfer, machine, baseline_of, fault):
    healthy, code, cause, devices = FAULTS[fault]
    baseline_of(healthy)
    machine(f"faulty/{fault}")
    reply = gpuxfer(
        "check",
        "--no-report",
        "--processes=3",
        "--init" if code != 4 else "--all",
        *["--deadline=1"] * ("hang" in fault),
    )
    assert reply.code == code
    # A run that stops early also says so, which is no second cause.
    findings = [f for f in reply.findings() if f["mode"] or f["kind"] != "unfinished"]
    assert {finding["cause"] for finding in findings} == {cause}
    assert sorted({gpu for finding in findings for gpu in finding["devices"]}) == devices
    assert "new_baseline" not in reply.json["files"]

    # The rest reads the saved run, so that the machine is simulated only once.
    run = reply.json["files"]["run"]
    if cause:
        assert fault in OWN_REMEDY or Cause(cause).remedy() in findings[0]["message"]
        assert_advice_is_usable(gpuxfer("compare", "baselines", run, text=True).out, Cause(cause))
    if fault in EVIDENT:
        alone = gpuxfer("health", run)
        assert (alone.code, bool(alone.findings(cause=cause))) == (code, True)
        assert gpuxfer("baseline", "accept", run, "--baselines", "none").code != 0
        assert not list(Path("none").glob("*.json"))


def assert_advice_is_usable(text, cause):
    assert re.search(rf"^    Cause: .*\[{cause}\]\n(    Affects: .*\n)?    Do: ", text, re.M)
    assert ("To confirm: " in text) == bool(cause.command)
    assert not re.search(r"\b(ADDRESS|MODE|GPUS|NODE)\b|[{}]", text)
    for command in suggested(text):
        for step in command.split(" && "):
            parse(step)


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_machine_passes_night_after_night(gpuxfer, machine, baseline_of, name):
    depth = ["--profile", "quick"] if re.search(r"_(8|16)", name) else []
    baseline_of(name, *depth)
    machine(f"healthy/{name}")
    second = gpuxfer("check", "--no-report", *depth)
    assert (second.code, second.findings()) == (0, [])
    assert second.json["compared"] == len(second.json["results"])


@pytest.mark.parametrize("fault", ["peer_access_broken", "small_bar1", "other_process"])
def test_a_first_check_makes_no_baseline_of_a_fault(check, machine, tmp_path, fault):
    """There is one fault for each exit status."""
    _, code, cause, _ = FAULTS[fault]
    machine(f"faulty/{fault}")
    reply = check("--init", "--no-report")
    assert (reply.code, bool(reply.findings(cause=cause))) == (code, True)
    assert not list(tmp_path.glob("baselines/*.json"))


def test_a_gpu_far_below_its_siblings_is_an_outlier(check, machine, gpuxfer):
    machine("healthy/pcie_4", faults=[{"effect": "slow", "factor": 3, "path": "host", "gpus": [1]}])
    reply = check()
    assert reply.code == 1
    assert {(f["cause"], *f["devices"]) for f in reply.findings(kind="outlier")} == {(None, "gpu1")}
    shown = gpuxfer("show", reply.json["files"]["run"])
    assert (shown.code, len(shown.findings(kind="outlier"))) == (0, 5)


def test_direct_copies_far_below_staged_ones_are_given_no_cause_without_evidence(check, machine):
    machine("healthy/pcie_pair", faults=[{"effect": "slow", "factor": 4, "path": "peer"}])
    (finding,) = check("--init").findings()
    assert finding["cause"] == "direct_slower_than_staged"


def test_wrong_bytes_are_described_and_stop_the_probing_of_peers(check, machine):
    machine("faulty/iommu_translation")
    reply = check()
    (finding,) = reply.findings(kind="wrong_data")
    assert "from gpu0 to gpu1" in finding["message"]
    assert "The first is at offset 0, and they are all 0xFF" in finding["message"]
    assert reply.json["processes"] == 1
    assert not {"p2p_memcpy", "p2p_kernel_read"} & {r["mode"] for r in reply.json["results"]}
    assert "not run" in reply.findings(kind="unfinished")[0]["message"]


def test_a_numa_node_that_the_job_cannot_have_is_skipped_and_not_mislabelled(gpuxfer, machine):
    machine("faulty/far_numa_node")
    reply = gpuxfer("run", "--modes", "h2d_numa", "--sizes", "4096", "--devices", "0").json
    assert [result["name"][-7:] for result in reply["results"]] == ["/node:0"]
    assert [skip["reason"] for skip in reply["skipped"]] == [
        "this job gets no memory on NUMA node 1"
    ]


def test_lost_peer_access_is_told_before_any_figure(check, machine):
    machine("healthy/pcie_pair")
    check("--init")
    machine("faulty/peer_access_lost", faults=[{"effect": "slow", "factor": 1.5, "path": "local"}])
    text = check(text=True).out
    assert text.index("no longer offers peer access") < text.index("GB/s")


@pytest.mark.parametrize(
    ("name", "changes", "claimed", "route"),
    [
        ("nvlink_pair", {}, True, "direct"),
        ("direct_below_staged", {}, True, "direct"),
        ("pair_without_peer_access", {}, False, "through_host"),
        # The driver offers access, yet copies are as slow, and as slow to start, as staged ones.
        (
            "pcie_pair",
            {
                "noise": 0,
                "faults": [
                    {"effect": "slow", "factor": 1.44, "path": "peer"},
                    {"effect": "late", "factor": 5.4, "path": "peer"},
                ],
            },
            True,
            "through_host",
        ),
    ],
)
def test_each_pair_has_its_route(gpuxfer, machine, name, changes, claimed, route):
    machine(f"healthy/{name}", **changes)
    routes = gpuxfer("run", "--modes", "p2p_*", "--processes", 1).json["peer_routes"]
    assert [(r["claimed"], r["route"]) for r in routes] == [(claimed, route)] * 2
