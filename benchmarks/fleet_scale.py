"""Prints the time and memory that `gpuxfer fleet DIR` takes, and which nodes it names.

Usage: python benchmarks/fleet_scale.py FOLDER [PROFILE [NODES...]]

FOLDER receives the runs of simulated nodes with 8 GPUs on NVSwitch: 2 MB each on the quick profile,
and 10 MB on the default one. Five are machines with a fault. Simulating every healthy one would
take far longer than the report, so each draws its processes from a pool, and gets its own GPU ids
and a host link that is up to 4% faster or slower.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpuxfer.choices import PROCESSES
from gpuxfer.measuring.options import BenchOptions
from gpuxfer.measuring.runner import Runner
from gpuxfer.model import Process, Run
from gpuxfer.store import baselines
from gpuxfer.store.run_file import write_run

ROOT = Path(__file__).parents[1]
HEALTHY_FILE = ROOT / "bench/tests/machines/healthy/nvswitch_8.json"
HEALTHY = json.loads(HEALTHY_FILE.read_text())
POOL = 24
FAULTS: dict[str, dict[str, object]] = {
    "narrow link": {"gpus": {"2": {"width": 8}}},
    "corrupting pair": {"faults": [{"effect": "zeros", "path": "peer", "gpus": [4, 5]}]},
    "lost GPU": {"gpus": {"6": {"lost": True}}},
    "host links 30% slower": {"faults": [{"effect": "slow", "factor": 1.43, "path": "host"}]},
    "local copies 15% slower": {"faults": [{"effect": "slow", "factor": 1.18, "path": "local"}]},
}


def simulate(profile: str, processes: int, **changes: object) -> Run:
    with tempfile.NamedTemporaryFile("w") as machine:
        json.dump({**HEALTHY, **changes}, machine)
        machine.flush()
        os.environ["GPUXFER_SIM_MACHINE"] = machine.name
        return Runner().measure(
            BenchOptions().but(
                bench=ROOT / "build/gpuxfer-bench-sim", profile=profile, processes=processes
            )
        )


def drawn(pool: Run, count: int, number: int) -> Run:
    random = np.random.default_rng(number)
    factor = random.uniform(0.96, 1.04)
    chosen = random.choice(len(pool.processes), count, replace=False)
    processes = []
    for evidence in filter(None, (pool.processes[index].evidence for index in chosen)):
        gpus = [gpu.model_copy(update={"id": f"{gpu.id}{number}"}) for gpu in evidence.machine.gpus]
        processes.append(Process(evidence=evidence.with_gpus(gpus)))
    factors = [factor if case.traits.path == "host" else 1 for case in pool.cases]
    table = replace(pool.table, seconds=pool.table.seconds[chosen] * factors)
    return replace(pool, table=table, processes=tuple(processes))


def fill(folder: Path, pool: Run, bad: list[Run], nodes: int, processes: int) -> set[str]:
    planted = {nodes * (2 * n + 1) // (2 * len(bad)): run for n, run in enumerate(bad)}
    for number in range(nodes):
        path = folder / f"node{number:04}" / "run.json"
        if not path.exists():
            run = planted.get(number) or drawn(pool, processes, number)
            write_run(replace(run, context={**run.context, "host_name": path.parent.name}), path)
    return {f"node{number:04}" for number in planted}


def resident(process: int) -> int:
    """In bytes, with the process's children."""
    with suppress(OSError):
        own = int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf(
            "SC_PAGE_SIZE"
        )
        lists = Path(f"/proc/{process}/task").glob("*/children")
        return own + sum(resident(int(child)) for one in lists for child in one.read_text().split())
    return 0


def measure(folder: Path, baseline: Path, planted: set[str], title: str) -> None:
    command = [sys.executable, "-m", "gpuxfer", "fleet", str(folder), f"--baselines={baseline}"]
    before, start, peak = os.times(), time.monotonic(), 0
    with tempfile.TemporaryFile("w+") as out:
        with subprocess.Popen([*command, "--format=json"], stdout=out) as child:
            while child.poll() is None:
                peak = max(peak, resident(child.pid))
                time.sleep(0.05)
        wall, after = time.monotonic() - start, os.times()
        out.seek(0)
        named = {node["host"] for node in json.load(out)["nodes"] if node["verdict"] != "pass"}
    cpu = sum(after[2:4]) - sum(before[2:4])
    print(
        f"{title}: {wall:.1f} s ({cpu:.1f} s of CPU), {peak / 1e6:.0f} MB in all processes, "
        f"{len(named & planted)} of {len(planted)} planted and {len(named - planted)} others",
        flush=True,
    )


def main(work: Path, profile: str, sizes: list[int]) -> None:
    processes = PROCESSES[profile]
    pool = simulate(profile, POOL)
    bad = [
        simulate(profile, processes, seed=10 + number, serial=name, **fault)
        for number, (name, fault) in enumerate(FAULTS.items())
    ]
    baseline = work / f"{profile}-baselines"
    baselines.save(baseline / "base.json", [simulate(profile, processes, seed=2, serial="base")])
    print(
        f"{len(pool.machine.gpus)} GPUs, {len(pool.cases):,} cases and {processes} processes each"
    )
    for nodes in sizes:
        folder = work / f"{profile}-{nodes}"
        planted = fill(folder, pool, bad, nodes, processes)
        measure(folder, work / "none", planted, f"{nodes:,} nodes, no baseline")
        measure(folder, baseline, planted, f"{nodes:,} nodes, one baseline")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    profile = sys.argv[2] if sys.argv[2:] else "quick"
    main(Path(sys.argv[1]), profile, [int(count) for count in sys.argv[3:]] or [100, 1000])
