"""The JSON that nccl-tests writes with -J."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from gpuxfer.logs.library_messages import nccl_error, nccl_version
from gpuxfer.logs.log_format import Options
from gpuxfer.logs.nccl_rows import TOOL, NcclTable, Rank, Row, Timing
from gpuxfer.logs.nccl_table import add_table
from gpuxfer.logs.tool_run import Figure, ToolRun
from gpuxfer.model import GpuxferError
from gpuxfer.model.document import decoded, member, whole_items
from gpuxfer.model.network import Nccl
from gpuxfer.model.record import Record

OPTIONS = Options(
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
)

JSON_KEY = re.compile(r'"args"\s*:\s*\[\s*"[^"]{0,4096}_perf|"nccl_version"\s*:\s*\d')
_JSON_START = re.compile(
    r'\{\s*"(?:(?:nccl_)?version|(?:start|end)_time|args|env|config|results|errors|out_of_bounds'
    r'|average_bus_\w+)"\s*:'
)
_ENVIRONMENT = re.compile(r'"env"\s*:\s*\[(?:\s*"[^"\\]*(?:\\.[^"\\]*)*"?\s*,?)*\s*')
_TOP = ("start_time", "args", "nccl_version", "config")
_PLACEMENTS = ("out_of_place", "in_place")
_DIGIT = 1e-6  # It prints six decimals.
_Count = Annotated[int, Field(ge=0, lt=10**15)]
_Word = Annotated[str, Field(pattern=r"^[a-z0-9_]{0,16}$")]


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
    count: _Count = 0
    okay: bool


class _Report(Record):
    start_time: str | None = None
    args: list[str] = Field([])
    nccl_version: Annotated[int, Field(ge=0, lt=10**6)] = 0
    config: _Config | None = None
    results: list[_Result] = Field([])
    out_of_bounds: _Outcome | None = None
    errors: list[str] = Field([])


def without_environment(text: str) -> str:
    """It holds the user's tokens and passwords, so it goes before anything reads the text."""
    return _ENVIRONMENT.sub('"env": [', text) if JSON_KEY.search(text) else text


def read_json(text: str, source: str) -> Iterator[ToolRun]:
    if not JSON_KEY.search(text):
        return
    starts = [found.start() for found in _JSON_START.finditer(text)]
    parts = [text[start:end] for start, end in zip(starts, [*starts[1:], len(text)])]
    if not (parts := [*filter(JSON_KEY.search, parts)]) and '"env"' in text:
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
        run.command = OPTIONS.command(program.rpartition("/")[2], arguments)
    except ValueError as error:
        raise GpuxferError(f"{source}: args: {error}.") from error
    run.nccl = Nccl(version=nccl_version(report.nccl_version) if report.nccl_version else None)
    unaligned = "".join(run.command.given.get("unalign", [])[:1])
    # rccl-tests can leave either out.
    placements = [one for one in _PLACEMENTS if any(getattr(r, one) for r in report.results)]
    method = {
        "agg": 0 if config.aggregated_iterations == 1 else config.aggregated_iterations,
        "graph": config.graph,
        "unalign": int(unaligned) if re.fullmatch(r"[0-9]{1,9}", unaligned) else 0,
        "blocking": int(config.blocking_collectives),
        "in_place": int(placements == ["in_place"]),
    }
    outcome = report.out_of_bounds
    table = NcclTable(
        run.command.program,
        [*_rows(report, placements)],
        [Rank(d.rank, d.group, d.hostname, d.device_hex, d.device_info) for d in config.devices],
        config.nthreads * config.ngpus,
        {name: value for name, value in method.items() if value},
        failed_checks=max(outcome.count, int(not outcome.okay)) if outcome else None,
    )
    name = add_table(run, table)
    # NCCL also keeps warnings there, so they count only in a run that stopped.
    if not outcome and (errors := [*filter(None, report.errors)]):
        run.failures.append(nccl_error(errors[0], name))
    elif not outcome:
        run.stop_short("The list of results")
    return run


def _rows(report: _Report, placements: list[str]) -> Iterator[Row]:
    """A run that stops leaves its last result open."""
    for number, one in enumerate(report.results, 1):
        given = [getattr(one, placement) for placement in placements]
        if given and all(given):
            timings = tuple(_timing(timing, f"result {number}") for timing in given)
            yield Row(one.size, one.count, one.type, one.redop, one.root, timings)


def _timing(timing: _Timing, where: str) -> Timing:
    time = None if timing.time is None else Figure(timing.time, _DIGIT, where).times(1e-6)
    algbw, busbw = (Figure(speed, _DIGIT, where) for speed in (timing.alg_bw, timing.bus_bw))
    return Timing(time, algbw, busbw, timing.nwrong)
