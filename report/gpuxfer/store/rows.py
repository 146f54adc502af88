"""From Google Benchmark's rows to one time for each case and process."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from gpuxfer.model import GpuxferError
from gpuxfer.model.table import Details

UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0}
LEAST, MOST = 1e-30, 1e30  # A stored time or speed must lie between them.

# Before 2018, only the end of its name marked an aggregate.
_OLD_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|cv|BigO|RMS)")
# How a benchmark was run says nothing of which one it is.
_APPENDED = re.compile(
    r"/(?:(?:iterations|repeats|min_time|min_warmup_time):[^/]*|(?:manual|real|process)_time)(?=/|$)"
)
# Without this in the name, Google Benchmark divides the bytes by the CPU time.
_BY_WALL_CLOCK = re.compile(r"/(?:manual|real)_time(?![a-z])")


@dataclass
class Rows:
    """Samples are kept by process. A file that is not a gpuxfer run is one process."""

    samples: dict[int, dict[str, list[float]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )
    cases: dict[str, Details] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


def gather(rows: list[Any], source: str, *, by_process: bool) -> Rows:
    gathered = Rows()
    aggregates: dict[str, dict[str, Any]] = {}
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict) or not isinstance(row.get("name"), str):
            raise GpuxferError(f"{source}: benchmark number {number} has no name.")
        name, aggregate = _name_of(row)
        if row.get("error_occurred"):
            gathered.errors.setdefault(name, str(row.get("error_message") or "failed"))
        elif row.get("skipped"):
            gathered.skipped.setdefault(name, str(row.get("skip_message") or "no reason given"))
        elif aggregate is None:
            process = row.get("repetition_index", 0) if by_process else 0
            if not isinstance(process, int) or process < 0:
                raise GpuxferError(f"{source}: {name} has no valid repetition_index.")
            _add(gathered, process, name, row, source)
        elif aggregate == "median" or (aggregate == "mean" and name not in aggregates):
            aggregates[name] = row
    for name, row in aggregates.items():
        if name not in gathered.cases:
            _add(gathered, 0, name, row, source)
    for name, times in (one for some in gathered.samples.values() for one in some.items()):
        if len(times) > 2:
            gathered.cases[name] = gathered.cases[name]._replace(scatter=_scatter(times))
    return gathered


def _name_of(row: dict[str, Any]) -> tuple[str, str | None]:
    name, kind = row["name"], row.get("run_type")
    if kind == "iteration":
        return without_suffixes(name), None
    if old := _OLD_AGGREGATE.fullmatch(name):
        return without_suffixes(old[1]), old[2]
    return without_suffixes(name), "other" if kind == "aggregate" else None


@lru_cache(2**16)
def without_suffixes(name: str) -> str:
    return _APPENDED.sub("", name)


def _add(gathered: Rows, process: int, name: str, row: dict[str, Any], source: str) -> None:
    time, unit = _positive(row.get("real_time")), UNITS.get(str(row.get("time_unit", "ns")))
    if unit is None:
        raise GpuxferError(f"{source}: {name} has the unknown time unit {row['time_unit']!r}.")
    if not time:
        raise GpuxferError(
            f"{source}: {name} has a time of {row.get('real_time')!r}, not a positive number."
        )
    gathered.samples[process][name].append(time * unit)
    if name not in gathered.cases:
        divisor = time if _BY_WALL_CLOCK.search(row["name"]) else _positive(row.get("cpu_time"))
        payload = _positive(row.get("bytes_per_second")) * (divisor or time) * unit
        ceiling = _positive(row.get("ceiling_gb_per_s"))
        gathered.cases[name] = Details(payload, ceiling, str(row.get("label", "")))


def _positive(value: Any) -> float:  # noqa: ANN401
    """0 for anything else. The bounds keep every later product and ratio finite."""
    return float(value) if type(value) in (float, int) and LEAST < value < MOST else 0


def lower_quartile(samples: list[float]) -> float:
    """Interference only ever slows a copy, so the faster samples say most about the machine."""
    if len(samples) == 1:  # As in every run file.
        return samples[0]
    ordered = sorted(samples)
    index, fraction = divmod((len(ordered) - 1) / 4, 1)
    low = ordered[int(index)]
    return low + fraction * (ordered[int(index) + 1] - low) if fraction else low


def _scatter(samples: list[float]) -> float:
    """The standard deviation of the logarithms, from the quartiles, which ignore strays."""
    ordered = sorted(samples)
    quarter = len(ordered) // 4
    return math.log(ordered[-1 - quarter] / ordered[quarter]) / 1.35
