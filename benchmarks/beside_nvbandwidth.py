"""Measures gpuxfer and nvbandwidth by turns on this machine's first GPU, and prints two tables.

Usage: python benchmarks/beside_nvbandwidth.py PATH_TO_NVBANDWIDTH [FOLDER_TO_KEEP_THE_RUNS_IN]
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median, stdev
from typing import Any

from gpuxfer.store.folders import read_run

MIB = 2**20
ALTERNATIONS = 5
CHECKS = 10

# The one-way tests that both have on one GPU: our mode and theirs.
SHARED = (
    ("h2d_pinned", "host_to_device_memcpy_ce"),
    ("d2h_pinned", "device_to_host_memcpy_ce"),
    ("h2d_kernel", "host_to_device_memcpy_sm"),
    ("d2h_kernel", "device_to_host_memcpy_sm"),
    ("h2d_all", "host_to_all_memcpy_ce"),
    ("d2h_all", "all_to_host_memcpy_ce"),
    ("h2d_all_kernel", "host_to_all_memcpy_sm"),
    ("d2h_all_kernel", "all_to_host_memcpy_sm"),
    ("d2d_memcpy", "device_local_copy"),
    ("d2d_kernel", "device_local_copy"),
)

Report = dict[str, Any]


def timed(*command: str) -> tuple[str, float]:
    environment = {"CUDA_VISIBLE_DEVICES": "0", **os.environ}
    began = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment, check=False)
    return done.stdout, time.perf_counter() - began


def gpuxfer(*arguments: str) -> Report:
    output, seconds = timed(sys.executable, "-m", "gpuxfer", *arguments, "--format=json")
    report = {**json.loads(output), "wall": seconds}
    for finding in report["findings"]:
        print(f"{arguments[0]}: {finding['message']}", file=sys.stderr)
    return report


def speed(report: Report, mode: str, size: int) -> float:
    return float(
        next(r["gb_per_s"] for r in report["results"] if (r["mode"], r["bytes"]) == (mode, size))
    )


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def bandwidth_rows(nvbandwidth: str) -> None:
    ours, theirs = [], []
    for _ in range(ALTERNATIONS):
        modes = ",".join(mode for mode, _ in SHARED)
        ours.append(gpuxfer("run", "--modes", modes, "--sizes", "512MiB", "--processes", "1"))
        output, _ = timed(nvbandwidth, "-b", "512", "-t", *dict.fromkeys(t for _, t in SHARED))
        theirs.append(dict(re.findall(r"^SUM (\S+) ([\d.]+)", output, re.MULTILINE)))
    for mode, test in SHARED:
        mine = median(speed(report, mode, 512 * MIB) for report in ours)
        other = median(float(sums[test]) for sums in theirs)
        row(f"`{mode}`, 512 MiB", f"{mine:,.2f} GB/s ({mine / other:.3f} ×)", f"{other:,.2f}")


def steadiness_rows(checks: list[Report]) -> None:
    passed = sum(check["verdict"] == "pass" for check in checks)
    row("Unchanged `check` runs that pass", f"{passed} of {len(checks)}", "")
    staged, pageable = (
        median(speed(check, mode, 256 * MIB) for check in checks)
        for mode in ("h2d_staged", "h2d_pageable")
    )
    told = f"{staged:.1f} GB/s ({staged / pageable:.1f} ×)"
    row("`h2d_staged` against `h2d_pageable`, 256 MiB", told, "")
    for label, size in (("256 MiB", 256 * MIB), ("4 KiB", 4096)):
        for mode in ("d2d_memcpy", "d2d_kernel"):
            speeds = [speed(check, mode, size) for check in checks]
            row(f"Spread of `{mode}`, {label}", f"{stdev(speeds) / mean(speeds):.2%}", "")


def time_rows(checks: list[Report], theirs: float) -> None:
    """Where the time went, in the check that took the median time."""
    check = sorted(checks, key=lambda one: one["wall"])[len(checks) // 2]
    evidence = read_run(Path(check["files"]["run"])).evidence
    assert evidence
    row("nvbandwidth", f"{theirs:.1f}")
    what = f"`check`: {len(check['results'])} cases, {check['processes']} processes"
    row(what, f"{check['wall']:.1f} ({check['wall'] / theirs:.2f} ×)")
    for activity, seconds in evidence.spent.items():
        row(activity, f"{seconds:.1f}")
    row("ending the processes, and Python", f"{check['wall'] - evidence.seconds:.1f}")


def main(nvbandwidth: str, keep: str | None = None) -> None:
    print("| | gpuxfer | nvbandwidth |\n|---|--:|--:|")
    bandwidth_rows(nvbandwidth)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(keep or scratch)
        places = ("--baselines", str(folder / "baselines"), "--results", str(folder / "results"))
        first = gpuxfer("check", "--init", *places)
        _, theirs = timed(nvbandwidth)
        checks = [gpuxfer("check", *places) for _ in range(CHECKS)]
        steadiness_rows(checks)
        print("\n| | Seconds |\n|---|--:|")
        time_rows(checks, theirs)
        quick = ("check", "--profile", "quick", *places)
        for what, command in (("`check --profile quick`", quick), ("`health`", ("health",))):
            row(what, f"{median(gpuxfer(*command)['wall'] for _ in range(3)):.1f}")
    print(f"\n{first['hardware']}, driver {first['driver']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
