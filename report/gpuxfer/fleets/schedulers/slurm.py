"""Slurm's commands. Only these are run: sinfo, sbatch, squeue and scancel."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpuxfer.fleets.schedulers.follower import ClusterError, Host
from gpuxfer.measuring.job.launcher import LAUNCHERS

JOB_NAME = "gpuxfer-fleet"

_PATIENCE = 120
# The first three would filter what the commands see. The others are of the job that runs gpuxfer,
# if any, and would make every node's run look narrowed, or give it that job's names or ranks.
_NOT_INHERITED = (
    "SINFO_",
    "SQUEUE_",
    "SCANCEL_",
    "CUDA_VISIBLE_DEVICES",
    "SLURM_JOB_GPUS",
    "SLURM_STEP_GPUS",
    "NODE_NAME",
    "NCCL_HOSTID",
    *(launcher.size for launcher in LAUNCHERS),
)
_UNUSABLE = ("down", "drain", "fail", "future", "inval", "unknown*")
# Powered down, powering down, and about to.
_ASLEEP = ("~", "%", "!", "powered_down", "powering_down", "power_down")


class Queued(NamedTuple):
    state: str
    reason: str


def hosts(partition: str | None) -> dict[str, Host]:
    """A node in several partitions is given with the default one, or else with its first."""
    command = ["sinfo", "--noheader", "--Node", "--format=%N|%P|%T|%G|%E"]
    found: dict[str, Host] = {}
    for line in _ask([*command, f"--partition={partition}" if partition else "--all"]).splitlines():
        if line.count("|") < 4:
            continue
        name, part, state, resources, reason = line.split("|", 4)
        trouble = None
        if state.startswith(_UNUSABLE):
            trouble = state.rstrip("*") + ("" if reason == "none" else f" ({reason})")
        if name not in found or part.endswith("*"):
            asleep = state.endswith(_ASLEEP)
            gpus, kind = gpus_in(resources), re.sub(r"\([^)]*\)", "", resources)
            found[name] = Host(name, gpus, trouble, part.rstrip("*"), asleep, kind)
    return found


def gpus_in(resources: str) -> int:
    """Counts those of a list such as gpu:h100:4(S:0,1),gpu:a100:2,shard:32."""
    items = [item.split(":") for item in re.sub(r"\([^)]*\)", "", resources).split(",")]
    return sum(int(item[-1]) if item[-1].isdigit() else 1 for item in items if item[0] == "gpu")


def submit(script: str, options: Sequence[str]) -> str:
    """Gives the job's id. The name comes last, as the queue is searched by it."""
    answer = _ask(["sbatch", *options, "--parsable", f"--job-name={JOB_NAME}"], script)
    found = re.search(r"^(\d+)(?:;.*)?$", answer, re.MULTILINE)
    if not found:
        raise ClusterError(f"sbatch gave no job id: {answer.strip() or 'it printed nothing'}")
    return found[1]


def queue() -> dict[str, Queued]:
    """Slurm lists a job for MinJobAge after its end, so this needs no accounting database."""
    chosen = [f"--user={os.getuid()}", f"--name={JOB_NAME}", "--states=all", "--all"]
    lines = _ask(["squeue", "--noheader", *chosen, "--format=%i|%T|%r"]).splitlines()
    rows = [line.split("|", 2) for line in lines if line.count("|") >= 2]
    return {job: Queued(state, reason) for job, state, reason in rows}


def cancel(jobs: Iterable[str]) -> None:
    if jobs := list(jobs):
        _ask(["scancel", "--quiet", *jobs])


def _ask(command: Sequence[str], script: str = "") -> str:
    try:
        # In a session of its own, so that Ctrl-C cannot end sbatch before it tells the job's id.
        done = subprocess.run(
            command,
            input=script,
            capture_output=True,
            text=True,
            errors="surrogateescape",
            timeout=_PATIENCE,
            start_new_session=True,
            env={k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)},
        )
    except OSError as error:
        raise ClusterError(
            f"{command[0]}: {error.strerror}. Run this on a host that has Slurm's commands, or "
            "collect the nodes' runs in a folder and run `gpuxfer fleet DIR`."
        ) from error
    except subprocess.TimeoutExpired as error:
        raise ClusterError(f"{command[0]} gave no answer in {_PATIENCE} s.") from error
    if done.returncode:
        said = " ".join(done.stderr.split())
        raise ClusterError(said if said.startswith(command[0]) else f"{command[0]} failed: {said}")
    return done.stdout
