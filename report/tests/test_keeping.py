"""gpuxfer writes before it deletes, deletes only what is its own, and decides under the lock."""

import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

import gpuxfer as api
from gpuxfer.store import baselines as store
from gpuxfer.store.results_folder import compress, stored_runs
from helpers import FEW, SIM, ended, limited, script, stalled, start

RESULTS = Path("gpuxfer-results")
CHECK = ("check", *FEW, "--no-report")


@pytest.fixture
def stored(gpuxfer, machine):
    return lambda *more: Path(gpuxfer(*CHECK, *more).json["files"]["run"])


def test_keep_deletes_only_older_runs_and_only_what_check_wrote(check, gpuxfer):
    runs = [Path(check(*more).json["files"]["run"]) for more in (["--init"], [], ["--no-report"])]
    assert stored_runs(RESULTS) == runs
    theirs = [runs[0].with_name("notes.txt"), RESULTS / "mine/run.json"]
    for file in theirs:
        script(file, "")
    runs.append(Path(check("--keep", 2, "--no-report").json["files"]["run"]))
    assert {file for file in RESULTS.rglob("*") if file.is_file()} == {*theirs, *runs[2:]}
    assert not runs[1].parent.exists()
    assert check("--keep", 0).code == 2
    with pytest.raises(api.GpuxferError, match="1 or more"):
        api.check(keep=0)


def test_keep_leaves_the_runs_of_other_machines_of_the_same_name(stored, machine):
    machine(serial="other")
    packed, plain = stored(), stored()
    compress(packed)
    damaged = script(RESULTS / "2001-01-01T00-00-00Z/run.json", "damaged")
    machine()
    compress(stored())
    mine = [stored("--node-name=renamed"), stored("--keep=2")]
    assert stored_runs(RESULTS) == [damaged, packed.with_suffix(".json.gz"), plain, *mine]


def test_a_run_without_gpus_is_told_apart_by_its_host(stored, machine):
    good = stored()
    machine("faulty/driver_mismatch")
    stored()
    others, newest = stored("--node-name=other"), stored("--keep=1")
    assert stored_runs(RESULTS) == [good, others, newest]


def test_keep_deletes_nothing_if_the_new_run_cannot_be_written(stored):
    runs = [stored("--init"), stored()]
    assert ended(start(*CHECK, "--keep=1", **limited(resource.RLIMIT_FSIZE, 4096)))[0] == 2
    assert stored_runs(RESULTS) == runs


def test_the_last_complete_run_outlasts_interrupted_ones(stored):
    stored("--init")
    good = stored()
    for _ in range(2):
        running = stalled(*CHECK, "--keep=1")
        running.terminate()
        assert ended(running)[0] == 4
    first, partial = stored_runs(RESULTS)
    assert (first, api.load(partial).finished) == (good, False)
    assert [stored("--keep=1")] == stored_runs(RESULTS)


@pytest.mark.parametrize("command", ["run", "health"])
def test_an_interrupted_run_is_kept_beside_the_file_that_it_would_replace(command, record):
    before = record("good.json").read_bytes()
    running = stalled(command, *FEW, "-o", "good.json")
    running.terminate()
    code, out, _ = ended(running)
    assert (code, Path("good.json").read_bytes()) == (4, before)
    assert ("good.unfinished-1.json" in out, len(api.load("good.unfinished-1.json").records())) == (
        True,
        4,
    )


def test_an_interrupted_ab_replaces_neither_side(gpuxfer, machine):
    gpuxfer("ab", SIM, SIM, *FEW, "-o", "both")
    before = {file: file.read_bytes() for file in Path("both").iterdir()}
    ending = script(
        Path("ending"), f'[ "${{GPUXFER_PROCESS:-1}}" = 1 ] || kill -TERM $$\nexec {SIM} "$@"'
    )
    assert gpuxfer("ab", SIM, ending, *FEW, "-o", "both").code == 4
    assert before == {file: file.read_bytes() for file in before}


def test_a_run_with_a_fault_does_replace_the_file(record, machine, gpuxfer):
    record("run.json")
    machine(faults=[{"effect": "crash", "path": "local"}])
    assert gpuxfer("show", record("run.json")).code == 3


@pytest.fixture
def at_once(monkeypatch):
    """Runs two calls, which reach the baselines' lock together."""
    both, changing = Barrier(2, timeout=60), store.changing

    def together(folder):
        both.wait()
        return changing(folder)

    def run(call, arguments):
        with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
            patch.setattr(store, "changing", together)
            return [*pool.map(call, arguments)]

    return run


def test_of_two_accepts_at_once_the_second_is_refused(at_once, record, machine):
    runs = []
    for serial in "ab":
        machine(serial=serial)
        runs.append(record(f"{serial}.json"))
    reports = at_once(api.accept, runs)
    assert sorted(report.exit_status for report in reports) == [0, 4]
    (accepted,) = (report.run for report in reports if report.exit_status == 0)
    assert api.load("baselines").gpu_ids == accepted.gpu_ids


def test_of_two_first_checks_at_once_the_second_is_judged(at_once, machine):
    machine("healthy/pcie_pair")
    reports = at_once(lambda gpu: api.check(init=True, profile="quick", devices=gpu), "01")
    made = sorted(("new_baseline" in report.files, bool(report.baseline)) for report in reports)
    assert (made, len(store.all_runs(Path("baselines")))) == ([(False, True), (True, False)], 1)
