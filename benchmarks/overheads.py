"""Times --help and Tab, and what a baseline of 200 nodes adds to one node's check.

Usage: python benchmarks/overheads.py
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from multiprocessing import Pool
from pathlib import Path

from fleet_scale import FAULTS, HEALTHY, HEALTHY_FILE, ROOT, drawn, simulate
from gpuxfer.store import baselines

NODES = 200
GPUXFER = ("-m", "gpuxfer")
TAB = {"_GPUXFER_COMPLETE": "bash_complete", "COMP_WORDS": "gpuxfer check --", "COMP_CWORD": "2"}
# A child's peak memory starts at its parent's, so the command is started by a small process.
REPORTING = (
    "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "_, status, usage = os.wait4(child.pid, 0); print(usage.ru_maxrss, status >> 8)"
)


def seconds_of(*arguments: str, **variables: str) -> float:
    times = []
    for _ in range(15):
        began = time.monotonic()
        subprocess.run(
            [sys.executable, *arguments], env=os.environ | variables, capture_output=True
        )
        times.append(time.monotonic() - began)
    return sorted(times)[len(times) // 2]


def check_against(folder: Path, name: str, machine: Path) -> tuple[float, float]:
    """Its seconds and megabytes."""
    check = (*GPUXFER, "check", "--profile=quick", "--no-report", f"--baselines={name}")
    command = [sys.executable, "-c", REPORTING, sys.executable, *check]
    own = {
        "GPUXFER_BENCH": str(ROOT / "build/gpuxfer-bench-sim"),
        "GPUXFER_SIM_MACHINE": str(machine),
    }
    began = time.monotonic()
    kib, status = subprocess.check_output(command, cwd=folder, env=os.environ | own).split()
    if int(status) != (0 if machine == HEALTHY_FILE else 1):
        sys.exit(f"The check of {machine} against {name} ended with status {int(status)}.")
    return time.monotonic() - began, int(kib) * 1024 / 1e6


def fill(folder: Path) -> None:
    own, pool = simulate("quick", 3, seed=2), simulate("quick", 8, serial="others")
    others = [drawn(pool, 3, number) for number in range(NODES - 1)]
    for name, runs in (("one", [own]), ("all", [own, *others]), ("others", others)):
        baselines.save(folder / name / "base.json", runs)


def main() -> None:
    click = seconds_of("-c", "import click")
    for what, seconds in (
        ("--help", seconds_of(*GPUXFER, "--help")),
        ("Tab", seconds_of(*GPUXFER, **TAB)),
    ):
        print(f"{what}: {seconds:.3f} s, {seconds / click:.1f} times `import click`")
    with tempfile.TemporaryDirectory() as scratch, Pool(1) as apart:
        apart.apply(fill, (Path(scratch),))
        slow = Path(scratch, "slow.json")
        slow.write_text(json.dumps(HEALTHY | FAULTS["local copies 15% slower"]))
        for name, machine, what in (
            ("all", HEALTHY_FILE, "that has this node"),
            ("all", slow, "that has this node, which has slowed down,"),
            ("others", HEALTHY_FILE, "that lacks it"),
        ):
            alone = min(check_against(Path(scratch), "one", machine) for _ in range(3))
            seconds, megabytes = min(check_against(Path(scratch), name, machine) for _ in range(2))
            more = f"{seconds - alone[0]:.1f} s and {megabytes - alone[1]:.0f} MB"
            print(f"A baseline of {NODES} nodes {what} adds {more} to its quick check")


if __name__ == "__main__":
    main()
