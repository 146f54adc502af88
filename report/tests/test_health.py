"""`health`, and what every command makes of a machine that falls short without a baseline."""

import csv
import re
from pathlib import Path

import pytest

import gpuxfer as api
import machines
from gpuxfer.judge.health import judge_health
from gpuxfer.model import Config, Evidence, Process, Run, Table
from gpuxfer.model.table import Details
from helpers import MACHINES, MEASURED, configure, edit, unpack_measured
from log_samples import NVB, nvbandwidth

EIGHT = [f"gpu{n}" for n in range(8)]
LINKS = "slow_link_above"
# The exit status, the causes, and the GPUs that are named.
FIRST_RUNS = {
    "all_slow": (1, {LINKS, "gpu_memory_slow", "peer_path_slow"}, EIGHT),
    "slow_link_above": (1, {LINKS}, ["gpu0"]),
    "one_gpu_slow": (1, {None}, ["gpu3"]),
    "one_slow_duplex": (1, {None}, ["gpu3"]),
    "nvswitch_without_peer_access": (1, {"peer_access_missing"}, EIGHT),
    "nvlinks_all_down": (1, {"nvlink_down"}, EIGHT),
    "nvlinks_half_down": (1, {"nvlink_down"}, EIGHT),
    "direct_below_staged_everywhere": (0, {"direct_slower_than_staged", "peer_path_slow"}, EIGHT),
    "slots_capped_at_gen3": (0, {"pcie_link_slow"}, EIGHT),
    "x8_by_design": (0, {"pcie_link_narrow"}, ["gpu0"]),
    "slots_of_16_and_4": (0, {"pcie_link_narrow"}, ["gpu1"]),
    "peer_error_205": (3, {"small_bar1", None}, ["gpu0", "gpu1"]),
    **dict.fromkeys(("seven_gpus", "one_slowdown_sample", "mig_of_seven"), (0, set(), [])),
    **dict.fromkeys(("dgx_a100_numa", "eight_numa_nodes", "grace_memory_nodes"), (0, set(), [])),
}


def slow(factor, **where):
    return {"faults": [{"effect": "slow", "factor": factor, **where}]}


def causes(reply, **wanted):
    return {finding["cause"] for finding in reply.findings(**wanted)}


def named(reply):
    return sorted({gpu for finding in reply.findings() for gpu in finding["devices"]})


def expect(text):
    Path("gpuxfer.toml").write_text(f"[expect]\n{text}\n")


@pytest.fixture
def health(gpuxfer, machine):
    return lambda *arguments, **how: gpuxfer("health", "--processes=1", *arguments, **how)


def test_every_first_run_has_a_row():
    assert {path.stem for path in (MACHINES / "first_run").glob("*.json")} == set(FIRST_RUNS)


@pytest.mark.parametrize("name", FIRST_RUNS)
def test_a_first_run(health, gpuxfer, machine, name):
    machine(f"first_run/{name}")
    reply = health("-o", "run.json")
    assert (reply.code, causes(reply), named(reply)) == FIRST_RUNS[name]
    assert ("failure" in {path["status"] for path in reply.json["paths"]}) == (reply.code == 1)
    saved = gpuxfer("health", "run.json")
    assert (saved.code, causes(saved), named(saved)) == FIRST_RUNS[name]
    accepted = gpuxfer("baseline", "accept", "run.json")
    assert (accepted.code, Path("baselines").is_dir()) == (reply.code, reply.code == 0)
    if reply.code == 1:
        Path("gpuxfer.toml").write_text(accepted.json["waiver"])
        assert gpuxfer("baseline", "accept", "run.json").code == 0


def test_a_healthy_machine_gets_a_line_for_each_path_and_nothing_is_stored(gpuxfer, machine):
    machine("healthy/nvlink_pair")
    reply = gpuxfer("health", text=True)
    assert reply.code == 0
    assert re.search(r"^HEALTHY on \S+ \(2 × Simulated GPU\)$", reply.out, re.M)
    assert re.search(r"Host to GPU +gpu0 and gpu1 +5\d\S* +44.1 +OK", reply.out)
    assert re.search(r"over NVLink +gpu0 and gpu1 +37\d\S* +329 +OK", reply.out)
    assert reply.out.count(" OK\n") == 8
    assert {path.name for path in Path().iterdir()} == {"lock", "machine.sim"}
    assert api.health(processes=1).exit_status == 0


