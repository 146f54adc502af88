"""The rows of a table of nccl-tests, and what each says of itself: its time and its check."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median_low
from typing import NamedTuple

from gpuxfer.logs.tool_run import Figure
from gpuxfer.model import words

TOOL = "nccl-tests"
_WIDTHS = {"char": 1, "half": 2, "int": 4, "float": 4, "double": 8}  # Other types name their bits.
# Before August 2022, the error that the tool allowed for each other rank. Integers must be exact.
_ROUNDING = {"half": 1e-2, "bfloat16": 1e-2, "float": 1e-5, "double": 1e-12}
_ROUNDED = 0.6  # Of a last digit. Rounding loses half of one.
_SLACK = 0.005  # Beyond the printed digits, as for a number of ranks that had to be estimated.
_NEIGHBOURS = 5  # The rows that show how the two placements usually differ at a size.


class Timing(NamedTuple):
    seconds: Figure | None  # None where the tool gave the CPU's time instead.
    algbw: Figure
    busbw: Figure
    wrong: float | None  # None where nothing was checked.

    def time_for(self, payload: float) -> Figure:
        """From whichever has more digits. A long time reads 1.6e+07, and a short row 0.00 GB/s."""
        if self.seconds and not self.seconds.doubt > self.algbw.doubt:
            return self.seconds
        time = payload / self.algbw.value / 1e9 if self.algbw.value else 0
        return Figure(time, time * self.algbw.doubt, self.algbw.where)

    def has_factor(self, factor: float, slack: float = 0) -> bool:
        """Whether busbw is algbw times this, as far as their digits show."""
        leeway = _ROUNDED * (self.algbw.step * factor + self.busbw.step) + slack * self.busbw.value
        return not abs(self.algbw.value * factor - self.busbw.value) > leeway

    def adds_up(self, payload: float, factor: float | None) -> bool:
        """Whether the time and the two bandwidths tell the same speed."""
        if self.seconds and self.seconds.value > 0:
            speed = payload / self.seconds.value / 1e9
            leeway = self.algbw.step + speed * (self.seconds.doubt + _SLACK)
            if abs(speed - self.algbw.value) > leeway:
                return False
        return factor is None or self.has_factor(factor, _SLACK)


class Row(NamedTuple):
    size: int
    elements: int  # Of one rank's share, where the array is split among the ranks.
    type: str
    op: str
    root: int  # -1 where there is none.
    timings: tuple[Timing, ...]  # Out of place and then in place, unless the table has only one.

    @property
    def checked(self) -> bool:
        """Some collectives are never checked in place. A count of nan is no result of a check."""
        counts = [one.wrong for one in self.timings if one.wrong is not None]
        return self.timings[0].wrong is not None and not any(map(math.isnan, counts))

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
    failed_checks: int | None = None  # The tool's own count, if the log has its closing lines.
    average: float | None = None

    @property
    def clearest(self) -> Row:
        return max(self.rows, key=lambda row: row.timings[0].algbw.value)

    @property
    def groups(self) -> int:
        """NCCL_TESTS_SPLIT makes several."""
        return max(len({rank.group for rank in self.ranks}), 1)

    @property
    def listed_ranks(self) -> int:
        """In each group."""
        each = self.ranks_in_a_process
        return max((one.number // each + 1 for one in self.ranks), default=0) * each // self.groups


def wrong_rows(table: NcclTable, ranks: int | None) -> dict[Row, str]:
    if table.old_columns:
        return _beyond_rounding(table, ranks or 2)
    found = {}
    places = ("in place",) if "in_place" in table.method else ("out of place", "in place")
    for row in table.rows:
        counts = [f"{one.wrong:,.0f} {at}" for one, at in zip(row.timings, places) if one.wrong]
        if counts:
            size = words.size(row.size)
            found[row] = f"{TOOL} found wrong values at {size}: {words.listed(counts)}"
    return found


def _beyond_rounding(table: NcclTable, ranks: int) -> dict[Row, str]:
    def worst(row: Row) -> float:
        return max(timing.wrong or 0 for timing in row.timings)

    def allowed(row: Row) -> float:
        """With the one digit that the errors have."""
        return float(f"{_ROUNDING.get(row.type, 0) * (ranks - 1):.0e}")

    if table.failed_checks == 0:
        return {}
    rows = [row for row in table.rows if worst(row) > allowed(row)]
    if table.failed_checks and not rows:
        rows = [row for row in table.rows if worst(row) == allowed(row) > 0]
    return {r: f"{TOOL} found values off by {worst(r):g} at {words.size(r.size)}" for r in rows}


def on_the_summary(table: NcclTable, wrong: int, ranks: int | None) -> Iterator[str]:
    """The closing lines are no measurements, but they show whether the rows are all there."""
    if table.rows and table.average:
        printed = [timing.busbw for row in table.rows for timing in row.timings]
        mean, step = fmean(one.value for one in printed), fmean(one.step for one in printed)
        if abs(mean - table.average) > step + table.average / 100:
            yield (
                "The log's average does not match its rows, so some rows must have been removed "
                "or changed."
            )
    # Each rank counts at most once for each placement of a row.
    most = 2 * wrong * ranks * table.groups if ranks else math.inf
    if wrong and table.failed_checks is not None and not wrong <= table.failed_checks <= most:
        yield (
            f"The log counts {words.counted(table.failed_checks, 'failed check')}, which does not "
            f"match its {words.counted(wrong, 'row')} with wrong values."
        )


def strays(curve: Sequence[Row], share: float) -> list[float]:
    """For each row, the log time out of place that its second sample, in place, does not bear out.

    The two placements may differ by nature, so what they differ by at the nearest sizes is allowed.
    """
    lags = []
    for row in curve:
        first, *second = (one.time_for(row.size * share).value for one in row.timings)
        usable = second and 0 < first < math.inf and 0 < second[0] < math.inf
        lags.append(math.log(first) - math.log(second[0]) if usable else 0)
    found = []
    for index, lag in enumerate(lags):
        start = max(min(index - _NEIGHBOURS // 2, len(lags) - _NEIGHBOURS), 0)
        usual = median_low(lags[start : start + _NEIGHBOURS]) if lags[1:] else 0
        found.append(max(lag - max(usual, 0), 0))
    return found
