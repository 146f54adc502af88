"""No secret and no user's folder reaches a stored, shown or published file."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import gpuxfer as api
from gpuxfer.model.record import without_folders
from helpers import SIM, edit, strict_json

SECRET, USER = "hunter2", "alice"
PATHS = {
    "/home/alice/topo.xml": "topo.xml",
    "a.so,/home/alice//lib/b.so:/u/alice/c.so": "a.so,b.so:c.so",
    "failed (/home/alice/a.so: bad) in '/data/alice/x'": "failed (a.so: bad) in 'x'",
    "/dev/shm/nccl-1 and /etc/nccl.conf": "/dev/shm/nccl-1 and /etc/nccl.conf",
    "h2d/src:host/bytes:4 at 5 GB/s": "h2d/src:host/bytes:4 at 5 GB/s",
    "https://example.org/a/b": "https://example.org/a/b",
}


def leaks(*texts, folders=()):
    files = [file for folder in folders for file in Path(folder).rglob("*") if file.is_file()]
    everything = {**dict(enumerate(texts)), **{f: f.read_text(errors="replace") for f in files}}
    return [where for where, text in everything.items() if SECRET in text or USER in text]


@pytest.fixture
def alices(machine, monkeypatch, tmp_path):
    """A machine with collectives, on which the programs lie in a user's folder."""
    machine("healthy/nvlink_pair")
    folder = tmp_path / "home" / USER
    folder.mkdir(parents=True)
    (folder / "libnccl.so.2").write_text("{}")
    (folder / "bench").symlink_to(SIM)
    monkeypatch.setenv("GPUXFER_BENCH", str(folder / "bench"))
    monkeypatch.setenv("GPUXFER_NCCL", str(folder / "libnccl.so.2"))
    monkeypatch.setenv("NCCL_PLUGIN_TOKEN", SECRET)
    monkeypatch.setenv("NCCL_TOPO_FILE", str(folder / "topo.xml"))
    monkeypatch.setenv("NCCL_ALGO", "Ring")
    return folder


def test_a_check_records_tuning_and_only_the_names_of_other_variables(alices, check, gpuxfer):
    first = check("--init", "--export=all", text=True)
    shown = [first.out, first.err, gpuxfer("info").out, gpuxfer("info", text=True).out]
    assert (first.code, leaks(*shown, folders=["baselines", "gpuxfer-results", "all"])) == (0, [])
    recorded = {"NCCL_ALGO": "Ring", "NCCL_PLUGIN_TOKEN": "set", "NCCL_TOPO_FILE": "topo.xml"}
    assert api.load("baselines").machine.nccl.variables == recorded


def test_the_benchmark_by_itself_records_no_more(alices):
    command = [alices / "bench", "--modes=nccl_reduce", "--sizes=4KiB", "--benchmark_format=json"]
    written = subprocess.check_output(command, text=True)
    assert (leaks(written), "NCCL_PLUGIN_TOKEN" in written) == ([], True)


@pytest.mark.parametrize("text", PATHS)
def test_both_programs_cut_the_same_folders(text, machine, monkeypatch):
    machine("healthy/nvlink_pair")
    monkeypatch.setenv("NCCL_NET_PLUGIN", text)
    facts = strict_json(subprocess.check_output([SIM, "--info"]))["gpuxfer"]["machine"]["nccl"]
    assert facts["variables"]["NCCL_NET_PLUGIN"] == without_folders(text) == PATHS[text]


def test_a_library_that_cannot_be_loaded_is_named_without_its_folder(alices, monkeypatch):
    (alices / "libnccl.so.2").write_text("damaged")
    monkeypatch.delenv("GPUXFER_NCCL")
    monkeypatch.setenv("GPUXFER_PYTHON_NCCL", str(alices / "libnccl.so.2"))
    written = subprocess.check_output([SIM, "--list", "--benchmark_format=json"], text=True)
    assert (leaks(written), "(libnccl.so.2: invalid ELF header)" in written) == ([], True)


def test_an_older_file_opens_and_its_secrets_go_no_further(alices, gpuxfer, check, record):
    def as_released(content):
        content.get("context", {})["executable"] = f"/home/{USER}/bench"
        for block in content.get("runs") or content["gpuxfer"]["processes"]:
            nccl = block["evidence"]["machine"]["nccl"]
            nccl["variables"].update(NCCL_PLUGIN_TOKEN=SECRET, NCCL_TOPO_FILE=f"/u/{USER}/topo.xml")
            nccl["path"] = f"/home/{USER}/libnccl.so.2"
            block["evidence"]["notes"].append(f"/home/{USER}/libnccl.so.2 is old.")

    old = edit(record("old.json"), as_released)
    baseline = edit(Path(gpuxfer("baseline", "accept", old).json["files"]["baseline"]), as_released)
    tonight = check("--export=all")
    assert (tonight.code, tonight.json["differences"]) == (0, [])
    shown = [
        gpuxfer(*command, text=text).out
        for command in (("info", old), ("show", old), ("baseline", "show"), ("report", old))
        for text in (False, True)
    ]
    assert leaks(folders=["baselines"]) == [baseline]
    assert gpuxfer("baseline", "accept", "--add", tonight.json["files"]["run"]).code == 0
    folders = ["baselines", "gpuxfer-results", "gpuxfer-report", "all"]
    assert leaks(tonight.out, *shown, folders=folders) == []


def test_a_logs_variables_are_treated_alike(gpuxfer):
    log = Path(shutil.copy(Path(__file__).with_name("logs") / "nccl-tests.txt", "run.log"))
    said = ("Using network IB", f"NCCL_KEY set by environment to {SECRET}")
    lines = log.read_text().splitlines()
    log.write_text(
        "\n".join([*lines[:5], *(f"n1:7:7 [0] NCCL INFO {s}" for s in said), *lines[5:]])
    )
    assert gpuxfer("baseline", "accept", log).code == 0
    assert api.load("baselines").machine.nccl.variables == {"NCCL_KEY": "set"}


def test_published_files_have_the_home_folder_as_a_tilde(check, machine, monkeypatch, tmp_path):
    home = tmp_path / "home" / USER
    monkeypatch.setenv("HOME", str(home))
    places = ("--results", home / "runs", "--baselines", home / "baselines")
    check("--init", "--no-report", *places)
    machine(faults=[{"effect": "slow", "factor": 1.3, "path": "local"}])
    assert (check("--export=all", *places).code, leaks(folders=["all", home / "runs"])) == (1, [])
    assert "--baselines ~/baselines ~/runs/" in Path("all/report.md").read_text()
    assert check("--no-report", "--baselines=~/baselines").code == 1


@pytest.mark.parametrize("own", [None, "ib0"])
def test_nccl_listens_on_loopback_unless_told_otherwise(own, gpuxfer, machine, monkeypatch):
    machine("healthy/nvlink_pair")
    monkeypatch.setenv("NCCL_DEBUG_FILE", "nccl.log")
    if own:
        monkeypatch.setenv("NCCL_SOCKET_IFNAME", own)
    gpuxfer("run", "-o", "run.json", "--profile=quick", "--modes=nccl_reduce", "--processes=1")
    assert re.findall(r"Bootstrap: Using (\w+)", Path("nccl.log").read_text()) == [own or "lo"]
    # gpuxfer's own choice must not look like a change since the baseline.
    assert api.load("run.json").machine.nccl.variables == (
        {"NCCL_SOCKET_IFNAME": own} if own else {}
    )