def test_a_fault_that_every_gpu_has_is_told_once_and_points_to_the_host(health, machine):
    machine("healthy/pcie_4", gpu={"generation": 3})
    (finding,) = health().findings()
    assert (finding["kind"], finding["cause"], len(finding["devices"])) == (
        "unhealthy",
        "pcie_link_slow",
        4,
    )
    assert "BIOS" in finding["message"]
    assert "Reseat" not in finding["message"]
    assert re.search(
        r"UNHEALTHY on \S+ \(4 [\s\S]* all 4 GPUs +13.\S+ +44.1 +FAILURE", health(text=True).out
    )


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"gpu": {"width": 4}}, 1, "The card and the slot support x16"),
        ({"gpu": {"width": 4}, "virtualized": True}, 0, "may support x16"),
        ({"gpu": {"uplink": [5, 4], "best_uplink": [5, 16]}}, 1, "bridge 0000:70:00.0"),
        ({"gpu": {"uplink": [5, 4]}}, 0, "bridge 0000:70:00.0"),
    ],
)
def test_a_narrow_link_is_a_fault_only_where_it_could_be_wider(
    health, machine, changes, code, words
):
    machine(**changes)
    reply = health()
    (finding,) = reply.findings()
    assert (reply.code, finding["cause"]) == (code, "pcie_link_narrow")
    assert words in finding["message"]


def test_siblings_stand_in_for_a_slot_that_a_virtual_machine_hides(health, machine):
    machine("faulty/link_narrow", virtualized=True)
    reply = health()
    assert (reply.code, causes(reply), named(reply)) == (1, {"pcie_link_narrow"}, ["gpu2"])


def test_inactive_nvlinks_are_a_warning_without_nvswitches_or_an_expectation(health, machine):
    machine("healthy/nvlink_pair", nvlink="bridge", gpu={"nvlinks_down": 9})
    reply = health()
    assert (reply.code, causes(reply, kind="warning")) == (0, {"nvlink_down"})
    expect("nvlinks = 18")
    assert [(f["kind"], f["cause"]) for f in health().findings()] == [("unhealthy", "nvlink_down")]


def test_an_h800_has_only_eight_links(health, machine):
    machine("healthy/nvlink_pair", gpu={"model": "NVIDIA H800", "nvlinks_down": 10})
    assert health().findings() == []


@pytest.mark.parametrize(
    "fault",
    [
        slow(1.25, path="local", gpus=[1]),
        slow(1.3, path="host", gpus=[1]),
        slow(8, path="staged", gpus=[1]),
        slow(8, path="host", concurrent=True, gpus=[1]),
    ],
    ids=range(4),
)
def test_one_slow_sibling_is_found(health, machine, fault):
    machine("healthy/pcie_4", **fault)
    reply = health()
    assert (reply.code, named(reply)) == (1, ["gpu1"])


@pytest.mark.parametrize(
    ("test", "speeds"),
    [
        ("device_local_copy", [1490, 1490, 1118, 1490]),
        ("host_to_device_memcpy_ce", [55, 55, 38.5, 55]),
        ("host_to_device_bidirectional_memcpy_ce", [50, 45, 6.2, 50]),
    ],
)
def test_one_slow_sibling_is_found_in_a_log(gpuxfer, test, speeds):
    Path("log.txt").write_text(nvbandwidth({test: [speeds]}))
    reply = gpuxfer("health", "log.txt")
    assert (reply.code, named(reply)) == (1, ["gpu2"])


def test_a_tolerance_widens_the_margin_between_siblings(health, machine):
    machine("healthy/pcie_pair", **slow(1.22, path="local", gpus=[1]))
    assert health().code == 1
    configure("tolerance", mode="d2d_*", percent=25)
    assert health().code == 0


