"""Runs the code for several GPUs on one real GPU, and prints what happened.

Usage: python benchmarks/one_gpu.py build/gpuxfer-bench-one-gpu [LIBNCCL_OF_2.30_OR_LATER]

That build presents the GPU as several devices. No speed here is that of any link.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

WORKLOADS = Path(__file__).parents[1] / "docs" / "workloads"
# The ranks' kernels wait for each other, so all their blocks must fit on the GPU at once.
RANKS_ON_ONE_GPU = {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "NCCL_MAX_NCHANNELS": "8"}
COPIES = "p2p_*,h2d_all*,d2h_all*,duplex_all*"


def run(what: str, devices: int, *command: str | Path, **variables: str) -> bool:
    environment = {**os.environ, "GPUXFER_DEVICES": str(devices), **variables}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    written = json.loads(done.stdout)
    rows = written.get("benchmarks") or written["results"]
    modes = {row["name"].partition("/")[0] for row in rows}
    print(f"| {what} | {devices} | {len(modes)} | {len(rows):,} | {done.returncode} |", flush=True)
    return done.returncode == 0


def main(bench: str, nccl: str = "") -> None:
    as_json, passed = "--benchmark_format=json", []
    print("| What | Devices | Modes | Cases | Exit status |\n|---|--:|--:|--:|--:|")
    for devices in (2, 4, 8):
        passed.append(run("Copies", devices, bench, as_json, "--modes", COPIES))
        odd = ("--modes", COPIES, "--sizes", "1,4099,5MB")
        passed.append(run("Copies of odd sizes", devices, bench, as_json, *odd))
        if nccl:
            asked = (bench, as_json, "--modes", "nccl_*", "--nccl", nccl, "--deadline=2")
            passed.append(run("Collectives", devices, *asked, **RANKS_ON_ONE_GPU))
    with tempfile.TemporaryDirectory() as folder:
        for workload in sorted(WORKLOADS.glob("*.toml")):
            replay = (sys.executable, "-m", "gpuxfer", "replay", workload, "--bench", bench)
            rest = ("--processes=1", "--sizes=16MiB", "--format=json", "-o", f"{folder}/run.json")
            passed.append(run(f"Replay of {workload.name}", 4, *replay, *rest))
        for tool in (
            "memcheck",
            "synccheck",
        ):  # initcheck makes launches wait, which the gate forbids.
            log = Path(folder, f"{tool}.log")
            sanitizer = (
                "compute-sanitizer",
                "--tool",
                tool,
                "--error-exitcode=9",
                "--log-file",
                log,
            )
            small = (bench, as_json, "--modes", COPIES, "--sizes", "4099,64KiB")
            passed.append(run(f"Copies under {tool}", 2, *sanitizer, *small))
            print(*log.read_text().splitlines()[-20:], sep="\n", file=sys.stderr)
    sys.exit(None if all(passed) else "Some of them failed.")


if __name__ == "__main__":
    main(*sys.argv[1:])
