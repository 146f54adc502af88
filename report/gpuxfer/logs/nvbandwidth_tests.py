"""What each of nvbandwidth's tests measures. Its arrows mislead, so only its names are used."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from gpuxfer.logs.library_messages import first_error
from gpuxfer.logs.lines import Line
from gpuxfer.logs.tool_run import Figure, Matrix, ToolRun, gpu
from gpuxfer.model import case_named, in_order
from gpuxfer.model.evidence import Failure

TOOL = "nvbandwidth"

_DEVICE = re.compile(
    r"([0-9]{1,3}): ([^\"].*?)(?: \(([0-9a-f]{1,8}):([0-9a-f]{1,2}):([0-9a-f]{1,2})(?:\.\d)?\))?"
    r"(?:: \((.*)\))?"
)
_WRONG = "Invalid value when checking the pattern"
_FIRST_TO_VERIFY = (0, 4)
_FIRST_WITH_PAIR = (0, 10)


class Meaning(NamedTuple):
    mode: str
    src: str  # "row", "column", "host" or "all".
    dst: str
    halves_of: str | None = None  # The duplex mode of which the test gives one direction.


def _meanings() -> dict[str, Meaning]:
    table = {
        "device_local_copy": Meaning("d2d_memcpy", "column", "column"),
        "host_device_latency_sm": Meaning("h2d_chase", "host", "column"),
        "device_to_device_latency_sm": Meaning("p2p_chase", "column", "row"),
    }
    for engine, one, every, push, pull in (
        ("ce", "pinned", "all", "memcpy", "memcpy_pull"),
        ("sm", "kernel", "all_kernel", "kernel_write", "kernel_read"),
    ):
        for test, way, kind, ends in (
            ("host_to_device", "h2d", one, ("host", "column")),
            ("device_to_host", "d2h", one, ("column", "host")),
            ("host_to_all", "h2d", every, ("host", "column")),
            ("all_to_host", "d2h", every, ("column", "host")),
        ):
            table[f"{test}_memcpy_{engine}"] = Meaning(f"{way}_{kind}", *ends)
            half = f"{test}_bidirectional_memcpy_{engine}"
            table[half] = Meaning(half, *ends, f"duplex_{kind}")
        for test, meaning in {
            "device_to_device_memcpy_write": (f"p2p_{push}", "row", "column"),
            "device_to_device_memcpy_read": (f"p2p_{pull}", "column", "row"),
            "device_to_device_bidirectional_memcpy_write": (f"p2p_duplex_{push}", "row", "column"),
            "device_to_device_bidirectional_memcpy_read": (f"p2p_duplex_{pull}", "row", "column"),
            "all_to_one_write": (f"p2p_all_to_one_{push}", "all", "column"),
            "all_to_one_read": (f"p2p_one_to_all_{pull}", "column", "all"),
            "one_to_all_write": (f"p2p_one_to_all_{push}", "column", "all"),
            "one_to_all_read": (f"p2p_all_to_one_{pull}", "all", "column"),
        }.items():
            table[f"{test}_{engine}"] = Meaning(*meaning)
    return table


MEANINGS = _meanings()

# The release that changed what a mode measures.
_REMADE = {"p2p_chase": (0, 8), "duplex_kernel": (0, 7), "duplex_all_kernel": (0, 7)}


@dataclass
class Test:
    """One test as it was printed."""

    name: str
    description: str = ""
    matrix: Matrix | None = None
    lines: list[Line] = field(default_factory=list)  # Whatever else it printed.
    pairs: bool = False  # Whether each row is one pair of GPUs, which its cell's place names.
    total: Figure | None = None  # The sum of its cells, which is its last line.


def add_device(run: ToolRun, text: str) -> None:
    """Takes `0: MODEL (DOMAIN:BUS:DEVICE): (HOST)`, of which old releases print only the start."""
    if found := _DEVICE.fullmatch(text):
        run.models[gpu(found[1])] = found[2]
        if found[3]:
            run.addresses[gpu(found[1])] = tuple(int(part, 16) for part in found.group(3, 4, 5))
        run.host = found[6] or run.host


def release_of(run: ToolRun) -> tuple[int, int] | None:
    found = re.match(r"v?([0-9]{1,3})\.([0-9]{1,3})", run.version or "")
    return (int(found[1]), int(found[2])) if found else None


def add_tests(run: ToolRun, tests: Sequence[Test], *, peers_waived: bool) -> None:
    halves: dict[tuple[str, int], dict[str, list[Figure]]] = {}
    for test in tests:
        failure = failure_in(test.lines, test.name)
        if failure:
            run.failures.append(failure)
        if test.matrix is None or (failure and failure.kind == "wrong_data"):
            if not failure:
                run.lacks(f"The table of {test.name}", last=test is tests[-1] and not test.total)
            continue
        meaning = MEANINGS.get(test.name) or _unknown(test, test.matrix)
        square = "row" in meaning and not test.pairs
        if test.matrix.rows < (len(test.matrix.columns) if square else 1):
            run.lacks(f"The table of {test.name}", last=test is tests[-1] and not test.total)
        elif test.total and not _adds_up(test.matrix, test.total):
            run.notes.append(
                f"The cells of {test.name} do not add up to the sum that the log gives."
            )
        for (row, column), figure in _figures(run, test, test.matrix, meaning).items():
            if meaning.halves_of:
                both = halves.setdefault((meaning.halves_of, column), {})
                both.setdefault(test.name, []).append(figure)
            elif "latency" in test.name or "(ns)" in test.description:
                run.add_time(_name(run, meaning, row, column), figure.times(1e-9))
            else:
                run.add_speed(_name(run, meaning, row, column), figure)
    for (mode, column), both in halves.items():
        _add_halves(run, mode, column, both)

    gpus = in_order([*run.models, *(g for name in run.cases for g in case_named(name).curve.gpus)])
    if peers_waived and not (run.access or run.given("pair")):
        run.access = {(a, b): False for a in gpus for b in gpus if a != b}
    run.verified = _verified(run)
    if run.verified is None and run.cases and release_of(run):
        run.notes.append(
            "nvbandwidth checks the bytes by default. Its log does not show whether that was "
            "turned off."
        )
    if run.given("useMean"):
        run.notes.append("With --useMean, each speed is a mean, which one slow sample can lower.")
    if run.waived and not run.cases:
        run.notes.append(
            'nvbandwidth measured nothing: it skipped ("waived") the tests that it was given.'
        )


def _adds_up(matrix: Matrix, total: Figure) -> bool:
    cells = [*filter(None, matrix.cells.values())]
    leeway = total.step + sum(cell.step for cell in cells)
    return not abs(sum(cell.value for cell in cells) - total.value) > leeway


def _verified(run: ToolRun) -> bool | None:
    """The output is the same with --skipVerification, so only the command line can show it."""
    release = release_of(run)
    if run.given("skipVerification") or (release and release < _FIRST_TO_VERIFY):
        return False
    return True if release and run.command else None


def failure_in(lines: Sequence[Line], test: str = "") -> Failure | None:
    mode = MEANINGS[test].halves_of or MEANINGS[test].mode if test in MEANINGS else test
    name = f"{mode}/src:all/dst:all/tool:{TOOL}" if mode else ""
    if any(_WRONG in line.text for line in lines):
        message = f"nvbandwidth found wrong data{f' in {test}' if test else ''}"
        return Failure(kind="wrong_data", name=name, message=message)
    error = next((line.text for line in lines if re.match(r"(?:ERROR|Error): ", line.text)), None)
    return first_error(lines, name) or (
        Failure(kind="error", name=name, message=error) if error else None
    )


def _unknown(test: Test, matrix: Matrix) -> Meaning:
    """A test without a counterpart, such as one between nodes, keeps its name."""
    if matrix.rows > 1 or test.pairs or re.match(r"multinode_\w+_memcpy_", test.name):
        pulled = "read" in test.name or "latency" in test.name
        return Meaning(test.name, *(("column", "row") if pulled else ("row", "column")))
    if "CPU" not in test.description:
        return Meaning(test.name, "column", "column")
    to_host = "to_host" in test.name
    return Meaning(test.name, *(("column", "host") if to_host else ("host", "column")))


def _figures(
    run: ToolRun, test: Test, matrix: Matrix, meaning: Meaning
) -> dict[tuple[int, int], Figure]:
    between_gpus = meaning.mode.startswith("p2p_") or "row" in meaning
    figures = {}
    for (row, column), figure in matrix.cells.items():
        # The first release printed 0 for what it did not measure.
        if figure and (figure.value or not between_gpus):
            figures[row, column] = figure
    if "row" in meaning and test.name in MEANINGS:
        tested = figures if _may_be_one_pair(run, figures) else matrix.cells
        run.access |= {(gpu(a), gpu(b)): (a, b) in figures for a, b in tested if a != b}
    if meaning.mode.startswith("p2p_duplex_memcpy") and "Total" not in test.description:
        # Until 0.6, a copy engine's cell was one direction, and its mirror image the other.
        return {
            (row, column): figure.plus(figures[column, row])
            for (row, column), figure in figures.items()
            if row < column and (column, row) in figures
        }
    return figures


def _may_be_one_pair(run: ToolRun, figures: dict[tuple[int, int], Figure]) -> bool:
    """--pair leaves N/A in every other cell, as for GPUs without peer access."""
    if run.command:
        return run.given("pair")
    return (release_of(run) or (0, 0)) >= _FIRST_WITH_PAIR and len(set(chain(*figures))) == 2


def _add_halves(run: ToolRun, mode: str, column: int, both: dict[str, list[Figure]]) -> None:
    whole = len(both) == 2 and all(one.value > 0 for some in both.values() for one in some)
    for test, figures in both.items():
        name = _name(run, MEANINGS[test], 0, column)
        for figure in figures:
            run.add_speed(name, figure)
        if whole:
            run.parts.add(name)
    if not whole:
        run.notes.append(
            "A bidirectional test reports one direction. The log lacks the opposite test, so the "
            "two cannot be added up, and the test keeps nvbandwidth's name."
        )
        return
    for there, back in zip(*both.values()):
        run.add_speed(_name(run, Meaning(mode, "host", "column"), 0, column), there.plus(back))


def _name(run: ToolRun, meaning: Meaning, row: int, column: int) -> str:
    ends = {"row": gpu(row), "column": gpu(column)}
    release, remade = release_of(run), _REMADE.get(meaning.halves_of or meaning.mode)
    keys = [f"before:{remade[0]}.{remade[1]}"] if release and remade and release < remade else []
    src, dst = (ends.get(end, end) for end in (meaning.src, meaning.dst))
    # The latency tests have a buffer of their own.
    size = None if re.search("_chase|latency", meaning.mode) else run.size
    return run.name(meaning.mode, src, dst, size, [*keys, *run.method])
