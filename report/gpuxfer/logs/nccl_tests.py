"""What the programs of nccl-tests print, and the JSON that they write with -J."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Annotated

from pydantic import Field

from gpuxfer.logs.library_messages import (
    NCCL_MESSAGE,
    facts_in,
    first_error,
    nccl_error,
    nccl_version,
)
from gpuxfer.logs.lines import Line
from gpuxfer.logs.log_format import LogFormat, Options
from gpuxfer.logs.nccl_table import TOOL, NcclTable, Rank, Row, Timing, add_table
from gpuxfer.logs.tool_run import Figure, ToolRun, figure_of
from gpuxfer.model import GpuxferError
from gpuxfer.model.document import decoded, member, whole_items
from gpuxfer.model.network import Nccl
from gpuxfer.model.record import Record

_BANNER = re.compile(r"(?:# +)?nThread (\d{1,3}) nGpus (\d{1,3}) minBytes ")
_HEADER = r"(?:size\s+count|bytes\s+N)\s+type\s.*algbw"
_MARKER = re.compile(rf"(?:#\s+)?(?:{_HEADER}|Rank\s+\d+\s.{{0,40}}on\s+\S+\s+device\s+\d+\s+\[)")
_END = re.compile("Avg bus bandwidth")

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
_AVERAGE = re.compile(rf"{_END.pattern} ?: (\d{{1,20}}(?:\.\d+)?(?:e[-+]\d+)?)( FAILED)?")
_RENAMED = {"op": "redop", "res": "error"}  # In 2019.

_JSON_KEY = re.compile(r'"args"\s*:\s*\[\s*"[^"]{0,4096}_perf|"nccl_version"\s*:\s*\d')
_JSON_START = re.compile(
    r'\{\s*"(?:(?:nccl_)?version|(?:start|end)_time|args|env|config|results|errors|out_of_bounds'
    r'|average_bus_\w+)"\s*:'
)
_ENVIRONMENT = re.compile(r'"env"\s*:\s*\[(?:\s*"[^"\\]*(?:\\.[^"\\]*)*"?\s*,?)*\s*')
_TOP = ("start_time", "args", "nccl_version", "config")
_DIGIT = 1e-6  # It prints six decimals.
_Count = Annotated[int, Field(ge=0, lt=10**15)]
_Word = Annotated[str, Field(pattern=r"^[a-z0-9]{0,16}$")]


def _read(lines: Sequence[Line], run: ToolRun) -> None:
    table, whole_top, ended = NcclTable(), False, False
    for line in lines:
        if found := _BANNER.search(line.text):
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
    run.nccl, name = facts_in(lines), add_table(run, table)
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
        text = NCCL_MESSAGE.sub("", printed.text) if "NCCL" in printed.text else printed.text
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


class _Timing(Record):
    time: float | None = None
    alg_bw: float
    bus_bw: float
    nwrong: float | None = None


class _Result(Record):
    size: _Count
    count: _Count
    type: _Word
    redop: _Word = ""
    root: int = -1
    out_of_place: _Timing | None = None
    in_place: _Timing | None = None


class _Device(Record):
    rank: Annotated[int, Field(ge=0, lt=10**7)]
    group: int = 0
    hostname: str
    device_hex: str = ""
    device_info: str


class _Config(Record):
    nthreads: Annotated[int, Field(ge=1, lt=1000)] = 1
    ngpus: Annotated[int, Field(ge=1, lt=1000)] = 1
    aggregated_iterations: int = 1
    graph: int = 0
    blocking_collectives: bool = False
    devices: list[_Device] = Field(default=[])


class _Outcome(Record):
    okay: bool


class _Report(Record):
    start_time: str | None = None
    args: list[str] = Field([])
    nccl_version: Annotated[int, Field(ge=0, lt=10**6)] = 0
    config: _Config | None = None
    results: list[_Result] = Field([])
    out_of_bounds: _Outcome | None = None
    errors: list[str] = Field([])


def _without_environment(text: str) -> str:
    """It holds the user's tokens and passwords, so it goes before anything reads the text."""
    return _ENVIRONMENT.sub('"env": [', text) if _JSON_KEY.search(text) else text


