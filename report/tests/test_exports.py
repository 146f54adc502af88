"""However a check or a sweep ends, its exported files do not keep the last verdict."""

import csv
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from prometheus_client.parser import text_string_to_metric_families

from helpers import FEW, ended, launcher, script, stalled

EXPORTS = ("--export", "all", "--export=one.prom", "--export", "one.png")


def metrics(file):
    families = text_string_to_metric_families(Path(file).read_text())
    samples = [sample for family in families for sample in family.samples]
    (verdict,) = {s.labels["verdict"] for s in samples if s.name == "gpuxfer_verdict" and s.value}
    return verdict, max(s.value for s in samples if s.name == "gpuxfer_exit_status")


def assert_superseded(status, why):
    assert metrics("one.prom") == metrics("all/report.prom") == ("no_verdict", status)
    assert why in ElementTree.parse("all/report.xml").find(".//error").get("message")
    assert Path("all/report.md").read_text().startswith("## NO RESULT")
    assert "<h1>NO RESULT" in Path("all/report.html").read_text()
    rows = csv.DictReader(Path("all/report.csv").read_text().splitlines())
    assert ([row["verdict"] for row in rows], Path("one.png").exists()) == (["no_verdict"], False)


@pytest.fixture
def passed(gpuxfer, machine):
    assert gpuxfer("check", *FEW, "--init", "--no-report", *EXPORTS).code == 0
    assert (metrics("one.prom"), Path("one.png").exists()) == (("pass", 0), True)


def test_after_a_damaged_baseline(passed, gpuxfer):
    Path('baselines/<a&"b">.json').write_text("<<<<<<< HEAD")
    assert gpuxfer("check", *FEW, *EXPORTS).code == 2
    assert_superseded(2, '<a&"b">.json')
    assert "<a&" not in Path("all/report.html").read_text()


def test_after_a_wrong_option_but_never_in_a_file_of_another_kind(passed, gpuxfer):
    mine = script(Path("notes.txt"), "mine")
    assert gpuxfer("check", "--profil", "quick", *EXPORTS, "--export", mine, "--export").code == 2
    assert_superseded(2, "--profil")
    assert "mine" in mine.read_text()


def test_after_a_broken_library(passed, tmp_path):
    for library in ("click", "pydantic", "prometheus_client", "jinja2", "junitparser"):
        script(tmp_path / "damaged" / f"{library}.py", "raise ImportError('damaged library')")
    command = launcher(tmp_path / "gpuxfer", tmp_path / "damaged")
    assert subprocess.run([command, "check", *EXPORTS]).returncode == 5
    assert_superseded(5, "damaged library")


def test_after_an_interruption(passed):
    running = stalled("check", *FEW, "--no-report", "--export=one.prom")
    running.terminate()
    assert (ended(running)[0], metrics("one.prom")) == (4, ("no_verdict", 4))


def test_after_a_signal_while_gpuxfer_loads(passed, tmp_path):
    script(tmp_path / "slow/numpy.py", "import os, time; os.kill(os.getpid(), 15); time.sleep(60)")
    command = launcher(tmp_path / "gpuxfer", tmp_path / "slow")
    assert subprocess.run([command, "check", *EXPORTS]).returncode == 4
    assert_superseded(4, "Interrupted")


def test_a_format_that_cannot_be_written_does_not_stay_as_it_was(
    passed, gpuxfer, machine, monkeypatch
):
    machine(faults=[{"effect": "zeros"}])
    monkeypatch.setattr("gpuxfer.output.formats.junit.text_of", lambda _: 1 / 0)
    assert gpuxfer("check", *FEW, "--no-report", *EXPORTS).code == 3
    assert (metrics("one.prom"), metrics("all/report.prom")) == (("broken", 3), ("no_verdict", 3))
    assert Path("all/report.md").read_text().startswith("## BROKEN")
    assert ElementTree.parse("all/report.xml").find(".//error") is not None


def test_on_a_full_disk_the_old_file_is_removed(passed, gpuxfer, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert gpuxfer("check", *FEW, *EXPORTS).code == 2
    assert not [*Path().rglob("*.prom"), *Path().glob("all/report.*")]


def test_a_fleet_rewrites_its_files_too(nodes, gpuxfer):
    asked = ("fleet", "nodes", "--exclude=narrow", "-o", "all", "-oone.prom")
    assert (gpuxfer(*asked).code, metrics("one.prom")) == (0, ("pass", 0))
    Path("gpuxfer.toml").write_text("[")
    assert gpuxfer(*asked).code == 2
    assert metrics("one.prom") == metrics("all/report.prom") == ("no_verdict", 2)
