"""What the programs of nccl-tests print, and those of AMD's fork, rccl-tests."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from gpuxfer.logs.library_messages import NCCL_MESSAGE, facts_in, first_error
from gpuxfer.logs.lines import Line
from gpuxfer.logs.log_format import LogFormat
from gpuxfer.logs.nccl_json import JSON_KEY, OPTIONS, read_json, without_environment
from gpuxfer.logs.nccl_rows import TOOL, NcclTable, Rank, Row, Timing
from gpuxfer.logs.nccl_table import add_table
from gpuxfer.logs.nccl_warnings import failure_in_warnings, note_on_warnings, with_warnings
from gpuxfer.logs.tool_run import ToolRun, figure_of
from gpuxfer.model import Failure

# Until 2023, rccl-tests had colons, and for a time several ranks on a GPU.
_BANNER = re.compile(
    r"(?:# +)?nThreads?:? +(\d{1,3}) +nGpus:? +(\d{1,3}) +(?:nRanks: (\d{1,2}) )?minBytes:? "
)
_SIZES = re.compile(r"maxBytes:? (\d{1,15}) step: (\d{1,15})\((factor|bytes)\)")
_HEADING = re.compile(r"(?:#\s*)?(?:size\s+count|bytes\s+N)\s+type\s.*algbw")
_MARKER = re.compile(
    rf"{_HEADING.pattern}|(?:#\s+)?Rank\s+\d+\s.{{0,40}}on\s+\S+\s+device\s+\d+\s+\["
)
_END = re.compile("Avg bus bandwidth")

_VERSION = re.compile(r"[nr]ccl-tests version (\S+)")
_PROGRAM = re.compile(r"Collective test starting: (\S+)")
_SETTING = re.compile(r"(agg iters|graph|unalign): (\d{1,9})")
_DEFAULTS = {"agg iters": 1}
_RANK = re.compile(
    r"Rank (\d{1,7}) (?:Group (\d{1,7}) )?(?:Pid \d+ )?on (\S+) device \d+ \[(\S+)\] ?(.*)"
)
_ROW = re.compile(
    r"(\d{1,15}) (\d{1,15}) ([a-z][a-z0-9_]{1,15})(?: (?!nan|inf)([a-z]+))?(?![a-z0-9_])"
)
_WHOLE_ROW = re.compile(
    rf"{_ROW.pattern} -?\d+(?: [\d.e+]+ \d+\.\d+ \d+\.\d+ (?:N/A|[\d.e+]+)){{2}}"
)
_LIKE_A_ROW = re.compile(r"\d[\d,.']* \d[\d,.']* [A-Za-z]\w+ .*\d[.,]\d\d\b")
# A launcher's tag may follow a cell with no space between. A time stamp has no cell in it.
_CELL = re.compile(r"(?<!\S)(?:N/A|-?nan|-?inf|-?\d{1,20}(?:\.\d+)?(?:e[-+]\d+)?)(?![\d.:,-])")
_STAMP = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")
_VERDICT = re.compile(r"Out of bounds values ?: (\d{1,15}) (OK|FAILED)")
_AVERAGE = re.compile(rf"{_END.pattern} ?: (\d{{1,20}}(?:\.\d+)?(?:e[-+]\d+)?)( FAILED)?")
_RENAMED = {"op": "redop", "res": "error"}  # In 2019.
_USUAL_HEADING = "size count type redop root" + " time algbw busbw #wrong" * 2

# What a shell, mpirun or Slurm says of a job that it has lost.
_CRASHED = re.compile(r"Segmentation fault|Bus error|core dumped|on signal (?:4|6|7|8|11)\b")
_KILLED = re.compile(r"\b(?:Killed|Terminated|CANCELLED)\b|non-zero status|Exited with exit code")
_PREEMPTED = re.compile(r"CANCELLED AT \S+ DUE TO (?:PREEMPTION|JOB REQUEUE)")


def _read(lines: Sequence[Line], run: ToolRun) -> None:
    table = NcclTable()
    for line in lines:
        _read_fact(line, table, run)
    top = next((n for n, line in enumerate(lines) if _HEADING.match(line.text)), None)
    last_row = _read_rows(lines, top, table, run)
    run.nccl, name = facts_in(lines), add_table(run, table)
    if table.failed_checks:  # Then the tool only says where it gave up, and others that it went.
        return
    if error := first_error(lines, name):
        run.failures.append(with_warnings(error, lines))
        return
    if table.failed_checks is None and not run.closed:
        _account_for_the_end(lines, last_row, top is not None, table, run, name)
    elif not (table.rows or run.unread):
        run.cannot_read(f"No row of the table that ends at line {lines[-1].number} can be read")
    if not run.failures:
        run.notes += note_on_warnings(lines)


def _read_fact(line: Line, table: NcclTable, run: ToolRun) -> None:
    if found := _BANNER.search(line.text):
        table.ranks_in_a_process = max(int(found[1]) * int(found[2]) * int(found[3] or 1), 1)
        given = {name: int(value) for name, value in _SETTING.findall(line.text)}
        changed = {k: value for k, value in given.items() if value != _DEFAULTS.get(k, 0)}
        table.method = {name.split()[0]: value for name, value in changed.items()}
    elif line.text.startswith("Blocking Enabled"):
        table.method["blocking"] = 1
    elif found := _VERSION.match(line.text):
        run.version = found[1]
    elif found := _PROGRAM.match(line.text):
        table.program = found[1]
    elif (found := _RANK.match(NCCL_MESSAGE.sub("", line.text))) and line.whole:
        table.ranks.append(Rank(int(found[1]), int(found[2] or 0), *found.groups()[2:]))
    elif found := _VERDICT.match(line.text):
        table.failed_checks = max(int(found[1]), 1) if found[2] == "FAILED" else 0
    elif found := _AVERAGE.match(line.text):
        table.average = float(found[1]) if line.whole else None
        if found[2]:
            run.notes.append(f"{TOOL} says that its average is below NCCL_TESTS_MIN_BW.")


def _account_for_the_end(
    lines: Sequence[Line], last_row: int, headed: bool, table: NcclTable, run: ToolRun, name: str
) -> None:
    """Of a table without its closing lines, which guides and tickets often leave out."""
    after = [line.text for line in lines if line.number > last_row]
    banner = next((line.text for line in lines if _BANNER.search(line.text)), "")
    crash = next(filter(_CRASHED.search, after), None)
    killed = any(map(_KILLED.search, after))
    followed = run.followed or any(line.whole and line.number > last_row for line in lines)
    if any(map(_PREEMPTED.search, after)):
        run.failures.append(Failure(kind="interrupted", message="Slurm pre-empted the job"))
    elif crash:
        crashed = Failure(kind="error", name=name, message=f"{TOOL} crashed: {crash}")
        run.failures.append(with_warnings(crashed, lines))
    elif table.rows and not (banner or killed):
        return  # An excerpt.
    elif followed and _has_every_size(table, banner) and not (killed or run.cut_short):
        run.notes.append(f"The table that ends at line {last_row} lacks its closing lines.")
    elif failure := failure_in_warnings(lines, name):
        run.failures.append(failure)
    elif table.rows or run.unread or not (headed or table.ranks):
        run.stop_short(f"The table that ends at line {lines[-1].number}")
    elif headed or banner:
        where = "at the table's heading, before the first collective returned"
        where = where if headed else "after the list of devices, while NCCL was starting"
        hang = Failure(kind="hang", name=name, message=f"the log ends {where}")
        run.failures.append(with_warnings(hang, lines))
        run.cut_short = True
    else:
        run.cannot_read(f"No table follows the list of devices at line {lines[0].number}")


def _has_every_size(table: NcclTable, banner: str) -> bool:
    if not (table.rows and (found := _SIZES.search(banner))):
        return False
    size, step = table.rows[-1].size, int(found[2])
    return (size * step if found[3] == "factor" else size + step) > int(found[1])


def _read_rows(lines: Sequence[Line], top: int | None, table: NcclTable, run: ToolRun) -> int:
    """Gives the number of the last row's line, or 0. `top` is where the heading is."""
    heading = (_USUAL_HEADING if top is None else lines[top].text).lstrip("# ").split()
    columns = [_RENAMED.get(word, word) for word in heading[3:]]
    table.old_columns = columns if "error" in columns else []
    if top and lines[top - 1].text.startswith("in-place"):  # rccl-tests -O 0.
        table.method["in_place"] = 1
    # Whatever follows the last check, such as a time stamp or an algorithm's name, is not needed.
    cells = [column for column in columns if column != "redop"]
    while cells and cells[-1] not in ("#wrong", "error", "busbw"):
        cells.pop()
    unit = 1e-3 if heading[0] == "bytes" else 1e-6
    body = takewhile(
        lambda line: not _VERDICT.match(line.text), lines[0 if top is None else top + 1 :]
    )
    rows = _joined([*body])
    for start, *rest in rows:
        text = " ".join(line.text for line in (start, *rest))
        row = _row(text, cells, unit, f"line {start.number}", whole=[start, *rest][-1].whole)
        if row:
            table.rows.append(row)
            if not run.date and (stamp := _STAMP.search(text)):
                run.date = stamp[0]
        else:
            run.lacks(f"The row in line {start.number}", last=start is rows[-1][0])
    return rows[-1][-1].number if rows else 0


