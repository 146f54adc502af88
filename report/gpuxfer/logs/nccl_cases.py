"""From a table of nccl-tests to cases and failures, whether it was text or JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator
from statistics import fmean

from gpuxfer.logs.nccl_table import NcclTable, Row, listed_ranks, modes_of, ranks_of
from gpuxfer.logs.tool_run import Figure, ToolRun, gpu
from gpuxfer.model import words
from gpuxfer.model.network import name_of_a_job

TOOL = "nccl-tests"
_ADDRESS = re.compile(r"0x([0-9a-f]{2})|([0-9a-f]{4,8}):([0-9a-f]{2}):([0-9a-f]{2})")


def add_table(run: ToolRun, table: NcclTable) -> str:
    """Gives the name of the collective, without a size, for a failure to go under."""
    run.notes += _on_the_average(table)
    table.rows = [row for row in table.rows if row.size]  # Small sizes are rounded down to 0.
    modes = modes_of(table, run.command.program if run.command else "")
    mode = "nccl_" + ("_or_".join(one.removeprefix("nccl_") for one in modes) or "collective")
    if table.rows and len(modes) != 1:
        could_be = f" It could be any of {words.listed(modes)}." if modes else ""
        run.notes.append(
            f"The log does not say which collective was run, so gpuxfer calls it {mode}.{could_be} "
            "Paste the command line above the output to name it."
        )
    ranks = ranks_of(table, next(iter(modes), mode))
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
    run.verified = bool(table.rows) and all(r.out_of_place.wrong is not None for r in table.rows)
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
    if hosts and ranks == listed_ranks(table) and len(table.ranks) >= ranks // each:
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
    for row in filter(worst, table.rows):
        places = zip(row.timings, ("out of place", "in place"))
        counts = words.listed(f"{one.wrong:,.0f} {where}" for one, where in places if one.wrong)
        found[row] = f"{TOOL} found wrong values at {words.size(row.size)}: {counts}"
    return found


def _on_the_average(table: NcclTable) -> Iterator[str]:
    """It is no measurement, but it shows whether rows were taken out."""
    if table.rows and table.average:
        printed = [timing.busbw for row in table.rows for timing in row.timings]
        mean, step = fmean(one.value for one in printed), fmean(one.step for one in printed)
        if abs(mean - table.average) > step + table.average / 100:
            yield "The log's average does not match its rows, so some rows must have been removed."
