"""Accepting baselines, and losing nothing on the way."""

import ctypes
import resource
import signal

import pytest

from gpuxfer.causes.notes import beside_others_of_its_gpu
from gpuxfer.store.baselines import SHIPPED, all_runs
from gpuxfer.store.folders import read_run
from helpers import ROOT, edit, start


@pytest.fixture
def accepted(gpuxfer, record, tmp_path):
    assert gpuxfer("baseline", "accept", record("first.json")).code == 0
    (path,) = tmp_path.glob("baselines/*.json")
    return path


def runs_in(gpuxfer):
    return [len(baseline["runs"]) for baseline in gpuxfer("baseline", "list").json["baselines"]]


def test_a_baseline_holds_the_runs_figures_and_facts(gpuxfer, accepted):
    stored, original = gpuxfer("baseline", "show").json, gpuxfer("show", "first.json").json
    assert [r["name"] for r in stored["results"]] == [r["name"] for r in original["results"]]
    for key in ("seconds", "gb_per_s"):
        figures = [result[key] or 0 for result in original["results"]]
        assert [result[key] or 0 for result in stored["results"]] == pytest.approx(
            figures, rel=1e-5
        )
    assert (
        gpuxfer("info", accepted).json["machine"] == gpuxfer("info", "first.json").json["machine"]
    )


def test_accept_replaces_and_add_adds_once(gpuxfer, record, machine, accepted):
    machine()
    second = record("second.json")
    for _ in range(2):
        gpuxfer("baseline", "accept", "--add", second)
        assert runs_in(gpuxfer) == [2]
    gpuxfer("baseline", "accept", second)
    assert runs_in(gpuxfer) == [1]


def test_each_hardware_has_its_file(gpuxfer, record, machine, accepted):
    machine("healthy/nvlink_pair")
    record("pair.json")
    assert gpuxfer("baseline", "accept", "first.json", "pair.json").code == 2
    gpuxfer("baseline", "accept", "pair.json")
    assert runs_in(gpuxfer) == [1, 1]
    assert gpuxfer("baseline", "show").code == 2
    assert gpuxfer("baseline", "show", "2x").json["hardware"] == "2 × Simulated GPU"


def test_a_new_driver_is_one_line_of_the_diff(gpuxfer, record, machine, accepted):
    before = set(accepted.read_text().splitlines())
    machine(seed=1, driver="590.1")
    gpuxfer("baseline", "accept", record("second.json"))
    changed = set(accepted.read_text().splitlines()) - before
    assert [line.strip() for line in changed if '"date"' not in line] == ['"driver": "590.1",']


@pytest.mark.parametrize(
    ("fault", "code"), [("link_slow", 1), ("other_process", 4), ("peer_access_broken", 3)]
)
def test_a_run_with_a_fault_is_refused(gpuxfer, record, machine, accepted, fault, code):
    before = accepted.read_bytes()
    machine(f"faulty/{fault}")
    assert gpuxfer("baseline", "accept", record("bad.json")).code == code
    assert [path.read_bytes() for path in accepted.parent.glob("*.json")] == [before]


def test_fewer_gpus_are_accepted_only_on_purpose(gpuxfer, record, machine, check):
    machine("healthy/pcie_4")
    check("--init")
    machine("faulty/gpu_lost")
    assert gpuxfer("baseline", "accept", record("three.json")).code == 3
    assert gpuxfer("baseline", "accept", "--fewer-gpus", "three.json").code == 0
    assert check().code == 0


def test_a_simulated_baseline_is_none_for_a_real_machine(gpuxfer, record, accepted):
    def make_real(content):
        del content["context"]["gpuxfer_simulated"]
        for process in content["gpuxfer"]["processes"]:
            process["evidence"]["simulated"] = False

    assert gpuxfer("compare", accepted, edit(record("real.json"), make_real)).code == 4


