"""nvbandwidth's JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from gpuxfer.logs.commands import commands_in
from gpuxfer.logs.lines import Line, as_printed, lines_of
from gpuxfer.logs.matrix import CELL, Matrix
from gpuxfer.logs.nvbandwidth_tests import TOOL, Test, add_device, add_tests, failure_in
from gpuxfer.logs.tool_run import Figure, ToolRun, figure_of
from gpuxfer.model import GpuxferError
from gpuxfer.model.document import decoded, member, whole_items
from gpuxfer.model.record import Record

KEY = re.compile(r'"nvbandwidth"\s*:')
_START = re.compile(rf"{KEY.pattern}\s*(?=\{{)")

_FACTS = ("Driver Version", "GPU Device list", "git_version", "error")


class _Entry(Record):
    name: Annotated[str, Field(pattern=r"^[^/]*$")]
    status: str = "Passed"
    error: str = ""
    bandwidth_description: str = ""
    bandwidth_matrix: list[Annotated[list[str | float], Field(max_length=999)]] = Field([])


class _Report(Record):
    version: str | None = None
    git_version: str | None = None
    driver: str | None = Field(None, alias="Driver Version")
    host: str | None = Field(None, alias="Hostname")
    devices: list[str] | None = Field(None, alias="GPU Device list")
    error: str = ""
    testcases: list[_Entry] = Field([])


def runs_of(text: str, source: str) -> Iterator[ToolRun]:
    starts = list(_START.finditer(text))
    # A kernel prints its complaint of wrong data past the JSON, and before it.
    said_from, command = 0, None
    for start in starts:
        found = decoded(text, start.end(), source)
        content, end = found or (_salvage(text[start.end() :], source), len(text))
        run = ToolRun(TOOL, source, cut_short=found is None)
        before = _said(text[said_from : start.start()])
        run.command = next(reversed(commands_in(before, TOOL)), command)
        _fill(run, _Report.model_validate(content), before)
        command = run.command
        said_from = end
        yield run


def _salvage(text: str, source: str) -> dict[str, Any]:
    facts = {key: member(text.partition('"testcases"')[0], key, source) for key in _FACTS}
    content = {**facts, "testcases": whole_items(text, "testcases", source)}
    return {key: value for key, value in content.items() if value}


def _fill(run: ToolRun, report: _Report, before: list[Line]) -> None:
    run.version = report.version or report.git_version or None
    run.driver, run.host = report.driver, report.host
    for device in report.devices or []:
        add_device(run, device)
    tests, waived = [], []
    for entry in report.testcases:
        status = entry.status.strip(" .").lower()
        if status == "waived":
            waived.append(entry.name)
            continue
        test = Test(entry.name, entry.bandwidth_description, _matrix(entry, run.source))
        if entry.error or status not in ("passed", "running"):
            test.lines = _said(f"Error: {entry.error or f'its status is {entry.status}'}")
        tests.append(test)
    wrong = [line for line in before if "checking the pattern" in line.text]
    said = [*wrong, *_said(f"Error: {report.error}" if report.error else "")]
    if tests and tests[-1].matrix is None:
        tests[-1].lines += said
    elif failure := failure_in(said):
        run.failures.append(failure)
    run.waived = bool(waived)
    add_tests(run, tests, peers_waived=any(n.startswith("device_to_device_mem") for n in waived))


def _matrix(entry: _Entry, source: str) -> Matrix | None:
    rows = entry.bandwidth_matrix
    if not rows:
        return None
    width = len(rows[0])
    if not width or any(len(row) != width for row in rows):
        raise GpuxferError(f"{source}: the rows of {entry.name} are empty or differ in length.")
    cells: dict[tuple[int, int], Figure | None] = {}
    # The two directions of a bidirectional test come first, and then their total.
    for number, row in enumerate(rows[-width:]):
        for column, cell in enumerate(map(str, row)):
            if not CELL.fullmatch(cell):
                raise GpuxferError(
                    f"{source}: {entry.name} has {cell[:40]!r} in place of a number."
                )
            cells[number, column] = None if cell == "N/A" else _figure(cell, entry.name)
    return Matrix(list(range(width)), cells)


def _figure(cell: str, test: str) -> Figure:
    """It has six digits, less any zeros at the end."""
    figure = figure_of(cell, test)
    return figure._replace(step=abs(figure.value) * 1e-6)


def _said(text: str) -> list[Line]:
    return lines_of(as_printed(text))
