"""Says what a job that has ended left: a result, or the reason for none."""

from __future__ import annotations

from pathlib import Path

from gpuxfer.fleets.schedulers.state import Absence, Entry
from gpuxfer.model import GpuxferError
from gpuxfer.store.folders import read_run
from gpuxfer.store.results_folder import stored_runs
from gpuxfer.store.text import read_text

FORGOTTEN = "FORGOTTEN"  # Slurm no longer lists the job.

# Every state of squeue's in which a job is over, and what it means if there is no result.
ENDS: dict[str, Absence] = {
    "BOOT_FAIL": "died",
    "CANCELLED": "cancelled",
    "COMPLETED": "silent",
    "DEADLINE": "busy",
    "FAILED": "silent",
    "NODE_FAIL": "died",
    "OUT_OF_MEMORY": "silent",
    "PREEMPTED": "preempted",
    "TIMEOUT": "hung",
    FORGOTTEN: "silent",
}


def result_entry(sweep: Path, node: str, job: str, state: str) -> Entry | None:
    # A check whose build does not suit the node keeps its run, and then exits 5.
    files, left_alone = stored_runs(sweep / node / job), state in ("COMPLETED", "FAILED", FORGOTTEN)
    return result_in(files[-1], sweep, job, left_alone=left_alone) if files else None


def result_in(file: Path, sweep: Path, job: str, *, left_alone: bool) -> Entry | None:
    """What a check keeps when it is stopped is no result, unless it has found a fault by then."""
    try:
        run = read_run(file)
    except GpuxferError as error:
        return Entry(job=job, state="unreadable", detail=str(error))
    kinds = {failure.kind for failure in run.failures}
    left_alone &= "interrupted" not in kinds
    faulty = kinds & {"wrong_data", "hang"} or any(failure.node for failure in run.failures)
    if left_alone or (run.finished and not kinds) or faulty:
        return Entry(job=job, run=str(file.relative_to(sweep)))
    return None


def empty_entry(sweep: Path, node: str, job: str, state: str) -> Entry:
    detail = f"job {job} ended" + ("" if state == FORGOTTEN else f" as {state}")
    if ENDS[state] == "silent":
        try:
            detail += log_ending(read_text(sweep / node / f"{job}.log"))
        except GpuxferError:
            detail += f" and left no log, so the node may be unable to write to {sweep}"
    return Entry(job=job, state=ENDS[state], detail=detail)


def log_ending(log: str) -> str:
    last = log.strip().splitlines()[-1:]
    return "".join(f", and its log ends with: {line[:300]}" for line in last)
