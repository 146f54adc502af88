"""What the programs of nccl-tests print."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from gpuxfer.logs import nccl_debug
from gpuxfer.logs.cuda_errors import first_error
from gpuxfer.logs.lines import Line
from gpuxfer.logs.nccl_cases import TOOL, add_table
from gpuxfer.logs.nccl_table import NcclTable, Rank, Row, Timing
from gpuxfer.logs.tool_run import ToolRun, figure_of

__all__ = ["BANNER", "END", "MARK", "TOOL", "read"]

BANNER = re.compile(r"(?:# +)?nThread (\d{1,3}) nGpus (\d{1,3}) minBytes ")
_HEADER = r"(?:size\s+count|bytes\s+N)\s+type\s.*algbw"
MARK = re.compile(rf"(?:#\s+)?(?:{_HEADER}|Rank\s+\d+\s.{{0,40}}on\s+\S+\s+device\s+\d+\s+\[)")
END = re.compile("Avg bus bandwidth")

_VERSION = re.compile(r"nccl-tests version (\S+)")
_PROGRAM = re.compile(r"Collective test starting: (\S+)")
_SETTING = re.compile(r"(agg iters|graph|unalign): (\d{1,9})")
_DEFAULTS = {"agg iters": 1}
_RANK = re.compile(
    r"Rank (\d{1,7}) (?:Group (\d{1,7}) )?(?:Pid \d+ )?on (\S+) device \d+ \[(\S+)\] (.+)"
)
_ROW = re.compile(r"(\d{1,15}) (\d{1,15}) ([a-z][a-z0-9]{1,15})(?: (?!nan|inf)([a-z]+))?(?![a-z])")
# A launcher's tag may follow a cell with no space between. A time stamp has no cell in it.
_CELL = re.compile(r"(?<!\S)(?:N/A|-?nan|-?inf|-?\d{1,20}(?:\.\d+)?(?:e[-+]\d+)?)(?![\d.:,-])")
_STAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d$")
_VERDICT = re.compile(r"Out of bounds values ?: \d+ (OK|FAILED)")
_AVERAGE = re.compile(rf"{END.pattern} ?: (\d{{1,20}}(?:\.\d+)?(?:e[-+]\d+)?)( FAILED)?")
_RENAMED = {"op": "redop", "res": "error"}  # In 2019.


def read(lines: Sequence[Line], run: ToolRun) -> None:
    table, whole_top, ended = NcclTable(), False, False
    for line in lines:
        if found := BANNER.search(line.text):
            table.ranks_in_a_process, whole_top = max(int(found[1]) * int(found[2]), 1), True
            given = {name: int(value) for name, value in _SETTING.findall(line.text)}
            changed = {k: value for k, value in given.items() if value != _DEFAULTS.get(k, 0)}
            table.method = {name.split()[0]: value for name, value in changed.items()}
        elif line.text.startswith("Blocking Enabled"):
            table.method["blocking"] = 1
        elif found := _VERSION.match(line.text):
            run.version = found[1]
        elif found := _PROGRAM.match(line.text):
            table.program = found[1]
        elif (found := _RANK.match(line.text)) and line.whole:
            table.ranks.append(Rank(int(found[1]), int(found[2] or 0), *found.groups()[2:]))
        elif found := _VERDICT.match(line.text):
            table.failed, ended = found[1] == "FAILED", True
        elif found := _AVERAGE.match(line.text):
            table.average = float(found[1]) if line.whole else None
            if found[2]:
                run.notes.append(f"{TOOL} says that its average is below NCCL_TESTS_MIN_BW.")
    _read_rows(lines, table, run)
    run.nccl, name = nccl_debug.facts_in(lines), add_table(run, table)
    # After wrong data the tool only says where it gave up, and other ranks that it has gone.
    if not table.failed and (error := first_error(lines, name)):
        run.failures.append(error)
    elif not ended and (whole_top or not table.rows):
        run.stop_short(f"The table that ends at line {lines[-1].number}")


def _read_rows(lines: Sequence[Line], table: NcclTable, run: ToolRun) -> None:
    top = next((n for n, line in enumerate(lines) if re.match(_HEADER, line.text)), None)
    if top is None:
        return
    header = lines[top].text.split()
    columns = [_RENAMED.get(word, word) for word in header[3:] if word != "timestamp"]
    table.old_columns = columns if "error" in columns else []
    cells = [column for column in columns if column != "redop"]
    unit = 1e-3 if header[0] == "bytes" else 1e-6
    for start, rest in _joined(lines[top + 1 :]):
        found = _ROW.match(start.text)
        assert found
        text = " ".join([start.text[found.end() :], *(line.text for line in rest)])
        printed, whole = _CELL.findall(text), [start, *rest][-1].whole
        # A row ends in a count or in N/A, unless further columns follow.
        if len(printed) < len(cells) or not (whole or printed[-1] in ("0", "N/A")):
            run.stop_short(f"The row in line {start.number}")
            continue
        if not run.date and (stamp := _STAMP.search(text)):
            run.date = stamp[0]
        timings = [*_timings(cells, printed, unit, f"line {start.number}")]
        root = printed[0] if cells[0] == "root" else ""
        if not timings or not re.fullmatch(r"(?:-?\d+)?", root):
            run.stop_short(f"The row in line {start.number}")
            continue
        described = int(found[1]), int(found[2]), found[3], found[4] or "", int(root or -1)
        table.rows.append(Row(*described, timings[0], next(iter(timings[1:]), None)))


def _joined(lines: Sequence[Line]) -> list[tuple[Line, list[Line]]]:
    """The tool prints a row in three parts, and another rank's lines may come between them."""
    rows: list[tuple[Line, list[Line]]] = []
    for printed in lines:
        text = nccl_debug.MESSAGE.sub("", printed.text) if "NCCL" in printed.text else printed.text
        line = printed._replace(text=text.strip())
        if _ROW.match(line.text):
            rows.append((line, []))
        elif rows and _CELL.match(line.text):
            rows[-1][1].append(line)
    return rows


def _timings(columns: list[str], cells: list[str], unit: float, where: str) -> Iterator[Timing]:
    for at in (n for n, column in enumerate(columns) if column in ("time", "cputime")):
        if len(cells[at : at + 4]) < 4 or "N/A" in cells[at : at + 3]:
            return
        time, algbw, busbw = (figure_of(cell, where) for cell in cells[at : at + 3])
        wrong = None if cells[at + 3] == "N/A" else float(cells[at + 3])
        yield Timing(time.times(unit) if columns[at] == "time" else None, algbw, busbw, wrong)
