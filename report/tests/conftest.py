import json
import os
import shutil
import signal
import subprocess
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest

import gpuxfer as api
from gpuxfer.cli.main import main
from helpers import MACHINES, RELEASED, SHARED, SIM, strict_json

# Their first check has a warning.
BELOW_THE_USUAL = ("slot_of_eight_lanes", "slower_cpu")


@dataclass
class Reply:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return strict_json(self.out)

    def findings(self, **wanted):
        found = self.json["findings"]
        return [f for f in found if all(f[key] == value for key, value in wanted.items())]


def pytest_configure():
    """Tests send these signals to children, which would go on ignoring them after nohup or `&`."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(items):
    """`ci/test.sh quick` leaves out the tests that run gpuxfer-bench-sim."""
    for item in items:
        if "machine" in item.fixturenames:
            item.add_marker(pytest.mark.compiled)


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GPUXFER_BENCH", str(SIM))
    monkeypatch.setenv("GPUXFER_LOCK", str(tmp_path / "lock"))
    for name in (
        "CUDA_VISIBLE_DEVICES",
        "SLURM_JOB_GPUS",
        "SLURM_STEP_GPUS",
        "GPUXFER_SIM_MACHINE",
        "NODE_NAME",
        "GPUXFER_NCCL",
        *(name for name in os.environ if name.startswith("NCCL_")),
    ):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Switches to a machine file, with changes, and to fresh noise."""
    seeds = iter(range(1, 1000))

    def use(name="healthy/one_gpu", **changes):
        spec = json.loads((MACHINES / f"{name}.json").read_text())
        path = tmp_path / "machine.sim"
        path.write_text(json.dumps({**spec, "seed": next(seeds), **changes}))
        monkeypatch.setenv("GPUXFER_SIM_MACHINE", str(path))

    use()
    return use


@pytest.fixture
def gpuxfer(capsys):
    def call(*arguments, text=False):
        with pytest.raises(SystemExit) as ended:
            main([*map(str, arguments), *([] if text else ["--format", "json"])])
        return Reply(ended.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def check(gpuxfer, machine):
    return lambda *arguments, **how: gpuxfer("check", "--profile", "quick", *arguments, **how)


@pytest.fixture(scope="session")
def _baselines_made(tmp_path_factory):
    return tmp_path_factory.mktemp("baselines")


@pytest.fixture
def baseline_of(gpuxfer, machine, _baselines_made):
    """Gives the working folder a healthy machine's baseline, which is measured only once."""

    def use(name, *arguments):
        made = _baselines_made / "-".join(map(str, (name, *arguments)))
        machine(f"healthy/{name}")
        if not made.exists():
            first = gpuxfer("check", "--no-report", "--init", "--baselines", made, *arguments)
            warned = first.findings(kind="warning") if name in BELOW_THE_USUAL else []
            assert (first.code, first.findings()) == (0, warned)
        shutil.copytree(made, "baselines")

    return use


@pytest.fixture
def record(gpuxfer, machine, tmp_path):
    def run(name, *arguments):
        gpuxfer("run", "--profile", "quick", "-o", name, *arguments)
        return tmp_path / name

    return run


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """The files that format 1's release wrote. Tests must not change them."""
    folder = tmp_path_factory.mktemp("released")
    subprocess.run(["tar", "xf", RELEASED / "files.tar.xz", "-C", folder], check=True)
    return folder


@pytest.fixture
def nodes(released):
    """Healthy nodes, and one with a narrow link and a newer driver. It has n1 for a baseline."""
    shutil.copytree(released / "nodes", "nodes", ignore=shutil.ignore_patterns("[!n]*"))
    api.accept("nodes/n1.json")
    return sorted(path.stem for path in Path("nodes").iterdir())


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED


@pytest.fixture(scope="session")
def real_runs(shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    for name in ("h100-a", "h100-b", "h200-b"):
        with tarfile.open(shared / "gpu-runs" / f"{name}.tar.xz") as archive:
            for member in archive:
                if member.name.endswith(".json"):
                    (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / member.name).open("wb") as file:
                        shutil.copyfileobj(archive.extractfile(member), file)
    return folder
