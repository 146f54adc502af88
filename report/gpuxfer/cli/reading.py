"""The commands that measure nothing: show, compare, info, report and trend."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from gpuxfer.api import measuring, reading
from gpuxfer.cli.output import Output
from gpuxfer.model import GpuxferError
from gpuxfer.model.toolkits import cores_of, suitable_toolkits
from gpuxfer.output.formats.json import report_json
from gpuxfer.output.publish import write_report
from gpuxfer.output.view import stamps
from gpuxfer.output.views.machine import machine_view
from gpuxfer.output.views.trend import trend_view
from gpuxfer.output.views.verdict import paragraphs
from gpuxfer.trends import report as trends


def show(file: Path, config: Path | None, output: Output) -> None:
    output.conclude(reading.show(file, config=config), with_figures=True)


def compare(output: Output, **given: Any) -> None:
    output.conclude(reading.compare(**given))


def info(file: Path | None, bench: Path | None, output: Output) -> None:
    found = reading.info(file) if file else measuring.ask("--info", bench=bench)
    run, machine = found.run, found.run.machine.model_dump()
    if file and not run.knows.links:
        raise GpuxferError(
            f"{file}: the file does not describe the machine that it was measured on."
        )
    for facts, gpu in zip(machine["gpus"], run.machine.gpus):
        facts.update(cores=cores_of(gpu), toolkits=suitable_toolkits(gpu), serial=gpu.serial)
    view = [
        *stamps(run),
        *(machine_view(run.machine) if run.evidence else ()),
        *paragraphs(found),
    ]
    output.emit(found, lambda: view, {**report_json(found), "results": [], "machine": machine})


def report(
    files: tuple[Path, ...], targets: tuple[Path, ...], plots: str, output: Output, **places: Any
) -> None:
    if files[2:]:
        raise click.UsageError("Name one run, or a baseline and a run. Each is a file or a folder.")
    if files[1:]:
        found = reading.compare(*files, config=places["config"])
    else:
        found = reading.rejudge(files[0] if files else None, **places)
    default = ["gpuxfer-report"] if output.form in ("text", "json") else []
    output.conclude(write_report(found, *(targets or default), plots=plots))


def trend(targets: tuple[Path, ...], plots: str, output: Output, **given: Any) -> None:
    found = write_report(
        trends.trend(parallel=True, **given), *(targets or ["gpuxfer-trend"]), plots=plots
    )
    output.emit(found, lambda: trend_view(found))
