"""The commands that change and describe the baselines."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpuxfer.cli import options

if TYPE_CHECKING:
    from gpuxfer.cli.running import Output


@click.group(epilog="Example: gpuxfer baseline accept before.json")
def baseline() -> None:
    """Manage baselines: the runs that `check` compares with."""


@baseline.command(
    epilog="Example: gpuxfer baseline accept --add gpuxfer-results/2026-12-*/run.json"
)
@click.argument("files", type=options.PATH, nargs=-1, required=True)
@options.flag("--add", "Add these runs to the baseline, instead of replacing it.")
@options.flag("--fewer-gpus", "Accept a machine that has fewer GPUs than its baseline.")
@options.flag(
    "--force",
    "Accept the runs even if later checks would then miss more: a slower run with --add, an "
    "unsteady run, a run from a loaded host, or runs that lack some of the baseline's measurements "
    "or machines.",
)
@options.baselines_option
@options.config_option
@options.output_options
def accept(files: tuple[Path, ...], output: Output, **given: Any) -> None:
    """Make these runs the baseline of their hardware.

    A run with a fault is refused, so that the fault does not become normal.
    """
    from gpuxfer.api import baselines as api

    output.conclude(api.accept(*files, **given))


@baseline.command("list", epilog="Example: gpuxfer baseline list")
@options.baselines_option
@options.output_options
def list_baselines(baselines: Path | None, output: Output) -> None:
    """List the baselines."""
    from gpuxfer.api import baselines as api
    from gpuxfer.model import RunReport, pooled
    from gpuxfer.output.formats.json import report_json, run_json
    from gpuxfer.output.view import Grid, Lines
    from gpuxfer.output.views.verdict import paragraphs
    from gpuxfer.store import baselines as store
    from gpuxfer.store.places import place

    folder, rows, listed = place("baselines", baselines), [], []
    stored = store.load(folder)
    for path, runs in stored.items():
        last, counts = runs[-1], (f"{len(some):,}" for some in (runs, pooled(runs).cases))
        hardware = f"SIMULATED {last.hardware}" if last.simulated else str(last.hardware)
        date = f"{last.date:%F}" if last.date else ""
        rows.append((path.name, hardware, date, last.machine.driver or "", *counts))
        listed.append(
            {"file": str(path), "hardware": str(last.hardware), "runs": [*map(run_json, runs)]}
        )
    grid = Grid(("file", "hardware", "newest", "driver", "runs", "measurements"), rows, left=4)
    none = Lines([f"There is no baseline in {folder}. Make one with `gpuxfer check --init`."])
    kinds = dict.fromkeys(runs[0].hardware for runs in stored.values())
    report = RunReport([one for kind in kinds for one in api.warnings_on(stored, kind)])
    content = {"findings": report_json(report)["findings"], "baselines": listed}
    output.emit(report, lambda: [grid if rows else none, *paragraphs(report)], content)


@baseline.command("show", epilog="Example: gpuxfer baseline show h100")
@click.argument("name", required=False)
@options.baselines_option
@options.output_options
def show_baseline(name: str | None, baselines: Path | None, output: Output) -> None:
    """Show the measurements in a baseline.

    NAME is part of the baseline's file name. It is needed only if there are several baselines.
    """
    from gpuxfer.api import baselines as api

    output.conclude(api.show_baseline(name, baselines), with_figures=True)
