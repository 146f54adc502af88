"""nvbandwidth's text."""

import re
from collections.abc import Sequence

from gpuxfer.logs import nvbandwidth_tests
from gpuxfer.logs.lines import Line
from gpuxfer.logs.matrix import matrix_at
from gpuxfer.logs.nvbandwidth_tests import Test, add_device, add_tests, failure_in, release_of
from gpuxfer.logs.tool_run import ToolRun

TOOL = nvbandwidth_tests.TOOL
BANNER = re.compile(r"nvbandwidth Version: (v?[0-9][\w.]*)")
END = re.compile(r"Performance can vary with software drivers")

_NAME = r"(?:host|device|all|one|multinode)_[a-z0-9_]+"
_RUNNING = re.compile(rf"Running ({_NAME})\.?")
_SUM = re.compile(rf"(?:&&&& PERF|SUM) ({_NAME}) ")
_DESCRIPTION = re.compile(r"(?:memcpy|memory latency|Device to Device Latency) .*\((?:GB/s|ns)\)")
_ANY_DESCRIPTION = re.compile(r".*\((?:GB/s|ns)\):?")
_ONE_DIRECTION = re.compile(r" (?:Read|Write)[12] ")  # Their total follows.
_DRIVER = re.compile(r"Driver Version: ([0-9][0-9.]*)")
_OWN_ERROR = re.compile(r" in expression |^ERROR: Testcase|when checking the pattern")
_WAIVED = re.compile(r"Waiv(?:ed|ing)\b")
MARK = re.compile(rf"Running {_NAME}_(?:ce|sm|copy)\.?$|{_DESCRIPTION.pattern}$")

# In a run of all tests, those between GPUs come next.
_BEFORE_PEER_TESTS = "device_to_host_bidirectional_memcpy_ce"


def read(lines: Sequence[Line], run: ToolRun) -> None:
    tests: list[Test] = []
    preamble: list[Line] = []
    early: list[Line] = []  # In a file, an error can come before the name of its test.
    peers_waived = False
    if found := BANNER.search(lines[0].text):
        run.version = found[1]
    for index, line in enumerate(lines):
        text = line.text
        if found := _RUNNING.fullmatch(text):
            tests.append(Test(found[1], lines=early))
            early = []
        elif _ANY_DESCRIPTION.fullmatch(text) and not _ONE_DIRECTION.search(text):
            _add_table(tests, lines, index)
        elif (found := _SUM.match(text)) and tests and not tests[-1].name:
            tests[-1].name = found[1].removesuffix("_total")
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
    if not all(test.name for test in tests):
        run.notes.append("A table is left out, because no Running or SUM line names its test.")
    add_tests(run, [test for test in tests if test.name], peers_waived=peers_waived)
    if run.version and run.cases and not run.failures and _lacks_tests(lines, tests, run):
        run.stop_short(f"The run that begins at line {lines[0].number}")


def _lacks_tests(lines: Sequence[Line], tests: Sequence[Test], run: ToolRun) -> bool:
    """It can be asked for any of its tests, so only its command line shows that some are gone."""
    if not run.command or run.given("testcasePrefixes") or END.match(lines[-1].text):
        return False
    if asked := run.command.given.get("testcase"):
        named = {one for one in asked if one.isdigit() or re.fullmatch(_NAME, one)}
        return len(tests) + sum(bool(_WAIVED.match(line.text)) for line in lines) < len(named)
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
    previous = ""
    for line in lines:
        text = line.text
        if found := _DRIVER.fullmatch(text):
            run.driver = found[1]
        elif text.startswith("Device "):
            if not run.models and re.fullmatch(r"\w[\w.-]*", previous):
                run.host = previous
            add_device(run, text.removeprefix("Device "))
        elif found := re.fullmatch(r"Process ([0-9]+) \(.*?\): device [0-9]+: (.*?) \(.*", text):
            add_device(run, f"{found[1]}: {found[2]}")
        previous = text
    if failure := failure_in(lines):
        run.failures.append(failure)
