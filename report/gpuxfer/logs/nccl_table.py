"""From a table of nccl-tests, as text or JSON, to cases and failures.

Before June 2025 a table does not say which collective it is of, so its shape has to show that.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from gpuxfer.logs.tool_run import Figure, ToolRun, gpu
from gpuxfer.model import words
from gpuxfer.model.network import name_of_a_job
from gpuxfer.model.traits import bus_factor, traits_of

TOOL = "nccl-tests"
_ADDRESS = re.compile(r"0x([0-9a-f]{2})|([0-9a-f]{4,8}):([0-9a-f]{2}):([0-9a-f]{2})")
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
    def checked(self) -> bool:
        """Some collectives are never checked in place. A count of nan is no result of a check."""
        counts = [one.wrong for one in self.timings if one.wrong is not None]
        return self.out_of_place.wrong is not None and not any(map(math.isnan, counts))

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


def add_table(run: ToolRun, table: NcclTable) -> str:
    """Gives the name of the collective, without a size, for a failure to go under."""
    run.notes += _on_the_average(table)
    table.rows = [row for row in table.rows if row.size]  # Small sizes are rounded down to 0.
    modes = _modes_of(table, run.command.program if run.command else "")
    mode = "nccl_" + ("_or_".join(one.removeprefix("nccl_") for one in modes) or "collective")
    if table.rows and len(modes) != 1:
        could_be = f" It could be any of {words.listed(modes)}." if modes else ""
        run.notes.append(
            f"The log does not say which collective was run, so gpuxfer calls it {mode}.{could_be} "
            "Paste the command line above the output to name it."
        )
    ranks = _ranks_of(table, next(iter(modes), mode))
    keys = [*_add_ranks(run, table, ranks), *(f"{k}:{v}" for k, v in table.method.items())]
    keys += run.method

    def name_of(row: Row) -> str:
        return run.name(mode, "all", "all", row.size, [*keys, *_variant(row)])

    wrong, share = _wrong_rows(table), _share_counted(table)
    for row in table.rows:
        if row in wrong:
            run.fail(wrong[row], name_of(row), "wrong_data")
        else:
            run.add_time(name_of(row), _seconds(row, row.size * share), row.size * share)
    name = run.name(mode, "all", "all", None, keys) if modes or table.rows else ""
    if table.failed and not wrong:
        run.fail(f"{TOOL} found wrong values, in rows that the log lacks", name, "wrong_data")
    run.verified = bool(table.rows) and all(row.checked for row in table.rows)
    return name


def _add_ranks(run: ToolRun, table: NcclTable, ranks: int | None) -> Iterator[str]:
    """Records the hosts and the first one's GPUs, and gives the keys that tell jobs apart."""
    hosts = run.nodes = list(dict.fromkeys(rank.host for rank in table.ranks))
    if hosts:
        run.host = name_of_a_job(hosts)
    here = [rank for rank in table.ranks if rank.host == hosts[0]]
    each = table.ranks_in_a_process
    # JSON lists only the first GPU of each process.
    models = {n: r.model for r in here for n in range(r.number, (r.number // each + 1) * each)}
    places = {number: gpu(place) for place, number in enumerate(sorted(models))}
    run.models = {places[number]: model for number, model in models.items()}
    addresses = {places[rank.number]: _address(rank.address) for rank in here}
    if len(set(addresses.values()) - {None}) == len(models):  # Some machines give each GPU 0x00.
        run.addresses = {name: address for name, address in addresses.items() if address}

    if ranks:
        yield f"ranks:{ranks}"
    if hosts and ranks == _listed_ranks(table) and len(table.ranks) >= ranks // each:
        yield f"nodes:{len(hosts)}"
    elif table.rows:
        run.notes.append(
            "The log's list of devices is missing or shortened, so the number of nodes is unknown. "
            "It is compared only with other logs that lack the list."
        )
    if (groups := len({rank.group for rank in table.ranks})) > 1:
        yield f"groups:{groups}"


def _address(printed: str) -> tuple[int, ...] | None:
    if not (found := _ADDRESS.fullmatch(printed)):
        return None
    parts = ("0", found[1], "0") if found[1] else found.groups()[1:]
    return tuple(int(part, 16) for part in parts)


def _variant(row: Row) -> Iterator[str]:
    if row.type != "float":
        yield f"type:{row.type}"
    if row.op not in ("", "none", "sum"):
        yield f"op:{row.op}"
    if row.root > 0:
        yield f"root:{row.root}"


def _share_counted(table: NcclTable) -> float:
    """Of the size, in algbw. It is 1 for the usual collectives, and less for hypercube_perf."""
    if table.rows:
        seconds, algbw, *_ = table.clearest.out_of_place
        if seconds and all(0 < figure.doubt < 0.005 for figure in (seconds, algbw)):
            share = algbw.value * 1e9 * seconds.value / table.clearest.size
            return round(share, 3) if 0.1 < share < 1000 and abs(share - 1) > 0.01 else 1
    return 1


def _seconds(row: Row, payload: float) -> Figure:
    """From whichever has more digits: a long time reads 1.6e+07, and a short row's algbw 0.00."""
    seconds, algbw, *_ = row.out_of_place
    if seconds and not seconds.doubt > algbw.doubt:
        return seconds
    time = payload / algbw.value / 1e9 if algbw.value else 0
    return Figure(time, time * algbw.doubt, algbw.where)


def _wrong_rows(table: NcclTable) -> dict[Row, str]:
    def worst(row: Row) -> float:
        return max(timing.wrong or 0 for timing in row.timings)

    if table.old_columns:  # A small error is rounding, and only the tool knows how small.
        rows = sorted(filter(worst, table.rows), key=worst)[-1:] if table.failed else []
        return {r: f"{TOOL} found values off by {worst(r):g} at {words.size(r.size)}" for r in rows}
    found = {}
    for row in table.rows:
        places = zip(row.timings, ("out of place", "in place"))
        if counts := [f"{one.wrong:,.0f} {where}" for one, where in places if one.wrong]:
            size = words.size(row.size)
            found[row] = f"{TOOL} found wrong values at {size}: {words.listed(counts)}"
    return found


def _on_the_average(table: NcclTable) -> Iterator[str]:
    """It is no measurement, but it shows whether rows were taken out."""
    if table.rows and table.average:
        printed = [timing.busbw for row in table.rows for timing in row.timings]
        mean, step = fmean(one.value for one in printed), fmean(one.step for one in printed)
        if abs(mean - table.average) > step + table.average / 100:
            yield "The log's average does not match its rows, so some rows must have been removed."


def _modes_of(table: NcclTable, command: str) -> list[str]:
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
    row, ranks = table.clearest, _ranks_of(table, shape.mode)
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


def _listed_ranks(table: NcclTable) -> int:
    """In each group, where NCCL_TESTS_SPLIT made several."""
    processes = max((one.number // table.ranks_in_a_process + 1 for one in table.ranks), default=0)
    return processes * table.ranks_in_a_process // max(len({one.group for one in table.ranks}), 1)


def _ranks_of(table: NcclTable, mode: str) -> int | None:
    """The figures count for more than the list of devices, which people shorten or leave out."""
    listed = _listed_ranks(table) or None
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
