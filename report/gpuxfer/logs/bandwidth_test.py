"""bandwidthTest, as tables or as CSV."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpuxfer.logs.library_messages import first_error
from gpuxfer.logs.lines import Line
from gpuxfer.logs.log_format import LogFormat, Options
from gpuxfer.logs.tool_run import ToolRun, figure_of, gpu
from gpuxfer.model import GpuxferError

_BANNER = re.compile(r"\[CUDA Bandwidth Test\]|bandwidthTest(?:\.exe)?\]? [Ss]tarting\.\.\.")
_END = re.compile(r"Result = (?:PASS|FAIL)")

_NUMBER = r"-?(?:[0-9]+\.[0-9]+|inf|nan)"
_DEVICE = re.compile(r"Device ([0-9]{1,3}): ([^\",;]+)(?:[,;].*)?")
_HEADING = re.compile(
    r"\.* ?(Host|Device) to (Host|Device) Bandwidth(?:, ([0-9]{1,3}) Device\(s\)| for |$)"
)
_UNIT = re.compile(r"Transfer Size \(Bytes\) ?Bandwidth ?\(([GM])B/s\)")
_ROW = re.compile(rf"([0-9]{{1,15}}) ({_NUMBER})(?: [^0-9].*)?")
_CSV_START = r"\.*bandwidthTest-(H2D|D2H|D2D)([-\w]*)[ ,;]+"
_CSV = re.compile(
    rf"{_CSV_START}Bandwidth = ({_NUMBER}) ([GM])B/s[ ,;]+Time = \S+ s[ ,;]+"
    r"Size = ([0-9]{1,15}) bytes[ ,;]+NumDevsUsed = ([0-9]{1,3})"
)
_MARKER = re.compile(rf"{_HEADING.pattern}|\.*bandwidthTest-(?:H2D|D2H|D2D)")

_DIRECTIONS = {"htod": "h2d", "dtoh": "d2h", "dtod": "d2d"}  # In the order of the tables.

# The SDK's releases, which put the kind of memory in the heading, meant MiB/s. The samples that
# followed came to take a second for 1,024 ms.
_SDK_MEGABYTE, _SAMPLES_MEGABYTE = 2**20, 1_024_000


@dataclass
class _Table:
    direction: str
    devices: int
    memory: str  # The words that describe it.
    unit: str | None = None
    of_sdk: bool = False
    rows: int = 0


def _read(lines: Sequence[Line], run: ToolRun) -> None:
    tables: list[_Table] = []
    table = None
    last_marker = max((line.number for line in lines if _MARKER.match(line.text)), default=0)
    for line in lines:
        text = line.text
        if found := _CSV.match(text):
            direction, memory, speed, unit, size, devices = found.groups()
            _add(run, _Table(direction.lower(), int(devices), memory, unit), size, speed, line)
        elif found := _HEADING.match(text):
            direction = f"{found[1][0]}2{found[2][0]}".lower()
            table = _Table(direction, int(found[3] or 1), text, of_sdk="memory" in text)
            if direction != "h2h":
                table.of_sdk |= bool(tables and tables[-1].of_sdk)
                tables.append(table)
        elif _MARKER.match(text):
            run.lacks(f"Line {line.number}", last=line.number >= last_marker)
        elif (found := _DEVICE.fullmatch(text)) and not tables:
            run.models[gpu(found[1])] = found[2]
        elif table and table.unit is None:
            found = _UNIT.search(text)
            table.unit = found[1] if found else None
            table.memory += f" {text}"
        elif table and (found := _ROW.fullmatch(text)):
            table.rows += 1
            if table.direction != "h2h":
                _add(run, table, found[1], found[2], line)
        elif table and re.fullmatch(r"[0-9]+(?: [0-9]+\.?)?", text):
            run.lacks(f"Line {line.number}", last=line.number >= last_marker)
        elif text != "...":
            table = None
    for table in tables:
        if not table.rows:
            run.lacks(f"The {table.direction} table", last=table is tables[-1])
    if error := first_error(lines):
        run.failures.append(error)
    elif any(line.text.startswith("Result = FAIL") for line in lines):
        run.fail("The run of bandwidthTest ended with Result = FAIL")
    elif run.cases and _BANNER.search(lines[0].text) and not _is_whole(lines, run):
        run.stop_short(f"The run that begins at line {lines[0].number}")


def _is_whole(lines: Sequence[Line], run: ToolRun) -> bool:
    """A paste that lacks only the result still has the last direction that was asked for."""
    asked = [mode for flag, mode in _DIRECTIONS.items() if run.given(flag)]
    last = (asked or [*_DIRECTIONS.values()])[-1]
    passed = any(_END.match(line.text) or line.text.endswith("PASSED") for line in lines)
    return passed or any(name.startswith(last) for name in run.cases)


def _add(run: ToolRun, table: _Table, size: str, speed: str, line: Line) -> None:
    figure = figure_of(speed, f"line {line.number}")
    if not int(size) or not table.devices:
        raise GpuxferError(f"{run.source}: {figure.where} has a size or a device count of 0.")
    if figure.value == 0 and int(size) < 2**20:
        run.notes.append("Small copies whose speed bandwidthTest rounds to 0 are left out.")
        return
    if table.unit == "M":
        megabyte = _SDK_MEGABYTE if table.of_sdk else _SAMPLES_MEGABYTE
        figure = figure.times(megabyte / 1e9)
        run.notes.append(
            f"bandwidthTest's MB is taken as {megabyte:,} bytes. Some of its releases define it "
            "differently, by 2.4%."
        )
    device, keys = next(iter(run.models), gpu(0)), run.method
    if table.devices > 1:
        figure = figure.times(1 / table.devices)
        device, keys = "all", [f"mean_of:{table.devices}", *keys]
        run.notes.append(
            "bandwidthTest printed the sum over GPUs that it measured one at a time, so the mean "
            "is shown."
        )
    if table.direction == "d2d":
        run.add_speed(run.name("d2d_memcpy", device, device, int(size), keys), figure.times(0.5))
        return
    ends = ("host", device) if table.direction == "h2d" else (device, "host")
    mode = f"{table.direction}_{_memory(table.memory.lower())}"
    run.add_speed(run.name(mode, *ends, int(size), keys), figure)


def _memory(words: str) -> str:
    if "page" in words:
        return "pageable"
    return "write_combined" if "write-combined" in words or "-wc" in words else "pinned"


FORMAT = LogFormat(
    tool="bandwidthTest",
    keywords=("bandwidthTest", "Bandwidth"),
    signs=("bandwidthTest", "Device(s)", "[CUDA"),
    banner=_BANNER,
    marker=_MARKER,
    end=_END,
    read=_read,
    titles=_HEADING,
    above=re.compile(r"Device [0-9]+: |\w+ Mode$|\.+$"),
    options=Options(
        method=("--cputiming -cputiming",), other=("--htod -htod", "--dtoh -dtoh", "--dtod -dtod")
    ),
)