def test_a_lone_gpu_that_is_slow_both_ways_at_once(health, machine):
    machine(**slow(8, path="host", concurrent=True))
    reply = health()
    assert (reply.code, causes(reply)) == (1, {"duplex_slow"})


def test_gpu_memory_is_judged_beyond_a_large_cache(health, machine):
    machine(gpu={"l2_mib": 140}, **slow(3, path="local"))
    reply = health()
    assert (reply.code, causes(reply)) == (1, {"gpu_memory_slow"})


@pytest.mark.parametrize(
    ("host", "code", "cause"),
    [
        ({"memory_slowdown": 4}, 1, "host_memory_slow"),
        ({"memory_slowdown": 4, "virtualized": True}, 0, "host_memory_slow"),
        ({"memory_slowdown": 8, "virtualized": True}, 4, "host_busy"),
        ({"memory_slowdown": 4, "other_cpus": 12}, 4, "host_busy"),
        # The controls show nothing, so neither the virtual machine nor the load is an excuse.
        ({**slow(3, path="host", from_bytes=2**22), "virtualized": True}, 1, "host_memory_slow"),
        ({**slow(3, path="host", from_bytes=2**22), "other_cpus": 12}, 1, "host_memory_slow"),
    ],
)
def test_a_shared_host_excuses_what_its_memory_was_seen_to_lose(health, machine, host, code, cause):
    machine(**host)
    reply = health()
    worst = [f["cause"] for f in reply.findings() if f["kind"] != "warning" or not code]
    assert (reply.code, set(worst)) == (code, {cause})


def test_a_job_on_the_far_numa_node_does_not_fail_a_lone_gpu(health, machine):
    machine(numa_nodes=2, forced_node=1)
    reply = health()
    assert (reply.code, causes(reply)) == (0, {"far_numa_node"})


def test_a_flickering_slowdown_bit_explains_a_drop_and_is_no_fault_alone(health, machine):
    machine(gpu={"flickering_clock_events": 8})
    assert health().findings() == []
    machine(gpu={"clock_events": 8}, **slow(3, path="local"))
    assert causes(health()) == {"hardware_slowdown"}


@pytest.mark.parametrize(
    ("gpu", "code", "cause", "words"),
    [
        (
            {"errors_per_second": {"ecc_uncorrected": 9}},
            1,
            "errors_during_run",
            "uncorrectable ECC",
        ),
        ({"errors_per_second": {"nvlink_recoveries": 9}}, 1, "errors_during_run", "NVLink restart"),
        ({"errors_per_second": {"pcie_uncorrected": 9}}, 1, "errors_during_run", "PCIe error"),
        ({"errors_per_second": {"pcie_corrected": 9}}, 0, "errors_during_run", "No data was lost"),
        ({"old_errors": {"repair_pending": 1}}, 1, "repair_pending", "reset it with"),
        ({"old_errors": {"repair_failed": 1}}, 1, "repair_failed", "have the GPU replaced"),
        ({"xids": [79]}, 1, "xid", "reboot"),
        ({"xids": [13]}, 0, "xid", "restarting the program"),
    ],
)
def test_errors_and_repairs(gpuxfer, machine, gpu, code, cause, words):
    machine("healthy/nvlink_pair", gpus={"1": gpu})
    reply = gpuxfer("health", "--processes=2", "-o", "run.json")
    (finding,) = reply.findings()
    assert (reply.code, finding["cause"], finding["devices"]) == (code, cause, ["gpu1"])
    assert words in finding["message"]
    assert gpuxfer("baseline", "accept", "run.json").json["waiver"] is None


