"""For the owner of a machine with several GPUs: gathers what one GPU cannot show, in five minutes.

Usage: python benchmarks/several_gpus.py [FILE]

It writes gpuxfer-several-gpus.tar.gz, which holds runs and their verdicts, and no host name, user
name, path or GPU UUID. It changes no setting and needs no root. The GPUs should be idle.
"""

from __future__ import annotations

import getpass
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

SECONDS = 280
WORKLOAD = Path(__file__).parents[1] / "docs" / "workloads" / "heat.toml"
QUICK_CHECK = ("check", "--profile=quick", "--no-report")
# The most telling come first, as the time may run out.
STEPS = {
    "health": ("health", "-o", "health.run.json"),
    "every-mode": ("run", "--processes=1", "-o", "every-mode.run.json"),
    "first-check": (*QUICK_CHECK, "--init"),
    "second-check": QUICK_CHECK,
    "replay": ("replay", str(WORKLOAD), "--processes=1", "-o", "replay.run.json"),
    "third-check": QUICK_CHECK,
}
_DROPPED = {"host", "host_name", "executable", "source", "files"}
_PATH = re.compile(r"(?<![\w:])/[^\s'\",;)]+")
_ADDRESS = re.compile(r"\b\d{1,3}(?:\.\d{1,3}){3}\b")


def anonymous(value: object, names: re.Pattern[str], key: str = "") -> object:
    """Only free text can quote a name, and elsewhere a host called gpu0 must not be replaced."""
    if isinstance(value, dict):
        free = key == "variables"
        kept = ((k, v) for k, v in value.items() if k not in _DROPPED)
        return {k: anonymous(v, names, "message" if free else k) for k, v in kept}
    if isinstance(value, list):
        return [anonymous(item, names, key) for item in value]
    if not isinstance(value, str):
        return value
    if key in ("message", "error_message", "error", "notes", "reason", "waiver", "now", "was"):
        value = _ADDRESS.sub("ADDRESS", names.sub("NAME", value))
    return _PATH.sub("PATH", value)


def step(name: str, folder: Path, seconds: float) -> None:
    command = [sys.executable, "-m", "gpuxfer", *STEPS[name], "--format=json"]
    command += ["--baselines=baselines", "--results=results"] * (STEPS[name][0] == "check")
    with (folder / f"{name}.verdict.json").open("w") as verdict:
        running = subprocess.Popen(command, cwd=folder, stdout=verdict)
    try:
        running.wait(seconds)
    except subprocess.TimeoutExpired:  # It keeps what it has measured.
        running.send_signal(signal.SIGINT)
        running.wait()
    print(f"{name}: exit status {running.returncode}", flush=True)


def main(file: str = "gpuxfer-several-gpus.tar.gz") -> None:
    end, host = time.monotonic() + SECONDS, socket.gethostname()
    own = (host, host.partition(".")[0], getpass.getuser())
    names = re.compile(rf"\b(?:{'|'.join(map(re.escape, own))})\b(?:\.[\w-]+)*")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in STEPS:
            if (left := end - time.monotonic()) > 0:
                step(name, folder, left)
        shutil.rmtree(folder / "baselines", ignore_errors=True)
        with tarfile.open(file, "w:gz") as archive:
            for path in (path for path in sorted(folder.rglob("*.json")) if path.stat().st_size):
                path.write_text(json.dumps(anonymous(json.loads(path.read_text()), names)))
                entry = tarfile.TarInfo(str(path.relative_to(folder)))  # It names no owner.
                entry.size = path.stat().st_size
                with path.open("rb") as content:
                    archive.addfile(entry, content)
    print(f"Wrote {file}. Look it over, and attach it to an issue.")


if __name__ == "__main__":
    main(*sys.argv[1:])
