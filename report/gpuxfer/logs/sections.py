"""Finds each run of a tool among whatever else a terminal showed, by what its format declares."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile

from gpuxfer.logs.lines import Landmarks, Line
from gpuxfer.logs.log_format import LogFormat
from gpuxfer.logs.tool_run import Command

_SELECTION = re.compile(
    r"(?:CUDA_VISIBLE_DEVICES=[\"']?|\bpair )([0-9]{1,3}(?:, ?[0-9]{1,3})*)\b", re.IGNORECASE
)
_AT_ONCE = 256  # The most runs that are taken to print at the same time.
_NEAR = 4  # The lines at the end of a run that never ended, among which the next one's command is.


@dataclass
class Section:
    """One run of a tool."""

    format: LogFormat
    before: list[Line]  # Back to the end of the last section.
    commands: list[Command]  # Those among the lines before it.
    lines: list[Line] = field(default_factory=list)
    begun: bool = False  # Whether it has its banner.
    headed: bool = False  # Whether it has had its format's heading.
    closed: bool = False  # These two are as in ToolRun.
    followed: bool = False
    titles: set[str] = field(default_factory=set)

    def note(self, marker: Line, *, bare: bool) -> None:
        heading, titles = self.format.heading, self.format.titles
        self.headed |= bare or bool(heading and heading.match(marker.text))
        if titles and not self.begun and titles.match(marker.text):
            self.titles.add(marker.text)

    def goes_on_with(self, found: LogFormat, marker: Line) -> bool:
        return found is self.format and not self.headed and marker.text not in self.titles


@cache
def landmarks_of(formats: tuple[LogFormat, ...]) -> Landmarks:
    words = dict.fromkeys(word for one in formats for word in one.keywords)
    own = [line for one in formats for line in (one.banner, one.marker, one.json_start) if line]
    programs = (name for one in formats for name in (one.programs, one.tool) if name)
    return Landmarks(
        own, re.compile("|".join(map(re.escape, words))), re.compile("|".join(programs))
    )


def sections_in(
    lines: Sequence[Line], formats: tuple[LogFormat, ...], most: int
) -> tuple[list[Section], list[Line]]:
    """Also gives the lines after the last one. It stops once it has more than `most`."""
    sections: list[Section] = []
    unended: dict[LogFormat, list[Section]] = defaultdict(list)
    current: Section | None = None
    outside: list[Line] = []
    for line in takewhile(lambda _: len(sections) <= most, lines):
        found, begun = _recognised(line.text, formats)
        bare = None if found or not line.text[0].isdigit() else _bare_table(line, current, formats)
        if found and current and _is_an_echo(line, current, unended[found]):
            continue
        if found := found or bare:
            if begun or bare or not (current and current.goes_on_with(found, line)):
                if current:
                    current.followed = not begun
                current, outside = _next_section(found, current, outside), []
                current.begun = begun
                sections.append(current)
                unended[found].append(current)
            current.note(line, bare=bool(bare))
        (current.lines if current else outside).append(line)
        # Runs that print at once mix their lines. Each last line shows that one of them ended.
        last = sections[-1].format if sections else None
        if last and unended[last] and last.end.match(line.text):
            unended[last].pop().closed, current = True, None
    return sections, outside


def _recognised(text: str, formats: tuple[LogFormat, ...]) -> tuple[LogFormat | None, bool]:
    """The format of which this is a line, and whether it is the banner."""
    if not landmarks_of(formats).keywords.search(text):
        return None, False
    if begun := next((one for one in formats if one.banner.search(text)), None):
        return begun, True
    return next((one for one in formats if one.marker.match(text)), None), False


def _bare_table(
    line: Line, current: Section | None, formats: Sequence[LogFormat]
) -> LogFormat | None:
    for one in formats:
        earlier = current.lines if current and current.format is one else []
        if one.begins_a_table and one.begins_a_table(earlier, line):
            return one
    return None


def _is_an_echo(line: Line, current: Section, unended: Sequence[Section]) -> bool:
    """Whether it is the heading of an earlier run, which prints at the same time as this one."""
    heading, near = current.format.heading, current.lines[-_NEAR:]
    if not (heading and heading.match(line.text) and any(one.text == line.text for one in near)):
        return False
    waiting = next((one for one in unended[-_AT_ONCE:] if not one.headed), None)
    if waiting:
        waiting.headed = True
    return bool(waiting)


def _next_section(found: LogFormat, current: Section | None, outside: list[Line]) -> Section:
    """A section that never ended holds the first lines of the next, and its command."""
    earlier, top = current.lines if current else outside, []
    while found.above and len(earlier) > bool(current) and found.above.match(earlier[-1].text):
        top.append(earlier.pop())
    before = [one for one in earlier[-1:] if selection_in([one])] if current else outside
    commands = found.commands_in(earlier[-_NEAR:] if current else outside)
    return Section(found, before, commands, top[::-1])


def selection_in(before: Sequence[Line]) -> tuple[int, ...]:
    for line in reversed(before[-3:]):
        if found := _SELECTION.search(line.text):
            return tuple(dict.fromkeys(int(number) for number in found[1].split(",")))
    return ()


def commands_of(sections: Sequence[Section]) -> Iterator[tuple[Command | None, int]]:
    """A command holds for the tool's runs up to the next one, as a loop or a launcher starts many.

    Several commands before as many runs, as from a script, are one for each.
    """
    groups: list[list[Section]] = []
    for section in sections:
        if section.commands or not groups or groups[-1][0].format is not section.format:
            groups.append([])
        groups[-1].append(section)
    for group in groups:
        commands = group[0].commands
        for place in range(len(group)):
            own = commands[place : place + 1] if len(commands) == len(group) else commands[-1:]
            yield next(iter(own), None), place + 1
