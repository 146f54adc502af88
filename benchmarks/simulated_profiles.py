"""Prints each profile's cases and virtual time on the large simulated machines.

Usage: python benchmarks/simulated_profiles.py PATH_TO_GPUXFER_BENCH_SIM
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from gpuxfer.choices import PROCESSES
from gpuxfer.run.options import BenchOptions

MACHINES = Path(__file__).parent.parent / "bench" / "tests" / "machines" / "healthy"


def cell(bench: str, machine: str, profile: str) -> str:
    output = subprocess.run(
        [bench, *BenchOptions().but(profile=profile).arguments(), "--benchmark_format=json"],
        env={**os.environ, "GPUXFER_SIM_MACHINE": str(MACHINES / f"{machine}.json")},
        capture_output=True,
        check=True,
    ).stdout
    evidence = json.loads(output)["gpuxfer"]
    return f"{evidence['planned']:,} cases, {evidence['seconds'] * PROCESSES[profile]:,.0f} s"


def main(bench: str) -> None:
    print(f"| Simulated machine | {' | '.join(PROCESSES)} |\n|---|{'--:|' * len(PROCESSES)}")
    for machine in ("nvswitch_8", "pcie_8", "nvswitch_16", "pcie_16"):
        cells = " | ".join(cell(bench, machine, profile) for profile in PROCESSES)
        print(f"| `{machine}` | {cells} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
