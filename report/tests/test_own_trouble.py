"""What goes wrong in gpuxfer, or around it, is never told as the machine's verdict."""

import errno
import json
import os
import re
import resource
import shutil
import signal
import subprocess
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

import gpuxfer as api
from gpuxfer.fleets.schedulers import state
from gpuxfer.store import results_folder
from gpuxfer.store.results_folder import stored_runs
from helpers import (
    FEW,
    ROOT,
    SIM,
    benchmark_file,
    edit,
    ended,
    launcher,
    limited,
    script,
    start,
    strict_json,
    until,
)

RESULTS = Path("gpuxfer-results")
CORRUPT = {"faults": [{"effect": "zeros", "path": "host"}]}
SLOW = {"faults": [{"effect": "slow", "factor": 2, "path": "host"}]}
RECORDED = ROOT / "docs/recorded/after.json.xz"


@pytest.fixture
def pair():
    times = {"same": 100, "slower": 1000}
    return {name: benchmark_file(Path(f"{name}.json"), {"a": [t]}) for name, t in times.items()}


@pytest.mark.parametrize(
    ("library", "damage"),
    [
        ("numpy", "raise ImportError('damaged library')"),
        ("click", "damaged library"),
        ("pydantic", "raise SystemExit('damaged library')"),
        ("rich", "raise MemoryError('damaged library')"),
    ],
)
def test_a_broken_library_is_one_message_and_exit_5(library, damage, tmp_path):
    script(tmp_path / "damaged" / f"{library}.py", damage)
    command = launcher(tmp_path / "gpuxfer", tmp_path / "damaged")
    done = subprocess.run([command, "check", "--format", "json"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (5, 1)
    assert f"{library}.py" in done.stderr
    reply = strict_json(done.stdout)
    assert (reply["verdict"], f"gpuxfer: {reply['error']}\n") == (None, done.stderr)


def test_a_library_that_ends_the_process_with_1_gives_5(tmp_path):
    script(tmp_path / "damaged/numpy.py", "import ctypes; ctypes.CDLL(None).exit(1)")
    command = launcher(tmp_path / "gpuxfer", tmp_path / "damaged")
    assert subprocess.run([command, "check"]).returncode == 5


def test_a_crash_while_judging_exits_5_whatever_fail_on_says(gpuxfer, pair, monkeypatch):
    monkeypatch.setattr("gpuxfer.api.reading.judge", lambda *_: 1 / 0)
    reply = gpuxfer("compare", *pair.values(), "--fail-on", "none")
    assert (reply.code, "ZeroDivisionError" in reply.json["error"]) == (5, True)


def test_a_benchmark_that_cannot_start_exits_5(gpuxfer, tmp_path):
    bench = script(tmp_path / "bench", "echo 'libfmt.so.9: cannot open it' >&2; exit 127")
    reply = gpuxfer("check", "--bench", bench)
    assert (reply.code, "libfmt.so.9" in reply.json["error"]) == (5, True)
    assert not stored_runs(RESULTS)


def test_a_benchmark_that_dies_only_when_it_meets_the_driver_exits_3(gpuxfer, tmp_path):
    bench = script(tmp_path / "bench", '[ "$1" = --version ] || kill -SEGV $$')
    assert gpuxfer("check", "--no-report", "--bench", bench).code == 3


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize("where", ["a closed pipe", "a full disk", "closed"])
def test_output_that_cannot_be_written_leaves_the_verdict(where, form, pair):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe, Path("/dev/full").open("wb") as full:
        how = {"stdout": full if where == "a full disk" else pipe}
        how |= {"preexec_fn": lambda: os.close(1)} if where == "closed" else {}
        both = [
            start("compare", "same.json", new, "--format", form, **how) for new in pair.values()
        ]
    told = "gpuxfer: The output is incomplete: No space left on device.\n" * ("disk" in where)
    assert [ended(process)[::2] for process in both] == [(0, told), (1, told)]


def test_an_error_that_cannot_be_told_keeps_its_status():
    with Path("/dev/full").open("wb") as full:
        assert ended(start("show", "absent.json", stderr=full))[0] == 2


@pytest.mark.parametrize(
    "command",
    [
        ("check", *FEW),
        ("run", *FEW, "-o", "run.json"),
        ("health", *FEW, "-o", "run.json"),
        ("ab", SIM, SIM, *FEW, "-o", "both"),
    ],
    ids=lambda command: command[0],
)
def test_wrong_bytes_are_told_though_the_run_cannot_be_kept(command, machine):
    machine(**CORRUPT)
    code, out, _ = ended(start(*command, "--format=json", **limited(resource.RLIMIT_FSIZE, 0)))
    reply = strict_json(out)
    kinds = {finding["kind"] for finding in reply["findings"]}
    assert (code, "wrong_data" in kinds, reply["files"]) == (3, True, {})
    assert any(note.startswith("The run was not kept: ") for note in reply["notes"])
    assert not [*RESULTS.glob("*"), *Path().rglob("*.json")]


def test_a_disk_without_room_for_a_folder_hides_no_fault(check, machine, monkeypatch):
    def full(path, *_, **__):
        if not path.exists():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    check("--init", "--no-report", "--results", "first")
    monkeypatch.setattr(Path, "mkdir", full)
    assert (check().code, "No space left" in check().err) == (2, True)
    machine(**SLOW)
    assert (check().code, "The run was not kept" in check().out) == (1, True)


def test_a_run_is_shown_in_600_mb_of_address_space(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "64")
    code, out, _ = ended(start("show", RECORDED, **limited(resource.RLIMIT_AS, 600_000 * 1024)))
    assert (code, "h2d_pinned" in out) == (0, True)


def test_a_hung_benchmark_dies_with_gpuxfer(tmp_path):
    bench = script(tmp_path / "bench", "echo $$ >draft; mv draft pid; exec sleep 200")
    process = start("run", "--bench", bench)
    until(Path("pid").exists, "the benchmark")
    status = Path("/proc", Path("pid").read_text().strip(), "status")
    process.kill()
    assert ended(process)[0] == -signal.SIGKILL
    until(lambda: not status.exists() or "zombie" in status.read_text(), "the benchmark to end")


def test_tonights_run_is_the_latest_after_the_clock_was_put_back(check, gpuxfer, machine):
    first = Path(check("--init", "--no-report").json["files"]["run"])
    for day in range(10, 26):
        later = shutil.copytree(first.parent, RESULTS / f"2099-01-{day}T00-00-00Z") / "run.json"
        edit(later, lambda run, day=day: run["context"].update(date=f"2099-01-{day}T00:00:00Z"))
    shutil.rmtree(first.parent)
    check("--no-report")
    machine(**SLOW)
    tonight = Path(check("--no-report").json["files"]["run"])
    assert (tonight.parent.name, stored_runs(RESULTS)[-1]) == ("2099-01-25T00-00-00Z_0002", tonight)
    again = gpuxfer("report", "-o", "report.md")
    assert (again.code, again.json["source"]) == (1, str(tonight))
    assert gpuxfer("fleet", RESULTS).code == 1
    assert api.trend(RESULTS).histories[0].nights[-1].source == str(tonight)


def test_folders_of_one_second_keep_their_order():
    made = [results_folder.new_folder(RESULTS) for _ in range(12)]
    assert results_folder.folders_in(RESULTS) == made


@pytest.mark.parametrize(
    ("second", "hours_ago", "asked", "resumed"),
    [
        ({"state": "busy"}, 1, "ab", True),
        ({"job": "7", "open": True}, 1, "ab", True),
        ({"state": "busy"}, 1, "a", False),
        ({"state": "busy"}, 13, "ab", False),
        ({"state": "busy"}, -72, "ab", False),
        ({"run": "b.json"}, 1, "abc", False),
        ({"state": "down"}, 1, "ab", False),
        ({"state": "hung"}, 1, "ab", False),
    ],
)
def test_only_a_recent_unfinished_sweep_is_resumed(second, hours_ago, asked, resumed):
    last = state.SweepState(
        started=datetime.now(timezone.utc) - timedelta(hours=hours_ago),
        measuring=[],
        nodes={"a": {"run": "a.json"}, "b": second},
        folder=results_folder.new_folder(RESULTS),
    )
    last.save()
    chosen = state.continued(RESULTS, [], [*asked], timedelta(hours=12))
    assert (chosen.folder == last.folder) == resumed


def test_a_damaged_baseline_names_a_remedy_that_works(gpuxfer, record):
    run, damaged = record("run.json"), script(Path("baselines/old.json"), "<<<<<<< HEAD")
    reply = gpuxfer("baseline", "accept", run)
    assert (reply.code, "move it out of baselines" in reply.err) == (2, True)
    damaged.rename("old.json")
    assert gpuxfer("baseline", "accept", run).code == 0


@pytest.mark.parametrize("usual_name", [False, True])
@pytest.mark.parametrize("add", [False, True])
def test_a_run_among_the_baselines_is_never_overwritten(
    add, usual_name, gpuxfer, check, record, machine
):
    made = Path(check("--init", "--no-report").json["files"]["new_baseline"])
    made.unlink()
    mine = record("first.json").rename(made if usual_name else "baselines/mine.json")
    content = mine.read_bytes()
    assert check("--no-report").json["baseline"][0]["source"] == str(mine)
    machine()
    reply = gpuxfer("baseline", "accept", record("second.json"), *["--add"] * add)
    assert (reply.code, mine.read_bytes()) == (0, content)
    sources = [base["source"] for base in check("--no-report").json["baseline"]]
    assert sources == [reply.json["files"]["baseline"]] * (1 + add)


def test_a_fifo_in_a_folder_is_skipped(gpuxfer, check):
    run = Path(check("--init", "--no-report").json["files"]["run"])
    (RESULTS / "2099-01-01T00-00-00Z").mkdir()
    for name in ("a.json", "a.log", "sweep.state", "2099-01-01T00-00-00Z/run.json"):
        os.mkfifo(RESULTS / name)
    os.mkfifo("baselines/a.json")
    os.mkfifo(run.with_name(".run.json.digest"))
    for command in (
        ("show", RESULTS),
        ("trend", RESULTS),
        ("fleet", RESULTS),
        ("baseline", "list"),
    ):
        assert gpuxfer(*command).code == 0, command
    assert gpuxfer("report", "-o", "report.md").json["source"] == str(run)


@pytest.mark.parametrize(
    "workload", sorted(ROOT.glob("docs/workloads/*.toml")), ids=lambda p: p.stem
)
def test_a_number_of_400_digits_anywhere_in_a_workload_exits_2(workload, gpuxfer):
    text = re.sub(r"#.*|name = .*", "", workload.read_text())
    numbers = [*re.finditer(r"(?<![\w.])[\d._]*\d", text)]
    assert numbers
    for number in numbers:
        Path("job.toml").write_text(text[: number.start()] + "9" * 400 + text[number.end() :])
        reply = gpuxfer("replay", "job.toml", "--predict", RECORDED)
        assert (reply.code, "job.toml: line" in reply.err) == (2, True), number


@pytest.mark.parametrize("key", ["percent", "max_size"])
def test_a_number_of_400_digits_in_the_config_exits_2(key, gpuxfer, pair):
    keys = {"reason": '"known"', "percent": 5, key: "9" * 400}
    Path("gpuxfer.toml").write_text(
        "[[tolerance]]\n" + "".join(f"{k} = {v}\n" for k, v in keys.items())
    )
    assert gpuxfer("compare", *pair.values()).code == 2


def test_a_curve_of_5000_sizes_is_judged_in_little_memory():
    for name, factor in (("base", 1), ("new", 2)):
        times = {f"h2d_x/bytes:{n}": [n * (factor if n > 4000 else 1)] for n in range(1, 5001)}
        benchmark_file(Path(f"{name}.json"), times)
    within = limited(resource.RLIMIT_AS, 600_000 * 1024)
    code, out, _ = ended(start("compare", "base.json", "new.json", "--format=json", **within))
    assert (code, json.loads(out)["compared"]) == (1, 5000)


@pytest.mark.parametrize(
    ("gpu", "release", "variables", "refusal"),
    [
        ("6.1, 580.95.05", 13, {}, "Install the CUDA 12"),
        ("9.0, 550.163.01", 13, {}, "Install the CUDA 12"),
        ("9.0, 550.163.01", 13, {"FORWARD": "CUDA Version: 13.0"}, None),
        ("7.0, 535.54.03", 12, {}, None),
        ("7.5, 580.95.05", 13, {}, None),
        ("8.0, 515.48.07", 12, {}, "Upgrade the driver"),
        ("470.57.02", 12, {}, "Upgrade the driver"),
        ("5.2, 550.163.01", 12, {}, "6.0 or more"),
        ("8.9, 580.95.05", 13, {"CUDAARCHS": "90"}, "Add 89"),
        ("9.0, 580.95.05", 13, {"CUDAARCHS": "80-real;86-real"}, "Add 90"),
        ("8.9, 580.95.05", 13, {"CUDAARCHS": "80-real;90"}, None),
        ("9.0, 580.95.05", 13, {"CUDAARCHS": "80"}, None),
        ("", 13, {}, None),
    ],
)
def test_only_what_the_machine_can_run_is_built(gpu, release, variables, refusal, monkeypatch):
    shutil.copytree(ROOT / "ci", "ci")
    with Path("ci/setup.sh").open("a") as file:
        file.write("set_up() { exit 77; }\n")
    # An old driver refuses the question about the compute capability.
    both = f"echo {gpu}" if "," in gpu else "exit 2"
    answers = f'"") echo "$FORWARD" ;; *compute_cap*) {both} ;; *) echo {gpu} ;;'
    script(Path("bin/nvidia-smi"), f'case "$*" in {answers} esac')
    monkeypatch.setenv("PATH", str(Path("bin").resolve()), prepend=":")
    monkeypatch.setenv("CUDACXX", str(script(Path("nvcc"), f"echo release {release}.0").resolve()))
    for name, value in ({"CUDAARCHS": ""} | variables).items():
        monkeypatch.setenv(name, value)
    for command in ("ci/install.sh", "ci/quickstart.sh"):
        done = subprocess.run([command], capture_output=True, text=True)
        assert (done.returncode, (refusal or "") in done.stderr) == (2 if refusal else 77, True)
