"""Makes a command one task of a job, where a launcher has started several to run collectives."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from click.exceptions import Exit

from gpuxfer.causes.failures import failure_findings
from gpuxfer.choices import EXIT_OWN_TROUBLE
from gpuxfer.cli.output import Output, controlled, status_of
from gpuxfer.measuring.job.board import Board
from gpuxfer.measuring.job.follower import Follower
from gpuxfer.measuring.job.launcher import place_of
from gpuxfer.measuring.job.leader import Leader
from gpuxfer.measuring.options import Choices, bench_options
from gpuxfer.model import GpuxferError, Run, RunReport


@contextmanager
def launched(given: dict[str, Any], meeting: Path, output: Output) -> Iterator[Leader | None]:
    """Only the first task runs the body. The others print nothing, unless they lose the first."""
    options = bench_options({key: given[key] for key in Choices.__annotations__})
    if not (place := place_of(options)):
        yield None
        return
    board = Board(meeting, place, options.deadline)
    if place.task:
        with controlled() as control:
            ending = Follower(board, options, control.stop).serve()
        if isinstance(ending, int):
            raise Exit(ending)
        run = Run(context={"host_name": place.node}, own_failures=(ending,))
        output.conclude(RunReport(failure_findings(run), run=run))
    leader, status = Leader(board), EXIT_OWN_TROUBLE
    try:
        yield leader
    except Exit as ended:
        status = ended.exit_code
        raise
    except GpuxferError as error:
        status = status_of(error)
        raise
    finally:
        with suppress(GpuxferError):  # The verdict stands.
            leader.dismiss(status)
