"""Prints a command's outcome in the form asked for, and exits with its verdict."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from gpuxfer.measure.sitting import Sitting, exclusively
from gpuxfer.render import figures, json_output, summary
from gpuxfer.render.formats import FORMATS
from gpuxfer.render.screen import Screen
from gpuxfer.results.outcome import Outcome, Verdict


@dataclass(frozen=True)
class Output:
    form: str
    everything: bool
    fail_on: set[Verdict]

    @property
    def as_json(self) -> bool:
        return self.form == "json"

    def emit(
        self,
        content: dict[str, Any],
        show: Callable[[Screen], None],
        verdict: Verdict = Verdict.PASS,
    ) -> NoReturn:
        if self.as_json:
            print(json_output.to_text(content))
        else:
            show(Screen())
        sys.exit(verdict.exit_code if verdict in self.fail_on else 0)

    def conclude(self, outcome: Outcome, *, with_figures: bool = False) -> NoReturn:
        def show(screen: Screen) -> None:
            if self.form in FORMATS:
                sys.stdout.buffer.write(FORMATS[self.form].text(outcome).encode())
                return
            summary.show_heading(screen, outcome)
            summary.show_findings(screen, outcome, everything=self.everything)
            if self.everything:
                figures.show_cases(screen, outcome.run)
            elif with_figures:
                figures.show_modes(screen, outcome.run)
            summary.show_footer(screen, outcome)

        self.emit(json_output.outcome_json(outcome) if self.as_json else {}, show, outcome.verdict)


@contextmanager
def measuring() -> Iterator[Sitting]:
    """A sitting that has the machine to itself, with a progress bar when stderr is a terminal."""
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    # Drawing takes the CPU from nothing that is timed, as long as it is seldom.
    bar = Progress(
        *columns,
        console=console,
        transient=True,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    task = bar.add_task("Starting", total=1)
    sitting = Sitting(lambda title, share: bar.update(task, description=title, completed=share))

    def tell_of_waiting() -> None:
        print(
            "Another gpuxfer is measuring on this machine. Waiting for it to end.", file=sys.stderr
        )

    with exclusively(sitting, tell_of_waiting), bar:
        yield sitting