def _read_json(text: str, source: str) -> Iterator[ToolRun]:
    if not _JSON_KEY.search(text):
        return
    starts = [found.start() for found in _JSON_START.finditer(text)]
    parts = [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)])]
    if not (parts := [*filter(_JSON_KEY.search, parts)]) and '"env"' in text:
        raise _damaged(source)
    for part in parts:
        yield _run(_Report.model_validate(_content(part, source)), source)


def _damaged(source: str) -> GpuxferError:
    return GpuxferError(
        f"{source}: the JSON of {TOOL} is damaged. The place is not quoted here, because the file "
        "holds the job's environment."
    )


def _content(text: str, source: str) -> object:
    """Of a file that is cut short, as when the job was killed, it gives what is whole."""
    try:
        if found := decoded(text, 0, source):
            return found[0]
        content = {key: member(text, key, source) for key in _TOP}
        content["results"] = whole_items(text, "results", source)
    except GpuxferError:
        raise _damaged(source) from None
    return {key: value for key, value in content.items() if value}


def _run(report: _Report, source: str) -> ToolRun:
    config, (program, *arguments) = report.config or _Config(), report.args or [""]
    run = ToolRun(TOOL, source, date=report.start_time)
    try:
        run.command = FORMAT.options.command(program.rpartition("/")[2], arguments)
    except ValueError as error:
        raise GpuxferError(f"{source}: args: {error}.") from error
    run.nccl = Nccl(version=nccl_version(report.nccl_version) if report.nccl_version else None)
    unaligned = "".join(run.command.given.get("unalign", [])[:1])
    method = {
        "agg": 0 if config.aggregated_iterations == 1 else config.aggregated_iterations,
        "graph": config.graph,
        "unalign": int(unaligned) if re.fullmatch(r"[0-9]{1,9}", unaligned) else 0,
        "blocking": int(config.blocking_collectives),
    }
    table = NcclTable(
        run.command.program,
        [*_json_rows(report)],
        [Rank(d.rank, d.group, d.hostname, d.device_hex, d.device_info) for d in config.devices],
        config.nthreads * config.ngpus,
        {name: value for name, value in method.items() if value},
        failed=bool(report.out_of_bounds and not report.out_of_bounds.okay),
    )
    name = add_table(run, table)
    # NCCL also keeps warnings there, so they count only in a run that stopped.
    if not report.out_of_bounds and (errors := [*filter(None, report.errors)]):
        run.failures.append(nccl_error(errors[0], name))
    elif not report.out_of_bounds:
        run.stop_short("The list of results")
    return run


def _json_rows(report: _Report) -> Iterator[Row]:
    for number, one in enumerate(report.results, 1):
        if one.out_of_place and one.in_place:  # A run that stops leaves its last result open.
            timings = (
                _json_timing(t, f"result {number}") for t in (one.out_of_place, one.in_place)
            )
            yield Row(one.size, one.count, one.type, one.redop, one.root, *timings)


def _json_timing(timing: _Timing, where: str) -> Timing:
    time = None if timing.time is None else Figure(timing.time, _DIGIT, where).times(1e-6)
    algbw, busbw = (Figure(speed, _DIGIT, where) for speed in (timing.alg_bw, timing.bus_bw))
    return Timing(time, algbw, busbw, timing.nwrong)


FORMAT = LogFormat(
    tool=TOOL,
    keywords=("nThread", "algbw", "Rank", "_perf", "nccl_version"),
    banner=_BANNER,
    marker=_MARKER,
    end=_END,
    read=_read,
    above_banner=("nccl-tests version ", "Collective test starting"),
    programs="[a-z][a-z_]{2,20}_perf(?:_mpi)?",
    options=Options(
        method=(
            *("--average -a =", "--local_register -R =", "--cta_policy -x ="),
            *("--device_implementation -D =", "--stream_null -y ="),
        ),
        defaults={
            "average": "1",
            "local_register": "0",
            "device_implementation": "0",
            "stream_null": "0",
        },
        other=("--unalign -u =",),
    ),
    read_json=_read_json,
    redact=_without_environment,
)