def _row(text: str, columns: list[str], unit: float, where: str, *, whole: bool) -> Row | None:
    found = _ROW.match(text)
    cells = _CELL.findall(text[found.end() :]) if found else []
    if not (found and columns) or len(cells) < len(columns):
        return None
    # Without a line end, the last cell may have been cut.
    if not (whole or cells[len(columns) :] or cells[-1] in ("0", "N/A")):
        return None
    timings = tuple(_timings(columns, cells, unit, where))
    root = cells[0] if columns[0] == "root" else "-1"
    if not (timings and re.fullmatch(r"-?\d+", root)):
        return None
    return Row(int(found[1]), int(found[2]), found[3], found[4] or "", int(root), timings)


def _begins_a_table(earlier: Sequence[Line], line: Line) -> bool:
    """The sizes also start again with each cycle or type, but then no other text comes between."""
    if earlier and (_CELL.match(earlier[-1].text) or re.search("CCL|cycle", earlier[-1].text)):
        return False
    if not (row := _WHOLE_ROW.match(line.text)):
        return False
    last = next(filter(None, (_ROW.match(one.text) for one in reversed(earlier))), None)
    return int(row[1]) <= int(last[1]) if last else not earlier


def _joined(lines: Sequence[Line]) -> list[list[Line]]:
    """The tool prints a row in three parts, and another rank's lines may come between them."""
    rows: list[list[Line]] = []
    for printed in lines:
        text = NCCL_MESSAGE.sub("", printed.text) if "CCL" in printed.text else printed.text
        line = printed._replace(text=text.strip())
        if _ROW.match(line.text) or _LIKE_A_ROW.match(line.text):
            rows.append([line])
        elif rows and _CELL.match(line.text):
            rows[-1].append(line)
    return rows


