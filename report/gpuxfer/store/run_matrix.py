"""Reads a run that is just as gpuxfer wrote it, straight into a matrix of times.

That is several times as fast as going row by row, which fleets and trends need. Any other file is
left to `rows.gather`, which also says what is wrong with it.
"""

from __future__ import annotations

from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import DecodeError, Meta, Raw, Struct, json
from numpy.typing import NDArray
from pydantic_core import from_json

from gpuxfer.model import Floats
from gpuxfer.model.table import Details
from gpuxfer.store.rows import LEAST, MOST, UNITS, without_suffixes

PROCESS_STAMP = "gpuxfer_repetitions"  # In the context of a file whose repetitions are processes.
Positive = Annotated[float, Meta(gt=LEAST, lt=MOST)]


class _Row(Struct, forbid_unknown_fields=True, gc=False):
    name: str
    family_index: int
    per_family_instance_index: int
    run_name: str
    run_type: Literal["iteration"]
    repetitions: int
    repetition_index: int
    threads: int
    iterations: int
    real_time: Positive
    cpu_time: float
    time_unit: Literal["ns"]
    bytes_per_second: Positive = 0.0
    ceiling_gb_per_s: Positive = 0.0
    label: str = ""


class _File(Struct, forbid_unknown_fields=True):
    context: dict[str, Any]
    benchmarks: list[_Row]
    gpuxfer: Raw


class Matrix(NamedTuple):
    cases: dict[str, Details]
    seconds: Floats  # By process and case.


def as_a_matrix(text: str) -> tuple[dict[str, Any], Matrix] | None:
    """The file's content without its rows, and what the rows hold."""
    try:
        file = json.decode(text, type=_File)
        # This parser shares equal strings, and a fleet keeps the evidence of every node.
        block = from_json(bytes(file.gpuxfer))
    except (DecodeError, RecursionError, ValueError):
        return None
    processes = block.get("processes") if isinstance(block, dict) else None
    if PROCESS_STAMP not in file.context or not isinstance(processes, list):
        return None
    matrix = _matrix_of(file.benchmarks, len(processes))
    return matrix and ({"context": file.context, "benchmarks": [], "gpuxfer": block}, matrix)


def _matrix_of(rows: list[_Row], processes: int) -> Matrix | None:
    """None unless each process has at most one time for each case."""
    names, numbers, times = (
        tuple(map(attrgetter(key), rows)) for key in ("name", "repetition_index", "real_time")
    )
    if not rows or {*numbers} != {*range(processes)} or not (layout := _layout(names, numbers)):
        return None
    firsts, places = layout
    nanoseconds = np.full((processes, len(firsts)), np.nan)
    nanoseconds.flat[places] = times
    unit = UNITS["ns"]
    details = (
        Details(row.bytes_per_second * row.real_time * unit, row.ceiling_gb_per_s, row.label)
        for row in map(rows.__getitem__, firsts.values())
    )
    return Matrix(dict(zip(firsts, details)), nanoseconds * unit)


@lru_cache(4)
def _layout(
    names: tuple[str, ...], numbers: tuple[int, ...]
) -> tuple[dict[str, int], NDArray[np.int_]] | None:
    """Each case's first row, and each row's place in the matrix. A folder's runs share them."""
    firsts: dict[str, int] = {}
    for row, name in enumerate(names):
        firsts.setdefault(name, row)
    column = {name: index for index, name in enumerate(firsts)}
    places = [number * len(column) + column[name] for name, number in zip(names, numbers)]
    cases = {without_suffixes(n): row for n, row in firsts.items() if n.endswith("/manual_time")}
    whole = len(cases) == len(column) and len({*places}) == len(places)
    return (cases, np.array(places)) if whole else None
