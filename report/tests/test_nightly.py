"""ci/nightly.sh, run as a runner would run it: from a git checkout that is cleaned every night."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import pytest

from helpers import FEW, ROOT, SIM, launcher, script

PAIR = "healthy/pcie_pair"
UPGRADED = {
    "driver": "590.10.01",
    "faults": [{"effect": "slow", "factor": 1.25, "path": "host", "gpus": [1]}],
}
PUBLISHED = Path("gpuxfer-nightly")
PAGES = {"report.html", "trend.html"}
RECORD = Path(".venv/lib/python3/site-packages/gpuxfer-0.dist-info/RECORD")
HISTORY = Path("../state/gpuxfer/results")


@dataclass
class Night:
    code: int
    log: str
    summary: str  # What it added to the job's.
    files: dict

    def junit(self, result):
        return list(ElementTree.fromstring(self.files["junit.xml"]).iter(result))


def git(*arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    return subprocess.check_output(["git", *identity, *arguments], text=True)


def commit(*paths):
    git("add", *paths)
    git("commit", "-qm", "Change")


def start(*arguments):
    Path(os.environ["GITHUB_STEP_SUMMARY"]).write_text("Earlier.\n")
    return subprocess.Popen(
        ["ci/nightly.sh", *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def ended(job, folder=PUBLISHED):
    log = job.communicate(timeout=300)[0]
    earlier, summary = Path(os.environ["GITHUB_STEP_SUMMARY"]).read_text().split("\n", 1)
    assert earlier == "Earlier."
    files = {file.name: file.read_text() for file in folder.glob("*")}
    return Night(job.returncode, log, summary, files)


def night(*arguments):
    return ended(start(*FEW, *arguments))


@pytest.fixture(autouse=True)
def _runner(tmp_path, monkeypatch, machine):
    checkout = tmp_path / "a checkout"
    shutil.copytree(ROOT / "ci", checkout / "ci")
    shutil.copy(ROOT / ".gitignore", checkout)
    monkeypatch.chdir(checkout)
    launcher(tmp_path / "bin" / "gpuxfer")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:/usr/bin:/bin")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "step.md"))
    for name in ("RESULTS", "BASELINES", "PUBLISH", "CONFIG"):
        monkeypatch.delenv(f"GPUXFER_{name}", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # It starts a hundred times.
    git("init", "-q")
    commit(".")
    machine(PAIR)


@pytest.fixture
def baseline(gpuxfer):
    assert gpuxfer("check", *FEW, "--init", "--no-report", "--results", "../first").code == 0
    commit("baselines")


def test_thirty_nights_with_a_driver_upgrade(gpuxfer, machine):
    first_green, upgrade, accepted = 2, 16, 21
    nights = {}
    for number in range(1, 31):
        if number in (first_green, accepted):
            Path("../download.json").write_text(nights[number - 1].files["run.json"])
            assert gpuxfer("baseline", "accept", "../download.json").code == 0
            commit("baselines")
        git("clean", "-qffdx")
        machine(PAIR, **(UPGRADED if number >= upgrade else {}))
        drawn = number in (1, upgrade, 30)
        nights[number] = night(*([] if drawn else ["--no-report"]))
        assert not git("status", "--porcelain")
        assert ("report.html" in nights[number].files) == drawn

    assert [one.code for one in nights.values()] == [4] + [0] * 14 + [1] * 5 + [0] * 10
    assert "gpuxfer baseline accept run.json" in nights[1].summary
    assert nights[1].junit("skipped")
    for number, one in list(nights.items())[1:]:
        assert one.summary == one.files["summary.md"]
        assert "SIMULATED" in one.summary
        assert one.summary.splitlines()[0] in one.log
        assert f"{number} runs" in one.files["trend.html"]
        assert one.summary.startswith("## REGRESSION" if one.code else "## PASS")
        assert [f.get("type") for f in one.junit("failure")] == ["driver_change"] * one.code
        if one.code:
            assert re.search(r"host to gpu1 \(0000:11:00.0\) are 20% slower", one.summary)
            assert "gpuxfer baseline accept run.json" in one.summary
            assert "the driver changed from 580.95.05 to 590.10.01" in one.summary
    assert "REGRESSION" in nights[upgrade].files["report.html"]
    assert "no lasting change of speed" in nights[upgrade - 1].summary
    assert "lasting changes on 1 night" in nights[30].summary

    (step,) = gpuxfer("trend", HISTORY).json["findings"]
    assert (step["kind"], step["devices"]) == ("change", ["gpu1"])
    assert step["date"] == json.loads(nights[upgrade].files["run.json"])["context"]["date"]
    assert step["differences"] == [{"fact": "driver", "was": "580.95.05", "now": "590.10.01"}]


def test_the_advice_for_a_shared_baseline_keeps_the_other_machines(gpuxfer, machine, baseline):
    machine(PAIR, serial="another")
    gpuxfer("run", *FEW, "-o", "../another.json")
    assert gpuxfer("baseline", "accept", "--add", "../another.json").code == 0
    commit("baselines")
    assert not git("status", "--porcelain")
    machine(PAIR, **UPGRADED)
    assert "gpuxfer baseline accept --replace run.json" in night("--no-report").summary


def test_no_arguments_are_needed_and_the_places_can_be_moved(machine, monkeypatch, tmp_path):
    machine("healthy/one_gpu")
    for name in ("RESULTS", "BASELINES", "PUBLISH"):
        monkeypatch.setenv(f"GPUXFER_{name}", f"../my {name.lower()}")
    first = ended(start("--profile", "quick", "--init"), tmp_path / "my publish")
    assert (first.code, "Nothing was compared" in first.summary) == (0, True)
    second = ended(start(), tmp_path / "my publish")
    assert (second.code, "2 runs" in second.summary) == (0, True)
    assert {"report.html", "trend.html", "junit.xml", "run.json"} <= set(second.files)
    assert len(list(tmp_path.glob("my results/*/run.json"))) == 2
    assert not git("status", "--porcelain", "--ignored")


def test_the_report_is_judged_with_the_arguments_of_the_check(baseline, machine):
    Path("baselines").rename("other")
    Path("lenient.toml").write_text('[[tolerance]]\npercent = 40\nreason = "Known."')
    machine(PAIR, **UPGRADED)
    one = night("--baselines", "other", "--config=lenient.toml", "--results", "../elsewhere")
    assert (one.code, "<b>PASS</b>" in one.files["report.html"]) == (0, True)
    (kept,) = Path("../elsewhere").glob("*/report.html")
    assert (kept.read_text(), "1 run" in one.summary) == (one.files["report.html"], True)


def test_a_broken_night_is_kept_and_leaves_the_next_green(baseline, machine):
    machine(PAIR, faults=[{"effect": "zeros", "path": "host"}])
    broken = night()
    assert (broken.code, broken.junit("error") != []) == (3, True)
    machine(PAIR)
    sound = night("--no-report")
    assert (sound.code, "BROKEN" in sound.summary.split("### Trend")[1]) == (0, True)


def test_a_damaged_baseline_is_red_and_publishes_nothing_of_last_night(baseline):
    assert night().code == 0
    (PUBLISHED / "notes.txt").write_text("Not the job's.")
    Path("baselines/<a&b>.json").write_text("<<<<<<< HEAD")
    dead = night()
    assert dead.code == 2
    assert set(dead.files) == {"summary.md", "junit.xml", "check.json", "check.log", "notes.txt"}
    assert dead.summary.startswith("## NO RESULT")
    assert "baselines/<a&b>.json" in dead.summary
    assert "baselines/<a&b>.json" in dead.junit("error")[0].text


def test_an_exit_status_without_a_run_is_no_verdict(tmp_path):
    assert night("--list").code == 4
    script(tmp_path / "bin" / "gpuxfer", f"exec {sys.executable} -c 'import absent'")
    crashed = night()
    assert (crashed.code, "No module named 'absent'" in crashed.summary) == (5, True)


def test_wrong_bytes_are_the_verdict_though_the_history_is_full(machine, tmp_path):
    (tmp_path / "full").mkdir()
    (tmp_path / "full/sitecustomize.py").write_text(
        "import pathlib\n"
        "def refuse(draft, to, replace=pathlib.Path.replace):\n"
        "    if to.name == 'run.json': raise OSError(28, 'No space left on device')\n"
        "    replace(draft, to)\n"
        "pathlib.Path.replace = refuse\n"
    )
    launcher(tmp_path / "bin" / "gpuxfer", tmp_path / "full")
    machine(PAIR, faults=[{"effect": "zeros", "path": "host"}])
    one = night()
    assert (one.code, one.summary.startswith("## BROKEN")) == (3, True)
    assert "The run was not kept" in one.summary


def test_a_folder_that_cannot_be_written_is_red():
    PUBLISHED.write_text("A file.")
    dead = night()
    assert (dead.code, "gpuxfer-nightly" in dead.summary) == (2, True)


@pytest.mark.parametrize(
    ("library", "damage", "lost"),
    [
        ("jinja2", "os.write(2, b'damaged library'); os.kill(os.getpid(), 9)", PAGES),
        ("junitparser", "raise ImportError('damaged library')", {"junit.xml"}),
    ],
    ids=["killed while drawing", "no junit"],
)
def test_the_verdict_outlasts_a_failure_to_draw(library, damage, lost, baseline, machine, tmp_path):
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged" / f"{library}.py").write_text(f"import os\n{damage}")
    launcher(tmp_path / "bin" / "gpuxfer", tmp_path / "damaged")
    for changes, code, title in (({}, 0, "## PASS"), (UPGRADED, 1, "## REGRESSION")):
        machine(PAIR, **changes)
        one = night()
        assert (one.code, one.summary.startswith(title)) == (code, True)
        assert "damaged library" in one.summary
        assert {*PAGES, "junit.xml"} - set(one.files) == lost


def test_the_summary_has_the_findings_though_markdown_cannot_be_written(
    baseline, machine, tmp_path
):
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged/sitecustomize.py").write_text(
        "import sys\nsys.modules['gpuxfer.output.formats.markdown'] = None"
    )
    launcher(tmp_path / "bin" / "gpuxfer", tmp_path / "damaged")
    machine(PAIR, **UPGRADED)
    one = night("--no-report")
    assert (one.code, one.summary.split()[0]) == (1, "regression")
    assert all(text in one.summary for text in ("% slower", "Could not write", "the new norm"))


def test_a_cancelled_job_keeps_its_run_and_is_red(baseline, tmp_path):
    # The second process says that it has started, and then lasts until it is told to stop.
    os.mkfifo(tmp_path / "started")
    bench = script(
        tmp_path / "bench",
        f'[ "$GPUXFER_PROCESS" = 0 ] && exec {SIM} "$@"\necho >{tmp_path}/started\nexec sleep 200',
    )
    job = start(*FEW, "--bench", str(bench))
    (tmp_path / "started").read_text()
    assert ElementTree.parse(PUBLISHED / "junit.xml").find(".//error") is not None
    job.send_signal(signal.SIGINT)
    cancelled = ended(job)
    assert (cancelled.code, cancelled.summary.startswith("## NO VERDICT")) == (4, True)
    assert json.loads(cancelled.files["run.json"])["benchmarks"]
    assert len(list(HISTORY.glob("*/run.json"))) == 1


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """No gpuxfer is installed, and pip counts its builds in place of compiling for minutes."""
    built = (tmp_path / "bin" / "gpuxfer").rename(tmp_path / "built")
    count = tmp_path / "builds"
    count.touch()
    script(tmp_path / "bin" / "dpkg-query", "echo install ok installed")
    monkeypatch.setenv("CUDACXX", str(script(tmp_path / "nvcc", "echo release 12.9")))
    script(
        Path(".venv/bin/pip"),
        '[ "$3" = . ] || exit 0\n'
        "if grep error bench/modes.cpp; then exit 1; fi\n"
        f"echo >>{count}; cp {built} .venv/bin/gpuxfer",
    )
    RECORD.parent.mkdir(parents=True)
    RECORD.write_text("What pip installed.")
    for folder in ("bench", "kernels", "cmake", "report/gpuxfer", "baselines/reference"):
        Path(folder).mkdir(parents=True)
    for file in ("CMakeLists.txt", "pyproject.toml", "bench/modes.cpp"):
        Path(file).touch()
    return lambda: len(count.read_text())


def test_it_builds_when_it_must_and_never_measures_with_a_stale_build(builds, monkeypatch):
    assert (night("--no-report").code, builds()) == (4, 1)
    Path("baselines/new.txt").touch()
    assert ("h2d_pinned/" in night("--list").files["check.json"], builds()) == (True, 1)
    script(Path(os.environ["CUDACXX"]), "echo release 13.0")
    night("--list")
    assert builds() == 2
    RECORD.write_text("Another commit, installed by hand.")
    night("--list")
    assert builds() == 3

    monkeypatch.setenv("PATH", f"{Path('.venv/bin').resolve()}:{os.environ['PATH']}")
    Path("bench/modes.cpp").write_text("error: it does not compile")
    dead = night()
    assert dead.code == 5
    assert "could not be installed" in dead.summary
    assert "error: it does not compile" in dead.summary
    assert set(dead.files) == {"summary.md", "junit.xml", "install.log"}
    assert len(list(HISTORY.glob("*/run.json"))) == 1


@pytest.mark.parametrize("name", ["github-nightly.yml", "gitlab-nightly.yml"])
def test_the_workflows_forgive_nothing_and_always_publish(name):
    text = (ROOT / "ci" / name).read_text()
    assert " ci/nightly.sh\n" in text
    assert "if: always()" in text or "when: always" in text
    for lenient in ("--init", "--fail-on", "continue-on-error", "allow_failure"):
        assert lenient not in text
