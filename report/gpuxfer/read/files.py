"""Reads whatever the user names: a run, a baseline, or a folder of them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

from pydantic import ValidationError

from gpuxfer.read import baseline, google_benchmark
from gpuxfer.read.document import parse_document
from gpuxfer.read.logs.runs import LARGEST_LOG, holds_log, run_of_log
from gpuxfer.read.text import read_text
from gpuxfer.results.errors import InputError, blaming
from gpuxfer.results.evidence import FORMAT
from gpuxfer.results.hardware import alike_models, hardware_of
from gpuxfer.results.run import Run, pooled

_ENDINGS = (".json", ".json.gz", ".json.xz")
# Such a file in a folder counts if it turns out to hold a log. Slurm and PBS number theirs.
_MAYBE_LOG = re.compile(r"(?:[^.]+|.+\.(?:txt|log|out|err|stdout|csv|[oe]?[\d_-]+))(?:\.[gx]z)?")
_OWN_KEY = re.compile(r'"(?:benchmarks"\s*:\s*\[|gpuxfer"\s*:\s*\{)')

# Files of one process each belong to one sitting until this much time passes between two.
_PAUSE = timedelta(hours=1)
_UNDATED = datetime.fromtimestamp(0, timezone.utc)


def parse_runs(text: str, source: str) -> list[Run]:
    with blaming(source):
        if not _OWN_KEY.search(text) and (log := run_of_log(text, source)):
            return [log]
    document = parse_document(text, source)
    block = document.content.get("gpuxfer")
    header = block if isinstance(block, dict) else {}
    version = header.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{source}: has format {version}, and this release reads {FORMAT}. Upgrade gpuxfer."
        )
    with blaming(source):
        if header.get("kind") == "baseline":
            return baseline.runs_of(document.content, source)
        return [google_benchmark.run_of(document, source)]


def read_runs(paths: Iterable[Path]) -> list[Run]:
    """Every run in these files and folders, oldest first."""
    runs = []
    for file in dict.fromkeys(file for path in paths for file in files_in(path)):
        for run in parse_runs(read_text(file), str(file)):
            if not run.cases and run.finished and not run.failures and not run.evidence:
                skipped = " but skipped ones" if run.skipped else ""
                raise InputError(f"{file}: holds no benchmarks{skipped}.")
            runs.append(run)
    return _in_sittings(sorted(runs, key=lambda run: run.date or _UNDATED))


def read_run(path: Path) -> Run:
    """All the processes in a file or folder, as one run."""
    runs = read_runs([path])
    # A log says too little of its machine to be taken as one more process of another run.
    runs = [run for run in runs if not run.origin] or runs
    if not _of_one_hardware(runs):
        kinds = " and ".join(sorted({str(hardware_of(run)) for run in runs}))
        raise InputError(f"{path}: holds runs of different hardware ({kinds}). Name one of them.")
    return replace(pooled(runs), source=str(path))


def files_in(path: Path) -> list[Path]:
    """The file itself, or the JSON files and logs under a folder."""
    with blaming(path):
        if not path.is_dir():
            return [path]
        files = [
            file
            for file in sorted(path.rglob("*"))
            if not any(part.startswith(".") for part in file.relative_to(path).parts)
            and not file.is_dir()
            and (file.name.lower().endswith(_ENDINGS) or _is_log(file))
        ]
    if not files:
        raise InputError(f"{path}: the folder holds no .json file and no log of NVIDIA's tools.")
    return files


def _is_log(file: Path) -> bool:
    if not _MAYBE_LOG.fullmatch(file.name.lower()) or not file.is_file():
        return False
    if file.stat().st_size > 2 * LARGEST_LOG:  # As UTF-16.
        return False
    try:
        text = read_text(file)
        # The tools' own executables hold their banners too.
        return "\0" not in text[:64] and holds_log(text)
    except (InputError, ValidationError):
        return True  # So that reading it says what is wrong.


def _of_one_hardware(runs: list[Run]) -> bool:
    if runs[0].origin:  # Each log lists only the GPUs that it used, if any.
        machine = pooled(runs).machine
        pairs = [(gpu, machine.gpu(gpu.name)) for run in runs for gpu in run.machine.gpus]
        return all(alike_models(gpu.model, other.model) for gpu, other in pairs if other)
    return all(hardware_of(run) == hardware_of(runs[0]) for run in runs)


def _in_sittings(runs: list[Run]) -> list[Run]:
    sittings: list[list[Run]] = []
    for run in runs:
        earlier = next((s for s in reversed(sittings) if _follows(run, s[-1])), None)
        if earlier is None:
            sittings.append([run])
        else:
            earlier.append(run)
    return [pooled(sitting) for sitting in sittings]


def _follows(run: Run, previous: Run) -> bool:
    return (
        len(run.processes) <= 1
        and len(previous.processes) <= 1
        and (run.date or _UNDATED) - (previous.date or _UNDATED) < _PAUSE
        and run.same_machine(previous)
        and bool(run.origin) == bool(previous.origin)
        and not (run.origin and run.machine.driver != previous.machine.driver)
        and hardware_of(run) == hardware_of(previous)
    )
