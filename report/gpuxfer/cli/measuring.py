"""The commands that measure: health, check, run and ab."""

from __future__ import annotations

import threading
from contextlib import suppress
from importlib import import_module
from itertools import cycle
from pathlib import Path
from typing import Any, NoReturn

import click

from gpuxfer.api import measuring
from gpuxfer.cli import options
from gpuxfer.cli.job import launched
from gpuxfer.cli.output import Output, controlled
from gpuxfer.measuring.options import Choices, bench_options
from gpuxfer.model import Report
from gpuxfer.output import publish
from gpuxfer.output.formats.json import run_json
from gpuxfer.output.view import Stamp, stamps
from gpuxfer.output.views.plan import plan_view
from gpuxfer.store import run_file as printed_run
from gpuxfer.store.settings import place


def health(
    file: Path | None, print_expect: bool, config: Path | None, output: Output, **given: Any
) -> None:
    baselines = given.pop("baselines")
    if file:
        options.refuse_beside("FILE", given)
        report = measuring.health(file, config=config)
    else:
        with controlled() as control:
            path = given.pop("path")
            report = measuring.health(
                output=path, config=config, baselines=baselines, control=control, **given
            )
    if print_expect and output.form == "text" and report.run.cases:
        doubt = "# gpuxfer did not find this machine healthy. Run `gpuxfer health` to see why.\n"
        marks = "".join(f"# {one.text}\n" for one in stamps(report.run) if isinstance(one, Stamp))
        output.emit(report, marks + doubt * bool(report.exit_status) + report.expect)
    output.conclude(report)


def check(
    export: tuple[Path, ...],
    no_report: bool,
    print_run: bool,
    only_list: bool,
    output: Output,
    **given: Any,
) -> None:
    if only_list:
        _list(given, output)
    publish.check_targets(export, publish.REPORT_ENDINGS)
    with launched(given, place("results", given["results"]), output) as job:
        warming = threading.Thread(target=None if no_report else _warm_up)
        warming.start()
        with controlled(job) as control:
            report = measuring.check(control=control, **given)
        warming.join()
        if print_run and "run" in report.files:
            for line in printed_run.lines_of(Path(report.files["run"])):
                click.echo(line, err=True)
        report = publish.after_check(
            report, export, beside=not no_report, brief=given["profile"] == "quick"
        )
        output.conclude(report, with_figures=not report.baseline)


def _warm_up() -> None:
    """Loads SciPy and the page's template while the first process is mostly starting CUDA."""
    with suppress(Exception):  # The report will meet the same trouble, and tell of it.
        import_module("gpuxfer.output.formats.html").warm_up()
        import_module("scipy.special")


def run(path: Path | None, only_list: bool, output: Output, **given: Any) -> None:
    if only_list:
        _list(given, output)
    with launched(given, path.parent if path else place("results", None), output) as job:
        with controlled(job) as control:
            report = measuring.measure(path, control=control, **given)
        output.conclude(report, with_figures=True)


def ab(folder: Path | None, config: Path | None, output: Output, **given: Any) -> None:
    benches, libraries = (given.pop("old_bench"), given.pop("new_bench")), given.pop("nccl")
    if not libraries and all(bench and bench.name.startswith("libnccl") for bench in benches):
        benches, libraries = (None, None), benches
    if libraries[2:] or not (all(benches) or (libraries[1:] and not any(benches))):
        raise click.UsageError("Name two builds of gpuxfer-bench, or give --nccl twice.")
    if not any(benches):
        given["modes"] = given["modes"] or ("nccl_*",)
    sides = zip(benches, cycle(libraries or [None]))
    builds = [bench_options({**given, "bench": bench, "nccl": nccl}) for bench, nccl in sides]
    with controlled() as control:
        report = measuring.ab(builds, folder, config, control)
    output.conclude(report)


def _list(given: dict[str, Any], output: Output) -> NoReturn:
    if output.form not in ("text", "json"):
        raise click.UsageError(f"--list can print text or json, but not {output.form}.")
    report = measuring.ask("--list", **{key: given[key] for key in Choices.__annotations__})
    run = report.run
    if run.failures or run.evidence is None:
        output.conclude(report)
    cases, skips = run.evidence.listed or [], [skip.model_dump() for skip in run.skips]
    view = plan_view(run, everything=output.everything)
    output.emit(Report(), lambda: view, {**run_json(run), "cases": cases, "skipped": skips})
