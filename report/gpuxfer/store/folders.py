"""The one loader of whatever the user names: files, and folders of them at any depth."""

from __future__ import annotations

import multiprocessing
import os
import re
import signal
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from gpuxfer.collector import collector_paused
from gpuxfer.logs.reader import LARGEST_LOG, holds_log
from gpuxfer.model import GpuxferError, Run, naming, pooled
from gpuxfer.model.hardware import alike_models
from gpuxfer.store import machine_folder
from gpuxfer.store.files import read_file
from gpuxfer.store.results_folder import moment_of
from gpuxfer.store.text import may_be_read, read_text

Kept = TypeVar("Kept")

_ENDINGS = (".json", ".json.gz", ".json.xz")
# Such a file in a folder counts if it turns out to hold a log. Slurm and PBS number theirs.
_MAYBE_LOG = re.compile(r"(?:[^.]+|.+\.(?:txt|log|out|err|stdout|csv|[oe]?[\d_-]+))(?:\.[gx]z)?")
# Files of one process each belong to one run until this much time passes between two.
_PAUSE = timedelta(hours=1)
_UNDATED = datetime.fromtimestamp(0, timezone.utc)
_BYTES_FOR_A_WORKER = 16 * 2**20


def read_runs(paths: Iterable[Path]) -> list[Run]:
    """Every run in these files and folders, oldest first."""
    files = dict.fromkeys(file for path in paths for file in files_in(path))
    with collector_paused():
        return _joined([run for file in files for run in read_file(file)])


def read_run(path: Path) -> Run:
    """All the processes in a file or folder, as one run."""
    runs = read_runs([path])
    # A file that lists only some GPUs cannot be shown to be one more process of a whole run.
    runs = [run for run in runs if run.knows.every_gpu] or runs
    whole = replace(pooled(runs), source=str(path))
    if not all(_is_part_of(run, whole, runs[0]) for run in runs):
        kinds = " and ".join(sorted({str(run.hardware) for run in runs}))
        raise GpuxferError(f"{path}: its runs are of different hardware ({kinds}). Name one run.")
    return whole


def read_groups(
    groups: Sequence[Sequence[Path]], keep: Callable[[list[Run]], Kept], *, parallel: bool
) -> Iterator[tuple[Kept, dict[str, str]]]:
    """Reads more files than fit in memory, and goes on past those that cannot be read.

    For each group, it gives what `keep` makes of the runs, and the message for each bad file.
    """
    files = [file for group in groups for file in group if file.is_file()]
    # Compressed runs are about a tenth of their size.
    size = sum(file.stat().st_size * (10 if file.suffix in (".gz", ".xz") else 1) for file in files)
    with collector_paused():
        yield from mapped(
            partial(_read_group, keep), groups, parallel * size // _BYTES_FOR_A_WORKER
        )


def _read_group(
    keep: Callable[[list[Run]], Kept], files: Sequence[Path]
) -> tuple[Kept, dict[str, str]]:
    runs, unreadable = [], {}
    with collector_paused():
        for file in files:
            try:
                runs += read_file(file)
            except GpuxferError as error:
                unreadable[str(file)] = str(error)
        return keep(_joined(runs)), unreadable


def files_in(path: Path, *, may_be_empty: bool = False) -> list[Path]:
    """The file itself, or the JSON files and logs under a folder."""
    with naming(path):
        if not path.is_dir():
            return [path]
        files = [
            file
            for file in sorted(path.rglob("*"))
            if not any(part.startswith(".") for part in file.relative_to(path).parts)
            # A baseline's own file says which of its machines' files count.
            and (file.parent == path or file.parent.suffix != machine_folder.ENDING)
            and may_be_read(file)
            and (file.name.lower().endswith(_ENDINGS) or _is_log(file))
        ]
    if not (files or may_be_empty):
        raise GpuxferError(f"{path}: the folder has no .json file and no log of NVIDIA's tools.")
    return files


def passed_over_in(folder: Path, read: Collection[Path]) -> Iterator[Path]:
    """The other files that are named like logs, and the folders in which nothing can be seen."""
    taken = set(read)
    for path in sorted(folder.rglob("*")) if folder.is_dir() else ():
        if path in taken or any(part.startswith(".") for part in path.relative_to(folder).parts):
            continue
        if not any(path.glob("*")) if path.is_dir() else _MAYBE_LOG.fullmatch(path.name.lower()):
            yield path


def _is_log(file: Path) -> bool:
    if not _MAYBE_LOG.fullmatch(file.name.lower()) or not file.is_file():
        return False
    if file.stat().st_size > 2 * LARGEST_LOG:  # As UTF-16.
        return False
    try:
        text = read_text(file)
        # The tools' own executables hold their banners too.
        return "\0" not in text[:64] and holds_log(text)
    except (GpuxferError, ValidationError):
        return True  # So that reading it says what is wrong.


def _is_part_of(run: Run, whole: Run, first: Run) -> bool:
    if run.knows.every_gpu:
        return run.hardware == first.hardware
    pairs = [(gpu, whole.machine.gpu(gpu.name)) for gpu in run.machine.gpus]
    return all(alike_models(gpu.model, other.model) for gpu, other in pairs if other)


def _joined(runs: list[Run]) -> list[Run]:
    """Oldest first, with the files of one process each that belong together made one run."""
    groups: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: moment_of(run.source, run.date) or _UNDATED):
        earlier = next((group for group in reversed(groups) if _follows(run, group[-1])), None)
        if earlier is None:
            groups.append([run])
        else:
            earlier.append(run)
    return [pooled(group) for group in groups]


def _follows(run: Run, previous: Run) -> bool:
    return (
        max(len(run.processes), len(previous.processes)) <= 1
        and abs((run.date or _UNDATED) - (previous.date or _UNDATED)) < _PAUSE
        and run.same_machine(previous)
        and (run.hardware, run.machine.driver) == (previous.hardware, previous.machine.driver)
        and run.knows.every_gpu == previous.knows.every_gpu
    )


Item = TypeVar("Item")
Made = TypeVar("Made")

# Each worker holds parsed runs, so their number bounds the memory.
_MOST_WORKERS = 8
_work: list[Callable[[Any], Any]] = []  # In a worker, so that its baselines are sent only once.


def mapped(work: Callable[[Item], Made], items: Sequence[Item], worth: int) -> Iterator[Made]:
    """In order. `worth` is how many processes the work would repay starting."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = min(cpus or 1, _MOST_WORKERS, len(items), worth)
    if workers < 2:
        yield from map(work, items)
        return
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(workers, context, _begin, (work,))
    try:
        yield from pool.map(_do, items)
    finally:
        pool.shutdown(cancel_futures=True)


def _begin(work: Callable[[Any], Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _work.append(work)


def _do(item: object) -> Any:  # noqa: ANN401
    return _work[0](item)
