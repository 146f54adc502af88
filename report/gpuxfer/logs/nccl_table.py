"""A table of nccl-tests, and which collective it is of. Before June 2025 it does not say."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuxfer.logs.tool_run import Figure
from gpuxfer.model.traits import bus_factor, traits_of

_WIDTHS = {"char": 1, "half": 2, "int": 4, "float": 4, "double": 8}  # Other types name their bits.


class Timing(NamedTuple):
    seconds: Figure | None  # None where the tool gave the CPU's time instead.
    algbw: Figure
    busbw: Figure
    wrong: float | None  # None where nothing was checked.


class Row(NamedTuple):
    size: int
    elements: int  # Of one rank's share, where the array is split among the ranks.
    type: str
    op: str
    root: int  # -1 where there is none.
    out_of_place: Timing
    in_place: Timing | None

    @property
    def timings(self) -> list[Timing]:
        return [one for one in (self.out_of_place, self.in_place) if one]

    @property
    def shares(self) -> int:
        bits = re.search(r"[0-9]{1,2}", self.type)
        width = _WIDTHS.get(self.type) or (int(bits[0]) // 8 if bits else 0)
        return self.size // (self.elements * width) if self.elements * width else 1


class Rank(NamedTuple):
    number: int
    group: int
    host: str
    address: str
    model: str


@dataclass
class NcclTable:
    program: str = ""  # Such as all_reduce_perf, if the output names it.
    rows: list[Row] = field(default_factory=list)
    ranks: list[Rank] = field(default_factory=list)  # It may list only the first of a process.
    ranks_in_a_process: int = 1
    method: dict[str, int] = field(default_factory=dict)  # The settings that are not the default.
    # Before August 2022 the columns vary by collective, and `wrong` is the largest rounding error.
    old_columns: list[str] = field(default_factory=list)
    failed: bool = False  # The tool's own judgement of the data.
    average: float | None = None

    @property
    def clearest(self) -> Row:
        return max(self.rows, key=lambda row: row.out_of_place.algbw.value)


class _Shape(NamedTuple):
    mode: str
    reduces: bool | None = False  # None if it has printed an operation only in some releases.
    rooted: bool = False
    split: bool = False  # Whether each rank has a share of the array.
    checks_in_place: bool = True


_SHAPES = {
    "all_reduce": _Shape("nccl_all_reduce", reduces=True),
    "all_gather": _Shape("nccl_all_gather", split=True),
    "reduce_scatter": _Shape("nccl_reduce_scatter", reduces=True, split=True),
    "broadcast": _Shape("nccl_broadcast", rooted=True),
    "reduce": _Shape("nccl_reduce", reduces=True, rooted=True),
    "alltoall": _Shape("nccl_all_to_all", split=True, checks_in_place=False),
    "sendrecv": _Shape("nccl_send_recv", reduces=None, checks_in_place=False),
    "gather": _Shape("nccl_gather", rooted=True, split=True),
    "scatter": _Shape("nccl_scatter", rooted=True, split=True),
    "hypercube": _Shape("nccl_hypercube", split=True),
}
_PROGRAM = re.compile(r"([a-z][a-z_]*?)_perf")


def modes_of(table: NcclTable, command: str) -> list[str]:
    """Those that the table could be of. A pasted command may be that of an earlier table."""
    if named := _mode_named(table.program):
        return [named]
    fitting = [shape.mode for shape in _SHAPES.values() if table.rows and _fits(shape, table)]
    asked = _mode_named(command)
    return [asked] if asked and (asked in fitting or not fitting) else fitting


def _mode_named(program: str) -> str | None:
    found = _PROGRAM.match(program)
    return found and _SHAPES.get(found[1], _Shape(f"nccl_{found[1]}")).mode


def _fits(shape: _Shape, table: NcclTable) -> bool:
    row, ranks = table.clearest, ranks_of(table, shape.mode)
    if shape.reduces not in (None, row.op not in ("", "none")) or shape.rooted != (row.root >= 0):
        return False
    if ranks != 1 and shape.split != (row.shares > 1):
        return False
    checked = [timing.wrong is not None for timing in row.timings]
    if checked[0] and checked[-1] != shape.checks_in_place:
        return False
    # Only all-to-all had a column for an operation that it did not fill.
    had_column = bool(shape.reduces) or shape.mode == "nccl_all_to_all"
    if table.old_columns and ("redop" in table.old_columns) != had_column:
        return False
    return _has_the_factor(row, shape.mode, ranks or 2)


def _has_the_factor(row: Row, mode: str, ranks: int) -> bool:
    """Whether busbw is algbw times that collective's factor, as far as their digits show."""
    _, algbw, busbw, _ = row.out_of_place
    factor = bus_factor(traits_of(mode, {}), ranks) or 0
    return abs(algbw.value * factor - busbw.value) <= algbw.step * factor + busbw.step


def listed_ranks(table: NcclTable) -> int:
    """In each group, where NCCL_TESTS_SPLIT made several."""
    processes = max((one.number // table.ranks_in_a_process + 1 for one in table.ranks), default=0)
    return processes * table.ranks_in_a_process // max(len({one.group for one in table.ranks}), 1)


def ranks_of(table: NcclTable, mode: str) -> int | None:
    """The figures count for more than the list of devices, which people shorten or leave out."""
    listed = listed_ranks(table) or None
    if not table.rows or mode not in {shape.mode for shape in _SHAPES.values()}:
        return listed
    row = table.clearest
    if row.shares > 1:
        return row.shares
    _, algbw, busbw, _ = row.out_of_place
    if mode != "nccl_all_reduce" or (listed and _has_the_factor(row, mode, listed)):
        return listed
    clear = algbw.value > 100 * algbw.step and algbw.value <= busbw.value < 2 * algbw.value
    return round(2 / (2 - busbw.value / algbw.value)) if clear else listed