def _timings(columns: list[str], cells: list[str], unit: float, where: str) -> Iterator[Timing]:
    """By the heading's names, as forks and releases put further columns among them."""
    starts = [n for n, column in enumerate(columns) if column in ("time", "cputime")]
    for start, end in zip(starts, [*starts[1:], len(columns)]):
        named = dict(zip(columns[start:end], cells[start:end]))
        printed = [named.get(column, "N/A") for column in (columns[start], "algbw", "busbw")]
        if "N/A" in printed:
            return
        time, algbw, busbw = (figure_of(cell, where) for cell in printed)
        check = named.get("#wrong") or named.get("error", "N/A")
        seconds = time.times(unit) if columns[start] == "time" else None
        yield Timing(seconds, algbw, busbw, None if check == "N/A" else float(check))


FORMAT = LogFormat(
    tool=TOOL,
    keywords=("nThread", "algbw", "Rank", "_perf", "nccl_version"),
    signs=("nThread", "algbw", "nccl_version"),
    banner=_BANNER,
    marker=_MARKER,
    end=_END,
    read=_read,
    heading=_HEADING,
    begins_a_table=_begins_a_table,
    above=re.compile(
        r"[nr]ccl-tests version |Collective test starting|[NR]CCL version |Using devices"
        r"|(?:out-of|in)-place|#$"
    ),
    programs="[a-z][a-z_]{2,20}_perf(?:_mpi)?",
    options=OPTIONS,
    read_json=read_json,
    json_key=JSON_KEY,
    redact=without_environment,
)
