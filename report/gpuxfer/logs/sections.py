"""Finds each run of each tool among whatever else a terminal showed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from types import ModuleType

from gpuxfer.logs import bandwidth_test, nccl_text, nvbandwidth_text, p2p_test, simple_p2p
from gpuxfer.logs.commands import Command, commands_in
from gpuxfer.logs.cuda_errors import first_error
from gpuxfer.logs.lines import Line
from gpuxfer.logs.tool_run import ToolRun

# Each has its name in TOOL, a function `read`, and patterns for its first line (BANNER), its last
# (END), and any line that only it prints (MARK), for a log that has lost its top.
TOOLS = (nvbandwidth_text, bandwidth_test, p2p_test, simple_p2p, nccl_text)
_PREAMBLE = re.compile(r"Device [0-9]+: |(?:CUDA \w+ |Driver )Version|\w+ Mode$|\.+$")
_ABOVE_A_BANNER = re.compile(r"nccl-tests version |Collective test starting")
_SELECTION = re.compile(
    r"(?:CUDA_VISIBLE_DEVICES=[\"']?|\bpair )([0-9]{1,3}(?:, ?[0-9]{1,3})*)\b", re.IGNORECASE
)


@dataclass
class _Section:
    tool: ModuleType
    before: list[Line]  # Back to the end of the last section.
    commands: list[Command]  # Those among the lines before it.
    lines: list[Line] = field(default_factory=list)


def runs_of(lines: Sequence[Line], source: str) -> Iterator[ToolRun]:
    sections = _sections(lines)
    for section, (command, place) in zip(sections, _commands(sections)):
        run = ToolRun(section.tool.TOOL, source, selection=_selection(section.before))
        run.command, run.place = command, place
        section.tool.read(section.lines, run)
        empty = not run.cases and not run.waived
        # In a file, an error can come before the output that was still buffered.
        stopped = (empty or run.cut_short) and not run.failures
        if stopped and (error := first_error(section.before[-3:])):
            run.failures.append(error)
        yield run
    if not sections and (error := first_error(lines)):
        tool = next((tool.TOOL for tool in TOOLS if tool.TOOL in error.message), "a CUDA program")
        yield ToolRun(tool, source, failures=[error])


def _commands(sections: Sequence[_Section]) -> Iterator[tuple[Command | None, int]]:
    """A command holds for the tool's runs up to the next one, as a loop or a launcher starts many.

    Several commands before as many runs, as from a script, are one for each.
    """
    groups: list[list[_Section]] = []
    for section in sections:
        if section.commands or not groups or groups[-1][0].tool is not section.tool:
            groups.append([])
        groups[-1].append(section)
    for group in groups:
        commands = group[0].commands
        for place in range(len(group)):
            own = commands[place : place + 1] if len(commands) == len(group) else commands[-1:]
            yield next(iter(own), None), place + 1


def _sections(lines: Sequence[Line]) -> list[_Section]:
    sections: list[_Section] = []
    current = None
    outside: list[Line] = []
    for line in lines:
        begun = next((tool for tool in TOOLS if tool.BANNER.search(line.text)), None)
        tool = begun or next((tool for tool in TOOLS if tool.MARK.match(line.text)), None)
        if tool and (begun or current is None or current.tool is not tool):
            # A section that never ended holds the command that started this one.
            earlier = current.lines if current else outside
            top = [*takewhile(lambda one: _ABOVE_A_BANNER.match(one.text), earlier[:-4:-1])][::-1]
            del earlier[len(earlier) - len(top) :]
            before = [one for one in earlier[-1:] if _selection([one])] if current else outside
            commands = commands_in(earlier[-3:] if current else outside, tool.TOOL)
            current, outside = _Section(tool, before, commands, top), []
            while not begun and len(earlier) > (earlier is not before):
                if not _PREAMBLE.match(earlier[-1].text):
                    break
                current.lines.insert(0, earlier.pop())
            sections.append(current)
        (current.lines if current else outside).append(line)
        if current and current.tool.END.match(line.text):
            current = None
    return sections


def _selection(before: Sequence[Line]) -> tuple[int, ...]:
    for line in reversed(before[-3:]):
        if found := _SELECTION.search(line.text):
            return tuple(dict.fromkeys(int(number) for number in found[1].split(",")))
    return ()
