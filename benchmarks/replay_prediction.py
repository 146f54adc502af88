"""Prints how close `replay --predict` comes to a real replay on this machine's first GPU.

python benchmarks/replay_prediction.py [ALTERNATIONS]
"""

from __future__ import annotations

import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from gpuxfer.model import words

PHASES = ("upload", "exchange", "write_back")

# Arrays of doubles. A periodic boundary makes one GPU exchange halos with itself.
WORKLOADS = {
    "64 × 128": ("pinned", [64, 128], 0, False),
    "64 × 128 × 128": ("pinned", [64, 128, 128], 0, False),
    "16 × 2048 × 4096": ("pinned", [16, 2048, 4096], 0, False),
    "256³, last axis": ("pinned", [256, 256, 256], 2, False),
    "256³, last axis, packed": ("pinned", [256, 256, 256], 2, True),
    "256³, pageable": ("pageable", [256, 256, 256], 0, False),
}


def gpuxfer(*arguments: object) -> dict[str, Any]:
    command = [sys.executable, "-m", "gpuxfer", *map(str, arguments), "--format=json"]
    reply: dict[str, Any] = json.loads(subprocess.check_output(command))
    return reply


def write_workload(path: Path, memory: str, shape: list[int], axis: int, pack: bool) -> int:
    """Gives the bytes of the array."""
    path.write_text(
        f'gpus = 1\nperiodic = true\nhost_memory = "{memory}"\n[compute]\ntime = "1 s"\n'
        f"[array]\nshape = {shape}\nelement_size = 8\nsplit_axis = {axis}\n"
        f"pack = {json.dumps(pack)}\n"
    )
    return 8 * math.prod(shape)


def main(alternations: int) -> None:
    times: dict[tuple[str, str, str], list[float]] = {}
    copied: dict[tuple[str, str], int] = {}
    with tempfile.TemporaryDirectory() as folder:
        run, workload, picture = (Path(folder, name) for name in ("r.json", "w.toml", "p.svg"))
        for _ in range(alternations):
            gpuxfer("run", "--devices=0", "-o", run)
            for name, settings in WORKLOADS.items():
                size = write_workload(workload, *settings)
                for how in (f"--sizes={size}", f"--predict={run}"):
                    reply = gpuxfer("replay", workload, how, "-o", picture)
                    for phase in PHASES:
                        seconds = reply["gpu_counts"][0]["phases"][phase]["value"]
                        times.setdefault((name, phase, reply["basis"]), []).append(seconds)
                    for phase, mode in zip(PHASES, ("h2d_replay", "d2d_replay", "d2h_replay")):
                        for result in reply["results"]:
                            if result["mode"] == mode:
                                copied[name, phase] = result["bytes"]
    print(f"{reply['hardware']}, driver {reply['driver']}{', SIMULATED' * reply['simulated']}\n")
    print("| Array | Phase | One copy | Replayed | Predicted | Error |\n|---|---|--:|--:|--:|--:|")
    for (name, phase), size in copied.items():
        real, predicted = (median(times[name, phase, how]) for how in ("replayed", "predicted"))
        cells = (words.rough_size(size), words.duration(real), words.duration(predicted))
        label = name if phase == PHASES[0] else ""
        error = f"{predicted / real - 1:+.1%}"
        print(f"| {label} | {phase.replace('_', ' ')} | {' | '.join(cells)} | {error} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