def test_old_errors_are_a_note(gpuxfer, machine):
    machine(gpu={"old_errors": {"ecc_corrected": 7, "remapped_rows": 2}})
    reply = gpuxfer("health")
    assert (reply.code, reply.findings()) == (0, [])
    assert "7 corrected ECC errors and 2 remapped memory rows" in reply.json["notes"][0]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("first_run/seven_gpus", "gpus = 8", "not_as_expected"),
        ("first_run/slots_capped_at_gen3", "pcie_generation = 5", "pcie_link_slow"),
        ("first_run/x8_by_design", "pcie_width = 16", "pcie_link_narrow"),
        ("healthy/pcie_pair", "nvlinks = 18", "nvlink_down"),
        ("healthy/pair_without_peer_access", "peer_access = true", "peer_access_missing"),
        ("healthy/one_gpu", "gb_per_s = { h2d_pinned = 60 }", "not_as_expected"),
    ],
)
def test_an_expectation_overrides_even_the_own_baseline(check, gpuxfer, machine, name, text, cause):
    machine(name)
    first = check("--init", "--no-report", "--processes=1")
    run = first.json["files"]["run"]
    assert first.code == 0
    expect(text)
    again = check("--no-report", "--processes=1")
    for reply in (again, gpuxfer("health", run), gpuxfer("fleet", run)):
        assert (reply.code, causes(reply, kind="unhealthy")) == (1, {cause})
    assert gpuxfer("compare", run, run).code == 1


@pytest.mark.parametrize(
    ("count", "nvml", "code", "found"),
    [(4, True, 0, set()), (5, True, 1, {"not_as_expected"}), (5, False, 4, {"too_few_facts"})],
)
def test_a_job_with_some_of_the_gpus_counts_the_rest_if_it_can(
    health, machine, monkeypatch, count, nvml, code, found
):
    machine("healthy/pcie_4", nvml=nvml)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    expect(f"gpus = {count}")
    reply = health()
    assert (reply.code, causes(reply)) == (code, found)


def test_health_measures_the_modes_that_are_expected_and_a_misspelt_one_never_passes(
    health, gpuxfer
):
    expect("gb_per_s = { h2d_registered = 99 }")
    assert [(f["mode"], f["kind"]) for f in health().findings()] == [
        ("h2d_registered", "unhealthy")
    ]
    expect("gb_per_s = { h2d_pined = 9 }")
    assert health().code == 2
    assert gpuxfer("check", "--init", "--no-report", "--processes=1").code == 2
    expect("gpu = 8")
    assert "line 2: expect.gpu: there is no such key. The nearest is gpus" in health().err


def test_a_machine_prints_an_expectation_that_holds_its_siblings(health, machine):
    machine("healthy/nvlink_pair")
    printed = health("--print-expect", text=True)
    assert printed.out.startswith(
        "# SIMULATED: these results come from a simulation, and no real GPU was measured.\n"
        '[expect]\ngpus = 2\nmodel = "Simulated GPU"\ngpu_memory = "78 GiB"\n'
        'host_memory = "501 GiB"\nports = 2\nport_gbit_per_s = 400.0\n'
        "pcie_generation = 5\npcie_width = 16\nnvlinks = 18\n"
    )
    Path("gpuxfer.toml").write_text(printed.out)
    machine("healthy/nvlink_pair", serial="b")
    assert health().findings() == []
    machine("healthy/pcie_pair", serial="c")
    assert causes(health(), kind="unhealthy") == {"nvlink_down", "not_as_expected"}


@pytest.mark.parametrize("name", ["first_run/slow_link_above", "faulty/link_slow"])
def test_a_shortfall_that_was_accepted_is_a_warning_on_that_machine_alone(check, machine, name):
    machine(name)
    refused = check("--init", "--no-report", text=True)
    assert (refused.code, Path("baselines").is_dir()) == (1, False)
    waiver = refused.out[refused.out.index("[[waiver]]") : refused.out.index("  Run: ")]
    Path("gpuxfer.toml").write_text(waiver)
    assert check("--init", "--no-report").code == 0
    Path("gpuxfer.toml").unlink()
    machine(name)
    later = check("--no-report")
    assert (later.code, {finding["kind"] for finding in later.findings()}) == (0, {"warning"})
    machine(name, serial="another")
    assert check("--no-report").code == 1


