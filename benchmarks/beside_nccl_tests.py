"""Times the collectives beside nccl-tests, with 2 and 4 ranks that share this machine's first GPU.

Usage: python benchmarks/beside_nccl_tests.py FOLDER_OF_NCCL_TESTS LIBNCCL

It needs Open MPI's mpirun, and nccl-tests built with MPI=1. Each rank claims another host, so the
ranks meet over loopback and take turns on the GPU. The times say nothing about any link.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import gpuxfer

PROGRAMS = {
    "nccl_all_reduce": "all_reduce_perf",
    "nccl_all_gather": "all_gather_perf",
    "nccl_reduce_scatter": "reduce_scatter_perf",
    "nccl_broadcast": "broadcast_perf",
    "nccl_reduce": "reduce_perf",
    "nccl_all_to_all": "alltoall_perf",
    "nccl_send_recv": "sendrecv_perf",
}
SIZE = 64 * 2**20
ON_ONE_GPU = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_TESTS_DEVICE": "0"}
AS_A_NODE = ("sh", "-c", 'NCCL_HOSTID=node$OMPI_COMM_WORLD_RANK exec "$@"', "sh")


def launched(ranks: int, nccl: str, *command: str | Path) -> str:
    mpirun = ("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none")
    environment = {**os.environ, **ON_ONE_GPU}
    whole = [*mpirun, "-x", f"LD_PRELOAD={nccl}", "-n", str(ranks), *AS_A_NODE, *command]
    return subprocess.check_output(whole, env=environment, text=True)


def milliseconds(file: Path) -> dict[str, float]:
    return {one["mode"]: one["seconds"] * 1e3 for one in gpuxfer.load(file).records()}


def main(programs: str, nccl: str) -> None:
    cells: dict[str, list[str]] = {mode: [] for mode in PROGRAMS}
    with tempfile.TemporaryDirectory() as folder:
        run, log = Path(folder, "run.json"), Path(folder, "theirs.log")
        for ranks in (2, 4):
            asked = ("--modes=nccl_*", f"--sizes={SIZE}", "--processes=3", "--nccl", nccl)
            launched(ranks, nccl, sys.executable, "-m", "gpuxfer", "run", "-o", run, *asked)
            ours = milliseconds(run)
            for mode, program in PROGRAMS.items():
                # With -a 3 it gives the slowest rank's time, as gpuxfer does.
                sizes = ("-b", str(SIZE), "-e", str(SIZE), "-a", "3")
                log.write_text(launched(ranks, nccl, Path(programs, program), *sizes))
                cells[mode] += [f"{ours[mode]:.1f}", f"{milliseconds(log)[mode]:.1f}"]
    print("| ms at 64 MiB | gpuxfer, 2 ranks | nccl-tests | gpuxfer, 4 ranks | nccl-tests |")
    print("|---|--:|--:|--:|--:|")
    for mode, row in cells.items():
        print(f"| `{mode}` | {' | '.join(row)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
