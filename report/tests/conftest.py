import json
import os
import shutil
import signal
import subprocess
import tarfile
import warnings
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from filelock import FileLock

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


@pytest.hookimpl(tryfirst=True)  # Before -m and -k choose.
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "machine" in item.fixturenames:
            item.add_marker(pytest.mark.compiled)

    names = {item: f"{item.path.stem}::{item.name}" for item in items}
    slow = set()
    for line in Path(__file__).with_name("slow.txt").read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        pattern = line.removeprefix("!").replace("[", "[[]")
        matching = {item for item, name in names.items() if fnmatchcase(name, pattern)}
        slow = slow - matching if line.startswith("!") else slow | matching
        if not matching and config.args_source is pytest.Config.ArgsSource.TESTPATHS:
            warnings.warn(f"No test matches `{line}` in slow.txt.", stacklevel=1)
    for item in slow:
        item.add_marker(pytest.mark.slow)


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
def made_once(tmp_path_factory):
    """The folder of that name, which only the first worker that asks for it has to `fill`."""
    common = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        common = common.parent

    def folder(name, fill):
        made = common / f"made-{name}"
        with FileLock(f"{made}.lock"):
            if not made.exists():
                draft = tmp_path_factory.mktemp("draft")
                fill(draft)
                draft.rename(made)
        return made

    return folder


@pytest.fixture
def baseline_of(gpuxfer, machine, made_once, tmp_path_factory):
    """Gives the working folder a healthy machine's baseline, which is measured only once."""

    def use(name, *arguments):
        def measure(folder):
            places = ("--baselines", folder, "--results", tmp_path_factory.mktemp("results"))
            first = gpuxfer("check", "--no-report", "--init", *places, *arguments)
            warned = first.findings(kind="warning") if name in BELOW_THE_USUAL else []
            assert (first.code, first.findings()) == (0, warned)

        machine(f"healthy/{name}")
        shutil.copytree(made_once("-".join(map(str, (name, *arguments))), measure), "baselines")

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
def real_runs(shared, made_once):
    def unpack(folder):
        for name in ("h100-a", "h100-b", "h200-b"):
            with tarfile.open(shared / "gpu-runs" / f"{name}.tar.xz") as archive:
                for member in archive:
                    if member.name.endswith(".json"):
                        (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                        with (folder / member.name).open("wb") as file:
                            shutil.copyfileobj(archive.extractfile(member), file)

    return made_once("real", unpack)
