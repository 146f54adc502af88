"""CSV with a line for each case, which a spreadsheet opens without running anything."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence

from gpuxfer.model import FleetReport, Node, RunReport
from gpuxfer.output.formats import CSV_HEADS, FLEET_CSV_HEADS
from gpuxfer.output.rows import Row, headline_rows, rows_of
from gpuxfer.output.text import publishable


def text_of(report: RunReport | FleetReport) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    if isinstance(report, FleetReport):
        text.write(",".join(FLEET_CSV_HEADS) + "\n")
        writer.writerows(line for node in report.nodes for line in _lines_of_a_node(node))
    else:
        text.write(",".join(CSV_HEADS) + "\n")
        writer.writerows(_lines(report, report.run.host, rows_of(report)))
    return text.getvalue()


def _lines_of_a_node(node: Node) -> Iterator[list[object]]:
    """A node without a result gets a line too."""
    causes = dict.fromkeys(f.cause or f.kind for f in node.findings if not f.waived)
    more = [*map(_cell, (node.state, node.run.machine.driver, " ".join(causes)))]
    rows: Sequence[Row | None] = headline_rows(node)
    return ([*line, *more] for line in _lines(node, node.name, rows or [None]))


def _lines(
    report: RunReport, host: str | None, rows: Sequence[Row | None]
) -> Iterator[list[object]]:
    run = report.run
    about = {
        "verdict": report.verdict.value,
        "hardware": str(run.hardware),
        "host": host,
        "date": run.date.isoformat() if run.date else None,
        "simulated": "simulated" if run.simulated else "",
    }
    for row in rows:
        cells = {**(_of_a_case(row) if row else {}), **about}
        yield [_cell(cells.get(head)) for head in CSV_HEADS]


def _of_a_case(row: Row) -> dict[str, object]:
    was = row.was.measurement() if row.was else {}
    before = {f"baseline_{key}": value for key, value in was.items()}
    judged = {"change": row.change, "status": row.status, "label": row.now.label}
    return {**row.now.record(), **before, **judged}


def _cell(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.7g}")
    if not isinstance(value, str):
        return value
    text = publishable(value)
    # A spreadsheet takes these for the start of a formula, even in quotes.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
