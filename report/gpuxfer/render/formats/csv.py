"""CSV with a line for each case, which a spreadsheet opens without running anything."""

from __future__ import annotations

import csv
import io

from gpuxfer.render.cases import rows_of, seconds_of
from gpuxfer.render.story import printable
from gpuxfer.results.hardware import hardware_of
from gpuxfer.results.outcome import Outcome

_HEADS = (
    *("name", "mode", "src", "dst", "bytes", "seconds", "gb_per_s", "ceiling_gb_per_s"),
    *("baseline_seconds", "baseline_gb_per_s", "change", "status", "label"),
    *("verdict", "hardware", "host", "date", "simulated"),
)


def text_of(outcome: Outcome) -> str:
    run = outcome.run
    date = run.date.isoformat() if run.date else None
    about = (outcome.verdict.value, str(hardware_of(run)), run.host, date)
    about_cells = [*map(_cell, about), "simulated" if run.simulated else ""]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    text.write(",".join(_HEADS) + "\n")
    for row in rows_of(outcome):
        now, was = row.now, row.was
        cells = (
            *(now.name, now.curve.mode, now.curve.src, now.curve.dst, now.size),
            *(seconds_of(now), now.gb_per_s, now.case.ceiling),
            *(seconds_of(was) if was else None, was.gb_per_s if was else None, row.change),
            *(row.status, now.case.label),
        )
        writer.writerow([*map(_cell, cells), *about_cells])
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.7g}")
    if not isinstance(value, str):
        return value
    text = printable(value)
    # A spreadsheet takes these for the start of a formula, even in quotes.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
