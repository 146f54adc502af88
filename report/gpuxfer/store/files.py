"""Tells a file's format by its content, and reads it."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from gpuxfer.logs.reader import run_of_log
from gpuxfer.model import GpuxferError, Run, naming
from gpuxfer.model.document import refuse_deep_nesting
from gpuxfer.model.evidence import FORMAT
from gpuxfer.store import baseline_file, machine_file, run_file
from gpuxfer.store.run_file import documents
from gpuxfer.store.run_matrix import Matrix, as_a_matrix
from gpuxfer.store.text import read_text
from gpuxfer.store.upgrade import upgraded

_OWN_KEY = re.compile(r'"(?:benchmarks"\s*:\s*\[|gpuxfer"\s*:\s*\{)')


def parse_runs(text: str, source: str) -> list[Run]:
    if usual := as_a_matrix(text):
        content, matrix = usual
        refuse_deep_nesting(content, source)
        return _runs_of(content, False, source, matrix)
    with naming(source):
        if not _OWN_KEY.search(text) and (log := run_of_log(text, source)):
            return [log]
    return [run for document in documents(text, source) for run in _runs_of(*document, source)]


def _runs_of(
    content: dict[str, Any], cut_short: bool, source: str, matrix: Matrix | None = None
) -> list[Run]:
    block = content.get("gpuxfer")
    header = block if isinstance(block, dict) else {}
    version = header.get("format")
    known = machine_file.FORMAT if header.get("kind") == "baseline" else FORMAT
    if isinstance(version, int) and version > known:
        raise GpuxferError(
            f"{source}: the file has format {version}, and this release reads format {known}. "
            "Upgrade gpuxfer."
        )
    with naming(source):
        if header.get("kind") == "baseline":
            return [*map(upgraded, baseline_file.runs_of(content, source))]
        return [upgraded(run_file.run_of(content, source, cut_short=cut_short, matrix=matrix))]


def read_file(file: Path) -> list[Run]:
    runs = parse_runs(read_text(file), str(file))
    for run in runs:
        if not run.cases and run.finished and not run.failures and not run.evidence:
            skipped = ", other than skipped ones" if run.skipped else ""
            raise GpuxferError(f"{file}: the file has no benchmarks{skipped}.")
    return runs
