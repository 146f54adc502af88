"""Recognises a run that is given again, under another name or as a baseline has stored it."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gpuxfer.model import Run
from gpuxfer.store.folders import files_in, read_runs
from gpuxfer.store.identity import Identity
from gpuxfer.store.text import read_text

_ROUNDING = 2e-5  # A baseline keeps six digits.
_START = 4096  # Bytes, which hold a run's date and host name.


def read_once(paths: Sequence[Path]) -> tuple[list[Run], int]:
    """The runs, oldest first, and how many more were named."""
    files = [file for path in paths for file in files_in(path)]
    # Two copies of a file of one process would be read as a run of two.
    distinct = _without_copies(files)
    runs = read_runs(distinct)
    occasions: dict[object, list[Run]] = defaultdict(list)
    kept = []
    for run in runs:
        near = occasions[Identity.of(run), run.date]
        if not any(repeats(run, earlier) for earlier in near):
            near.append(run)
            kept.append(run)
    return kept, len(files) - len(distinct) + len(runs) - len(kept)


def _without_copies(files: Sequence[Path]) -> list[Path]:
    """A file is read to its end only if another begins as it does. A pipe can be read only once."""
    starts = {file: read_text(file, _START) if file.is_file() else str(file) for file in files}
    alike = Counter(starts.values())
    kept: dict[object, Path] = {}
    for file, start in starts.items():
        whole = alike[start] > 1 and hashlib.sha256(read_text(file).encode()).digest()
        kept.setdefault(whole or file, file)
    return [*kept.values()]


def repeats(run: Run, other: Run) -> bool:
    """Whether the other run has all of its times, from the same machine and occasion."""
    if (Identity.of(run), run.date) != (Identity.of(other), other.date):
        return False
    theirs = other.table.aligned(run.cases.column)
    return all(
        (np.isclose(theirs, row, _ROUNDING, 0) | np.isnan(row)).all(1).any()
        for row in run.table.seconds
    )
