"""The commands that measure nothing: show, compare and info."""

from __future__ import annotations

from pathlib import Path

import click

from gpuxfer import verdict
from gpuxfer.cli import options
from gpuxfer.cli.output import Output
from gpuxfer.explain.failures import failure_findings
from gpuxfer.explain.toolkit import cores_of, suitable_toolkits
from gpuxfer.garbage import uncollected
from gpuxfer.measure.sitting import Job, Sitting
from gpuxfer.read.files import read_run, read_runs
from gpuxfer.render import json_output, summary
from gpuxfer.render.info import show_machine
from gpuxfer.render.screen import Screen
from gpuxfer.results.config import Config
from gpuxfer.results.errors import InputError
from gpuxfer.results.outcome import Outcome


@click.command(epilog="Example: gpuxfer show before.json --all")
@click.argument("file", type=options.PATH)
@options.config_option
@options.output_options
def show(*, file: Path, config: Config, output: Output) -> None:
    """Show a run, a baseline, a Google Benchmark file, a log of NVIDIA's tools, or a folder."""
    outcome = verdict.examine(read_run(file), config)
    outcome.judges_speed = False
    output.conclude(outcome, with_figures=True)


@click.command(epilog="Example: gpuxfer compare before.json after.json")
@click.argument("base", type=options.PATH)
@click.argument("new", type=options.PATH)
@options.config_option
@options.output_options
def compare(*, base: Path, new: Path, config: Config, output: Output) -> None:
    """Judge NEW against BASE. Each is a file or a folder of files."""
    with uncollected():
        candidates = read_runs([base])
        outcome = verdict.judge(read_run(new), candidates, config)
    output.conclude(outcome)


@click.command(epilog="Example: gpuxfer info")
@click.argument("file", type=options.PATH, required=False)
@options.bench_option
@options.output_options
def info(*, file: Path | None, bench: Path | None, output: Output) -> None:
    """Describe the GPUs and their links: this machine's, or those that FILE recorded."""
    run = read_run(file) if file else Sitting().ask(Job(bench), "--info")
    if file and (run.evidence is None or run.origin):
        raise InputError(f"{file}: records no facts of its machine.")
    outcome = Outcome(run, findings=[] if file else failure_findings(run))

    def show_facts(screen: Screen) -> None:
        summary.show_stamps(screen, run)
        if run.evidence:
            show_machine(screen, run.machine)
        summary.show_findings(screen, outcome, everything=True)

    machine = run.machine.model_dump()
    for facts, gpu in zip(machine["gpus"], run.machine.gpus):
        facts.update(cores=cores_of(gpu), toolkits=suitable_toolkits(gpu))
    content = {**json_output.outcome_json(outcome), "results": [], "machine": machine}
    output.emit(content, show_facts, outcome.verdict)