def test_a_full_disk_leaves_the_old_baseline(record, machine, accepted):
    def fill_the_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    before = accepted.read_bytes()
    machine()
    process = start("baseline", "accept", record("second.json"), preexec_fn=fill_the_disk)
    assert accepted.name in process.communicate()[1]
    assert (process.returncode, accepted.read_bytes()) == (2, before)
    assert not list(accepted.parent.glob(".*.tmp"))


def test_a_kill_while_writing_leaves_the_old_baseline(gpuxfer, record, machine, accepted):
    before = accepted.read_bytes()
    machine()
    dying = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); import gpuxfer.__main__"
    process = start("baseline", "accept", record("second.json"), program=("-c", dying))
    process.communicate()
    assert (process.returncode, accepted.read_bytes()) == (-9, before)
    assert gpuxfer("baseline", "accept", "--add", "second.json").code == 0
    assert runs_in(gpuxfer) == [2]


def test_a_read_only_folder_gets_one_message_and_keeps_its_baseline(record, machine, accepted):
    def obey_permissions():
        ctypes.CDLL(None).prctl(24, 1, 0, 0, 0)  # Takes CAP_DAC_OVERRIDE from root.

    before = accepted.read_bytes()
    machine()
    second = record("second.json")
    accepted.parent.chmod(0o555)
    for command in (
        ("baseline", "accept", second),
        ("check", "--profile", "quick", "--results", "baselines"),
    ):
        process = start(*command, preexec_fn=obey_permissions)
        (message,) = process.communicate(timeout=60)[1].splitlines()
        assert (process.returncode, accepted.read_bytes()) == (2, before)
        assert message.startswith("gpuxfer: baselines")
        assert "ermission" in message
    accepted.parent.chmod(0o755)


def test_two_checks_at_once_keep_both_runs(gpuxfer, accepted, tmp_path):
    processes = [start("check", "--profile", "quick") for _ in range(2)]
    for process in processes:
        process.communicate(timeout=60)
    assert [process.returncode for process in processes] == [0, 0]
    stored = tmp_path.glob("gpuxfer-results/*/run.json")
    assert [gpuxfer("show", path).code for path in stored] == [0, 0]


def test_two_accepts_at_once_keep_both_runs(gpuxfer, record, machine, accepted):
    paths = []
    for name in ("second.json", "third.json"):
        machine()
        paths.append(record(name))
    for process in [start("baseline", "accept", "--add", path) for path in paths]:
        process.communicate(timeout=60)
    assert runs_in(gpuxfer) == [3]


def test_a_damaged_baseline_is_never_overwritten(gpuxfer, check, accepted):
    accepted.write_text(accepted.read_text()[:3000])
    for reply in (check("--init"), gpuxfer("baseline", "accept", "first.json")):
        assert reply.code == 2
        assert accepted.name in reply.err
    assert len(accepted.read_text()) == 3000


def test_a_place_that_cannot_be_written_is_found_before_measuring(gpuxfer, machine):
    machine(faults=[{"effect": "crash"}])
    assert gpuxfer("run", "-o", "/proc/none/run.json").code == 2
    assert gpuxfer("check", "--results", "/proc/none").code == 2


def test_a_run_that_measured_nothing_does_not_replace_one_that_did(record, machine):
    before = record("run.json").read_bytes()
    machine("faulty/fabric_manager")
    assert record("run.json").read_bytes() == before


def test_a_first_run_is_set_beside_the_references_for_its_gpu():
    references = all_runs(SHIPPED)
    assert not any(run.simulated for run in references)
    assert {run.machine.gpus[0].model for run in references} == {
        "NVIDIA H100 80GB HBM3",
        "NVIDIA H200",
    }
    assert "d2d_kernel 100%" in next(
        beside_others_of_its_gpu(read_run(ROOT / "docs/recorded/after.json.xz"), references)
    )


def test_the_recorded_runs_pass_and_say_what_they_are(gpuxfer):
    files = [ROOT / f"docs/recorded/{name}.json.xz" for name in ("before", "after")]
    reply = gpuxfer("compare", *files, text=True)
    assert reply.code == 0
    assert reply.out.startswith("RECORDED")