def test_a_healthy_check_without_a_baseline_has_no_verdict(check):
    assert check("--no-report").code == 4


def test_no_output_says_pass_of_an_unhealthy_run(gpuxfer, machine, record):
    machine(gpu={"width": 4})
    path = record("run.json")
    for command in (["show"], ["info"], ["report", "-o", "r.xml", "-o", "r.csv", "-o", "r.prom"]):
        reply = gpuxfer(*command, path)
        assert (reply.code, reply.json["verdict"]) == (0, "regression")
    assert "UNHEALTHY" in gpuxfer("show", path, text=True).out
    assert "<failure" in Path("r.xml").read_text()
    assert '"pass"' not in Path("r.xml").read_text() + Path("r.csv").read_text()
    assert 'verdict="pass"} 0.0' in Path("r.prom").read_text()


def test_a_log_says_too_little_until_its_link_is_stated(gpuxfer):
    Path("log.txt").write_text(NVB)
    reply = gpuxfer("health", "log.txt")
    assert (reply.code, causes(reply)) == (4, {"too_few_facts"})
    for generation, code in ((4, 0), (5, 1)):
        expect(f"pcie_generation = {generation}\npcie_width = 16")
        assert gpuxfer("health", "log.txt").code == code
    assert gpuxfer("health", "log.txt", "--devices=0").code == 2


@pytest.mark.parametrize("name", ["healthy/without_nvml", "faulty/other_process"])
def test_a_machine_that_cannot_be_judged_is_not_called_healthy(health, machine, name):
    machine(name)
    assert health().code == 4


def test_no_healthy_log_fails(shared):
    logs = [log for log in shared.glob("logs/*/*") if not re.search("fail|faulty", log.name)]
    assert len(logs) >= 25
    assert {api.health(log).exit_status for log in logs} == {4}


def test_no_real_machine_fails_even_beside_other_work():
    real = machines.load(MEASURED.glob("**/*.tar.xz"))
    runs = [run for one in real for run in (*one.quiet, *one.loaded)]
    assert len(runs) >= 30
    assert {judge_health(run, Config()).exit_status for run in runs} <= {0, 4}
    assert {judge_health(run, Config()).exit_status for one in real for run in one.quiet} == {0}


def test_a_real_host_with_slow_memory_gets_a_warning_and_no_verdict_under_load(tmp_path):
    unpack_measured("h100-l", tmp_path)
    assert api.health(tmp_path / "health/loaded-12.json").exit_status == 4
    report = api.health(tmp_path / "health/quiet.json")
    assert report.exit_status == 0
    found = [(one.mode, one.kind.value, one.part.value) for one in report.findings]
    assert sorted(found) == [(f"{way}_pinned", "warning", "host_memory") for way in ("d2h", "h2d")]


def published(row, factor=1):
    """A machine with the link that the row names, and one large copy at the row's speed."""
    link, path, speed = row["form_link"], row["path"], float(row["gb_per_s"]) * factor
    gpu = {"model": row["gpu"], "architecture": 90, "host_link_is_pcie": "C2C" not in link}
    if pcie := re.search(r"PCIe(\d) x(\d+)", link):
        gpu["link"] = {"generation": int(pcie[1]), "width": int(pcie[2])}
    if nvlink := re.search(r"NVLink(\d) x(\d+)", link):
        gpu["architecture"] = 50 + 10 * int(nvlink[1])
        gpu["nvlinks"] = [{"index": 0, "active": True, "remote": "switch"}] * int(nvlink[2])
    mode, ends = {
        "h2d": ("h2d_pinned", "src:host/dst:gpu0"),
        "d2h": ("d2h_pinned", "src:gpu0/dst:host"),
        "d2d": ("d2d_memcpy", "src:gpu0/dst:gpu0"),
        "p2p_uni": ("p2p_memcpy", "src:gpu0/dst:gpu1"),
        "p2p_bidir": ("p2p_duplex_memcpy", "src:gpu0/dst:gpu1"),
    }[path]
    name, size = f"{mode}/{ends}/bytes:{2**30}", 2**30
    gpus = [{**gpu, "name": f"gpu{n}", "can_access": [f"gpu{1 - n}"]} for n in (0, 1)]
    blank = {"kind": "process", "simulated": False, "finished": True, "failures": []}
    evidence = Evidence.model_validate({**blank, "machine": {"gpus": gpus}})
    details = Details(size, float(row["wire_gb_per_s"] or 0))
    table = Table.of([{name: size / speed / 1e9}], {name: details}, {})
    return judge_health(Run(table=table, processes=(Process(evidence=evidence),)), Config())


