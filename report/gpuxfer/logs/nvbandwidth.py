"""nvbandwidth's text and JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Annotated, Any

from pydantic import Field

from gpuxfer.logs.lines import Line, as_printed, lines_of
from gpuxfer.logs.log_format import LogFormat, Options
from gpuxfer.logs.nvbandwidth_tests import TOOL, Test, add_device, add_tests, failure_in, release_of
from gpuxfer.logs.tool_run import CELL, Figure, Matrix, ToolRun, figure_of, gpu, matrix_at
from gpuxfer.model import GpuxferError
from gpuxfer.model.document import decoded, member, whole_items
from gpuxfer.model.network import name_of_a_job
from gpuxfer.model.record import Record

_BANNER = re.compile(r"nvbandwidth Version: (v?[0-9][\w.]*)")
_END = re.compile(r"Performance can vary with software drivers")

_NAME = r"(?:host|device|all|one|multinode)_[a-z0-9_]+"
_RUNNING = re.compile(rf"Running ({_NAME})\.?")
_SUM = re.compile(rf"(?:&&&& PERF|SUM) ({_NAME}) (\S+)")
_DESCRIPTION = re.compile(
    r"(?:memcpy|multicast|memory latency|Device to Device Latency) .*\((?:GB/s|ns)\)"
)
_ANY_DESCRIPTION = re.compile(r".*\((?:GB/s|ns)\):?")
_ONE_DIRECTION = re.compile(r" (?:Read|Write)[12] ")  # Their total follows.
_DRIVER = re.compile(r"Driver Version: ([0-9][0-9.]*)")
_PROCESS = re.compile(r"Process ([0-9]{1,3}) \((\S+)\): device ([0-9]{1,3}): (.*?)(?: \(.*)?")
_BISECTION = "Bisect benchmarking"
_HALVES = re.compile(r"([0-9]{1,3}) ?-> ?([0-9]{1,3}) ([0-9]{1,9}\.[0-9]{2})")
_OWN_ERROR = re.compile(r" in expression |^ERROR: Testcase|when checking the pattern")
_WAIVED = re.compile(r"Waiv(?:ed|ing)\b")
_MARKER = re.compile(rf"Running {_NAME}_(?:ce|sm|copy)\.?$|{_DESCRIPTION.pattern}$")

# In a run of all tests, those between GPUs come next.
_BEFORE_PEER_TESTS = "device_to_host_bidirectional_memcpy_ce"

_JSON_KEY = re.compile(r'"nvbandwidth"\s*:')
_JSON_START = re.compile(rf"{_JSON_KEY.pattern}\s*(?=\{{)")

_FACTS = ("Driver Version", "GPU Device list", "git_version", "error")


def _read(lines: Sequence[Line], run: ToolRun) -> None:
    tests: list[Test] = []
    preamble: list[Line] = []
    early: list[Line] = []  # In a file, an error can come before the name of its test.
    peers_waived = False
    if found := _BANNER.search(lines[0].text):
        run.version = found[1]
    for index, line in enumerate(lines):
        text = line.text
        if found := _RUNNING.fullmatch(text):
            tests.append(Test(found[1], lines=early))
            early = []
        elif _ANY_DESCRIPTION.fullmatch(text) and not _ONE_DIRECTION.search(text):
            _add_table(tests, lines, index)
        elif text.startswith(_BISECTION) and tests and tests[-1].matrix is None:
            rows = takewhile(
                bool, (_HALVES.fullmatch(lines[n].text) for n in range(index + 2, len(lines)))
            )
            pairs = {
                (int(r[1]), int(r[2])): figure_of(r[3], f"line {line.number}") for r in rows if r
            }
            tests[-1].pairs, tests[-1].matrix = True, Matrix([0], {**pairs})
        elif (found := _SUM.match(text)) and tests:
            test, name = tests[-1], found[1].removesuffix("_total")
            test.name = test.name or name
            if name == test.name and line.whole and CELL.fullmatch(found[2]) and found[2] != "N/A":
                test.total = figure_of(found[2], f"line {line.number}")
        elif _WAIVED.match(text):
            # Most releases do not say which test. Up to 0.8, only those between GPUs can be waived.
            run.waived = True
            peers_waived |= (release_of(run) or (1, 0)) <= (0, 8) or "device_to_device" in text
            peers_waived |= bool(tests) and tests[-1].name == _BEFORE_PEER_TESTS
            if tests and tests[-1].matrix is None and not tests[-1].lines:
                tests.pop()
        elif not tests:
            preamble.append(line)
        elif tests[-1].matrix is None:
            tests[-1].lines.append(line)
        elif _OWN_ERROR.search(text):  # Any other is from the next program.
            early.append(line)
    _read_preamble([*preamble, *early], run)
    if run.version and not all(test.name for test in tests) and tests[-1].name:
        run.cannot_read(
            f"A table of the run at line {lines[0].number} has no name that gpuxfer knows"
        )
    elif not all(test.name for test in tests):
        run.notes.append("A table is left out, because no Running or SUM line names its test.")
    add_tests(run, [test for test in tests if test.name], peers_waived=peers_waived)
    if run.version and run.cases and not run.failures and _lacks_tests(lines, tests, run):
        run.stop_short(f"The run that begins at line {lines[0].number}")


def _lacks_tests(lines: Sequence[Line], tests: Sequence[Test], run: ToolRun) -> bool:
    """It can be asked for any of its tests, so only its command line shows that some are gone."""
    if not run.command or run.given("testcasePrefixes") or _END.match(lines[-1].text):
        return False
    if asked := run.command.given.get("testcase"):
        named = {one for one in asked if one.isdigit() or re.fullmatch(_NAME, one)}
        return len(tests) + sum(bool(_WAIVED.match(line.text)) for line in lines) < len(named)
    if any(test.name.startswith("multinode_") for test in tests):  # They come last.
        return False
    last = "device_local_copy" if (release_of(run) or (0, 0)) >= (0, 8) else "all_to_host_memcpy_sm"
    return all(test.name != last for test in tests)


def _add_table(tests: list[Test], lines: Sequence[Line], index: int) -> None:
    matrix = matrix_at(lines, index + 1)
    if not tests or tests[-1].matrix is not None:
        if not _DESCRIPTION.fullmatch(lines[index].text):
            return  # Another program's.
        tests.append(Test(""))
    tests[-1].description, tests[-1].matrix = lines[index].text, matrix


def _read_preamble(lines: Sequence[Line], run: ToolRun) -> None:
    previous, homes = "", {}
    for line in lines:
        text = line.text
        if found := _DRIVER.fullmatch(text):
            run.driver = found[1]
        elif text.startswith("Device "):
            if not run.models and re.fullmatch(r"\w[\w.-]*", previous):
                run.host = previous
            add_device(run, text.removeprefix("Device "))
        elif found := _PROCESS.fullmatch(text):
            add_device(run, f"{found[1]}: {found[4]}")
            homes[gpu(found[1])] = found[2], int(found[3])
        previous = text
    if hosts := [*dict.fromkeys(host for host, _ in homes.values())]:
        run.host = name_of_a_job(hosts)
    if hosts[1:]:  # Each host has the same addresses, so the GPUs keep their processes' numbers.
        run.nodes, run.homes = hosts, homes
    if failure := failure_in(lines):
        run.failures.append(failure)


class _Entry(Record):
    name: Annotated[str, Field(pattern=r"^[^/]*$")]
    status: str = "Passed"
    error: str = ""
    bandwidth_description: str = ""
    bandwidth_matrix: list[Annotated[list[str | float], Field(max_length=999)]] = Field([])


class _Report(Record):
    version: str | None = None
    git_version: str | None = None
    driver: str | None = Field(None, alias="Driver Version")
    host: str | None = Field(None, alias="Hostname")
    devices: list[str] | None = Field(None, alias="GPU Device list")
    error: str = ""
    testcases: list[_Entry] = Field([])


def _read_json(text: str, source: str) -> Iterator[ToolRun]:
    starts = list(_JSON_START.finditer(text))
    # A kernel prints its complaint of wrong data past the JSON, and before it.
    outside_from, command = 0, None
    for start in starts:
        found = decoded(text, start.end(), source)
        content, end = found or (_salvage(text[start.end() :], source), len(text))
        run = ToolRun(TOOL, source, cut_short=found is None)
        before = _lines(text[outside_from : start.start()])
        run.command = next(reversed(FORMAT.commands_in(before)), command)
        _fill(run, _Report.model_validate(content), before)
        command = run.command
        outside_from = end
        yield run


def _salvage(text: str, source: str) -> dict[str, Any]:
    facts = {key: member(text.partition('"testcases"')[0], key, source) for key in _FACTS}
    content = {**facts, "testcases": whole_items(text, "testcases", source)}
    return {key: value for key, value in content.items() if value}


def _fill(run: ToolRun, report: _Report, before: list[Line]) -> None:
    run.version = report.version or report.git_version or None
    run.driver, run.host = report.driver, report.host
    for device in report.devices or []:
        add_device(run, device)
    tests, waived = [], []
    for entry in report.testcases:
        status = entry.status.strip(" .").lower()
        if status == "waived":
            waived.append(entry.name)
            continue
        test = Test(entry.name, entry.bandwidth_description, _matrix(entry, run.source))
        test.pairs = "bisect" in entry.name
        if entry.error or status in ("error", "failed", "not found"):
            test.lines = _lines(f"Error: {entry.error or f'its status is {entry.status}'}")
        elif status not in ("passed", "running"):
            run.cannot_read(f"The test {entry.name} has a status that gpuxfer does not know")
            continue
        tests.append(test)
    wrong = [line for line in before if "checking the pattern" in line.text]
    errors = [*wrong, *_lines(f"Error: {report.error}" if report.error else "")]
    if tests and tests[-1].matrix is None:
        tests[-1].lines += errors
    elif failure := failure_in(errors):
        run.failures.append(failure)
    run.waived = bool(waived)
    add_tests(run, tests, peers_waived=any(n.startswith("device_to_device_mem") for n in waived))


def _matrix(entry: _Entry, source: str) -> Matrix | None:
    rows = entry.bandwidth_matrix
    if not rows:
        return None
    width = len(rows[0])
    if not width or any(len(row) != width for row in rows):
        raise GpuxferError(f"{source}: the rows of {entry.name} are empty or differ in length.")
    cells: dict[tuple[int, int], Figure | None] = {}
    # The two directions of a bidirectional test come first, and then their total.
    for number, row in enumerate(rows if "bisect" in entry.name else rows[-width:]):
        for column, cell in enumerate(map(str, row)):
            if not CELL.fullmatch(cell):
                raise GpuxferError(
                    f"{source}: {entry.name} has {cell[:40]!r} in place of a number."
                )
            # In a bisection, each GPU sends to the one half way round.
            column += (number + len(rows) // 2) % len(rows) if "bisect" in entry.name else 0
            cells[number, column] = None if cell == "N/A" else _figure(cell, entry.name)
    return Matrix(list(range(width)), cells)


def _figure(cell: str, test: str) -> Figure:
    """It has six digits, less any zeros at the end."""
    figure = figure_of(cell, test)
    return figure._replace(step=abs(figure.value) * 1e-6)


def _lines(text: str) -> list[Line]:
    return lines_of(as_printed(text))


FORMAT = LogFormat(
    tool=TOOL,
    keywords=("nvbandwidth", "Running", "(GB/s)", "(ns)"),
    signs=("nvbandwidth", "GPU(column)"),
    banner=_BANNER,
    marker=_MARKER,
    end=_END,
    read=_read,
    titles=_RUNNING,
    above=re.compile(r"(?:Device|Process) [0-9]+\b.*: |(?:CUDA \w+ |Driver )Version"),
    options=Options(
        size="--bufferSize -b =",
        size_unit=2**20,
        method=(
            "--disableAffinity -d",
            "--useHugePages -H",
            "--disableNvlinkSMScheduling",
            "--loopCount =",
        ),
        defaults={"loopCount": "16"},
        other=(
            *("--skipVerification -s", "--useMean -m", "--verbose -v", "--json -j"),
            *("--testSamples -i =", "--testcase -t =", "--testcasePrefixes -p =", "--pair ="),
        ),
    ),
    read_json=_read_json,
    json_key=_JSON_KEY,
    json_start=_JSON_KEY,
)
