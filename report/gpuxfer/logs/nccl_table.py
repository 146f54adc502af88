"""From a table of nccl-tests, as text or JSON, to cases and failures.

Before June 2025 a table does not say which collective it is of, so its shape has to show that.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gpuxfer.logs.nccl_rows import TOOL, NcclTable, Row, on_the_summary, strays, wrong_rows
from gpuxfer.logs.tool_run import ToolRun, gpu
from gpuxfer.model import words
from gpuxfer.model.evidence import UNKNOWN_GPU
from gpuxfer.model.network import name_of_a_job
from gpuxfer.model.traits import bus_factor, traits_of

_ADDRESS = re.compile(r"0x([0-9a-f]{2})|([0-9a-f]{4,8}):([0-9a-f]{2}):([0-9a-f]{2})(?:\.\d)?")
_MOST_RANKS = 2**17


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
_BY_MODE = {shape.mode: shape for shape in _SHAPES.values()}
_PROGRAM = re.compile(r"([a-z][a-z_]*?)_perf")


def add_table(run: ToolRun, table: NcclTable) -> str:
    """Gives the name of the collective, without a size, for a failure to go under."""
    printed, table.rows = table.rows, [row for row in table.rows if row.size]  # Some round to 0.
    command = run.command.program if run.command else ""
    if table.rows and table.old_columns and _mode_named(command) != "nccl_hypercube":
        _take_the_factor_out(table)
    modes = _modes_of(table, command)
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

    wrong, share, factor = wrong_rows(table, ranks), _share(table, modes), _factor(mode, ranks)
    curves: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in table.rows:
        if row in wrong:
            run.fail(wrong[row], name_of(row), "wrong_data")
        elif row.timings[0].adds_up(row.size * share, factor):
            run.add_time(name_of(row), row.timings[0].time_for(row.size * share), row.size * share)
            curves[tuple(_variant(row))].append(row)
        else:
            where = row.timings[0].algbw.where
            run.cannot_read(f"The size, the time and the bandwidths in {where} do not agree")
    for curve in curves.values():
        run.strays.update(zip(map(name_of, curve), strays(curve, share)))
    name = run.name(mode, "all", "all", None, keys) if modes or table.rows else ""
    if table.failed_checks and not wrong:
        run.fail(f"{TOOL} found wrong values, in rows that the log lacks", name, "wrong_data")
    run.verified = bool(table.rows) and all(row.checked for row in table.rows)
    as_printed = replace(table, rows=printed)
    run.notes += on_the_summary(as_printed, sum(row in wrong for row in table.rows), ranks)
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
    run.models = {places[number]: model or UNKNOWN_GPU for number, model in models.items()}
    addresses = {places[rank.number]: _address(rank.address) for rank in here}
    if len(set(addresses.values()) - {None}) == len(models):  # Some machines give each GPU 0x00.
        run.addresses = {name: address for name, address in addresses.items() if address}

    if ranks:
        yield f"ranks:{ranks}"
    if hosts and ranks == table.listed_ranks and len(table.ranks) >= ranks // each:
        yield f"nodes:{len(hosts)}"
    elif table.rows:
        run.notes.append(
            "The log's list of devices is missing or shortened, so the number of ranks is "
            "estimated from the table, and the number of nodes is unknown. It is compared only "
            "with other logs that lack the list."
        )
    if table.groups > 1:
        yield f"groups:{table.groups}"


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


def _factor(mode: str, ranks: int | None) -> float | None:
    return bus_factor(traits_of(mode, {}), ranks)


def _take_the_factor_out(table: NcclTable) -> None:
    """Until June 2020, all-gather and reduce-scatter printed their bus bandwidth as algbw too."""
    shares, (_, algbw, busbw, _) = table.clearest.shares, table.clearest.timings[0]
    if shares > 1 and algbw.value == busbw.value > 0:
        by = shares / (shares - 1)
        table.rows = [
            row._replace(timings=tuple(t._replace(algbw=t.algbw.times(by)) for t in row.timings))
            for row in table.rows
        ]


def _share(table: NcclTable, modes: list[str]) -> float:
    """Of the size, in algbw. hypercube_perf counts less, and so may a program that we lack."""
    if not table.rows or any(mode in _BY_MODE and mode != "nccl_hypercube" for mode in modes):
        return 1
    row = table.clearest
    if modes == ["nccl_hypercube"] and row.shares > 1:
        return 1 - 1 / row.shares
    seconds, algbw, *_ = row.timings[0]
    if seconds and all(0 < figure.doubt < 0.005 for figure in (seconds, algbw)):
        share = algbw.value * 1e9 * seconds.value / row.size
        return round(share, 3) if 0.1 < share < 1000 and abs(share - 1) > 0.01 else 1
    return 1


def _modes_of(table: NcclTable, command: str) -> list[str]:
    """Those that the table could be of. A pasted command may be that of an earlier table."""
    if named := _mode_named(table.program):
        return [named]
    shapes = [shape for shape in _SHAPES.values() if table.rows and _is_possible(shape, table)]
    for fits in (_is_split_alike, _has_layout):  # Forks and guides differ in these.
        shapes = [shape for shape in shapes if fits(shape, table)] or shapes
    fitting = [shape.mode for shape in shapes]
    asked = _mode_named(command)
    if asked and (asked in fitting or not fitting or asked not in _BY_MODE):
        return [asked]
    return fitting


def _mode_named(program: str) -> str | None:
    found = _PROGRAM.match(program)
    return found and _SHAPES.get(found[1], _Shape(f"nccl_{found[1]}")).mode


def _is_possible(shape: _Shape, table: NcclTable) -> bool:
    row, ranks = table.clearest, _ranks_of(table, shape.mode)
    if shape.reduces not in (None, row.op not in ("", "none")) or shape.rooted != (row.root >= 0):
        return False
    return row.timings[0].has_factor(_factor(shape.mode, ranks or 2) or 0)


def _is_split_alike(shape: _Shape, table: NcclTable) -> bool:
    return shape.split == (table.clearest.shares > 1) or _ranks_of(table, shape.mode) == 1


def _has_layout(shape: _Shape, table: NcclTable) -> bool:
    checked = [timing.wrong is not None for timing in table.clearest.timings]
    if checked[0] and checked[1:] and checked[1] != shape.checks_in_place:
        return False
    # Only all-to-all had a column for an operation that it did not fill.
    had_column = bool(shape.reduces) or shape.mode == "nccl_all_to_all"
    return not table.old_columns or ("redop" in table.old_columns) == had_column


def _ranks_of(table: NcclTable, mode: str) -> int | None:
    """The figures count for more than the list of devices, which people shorten or leave out."""
    listed = table.listed_ranks or None
    if not table.rows or (mode not in _BY_MODE and listed):
        return listed
    row, passes = table.clearest, traits_of(mode, {}).bus_passes
    counted = row.shares if row.shares > 1 and mode != "nccl_all_reduce" else None
    for ranks in filter(None, (counted, listed)):
        if row.timings[0].has_factor(_factor(mode, ranks) or 0):
            return ranks
    at_least = table.listed_ranks if table.groups == 1 else 0
    return (_ranks_by_factor(row, passes, at_least) if passes else None) or counted or listed


def _ranks_by_factor(row: Row, passes: int, at_least: int) -> int | None:
    """busbw is algbw times 1 - 1/n for each pass. Of the n that the digits allow, the roundest."""
    _, algbw, busbw, _ = row.timings[0]
    if not (algbw.doubt < 0.01 and busbw.doubt < 0.01):
        return None
    share, doubt = busbw.value / algbw.value / passes, (algbw.doubt + busbw.doubt) / 2
    least, most = share * (1 - doubt), share * (1 + doubt)
    if not 0 < least < 1:
        return None
    fewest = max(math.ceil(1 / (1 - least)), at_least, 2)
    most_ranks = min(1 / (1 - most) if most < 1 else math.inf, 2 * fewest - 1, _MOST_RANKS)
    return max(range(fewest, int(most_ranks) + 1), key=lambda n: n & -n, default=None)