def test_every_published_healthy_speed_passes_and_a_third_of_it_does_not(shared):
    with (shared / "expectations.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["kind"] == "measured"]
    rows = [row for row in rows if row["wire_gb_per_s"] or "C2C" in row["form_link"]]
    rows = [row for row in rows if re.match("h2d|d2[hd]|p2p", row["path"])]
    statuses = []
    for row in rows:
        report = published(row)
        assert report.exit_status != 1, row
        for path in report.paths:
            statuses.append(path.status)
            assert published(row, 1 / 3).paths[0].status in ("failure", "warning"), row
    assert len(statuses) >= 80
    assert statuses.count("ok") >= 0.9 * len(statuses)


def test_the_wire_rates_are_those_of_the_benchmark(gpuxfer, machine, record):
    for generation in range(1, 7):
        machine(gpu={"generation": generation, "best_generation": generation})
        run = api.load(record("run.json", "--modes=h2d_pinned", "--processes=1"))
        assert run.results[-1].ceiling == pytest.approx(run.machine.gpus[0].link.gb_per_s)


@pytest.mark.parametrize("fault", [{"effect": "hang"}, {"effect": "error", "code": 1}])
def test_a_hang_or_any_error_on_a_peer_path_has_a_cause_and_advice(health, machine, fault):
    machine("healthy/pcie_pair", faults=[{**fault, "path": "peer"}])
    reply = health("--modes", "p2p_memcpy", "--deadline", 0.5)
    found = reply.findings(mode="p2p_memcpy")
    assert (reply.code, [finding["cause"] for finding in found]) == (3, ["peer_access_broken"])
    assert "Try a newer driver" in found[0]["message"]


def test_a_mig_node_is_not_broken_in_a_fleet(gpuxfer, machine, record, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(7))))
    for host in "ab":
        machine("first_run/mig_of_seven")
        edit(record(f"nodes/{host}.json"), lambda run, h=host: run["context"].update(host_name=h))
    reply = gpuxfer("fleet", "nodes")
    assert (reply.code, [node["drain"] for node in reply.json["nodes"]]) == (0, [None, None])


@pytest.mark.parametrize("name", ["dgx_a100_numa", "eight_numa_nodes", "grace_memory_nodes"])
def test_each_host_node_is_planned_whole_and_no_other(gpuxfer, machine, name):
    machine(f"first_run/{name}")
    plan = gpuxfer("run", "--list").json
    assert not [skip for skip in plan["skipped"] if skip["cause"] == "budget"]
    nodes = {case.partition("/node:")[2].partition("/")[0] for case in plan["cases"]} - {""}
    assert nodes == set(map(str, range(2 if "grace" in name else 8)))


@pytest.mark.parametrize(("name", "upload"), [("gh200", 377), ("gb200", 201), ("wsl2", 27.4)])
def test_grace_and_wsl2_are_healthy(gpuxfer, machine, name, upload):
    """Grace's one PCIe lane carries no data, and is no fault. test_faults.py has their checks."""
    machine(f"healthy/{name}")
    reply = gpuxfer("health")
    assert (reply.code, reply.findings()) == (0, [])
    path = next(path for path in reply.json["paths"] if path["mode"] == "h2d_pinned")
    assert (path["status"], path["gb_per_s"]) == ("ok", pytest.approx(upload, rel=0.03))
    assert ("control_memory_read" in {r["mode"] for r in reply.json["results"]}) == (name == "wsl2")
