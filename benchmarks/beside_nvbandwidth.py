"""Measures gpuxfer and nvbandwidth by turns on this machine's first GPU, and prints the table.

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

MIB = 2**20
ALTERNATIONS = 5
CHECKS = 10

# The one-way tests that both have on one GPU: our mode, theirs, and the least ratio wanted.
SHARED = (
    ("h2d_pinned", "host_to_device_memcpy_ce", 0.99),
    ("d2h_pinned", "device_to_host_memcpy_ce", 0.99),
    ("h2d_kernel", "host_to_device_memcpy_sm", 0.99),
    ("d2h_kernel", "device_to_host_memcpy_sm", 0.99),
    ("h2d_all", "host_to_all_memcpy_ce", 0.99),
    ("d2h_all", "all_to_host_memcpy_ce", 0.99),
    ("h2d_all_kernel", "host_to_all_memcpy_sm", 0.99),
    ("d2h_all_kernel", "all_to_host_memcpy_sm", 0.99),
    ("d2d_memcpy", "device_local_copy", 0.99),
    ("d2d_kernel", "device_local_copy", 1.005),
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


def row(what: str, ours: str, theirs: str, target: str, met: bool) -> None:
    print(f"| {what} | {ours} | {theirs} | {target} | {'yes' if met else '**no**'} |", flush=True)


def bandwidth_rows(nvbandwidth: str) -> None:
    ours, theirs = [], []
    for _ in range(ALTERNATIONS):
        modes = ",".join(mode for mode, _, _ in SHARED)
        ours.append(gpuxfer("run", "--modes", modes, "--sizes", "512MiB", "--processes", "1"))
        output, _ = timed(nvbandwidth, "-b", "512", "-t", *dict.fromkeys(t for _, t, _ in SHARED))
        theirs.append(dict(re.findall(r"^SUM (\S+) ([\d.]+)", output, re.MULTILINE)))
    for mode, test, least in SHARED:
        mine = median(speed(report, mode, 512 * MIB) for report in ours)
        other = median(float(sums[test]) for sums in theirs)
        told = f"{mine:,.2f} GB/s ({mine / other:.3f} ×)"
        row(f"`{mode}`, 512 MiB", told, f"{other:,.2f}", f"≥ {least} ×", mine >= least * other)


def check_rows(nvbandwidth: str, folder: Path) -> None:
    places = ("--baselines", str(folder / "baselines"), "--results", str(folder / "results"))
    first = gpuxfer("check", "--init", *places)
    _, theirs = timed(nvbandwidth)
    checks = [gpuxfer("check", *places) for _ in range(CHECKS)]
    quick = median(gpuxfer("check", "--profile", "quick", *places)["wall"] for _ in range(3))

    wall = median(check["wall"] for check in checks)
    what = f"Default `check`: {len(first['results'])} cases, {first['processes']} processes"
    row(what, f"{wall:.1f} s", f"{theirs:.1f} s", "no longer", wall <= theirs)
    row("`check --profile quick`", f"{quick:.1f} s", "", "a fifth of that", quick <= theirs / 5)
    passed = sum(check["verdict"] == "pass" for check in checks)
    row("Unchanged `check` runs that pass", f"{passed} of {CHECKS}", "", "all", passed == CHECKS)

    staged, pageable = (
        median(speed(check, mode, 256 * MIB) for check in checks)
        for mode in ("h2d_staged", "h2d_pageable")
    )
    told = f"{staged:.1f} GB/s ({staged / pageable:.1f} ×)"
    row("`h2d_staged` against `h2d_pageable`, 256 MiB", told, "", "≥ 3 ×", staged >= 3 * pageable)
    for label, size, most in (("256 MiB", 256 * MIB, 0.002), ("4 KiB", 4096, 0.015)):
        for mode in ("d2d_memcpy", "d2d_kernel"):
            speeds = [speed(check, mode, size) for check in checks]
            spread = stdev(speeds) / mean(speeds)
            row(f"Spread of `{mode}`, {label}", f"{spread:.2%}", "", f"< {most:.1%}", spread < most)
    print(f"\n{first['hardware']}, driver {first['driver']}")


def main(nvbandwidth: str, keep: str | None = None) -> None:
    print("| | gpuxfer | nvbandwidth | Target | Met |\n|---|--:|--:|---|---|")
    bandwidth_rows(nvbandwidth)
    with tempfile.TemporaryDirectory() as scratch:
        check_rows(nvbandwidth, Path(keep or scratch))


if __name__ == "__main__":
    main(*sys.argv[1:])
