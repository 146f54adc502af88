"""What the baseline commands print, as text and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gpuxfer.api.machines import BaselineReport, Member, hosts_in_words, members_of
from gpuxfer.model import RunReport, words
from gpuxfer.output.formats.json import report_json, run_json
from gpuxfer.output.view import TONES, Grid, Heading, Lines, View, stamps
from gpuxfer.output.views.measurements import every_case, main_modes
from gpuxfer.output.views.verdict import paragraphs, title_of, verdict_view
from gpuxfer.store.baseline_file import BaselineFile


def baseline_json(report: BaselineReport) -> dict[str, Any]:
    return {
        **report_json(report),
        "machines": [machine._asdict() for machine in report.machines],
        "left_out": [{"host": host, "reason": why} for host, why in report.left_out.items()],
        "removed": report.removed,
    }


def shown_view(report: BaselineReport, *, everything: bool) -> View:
    figures = [every_case(report.run)] if everything else main_modes(report.run)
    blocks = [_table(report.machines), *figures]
    if not report.machines[1:]:
        return verdict_view(report, *blocks, every_pair=everything)
    heading = Heading("MEASURED", _subject(report.machines))
    return [*stamps(report.run), heading, *paragraphs(report), *blocks, Lines(report.notes)]


def accepted_view(report: BaselineReport, *, everything: bool) -> View:
    figures = [every_case(report.run)] if everything else []
    if report.run.source and not report.machines[1:]:
        return verdict_view(report, *figures, every_pair=everything)
    subject = _subject(report.machines) if report.machines else ""
    heading = Heading(title_of(report), subject, TONES[report.verdict])
    return [*stamps(report.run), heading, *paragraphs(report), *figures, Lines(report.notes)]


def _subject(machines: Sequence[Member]) -> str:
    kinds = words.listed(machine.hardware for machine in machines)
    hosts = hosts_in_words(machine.host for machine in machines)
    return f"on {words.counted(len(machines), 'machine')} ({kinds}): {hosts}"


def _table(machines: Sequence[Member]) -> Grid:
    def row(one: Member) -> tuple[str, ...]:
        days = dict.fromkeys(f"{date:%F}" for date in (one.first, one.last) if date)
        return one.host or "", one.name, " to ".join(days), one.driver or "", f"{one.runs:,}"

    return Grid(("host", "name", "measured", "driver", "runs"), [*map(row, machines)], left=4)


def list_json(stored: Sequence[BaselineFile], report: RunReport) -> dict[str, Any]:
    listed = [
        {
            "file": str(baseline.path),
            "hardware": str(baseline.hardware),
            "runs": [*map(run_json, baseline.read())],
            "machines": [machine._asdict() for machine in members_of(baseline)],
        }
        for baseline in stored
    ]
    return {"findings": report_json(report)["findings"], "baselines": listed}


def list_view(folder: Path, stored: Sequence[BaselineFile], report: RunReport) -> View:
    def row(baseline: BaselineFile) -> tuple[str, ...]:
        runs, hardware = baseline.read(), baseline.hardware
        cases = {name for some in {run.cases for run in runs} for name in some.column}
        newest = max(filter(None, (run.date for run in runs)), default=None)
        return (
            baseline.path.name,
            f"SIMULATED {hardware}" if hardware.simulated else str(hardware),
            f"{newest:%F}" if newest else "",
            words.listed(filter(None, (run.machine.driver for run in reversed(runs))), 2),
            *(f"{len(some):,}" for some in (baseline.machines, runs, cases)),
        )

    heads = ("file", "hardware", "newest", "driver", "machines", "runs", "measurements")
    none = Lines([f"There is no baseline in {folder}. Make one with `gpuxfer check --init`."])
    return [Grid(heads, [*map(row, stored)], left=4) if stored else none, *paragraphs(report)]
