"""A node's check as a Slurm job: its script, and what it asks for."""

from __future__ import annotations

import math
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from gpuxfer.fleets.schedulers.follower import Host
from gpuxfer.fleets.schedulers.job import CheckJob


def script(job: CheckJob, host: Host, folder: Path) -> str:
    """Each attempt gets a folder, named for its job."""
    # Where one task ends early, the other gets the time to name it.
    patience = ["--kill-on-bad-exit=0", f"--wait={math.ceil(job.bench.deadline) + 10}"]
    check = [
        *(["srun", "--ntasks-per-node=1", "--cpu-bind=none", *patience] if host.members else []),
        *(sys.executable, "-m", "gpuxfer", *job.arguments()),
        f"--baselines={job.baselines.absolute()}",
        *([f"--config={job.config.absolute()}"] if job.config else []),
    ]
    results = f'{shlex.quote(str(folder.absolute()))}/"$SLURM_JOB_ID"'
    return f"#!/bin/sh\nexec {shlex.join(check)} --results={results}\n"


def options(job: CheckJob, host: Host, folder: Path, own: Sequence[str]) -> list[str]:
    """The user's own come after the defaults, and so replace them."""

    def asks_for(*starts: str) -> bool:
        return any(option.startswith(starts) for option in own)

    usual = [f"--partition={host.partition}", "--export=ALL"]
    usual.append(f"--time={math.ceil(job.time_limit.total_seconds() / 60)}")
    # Slurm refuses two ways of asking for memory or for GPUs.
    if not asks_for("--mem=", "--mem-per-") and "--mem" not in own:
        usual.append("--mem=0")
    if host.gpus and not asks_for("--gres=", "--gpus", "-G"):
        usual.append(f"--gres=gpu:{host.gpus}")
    log = f"{str(folder.absolute()).replace('%', '%%')}/%j.log"
    nodes = host.members or (host.name,)
    whole = [
        f"--nodelist={','.join(nodes)}",
        f"--nodes={len(nodes)}",
        "--exclusive",
        "--no-requeue",
    ]
    return [*usual, *own, *whole, f"--output={log}", f"--error={log}"]
