"""nvbandwidth's JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from gpuxfer.read.document import decoded, whole_items
from gpuxfer.read.logs.lines import lines_of
from gpuxfer.read.logs.matrix import CELL, Matrix
from gpuxfer.read.logs.nvbandwidth_tests import TOOL, Test, add_device, add_tests, failure_in
from gpuxfer.read.logs.sheet import Figure, Sheet, figure_of
from gpuxfer.results.errors import InputError
from gpuxfer.results.evidence import Record

START = re.compile(r'"nvbandwidth"\s*:\s*(?=\{)')

_TESTS = re.compile(r'"testcases"\s*:\s*\[')
_FACT = re.compile(r'"(Driver Version|GPU Device list|git_version|error)"\s*:\s*')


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


def sheets_of(text: str, source: str) -> Iterator[Sheet]:
    starts = list(START.finditer(text))
    # A kernel prints its complaint of wrong data past the JSON, and before it.
    said_from = 0
    for start in starts:
        found = decoded(text, start.end(), source)
        content, end = found or (_salvage(text, start.end(), source), len(text))
        sheet = Sheet(TOOL, source, cut_short=found is None)
        _fill(sheet, _Report.model_validate(content), text[said_from : start.start()])
        said_from = end
        yield sheet


def _salvage(text: str, start: int, source: str) -> dict[str, Any]:
    tests = _TESTS.search(text, start)
    content = {"testcases": whole_items(text, tests.end(), source) if tests else []}
    for fact in _FACT.finditer(text, start, tests.start() if tests else len(text)):
        if found := decoded(text, fact.end(), source):
            content[fact[1]] = found[0]
    return content


def _fill(sheet: Sheet, report: _Report, said_before: str) -> None:
    sheet.version = report.version or report.git_version or None
    sheet.driver, sheet.host = report.driver, report.host
    for device in report.devices or []:
        add_device(sheet, device)
    tests, waived = [], []
    for entry in report.testcases:
        status = entry.status.strip(" .").lower()
        if status == "waived":
            waived.append(entry.name)
            continue
        test = Test(entry.name, entry.bandwidth_description, _matrix(entry, sheet.source))
        if entry.error or status not in ("passed", "running"):
            test.lines = lines_of(f"Error: {entry.error or f'its status is {entry.status}'}")
        tests.append(test)
    wrong = [line for line in lines_of(said_before) if "checking the pattern" in line.text]
    said = [*wrong, *lines_of(f"Error: {report.error}" if report.error else "")]
    if tests and tests[-1].matrix is None:
        tests[-1].lines += said
    elif failure := failure_in(said):
        sheet.failures.append(failure)
    sheet.waived = bool(waived)
    add_tests(sheet, tests, peers_waived=any(n.startswith("device_to_device_mem") for n in waived))


def _matrix(entry: _Entry, source: str) -> Matrix | None:
    rows = entry.bandwidth_matrix
    if not rows:
        return None
    width = len(rows[0])
    if not width or any(len(row) != width for row in rows):
        raise InputError(f"{source}: the rows of {entry.name} are empty or differ in length.")
    cells: dict[tuple[int, int], Figure | None] = {}
    # The two directions of a bidirectional test come first, and then their total.
    for number, row in enumerate(rows[-width:]):
        for column, cell in enumerate(map(str, row)):
            if not CELL.fullmatch(cell):
                raise InputError(f"{source}: {entry.name} has {cell[:40]!r} in place of a figure.")
            cells[number, column] = None if cell == "N/A" else _figure(cell, entry.name)
    return Matrix(list(range(width)), cells)


def _figure(cell: str, test: str) -> Figure:
    """It has six digits, less any zeros at the end."""
    figure = figure_of(cell, test)
    return figure._replace(step=abs(figure.value) * 1e-6)
