"""The commands on baselines."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from gpuxfer.api import baselines as api
from gpuxfer.cli.output import Output
from gpuxfer.model import RunReport, pooled
from gpuxfer.output.formats.json import report_json, run_json
from gpuxfer.output.view import Grid, Lines
from gpuxfer.output.views.verdict import paragraphs
from gpuxfer.store import baselines as store
from gpuxfer.store.settings import place


def accept(files: tuple[Path, ...], output: Output, **given: Any) -> None:
    output.conclude(api.accept(*files, **given))


def list_baselines(baselines: Path | None, output: Output) -> None:
    folder, rows, listed = place("baselines", baselines), [], []
    stored = store.load(folder)
    for path, runs in stored.items():
        last, counts = runs[-1], (f"{len(some):,}" for some in (runs, pooled(runs).cases))
        hardware, date = (
            "SIMULATED " * last.simulated + str(last.hardware),
            last.date and f"{last.date:%F}",
        )
        rows.append((path.name, hardware, date or "", last.machine.driver or "", *counts))
        listed.append(
            {"file": str(path), "hardware": str(last.hardware), "runs": [*map(run_json, runs)]}
        )
    grid = Grid(("file", "hardware", "newest", "driver", "runs", "measurements"), rows, left=4)
    none = Lines([f"There is no baseline in {folder}. Make one with `gpuxfer check --init`."])
    kinds = dict.fromkeys(runs[0].hardware for runs in stored.values())
    report = RunReport([one for kind in kinds for one in api.warnings_on(stored, kind)])
    content = {"findings": report_json(report)["findings"], "baselines": listed}
    output.emit(report, lambda: [grid if rows else none, *paragraphs(report)], content)


def show_baseline(name: str | None, baselines: Path | None, output: Output) -> None:
    output.conclude(api.show_baseline(name, baselines), with_figures=True)
