"""Finds each run of each tool among whatever else a terminal showed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuxfer.read.logs import bandwidth_test, nvbandwidth_text, p2p_test, simple_p2p
from gpuxfer.read.logs.cuda_errors import first_error
from gpuxfer.read.logs.lines import Line
from gpuxfer.read.logs.sheet import Sheet


class _Tool(NamedTuple):
    name: str
    banner: re.Pattern[str]  # Its first line.
    mark: re.Pattern[str]  # Any line that only it prints, for a log that has lost its top.
    end: re.Pattern[str]
    read: Callable[[Sequence[Line], Sheet], None]


_TOOLS = [
    _Tool(tool.TOOL, tool.BANNER, tool.MARK, tool.END, tool.read)
    for tool in (nvbandwidth_text, bandwidth_test, p2p_test, simple_p2p)
]
_PREAMBLE = re.compile(r"Device [0-9]+: |(?:CUDA \w+ |Driver )Version|\w+ Mode$|\.+$")
_SELECTION = re.compile(
    r"(?:CUDA_VISIBLE_DEVICES=[\"']?|\bpair )([0-9]{1,3}(?:, ?[0-9]{1,3})*)\b", re.IGNORECASE
)


@dataclass
class _Section:
    tool: _Tool
    before: list[Line]  # Back to the end of the last section.
    lines: list[Line] = field(default_factory=list)


def sheets_of(lines: Sequence[Line], source: str) -> Iterator[Sheet]:
    sections = _sections(lines)
    for section in sections:
        sheet = Sheet(section.tool.name, source, selection=_selection(section.before))
        section.tool.read(section.lines, sheet)
        empty = not sheet.cases and not sheet.waived
        # In a file, an error can come before the output that was still buffered.
        stopped = (empty or sheet.cut_short) and not sheet.failures
        if stopped and (error := first_error(section.before[-3:])):
            sheet.failures.append(error)
        yield sheet
    if not sections and (error := first_error(lines)):
        tool = next((tool.name for tool in _TOOLS if tool.name in error.message), "a CUDA program")
        yield Sheet(tool, source, failures=[error])


def _sections(lines: Sequence[Line]) -> list[_Section]:
    sections: list[_Section] = []
    current = None
    outside: list[Line] = []
    for line in lines:
        begun = next((tool for tool in _TOOLS if tool.banner.search(line.text)), None)
        tool = begun or next((tool for tool in _TOOLS if tool.mark.match(line.text)), None)
        if tool and (begun or current is None or current.tool is not tool):
            # A section that never ended holds the command that started this one.
            earlier = current.lines if current else outside
            before = [one for one in earlier[-1:] if _selection([one])] if current else outside
            current, outside = _Section(tool, before), []
            while not begun and len(earlier) > (earlier is not before):
                if not _PREAMBLE.match(earlier[-1].text):
                    break
                current.lines.insert(0, earlier.pop())
            sections.append(current)
        (current.lines if current else outside).append(line)
        if current and current.tool.end.match(line.text):
            current = None
    return sections


def _selection(before: Sequence[Line]) -> tuple[int, ...]:
    for line in reversed(before[-3:]):
        if found := _SELECTION.search(line.text):
            return tuple(dict.fromkeys(int(number) for number in found[1].split(",")))
    return ()
