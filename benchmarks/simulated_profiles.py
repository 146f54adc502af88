"""Prints each profile's virtual time on the large simulated machines, and where it goes on one.

Usage: python benchmarks/simulated_profiles.py PATH_TO_GPUXFER_BENCH_SIM
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from gpuxfer.choices import PROCESSES
from gpuxfer.measuring.options import BenchOptions

MACHINES = Path(__file__).parent.parent / "bench" / "tests" / "machines" / "healthy"


def seconds(bench: str, machine: str, profile: str, *flags: str) -> dict[str, float]:
    """Of a whole run, by activity."""
    output = subprocess.run(
        [
            bench,
            *BenchOptions().but(profile=profile).arguments(),
            *flags,
            "--benchmark_format=json",
        ],
        env={**os.environ, "GPUXFER_SIM_MACHINE": str(MACHINES / f"{machine}.json")},
        capture_output=True,
        check=True,
    ).stdout
    spent = json.loads(output)["gpuxfer"]["spent"]
    return {activity: time * PROCESSES[profile] for activity, time in spent.items()}


def row(what: str, cells: Iterable[float]) -> None:
    print(f"| {what} | {' | '.join(f'{cell:,.1f} s' for cell in cells)} |", flush=True)


def main(bench: str) -> None:
    print(f"| Simulated machine | {' | '.join(PROCESSES)} |\n|---|{'--:|' * len(PROCESSES)}")
    for machine in ("nvswitch_8", "pcie_8", "nvswitch_16", "pcie_16"):
        row(f"`{machine}`", (sum(seconds(bench, machine, one).values()) for one in PROCESSES))
    copies = [seconds(bench, "nvswitch_8", one, "--benchmark_filter=-^nccl_") for one in PROCESSES]
    row("`nvswitch_8`, copies alone", (sum(spent.values()) for spent in copies))
    for activity in copies[0]:
        row(activity, (spent[activity] for spent in copies))


if __name__ == "__main__":
    main(sys.argv[1])
