"""From Google Benchmark's rows to a matrix, with one time for each process and case."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple, Union

import msgspec
import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from gpuxfer.model import Floats, GpuxferError
from gpuxfer.model.table import Details

PROCESS_STAMP = "gpuxfer_repetitions"  # In the context of a file whose repetitions are processes.
_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
LEAST, MOST = 1e-30, 1e30  # A stored time or speed must lie between them.

# Before 2018, only the end of its name marked an aggregate.
_OLD_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|cv|BigO|RMS)")
# How a benchmark was run says nothing of which one it is.
_APPENDED = re.compile(
    r"/(?:(?:iterations|repeats|min_time|min_warmup_time):[^/]*|(?:manual|real|process)_time)(?=/|$)"
)
# Without this in the name, Google Benchmark divides the bytes by the CPU time.
_BY_WALL_CLOCK = re.compile(r"/(?:manual|real)_time(?![a-z])")

# A program's own counters are keys of a row too, and may have any name.
_Scalar = Union[bool, int, float, str, None]
_Number = Union[float, None]


class _Row(msgspec.Struct, gc=False):
    name: str
    run_type: _Scalar = None
    repetition_index: int = 0
    real_time: _Number = None
    cpu_time: _Number = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    bytes_per_second: _Number = None
    ceiling_gb_per_s: _Number = None
    label: _Scalar = ""
    error_occurred: _Scalar = False
    error_message: _Scalar = None
    skipped: _Scalar = False
    skip_message: _Scalar = None


class _File(msgspec.Struct, forbid_unknown_fields=True):
    context: dict[str, Any]
    benchmarks: list[_Row]
    gpuxfer: msgspec.Raw


class Matrix(NamedTuple):
    processes: list[int]  # The numbers of those that measured something, in order.
    cases: dict[str, Details]
    seconds: Floats  # By process and case, with NaN for what was not measured.
    errors: dict[str, str]  # The message of each case that failed.
    skipped: dict[str, str]


@dataclass
class _Layout:
    """Which rows hold what. A row is given by its index, and a cell by its flat index."""

    processes: list[int]
    firsts: dict[str, tuple[int, bool]]  # Each case's first row, and whether it is by wall clock.
    timed: list[int]  # The rows whose times count.
    cells: NDArray[np.int_]  # For each of those.
    repeated: dict[int, list[int]]  # For a cell with several samples, their places in `timed`.
    errors: dict[str, int]
    skipped: dict[str, int]


def as_a_matrix(text: str) -> tuple[dict[str, Any], Matrix] | None:
    """The content of a whole file of gpuxfer's without its rows, and what the rows hold.

    Making no dictionary for each row saves time in fleets and trends. None leaves the text to the
    general parser, which also says what is wrong with it.
    """
    try:
        file = msgspec.json.decode(text, type=_File)
        # This parser shares equal strings, and a fleet keeps the evidence of every node.
        block = from_json(bytes(file.gpuxfer))
        matrix = _matrix(file.benchmarks, file.context, "")
    except (msgspec.DecodeError, RecursionError, ValueError, GpuxferError):
        return None
    return {"context": file.context, "benchmarks": [], "gpuxfer": block}, matrix


def matrix_of(rows: list[Any], context: dict[str, Any], source: str) -> Matrix:
    try:
        return _matrix(msgspec.convert(rows, list[_Row]), context, source)
    except (msgspec.ValidationError, UnicodeError) as error:
        problem = str(error).replace("`$", "`benchmarks")
        raise GpuxferError(f"{source}: a benchmark is not valid: {problem}.") from error


def _matrix(rows: list[_Row], context: dict[str, Any], source: str) -> Matrix:
    """A file that is not a gpuxfer run is one process."""
    kind = attrgetter("name", "run_type", "error_occurred", "skipped", "repetition_index")
    layout = _layout(tuple(map(kind, rows)), by_process=PROCESS_STAMP in context)
    if layout.processes and layout.processes[0] < 0:
        raise GpuxferError(f"{source}: a benchmark has a negative repetition_index.")
    times = _seconds([rows[index] for index in layout.timed], source)
    seconds = np.full((len(layout.processes), len(layout.firsts)), np.nan)
    seconds.flat[layout.cells] = times
    details = [
        _details(rows[index], by_wall_clock) for index, by_wall_clock in layout.firsts.values()
    ]
    for cell, places in layout.repeated.items():
        samples, column = sorted(times[places].tolist()), cell % len(details)
        seconds.flat[cell] = _lower_quartile(samples)
        if len(samples) > 2:
            details[column] = details[column]._replace(scatter=_scatter(samples))
    errors = {name: str(rows[n].error_message or "failed") for name, n in layout.errors.items()}
    skipped = {
        name: str(rows[n].skip_message or "no reason given") for name, n in layout.skipped.items()
    }
    return Matrix(layout.processes, dict(zip(layout.firsts, details)), seconds, errors, skipped)


@lru_cache(4)
def _layout(
    kinds: tuple[tuple[str, _Scalar, _Scalar, _Scalar, int], ...], *, by_process: bool
) -> _Layout:
    """The runs of a folder have the same rows but for their times, so they share this work."""
    errors: dict[str, int] = {}
    skipped: dict[str, int] = {}
    firsts: dict[str, int] = {}
    aggregates: dict[str, int] = {}
    timed: dict[int, tuple[int, str]] = {}  # The process and the case of each row.
    for index, (whole_name, run_type, failed, was_skipped, repetition) in enumerate(kinds):
        name, aggregate = _name_of(whole_name, run_type)
        if failed:
            errors.setdefault(name, index)
        elif was_skipped:
            skipped.setdefault(name, index)
        elif aggregate is None:
            firsts.setdefault(name, index)
            timed[index] = repetition if by_process else 0, name
        elif aggregate == "median" or (aggregate == "mean" and name not in aggregates):
            aggregates[name] = index
    for name, index in aggregates.items():
        if name not in firsts:
            firsts[name], timed[index] = index, (0, name)

    processes = sorted({process for process, _ in timed.values()})
    start = {process: row * len(firsts) for row, process in enumerate(processes)}
    column = {name: index for index, name in enumerate(firsts)}
    cells = [start[process] + column[name] for process, name in timed.values()]
    samples: dict[int, list[int]] = {}
    for place, cell in enumerate(cells):
        samples.setdefault(cell, []).append(place)
    return _Layout(
        processes,
        {name: (n, bool(_BY_WALL_CLOCK.search(kinds[n][0]))) for name, n in firsts.items()},
        list(timed),
        np.array(cells, int),
        {cell: places for cell, places in samples.items() if len(places) > 1},
        errors,
        skipped,
    )


def _name_of(name: str, run_type: _Scalar) -> tuple[str, str | None]:
    """The case, and the kind of aggregate if the row is one."""
    if run_type == "iteration":
        return without_suffixes(name), None
    if old := _OLD_AGGREGATE.fullmatch(name):
        return without_suffixes(old[1]), old[2]
    return without_suffixes(name), "other" if run_type == "aggregate" else None


@lru_cache(2**16)
def without_suffixes(name: str) -> str:
    return _APPENDED.sub("", name)


def _seconds(rows: list[_Row], source: str) -> Floats:
    times = np.fromiter([row.real_time for row in rows], float, len(rows))
    valid = (times > LEAST) & (times < MOST)
    if valid.all():
        times *= np.fromiter([_UNITS[row.time_unit] for row in rows], float, len(rows))
        return times
    row = rows[valid.argmin()]
    name = _name_of(row.name, row.run_type)[0]
    if row.real_time is None:
        raise GpuxferError(f"{source}: {name} has no real_time.")
    raise GpuxferError(f"{source}: {name} has a time of {row.real_time:g}, not a positive number.")


def _details(row: _Row, by_wall_clock: bool) -> Details:
    time = row.real_time or 0
    divisor = time if by_wall_clock else _positive(row.cpu_time) or time
    payload = _positive(row.bytes_per_second) * divisor * _UNITS[row.time_unit]
    return Details(payload, _positive(row.ceiling_gb_per_s), str(row.label))


def _positive(value: _Number) -> float:
    """0 for anything else. The bounds keep every later product and ratio finite."""
    return value if value and LEAST < value < MOST else 0


def _lower_quartile(ordered: list[float]) -> float:
    """Interference only ever slows a copy, so the faster samples say most about the machine."""
    index, fraction = divmod((len(ordered) - 1) / 4, 1)
    low = ordered[int(index)]
    return low + fraction * (ordered[int(index) + 1] - low) if fraction else low


def _scatter(ordered: list[float]) -> float:
    """The standard deviation of the logarithms, from the quartiles, which ignore strays."""
    quarter = len(ordered) // 4
    return math.log(ordered[-1 - quarter] / ordered[quarter]) / 1.35
