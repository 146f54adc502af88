"""The tables of nvbandwidth and p2pBandwidthLatencyTest: numbered columns and numbered rows."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from gpuxfer.logs.lines import Line
from gpuxfer.logs.tool_run import Figure, figure_of

_HEAD = re.compile(r"(?:(?:D\\*D|GPU) ?)?([0-9]{1,3}(?: [0-9]{1,3})*)")
_ROW = re.compile(r"([0-9]{1,3}) (.*)")
CELL = re.compile(r"N/A|-?(?:[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]+)?|nan|inf)")
# Both tools print two decimals, which tells where cells that have run together part.
_PRINTED = re.compile(r"N/A|[0-9]+\.[0-9]{2}")
_RUN_TOGETHER = re.compile(r"(\.[0-9]{2})(?=[0-9]+\.)")


class Matrix(NamedTuple):
    columns: list[int]
    cells: dict[tuple[int, int], Figure | None]  # By row and column. None is N/A.

    @property
    def rows(self) -> int:
        return len(self.cells) // max(len(self.columns), 1)


def matrix_at(lines: Sequence[Line], start: int) -> Matrix:
    """The whole rows of the table whose column numbers are on this line."""
    head = _HEAD.fullmatch(lines[start].text) if start < len(lines) else None
    matrix = Matrix([int(column) for column in head[1].split()] if head else [], {})
    for line in lines[start + 1 : start + 1 + len(matrix.columns)]:
        row = _ROW.fullmatch(line.text)
        if row is None:
            break
        cells = list(takewhile(CELL.fullmatch, _RUN_TOGETHER.sub(r"\1 ", row[2]).split()))
        if len(cells) != len(matrix.columns):
            break
        if not line.whole and not _PRINTED.fullmatch(cells[-1]):
            break
        for column, cell in zip(matrix.columns, cells):
            figure = None if cell == "N/A" else figure_of(cell, f"line {line.number}")
            matrix.cells[int(row[1]), column] = figure
    return matrix
