"""What becomes of a verdict when its run cannot be written."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count
from pathlib import Path

from gpuxfer.model import GpuxferError, Run, Verdict
from gpuxfer.model.report import AnyRunReport
from gpuxfer.store.run_file import write_run
from gpuxfer.store.settings import Place


def kept(report: AnyRunReport, write: Callable[[], Path], role: str = "run") -> AnyRunReport:
    """A fault of the machine matters more than a full disk, which is then only a note."""
    try:
        return report.plus(**{role: write()})
    except GpuxferError as error:
        if report.verdict not in (Verdict.BROKEN, Verdict.REGRESSION):
            raise
        return report.plus(f"The run was not kept: {error}")


def kept_in(
    report: AnyRunReport, file: Place, run: Run | None = None, role: str = "run"
) -> AnyRunReport:
    """A run that was stopped, or that measured nothing, replaces no earlier file."""
    if not file:
        return report
    own, path = run or report.run, Path(file)
    if (own.stopped or not own.cases) and path.is_file() and path.stat().st_size:
        report = report.plus(f"{path} was left as it was, because this run is incomplete.")
        if not own.cases:
            return report
        beside = (path.with_stem(f"{path.stem}.unfinished-{n}") for n in count(1))
        path = next(name for name in beside if not name.exists())
    return kept(report, lambda: write_run(own, path), role)
