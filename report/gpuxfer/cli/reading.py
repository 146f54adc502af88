"""The commands that measure nothing: show, compare, info, report, trend and baseline."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gpuxfer.cli import options
from gpuxfer.output.formats import REPORT_ENDINGS

if TYPE_CHECKING:
    from gpuxfer.cli.running import Output


@click.command(epilog="Example: gpuxfer show before.json --all")
@click.argument("file", type=options.PATH)
@options.config_option
@options.output_options
def show(file: Path, config: Path | None, output: Output) -> None:
    """Show the measurements in a file or a folder.

    FILE is a run, a baseline, a Google Benchmark file, a log of one of NVIDIA's tools, or a folder
    of such files.
    """
    from gpuxfer.api import reading

    output.conclude(reading.show(file, config=config), with_figures=True)


@click.command(epilog="Example: gpuxfer compare before.json after.json")
@click.argument("base", type=options.PATH)
@click.argument("new", type=options.PATH)
@options.config_option
@options.verdict_options
def compare(output: Output, **given: Any) -> None:
    """Say what changed between two saved runs.

    NEW is judged against BASE. Each is a file or a folder of files.
    """
    from gpuxfer.api import reading

    output.conclude(reading.compare(**given))


@click.command(epilog="Example: gpuxfer info")
@click.argument("file", type=options.PATH, required=False)
@options.bench_option
@options.output_options
def info(file: Path | None, bench: Path | None, output: Output) -> None:
    """Describe this machine's GPUs and their links.

    With FILE, describe the machine on which that run was measured.
    """
    from gpuxfer.api import measuring, reading
    from gpuxfer.model import GpuxferError
    from gpuxfer.model.hardware import cores_of, suitable_toolkits
    from gpuxfer.output.formats.json import report_json
    from gpuxfer.output.view import stamps
    from gpuxfer.output.views.machine import machine_view
    from gpuxfer.output.views.verdict import paragraphs

    found = reading.info(file) if file else measuring.ask("--info", bench=bench)
    run, machine = found.run, found.run.machine.model_dump()
    if file and not run.knows.links:
        raise GpuxferError(
            f"{file}: the file does not describe the machine that it was measured on."
        )
    for facts, gpu in zip(machine["gpus"], run.machine.gpus):
        facts.update(cores=cores_of(gpu), toolkits=suitable_toolkits(gpu), serial=gpu.serial)
    view = [*stamps(run), *(machine_view(run.machine) if run.evidence else ()), *paragraphs(found)]
    output.emit(found, lambda: view, {**report_json(found), "results": [], "machine": machine})


@click.command(epilog="Example: gpuxfer report before.json after.json -o report.html -o junit.xml")
@click.argument("files", type=options.PATH, nargs=-1, metavar="[[BASE] NEW]")
@options.targets_option(
    "gpuxfer-report",
    f"The {options.any_of(REPORT_ENDINGS)} file to write. A folder gets every format.",
)
@options.baselines_option
@options.results_option
@options.config_option
@options.verdict_options
def report(
    files: tuple[Path, ...], targets: tuple[Path, ...], plots: str, output: Output, **places: Any
) -> None:
    """Write a report with plots.

    The report compares NEW with BASE. NEW defaults to the last check, and BASE to its baseline.
    """
    from gpuxfer.api import reading
    from gpuxfer.output.publish import write_report

    if files[2:]:
        raise click.UsageError("Name one run, or a baseline and a run. Each is a file or a folder.")
    if files[1:]:
        found = reading.compare(*files, config=places["config"])
    else:
        found = reading.rejudge(files[0] if files else None, **places)
    default = ["gpuxfer-report"] if output.form in ("text", "json") else []
    output.conclude(write_report(found, *(targets or default), plots=plots))


@click.command(epilog="Example: gpuxfer trend gpuxfer-results -o trend.html")
@click.argument("folder", type=options.PATH, metavar="DIR")
@options.targets_option(
    "gpuxfer-trend", "The .html, .png or .svg file to write. A folder gets the page and its plots."
)
@options.baselines_option
@options.config_option
@options.output_options
def trend(targets: tuple[Path, ...], plots: str, output: Output, **given: Any) -> None:
    """Plot a folder of runs over time.

    It also lists each sudden or gradual change of speed, with what else changed on the machine.
    """
    from gpuxfer.output.publish import write_report
    from gpuxfer.output.views.trend import trend_view
    from gpuxfer.trends import report as trends

    found = trends.trend(parallel=True, **given)
    found = write_report(found, *(targets or ["gpuxfer-trend"]), plots=plots)
    output.emit(found, lambda: trend_view(found))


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
