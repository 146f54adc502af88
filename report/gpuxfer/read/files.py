"""Reads whatever the user names: a run, a baseline, or a folder of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path

from gpuxfer.read import baseline, google_benchmark
from gpuxfer.read.document import parse_document
from gpuxfer.read.text import read_text
from gpuxfer.results.errors import InputError, blaming
from gpuxfer.results.evidence import FORMAT
from gpuxfer.results.hardware import hardware_of
from gpuxfer.results.run import Run, pooled

_ENDINGS = (".json", ".json.gz", ".json.xz")

# Files of one process each belong to one sitting until this much time passes between two.
_PAUSE = timedelta(hours=1)
_UNDATED = datetime.fromtimestamp(0, timezone.utc)


def parse_runs(text: str, source: str) -> list[Run]:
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
                raise InputError(f"{file}: holds no benchmarks.")
            runs.append(run)
    return _in_sittings(sorted(runs, key=lambda run: run.date or _UNDATED))


def read_run(path: Path) -> Run:
    """All the processes in a file or folder, as one run."""
    runs = read_runs([path])
    if not all(hardware_of(run) == hardware_of(runs[0]) for run in runs):
        kinds = " and ".join(sorted({str(hardware_of(run)) for run in runs}))
        raise InputError(f"{path}: holds runs of different hardware ({kinds}). Name one of them.")
    return replace(pooled(runs), source=str(path))


def files_in(path: Path) -> list[Path]:
    with blaming(path):
        if not path.is_dir():
            return [path]
        files = [
            file
            for file in sorted(path.rglob("*"))
            if file.name.lower().endswith(_ENDINGS) and not file.name.startswith(".")
        ]
    if not files:
        raise InputError(f"{path}: the folder holds no .json file.")
    return files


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
        and hardware_of(run) == hardware_of(previous)
    )
